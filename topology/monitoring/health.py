"""What ails a job: outages and stalls, which a restart may mend, and faults of data or config, which it cannot."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, TypeVar

from .logs import log

T = TypeVar("T")
STALLED_AFTER_S = 60


class Health:
    def __init__(self, job: str) -> None:
        self._job = job
        self._outages: dict[str, str] = {}
        #: Faults of data or config, by name.
        self.faults: dict[str, str] = {}
        self.beat()

    def beat(self) -> None:
        self._last_beat = time.monotonic()

    def down(self, service: str, cause: object) -> None:
        if service not in self._outages:
            log.warning("%s: waiting for %s: %s", self._job, service, cause)
        self._outages[service] = f"waiting for {service}: {cause}"

    def up(self, service: str) -> None:
        if self._outages.pop(service, None):
            log.info("%s: no longer waiting for %s", self._job, service)

    def report(self, name: str, text: str | None) -> None:
        """A fault is logged as it comes and goes, though its text may change with every count."""
        if text is None:
            if self.faults.pop(name, None):
                log.info("%s: the problem %r has gone", self._job, name)
            return
        if name not in self.faults:
            log.warning("%s: problem: %s", self._job, text)
        self.faults[name] = text

    def view(self) -> dict[str, Any]:
        trouble, faults = self.trouble, self.faults.copy()
        problem = "; ".join(filter(None, (trouble, *faults.values())))
        return {"healthy": trouble is None, "problem": problem or None, "problems": faults}

    @property
    def trouble(self) -> str | None:
        """Why the health check fails, if it does."""
        idle_s = time.monotonic() - self._last_beat
        stalled = f"no progress for {idle_s:.0f} s" if idle_s > STALLED_AFTER_S else None
        return next(iter(self._outages.copy().values()), stalled)

    async def wait_out(self, service: str, outage: tuple[type[Exception], ...], call: Callable[[], T]) -> T:
        """Run a blocking call in a thread, again and again while it fails with an `outage` error."""
        while True:
            try:
                result = await asyncio.to_thread(call)
            except outage as error:
                self.down(service, error)
                await asyncio.sleep(0.5)
            else:
                self.up(service)
                return result
