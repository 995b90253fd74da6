"""The topology with no servers: the same runner and agents, on topics and a store in memory."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import repeat, starmap
from typing import Any, TypeVar

from ...core.clock import StreamClock
from ...formats.messages.registry import SchemaRegistry
from ...models.serving.registry import RedisModels, job_key
from ..config import JobConfig, WebConfig, parse_config
from ..monitoring.health import Health
from ..runtime.app import dashboard_url, faust_app, start, supervise
from ..runtime.context import Changes, Output
from ..runtime.ordering import record_times
from ..runtime.replay import ASKED, REPLAY
from ..runtime.rows import LocalMessage, MessageBatch, PlacedMessage
from ..runtime.runner import Runner
from .protocols import Offsets

T = TypeVar("T")


@dataclass
class _PlacedLocal:
    message: LocalMessage
    at: int

    def value(self) -> bytes | None:
        return self.message.value

    def key(self) -> bytes | None:
        return self.message.key()

    def timestamp(self) -> tuple[int, int]:
        return self.message.timestamp()

    def partition(self) -> int:
        return 0

    def offset(self) -> int:
        return self.at


@dataclass
class Topic:
    """One partition, whose first `start` messages have been dropped."""

    messages: list[LocalMessage] = field(default_factory=list)
    start: int = 0

    @property
    def end(self) -> int:
        return self.start + len(self.messages)


class LocalTopology:
    """Jobs, given as their `[jobs]` tables. Each `run` resumes from the checkpoints of the last."""

    def __init__(
        self, jobs: dict[str, dict[str, Any]], batch_messages: int = 10_000, registry: SchemaRegistry | None = None
    ) -> None:
        self.registry = registry
        self.config = parse_config({"jobs": jobs})
        self.batch_messages = batch_messages
        self.topics: dict[str, Topic] = defaultdict(Topic)
        #: What Redis would hold: (job, name) -> fields.
        self.hashes: dict[tuple[str, str], dict[str, bytes]] = defaultdict(dict)
        self.runners: dict[str, Runner] = {}
        self.url: str | None = None
        self._spouts: dict[str, _MemorySpout] = {}

    def produce(
        self,
        topic: str,
        values: Iterable[bytes | None],
        keys: Iterable[bytes | None] | None = None,
        timestamps_ms: Iterable[int] | None = None,
    ) -> None:
        times = repeat(int(time.time() * 1000)) if timestamps_ms is None else timestamps_ms
        self.topics[topic].messages += map(LocalMessage, values, keys or repeat(None), times)

    def trim(self) -> None:
        """Drop the messages that no job has yet to read."""
        for name, topic in self.topics.items():
            readers = [job for job in self.config.jobs.values() if name in job.inputs.values()]
            offsets = [self._spouts[job.name].offsets[name][0] if job.name in self._spouts else 0 for job in readers]
            keep_from = min(offsets, default=topic.end)
            del topic.messages[: keep_from - topic.start]
            topic.start = keep_from

    def view(self) -> dict[str, Any]:
        return {"jobs": {name: runner.view() for name, runner in self.runners.items()}}

    async def drained(self) -> None:
        """Wait until every job that can read has taken all its input, and has then been idle."""

        def idle(name: str, runner: Runner) -> bool:
            busy = runner.replay_request or (runner.instance and runner.instance.busy)
            return bool(
                runner.held or runner.failure or (name in self._spouts and self._spouts[name].idle and not busy)
            )

        calm = 0
        while calm < 3:
            await asyncio.sleep(0.1)
            calm = calm + 1 if all(starmap(idle, self.runners.items())) else 0

    async def serve(
        self,
        drive: Callable[[], Awaitable[Any]],
        web: WebConfig | None = None,
        stop: asyncio.Event | None = None,
        run: Callable[[Runner, asyncio.Event], Awaitable[None]] = Runner.run,
    ) -> dict[str, Any]:
        """Run the jobs until `drive` returns or `stop` is set. `run` runs each one."""
        stop = stop or asyncio.Event()
        async with faust_app("driftmill", web) as app:
            for spout in self._spouts.values():
                spout.idle = False
            for name, job in self.config.jobs.items():
                self.runners[name] = Runner(
                    app, job, _MemoryBroker(self, job), _MemoryStore(self, name), Health(name), self.registry
                )
            await start(app, web, self.view, self.runners)
            self.url = dashboard_url(app) if web else None
            driver = asyncio.ensure_future(drive())
            driver.add_done_callback(lambda _: stop.set())
            try:
                await supervise((run(runner, stop) for runner in self.runners.values()), stop)
            finally:
                driver.cancel()
            for runner in self.runners.values():
                if runner.failure:
                    raise runner.failure
            if driver.done() and not driver.cancelled():
                driver.result()
            return self.view()

    def run(self) -> dict[str, Any]:
        """Take all that was produced, save, and give each job's figures."""
        figures: dict[str, Any] = asyncio.run(self.serve(self.drained))["jobs"]
        return figures


