"""The job `learn`: its state, and how it is saved and shown. agents.py has its topology."""

import functools
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

import msgspec

from ....core.packing import pack, unpack
from ....formats.values.cells import as_text, column_key
from ....models.evaluation.recent import RECENT_ROWS
from ....models.evaluation.trial import Labelled
from ....models.features.pipeline import Rejected
from ....models.features.target import NO_LABEL
from ....models.learner import StreamLearner
from ...monitoring.logs import log
from ...runtime.context import Changes, Context
from ...runtime.job import EVENTS, Job
from ...runtime.rows import Rows, all_but
from . import keys, late_labels, publisher, served, timeline
from .agents import TreeAgents, shard_worker, warm_up
from .late_labels import LABELS, PREDICTIONS
from .messages import BlockEnd, Lesson, Lessons, Poll
from .settings import LearnSettings

TEST = "test"
_EARLIER_ROWS = "earlier rows"
#: The parts of the checkpoint that outlive a learner.
_LASTING = (_EARLIER_ROWS, *late_labels.PARTS, *publisher.PARTS, *served.PARTS)
_KEY_SETTINGS = {"keys", "time", "day_first", "task"}
_LEAST_DELAY = 1000


class Learn(Job[LearnSettings]):
    Settings = LearnSettings
    outputs = ("drifts",)
    off_clock = (TEST, PREDICTIONS)
    tunable = (
        *("shards", "test_topic", "min_accuracy", "trial_rows", "model.", "time", "keys", "task"),
        *("labels.predictions_topic", "labels.wait_s", "labels.default", "labels.max_waiting", "labels.memory_mb"),
    )

    def __init__(self, settings: LearnSettings, context: Context, saved: Mapping[str, bytes]) -> None:
        super().__init__(settings, context, saved)
        self._earlier_rows: int = unpack(saved[_EARLIER_ROWS], "the count of rows") if _EARLIER_ROWS in saved else 0
        self._obsolete: list[str] = []
        if changed := settings.relearned(context.saved_settings):
            saved = self._start_again(saved, changed)
        model = settings.learner
        learner = self._learner = StreamLearner.restore(model, saved) if "learner" in saved else StreamLearner(model)
        self._saved_rows = learner.rows + sum(context.dead_letters.values()) if "learner" in saved else None
        self._block_start, self._resumed = learner.rows, not learner.rows
        self._keys = keys.Keys(settings, context, saved) if model.keys else None
        source = "predictions" if settings.labels and settings.labels.predictions_topic else "job"
        self._served = served.ServedModel(context, saved, source)
        self._late = settings.labels and late_labels.LateLabels(settings, context, saved, self._served, self._keys)
        self._timeline = timeline.Timeline(saved)
        self._publisher = publisher.Publisher(settings, learner, self._served, context, saved)
        first = "join labels" if self._late else "history" if self._keys else None
        self._agents = TreeAgents(context, learner.tree, self, first)
        self._polled: list[Rows] = []
        self._watermark_ms = 0

    def _start_again(self, saved: Mapping[str, bytes], changed: list[str]) -> dict[str, bytes]:
        """Drop the learner, and keep the published models, the waiting rows and, if it still fits, the history."""
        log.info(
            "%s: %s changed, so a new model learns while the old one serves", self.context.name, ", ".join(changed)
        )
        keeps_history = _KEY_SETTINGS.isdisjoint(changed)
        if not keeps_history:
            keys.Keys.withdraw(self.context)
        lasting = (*_LASTING, *keys.PARTS) if keeps_history else _LASTING
        self._obsolete = [name for name in saved if not name.startswith(lasting)]
        if "learner" in saved:
            self._earlier_rows += StreamLearner.restore(self.settings.earlier(self.context.saved_settings), saved).rows
        return {name: part for name, part in saved.items() if name.startswith(lasting)}

    @classmethod
    def inputs(cls, settings: LearnSettings) -> dict[str, str]:
        topics = {EVENTS: settings.topic, TEST: settings.test_topic}
        if settings.labels:
            topics |= {LABELS: settings.labels.topic, PREDICTIONS: settings.labels.predictions_topic}
        return {role: topic for role, topic in topics.items() if topic}

    @classmethod
    def record(cls, settings: LearnSettings, role: str) -> str | None:
        if role == LABELS:
            return settings.labels.record if settings.labels else None
        return None if role == PREDICTIONS else settings.record

    @classmethod
    def shard(cls, settings: LearnSettings) -> Callable[[Any], Any]:
        return shard_worker(settings.model.threads)

    @classmethod
    def warm_up(cls, settings: LearnSettings) -> None:
        warm_up(settings.learner)

    async def ready(self) -> bool:
        await self._served.look()
        if not self._resumed and self._served.model and not self._served.pinned:
            self._learner.resume(self._served.model)
        self._resumed = True
        return True

    async def take(self, rows: Rows) -> None:
        if rows.role == TEST:
            self._take_test_rows(rows)
        else:
            self._polled.append(rows)  # Events and labels must be taken together, in the order of their times.
            if rows.role == EVENTS:
                self._publisher.rows_per_message = len(rows) / (rows.message[-1] - rows.message[0] + 1)

    def _take_test_rows(self, rows: Rows) -> None:
        label = self.settings.label
        missing = [(row, f"no {label!r}") for row in as_text(rows.column(label)).is_null().arg_true()]
        self.context.reject(rows, missing)
        rows = rows.filter(all_but(missing, len(rows)))
        table = rows.without(label)
        if self._keys and len(rows):
            table = self._keys.history.read(table, self._keys.times(rows))
        self._publisher.observe(table, rows.column(label))

    async def tick(self) -> None:
        poll, self._polled = Poll(self._polled, self.context.watermark_ms), []
        if poll.parts or (self._late and poll.watermark_ms != self._watermark_ms):
            await self._agents.run(poll)
        self._watermark_ms = poll.watermark_ms
        for drift in self._learner.tree.drain_drifts():
            self._timeline.add_drift(drift)
            event = {"id": f"{self.context.name}:{self._earlier_rows + drift['row']}", **drift}
            self.context.send("drifts", [msgspec.json.encode(event)])
        if self._keys and not self._publisher.behind:
            self._keys.keep_fresh()
        await self._publisher.tick(paused=not poll.parts)

    def prepare(self, poll: Poll) -> Lessons:
        label, lessons, unlabelled = self.settings.label, [], []
        for rows in poll.parts:
            if not self._late:
                lessons.append(self._lesson(rows))
            elif rows.from_file and label in rows.table.columns:
                known = as_text(rows.column(label)).is_not_null().to_numpy()
                lessons += [self._lesson(rows.filter(known))] if known.any() else []
                unlabelled += [] if known.all() else [rows.filter(~known)]
            else:
                unlabelled.append(rows)
        if self._late:
            lessons += self._late.take(poll._replace(parts=unlabelled))
            self._learner.delay = max(round(self._late.delay), _LEAST_DELAY)
        return Lessons(lessons)

    def _lesson(self, rows: Rows) -> Lesson:
        """Of events that have their labels."""
        late, label = self.settings.labels, self.settings.label
        table, labels = rows.without(label, *([late.id] if late else [])), rows.column(label)
        if self._keys:
            table = self._keys.enrich(table, labels, self._keys.times(rows))
        return Lesson(table, labels, functools.partial(self._reject, rows))

    def _reject(self, rows: Rows, rejected: Rejected) -> None:
        label = self.settings.label
        alike = [name for name in rows.table.columns if name != label and column_key(name) == column_key(label)]
        named = f"{NO_LABEL}: no {label!r}" + (f", but there is a field {alike[0]!r}" if alike else "")
        self.context.reject(rows, [(row, named if why == NO_LABEL else why) for row, why in rejected])

    def learn(self, lessons: Lessons) -> Iterator[BlockEnd]:
        for table, labels, reject in lessons.lessons:
            whole, cut = Labelled(table, labels), self._publisher.mark_place(labels)
            rejected = (yield from self._learn(whole.slice(0, cut))) if cut else []
            if cut is not None:
                self._publisher.mark()
            later = yield from self._learn(whole.slice(cut) if cut else whole)
            if rejected := rejected + [((cut or 0) + row, reason) for row, reason in later]:
                reject(rejected)
        self._timeline.record(self._learner.tree)
        if self._keys:
            self._keys.history.regression = self._learner.tree.encoder.task == "regression"

    def _learn(self, batch: Labelled) -> Generator[BlockEnd, None, Rejected]:
        tree = self._learner.tree
        rows, rejected = self._learner.encode(batch.table, batch.labels)
        start = 0
        while start < len(rows):
            start = tree.advance(rows, start)
            if tree.block_ended:
                yield BlockEnd(tree.rows - self._block_start)
                self._block_start = tree.rows
        self._learner.remember(rows)
        table, labels, _ = batch.filter(all_but(rejected, batch.rows)) if rejected else batch
        if not self._late and len(labels):
            self._served.add(self._publisher.labelled(table, labels))
        if not self.settings.test_topic:
            self._publisher.observe(table, labels)
        return rejected

    @property
    def busy(self) -> bool:
        return self._publisher.busy

    def close(self) -> None:
        self._agents.close()
        self._publisher.close()

    def changes(self) -> Changes:
        self._served.score(self._publisher.gate.trial, self._learner.rows)
        changes: dict[str, bytes | None] = dict.fromkeys(self._obsolete)
        if self._obsolete:
            changes[_EARLIER_ROWS], self._obsolete = pack(self._earlier_rows), []
        for part in (self._publisher, self._served, self._late, self._keys):
            changes |= part.changes() if part else {}
        # A row that is refused may still count towards a new class or column.
        if self._saved_rows != (rows := self._learner.rows + sum(self.context.dead_letters.values())):
            self._saved_rows = rows
            changes |= self._learner.changes() | self._timeline.changes()
        return changes

    def figures(self) -> dict[str, Any]:
        tree, gate = self._learner.tree, self._publisher.figures()
        scores = tree.scores()
        self.context.problem("gate", self._publisher.problem)
        figures = (
            self._served.figures() | gate | {"rows": self._earlier_rows + scores["rows"], "task": tree.encoder.task}
        )
        if doubts := tree.pipeline.doubts(RECENT_ROWS):
            figures["warning"] = "; ".join(doubts)
        if tree.encoder.task != "regression":
            figures |= {name: scores[name] for name in ("accuracy", "kappa", "macro_f1")}
            figures |= {"majority": scores["majority_accuracy"], "previous_label": scores["previous_label_accuracy"]}
        figures |= {"window": tree.window} | self._timeline.figures()
        return figures | (self._late.figures() if self._late else {}) | (self._keys.figures() if self._keys else {})


JOB = Learn
