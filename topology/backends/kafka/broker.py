"""One job's side of Kafka: its topics, its owner, its input and its output."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from typing import Any, TypeVar

from ....core.errors import DriftmillError
from ...config import JobConfig, KafkaConfig
from ...monitoring.health import Health
from ...runtime.context import DEAD_LETTERS, Output
from ..protocols import Offsets
from . import clients
from .sender import MAX_OUTPUT_BYTES, Sender
from .shards import RemoteShards, shard_topics
from .spout import REFUSALS, KafkaSpout

T = TypeVar("T")


def job_topics(job: JobConfig) -> dict[str, dict[str, Any]]:
    """The topics that a job uses, with the options to create them by. Unstated options are the broker's."""
    topics: dict[str, dict[str, Any]] = {topic: {} for topic in job.inputs.values()}
    for output in (*job.job_class.outputs, DEAD_LETTERS):
        topics[f"{job.name}.{output}"] = {"configs": {"max.message.bytes": str(MAX_OUTPUT_BYTES)}}
    if job.job_class.stateful:
        topics[f"{job.name}.owner"] = {"num_partitions": 1}
    return topics | shard_topics(job)


class KafkaBroker:
    def __init__(self, config: KafkaConfig, job: JobConfig, health: Health) -> None:
        self._config, self._job, self._health = config, job, health
        self._sender = Sender(config, health)

    async def _patiently(self, call: Callable[[KafkaConfig, Any], T], topics: Any) -> T:
        return await self._health.wait_out("Kafka", (ConnectionError,), lambda: call(self._config, topics))

    async def prepare(self) -> None:
        await self._patiently(clients.create_topics, job_topics(self._job))

    async def topic_ids(self) -> dict[str, str]:
        return await self._patiently(clients.topic_ids, self._job.inputs.values())

    async def has_sent(self) -> bool:
        outputs = [f"{self._job.name}.{output}" for output in self._job.job_class.outputs]
        return await self._patiently(clients.has_messages, outputs)

    @asynccontextmanager
    async def ownership(self) -> AsyncIterator[Callable[[], bool]]:
        """The owner is whoever the group protocol gives partition 0 of `<job>.owner`. The topic stays empty."""
        assigned, done = threading.Event(), threading.Event()

        def stay_in_group() -> None:
            topic = f"{self._job.name}.owner"
            # Closing leaves the group, which hands over at once, with no timeout to wait for.
            with closing(clients.consumer(self._config, topic, {"topic.metadata.refresh.interval.ms": 5000})) as member:
                member.subscribe([topic])
                while not done.is_set():
                    notice = member.poll(0.1)
                    if notice is not None and (error := notice.error()) and (error.fatal() or error.code() in REFUSALS):
                        raise DriftmillError(f"cannot stand for owner: {error.str()}")
                    (assigned.set if any(place.partition == 0 for place in member.assignment()) else assigned.clear)()

        def owned() -> bool:
            if membership.done():
                membership.result()
            return assigned.is_set()

        membership = asyncio.ensure_future(asyncio.to_thread(stay_in_group))
        try:
            yield owned
        finally:
            done.set()
            await membership

    def spout(self, offsets: Offsets) -> KafkaSpout:
        job, kind = self._job, self._job.job_class
        return KafkaSpout(
            self._config,
            job.name,
            job.inputs,
            offsets,
            self._health,
            shared=None if kind.stateful else self._sender,
            in_time_order=kind.in_time_order(job.settings),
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
