"""Runs one job of any kind in a worker: stands by, owns it, watches over it, and stops it alone if it fails."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import faust

from ...core.errors import DriftmillError
from ...formats.messages.registry import SchemaRegistry
from ..backends.files import file_stamp
from ..backends.protocols import Broker, CheckpointStore, Offsets, SupersededError
from ..config import JobConfig
from ..monitoring.health import Health
from ..monitoring.logs import log
from ..monitoring.status import STOPPED, status_figures
from .agents import Agents
from .app import unless_stopped
from .context import Shards
from .job import Job
from .progress import RECREATED, Checkpoint, JobProgress, is_unknown, open_checkpoint
from .replay import new_round
from .rows import START_FILE
from .shift import Shift

_RECLAIM_AFTER_S = 2.0  # Long enough to hear from Kafka whether this worker is still the owner.
_WATCH_EVERY_S = 2.0
_STALE_AFTER_S = 3.0


class Runner:
    """Stands by until it owns the job, and serves it for as long as it does."""

    def __init__(
        self,
        app: faust.App,
        job: JobConfig,
        broker: Broker,
        store: CheckpointStore,
        health: Health,
        registry: SchemaRegistry | None = None,
    ) -> None:
        self.job, self.broker, self.store, self.health, self.registry = job, broker, store, health, registry
        self.agents = Agents(app, job.name)
        self.role = "starting"
        self.held = False  # The job is not ready, so its input waits.
        self.figures: dict[str, Any] = {}
        self.instance: Job[Any] | None = None
        self.saved_offsets: Offsets = {}
        self.replay_request: str | None = None
        #: Why the job has stopped.
        self.failure: BaseException | None = None
        self._outside_lag: int | None = None

    async def run(self, stop: asyncio.Event) -> None:
        """Serve until `stop` is set. An error is shown everywhere before it is raised."""
        try:
            await self._run(stop)
        except (asyncio.CancelledError, KeyboardInterrupt):
            raise
        except BaseException as error:  # A panic of polars is no Exception.
            expected = isinstance(error, DriftmillError)
            cause = str(error) if expected else f"{type(error).__name__}: {error}"
            log.error("%s: stopped: %s", self.job.name, cause, exc_info=not expected)
            self.role, self.failure = STOPPED, DriftmillError(f"job {self.job.name}: {error}") if expected else error
            self.health.stop(STOPPED, f"stopped: {cause}", restart_may_help=not expected)
            await self.store.report({"problems": self.health.faults}, stopped=True)
            if expected:
                raise self.failure from error
            raise

    async def _run(self, stop: asyncio.Event) -> None:
        if not await unless_stopped(self.broker.prepare(), stop):
            return
        await asyncio.to_thread(self.job.job_class.warm_up, self.job.settings)
        if self.job.job_class.stateful:
            await self._stand_for_owner(stop)
        else:
            await self.broker.start_offsets()
            checkpoint = Checkpoint(JobProgress({}, await self.broker.topic_ids()))
            await self._serve("worker", [checkpoint], None, lambda: not stop.is_set())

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
        checkpoints = [await self._open(fields)]
        del fields
        async with self.broker.shards(epoch) as shards:
            await self._serve("owner", checkpoints, shards, active)

    async def _open(self, fields: dict[str, bytes]) -> Checkpoint:
        path, ids = self.job.settings.start_from, await self.broker.topic_ids()
        checkpoint = open_checkpoint(fields, self.job, ids)
        progress = checkpoint.progress
        if not checkpoint.saved_settings:
            progress.offsets, progress.round = await self.broker.start_offsets(), new_round(0)
            if path and not self.job.job_class.loads_start_from:
                progress.offsets[START_FILE], progress.start_file = {0: 0}, file_stamp(path)
        elif START_FILE in progress.offsets and path and file_stamp(path) != progress.start_file:
            raise DriftmillError(f"{path} has changed since the job began to read it; restore it, or `driftmill reset`")
        return checkpoint

    async def _serve(
        self, role: str, checkpoints: list[Checkpoint], shards: Shards | None, active: Callable[[], bool]
    ) -> None:
        """The one checkpoint is taken out of its list, since its bytes can be as large as the state itself."""
        topic_ids = checkpoints[0].progress.topic_ids
        watchers: list[asyncio.Future[None]] = []

        def sound_and_active() -> bool:
            for watcher in filter(asyncio.Future.done, watchers):
                watcher.result()
            return active()

        shift = await asyncio.to_thread(Shift, self, checkpoints.pop(), shards, sound_and_active)
        self._become(role)
        watchers += map(asyncio.ensure_future, (self._watch_kafka(topic_ids), self._watch_redis()))
        try:
            await shift.serve()
        finally:
            for watcher in watchers:
                watcher.cancel()
            self.replay_request = None
            await self.store.report(None)

    async def _watch_kafka(self, topic_ids: dict[str, str]) -> None:
        """What the job's own reading cannot see: a topic that was replaced, and the lag while it does not read."""
        while True:
            await asyncio.sleep(_WATCH_EVERY_S)
            try:
                found = await self.broker.topic_ids()
            except DriftmillError as error:  # The connections that the job has may still work.
                self.health.report("kafka", str(error))
                continue
            self.health.report("kafka", None)
            gone = [topic for topic in self.job.inputs.values() if topic in topic_ids and topic not in found]
            self.health.report("no_topic", f"the topic {gone[0]} has been deleted" if gone else None)
            for topic, found_id in found.items():
                if topic_ids.setdefault(topic, found_id) != found_id:
                    raise DriftmillError(RECREATED.format(topic))
            self._outside_lag = await self.broker.lag(self.saved_offsets) if self._stale else None

    async def _watch_redis(self) -> None:
        while True:
            await self.report()
            if not self.held and not self.replay_request:
                self.replay_request = await self.store.replay_request()
            await asyncio.sleep(_WATCH_EVERY_S)

    @property
    def _stale(self) -> bool:
        saved_at: float = self.figures.get("saved_at", 0)
        return time.time() - saved_at > _STALE_AFTER_S

    def _lag(self) -> int | None:
        return self._outside_lag if self._stale else self.figures["lag"]

    async def report(self) -> None:
        """Tell `status` what no checkpoint holds."""
        figures = {} if self.job.job_class.stateful else status_figures(self.figures)
        state = {"trouble": self.health.trouble, "problems": self.health.faults, "figures": figures}
        await self.store.report(state | {"lag": self._lag(), "stale": self._stale})

    def _become(self, role: str) -> None:
        if role != self.role:
            self.role, self.figures, self._outside_lag = role, {}, None
            log.info("%s: %s", self.job.name, role)

    def view(self) -> dict[str, Any]:
        edges = [
            {"from": edge.source, "to": edge.target, "rows": edge.rows, "waiting": edge.waiting}
            for edge in list(self.agents.edges.values())
        ]
        view = job_view(self.job, self.role, self.health)
        view["ready"] &= self.instance is None or self.instance.can_answer()
        return view | self.figures | {"lag": self._lag(), "edges": edges}


def job_view(job: JobConfig, role: str, health: Health) -> dict[str, Any]:
    """What the dashboard shows of a job that has no figures yet."""
    counts = {"rows_in": 0, "rows": 0, "dead_letters": 0, "lag": None, "saved_at": None}
    state = {"kind": job.kind, "role": role, "ready": role not in ("starting", STOPPED)} | health.view()
    return state | counts | {"edges": [], "recent_dead_letters": []}
