"""The vocabulary that every kind of job speaks: take rows, give results, save changes, restore.

A job never touches Kafka or Redis. What it sends, publishes and rejects is saved with its state and its input
offsets in one step, and goes out afterwards. So a crash at any point replays exactly what had no effect.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import msgspec

from .context import Changes, Context
from .rows import Rows

EVENTS = "events"  # The role of a job's main input.

TOPIC_PATTERN = r"^[A-Za-z0-9._-]{1,249}$"
TopicName = Annotated[str, msgspec.Meta(pattern=TOPIC_PATTERN)]
JOB_PATTERN = r"^[A-Za-z0-9_-]{1,200}$"
JobName = Annotated[str, msgspec.Meta(pattern=JOB_PATTERN)]
ShardCount = Annotated[int, msgspec.Meta(ge=0, le=64)]


class JobSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A `[jobs.NAME]` table. Subclasses repeat `frozen=True, kw_only=True`, and check values in `__post_init__`.

    A job that can spread its work adds `shards: ShardCount = 0`.
    """

    topic: TopicName
    #: The field of an envelope that holds the row.
    record: str | None = None
    #: Where a job with no saved state begins: `earliest`, `latest` or a time.
    start: str = "earliest"
    #: A file of history, which a job with no saved state reads before its topics.
    start_from: str | None = None

    @property
    def start_ms(self) -> int | None:
        """`start`, if it is a time. One without an offset is in UTC."""
        if self.start in ("earliest", "latest"):
            return None
        time = datetime.fromisoformat(self.start)
        return round(1000 * time.replace(tzinfo=time.tzinfo or UTC).timestamp())


S = TypeVar("S", bound=JobSettings)


class Job(ABC, Generic[S]):
    """One instance lives as long as its worker owns the job. The runner calls one method at a time."""

    Settings: ClassVar[type[JobSettings]]
    #: The job may send to the topic `<job>.<output>` for each of these.
    outputs: ClassVar[tuple[str, ...]] = ()
    #: Settings, as `key`, `table.key` or all of `table.`, that may change against saved state. Others are refused.
    tunable: ClassVar[tuple[str, ...]] = ("shards",)
    #: A stateful job has one owner and a checkpoint. A stateless one spreads by consumer group.
    stateful: ClassVar[bool] = True
    #: Outputs are promises: they are sent promptly, but only once they are on Redis's disk.
    binding: ClassVar[bool] = False
    #: Dead letters leave the message's bytes out.
    private: ClassVar[bool] = False
    #: Tombstones reach `take` as rows with no values (see `Rows.tombstones`). Otherwise they are dead letters.
    takes_tombstones: ClassVar[bool] = False
    #: The job reads `start_from` itself. Otherwise the file's rows reach `take` (see `Rows.from_file`).
    loads_start_from: ClassVar[bool] = False
    #: Inputs that are read as they come: their record times count neither in the merge nor in the watermark.
    off_clock: ClassVar[tuple[str, ...]] = ()
    #: `POST /<route>/<job>` is given to `answer`.
    route: ClassVar[str | None] = None

    def __init__(self, settings: S, context: Context, saved: Mapping[str, bytes]) -> None:
        """Start afresh if `saved` is empty, else from all the parts that `changes` has given."""
        self.settings = settings
        self.context = context

    @classmethod
    def inputs(cls, settings: S) -> dict[str, str]:
        """The topic of each input, by role."""
        return {EVENTS: settings.topic}

    @classmethod
    def shared_outputs(cls, settings: S) -> tuple[str, ...]:
        """Other jobs' topics that this one also sends to, by their full names."""
        return ()

    @classmethod
    def record(cls, settings: S, role: str) -> str | None:
        """The field of an envelope that holds the rows of an input."""
        return settings.record if role == EVENTS else None

    @classmethod
    def shard(cls, settings: S) -> Callable[[Any], Any]:
        """What a shard worker calls on each payload that `context.shards.ask` sends to one slot.

        It may keep state between calls, but a fresh one can take its place at any time.
        """
        raise NotImplementedError

    @classmethod
    def warm_up(cls, settings: S) -> None:
        """Load the kernels, so that a standby takes over at once."""

    async def ready(self) -> bool:
        """Until this is true, the input waits in Kafka."""
        return True

    @abstractmethod
    async def take(self, rows: Rows) -> None:
        """Use each row, or hand it to `context.reject`. Any exception stops the job."""

    async def tick(self) -> None:
        """Called after each poll's batches, before any save, and several times a second while there is no input."""

    @property
    def busy(self) -> bool:
        """Whether work is under way that a later tick will publish. A clean stop waits a few seconds for it."""
        return False

    def can_answer(self) -> bool:
        return True

    async def answer(self, records: list[dict[str, Any]], options: Mapping[str, str]) -> list[Any]:
        """One answer for each record of a request to `route`. It may be called while `take` is at work."""
        raise NotImplementedError

    def close(self) -> None:
        """The instance is done with, saved or not. Drop any work in the background."""

    def changes(self) -> Changes:
        """The parts of the state that changed since the last call. None deletes a part."""
        return {}

    def figures(self) -> dict[str, Any]:
        """Plain JSON values for `status` and the dashboard, asked for about once a second.

        `rows` is the number of rows that were not dead letters, unless it is given here.
        """
        return {}
