"""JSON objects to tables. Nested objects become dotted columns, and lists become their JSON text."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat
from types import NoneType
from typing import Any

import msgspec
import polars as pl

from ...core.errors import DriftmillError
from ..values.cells import EXACT_INTEGERS, as_text, spelled

MAX_NESTING = 32
MAX_COLUMNS = 20_000
_SMALL_TABLE_CELLS = 100_000  # Up to here, gaps cost less than another table does.

Record = dict[str, Any]

_encode = msgspec.json.Encoder().encode
_DTYPES: dict[frozenset[type], pl.DataType] = {
    frozenset(): pl.String(),
    frozenset({str}): pl.String(),
    frozenset({bool}): pl.Boolean(),
    frozenset({int}): pl.Int64(),
    frozenset({float}): pl.Float64(),
    frozenset({int, float}): pl.Float64(),
}


class NestedError(Exception):
    """A record holds objects or lists, and must go through `flatten` first."""


def flatten(record: Record) -> Record:
    """The record with scalar values only."""
    level: list[Any] = [record]
    for _ in range(MAX_NESTING):
        inside = chain.from_iterable(item.values() if type(item) is dict else item for item in level)
        if not (level := [item for item in inside if type(item) in (dict, list)]):
            return dict(_fields(record, ""))
    raise DriftmillError(f"nested more than {MAX_NESTING} levels deep")


def _fields(record: Record, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if type(value) is dict:
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, _encode(value).decode() if type(value) is list else value


def flat_table(batch: pl.DataFrame) -> pl.DataFrame:
    """Structs become dotted columns, as JSON objects do."""
    while structs := [name for name, dtype in batch.schema.items() if dtype == pl.Struct]:
        fields = (field.alias(f"{name}.{field.name}") for name in structs for field in batch[name].struct.unnest())
        batch = batch.drop(structs).with_columns(fields)
    return batch


def literal_names(table: pl.DataFrame) -> pl.DataFrame:
    """polars reads the column names `*` and `^...$` as patterns, and renames an empty one. Each gets a backslash."""
    taken, names = set(table.columns), table.columns
    for index, name in enumerate(names):
        if name in ("", "*") or (name.startswith("^") and name.endswith("$")):
            while name in taken:
                name = "\\" + name
            names[index] = name
    if names != table.columns:
        table = table.clone()
        table.columns = names
    return table


def to_tables(records: Sequence[Record]) -> list[pl.DataFrame]:
    """Flat records as consecutive tables: one, unless the records share so few fields that it would be all gaps."""
    names = dict.fromkeys(chain.from_iterable(records))
    if not _is_mostly_gaps(len(names), len(records), sum(map(len, records))):
        columns = {name: _column(list(map(dict.get, records, repeat(name)))) for name in names}
        return [pl.DataFrame(columns or None, height=len(records))]
    tables, start, filled, seen = [], 0, 0, set[str]()
    for at, record in enumerate(records):
        seen.update(record)
        filled += len(record)
        if _is_mostly_gaps(len(seen), at + 1 - start, filled):
            tables += to_tables(records[start:at])
            start, filled, seen = at, len(record), set(record)
    return tables + to_tables(records[start:])


def _is_mostly_gaps(columns: int, rows: int, filled: int) -> bool:
    return columns * rows > max(_SMALL_TABLE_CELLS, 8 * filled)


def _column(values: list[Any]) -> pl.Series:
    types = frozenset(map(type, values)) - {NoneType}
    if dict in types or list in types:
        raise NestedError
    # A long id among floats, like an integer beyond 64 bits, keeps its digits as text.
    inexact = types == {int, float} and any(type(value) is int and abs(value) > EXACT_INTEGERS for value in values)
    if types in _DTYPES and not inexact:
        with suppress(TypeError, OverflowError):
            return pl.Series(values, dtype=_DTYPES[types])
    floats = pl.Series([value if type(value) is float else None for value in values], dtype=pl.Float64)
    others = [
        str(value).lower() if isinstance(value, int) else value if type(value) is str else None for value in values
    ]
    return pl.Series(others, dtype=pl.String).fill_null(as_text(floats))


def stack(top: pl.DataFrame, bottom: pl.DataFrame) -> pl.DataFrame:
    """One table under another. A column whose types differ becomes text, in which every cell means the same."""
    columns = []
    for name in top.schema | bottom.schema:
        pair = [table.get_column(name, default=pl.Series(name).clear(len(table))) for table in (top, bottom)]
        dtypes = {column.dtype for column in pair if column.null_count() < len(column)} or {pl.String()}
        if len(dtypes) == 1:
            pair = [column.cast(next(iter(dtypes))) for column in pair]
        else:
            pair = [as_text(column) if column.dtype.is_float() else spelled(column) for column in pair]
        columns.append(pl.concat(pair))
    return pl.DataFrame(columns or None, height=len(top) + len(bottom))
