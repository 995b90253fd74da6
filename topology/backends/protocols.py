"""What the runner needs around a job: Kafka and Redis in production, plain objects without servers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

from ..runtime.context import Changes, Output, Publications, Shards
from ..runtime.rows import MessageBatch, PlacedMessage

T = TypeVar("T")
Offsets = dict[str, dict[int, int]]  # topic -> partition -> the next offset to read


class SupersededError(Exception):
    """The saved state is no longer the one this worker started from, so its own copy must be dropped."""


class StoreFullError(Exception):
    """The store has no room for a save that adds more than it frees. Nothing of it was applied."""


class Spout(Protocol):
    @property
    def offsets(self) -> Offsets: ...

    @property
    def watermark_ms(self) -> int: ...

    async def poll(self) -> list[MessageBatch]:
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
        """What tells each input that exists from an earlier topic of its name."""

    async def has_sent(self) -> bool:
        """Whether the job ever sent an output."""

    async def start_offsets(self) -> Offsets:
        """Where the job's `start` is. A stateless job that has never read is also put there."""

    async def lag(self, offsets: Offsets) -> int | None:
        """The messages past `offsets` or, for a stateless job, past what its workers have done. None in an outage."""

    async def end_offsets(self, topic: str) -> dict[int, int]: ...

    async def reread(
        self, topic: str, stretches: Mapping[int, range], use: Callable[[Iterable[PlacedMessage]], T]
    ) -> T:
        """Give `use` what is left of each partition's stretch of offsets. After an outage it is called anew."""

    def ownership(self) -> AbstractAsyncContextManager[Callable[[], bool]]:
        """Stand for owner. Gives a function that says whether this worker is it."""

    def spout(self, offsets: Offsets) -> Spout: ...

    def shards(self, epoch: int) -> AbstractAsyncContextManager[Shards | None]: ...

    async def send(self, outputs: Sequence[Output]) -> None: ...

    async def flush(self) -> None:
        """Wait until the broker has all that was sent."""


class CheckpointStore(Publications, Protocol):
    async def claim(self) -> tuple[int, dict[str, bytes]]:
        """Fence off earlier owners. Gives the new epoch and the checkpoint's fields."""

    async def save(self, checkpoint: Changes, published: Mapping[str, Changes]) -> None:
        """Apply all the changes or, raising SupersededError or StoreFullError, none."""

    async def publish(self, name: str, fields: Mapping[str, bytes]) -> None:
        """For a stateless job, which has no save to publish with."""

    async def report(self, report: Mapping[str, Any] | None, stopped: bool = False) -> None:
        """Leave or withdraw this worker's report for `status`, or the reason why the job stopped. It may be lost."""

    async def replay_request(self) -> str | None:
        """Take the token that `driftmill replay` has left, if any."""

    async def count(self, counts: Mapping[str, int]) -> bool:
        """Add to the totals that the workers of a stateless job share. False if that must be tried again."""
