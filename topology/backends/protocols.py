"""What the runner needs around a job: Kafka and Redis in production, plain objects without servers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from ..runtime.context import Changes, Output, Publications, Shards
from ..runtime.rows import Batch

Offsets = dict[str, dict[int, int]]  # topic -> partition -> the next offset to read


class SupersededError(Exception):
    """The saved state is no longer the one this worker started from, so its own copy must be dropped."""


class Spout(Protocol):
    offsets: Offsets
    watermark_ms: int

    async def poll(self) -> list[Batch]:
        """What has arrived, waiting a moment if nothing has. `offsets` moves past it."""

    def commit(self) -> None:
        """Tell the broker that all up to `offsets` is done."""

    def lag(self) -> int | None:
        """Messages not yet read, if known."""

    async def close(self) -> None: ...


class Broker(Protocol):
    async def prepare(self) -> None:
        """Make sure that the job's topics exist."""

    async def topic_ids(self) -> dict[str, str]:
        """What tells each input from an earlier topic of its name."""

    async def has_sent(self) -> bool:
        """Whether the job ever sent an output."""

    def ownership(self) -> AbstractAsyncContextManager[Callable[[], bool]]:
        """Stand for owner. Gives a function that says whether this worker is it."""

    def spout(self, offsets: Offsets) -> Spout: ...

    def shards(self, epoch: int) -> AbstractAsyncContextManager[Shards | None]: ...

    async def send(self, outputs: Sequence[Output]) -> None: ...

    async def flush(self) -> None:
        """Wait until the broker has all that was sent."""


class Store(Publications, Protocol):
    async def claim(self) -> tuple[int, dict[str, bytes]]:
        """Fence off earlier owners. Gives the new epoch and the checkpoint's fields."""

    async def save(self, checkpoint: Changes, published: Mapping[str, Changes]) -> None:
        """Apply all the changes or, raising SupersededError, none."""

    async def count(self, counts: Mapping[str, int]) -> bool:
        """Add to the totals that the workers of a stateless job share. False if that must be tried again."""
