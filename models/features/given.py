"""The cells of a frame or of one row, behind the few questions that finding columns asks of them."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Protocol

import numpy as np
import polars as pl

from ...core.jit.kernels import Array
from ...formats.values.cells import MISSING, distinct_series, spelled, text_of
from .cells import NO_ROWS, PLAIN_NUMBERS
from .columns import TYPED, SourceColumn

_MANY_COLUMNS, _MANY_ROWS = 32, 2000
_FIRST_ROW = np.zeros(1, np.intp)


def is_filled(cell: Any) -> bool:
    return cell == cell if type(cell) is float else type(cell) is int or text_of(cell) is not None


class GivenCells(Protocol):
    @property
    def names(self) -> Collection[str]: ...

    def filled(self, name: str, start: int, stop: int) -> Iterator[tuple[int, str]]:
        """Those of these rows in which the column has a value, each with its text."""

    def last_filled(self, name: str, stop: int) -> int | None:
        """The last such row before `stop`."""

    def misfits(self, column: SourceColumn) -> Array:
        """The rows whose cells are not of the column's kind."""


class RowCells:
    def __init__(self, row: Mapping[str, Any]) -> None:
        self._row, self.names = row, row.keys()

    def filled(self, name: str, start: int, stop: int) -> Iterator[tuple[int, str]]:
        if start < stop and (text := text_of(self._row[name])) is not None:
            yield 0, text

    def last_filled(self, name: str, stop: int) -> int | None:
        return 0 if stop and is_filled(self._row[name]) else None

    def misfits(self, column: SourceColumn) -> Array:
        return _FIRST_ROW if column.kind in TYPED and column.read_cell(self._row[column.name]) is None else NO_ROWS


class FrameCells:
    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame, self.names = frame, dict.fromkeys(frame.columns)
        self._numbers: dict[str, Array] = {}  # The columns that hold nothing but numbers.
        self._read: dict[SourceColumn, tuple[Array, Array]] = {}
        self._distinct: dict[tuple[str, int, int], tuple[pl.Series, Array]] = {}
        self._maybe_filled: dict[str, Array] = {}
        plain = [isinstance(dtype, PLAIN_NUMBERS) for dtype in frame.dtypes]
        # Taking a frame whole copies it, at a high fixed cost and a low one for each column.
        if frame.width > _MANY_COLUMNS and len(frame) < _MANY_ROWS and all(plain):
            self._numbers = dict(zip(self.names, frame.to_numpy().T, strict=True))
        else:
            columns = zip(self.names, frame.get_columns(), plain, strict=True)
            self._numbers = {name: column.to_numpy() for name, column, is_plain in columns if is_plain}

    def filled(self, name: str, start: int, stop: int) -> Iterator[tuple[int, str]]:
        column, length = self._frame.get_column(name), 1
        if start < stop and name in self._numbers and (text := text_of(column[start])) is not None:
            yield start, text  # Usually no more is asked for.
            start += 1
        while start < stop:
            if column.has_nulls() or name in self._maybe_filled:
                rows = self._candidates(name)
                rows = rows[np.searchsorted(rows, start) :][:length]
                if not len(rows := rows[rows < stop]):
                    return
                cells, found = column.gather(rows), rows.tolist()
            else:
                cells, found = column.slice(start, min(length, stop - start)), range(start, stop)
            texts = map(text_of, (cells if cells.dtype.is_numeric() else spelled(cells)).to_list())
            if not (pairs := [(row, text) for row, text in zip(found, texts, strict=False) if text is not None]):
                self._candidates(name)
            yield from pairs
            start, length = found[len(cells) - 1] + 1, 64

    def last_filled(self, name: str, stop: int) -> int | None:
        if not stop:
            return None
        if name in self._numbers and (last := self._numbers[name][stop - 1]) == last:
            return stop - 1
        column = self._frame.get_column(name)
        if is_filled(column[stop - 1]):
            return stop - 1
        rows = self._candidates(name)
        return next(
            (int(row) for row in rows[: np.searchsorted(rows, stop)][::-1] if is_filled(column[int(row)])), None
        )

    def misfits(self, column: SourceColumn) -> Array:
        if column.kind not in TYPED or (column.kind == "number" and column.name in self._numbers):
            return NO_ROWS
        return self._typed(column)[1]

    def read_as(self, column: SourceColumn, other: SourceColumn) -> None:
        self._read[column] = self._typed(other)

    def distinct(self, name: str, start: int, stop: int) -> tuple[pl.Series, Array]:
        if (name, start, stop) not in self._distinct:
            self._distinct[name, start, stop] = distinct_series(self._series(name, start, stop))
        return self._distinct[name, start, stop]

    def _series(self, name: str, start: int, stop: int) -> pl.Series:
        column = self._frame.get_column(name)
        return column if stop - start == len(column) else column.slice(start, stop - start)

    def values(self, column: SourceColumn, start: int, stop: int) -> Array:
        """As `[feature, row]`, or just `[row]`."""
        if column.kind == "number" and column.name in self._numbers:
            return self._numbers[column.name][start:stop]
        if column.kind in TYPED:
            return self._typed(column)[0][..., start:stop]
        return column.read_distinct(*self.distinct(column.name, start, stop))[0]

    def _typed(self, column: SourceColumn) -> tuple[Array, Array]:
        if column not in self._read:
            self._read[column] = column.read(self._frame.get_column(column.name))
        return self._read[column]

    def _candidates(self, name: str) -> Array:
        """The filled rows, and perhaps a few others."""
        if name not in self._maybe_filled:
            if name in self._numbers:
                self._maybe_filled[name] = np.flatnonzero(~np.isnan(self._numbers[name]))
            else:
                column = self._frame.get_column(name)
                filled = ~column.is_in(MISSING) if column.dtype == pl.String else column.is_not_null()
                self._maybe_filled[name] = filled.arg_true().to_numpy().astype(np.intp)
        return self._maybe_filled[name]
