"""Keeps work that can be put off within a share of the time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    """Earns `share` of each second, and saves up to `most_s`."""

    def __init__(self, share: float, most_s: float) -> None:
        self._share, self._most_s = share, most_s
        self._empty_at = -float("inf")

    def allows(self) -> bool:
        return time.monotonic() >= self._empty_at

    def spend(self, seconds: float) -> None:
        self._empty_at = max(self._empty_at, time.monotonic() - self._most_s / self._share) + seconds / self._share

    @contextmanager
    def spending(self) -> Iterator[None]:
        """Counts this thread's CPU time, so that a busy machine does not put the work off further."""
        start = time.thread_time()
        yield
        self.spend(time.thread_time() - start)
