"""Prediction, which is the same for a learner and for a published model."""

import functools
from collections.abc import Callable

import numpy as np

from ...core.jit.kernels import Array
from ...core.jit.structs import entry_point, zero_lanes
from ..tree.kernels.arrays import Batch, State, Tree
from ..tree.kernels.predict_learn import JOIN, PREDICT, SHARED, TREE
from ..tree.kernels.predict_learn import run as kernel_run


@functools.cache
def direct_run() -> Callable[[State, Tree, Batch, int, int, int], int]:
    """`run`, compiled on first use."""
    return entry_point(kernel_run, State, Tree, Batch, int, int, int)


class Scorer:
    def __init__(self, state: State, trees: list[Tree]) -> None:
        self.state, self.trees = state, trees

    def batch(self, values: Array) -> Batch:
        """A batch to score, for `values[row, column]`."""
        batch = Batch()
        batch.values, batch.predictions = values, np.empty(len(values), np.int32)
        batch.scores = zero_lanes(len(values), len(self.state.scratch.shares))
        return batch

    def probabilities(self, values: Array, classes: int) -> Array:
        """`[row, class]`, for `values[row, column]`."""
        batch, rows = self.batch(values), len(values)
        self.score(batch, rows)
        shares = batch.scores.reshape(rows, self.state.scratch.shares.size)[:, :classes].astype(np.float64)
        shares /= (shares @ np.ones(classes))[:, None]  # Single precision does not sum to 1 closely enough.
        return shares

    def score(self, batch: Batch, rows: int) -> None:
        """Fill the batch's scores and predictions."""
        state, first, run = self.state, self.trees[0], direct_run()
        if len(self.trees) == 1:
            run(state, first, batch, 0, rows, PREDICT)
            return
        for start in range(0, rows, state.tick):
            stop = min(start + state.tick, rows)
            run(state, first, batch, start, stop, SHARED)
            for tree in self.trees:
                run(state, tree, batch, start, stop, TREE)
            run(state, first, batch, start, stop, JOIN)


def row_probabilities(row: Batch, classes: int) -> list[float]:
    """Those of a scored batch of one row."""
    shares = row.scores.ravel()[:classes].tolist()
    mass = sum(shares)
    return [share / mass for share in shares]
