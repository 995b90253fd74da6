"""One instance of a job, from a checkpoint until its worker stops or loses it."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from ...core.packing import pack
from ..backends.files import FileFirst
from ..backends.protocols import Spout, StoreFullError
from ..monitoring.status import status_figures
from .context import Context, Shards
from .intake import Intake, InterruptedTakeError
from .job import Job
from .progress import OUTBOX, PART, PROGRESS, STATUS, Checkpoint
from .replay import Replayer
from .rows import START_FILE

if TYPE_CHECKING:
    from .runner import Runner

SAVE_EVERY_S = 1.0
_FINISH_S = 8
_MAX_HELD_OUTPUTS = 5000
_MAX_UNSAVED_BYTES = 256 << 20
_FULL = "Redis is at its maxmemory, so nothing is saved or sent until the job's state shrinks or Redis has more room"


class Shift:
    """Batches go through the agents one at a time, so every agent is idle at a checkpoint, and nothing more is
    read than the job can take.
    """

    def __init__(
        self, runner: "Runner", checkpoint: Checkpoint, shards: Shards | None, active: Callable[[], bool]
    ) -> None:
        job, self._kind = runner.job, runner.job.job_class
        self._runner, self._broker, self._active = runner, runner.broker, active
        self._progress, self._outbox = checkpoint.progress, checkpoint.outbox
        self._counted: Counter[str] = Counter()
        self._counting: asyncio.Future[None] | None = None
        #: The parts that Redis had no room for, while it has none.
        self._unsaved: dict[str, bytes | None] | None = None
        context = self._context = Context(
            job.name, runner.agents, runner.store, shards, self._kind.private, runner.health
        )
        context.saved_settings, context.round = checkpoint.saved_settings, self._progress.round
        context.registry = runner.registry
        self._intake = Intake(job, context, self._progress, runner.health, active)
        self._replayer = Replayer(job, context, self._broker, self._intake)
        self._job: Job[Any] = self._kind(job.settings, context, checkpoint.parts)

    async def serve(self) -> None:
        runner = self._runner
        runner.instance, runner.saved_offsets = self._job, self._progress.offsets
        try:
            await self._broker.send(self._outbox)
            await runner.store.report(None, stopped=True)
            if await self._becomes_ready():
                with suppress(InterruptedTakeError):
                    await self._read()
        finally:
            runner.instance = None
            self._job.close()
            runner.health.faults.clear()

    async def _becomes_ready(self) -> bool:
        while not await self._job.ready():
            if not self._active():
                return False
            self._runner.health.beat()
            self._runner.held, self._runner.figures = True, self._job.figures()
            await asyncio.sleep(0.1)
        self._runner.held = False
        return True

    async def _read(self) -> None:
        offsets, start_from = self._progress.offsets, self._runner.job.settings.start_from
        spout = self._broker.spout(offsets)
        if START_FILE in offsets and start_from:
            spout = FileFirst(start_from, offsets[START_FILE][0], spout)
        try:
            due = 0.0
            while self._active():
                await self._step(spout)
                if (started := time.monotonic()) > due or self._urgent():
                    await self._save(spout)
                    now = time.monotonic()
                    due = now + SAVE_EVERY_S + (0 if self._unsaved is None else 5 * (now - started))
            deadline = time.monotonic() + _FINISH_S
            while self._job.busy and time.monotonic() < deadline:
                await self._job.tick()
                await asyncio.sleep(0.02)
            for _ in range(2):  # The second save empties the outbox, so that a clean stop repeats no output.
                await self._save(spout)
                if self._counting:
                    await self._counting
        finally:
            await spout.close()

    async def _step(self, spout: Spout) -> None:
        context, runner = self._context, self._runner
        if token := runner.replay_request:
            runner.replay_request = None
            await self._save(spout)
            await self._broker.flush()
            if self._unsaved is None:
                await self._replayer.begin(token)
        if self._replayer.busy:
            await self._replayer.step(self._job)
        batches = await spout.poll()
        context.lag = spout.lag()
        for batch in batches:
            await self._intake.take(self._job, batch)
        context.watermark_ms = spout.watermark_ms
        await self._job.tick()
        if not self._kind.stateful:
            await self._send()
        runner.health.beat()

    async def _send(self) -> None:
        outputs, self._context.outputs = self._context.outputs, []
        await self._broker.send(outputs)

    def _urgent(self) -> bool:
        held_outputs = len(self._context.outputs) > (0 if self._kind.binding else _MAX_HELD_OUTPUTS)
        return self._unsaved is None and (held_outputs or bool(self._context.published))

    async def _save(self, spout: Spout) -> None:
        if await (self._checkpoint(spout) if self._kind.stateful else self._settle(spout)):
            spout.commit()

    async def _settle(self, spout: Spout) -> bool:
        """What a stateless job does in place of a checkpoint."""
        await self._send()
        await self._broker.flush()
        figures = self._runner.figures = self._figures(spout)
        if not self._counting or self._counting.done():  # In the background, so that a slow Redis holds up no row.
            self._counting = asyncio.ensure_future(self._count(figures))
        while self._context.published:
            name, changes = self._context.published.popitem()
            await self._runner.store.publish(name, {field: value for field, value in changes.items() if value})
        return True

    async def _count(self, figures: dict[str, Any]) -> None:
        await self._runner.report()
        counts = Counter({name: figures[name] for name in ("rows_in", "rows", "dead_letters")})
        if await self._runner.store.count(counts - self._counted):
            self._counted = counts

    async def _checkpoint(self, spout: Spout) -> bool:
        """Save, and then send. If Redis is full, keep the changes and go on, since later rows may undo them."""
        context, runner = self._context, self._runner
        await self._broker.flush()  # The outputs of the last save are about to be forgotten, so Kafka must have them.
        parts = {PART + name: part for name, part in (await asyncio.to_thread(self._job.changes)).items()}
        parts = self._unsaved | parts if self._unsaved else parts
        figures = self._figures(spout)
        progress = msgspec.structs.replace(
            self._progress,
            offsets={topic: dict(offsets) for topic, offsets in spout.offsets.items()},
            rows_in=dict(self._intake.rows_in),
            replayed=dict(self._intake.replayed),
            dead_letters=dict(context.dead_letters),
            recent_dead_letters=list(context.recent_dead_letters),
            round=context.round,
        )
        problems = {name: text for name, text in runner.health.faults.copy().items() if text != _FULL}
        status = msgspec.json.encode(status_figures(figures) | {"problems": problems})
        outbox, published = context.outputs, context.published
        fields = {PROGRESS: pack(progress), OUTBOX: pack(outbox), STATUS: status, **parts}
        while True:
            try:
                await runner.store.save(fields, published)
                break
            except StoreFullError:
                self._unsaved = parts
                context.problem("redis_full", _FULL)
                size = sum(
                    len(name) + len(value or b"") for it in (fields, *published.values()) for name, value in it.items()
                )
                if size < _MAX_UNSAVED_BYTES or not self._active():
                    return False
                runner.health.beat()
                await asyncio.sleep(5 * SAVE_EVERY_S)
        context.problem("redis_full", None)
        self._unsaved, runner.figures, runner.saved_offsets = None, figures, progress.offsets
        context.published.clear()
        await self._send()
        return True

    def _figures(self, spout: Spout) -> dict[str, Any]:
        return {**self._intake.figures(), "lag": spout.lag(), "saved_at": time.time(), **self._job.figures()}
