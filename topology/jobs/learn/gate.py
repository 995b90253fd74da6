"""Decides which snapshots of a learner consumers get.

A snapshot is scored on rows that it has not learned: those of the test topic, or else those that came after it.
Clocks only pace this work. They never touch what the learner learns.
"""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from ....core.packing import pack, unpack
from ....models.serving.model import Model
from ....models.serving.registry import publication
from ....models.tree.learner import Learner
from ...runtime.context import Context
from ...runtime.rows import all_but
from .trial import Scores, Trial

_FEWEST_TRIAL_ROWS = 100
_VERDICT_EVERY_S = 1.0
_SNAPSHOT_SHARE = 0.03  # Of the time, at the most.
_KEPT_VERDICTS = 20
_OUTLINE_DEPTH = 5


def objection(scores: Scores, min_accuracy: float) -> str | None:
    """A snapshot must be no worse than any of these."""
    bars = {"min_accuracy": min_accuracy, "the majority class": scores.majority, "the serving model": scores.serving}
    for name, bar in bars.items():
        if bar is not None and scores.accuracy < bar:
            return f"accuracy {scores.accuracy:.3f} is below {name} ({bar:.3f})"
    return None


class Gate:
    def __init__(
        self,
        learner: Learner,
        context: Context,
        saved: Mapping[str, bytes],
        trial_rows: int,
        min_accuracy: float,
        has_test_topic: bool,
    ) -> None:
        self._learner, self._context, self._has_test_topic = learner, context, has_test_topic
        self._trial = Trial(trial_rows)
        if has_test_topic and "trial" in saved:
            self._trial.load(saved["trial"])
        self._trial_unsaved = False
        self._evaluate = context.agent("evaluate", self._trial.evaluate, after="tree")
        self._judge = context.agent("gate", lambda scores: objection(scores, min_accuracy), after="evaluate")
        state = unpack(saved["gate"], "the gate's state") if "gate" in saved else {}
        self._verdicts: deque[dict[str, Any]] = deque(state.get("verdicts", ()), _KEPT_VERDICTS)
        self._passed: dict[str, Any] | None = state.get("passed")  # The verdict on the serving model.
        self._serving: Model | None = None
        self._young: Model | None = None  # A snapshot that still lacks rows to be scored on.
        self._ripe: Model | None = None  # The newest one that has them.
        self._outline: dict[str, Any] | None = None
        self._news = False
        self._next_snapshot_at = self._next_verdict_at = 0.0

    def observe(self, table: pl.DataFrame, labels: pl.Series, rejected: Sequence[tuple[int, str]] = ()) -> None:
        """Keep labelled rows to score on."""
        if rejected:
            usable = all_but(rejected, len(labels))
            table, labels = table.filter(usable), labels.filter(usable)
        if len(labels):
            self._trial.add(table, labels)
            self._news, self._trial_unsaved = True, self._has_test_topic

    def snapshot_place(self, arriving: int) -> int | None:
        """After how many of the arriving rows to call `take_snapshot`, if at all.

        It falls one trial before their end, so that if the stream pauses there, a recent snapshot can be judged.
        """
        learned = self._learner.rows
        self._news = True
        self._ripen(learned + arriving)
        if self._has_test_topic or self._young or time.monotonic() < self._next_snapshot_at:
            return None
        before = max(arriving - self._trial.size, (arriving - learned) // 2, 0)
        return before if learned + before else None

    def take_snapshot(self) -> None:
        if self._learner.rows:
            start = time.monotonic()
            self._young = self._learner.snapshot()
            self._next_snapshot_at = start + (time.monotonic() - start) / _SNAPSHOT_SHARE

    def _ripen(self, learned: int) -> None:
        """A snapshot of a short stream is judged on as many rows as it learned."""
        young = self._young
        if young and learned - young.rows >= min(self._trial.size, max(young.rows, _FEWEST_TRIAL_ROWS)):
            self._ripe, self._young = young, None

    def _candidate(self) -> tuple[Model | None, int]:
        """The next snapshot to judge, and how many of the trial's rows it has not learned."""
        learned = self._learner.rows
        if self._has_test_topic:
            due = self._news and learned and self._trial.rows >= _FEWEST_TRIAL_ROWS
            return self._learner.snapshot() if due else None, self._trial.rows
        self._ripen(learned)
        ripe, self._ripe = self._ripe, None
        return ripe, learned - ripe.rows if ripe else 0

    async def tick(self) -> None:
        if time.monotonic() < self._next_verdict_at:
            return
        candidate, rows = self._candidate()
        if candidate is None or rows < _FEWEST_TRIAL_ROWS:
            return
        self._news, self._next_verdict_at = False, time.monotonic() + _VERDICT_EVERY_S
        self._outline = candidate.outline(_OUTLINE_DEPTH)
        models = self._context.reader.models(self._context.name)
        versions, pinned = await self._context.reader.patiently(lambda: (models.published_s(), models.pinned_version()))
        if versions and not self._serving:
            self._serving = await self._context.reader.patiently(lambda: models.load(max(versions)))
        scores = await self._evaluate(candidate, self._serving, rows, rows=min(rows, self._trial.size))
        reason = await self._judge(scores, rows=scores.trial_rows)
        version = None if reason else max(versions, default=0) + 1
        outcome = {"version": version, "passed": not reason, "reason": reason or "passed"}
        verdict = {"row": candidate.rows, **outcome, **scores._asdict(), "time": time.time()}
        self._verdicts.append(verdict)
        if version:
            self._serving, self._passed = candidate, verdict
            self._context.publish("models", publication(version, candidate.to_bytes(), verdict, versions, pinned))

    def changes(self) -> dict[str, bytes | None]:
        """Test rows are saved, since they may never come again. Rows of the stream itself soon do."""
        trial = {"trial": self._trial.to_bytes()} if self._trial_unsaved else {}
        self._trial_unsaved = False
        return {"gate": pack({"verdicts": list(self._verdicts), "passed": self._passed}), **trial}

    def figures(self) -> dict[str, Any]:
        if self._outline is None and self._learner.rows:
            self._outline = self._learner.snapshot().outline(_OUTLINE_DEPTH)
        figures = {"tree": self._outline, "verdicts": list(self._verdicts)}
        if passed := self._passed:
            model = {name: passed[name] for name in ("version", "row", "accuracy")}
            return figures | {"model": model | {"age_s": time.time() - passed["time"]}}
        if self._verdicts:
            reason = f"the last snapshot failed the gate: {self._verdicts[-1]['reason']}"
        elif self._has_test_topic and self._trial.rows < _FEWEST_TRIAL_ROWS:
            reason = f"the gate needs {_FEWEST_TRIAL_ROWS} rows from the test topic, and has {self._trial.rows}"
        else:
            reason = f"too few rows: a snapshot is judged on at least {_FEWEST_TRIAL_ROWS} that it has not learned"
        return figures | {"model": None, "no_model": reason}
