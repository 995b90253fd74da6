"""A file's rows as events in time order, and answers put back beside the rows as they were written."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from ....formats.source import Source
from ....formats.tables.reader import find_column, join_batches, read_pairs
from ....formats.values.cells import as_text
from ....formats.values.times import as_seconds, is_day_first, why_no_time

_SORTED_BATCH_CELLS = 1 << 20
_SERIAL_DAYS = (30_000, 60_000)  # From 1982 to 2064. As seconds, twenty years of them would be two hours of 1970.


class EventBatch(NamedTuple):
    table: pl.DataFrame
    places: Array
    """How many events come before each."""
    times: Array | None
    """In seconds, NaN for an event without one."""


def cells_of(table: pl.DataFrame, name: str) -> pl.Series:
    """A batch of JSON lacks the fields that none of its rows has."""
    return table.get_column(name) if name in table else pl.repeat(None, len(table), dtype=pl.String, eager=True)


class EventFile:
    """It is streamed, unless it has a time column and is not in that order, or comes through a pipe."""

    def __init__(self, source: Source, is_verbatim: Callable[[str], bool], keeps_rows: bool) -> None:
        self.source, self._keeps_rows = source, keeps_rows
        self._read = functools.partial(read_pairs, source, is_verbatim, nested=keeps_rows)
        pairs = self._read()
        first = next(pairs)
        self.sample = first[1]
        self.day_first: bool | None = None
        self._pairs: Iterable[tuple[pl.DataFrame, pl.DataFrame]] = chain([first], pairs)
        self._written: deque[pl.DataFrame] = deque()
        self._times: Array | None = None
        self._order: Array | None = None

    def column(self, name: str) -> str:
        return find_column(self.sample.columns, name)

    def order_by(self, time: str, others: Sequence[str] = ()) -> None:
        """Read the whole file's times. They and the `others` settle whether the day or the month comes first."""
        held = None if self.source.is_file else list(self._pairs)
        pieces: list[Array | pl.Series] = []
        start = 0
        for _, values in held or self._pairs:
            for name in (time, *others):
                self.day_first = is_day_first(cells_of(values, name)) if self.day_first is None else self.day_first
            cells = cells_of(values, time)
            seconds = as_seconds(cells, self.day_first)
            pieces.append(cells if np.isnan(seconds).sum() > cells.null_count() else seconds)
        self._pairs = held or self._read()
        for place, piece in enumerate(pieces):
            pieces[place] = piece if isinstance(piece, np.ndarray) else self._seconds(piece, lambda at: start + at + 1)  # noqa: B023
            start += len(piece)
        self._times = np.concatenate(pieces)
        known = self._times[~np.isnan(self._times)]
        if len(known) and _SERIAL_DAYS[0] < known.min() <= known.max() < min(_SERIAL_DAYS[1], known.min() + 7300):
            raise self.source.error(
                f"column {time!r} holds a spreadsheet's day numbers; format it as dates, and save again"
            )
        if (np.diff(order := in_order(self._times)) < 0).any():
            self.source.note(f"it is not in the order of {time!r}, so it is sorted in memory")
            self._order = np.argsort(order, kind="stable")

    def row(self, place: int) -> int:
        """The file's row, from 1, of the event that so many others come before."""
        return int(place if self._order is None else self._order[place]) + 1

    def seconds(self, batch: EventBatch, name: str) -> Array:
        return self._seconds(cells_of(batch.table, name), lambda at: self.row(batch.places[at]))

    def _seconds(self, cells: pl.Series, row: Callable[[int], int]) -> Array:
        """A cell may be empty, but not hold something other than a time."""
        seconds = as_seconds(cells, self.day_first)
        unread = np.flatnonzero(np.isnan(seconds))
        if len(unread) and len(wrong := unread[as_text(cells.gather(unread)).is_not_null().to_numpy()]):
            cause = why_no_time(cells[int(wrong[0])]).replace("set day_first", "say --day-first or --month-first")
            raise self.source.error(f"row {row(int(wrong[0])):,}, column {cells.name!r}: {cause}")
        return seconds

    def batches(self) -> Iterator[EventBatch]:
        tables = map(self._keep, self._pairs)
        if self._order is None or self._times is None:
            start = 0
            for table in tables:
                places = np.arange(start, start := start + len(table))
                yield EventBatch(table, places, None if self._times is None else self._times[places])
            return
        whole = join_batches(tables).rechunk()
        length = _SORTED_BATCH_CELLS // whole.width + 1
        for start in range(0, len(whole), length):
            rows = self._order[start : start + length]
            yield EventBatch(whole[rows], start + np.arange(len(rows)), self._times[rows])

    def _keep(self, pair: tuple[pl.DataFrame, pl.DataFrame]) -> pl.DataFrame:
        if self._keeps_rows:
            self._written.append(pair[0])
        return pair[1]

    def with_answers(self, answers: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The rows as they were written, with the columns that `answers` gives for each of `batches`."""
        if self._order is None:
            return (self._beside(self._written.popleft(), added) for added in answers)
        whole = join_batches(answers)[np.argsort(self._order)]
        starts = np.cumsum([0, *map(len, self._written)]).tolist()
        return (self._beside(rows, whole.slice(at, len(rows))) for rows, at in zip(self._written, starts, strict=False))

    def _beside(self, table: pl.DataFrame, added: pl.DataFrame) -> pl.DataFrame:
        for name in set(added.columns).intersection(table.columns):
            kept = f"{name}_in_file"
            while kept in table.columns:
                kept += "_"
            self.source.note(f"its column {name!r} is written as {kept!r}")
            table = table.rename({name: kept})
        return table.hstack(added) if table.width else added


def in_order(times: Array, earliest: float = -np.inf) -> Array:
    """An event without a time stays behind the one above it."""
    if not np.isnan(times).any():
        return times
    return pl.Series(times, nan_to_null=True).forward_fill().fill_null(max(earliest, -1e300)).to_numpy()
