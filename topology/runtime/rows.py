"""What crosses the edges of the topology: a batch of messages, and the rows decoded from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import msgspec
import numpy as np
import numpy.typing as npt
import polars as pl

from ...formats.messages.parts import Indices
from ...formats.values.cells import as_text

START_FILE = "(start_from)"  # Stands for the topic of a file's rows. No topic can have this name.


class Message(Protocol):
    """The part of confluent-kafka's message that we read."""

    def key(self) -> bytes | None: ...
    def timestamp(self) -> tuple[int, int]: ...


class PlacedMessage(Message, Protocol):
    def value(self) -> bytes | None: ...
    def partition(self) -> int: ...
    def offset(self) -> int: ...


@dataclass(slots=True)
class LocalMessage:
    """A message that is not from Kafka."""

    value: bytes | None
    _key: bytes | None
    _time_ms: int

    def key(self) -> bytes | None:
        return self._key

    def timestamp(self) -> tuple[int, int]:
        return 1, self._time_ms


class Origin(NamedTuple):
    """Where a row came from. `line` counts the rows of one message from 0."""

    topic: str
    partition: int
    offset: int
    line: int

    def __str__(self) -> str:
        return ":".join(map(str, self))


def all_but(rejected: Iterable[tuple[int, str]], rows: int) -> npt.NDArray[np.bool_]:
    """A mask of the rows that were not rejected."""
    mask = np.ones(rows, np.bool_)
    mask[[row for row, _ in rejected]] = False
    return mask


@dataclass
class MessageBatch:
    """Messages of one topic, in each partition's order."""

    role: str
    topic: str
    messages: Sequence[Message]
    values: Sequence[bytes | None]
    partitions: Sequence[int]
    offsets: Sequence[int]
    #: The id that each message's key stands for, where that is not simply its text.
    key_texts: Sequence[str | None] | None = None

    def origin(self, message: int, line: int) -> Origin:
        return Origin(self.topic, self.partitions[message], self.offsets[message], line)


@dataclass
class Rows:
    """Decoded rows. Which columns there are, their order and their types vary from batch to batch.

    Read cells through `formats.cells`. Nested objects are dotted columns, and lists are their JSON text.
    """

    table: pl.DataFrame
    message: Indices
    line: Indices
    batch: MessageBatch
    tombstone: npt.NDArray[np.bool_] | None = None

    def __len__(self) -> int:
        return len(self.message)

    @property
    def from_file(self) -> bool:
        """Whether the rows are from the job's `start_from`."""
        return self.batch.topic == START_FILE

    @property
    def role(self) -> str:
        return self.batch.role

    def filter(self, keep: npt.NDArray[np.bool_]) -> "Rows":
        table = self.table.filter(keep) if self.table.width else pl.DataFrame(height=int(keep.sum()))
        return Rows(table, self.message[keep], self.line[keep], self.batch, self.tombstones()[keep])

    def column(self, name: str) -> pl.Series:
        """The column, all null if no row of this batch has it."""
        column = self.table.get_column(name, default=None)
        return pl.Series(name, dtype=pl.String).clear(len(self)) if column is None else column

    def without(self, *names: str) -> pl.DataFrame:
        """The table but for these columns."""
        table = self.table.clone()
        for name in set(names).intersection(table.columns):
            table.drop_in_place(name)  # Far quicker than `drop`, which also reads some names as patterns.
        return table if table.width else pl.DataFrame(height=len(self))

    @cached_property
    def keys(self) -> list[bytes | None]:
        """Each row's message key."""
        messages = self.batch.messages
        return [messages[index].key() for index in self.message.tolist()]

    def ids(self, field: str) -> pl.Series:
        """Each row's id as text: its `field`, or else its message key, or else null."""
        ids = as_text(self.column(field))
        if ids.has_nulls() and any(self.keys):
            if decoded := self.batch.key_texts:
                texts = [decoded[index] for index in self.message.tolist()]
            else:
                texts = [None if key is None else key.decode(errors="backslashreplace") for key in self.keys]
            return ids.fill_null(pl.Series(texts, dtype=pl.String))
        return ids

    def timestamps_ms(self) -> Indices:
        """Each row's Kafka record time."""
        return np.array([message.timestamp()[1] for message in self.batch.messages], np.int64)[self.message]

    def tombstones(self) -> npt.NDArray[np.bool_]:
        """Which rows are messages with no value, or an envelope's deletions."""
        return np.zeros(len(self), np.bool_) if self.tombstone is None else self.tombstone

    def origin(self, row: int) -> Origin:
        return self.batch.origin(int(self.message[row]), int(self.line[row]))

    def origins(self) -> pl.Series:
        """`str(origin)` for every row: an id that is the same on every replay."""
        batch = self.batch
        places = {
            "partition": np.array(batch.partitions)[self.message],
            "offset": np.array(batch.offsets)[self.message],
        }
        text = pl.concat_str(pl.lit(batch.topic), pl.all(), separator=":").alias("origin")
        return pl.DataFrame(places | {"line": self.line}).select(text).to_series()

    def text(self, row: int) -> bytes:
        """The row's message if it holds nothing else, otherwise the row as JSON."""
        value = self.batch.values[self.message[row]] or b""
        if not value or (value.startswith(b"{") and value.find(b"\n") in (-1, len(value) - 1)):
            return value
        cells = self.table.row(row, named=True) if self.table.width else {}
        return msgspec.json.encode({name: cell for name, cell in cells.items() if cell is not None})
