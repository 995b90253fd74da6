"""Who owns a job: whoever the group protocol gives partition 0 of `<job>.owner`. The topic stays empty."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing

from ...config import KafkaConfig
from ...monitoring.health import STALLED_AFTER_S, Health
from ...monitoring.logs import log
from . import clients

WITHOUT_REDIS_S = 15.0
_ABSENCE_S = 5  # Long enough for a standby to be given the seat, which it then keeps.


class Seat:
    """A thread stands for owner, and gives the seat up while the job is stuck."""

    def __init__(self, config: KafkaConfig, job: str, health: Health) -> None:
        self._config, self._job, self._health = config, job, health
        self._held_since: float | None = None
        self._done = threading.Event()
        self._patience_s: float = STALLED_AFTER_S

    @asynccontextmanager
    async def standing(self) -> AsyncIterator[Callable[[], bool]]:
        def owned() -> bool:
            if membership.done():
                membership.result()
            return self._held_since is not None

        membership = asyncio.ensure_future(asyncio.to_thread(self._stand))
        try:
            yield owned
        finally:
            self._done.set()
            await membership

    def _stand(self) -> None:
        while not self._done.is_set():
            self._stay_in_group()
            self._held_since = None
            self._done.wait(_ABSENCE_S)

    def _stay_in_group(self) -> None:
        topic = f"{self._job}.owner"
        # Closing leaves the group, which hands over at once, with no timeout to wait for.
        with closing(clients.consumer(self._config, topic, {"topic.metadata.refresh.interval.ms": 5000})) as member:
            member.subscribe([topic])
            while not (self._done.is_set() or self._stuck()):
                if (notice := member.poll(0.1)) is not None and (error := notice.error()):
                    clients.raise_refusal(error, self._config.group(topic))
                seated = any(place.partition == 0 for place in member.assignment())
                self._held_since = (self._held_since or time.monotonic()) if seated else None

    def _stuck(self) -> bool:
        if self._held_since is None:
            return False
        idle_s = min(self._health.idle_s, time.monotonic() - self._held_since)
        if idle_s > self._patience_s:
            self._patience_s *= 2  # If the work is only long, workers must not pass it back and forth for ever.
        elif not (self._health.waits_for("Redis") and idle_s > WITHOUT_REDIS_S):
            return False
        log.warning("%s: handing over to any standby: %s", self._job, self._health.trouble)
        return True
