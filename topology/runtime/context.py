"""A job's view of the world. Everything it does here is held until the runner saves it."""

import base64
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from ...formats.messages.registry import SchemaRegistry
from ...models.serving.registry import RedisModels
from ..monitoring.health import Health
from .agents import Agent, Agents
from .rows import Origin, Rows

DEAD_LETTERS = "dead-letters"
_DEAD_LETTER_BYTES = 128 << 10  # Escaped as JSON, this still fits a broker's default message size.

T = TypeVar("T")
Changes = Mapping[str, bytes | None]


class Output(NamedTuple):
    topic: str
    values: Sequence[bytes]
    keys: Sequence[bytes | None] | None = None


class Shards(Protocol):
    slots: int

    async def ask(self, payloads: Mapping[int, Any]) -> dict[int, Any]:
        """Send a packable value to each given slot, 0 <= slot < `slots`, and wait for all the replies."""

    def scatter(self, payloads: Sequence[Any]) -> list[Any]:
        """`ask` for work that runs `in_thread`: deal any number of payloads to the slots, and block for the replies."""


class Publications(Protocol):
    """Reads what jobs have published."""

    def client(self, job: str, timeout_s: float = 60) -> Any:
        """Answers `hget`, `hmget`, `hkeys` and `hgetall` on the keys `job_key(job, ...)`, as `redis.Redis` does."""

    def models(self, job: str) -> RedisModels: ...

    async def patiently(self, call: Callable[[], T]) -> T:
        """Make a blocking call on the store, waiting out an outage."""


class Context:
    def __init__(
        self, name: str, agents: Agents, reader: Publications, shards: Shards | None, private: bool, health: Health
    ) -> None:
        self.name = name
        #: The remote shards, or None if the job is to do that work itself.
        self.shards = shards
        self.reader = reader
        self.registry: SchemaRegistry | None = None
        #: With several inputs, the record time up to which all have been read. No odd stamp moves it.
        self.watermark_ms = 0
        #: Messages that are still unread after those being taken, if known.
        self.lag: int | None = None
        #: The settings under which the state was saved, by `key` or `table.key`. Format 1 kept only the fixed ones.
        self.saved_settings: dict[str, Any] = {}
        self.outputs: list[Output] = []
        self.published: dict[str, dict[str, bytes | None]] = defaultdict(dict)
        self.dead_letters: dict[str, int] = defaultdict(int)  # by topic
        self.recent_dead_letters: deque[dict[str, Any]] = deque(maxlen=20)
        #: Marks the dead letters that the next replay takes.
        self.round = 0
        self.agents, self._private, self._health = agents, private, health

    def problem(self, name: str, text: str | None) -> None:
        """Show a fault of data or config in `status`, the log, the metrics and the dashboard; None withdraws it.

        `name` is one of a few fixed words. The health check is not affected, since a restart would not help.
        """
        self._health.report(name, text)

    def agent(
        self, name: str, work: Callable[..., T], *, after: str | Sequence[str] = "decode", in_thread: bool = False
    ) -> Agent[T]:
        """A Faust agent that does `work` on what the agents `after` give.

        Work that takes over a few milliseconds belongs `in_thread`, so that the worker's other jobs go on.
        """
        sources = [after] if isinstance(after, str) else after
        return Agent(self.agents, [self.agents.edge(source, name) for source in sources], work, in_thread)

    def count(self, source: str, target: str, rows: int) -> None:
        """Count rows on an edge that no agent of this process ends, for the dashboard."""
        self.agents.edge(source, target).rows += rows

    def send(self, output: str, values: Sequence[bytes], keys: Sequence[bytes | None] | None = None) -> None:
        """Send messages to `<job>.<output>`, at least once. Give each an id that a resend repeats."""
        if values:
            self.outputs.append(Output(f"{self.name}.{output}", values, keys))

    def publish(self, name: str, changes: Changes) -> None:
        """Set, or with None delete, fields of the Redis hash `driftmill:{<job>}:<name>`, for consumers to read."""
        self.published[name].update(changes)

    def reject(self, rows: Rows, rejected: Iterable[tuple[int, str]]) -> None:
        """Send rows, each given as its index and the reason, to the dead-letter topic."""
        for row, reason in rejected:
            self.dead_letter(rows.origin(row), reason, rows.text(row))

    def dead_letter(self, origin: Origin, reason: str, value: bytes, whole: bool = False) -> None:
        """With `whole`, no row of the message was read, so a replay takes them all."""
        letter: dict[str, Any] = {"id": str(origin), **origin._asdict(), "reason": reason[:1000], "at": time.time()}
        self.dead_letters[origin.topic] += 1
        self.recent_dead_letters.append(letter.copy())
        letter |= {"whole": whole, "round": self.round}
        if not self._private:
            letter["truncated"] = len(value) > _DEAD_LETTER_BYTES
            try:
                letter["value"] = value[:_DEAD_LETTER_BYTES].decode()
            except UnicodeDecodeError:
                letter["value_base64"] = base64.b64encode(value[:_DEAD_LETTER_BYTES]).decode()
        self.send(DEAD_LETTERS, [msgspec.json.encode(letter)], [str(origin).encode()])
