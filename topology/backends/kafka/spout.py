"""Reads Kafka in bulk. Faust's own consumer handles a few thousand messages a second; this one, a million."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, TopicPartition

from ....core.errors import DriftmillError
from ...config import KafkaConfig
from ...monitoring.health import Health
from ...monitoring.logs import log
from ...runtime.ordering import Place, TimeOrder
from ...runtime.rows import Batch
from ..protocols import Offsets
from . import clients
from .sender import Sender

BATCH_MESSAGES, _BATCH_BYTES = 10_000, 8 << 20
_IDLE_WAIT_S = 0.1
_METADATA_EVERY_S = 5
_OPTIONS = {
    "enable.partition.eof": True,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 100,
    # Back-pressure: nothing more is fetched while this much waits to be taken.
    "queued.max.messages.kbytes": 16 << 10,
}
REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)


def _grouped(messages: list[Message], key: Callable[[Message], Any]) -> dict[Any, list[Message]]:
    groups = defaultdict(list)
    for message in messages:
        groups[key(message)].append(message)
    return groups


class KafkaSpout:
    """Reads every partition from `offsets` or, if `shared` is the job's sender, those its consumer group gives it."""

    def __init__(
        self,
        config: KafkaConfig,
        group: str,
        inputs: Mapping[str, str],
        offsets: Offsets,
        health: Health,
        *,
        shared: Sender | None = None,
        in_time_order: bool = False,
        skip_gaps: bool = False,
        linger_s: float = 0,
    ) -> None:
        self.offsets = {topic: dict(offsets.get(topic, {})) for topic in inputs.values()}
        self.watermark_ms = 0
        self._roles = {topic: role for role, topic in inputs.items()}
        self._health, self._shared, self._linger_s = health, shared, linger_s
        self._order: TimeOrder[Message] | None = TimeOrder() if in_time_order else None
        self._consumer: Any = clients.consumer(
            config, group, _OPTIONS | {"auto.offset.reset": "latest" if skip_gaps else "error"}
        )
        self._in_use = threading.Lock()  # A cancelled poll goes on in its thread, and `close` must wait for it.
        self._closing = False
        self._metadata_due = 0.0
        self._assigned: set[Place] = set()
        self._paused: set[Place] = set()
        if shared:
            self._consumer.subscribe(list(self._roles), on_assign=self._resume, on_revoke=self._hand_over)

    async def poll(self) -> list[Batch]:
        return await asyncio.to_thread(self._poll)

    def _poll(self) -> list[Batch]:
        with self._in_use:
            if time.monotonic() > self._metadata_due:
                self._find_partitions()
            # Block for the first message only, then give a slow stream a few milliseconds to fill the batch.
            messages = self._consumer.consume(1, _IDLE_WAIT_S)
            if messages:
                room = min(_BATCH_BYTES // max(len(messages[0]), 1), BATCH_MESSAGES)
                messages += self._consumer.consume(room, self._linger_s)
            return self._batches(messages)

    def _batches(self, received: list[Message]) -> list[Batch]:
        notices = list(filter(Message.error, received))
        messages = [message for message in received if not message.error()] if notices else received
        if self._order:
            messages = self._in_time_order(self._order, received)
        groups = _grouped(messages, Message.topic) if len(self._roles) > 1 else dict.fromkeys(self._roles, messages)
        batches = [self._batch(topic, group) for topic, group in groups.items() if group]
        for notice in notices:
            self._notice(notice)
        return batches

    def _batch(self, topic: str, messages: list[Message]) -> Batch:
        partitions: list[Any] = list(map(Message.partition, messages))
        offsets: list[Any] = list(map(Message.offset, messages))
        for partition, last in dict(zip(partitions, offsets, strict=True)).items():
            self.offsets[topic][partition] = last + 1
        return Batch(self._roles[topic], topic, messages, list(map(Message.value, messages)), partitions, offsets)

    def _in_time_order(self, order: TimeOrder[Message], received: list[Message]) -> list[Message]:
        for place, group in _grouped(received, lambda message: (message.topic(), message.partition())).items():
            if messages := [message for message in group if not message.error()]:
                order.add(place, messages)
            if (error := group[-1].error()) and error.code() == KafkaError._PARTITION_EOF:
                order.reached_end(place)
        released = order.release()
        self.watermark_ms = min(order.watermark_ms, int(time.time() * 1000))  # Whatever a producer's clock says.
        paused = order.full() | set(filter(order.holds, self._paused))
        for place in paused - self._paused:
            self._consumer.pause([TopicPartition(*place)])
            order.add(place)  # It may grow unseen from now on.
        for place in self._paused - paused:
            self._consumer.resume([TopicPartition(*place)])
        self._paused = paused
        return released

    def _notice(self, notice: Any) -> None:
        error, topic, partition = notice.error(), notice.topic(), notice.partition()
        if error.code() == KafkaError._PARTITION_EOF:
            # The end can lie past the last message, behind a transaction's marker.
            if not (self._order and self._order.holds((topic, partition))):
                self.offsets[topic][partition] = max(notice.offset(), self.offsets[topic].get(partition, 0))
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise DriftmillError(
                f"{topic} partition {partition} no longer holds the offset at which the job stopped: retention "
                "passed it, or the topic was recreated. `driftmill reset` starts the job afresh"
            )
        elif error.fatal() or error.code() in REFUSALS:
            raise DriftmillError(f"Kafka: {error.str()}")
        else:
            log.warning("Kafka: %s", error.str())

    def _find_partitions(self) -> None:
        """Take on new partitions. A broker that does not answer this is reported as an outage."""
        try:
            topics = {name: self._consumer.list_topics(name, timeout=3).topics[name] for name in self._roles}
        except KafkaException as error:
            self._health.down("Kafka", error.args[0].str())
            return
        self._health.up("Kafka")
        places = {(name, partition) for name, topic in topics.items() for partition in topic.partitions}
        if not self._shared and (new := places - self._assigned):
            self._assigned |= new
            if self._order:
                for place in new:
                    self._order.add(place)
            self._consumer.incremental_assign(
                [TopicPartition(name, index, self.offsets[name].get(index, OFFSET_BEGINNING)) for name, index in new]
            )
        if all(topic.partitions for topic in topics.values()):  # A topic just created takes a moment to appear.
            self._metadata_due = time.monotonic() + _METADATA_EVERY_S

    def _resume(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        """Start at the group's offsets. With `auto.offset.reset` at `error`, having none must be told from a gap."""
        while partitions and not self._closing:
            try:
                starts = consumer.committed(partitions, timeout=3)
            except KafkaException as error:
                self._health.down("Kafka", error.args[0].str())
                continue
            for start in starts:
                self.offsets[start.topic].pop(start.partition, None)  # Another worker may have gone further.
                start.offset = OFFSET_BEGINNING if start.offset < 0 else start.offset
            consumer.incremental_assign(starts)
            return

    def _hand_over(self, _consumer: Any, _partitions: list[TopicPartition]) -> None:
        """Spare the next worker the rows that are done. While closing, the last batch may not be."""
        if not self._closing and self._shared and self._shared.settles():
            with suppress(KafkaException):
                self.commit(wait=True)

    def _positions(self) -> list[tuple[str, int, int]]:
        places = ((assigned.topic, assigned.partition) for assigned in self._consumer.assignment())
        return [(topic, index, self.offsets[topic][index]) for topic, index in places if index in self.offsets[topic]]

    def commit(self, wait: bool = False) -> None:
        if positions := self._positions():
            self._consumer.commit(offsets=[TopicPartition(*position) for position in positions], asynchronous=not wait)

    def lag(self) -> int | None:
        lags = [
            max(self._consumer.get_watermark_offsets(TopicPartition(topic, partition), cached=True)[1] - offset, 0)
            for topic, partition, offset in self._positions()
        ]
        return sum(lags) if lags else None

    async def close(self) -> None:
        def close() -> None:
            with self._in_use:
                self._consumer.close()

        self._closing = True
        await asyncio.to_thread(close)
