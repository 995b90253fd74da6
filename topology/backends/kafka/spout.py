"""Reads Kafka in bulk. Faust's own consumer handles a few thousand messages a second; this one, a million."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, TopicPartition

from ....core.clock import StreamClock
from ....core.errors import DriftmillError
from ...config import KafkaConfig
from ...monitoring.health import Health
from ...monitoring.logs import log
from ...runtime.ordering import Place, TimeOrder, record_times
from ...runtime.rows import MessageBatch
from ..protocols import Offsets
from . import clients
from .sender import Sender

BATCH_MESSAGES, _BATCH_BYTES = 10_000, 8 << 20
_MOST_MESSAGES = 2 * BATCH_MESSAGES  # The merge can release far more at once.
_IDLE_WAIT_S = 0.1
_METADATA_EVERY_S = 5
_OPTIONS = {
    "enable.partition.eof": True,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 100,
    # Back-pressure: nothing more is fetched while this much waits to be taken.
    "queued.max.messages.kbytes": 16 << 10,
}


def _grouped(messages: list[Message], key: Callable[[Message], Any]) -> dict[Any, list[Message]]:
    groups: dict[Any, list[Message]] = defaultdict(list)
    for name, run in groupby(messages, key):
        groups[name] += run
    return groups


class KafkaSpout:
    """Reads every partition from `offsets`, merged by record time but for the topics `off_clock`.

    If `shared` is the job's sender, it reads those that its consumer group gives it instead, in any order.
    """

    def __init__(
        self,
        config: KafkaConfig,
        group: str,
        inputs: Mapping[str, str],
        offsets: Offsets,
        health: Health,
        *,
        shared: Sender | None = None,
        off_clock: Collection[str] = (),
        skip_gaps: bool = False,
        linger_s: float = 0,
    ) -> None:
        self.offsets = {topic: dict(offsets.get(topic, {})) for topic in inputs.values()}
        self.watermark_ms = 0
        self._roles = {topic: role for role, topic in inputs.items()}
        self._health, self._shared, self._linger_s = health, shared, linger_s
        self._off_clock = off_clock
        self._group = config.group(group)
        self._order: TimeOrder[Message] = TimeOrder()
        self._clock = StreamClock()
        self._consumer: Any = clients.consumer(
            config, group, _OPTIONS | {"auto.offset.reset": "latest" if skip_gaps else "error"}
        )
        self._in_use = threading.Lock()  # A cancelled poll goes on in its thread, and `close` must wait for it.
        self._closing = False
        self._metadata_due = 0.0
        self._assigned: set[Place] = set()
        self._received: dict[Place, int] = {}  # The offset after the last message that the merge was given.
        self._told_end: set[Place] = set()
        self._paused: set[Place] = set()
        if shared:
            self._consumer.subscribe(list(self._roles), on_assign=self._resume, on_revoke=self._hand_over)

    async def poll(self) -> list[MessageBatch]:
        return await asyncio.to_thread(self._poll)

    def _poll(self) -> list[MessageBatch]:
        with self._in_use:
            if time.monotonic() > self._metadata_due:
                self._find_partitions()
            # Block for the first message only, then give a slow stream a few milliseconds to fill the batch.
            messages, room = self._consumer.consume(1, _IDLE_WAIT_S), 0
            if messages:
                room = min(_BATCH_BYTES // max(len(messages[0]), 1), BATCH_MESSAGES)
                messages += self._consumer.consume(room, self._linger_s)
            return self._batches(messages, drained=len(messages) <= room)

    def _batches(self, received: list[Message], drained: bool) -> list[MessageBatch]:
        notices = list(filter(Message.error, received))
        messages = [message for message in received if not message.error()] if notices else received
        if len(self._assigned) > 1 and not self._shared:
            messages = self._in_time_order(messages, notices, drained)
        batches = [
            self._batch(topic, group)
            for start in range(0, len(messages), _MOST_MESSAGES)
            for topic, group in self._by_topic(messages[start : start + _MOST_MESSAGES]).items()
        ]
        for notice in notices:
            self._notice(notice)
        return batches

    def _by_topic(self, messages: list[Message]) -> dict[str, list[Message]]:
        return _grouped(messages, Message.topic) if len(self._roles) > 1 else dict.fromkeys(self._roles, messages)

    def _batch(self, topic: str, messages: list[Message]) -> MessageBatch:
        partitions: list[Any] = list(map(Message.partition, messages))
        offsets: list[Any] = list(map(Message.offset, messages))
        for partition, last in dict(zip(partitions, offsets, strict=True)).items():
            self.offsets[topic][partition] = last + 1
        return MessageBatch(
            self._roles[topic], topic, messages, list(map(Message.value, messages)), partitions, offsets
        )

    def _in_time_order(self, messages: list[Message], notices: list[Any], drained: bool) -> list[Message]:
        order, by_topic = self._order, self._by_topic(messages)
        unmerged = [message for topic in self._off_clock for message in by_topic.pop(topic, ())]
        for topic, of_topic in by_topic.items():
            for partition, group in _grouped(of_topic, Message.partition).items():
                order.add((topic, partition), group, sum(map(len, group)))
                self._received[topic, partition] = (group[-1].offset() or 0) + 1
                self._told_end.discard((topic, partition))
        for notice in notices:
            place = notice.topic(), notice.partition()
            if notice.error().code() == KafkaError._PARTITION_EOF and notice.offset() >= self._received.get(place, 0):
                self._received[place] = notice.offset()
                self._told_end.add(place)
        for place in self._assigned:
            if place[0] not in self._off_clock:
                order.set_ended(place, self._has_ended(place, drained))
        released = order.release()
        if len(self._roles) - len(self._off_clock) > 1 and released:
            self._clock.advance(record_times(released))
            self.watermark_ms = min(max(self._clock.now_ms, 0), int(time.time() * 1000))  # Whatever producers say.
        paused = order.full() | (order.full(0.5) & self._paused)
        for place in paused - self._paused:
            self._consumer.pause([TopicPartition(*place)])
        for place in self._paused - paused:
            self._consumer.resume([TopicPartition(*place)])
        self._paused = paused
        return released + unmerged if unmerged else released

    def _has_ended(self, place: Place, drained: bool) -> bool:
        """Whether the merge has all that can be read of a partition.

        A notice of the end may be old, if the job has fallen behind. It counts only where the offsets cannot tell:
        before an open transaction, with nothing left in the consumer's queue.
        """
        position = self._received.get(place, self.offsets[place[0]].get(place[1], 0))
        ended = 0 <= self._bounds(place)[1] <= position or (drained and place in self._told_end)
        return ended and place not in self._paused  # A paused one may grow unseen.

    def _bounds(self, place: Place) -> tuple[int, int]:
        """A partition's first and next offsets as of the last fetch; negative before any."""
        bounds: tuple[int, int] = self._consumer.get_watermark_offsets(TopicPartition(*place), cached=True)
        return bounds

    def _notice(self, notice: Any) -> None:
        error, topic, partition = notice.error(), notice.topic(), notice.partition()
        if error.code() == KafkaError._PARTITION_EOF:
            # The end can lie past the last message, behind a transaction's marker.
            if not self._order.holds((topic, partition)):
                self.offsets[topic][partition] = max(notice.offset(), self.offsets[topic].get(partition, 0))
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise DriftmillError(
                f"{topic} partition {partition} no longer holds the offset at which the job stopped: retention "
                "passed it, or the topic was recreated. `driftmill reset` starts the job afresh"
            )
        else:
            clients.raise_refusal(error, self._group)
            log.warning("Kafka: %s", error.str())

    def _find_partitions(self) -> None:
        """Take on new partitions. A broker that does not answer this is reported as an outage."""
        try:
            topics = {name: self._consumer.list_topics(name, timeout=3).topics[name] for name in self._roles}
        except KafkaException as error:
            self._health.down("Kafka", error.args[0].str())
            return
        self._health.up("Kafka")
        for name, topic in topics.items():
            # The merge waits for such a partition, and must say so.
            offline = [index for index, partition in topic.partitions.items() if partition.leader < 0]
            if offline:
                self._health.down(name, f"partition {offline[0]} has no leader")
            else:
                self._health.up(name)
        places = {(name, partition) for name, topic in topics.items() for partition in topic.partitions}
        if not self._shared and (new := places - self._assigned):
            self._assigned |= new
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
                if start.offset < 0:
                    self.offsets[start.topic].pop(start.partition, None)
                    start.offset = OFFSET_BEGINNING
                else:
                    self.offsets[start.topic][start.partition] = start.offset  # Another worker may have gone further.
            consumer.incremental_assign(starts)
            self._assigned |= {(start.topic, start.partition) for start in starts}
            return

    def _hand_over(self, _consumer: Any, partitions: list[TopicPartition]) -> None:
        """Spare the next worker the rows that are done. While closing, the last batch may not be."""
        if not self._closing and self._shared and self._shared.settles():
            with suppress(KafkaException):
                self.commit(wait=True)
        self._assigned -= {(place.topic, place.partition) for place in partitions}

    def commit(self, wait: bool = False) -> None:
        places = ((topic, index) for topic, index in self._assigned if index in self.offsets[topic])
        if positions := [TopicPartition(topic, index, self.offsets[topic][index]) for topic, index in places]:
            self._consumer.commit(offsets=positions, asynchronous=not wait)

    def lag(self) -> int | None:
        total = 0
        for topic, partition in self._assigned:
            first, end = self._bounds((topic, partition))
            if end < 0:
                return None
            total += max(end - self.offsets[topic].get(partition, max(first, 0)), 0)
        return total if self._assigned else None

    async def close(self) -> None:
        def close() -> None:
            with self._in_use:
                self._consumer.close()

        self._closing = True
        await asyncio.to_thread(close)
