"""Learning, the gate and serving, in turn. They are paced by rows, so that a replay repeats exactly."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ...features.cells import label_of, numbers
from ...features.frames import class_series
from ...features.pipeline import with_gaps
from ...features.target import NO_LABEL, UNEARNED
from ...learner import StreamLearner
from ...memory.fitting import fit
from ..answers import class_answers, number_answers
from ..gate import Gate
from .answering import answer_columns
from .series import ServedSeries, TreeSeries
from .waiting import Arrived

if TYPE_CHECKING:
    from ...serving.model import Model

STEP_ROWS = 500
_FIRST_STEP_ROWS = 100
_FEWEST_ROWS = 50  # For a snapshot.
_STEPS_PER_DELAY = 25  # A model that is a long delay old loses little by being a little older.
_LEAST_DELAY_ROWS = 1000


def _weights(labels: pl.DataFrame) -> Array | None:
    """Only a row that is refused anyway has a weight that is no number."""
    return None if labels.width < 2 else np.nan_to_num(numbers(labels.to_series(1))[0].astype(np.float64))


class Replay:
    """`refusal` makes the error for an event, from its place and the reason."""

    def __init__(
        self, learner: StreamLearner, refusal: Callable[[int, str], DriftmillError], probabilities: bool, charted: bool
    ) -> None:
        self.learner, self._refusal, self._probabilities = learner, refusal, probabilities
        self.served, self.tree = ServedSeries(), TreeSeries(charted)
        self.unlabelled = self.unearned = self.published = self.held_back = 0
        self._gate: Gate[Model] = Gate()
        self._serving: Model | None = None
        self._events = self._arrived = self._next_step = 0
        self._tested: list[pl.DataFrame] = []

    def take(self, table: pl.DataFrame, labels: pl.DataFrame, arrived: Arrived, serve_from: int) -> list[pl.DataFrame]:
        """Answer the events from the place `serve_from` on, each by the model of its moment, and learn what arrives."""
        first, answers, learned = self._events, [], 0
        self._tested = []
        start = min(max(serve_from - first, 0), len(labels))
        if start:
            learned = int(np.searchsorted(arrived.before, start, "right"))
            self.learn(arrived.take(slice(learned)), observed=False)
        while start < len(labels):
            if first + start >= self._next_step:
                due = int(np.searchsorted(arrived.before, start, "right"))
                self.learn(arrived.take(slice(learned, learned := due)))
                self._next_step = first + start + self._review(first + start)
            rows = slice(start, start := min(self._next_step - first, len(labels)))
            answers.append(self._answer(table[rows], labels[rows], first + rows.start))
        self.learn(arrived.take(slice(learned, None)))
        self._events += len(labels)
        return answers

    def tested(self) -> list[pl.DataFrame]:
        """What the tree said, just before it learned them, of the labels that the last `take` learned."""
        return self._tested

    def learn(self, arrived: Arrived, observed: bool = True) -> None:
        start = 0
        while start < len(arrived.places):
            part = arrived.take(slice(start, start := start + self.tree.part_rows(self.learner.rows)))
            self._learn(part, observed)

    def _learn(self, arrived: Arrived, observed: bool) -> None:
        table, given, places, _ = arrived
        labels = given.to_series()
        rows, rejected = self.learner.encode(table, labels, given.to_series(1) if given.width > 1 else None)
        for index, reason in rejected:
            if reason not in (NO_LABEL, UNEARNED):
                raise self._refusal(int(places[index]), reason)
        skipped = np.array([index for index, _ in rejected], np.int64)
        unlabelled = sum(reason == NO_LABEL for _, reason in rejected)
        self.unlabelled, self.unearned = self.unlabelled + unlabelled, self.unearned + len(rejected) - unlabelled
        self._arrived += len(places)
        predictions = with_gaps(self.learner.learn(rows, fit=False), rejected, -1)
        self._tested.append(class_series("prediction", predictions, list(map(label_of, rows.classes))).to_frame())
        kept = np.delete(np.arange(len(places)), skipped) if len(skipped) else slice(None)
        self.tree.record(self.learner, places[kept])
        if observed:
            self._gate.observe(table[kept], labels[kept], _weights(given[kept]))

    def _review(self, events: int) -> int:
        """Publish what passes the gate, offer it a snapshot, and say how many events come before the next review."""
        learner, waiting = self.learner, events - self._arrived
        if reviewed := self._gate.review(self._serving, 0):
            model, verdict = reviewed
            self._serving = model if verdict.passed else self._serving
            self.published, self.held_back = self.published + verdict.passed, self.held_back + (not verdict.passed)
        if learner.rows >= _FEWEST_ROWS:
            learner.delay = max(waiting * learner.rows // self._arrived, _LEAST_DELAY_ROWS)
            if learner.fit_due:
                learner.adopt(fit(learner.fit_request()))
            self._gate.offer(learner.snapshot(profiled=False), learner.rows)
        return max(min(max(learner.rows // 2, _FIRST_STEP_ROWS), STEP_ROWS), waiting // _STEPS_PER_DELAY)

    def _answer(self, table: pl.DataFrame, given: pl.DataFrame, place: int) -> pl.DataFrame:
        if (model := self._serving) is None:
            return pl.DataFrame({"prediction": pl.repeat(None, len(given), eager=True)})
        scored, labels, weights = model.answer(table), given.to_series(), _weights(given)
        if scored.predicted is None:
            answers = number_answers(scored.said, labels, weights)
        else:
            answers = class_answers(model.classes, scored.said, labels, scored.predicted, weights)
        self.served.add(answers, place + len(given))
        return answer_columns(model, scored, self._probabilities)
