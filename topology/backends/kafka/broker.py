"""One job's side of Kafka: its topics, its owner, its input and its output."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cached_property
from typing import Any, TypeVar

from ....core.errors import DriftmillError
from ...config import JobConfig, KafkaConfig
from ...monitoring.health import Health
from ...runtime.context import DEAD_LETTERS, Output
from ...runtime.rows import PlacedMessage
from ..protocols import Offsets
from .admin import KafkaAdmin
from .rereading import reread
from .seat import Seat
from .sender import MAX_OUTPUT_BYTES, Sender
from .shards import RemoteShards, shard_topics
from .spout import KafkaSpout

T = TypeVar("T")


def output_topics(job: JobConfig) -> list[str]:
    own = (f"{job.name}.{output}" for output in (*job.job_class.outputs, DEAD_LETTERS))
    return [*own, *job.job_class.shared_outputs(job.settings)]


def job_topics(job: JobConfig) -> dict[str, dict[str, Any]]:
    """The topics that a job uses, with the options to create them by. Unstated options are the broker's."""
    topics: dict[str, dict[str, Any]] = {topic: {} for topic in job.inputs.values()}
    for topic in output_topics(job):
        topics[topic] = {"configs": {"max.message.bytes": str(MAX_OUTPUT_BYTES)}}
    if job.job_class.stateful:
        topics[f"{job.name}.owner"] = {"num_partitions": 1}
    return topics | shard_topics(job)


class KafkaBroker:
    def __init__(self, config: KafkaConfig, job: JobConfig, health: Health) -> None:
        self._config, self._job, self._health = config, job, health
        self._topics = list(job.inputs.values())
        self._sender = Sender(config, health)

    @cached_property
    def _admin(self) -> KafkaAdmin:
        return KafkaAdmin(self._config)

    async def _patiently(self, call: Callable[[], T]) -> T:
        return await self._health.wait_out("Kafka", (ConnectionError,), call)

    async def prepare(self) -> None:
        await self._patiently(lambda: self._admin.create(job_topics(self._job)))

    async def topic_ids(self) -> dict[str, str]:
        found = await self._patiently(lambda: self._admin.describe(self._topics))
        return {name: str(topic.topic_id) for name, topic in found.items()}

    async def has_sent(self) -> bool:
        outputs = [f"{self._job.name}.{output}" for output in self._job.job_class.outputs]
        ends = await self._patiently(lambda: self._admin.offsets(outputs, "latest"))
        return any(any(partitions.values()) for partitions in ends.values())

    async def start_offsets(self) -> Offsets:
        settings = self._job.settings
        if settings.start == "earliest":
            return {}

        def find() -> Offsets:
            offsets = self._admin.offsets(self._topics, "latest" if settings.start_ms is None else settings.start_ms)
            if not self._job.job_class.stateful and not self._admin.committed(self._job.name, offsets):
                self._admin.seed_group(self._job.name, offsets)
            return offsets

        return await self._patiently(find)

    async def lag(self, offsets: Offsets) -> int | None:
        def measure() -> int:
            starts, ends = self._admin.offsets(self._topics, "earliest"), self._admin.offsets(self._topics, "latest")
            done = offsets if self._job.job_class.stateful else self._admin.committed(self._job.name, ends)
            return sum(
                max(ends[topic][partition] - max(start, done.get(topic, {}).get(partition, 0)), 0)
                for topic in starts
                for partition, start in starts[topic].items()
            )

        try:
            return await asyncio.to_thread(measure)
        except (ConnectionError, DriftmillError):
            return None

    async def end_offsets(self, topic: str) -> dict[int, int]:
        return (await self._patiently(lambda: self._admin.offsets([topic], "latest")))[topic]

    async def reread(
        self, topic: str, stretches: Mapping[int, range], use: Callable[[Iterable[PlacedMessage]], T]
    ) -> T:
        return await self._patiently(lambda: use(reread(self._config, self._job.name, topic, stretches)))

    def ownership(self) -> AbstractAsyncContextManager[Callable[[], bool]]:
        return Seat(self._config, self._job.name, self._health).standing()

    def spout(self, offsets: Offsets) -> KafkaSpout:
        job, kind = self._job, self._job.job_class
        return KafkaSpout(
            self._config,
            job.name,
            job.inputs,
            offsets,
            self._health,
            shared=None if kind.stateful else self._sender,
            off_clock=job.off_clock,
            # Someone is waiting for each answer of these jobs. The others gain more from larger batches.
            linger_s=0.005 if kind.binding or not kind.stateful else 0.05,
        )

    @asynccontextmanager
    async def shards(self, epoch: int) -> AsyncIterator[RemoteShards | None]:
        if not self._job.shards:
            yield None
            return
        shards = RemoteShards(self._config, self._job, epoch, self._sender, self._health)
        try:
            await shards.connect()
            yield shards
        finally:
            await shards.close()

    async def send(self, outputs: Sequence[Output]) -> None:
        await self._sender.send(outputs)

    async def flush(self) -> None:
        await self._sender.flush()
