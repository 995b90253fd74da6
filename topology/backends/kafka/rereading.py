"""Reads given stretches of a topic, apart from any job's place in it."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import KafkaError, TopicPartition

from ...config import KafkaConfig
from . import clients

_OPTIONS = {"enable.partition.eof": True, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 10}
_PATIENCE_S, _POLL_S = 10, 0.02


def reread(config: KafkaConfig, job: str, topic: str, stretches: Mapping[int, range]) -> Iterator[Any]:
    """The messages that are left of each partition's stretch of offsets."""
    unread = {partition for partition, stretch in stretches.items() if stretch}
    with closing(clients.consumer(config, job, _OPTIONS)) as consumer:
        consumer.assign([TopicPartition(topic, partition, stretches[partition].start) for partition in unread])
        silent_s = 0.0
        while unread:
            messages: list[Any] = consumer.consume(1000, _POLL_S)
            if (silent_s := 0 if messages else silent_s + _POLL_S) > _PATIENCE_S:
                raise ConnectionError(f"{topic} cannot be read")
            for message in messages:
                partition, error = message.partition(), message.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    clients.raise_refusal(error, config.group(job))
                elif partition in unread:
                    if not error and message.offset() in stretches[partition]:
                        yield message
                    if error or message.offset() + 1 >= stretches[partition].stop:
                        unread.remove(partition)
                        consumer.pause([TopicPartition(topic, partition)])
