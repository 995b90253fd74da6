"""From encoded rows to answers, by the tree alone or by the blend. A learner and a published model share it."""

import struct
import threading
from collections.abc import Sequence

import numpy as np

from ...core.jit.kernels import Array
from ...core.jit.simd import WIDTH
from ...core.jit.structs import zero_lanes
from ..tree.kernels.arrays import Batch
from .blend import BlendScorer, direct_answer
from .kernels import Questions
from .members import Background, Blend
from .predict import Scorer

_MOST_CELLS = 1 << 21  # Of the rows that are scored at once, when each is tried with every row of the background.
_TENTH = 1.2816  # Standard deviations, from the mean of a normal distribution to its outer tenth.


class Predictor:
    """Threads may share it. With no classes and a blend, it gives a number, and the ends of its interval."""

    def __init__(self, tree: Scorer | None, blend: Blend | None, columns: int, classes: int) -> None:
        self._tree, self._blend, self._classes = tree, blend, classes
        self._scorer, self._lock = blend and BlendScorer(blend), threading.Lock()
        self._values = np.empty((1, columns))
        self._batch, self._questions = self._prepare(self._values)
        self._bytes, self._pack = self._values[0].view(np.uint8).data, struct.Struct(f"{columns}d").pack
        self._scores = self._batch.scores.ravel()[: classes or 1].data

    def said(self, values: Array) -> Array:
        """`[row, class]`, or `[row, (prediction, low, high)]`."""
        batch, questions = self._prepare(values)
        with self._lock:
            self._score(batch, questions, len(values))
        scores = batch.scores.reshape(len(values), batch.scores.shape[1] * WIDTH)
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
            self._score(self._batch, self._questions, 1)
            scores = self._scores.tolist()
        if self._blend and self._blend.interval:
            return [scores[0] * self._blend.spread + self._blend.centre]
        if not self._tree:
            return [0.0]
        mass = sum(scores)
        return [score / mass for score in scores[: self._classes]]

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

    def _prepare(self, values: Array) -> tuple[Batch, Questions | None]:
        """The blend reads the tree's probabilities where the tree puts them."""
        batch = self._tree.batch(values) if self._tree else Batch()
        if not self._tree:
            batch.scores = zero_lanes(len(values), 1)
        return batch, self._scorer.questions(values, batch.scores) if self._scorer else None

    def _score(self, batch: Batch, questions: Questions | None, rows: int) -> None:
        if self._tree:
            self._tree.score(batch, rows)
        if self._scorer and questions:
            direct_answer()(self._scorer.arrays, questions, 0, rows)
