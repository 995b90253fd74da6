"""Sends a file's rows to a topic."""

import asyncio
import time
from collections.abc import Callable, Iterable
from itertools import chain, islice

from ....core.errors import DriftmillError
from ...config import KafkaConfig
from ...monitoring.health import Health
from ...runtime.context import Output
from ..files import Keyed
from .admin import KafkaAdmin
from .sender import Sender


async def feed(
    config: KafkaConfig,
    topic: str,
    messages: Iterable[Keyed],
    spread: bool,
    rate: float | None,
    progress: Callable[[int], object],
) -> int:
    """Send messages, at most `rate` a second, and count them. Unless `spread`, all go in order to partition 0."""
    messages = iter(messages)
    messages = chain(list(islice(messages, 1)), messages)  # A file that is refused at once leaves no topic.
    KafkaAdmin(config).create({topic: {}})
    sender, sent, start = Sender(config, Health("feed")), 0, time.monotonic()
    while True:
        try:
            chunk = list(islice(messages, max(int(rate / 100), 1) if rate else 1000))
        except DriftmillError as error:
            await sender.flush()
            raise DriftmillError(f"{error}; the first {sent:,} messages were sent") from error
        if not chunk:
            await sender.flush()
            return sent
        await sender.send([Output(topic, *zip(*chunk, strict=True))], -1 if spread else 0)
        sent += len(chunk)
        progress(len(chunk))
        await asyncio.sleep(start + sent / rate - time.monotonic() if rate else 0)
