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
        self._stopped = False
        self.beat()

    def beat(self) -> None:
        self._last_beat = time.monotonic()

    @property
    def idle_s(self) -> float:
        return time.monotonic() - self._last_beat

    def stop(self, name: str, cause: str, restart_may_help: bool) -> None:
        """The job has ended, so it waits for nothing, and owes no progress."""
        self._stopped, self._outages = True, {name: cause} if restart_may_help else {}
        self.faults = {name: cause}

    def waits_for(self, service: str) -> bool:
        return service in self._outages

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
        problem = "; ".join(dict.fromkeys(filter(None, (trouble, *faults.values()))))
        return {"healthy": trouble is None, "problem": problem or None, "problems": faults}

    @property
    def trouble(self) -> str | None:
        """Why the health check fails, if it does."""
        stalled = (
            f"no progress for {self.idle_s:.0f} s" if self.idle_s > STALLED_AFTER_S and not self._stopped else None
        )
        return next(iter(self._outages.copy().values()), stalled)

    async def wait_out(self, service: str, outage: tuple[type[Exception], ...], call: Callable[[], T]) -> T:
        """Run a blocking call in a thread, again and again while it fails with an `outage` error."""
        try:
            while True:
                try:
                    result = await asyncio.to_thread(call)
                except outage as error:
                    self.down(service, error)
                    await asyncio.sleep(0.5)
                else:
                    return result
        finally:
            self.up(service)
