"""Kafka message values to tables. A message is one JSON object, several as JSON Lines, or an Arrow IPC batch."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt
import polars as pl

from ...core.errors import DriftmillError
from .json_records import NestedError, Record, flatten, literal_names, stack, to_tables
from .json_shapes import TypedReader, shape_of

MAX_MESSAGE_BYTES = 16 << 20

Indices = npt.NDArray[np.int64]

_ARROW_MARKS = (b"\xff\xff\xff\xff", b"ARROW1")  # The stream form and the file form.
_decode_record = msgspec.json.Decoder(Record).decode


class Part(NamedTuple):
    """Consecutive rows, each with the index of its message and its line in that message."""

    table: pl.DataFrame
    message: Indices
    line: Indices


class Unreadable(NamedTuple):
    """A message, or a line of one, that gave no row. The reason never quotes the content."""

    message: int
    line: int
    reason: str
    value: bytes


Decoded = tuple[list[Part], list[Unreadable]]


class MessageDecoder:
    """Decodes one topic's messages. It remembers their usual shape, for speed only."""

    def __init__(self) -> None:
        self._reader = TypedReader({})

    def decode(self, values: Sequence[bytes | None]) -> Decoded:
        """The rows of `values` in order, and what could not be read. A tombstone (None) is a row with no values."""
        if max(map(len, filter(None, values)), default=0) <= MAX_MESSAGE_BYTES and values and not _is_arrow(values[0]):
            several = b"\n" in (values[0] or b"").rstrip()
            if decoded := self._usual_lines(values) if several else self._usual_events(values):
                return decoded
        parts, unreadable = _any_messages(enumerate(values))
        if parts and not any(map(_is_arrow, values)):
            shape = shape_of(parts[-1].table.schema, _first_record(values[0]))
            if shape != self._reader.shape:
                self._reader = TypedReader(shape)
        return parts, unreadable

    def _usual_events(self, values: Sequence[bytes | None]) -> Decoded | None:
        """One row a message, nearly all of the usual shape."""
        if not (read := self._reader.read(values, most_misfits=len(values) // 10)):
            return None
        table, misfits = read
        usual = Part(table, np.delete(np.arange(len(values)), misfits), np.zeros(len(table), np.int64))
        parts, unreadable = _any_messages((index, values[index]) for index in misfits)
        if not parts:
            return [usual], unreadable
        if len(parts) > 1 or parts[0].table.width > 2 * table.width:
            return None
        message, line = np.append(usual.message, parts[0].message), np.append(usual.line, parts[0].line)
        order = np.argsort(message, kind="stable")
        return [Part(stack(table, parts[0].table)[order], message[order], line[order])], unreadable

    def _usual_lines(self, values: Sequence[bytes | None]) -> Decoded | None:
        """JSON Lines, all of the usual shape."""
        lines = [(value or b"").rstrip().split(b"\n") for value in values]
        read = self._reader.read(list(chain.from_iterable(lines)), most_misfits=0)
        return read and ([_numbered(read[0], range(len(values)), list(map(len, lines)))], [])


def _first_record(value: bytes | None) -> Record:
    try:
        record = _parse((value or b"").partition(b"\n")[0])
        flatten(record)  # It refuses deep nesting.
    except DriftmillError:
        return {}
    return record


def _numbered(table: pl.DataFrame, messages: Sequence[int], heights: list[int]) -> Part:
    return Part(table, np.repeat(messages, heights), np.concatenate([np.arange(height) for height in heights]))


def _any_messages(messages: Iterable[tuple[int, bytes | None]]) -> Decoded:
    parts: list[Part] = []
    unreadable: list[Unreadable] = []
    for arrow, run in groupby(messages, lambda item: _is_arrow(item[1])):
        parts += (_arrow_parts if arrow else _json_parts)(run, unreadable)
    return parts, unreadable


def _is_arrow(value: bytes | None) -> bool:
    return value is not None and value.startswith(_ARROW_MARKS) and len(value) <= MAX_MESSAGE_BYTES


def _parse(text: bytes) -> Record:
    if len(text) > MAX_MESSAGE_BYTES:
        raise DriftmillError(f"larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
    try:
        try:
            return _decode_record(text)
        except msgspec.DecodeError:
            if b"NaN" not in text and b"Infinity" not in text:
                raise
        # Python's own json module writes these words, though JSON has none. They are missing values.
        return _decode_record(json.dumps(json.loads(text, parse_constant=lambda _: None)))
    except RecursionError:
        raise DriftmillError("nested too deeply") from None
    except UnicodeDecodeError:  # Its text would quote a byte.
        raise DriftmillError("not UTF-8 text") from None
    except ValueError as error:
        raise DriftmillError(f"not a JSON object: {error}") from None


def _json_parts(messages: Iterator[tuple[int, bytes | None]], unreadable: list[Unreadable]) -> list[Part]:
    rows: list[tuple[Record, int, int, bytes]] = []  # record, message, line, text
    for index, value in messages:
        if value is None:
            rows.append(({}, index, 0, b""))
            continue
        try:
            rows.append((_parse(value), index, 0, value))
        except DriftmillError as error:
            good, bad = _json_lines(index, value)
            rows += good
            unreadable += bad if good else [Unreadable(index, 0, str(error), value)]
    try:
        tables = to_tables([row[0] for row in rows])
    except NestedError:
        nested, rows = rows, []
        for record, index, line, text in nested:
            try:
                rows.append((flatten(record), index, line, text))
            except DriftmillError as error:
                unreadable.append(Unreadable(index, line, str(error), text))
        tables = to_tables([row[0] for row in rows])
    cuts = np.cumsum([len(table) for table in tables[:-1]], dtype=np.int64)
    message, lines = (np.split(np.array([row[field] for row in rows], np.int64), cuts) for field in (1, 2))
    return list(map(Part, map(literal_names, tables), message, lines)) if rows else []


def _json_lines(index: int, value: bytes) -> tuple[list[tuple[Record, int, int, bytes]], list[Unreadable]]:
    good, bad = [], []
    if len(value) <= MAX_MESSAGE_BYTES:
        for line, text in enumerate(value.split(b"\n")):
            try:
                if text.strip():
                    good.append((_parse(text), index, line, text))
            except DriftmillError as error:
                bad.append(Unreadable(index, line, str(error), text))
    return good, bad


def _arrow_parts(messages: Iterator[tuple[int, bytes | None]], unreadable: list[Unreadable]) -> list[Part]:
    from .arrow import read_arrow, to_frame  # pyarrow is slow to import.

    def convert(batches: list[tuple[int, Any, Any]]) -> list[Part]:
        """Batches of one schema are converted together, or one by one if that fails."""
        indices, values, tables = zip(*batches, strict=True)
        try:
            return [_numbered(to_frame(tables), indices, list(map(len, tables)))]
        except DriftmillError as error:
            if len(batches) > 1:
                return [part for batch in batches for part in convert([batch])]
            unreadable.append(Unreadable(indices[0], 0, str(error), values[0]))
            return []

    batches = []
    for index, value in messages:
        try:
            batches.append((index, value, read_arrow(value or b"")))
        except DriftmillError as error:
            unreadable.append(Unreadable(index, 0, str(error), value or b""))
    return [part for _, run in groupby(batches, lambda batch: batch[2].schema) for part in convert(list(run))]
