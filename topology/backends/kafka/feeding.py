"""Sends a file's rows to a topic."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

import msgspec
import polars as pl

from ....core.errors import DriftmillError
from ....formats.fasta import read_fasta
from ....formats.source import Source
from ....formats.tables.reader import find_column, read_pairs
from ....formats.values.cells import as_text, for_json, spelled
from ....formats.values.numerals import Picker
from ...config import KafkaConfig
from ...monitoring.health import Health
from ...runtime.context import Output
from . import clients
from .sender import Sender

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


async def feed(
    config: KafkaConfig,
    topic: str,
    messages: Iterable[Keyed],
    spread: bool,
    rate: float | None,
    progress: Callable[[int], object],
) -> int:
    """Send messages, at most `rate` a second, and count them. Unless `spread`, all go in order to partition 0."""
    messages = iter(messages)
    messages = chain(list(islice(messages, 1)), messages)  # A file that is refused at once leaves no topic.
    clients.create_topics(config, {topic: {}})
    sender, sent, start = Sender(config, Health("feed")), 0, time.monotonic()
    while True:
        try:
            chunk = list(islice(messages, max(int(rate / 100), 1) if rate else 1000))
        except DriftmillError as error:
            await sender.flush()
            raise DriftmillError(f"{error}; the first {sent:,} messages were sent") from error
        if not chunk:
            await sender.flush()
            return sent
        await sender.send([Output(topic, *zip(*chunk, strict=True))], -1 if spread else 0)
        sent += len(chunk)
        progress(len(chunk))
        await asyncio.sleep(start + sent / rate - time.monotonic() if rate else 0)
