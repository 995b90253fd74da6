"""Messages that hold one JSON object, or several as JSON Lines."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain

import msgspec
import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from .json_records import MAX_COLUMNS, NestedError, Record, flatten, literal_names, stack, to_tables
from .json_shapes import TypedReader, shape_of
from .parts import MAX_MESSAGE_BYTES, Decoded, Part, Unreadable, is_arrow

_decode_record = msgspec.json.Decoder(Record).decode
_Line = tuple[Record, int, int, bytes]  # record, message, line, text


class JsonCodec:
    """It remembers the usual shape of a topic's objects, for speed only."""

    def __init__(self) -> None:
        self._reader = TypedReader({})
        self._filled = 0  # how many of its fields had values when the shape was learned

    def decode_usual(self, values: Sequence[bytes | None]) -> Decoded | None:
        """The quick way, if nearly all messages have the usual shape."""
        if max(map(len, filter(None, values)), default=0) > MAX_MESSAGE_BYTES:
            return None
        decoded = self._usual_lines(values) if b"\n" in (values[0] or b"").rstrip() else self._usual_events(values)
        is_stale = decoded and len(values) > 1 and 2 * _count_filled(decoded[0][0].table) < self._filled
        return None if is_stale else decoded

    def learn_shape(self, values: Sequence[bytes | None], parts: list[Part]) -> None:
        """Take the fields that recur in the longest run of rows, so that an odd message leaves no trace."""
        table, message, *_ = max(parts, key=lambda part: len(part.message))
        if table.height > 1:
            recurring = {column.name: column.dtype for column in table if column.count() != 1}
            shape = shape_of(recurring, _first_record(values[message[0]]))
            self._filled = sum(column.count() > 1 for column in table)
            if shape != self._reader.shape:
                self._reader = TypedReader(shape)

    def _usual_events(self, values: Sequence[bytes | None]) -> Decoded | None:
        """One row a message, nearly all of the usual shape."""
        if not (read := self._reader.read(values, most_misfits=len(values) // 10)):
            return None
        table, misfits = read
        if any(is_arrow(values[index]) for index in misfits):
            return None
        usual = Part.of(table, np.delete(np.arange(len(values)), misfits), np.zeros(len(table), np.int64))
        parts, unreadable = decode_json((index, values[index]) for index in misfits)
        if not parts:
            return [usual], unreadable
        if len(parts) > 1 or parts[0].table.width > 2 * table.width:
            return None
        message, line = np.append(usual.message, parts[0].message), np.append(usual.line, parts[0].line)
        order = np.argsort(message, kind="stable")
        return [Part.of(stack(table, parts[0].table)[order], message[order], line[order])], unreadable

    def _usual_lines(self, values: Sequence[bytes | None]) -> Decoded | None:
        """JSON Lines, all of the usual shape."""
        lines = [(value or b"").rstrip().split(b"\n") for value in values]
        read = self._reader.read(list(chain.from_iterable(lines)), most_misfits=0)
        return read and ([Part.of_batches(read[0], range(len(values)), list(map(len, lines)))], [])


def _count_filled(table: pl.DataFrame) -> int:
    return sum(column.null_count() < len(column) for column in table.get_columns())


def _first_record(value: bytes | None) -> Record:
    try:
        record = parse_object((value or b"").partition(b"\n")[0])
        flatten(record)  # It refuses deep nesting.
    except DriftmillError:
        return {}
    return record


def parse_object(text: bytes) -> Record:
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


def parse_message(index: int, value: bytes) -> tuple[list[_Line], list[Unreadable]]:
    """The objects in one message, and the lines that are none."""
    try:
        return [(parse_object(value), index, 0, value)], []
    except DriftmillError as error:
        reason = str(error)
    if value.startswith(b"\0"):
        reason = "it starts as Avro, Protobuf and JSON Schema do in Confluent's wire format; set [schema_registry]"
    elif len(value) <= MAX_MESSAGE_BYTES:
        good, bad = [], []
        for line, text in enumerate(value.split(b"\n")):
            try:
                if text.strip():
                    good.append((parse_object(text), index, line, text))
            except DriftmillError as error:
                bad.append(Unreadable(index, line, str(error), text))
        if good:
            return good, bad
    return [], [Unreadable(index, 0, reason, value)]


def decode_json(messages: Iterable[tuple[int, bytes | None]]) -> Decoded:
    """Objects of any shape. A tombstone is a row with no values."""
    rows: list[_Line] = []
    unreadable: list[Unreadable] = []
    for index, value in messages:
        good, bad = ([({}, index, 0, b"")], []) if value is None else parse_message(index, value)
        rows += good
        unreadable += bad
    try:
        if any(len(row[0]) > MAX_COLUMNS for row in rows):
            raise NestedError
        tables = to_tables([row[0] for row in rows])
    except NestedError:
        nested, rows = rows, []
        for record, index, line, text in nested:
            try:
                flat = flatten(record)
                if len(flat) > MAX_COLUMNS:
                    raise DriftmillError(f"{len(flat):,} fields are more than the limit of {MAX_COLUMNS:,}")
                rows.append((flat, index, line, text))
            except DriftmillError as error:
                unreadable.append(Unreadable(index, line, str(error), text))
        tables = to_tables([row[0] for row in rows])
    cuts = np.cumsum([len(table) for table in tables[:-1]], dtype=np.int64)
    message, lines = (np.split(np.array([row[field] for row in rows], np.int64), cuts) for field in (1, 2))
    return (list(map(Part.of, map(literal_names, tables), message, lines)) if rows else []), unreadable