class _MemorySpout:
    def __init__(self, topology: LocalTopology, job: JobConfig, offsets: Offsets) -> None:
        self._topology, self._inputs = topology, job.inputs
        self.offsets = {topic: dict(offsets.get(topic, {0: 0})) for topic in job.inputs.values()}
        self.watermark_ms = 0
        self.idle = False
        timed = self.offsets.keys() - job.off_clock
        self._clocks = {topic: StreamClock() for topic in timed} if len(timed) > 1 else {}

    async def poll(self) -> list[MessageBatch]:
        batches = []
        for role, name in self._inputs.items():
            topic, offset = self._topology.topics[name], self.offsets[name][0]
            if messages := topic.messages[offset - topic.start : offset - topic.start + self._topology.batch_messages]:
                end = self.offsets[name][0] = offset + len(messages)
                if name in self._clocks:
                    self._clocks[name].advance(record_times(messages))
                values = [message.value for message in messages]
                batches.append(MessageBatch(role, name, messages, values, [0] * len(messages), range(offset, end)))
        times_ms = {name: max(clock.now_ms, 0) for name, clock in self._clocks.items()}
        behind = [time_ms for name, time_ms in times_ms.items() if self._unread(name)]
        self.watermark_ms = min(behind) if behind else max(times_ms.values(), default=0)
        self.idle = not batches
        await asyncio.sleep(0.02 if self.idle else 0)
        return batches

    def _unread(self, name: str) -> int:
        return self._topology.topics[name].end - self.offsets[name][0]

    def commit(self) -> None:
        pass

    def lag(self) -> int:
        return sum(map(self._unread, self.offsets))

    async def close(self) -> None:
        pass


class _MemoryBroker:
    def __init__(self, topology: LocalTopology, job: JobConfig) -> None:
        self._topology, self._job = topology, job

    async def prepare(self) -> None:
        pass

    async def topic_ids(self) -> dict[str, str]:
        return {}

    async def has_sent(self) -> bool:
        return any(self._topology.topics[f"{self._job.name}.{output}"].end for output in self._job.job_class.outputs)

    async def start_offsets(self) -> Offsets:
        settings, offsets = self._job.settings, {}
        for name in self._job.inputs.values() if settings.start != "earliest" else ():
            topic = self._topology.topics[name]
            later = record_times(topic.messages) >= (math.inf if settings.start_ms is None else settings.start_ms)
            offsets[name] = {0: topic.start + int(later.argmax()) if later.any() else topic.end}
        if not self._job.job_class.stateful and self._job.name not in self._topology._spouts:
            self.spout(offsets)
        return offsets

    async def lag(self, offsets: Offsets) -> int | None:
        ends = {name: self._topology.topics[name].end for name in self._job.inputs.values()}
        return sum(end - offsets.get(name, {}).get(0, 0) for name, end in ends.items())

    async def end_offsets(self, topic: str) -> dict[int, int]:
        return {0: self._topology.topics[topic].end}

    async def reread(
        self, topic: str, stretches: Mapping[int, range], use: Callable[[Iterable[PlacedMessage]], T]
    ) -> T:
        log = self._topology.topics[topic]
        return use(_PlacedLocal(log.messages[at - log.start], at) for at in stretches[0] if at >= log.start)

    @asynccontextmanager
    async def ownership(self) -> AsyncIterator[Callable[[], bool]]:
        yield lambda: True

    def spout(self, offsets: Offsets) -> _MemorySpout:
        spouts, name = self._topology._spouts, self._job.name
        if not self._job.job_class.stateful and name in spouts:
            offsets = spouts[name].offsets
        spouts[name] = _MemorySpout(self._topology, self._job, offsets)
        return spouts[name]

    @asynccontextmanager
    async def shards(self, epoch: int) -> AsyncIterator[None]:
        yield None

    async def send(self, outputs: Sequence[Output]) -> None:
        for output in outputs:
            self._topology.produce(*output)

    async def flush(self) -> None:
        pass


class _MemoryStore:
    def __init__(self, topology: LocalTopology, job: str) -> None:
        self._hashes, self._job = topology.hashes, job

    async def claim(self) -> tuple[int, dict[str, bytes]]:
        return 1, dict(self._hashes[self._job, "checkpoint"])

    async def save(self, checkpoint: Changes, published: Mapping[str, Changes]) -> None:
        for name, changes in {"checkpoint": checkpoint, **published}.items():
            fields = self._hashes[self._job, name]
            for part, value in changes.items():
                if value is None:
                    fields.pop(part, None)
                else:
                    fields[part] = value

    async def publish(self, name: str, fields: Mapping[str, bytes]) -> None:
        self._hashes[self._job, name].update(fields)

    async def report(self, report: Mapping[str, Any] | None, stopped: bool = False) -> None:
        pass

    async def replay_request(self) -> str | None:
        return self._hashes.get((self._job, REPLAY), {}).pop(ASKED, b"").decode() or None

    async def count(self, counts: Mapping[str, int]) -> bool:
        return True

    def client(self, job: str, timeout_s: float = 60) -> "_Hashes":
        return _Hashes(self._hashes, job)

    def models(self, job: str) -> RedisModels:
        return RedisModels(self.client(job), job)

    async def patiently(self, call: Callable[[], T]) -> T:
        return call()


@dataclass
class _Hashes:
    """Answers the Redis commands that read a job's hashes."""

    hashes: dict[tuple[str, str], dict[str, bytes]]
    job: str

    def _fields(self, key: str) -> dict[str, bytes]:
        return self.hashes[self.job, key.removeprefix(job_key(self.job, ""))]

    def hget(self, key: str, name: str) -> bytes | None:
        return self._fields(key).get(name)

    def hmget(self, key: str, names: list[str]) -> list[bytes | None]:
        return list(map(self._fields(key).get, names))

    def hkeys(self, key: str) -> list[bytes]:
        return list(self.hgetall(key))

    def hgetall(self, key: str) -> dict[bytes, bytes]:
        return {name.encode(): value for name, value in self._fields(key).copy().items()}
