"""Writes to Kafka in bulk, and never gives a message up."""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

from confluent_kafka import KafkaException, Producer

from ....core.errors import DriftmillError
from ....formats.messages.parts import MAX_MESSAGE_BYTES
from ...config import KafkaConfig
from ...monitoring.health import Health
from ...runtime.context import Output
from . import clients

MAX_OUTPUT_BYTES = 2 * MAX_MESSAGE_BYTES
_OUTAGE_AFTER_S = 5
_OPTIONS = {
    "enable.idempotence": True,
    "message.timeout.ms": 0,
    "linger.ms": 2,
    "message.max.bytes": MAX_OUTPUT_BYTES,
    "batch.size": 512 << 10,
    "queue.buffering.max.kbytes": 64 << 10,
    "partitioner": "murmur2_random",  # The same partition for a key as Java's and kafka-python's producers choose.
    "delivery.report.only.error": True,
}


class Sender:
    def __init__(self, config: KafkaConfig, health: Health) -> None:
        self._health = health
        self._producer = clients.client(Producer, config, _OPTIONS | {"on_delivery": _refused})

    async def send(self, outputs: Sequence[Output], partition: int = -1) -> None:
        """Queue messages, waiting while the queue is full."""
        for topic, values, keys in outputs:
            messages = zip(values, keys or repeat(None), strict=False)
            while blocked := self._queue(topic, messages, partition):
                await self.flush()
                self._queue(topic, iter([blocked]), partition)

    def _queue(self, topic: str, messages: Iterator[tuple[bytes, bytes | None]], partition: int) -> Any:
        """Queue messages until one does not fit, and return that one."""
        produce = self._producer.produce
        try:
            for value, key in messages:
                produce(topic, value, key, partition)
        except BufferError:
            return value, key
        except KafkaException as error:
            raise DriftmillError(f"cannot send to {topic}: {error.args[0].str()}") from error
        return None

    def settles(self) -> bool:
        """Block for up to a second, and say whether Kafka has everything."""
        return not self._producer.flush(1)

    async def flush(self) -> None:
        waited_s = 0
        while len(self._producer) and not await asyncio.to_thread(self.settles):
            if (waited_s := waited_s + 1) >= _OUTAGE_AFTER_S:
                self._health.down("Kafka to take outputs", f"{len(self._producer)} messages are held")
        self._health.up("Kafka to take outputs")


def _refused(error: Any, message: Any) -> None:
    if error:
        raise DriftmillError(f"Kafka refused a message for {message.topic()}: {error.str()}")
