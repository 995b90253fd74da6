"""From encoded rows to answers, by the tree alone or by the blend. A learner and a published model share it."""

import struct
import threading
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...core.jit.kernels import Array
from ...core.jit.simd import WIDTH
from ...core.jit.structs import zero_lanes
from ..tree.kernels.predict_learn import PREDICT
from .blend import BlendScorer, direct_answer
from .members import Background, Blend
from .predict import Scorer, direct_run

_MOST_CELLS = 1 << 21  # Of the rows that are scored at once, when each is tried with every row of the background.
_TENTH = 1.2816  # Standard deviations, from the mean of a normal distribution to its outer tenth.


class Predictor:
    """Threads may share it. With no classes and a blend, it gives a number, and the ends of its interval."""

    def __init__(self, tree: Scorer | None, blend: Blend | None, columns: int, classes: int) -> None:
        self._tree, self._blend, self._classes = tree, blend, classes
        self._scorer, self._lock = blend and BlendScorer(blend), threading.Lock()
        self._values = np.empty((1, columns))
        scores, self._calls = self._prepare(self._values)
        self._bytes, self._pack = self._values[0].view(np.uint8).data, struct.Struct(f"{columns}d").pack
        self._scores = scores[0, : classes or 1].data

    def said(self, values: Array) -> Array:
        """`[row, class]`, or `[row, (prediction, low, high)]`."""
        scores, calls = self._prepare(values)
        with self._lock:
            for call in calls:
                call()
        if (blend := self._blend) and (ends := blend.interval):
            numbers = scores[:, 0].astype(np.float64) * blend.spread + blend.centre
            below, above = (np.interp(numbers, ends.at, widths) for widths in (ends.below, ends.above))
            return np.column_stack([numbers, numbers - below, numbers + above])
        if not self._tree:  # A regression that has learned nothing yet.
            return np.zeros((len(values), 3))
        shares = scores[:, : self._classes].astype(np.float64)
        shares /= (shares @ np.ones(self._classes))[:, None]  # Single precision does not sum to 1 closely enough.
        return shares

    def said_of_one(self, values: Sequence[float]) -> list[float]:
        """A row of `said`, but without the interval."""
        with self._lock:
            self._bytes[:] = self._pack(*values)
            for call in self._calls:
                call()
            scores = self._scores.tolist()
        if self._classes:
            mass = sum(scores)
            return [score / mass for score in scores]
        if self._blend:
            return [scores[0] * self._blend.spread + self._blend.centre]
        return [] if self._tree else [0.0]

    def averaged(self, values: Array, gaps: Array, background: Background) -> Array:
        """As `said`, averaged over the background's values in place of those that `gaps[row, column]` marks."""
        typical, weights, means = background.values, background.weights, []
        step = max(_MOST_CELLS // typical.size, 1)
        for start in range(0, len(values), step):
            tried = np.where(gaps[start : start + step, None], typical, values[start : start + step, None])
            said = self.said(tried.reshape(-1, values.shape[1])).reshape(len(tried), len(typical), -1)
            mean = weights @ said
            if not self._classes:
                doubt = _TENTH * np.sqrt((said[..., 0] - mean[:, :1]) ** 2 @ weights)
                mean[:, 1:] = mean[:, :1] + np.hypot(mean[:, 1:] - mean[:, :1], doubt[:, None]) * [-1, 1]
            means.append(mean)
        return np.concatenate(means)

    def _prepare(self, values: Array) -> tuple[Array, list[Callable[[], object]]]:
        """The scores, and the calls that fill them. The blend's take the place of the tree's, which it reads."""
        rows, calls = len(values), list[Callable[[], object]]()
        if tree := self._tree:
            batch = tree.batch(values)
            scores = batch.scores
            if len(tree.trees) == 1:
                calls.append(partial(direct_run(), tree.state, tree.trees[0], batch, 0, rows, PREDICT))
            else:
                calls.append(partial(tree.score, batch, rows))
        else:
            scores = zero_lanes(rows, 1)
        if scorer := self._scorer:
            calls.append(partial(direct_answer(), scorer.arrays, scorer.questions(values, scores), 0, rows))
        return scores.reshape(rows, scores.shape[1] * WIDTH), calls
