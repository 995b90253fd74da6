"""When the learner is frozen, fitted and judged. Clocks only pace this work, and never touch what is learned."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

import polars as pl

from ....core.packing import pack, unpack
from ....formats.values.cells import as_number, column_key
from ....models.evaluation.gate import Gate
from ....models.evaluation.trial import FEWEST_ROWS, Labelled
from ....models.features.history.entries import column_in
from ....models.learner import StreamLearner
from ....models.serving.model import Model
from ...runtime.context import Changes, Context
from .agents import ModelAgents
from .budget import Budget
from .messages import Candidate, Judged, Mark, MarkFit
from .served import ServedModel
from .settings import LearnSettings
from .waiting import only

PARTS = ("gate", "trial")

_MARK_SHARE, _MARK_BURST_S = 0.02, 0.2
_ROUND_EVERY_S = 1.0
_BACKLOG_FIT_EVERY_S = 60.0
_BACKLOG_ROWS = 5000
_KEPT_VERDICTS, _FAILURES_TO_REPORT = 20, 10


class Publisher:
    """The learner is marked a trial before the end of a batch, so that if the stream pauses, a mark can be judged."""

    def __init__(
        self,
        settings: LearnSettings,
        learner: StreamLearner,
        served: ServedModel,
        context: Context,
        saved: Mapping[str, bytes],
    ) -> None:
        self._settings, self._learner, self._served, self._context = settings, learner, served, context
        self._held_out = bool(settings.test_topic)
        self._ignored = set(map(column_key, settings.model.ignore))
        self.gate: Gate[Model] = Gate(settings.trial_rows, settings.min_accuracy, self._held_out)
        if self._held_out and "trial" in saved:
            for arrow, labels in unpack(saved["trial"], "the saved test rows"):
                table = pl.read_ipc_stream(arrow)
                self.observe(table if table.width else pl.DataFrame(height=len(labels)), pl.Series(labels))
        self._trial_saved = self.gate.trial.seen
        verdicts = unpack(saved["gate"], "the gate's state")["verdicts"] if "gate" in saved else ()
        self._verdicts: deque[dict[str, Any]] = deque(verdicts, _KEPT_VERDICTS)
        self._verdicts_saved = True
        self.rows_per_message = 1.0
        self._agents, self._marking = ModelAgents(context), Budget(_MARK_SHARE, _MARK_BURST_S)
        self._marks: list[Mark] = []
        self._marked = (learner.rows, self._trial_saved) if self._held_out else (0, 0)
        self._round: asyncio.Task[MarkFit | Judged] | None = None
        self._fitted_at = time.monotonic()
        self._round_at = 0.0
        self._outdated = -1  # Marks up to this row were made before the last fit was adopted.

    def labelled(self, table: pl.DataFrame, labels: pl.Series) -> Labelled:
        weights = column_in(table, name) if (name := self._settings.model.weight) else None
        return Labelled(table, labels, None if weights is None else as_number(weights).fill_null(1).to_numpy())

    def observe(self, table: pl.DataFrame, labels: pl.Series) -> None:
        """Keep rows to judge on. An older model must not win by a column that it is now wrong to use."""
        table, labels, weights = self.labelled(table, labels)
        if self._ignored:
            table = only(table, lambda name: column_key(name) not in self._ignored)
        self.gate.observe(table, labels, weights)

    @property
    def behind(self) -> bool:
        return (self._context.lag or 0) * self.rows_per_message > max(_BACKLOG_ROWS, 4 * self.gate.trial_size)

    def mark_place(self, labels: pl.Series) -> int | None:
        """After how many of these arriving rows to call `mark`, if at all."""
        if self._held_out:
            return None
        learned, arriving = self._learner.rows, len(labels) - labels.null_count()
        before = max(arriving - self.gate.trial_size, (arriving - learned) // 2, 0)
        spacing = min(self._settings.trial_rows, max(self._marked[0] // 2, FEWEST_ROWS // 2))
        ends_backlog = not self.behind and arriving >= _BACKLOG_ROWS
        if learned + before - self._marked[0] < spacing or not (ends_backlog or self._marking.allows()):
            return None
        return int(labels.is_not_null().arg_true()[before]) if labels.has_nulls() and arriving else before

    def mark(self) -> None:
        learner, seen = self._learner, self.gate.trial.seen
        self._marked = learner.rows, seen
        if learner.rows:
            with self._marking.spending():
                frozen = learner.fit_request() if learner.settings.blends else learner.snapshot()
            ripe = [mark for mark in self._marks if self._is_ripe(mark)]
            self._marks = [*ripe[-1:], *self._marks[len(ripe) : len(ripe) + 1], Mark(frozen, seen, learner.rows)]

    def _is_ripe(self, mark: Mark) -> bool:
        return self._held_out or self.gate.trial.seen - mark.seen >= 0.9 * min(self.gate.trial_size, mark.learned)

    def _next_mark(self, paused: bool) -> Mark | None:
        """The newest that could be judged at once, or else the newest. An outdated one would repeat the last fit."""
        marks = [mark for mark in self._marks if paused or mark.learned > self._outdated]
        return next(filter(self._is_ripe, reversed(marks)), marks[-1] if marks else None)

    @property
    def _unmarked_news(self) -> bool:
        news = self._marked != (self._learner.rows, self.gate.trial.seen)
        return self._held_out and news and self._learner.rows > 0 and self.gate.trial.seen >= FEWEST_ROWS

    @property
    def busy(self) -> bool:
        """Whether a model may be published with no further input."""
        if self._round or self._unmarked_news or self.gate.may_ripen:
            return True
        return not self.behind and any(map(self._is_ripe, self._marks))

    async def tick(self, paused: bool) -> None:
        await self._served.look()
        if self._round and self._round.done():
            done, self._round = self._round, None
            await self._conclude(done.result())
        now = time.monotonic()
        if self._round or now < self._round_at:
            return
        due = self._agents.fitting.allows() and (not self.behind or now >= self._fitted_at + _BACKLOG_FIT_EVERY_S)
        if due and self._unmarked_news:
            self.mark()
        if ripe := self.gate.ripe(self._served.model is not None, paused):
            self._round = asyncio.create_task(self._agents.run(Candidate(*ripe, self._served.model)))
        elif due and (mark := self._next_mark(paused)):
            self._marks = [later for later in self._marks if later.learned > mark.learned]
            self._round = asyncio.create_task(self._agents.run(mark))

    async def _conclude(self, made: MarkFit | Judged) -> None:
        """Take what the agents have made. That happens here, between two batches, and never during a save."""
        if isinstance(made, MarkFit):
            if made.fitted:
                self._learner.adopt(made.fitted)
                self._outdated = self._marked[0]
            self._fitted_at = time.monotonic()
            self.gate.offer(made.model, made.learned, made.seen)
        else:
            version = await self._served.publish(made, self._learner.settings.keys) if made.verdict.passed else None
            self._verdicts.append({"version": version} | made.verdict.figures())
            self._verdicts_saved, self._round_at = False, time.monotonic() + _ROUND_EVERY_S

    def close(self) -> None:
        if self._round:
            self._round.cancel()
        self._agents.close()

    def changes(self) -> Changes:
        """Test rows are saved, since they may never come again. Rows of the stream itself soon do."""
        parts, trial = (
            {} if self._verdicts_saved else {"gate": pack({"verdicts": list(self._verdicts)})},
            self.gate.trial,
        )
        if self._held_out and self._trial_saved != trial.seen:
            batches = trial.latest(trial.needed)
            parts["trial"] = pack([(b.table.write_ipc_stream(None).getvalue(), b.labels.to_list()) for b in batches])
        self._verdicts_saved, self._trial_saved = True, trial.seen
        return parts

    @property
    def _held(self) -> str | None:
        last = self._verdicts[-1] if self._verdicts else None
        held = self.gate.undecided or (last["reason"] if last and not last["passed"] else None)
        if held and self._settings.labels and self._settings.labels.default is None and "every label" in held:
            held += "; if an event with no label is of another class, name that in labels.default"
        return held

    @property
    def problem(self) -> str | None:
        """One snapshot that is held back is the gate's daily work. Several in a row point to the data or the config."""
        failing = [not verdict["passed"] for verdict in self._verdicts][-_FAILURES_TO_REPORT:]
        lasting = len(failing) == _FAILURES_TO_REPORT or not self._served.model
        held = self._held
        return (
            f"no new model is published: {held}"
            if held and (self.gate.undecided or (lasting and all(failing)))
            else None
        )

    def figures(self) -> dict[str, Any]:
        held = self._held
        figures = {"verdicts": list(self._verdicts)} | ({"held_back": held} if held else {})
        return figures if self._served.model else figures | {"no_model": self._why_no_model(held)}

    def _why_no_model(self, held: str | None) -> str:
        if held:
            return f"the last snapshot failed the gate: {held}"
        if self._held_out and self.gate.trial.seen < FEWEST_ROWS:
            return f"the gate needs {FEWEST_ROWS} rows from the test topic, and has {self.gate.trial.seen}"
        if self.behind or self.busy:
            return "the first model is fitted when the job has caught up, or after a minute"
        return f"too few rows: a snapshot is judged on at least {FEWEST_ROWS} that it has not learned"
