"""A file's rows as messages: for `feed`, and for a job that starts from a file of history."""

import asyncio
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec
import polars as pl

from ...core.errors import DriftmillError
from ...formats.fasta import read_fasta
from ...formats.source import Source
from ...formats.tables.reader import find_column, read_pairs
from ...formats.values.cells import as_text, for_json, spelled
from ...formats.values.numerals import Picker
from ..runtime.job import EVENTS
from ..runtime.rows import START_FILE, LocalMessage, MessageBatch
from .protocols import Offsets, Spout

_BATCH_ROWS = 10_000

Keyed = tuple[bytes, bytes | None]  # value, key


def _typed(column: pl.Series) -> pl.Series:
    """A text column as numbers, if that changes no cell: "007" and "1.50" stay text."""
    if column.dtype == pl.String:
        for dtype in (pl.Int64, pl.Float64):
            numbers = column.cast(dtype, strict=False)
            if (
                numbers.cast(pl.Float64).is_finite().all()
                and (spelled(numbers).eq_missing(column) | as_text(numbers).eq_missing(column)).all()
            ):
                return numbers
    return column


def _exact(column: pl.Series, values: pl.DataFrame) -> pl.Series:
    """A column of a typed file. Only numbers in its text are respelled, and what JSON has no type for."""
    if column.dtype == pl.String:
        return values.get_column(column.name, default=column)
    return for_json(column)


def table_messages(source: Source, key: str | None, is_verbatim: Picker) -> Iterator[Keyed]:
    """JSON and Parquet keep their types and nesting. Text is typed, except in the columns that `is_verbatim` picks."""
    for written, table in read_pairs(source, is_verbatim):
        if source.kind in ("jsonl", "json", "parquet"):
            cells = [_exact(column, table) for column in written]
        else:
            cells = [column if is_verbatim(column.name) else _typed(column) for column in table]
        values = pl.DataFrame(cells).write_ndjson().encode().splitlines()
        keys = as_text(table[find_column(table.columns, key)]).cast(pl.Binary) if key else [None] * len(values)
        yield from zip(values, keys, strict=True)


def fasta_messages(source: Source) -> Iterator[Keyed]:
    for record in read_fasta(source):
        yield msgspec.json.encode({"person": record.header, "sequence": record.sequence.decode()}), None


def file_stamp(path: str) -> str:
    """What tells the file from another of its name, on any machine."""
    if not Path(path).is_file():
        raise DriftmillError(f"start_from: there is no file {path}")
    return f"{Path(path).stat().st_size} bytes"


class FileFirst:
    """A spout that gives a file's rows after the first `done`, and only then its topics' messages.

    The file is in `offsets` until it has ended. Its rows have no record time.
    """

    def __init__(self, path: str, done: int, topics: Spout) -> None:
        self._topics, self._done, self._ended = topics, done, False
        self._messages = islice(table_messages(Source(path), None, lambda _: False), done, None)

    @property
    def offsets(self) -> Offsets:
        return self._topics.offsets | ({} if self._ended else {START_FILE: {0: self._done}})

    @property
    def watermark_ms(self) -> int:
        return self._topics.watermark_ms

    async def poll(self) -> list[MessageBatch]:
        if not self._ended:
            values = await asyncio.to_thread(lambda: [value for value, _ in islice(self._messages, _BATCH_ROWS)])
            if values:
                first, self._done = self._done, self._done + len(values)
                messages = [LocalMessage(value, None, 0) for value in values]
                return [MessageBatch(EVENTS, START_FILE, messages, values, [0] * len(values), range(first, self._done))]
            self._ended = True
        return await self._topics.poll()

    def commit(self) -> None:
        self._topics.commit()

    def lag(self) -> int | None:
        return self._topics.lag() if self._ended else None

    async def close(self) -> None:
        await self._topics.close()
