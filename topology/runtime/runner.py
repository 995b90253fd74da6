"""Runs one job of any kind, and keeps the delivery guarantees for all of them."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import faust
import msgspec

from ...core.errors import DriftmillError
from ...core.packing import pack
from ...formats.messages.decoder import MessageDecoder
from ..backends.protocols import Broker, Spout, Store, SupersededError
from ..config import JobConfig
from ..monitoring.health import Health
from ..monitoring.logs import log
from .agents import Agents
from .app import unless_stopped
from .context import Context, Shards
from .job import EVENTS, Job
from .progress import OUTBOX, PART, PROGRESS, STATUS, Checkpoint, Progress, is_unknown, open_checkpoint
from .rows import Batch, Rows

SAVE_EVERY_S = 1.0
_MAX_HELD_OUTPUTS = 5000
_RECLAIM_AFTER_S = 2.0  # Long enough to hear from Kafka whether this worker is still the owner.


class Runner:
    """Stands by until it owns the job, and serves it for as long as it does."""

    def __init__(self, app: faust.App, job: JobConfig, broker: Broker, store: Store, health: Health) -> None:
        self.job, self.broker, self.store, self.health = job, broker, store, health
        self.agents = Agents(app, job.name)
        self.role = "starting"
        self.held = False  # The job is not ready, so its input waits.
        self.figures: dict[str, Any] = {}
        self.instance: Job[Any] | None = None

    async def run(self, stop: asyncio.Event) -> None:
        try:
            if not await unless_stopped(self.broker.prepare(), stop):
                return
            await asyncio.to_thread(self.job.job_class.warm_up, self.job.settings)
            if self.job.job_class.stateful:
                await self._stand_for_owner(stop)
            else:
                self._become("worker")
                await Shift(self, open_checkpoint({}, self.job, {}), None).serve(lambda: not stop.is_set())
        except DriftmillError as error:
            raise DriftmillError(f"job {self.job.name}: {error}") from error

    async def _stand_for_owner(self, stop: asyncio.Event) -> None:
        async with self.broker.ownership() as owned:
            while not stop.is_set():
                self.health.beat()
                if not owned():
                    self._become("standby")
                    await asyncio.sleep(0.1)
                    continue
                try:
                    await self._own(lambda: owned() and not stop.is_set())
                except SupersededError as error:
                    log.warning("%s: dropping unsaved work: %s", self.job.name, error)
                    self._become("standby")
                    await asyncio.sleep(_RECLAIM_AFTER_S)

    async def _own(self, active: Callable[[], bool]) -> None:
        epoch, fields = await self.store.claim()
        if self.job.job_class.binding and is_unknown(fields) and await self.broker.has_sent():
            raise DriftmillError(
                "it has sent outputs, but this Redis has no state of it, and a fresh start would contradict them. "
                "Check redis.url, restore Redis, or accept that by `driftmill reset`"
            )
        checkpoint = open_checkpoint(fields, self.job, await self.broker.topic_ids())
        async with self.broker.shards(epoch) as shards:
            shift = await asyncio.to_thread(Shift, self, checkpoint, shards)
            del fields, checkpoint  # The saved bytes can be as large as the state itself.
            self._become("owner")
            await shift.serve(active)

    def _become(self, role: str) -> None:
        if role != self.role:
            self.role, self.figures = role, {}
            log.info("%s: %s", self.job.name, role)

    def view(self) -> dict[str, Any]:
        edges = [
            {"from": edge.source, "to": edge.target, "rows": edge.rows, "waiting": edge.waiting}
            for edge in list(self.agents.edges.values())
        ]
        view = job_view(self.job, self.role, self.health)
        view["ready"] &= self.instance is None or self.instance.can_answer()
        return view | self.figures | {"edges": edges}


def job_view(job: JobConfig, role: str, health: Health) -> dict[str, Any]:
    """What the dashboard shows of a job that has no figures yet."""
    counts = {"rows_in": 0, "rows": 0, "dead_letters": 0, "lag": None, "saved_at": None}
    state = {"kind": job.kind, "role": role, "ready": role != "starting"} | health.view()
    return state | counts | {"edges": [], "recent_dead_letters": []}


class Shift:
    """One instance of a job, from a checkpoint until the worker stops or loses it.

    Batches go through the agents one at a time, so every agent is idle at a checkpoint, and nothing more is
    read than the job can take.
    """

    def __init__(self, runner: Runner, checkpoint: Checkpoint, shards: Shards | None) -> None:
        self._runner, self._broker, self._kind = runner, runner.broker, runner.job.job_class
        self._progress, self._outbox = checkpoint.progress, checkpoint.outbox
        self._rows_in = Counter(self._progress.rows_in)
        self._counted: Counter[str] = Counter()
        self._counting: asyncio.Future[None] | None = None
        context = self._context = Context(
            runner.job.name, runner.agents, runner.store, shards, self._kind.private, runner.health
        )
        context.saved_settings = checkpoint.saved_settings
        context.dead_letters.update(self._progress.dead_letters)
        context.recent_dead_letters.extend(self._progress.recent_dead_letters)
        decoders = {role: MessageDecoder() for role in runner.job.inputs}
        self._decode = context.agent("decode", lambda batch: decoders[batch.role].decode(batch.values), after="spout")
        self._job: Job[Any] = self._kind(runner.job.settings, context, checkpoint.parts)

    async def serve(self, active: Callable[[], bool]) -> None:
        self._runner.instance = self._job
        try:
            await self._serve(active)
        finally:
            self._runner.instance = None
            self._job.close()

    async def _serve(self, active: Callable[[], bool]) -> None:
        await self._broker.send(self._outbox)
        while not await self._job.ready():
            if not active():
                return
            self._runner.health.beat()
            self._runner.held, self._runner.figures = True, self._job.figures()
            await asyncio.sleep(0.1)
        self._runner.held = False
        spout = self._broker.spout(self._progress.offsets)
        try:
            due = 0.0
            while active():
                await self._step(spout)
                if time.monotonic() > due or self._urgent():
                    await self._save(spout)
                    due = time.monotonic() + SAVE_EVERY_S
            for _ in range(2):  # The second save empties the outbox, so that a clean stop repeats no output.
                await self._save(spout)
                if self._counting:
                    await self._counting
        finally:
            await spout.close()

    async def _step(self, spout: Spout) -> None:
        context = self._context
        batches = await spout.poll()
        context.lag = spout.lag()
        for batch in batches:
            await self._take(batch)
        context.watermark_ms = spout.watermark_ms
        await self._job.tick()
        if not self._kind.stateful:
            await self._broker.send(context.outputs)
            context.outputs = []
        self._runner.health.beat()

    async def _take(self, batch: Batch) -> None:
        context = self._context
        parts, unreadable = await self._decode(batch)
        count = len(unreadable) + sum(len(part.message) for part in parts)
        self._rows_in[batch.topic] += count
        context.count("spout", "decode", count)
        for message, line, reason, value in unreadable:
            context.dead_letter(batch.origin(message, line), reason, value)
        reject_tombstones = not self._kind.takes_tombstones and not all(batch.values)
        for part in parts:
            rows = Rows(part.table, part.message, part.line, batch)
            if reject_tombstones:
                tombstones = rows.tombstones()
                context.reject(rows, ((row, "a tombstone has no value") for row in tombstones.nonzero()[0].tolist()))
                rows = rows.filter(~tombstones)
            if len(rows):
                await self._job.take(rows)

    def _urgent(self) -> bool:
        outputs = self._context.outputs
        return bool(self._context.published) or len(outputs) > (0 if self._kind.binding else _MAX_HELD_OUTPUTS)

    async def _save(self, spout: Spout) -> None:
        # The outputs of the last save are about to be forgotten, so Kafka must have them.
        await self._broker.flush()
        if self._kind.stateful:
            await self._checkpoint(spout)
        else:
            figures = self._runner.figures = self._figures(spout)
            if not self._counting or self._counting.done():  # In the background, so that a slow Redis holds up no row.
                self._counting = asyncio.ensure_future(self._count(figures))
        spout.commit()

    async def _count(self, figures: dict[str, Any]) -> None:
        counts = Counter({name: figures[name] for name in ("rows_in", "rows", "dead_letters")})
        if await self._runner.store.count(counts - self._counted):
            self._counted = counts

    async def _checkpoint(self, spout: Spout) -> None:
        context = self._context
        parts = await asyncio.to_thread(self._job.changes)
        figures = self._figures(spout)
        outbox, published = context.outputs, dict(context.published)
        context.outputs = []
        context.published.clear()
        progress = Progress(
            self._progress.identity,
            self._progress.topic_ids,
            spout.offsets,
            dict(self._rows_in),
            dict(context.dead_letters),
            list(context.recent_dead_letters),
        )
        # Lists and the tree are for the dashboard only.
        status = {name: value for name, value in figures.items() if not isinstance(value, list) and name != "tree"}
        fields = {PROGRESS: pack(progress), OUTBOX: pack(outbox), STATUS: msgspec.json.encode(status)}
        await self._runner.store.save(fields | {PART + name: part for name, part in parts.items()}, published)
        await self._broker.send(outbox)
        self._runner.figures = figures

    def _figures(self, spout: Spout) -> dict[str, Any]:
        dead = self._context.dead_letters
        inputs = {
            role: {"rows_in": self._rows_in[topic], "dead_letters": dead[topic]}
            for role, topic in self._runner.job.inputs.items()
        }
        events = inputs[EVENTS]
        return {
            "rows_in": events["rows_in"],
            "rows": events["rows_in"] - events["dead_letters"],
            "dead_letters": sum(dead.values()),
            "lag": spout.lag(),
            "saved_at": time.time(),
            **({"inputs": inputs} if len(inputs) > 1 else {}),
            "recent_dead_letters": list(self._context.recent_dead_letters),
            **self._job.figures(),
        }
