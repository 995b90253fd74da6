"""The job `learn`: S-CVFDT as Faust agents.

spout -> decode -> [join labels] -> tree -> drift windows -> gain 0..n-1 -> choose-max -+
                                    |  ^------------------- splits ---------------------+
                                    +-> evaluate -> gate -> Redis
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import msgspec
import polars as pl

from ....formats.values.cells import column_key, text_of
from ....models.features.pipeline import Rejected
from ....models.features.target import NO_LABEL
from ....models.settings import LearnerSettings
from ....models.tree.gain_shards import GainQuestion, GainReply, GainRequest, GainShard, OutOfStep, choose_max
from ....models.tree.learner import Learner
from ....models.tree.warm_up import compile_all
from ...monitoring.logs import log
from ...runtime.context import Changes, Context
from ...runtime.job import EVENTS, Job, JobSettings, ShardCount, TopicName
from ...runtime.rows import Rows
from .gate import Gate
from .late_labels import LABELS, PREDICTIONS, LateLabels, LateLabelSettings
from .timeline import History

TEST = "test"
# Hops between agents cost more than a short block's own work. So the tree agent works off a batch this large
# by itself, through the same stages and with the same result.
_BACKLOG_ROWS = 2000


class LearnSettings(JobSettings, frozen=True, kw_only=True):
    label: str
    test_topic: TopicName | None = None
    min_accuracy: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0
    trial_rows: Annotated[int, msgspec.Meta(ge=100, le=100_000)] = 500
    shards: ShardCount = 0
    model: LearnerSettings = LearnerSettings()
    labels: LateLabelSettings | None = None


def _no_label(label: str, rows: Rows) -> str:
    alike = [name for name in rows.table.columns if name != label and column_key(name) == column_key(label)]
    return f"{NO_LABEL}: no {label!r}" + (f", but there is a field {alike[0]!r}" if alike else "")


class Learn(Job[LearnSettings]):
    Settings = LearnSettings
    outputs = ("drifts",)
    tunable = (
        *("shards", "test_topic", "min_accuracy", "trial_rows", "model.threads"),
        *("labels.predictions_topic", "labels.wait_s", "labels.max_waiting"),
    )

    def __init__(self, settings: LearnSettings, context: Context, saved: Mapping[str, bytes]) -> None:
        super().__init__(settings, context, saved)
        learner = self._learner = Learner.restore(settings.model, saved) if saved else Learner(settings.model)
        self._late = settings.labels and LateLabels(settings.labels, settings.label, context, saved)
        self._history = History(saved)
        self._saved_rows = learner.rows if saved else None

        source = "join labels" if self._late else "decode"
        gains = [f"gain {shard}" for shard in range(settings.shards or 1)]
        slow = settings.model.trees > 1
        if self._late:
            self._join = context.agent(source, self._late.take)
        self._encode = context.agent("tree", learner.encode, after=source)
        self._advance = context.agent("tree", learner.advance, after=source, in_thread=slow)
        self._catch_up = context.agent("tree", learner.predict_then_learn, after=source, in_thread=True)
        self._drift_windows = context.agent("drift windows", learner.end_block, after="tree")
        self._gain = context.agent(gains[0], learner.shard.gains, after="drift windows", in_thread=slow)
        self._choose_max = context.agent("choose-max", choose_max, after=gains)
        self._split = context.agent("tree", learner.decide, after="choose-max")
        self._gate = Gate(
            learner, context, saved, settings.trial_rows, settings.min_accuracy, bool(settings.test_topic)
        )
        self._block_start = learner.rows
        self._warning: str | None = None

    @classmethod
    def inputs(cls, settings: LearnSettings) -> dict[str, str]:
        topics = {EVENTS: settings.topic, TEST: settings.test_topic}
        if settings.labels:
            topics |= {LABELS: settings.labels.topic, PREDICTIONS: settings.labels.predictions_topic}
        return {role: topic for role, topic in topics.items() if topic}

    @classmethod
    def in_time_order(cls, settings: LearnSettings) -> bool:
        return settings.labels is not None

    @classmethod
    def shard(cls, settings: LearnSettings) -> Callable[[Any], GainReply | None]:
        shard = GainShard(settings.model.threads)

        def gains(request: Any) -> GainReply | None:
            try:
                return shard.gains(GainQuestion.of(request))
            except OutOfStep:
                return None

        return gains

    @classmethod
    def warm_up(cls, settings: LearnSettings) -> None:
        compile_all()

    async def take(self, rows: Rows) -> None:
        label = self.settings.label
        if rows.role == TEST:
            missing = [(row, f"no {label!r}") for row, cell in enumerate(rows.column(label)) if text_of(cell) is None]
            self.context.reject(rows, missing)
            self._gate.observe(rows.without(label), rows.column(label), missing)
        elif self._late:
            for table, labels, sources in await self._join(rows, rows=len(rows)):
                for row, reason in await self._learn(table, labels):
                    self.context.dead_letter(sources[row][0], reason, sources[row][1])
        else:
            rejected = await self._learn(rows.without(label), rows.column(label))
            named = _no_label(label, rows) if rejected else NO_LABEL
            self.context.reject(rows, [(row, named if why == NO_LABEL else why) for row, why in rejected])

    async def _learn(self, table: pl.DataFrame, labels: pl.Series) -> Rejected:
        """Learn the rows, pausing where the gate wants a snapshot."""
        cut = self._gate.snapshot_place(len(labels))
        if cut is None:
            return await self._learn_blocks(table, labels)
        rejected = await self._learn_blocks(table.head(cut), labels.head(cut)) if cut else []
        self._gate.take_snapshot()
        later = await self._learn_blocks(table.slice(cut), labels.slice(cut))
        return rejected + [(cut + row, reason) for row, reason in later]

    async def _learn_blocks(self, table: pl.DataFrame, labels: pl.Series) -> Rejected:
        learner = self._learner
        rows, rejected = await self._encode(table, labels, rows=len(labels))
        start = 0
        if len(rows) > _BACKLOG_ROWS and not self.context.shards:
            await self._catch_up(rows)
            start = len(rows)
        while start < len(rows):
            start = await self._advance(rows, start)
            if learner.block_ended:
                block, self._block_start = learner.rows - self._block_start, learner.rows
                request = await self._drift_windows(rows=block)
                replies = await self._gains(request, block)
                await self._split(await self._choose_max(replies, rows=block), rows=block)
        self._history.record(learner)
        if not self.settings.test_topic:
            self._gate.observe(table, labels, rejected)
        return rejected

    async def _gains(self, request: GainRequest, block: int) -> list[GainReply]:
        if not (shards := self.context.shards):
            return [await self._gain(request.whole(), rows=block)]
        count = shards.slots
        replies = await shards.ask({shard: request.slice(shard, count) for shard in range(count)})
        # A shard that is new, or has missed a block, answers None and is rebuilt from the window.
        if lost := [shard for shard, reply in replies.items() if reply is None]:
            replies |= await shards.ask({shard: self._learner.rebuild(shard, count) for shard in lost})
        for shard in replies:
            self.context.count("drift windows", f"gain {shard}", block)
        return list(map(GainReply.of, replies.values()))

    async def tick(self) -> None:
        if self._late:
            self._late.expire()
        for drift in self._learner.drain_drifts():
            self._history.drifts.append(drift)
            self.context.send("drifts", [msgspec.json.encode({"id": f"{self.context.name}:{drift['row']}", **drift})])
        await self._gate.tick()

    def changes(self) -> Changes:
        changes = self._gate.changes() | (self._late.changes() if self._late else {})
        if self._saved_rows != self._learner.rows:
            self._saved_rows = self._learner.rows
            changes |= self._learner.changes() | self._history.changes()
        return changes

    def _warn(self) -> str | None:
        warning = next(iter(self._learner.pipeline.doubts(10_000)), None)
        if warning and not self._warning:
            log.warning("%s: %s", self.context.name, warning)
        self._warning = warning
        return warning

    def figures(self) -> dict[str, Any]:
        scores = self._learner.scores()
        return {
            **({"warning": warning} if (warning := self._warn()) else {}),
            **{name: scores[name] for name in ("rows", "accuracy", "kappa", "macro_f1")},
            "majority": scores["majority_accuracy"],
            "previous_label": scores["previous_label_accuracy"],
            "window": self._learner.window,
            **self._history.figures(),
            **self._gate.figures(),
            **(self._late.figures() if self._late else {}),
        }


JOB = Learn
