"""A source column, and how its cells become features. docs/features.md is the specification."""

import math
from collections.abc import Sequence
from datetime import date
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
import polars as pl

from ...core.jit.kernels import Array
from ...formats.values.cells import distinct, distinct_series, text_of
from ...formats.values.numerals import decimal_marks
from ...formats.values.times import DAY, as_moments, duration_of, moment_of, why_no_time
from .cells import NO_ROWS, amount_of, buckets_of, code_of, is_placeholder, numbers
from .codes import codes_of

Kind = Literal["number", "category", "time", "duration", "words"]

TYPED = ("number", "time", "duration")  # The kinds that a cell can fail to be.
_TIME_PARTS = ("time", "hour", "weekday", "day", "month")
_EPOCH = date(1970, 1, 1).toordinal()
_CYCLE_DAYS = 146_097  # The calendar repeats every 400 years.
_SHOWN_CHARACTERS = 80


class Feature(NamedTuple):
    """One number of an encoded row. Equal features mean the same in any two encoders."""

    column: str
    part: str

    @property
    def name(self) -> str:
        return self.column if self.part in (*TYPED, "category") else f"{self.column}: {self.part}"


class SourceColumn(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    kind: Kind
    unit: str = ""  # In lower case.
    decimal: Literal["", ".", ","] = ""
    day_first: bool | None = None
    buckets: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 1

    @property
    def width(self) -> int:
        return len(_TIME_PARTS) if self.kind == "time" else self.buckets if self.kind == "words" else 1

    def features(self) -> list[Feature]:
        if self.kind == "words":
            return [Feature(self.name, f"words {bucket} of {self.buckets}") for bucket in range(self.buckets)]
        return [Feature(self.name, part) for part in (_TIME_PARTS if self.kind == "time" else (self.kind,))]

    def read_cell(self, cell: Any) -> Sequence[float] | None:
        """The cell's features, NaN if it is missing. None if it is not of the column's kind."""
        if self.kind == "number" and isinstance(cell, float):
            return (cell,)
        text = text_of(cell)
        if text is None or (self.kind in TYPED and is_placeholder(text)):
            return (math.nan,) * self.width
        if self.kind == "category":
            return (code_of(text),)
        if self.kind == "words":
            present = [0.0] * self.buckets
            for bucket in buckets_of(text, self.buckets):
                present[bucket] = 1.0
            return present
        if self.kind == "time":
            moment = moment_of(text, self.day_first)
            return moment and _parts_of_moment(*moment)
        number = duration_of(text) if self.kind == "duration" else None
        number = amount_of(text, self.unit, self.decimal) if number is None else number
        return None if number is None else (number,)

    def read(self, cells: pl.Series) -> tuple[Array, Array]:
        """`read_cell` for a whole column, as `[feature, row]` or just `[row]`, and the rows that do not fit."""
        if self.kind == "number":
            return numbers(cells, self.unit, self.decimal)
        if self.kind == "time":
            return self._read_times(cells)
        if self.kind == "duration" and cells.dtype == pl.Duration:
            return cells.dt.total_microseconds().to_numpy() / 1e6, NO_ROWS
        return self.read_distinct(*distinct_series(cells))

    def read_distinct(self, cells: pl.Series, indices: Array) -> tuple[Array, Array]:
        """As `read`, from a column's different cells and each row's index among them."""
        if self.kind == "category":
            return codes_of(cells).take(indices), NO_ROWS
        found = cells.to_list()
        if self.kind == "words":
            return self._read_words(list(map(text_of, found))).take(indices, axis=1), NO_ROWS
        read = list(map(self.read_cell, found))
        values = np.array([math.nan if each is None else each[0] for each in read], np.float64)
        return values.take(indices), np.flatnonzero(np.array([each is None for each in read], bool).take(indices))

    def why_unsound(self, cell: Any) -> str:
        text = text_of(cell) or ""
        if self.kind == "time":
            return f"in column {self.name!r}, {why_no_time(text)}"
        if self.kind == "number" and len(decimal_marks(text)) == 2:
            return f"in column {self.name!r}, {text!r} may have a decimal comma or a thousands separator"
        unit = f" in {self.unit}" if self.unit.strip("*") else ""
        return f"in column {self.name!r}, {text[:_SHOWN_CHARACTERS]!r} is no {self.kind}{unit}"

    def _read_times(self, cells: pl.Series) -> tuple[Array, Array]:
        seconds, offsets = as_moments(cells, self.day_first)
        lacking = np.flatnonzero(np.isnan(seconds))
        values = _parts_of_moments(*(np.nan_to_num([seconds, offsets]) if len(lacking) else (seconds, offsets)))
        if not len(lacking):
            return values, NO_ROWS
        values[:, lacking] = np.nan
        found, indices = distinct(cells.gather(lacking))
        return values, lacking[np.array([self.read_cell(cell) is None for cell in found])[indices]]

    def _read_words(self, texts: list[str | None]) -> Array:
        found = [buckets_of(text or "", self.buckets) for text in texts]
        present = np.zeros((self.buckets, len(texts)), np.float32)
        rows = np.repeat(np.arange(len(texts)), list(map(len, found)))
        present[[bucket for buckets in found for bucket in buckets], rows] = 1
        present[:, [text is None for text in texts]] = np.nan
        return present


def _parts_of_moment(seconds: float, offset: float) -> tuple[float, ...]:
    days, clock = divmod(math.floor(seconds + offset), DAY)
    day = date.fromordinal(_EPOCH + days % _CYCLE_DAYS)
    return seconds, clock / 3600, float(day.isoweekday()), float(day.day), float(day.month)


def _parts_of_moments(seconds: Array, offsets: Array) -> Array:
    whole = np.floor(seconds + offsets).astype(np.int64)
    days = whole // DAY
    first, last = (days.min(), days.max()) if len(days) else (0, 0)
    # A batch usually spans few days, each of which is then looked up once.
    dates, places = (np.arange(first, last + 1), days - first) if last - first < len(days) else (days, slice(None))
    months = dates.astype("M8[D]").astype("M8[M]")
    calendar = ((dates + 3) % 7, dates - months.astype("M8[D]").astype(np.int64), months.astype(np.int64) % 12)
    return np.array([seconds, (whole - days * DAY) / 3600, *((part + 1.0)[places] for part in calendar)])
