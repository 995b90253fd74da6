"""Why a model answers as it does: each column's Shapley value, estimated along one path from each typical row.

A path starts at a row of the background and takes on the event's columns one at a time. Each column is credited with
the change that it makes. So an event's contributions sum exactly to its answer less the background's mean one.
"""

from collections.abc import Callable

import numpy as np

from ...core.jit.kernels import Array

_MOST_CELLS = 1 << 21  # Of the rows that are scored at once.


def contributions(
    score: Callable[[Array], Array], values: Array, kept: Array, sources: Array, typical: Array, weights: Array
) -> Array:
    """`[row, source, answer]`. `score` gives `[row, answer]`, and `sources` the column that each value came from.

    Where `kept[row, value]`, a path keeps the typical row's value.
    """
    count, paths = int(sources.max(initial=-1)) + 1, len(weights)
    # Every other path runs backwards, which makes the credit exact for any two columns that act together.
    random = np.random.default_rng(0)
    turns = np.repeat(random.permuted(np.tile(np.arange(count), ((paths + 1) // 2, 1)), axis=1), 2, axis=0)[:paths]
    turns[1::2] = count - 1 - turns[1::2]
    starts = score(typical)
    credit = np.zeros((len(values), count, starts.shape[1]))
    steps_at_once = max(_MOST_CELLS // max(len(sources), 1), 1)
    rows_at_once = max(steps_at_once // max(paths * count, 1), 1)
    for first in range(0, len(values), rows_at_once):
        span = slice(first, first + rows_at_once)
        block = np.where(kept[span, None], typical, values[span, None])
        # Only a column that differs from the path's start is a step, which in sparse events few do.
        differs = np.zeros((len(block), paths, count), bool)
        row, path, value = np.nonzero((block != typical) & ~(np.isnan(block) & np.isnan(typical)))
        differs[row, path, turns[path, sources[value]]] = True
        row, path, turn = np.nonzero(differs)
        said = np.empty((len(row), starts.shape[1]))
        for start in range(0, len(row), steps_at_once):
            at = slice(start, start + steps_at_once)
            taken = turns[:, sources][path[at]] <= turn[at, None]
            said[at] = score(np.where(taken, block[row[at], path[at]], typical[path[at]]))
        begins = np.diff(row * paths + path, prepend=-1) != 0
        changes = said - np.where(begins[:, None], starts[path], np.roll(said, 1, axis=0))
        np.add.at(credit, (first + row, turns.argsort(axis=1)[path, turn]), changes * weights[path, None])
    return credit
