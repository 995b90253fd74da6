"""A stream's rows as baskets, and the reasons why some rows are none."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ....formats.baskets.item_lists import Baskets
from ....formats.baskets.python_lists import from_lists, json_basket
from ....formats.values.cells import as_number, as_text, spelled
from ..privacy import COLUMNS, Randomised, read_bits, read_header
from .windows import Timed, Windows

MAX_BASKET_CHARACTERS = 1 << 20
MAX_AHEAD_MS = 24 * 3600 * 1000
_LEAST_MS = 1e11  # As seconds this is the year 5138, and as milliseconds 1973.
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d")

_NUMBER, _TEXT = pl.col("number"), pl.when(pl.col("number").is_null()).then("text").str.replace(" ", "T", literal=True)
_NUMBER_MS = pl.when(_NUMBER.abs() < _LEAST_MS).then((1000 * _NUMBER).round()).otherwise(_NUMBER)
_ISO_MS = [_TEXT.str.to_datetime(form, time_zone="UTC", strict=False).dt.epoch("ms") for form in _ISO_FORMATS]


class Admitted(NamedTuple):
    baskets: Baskets | Randomised
    timed: Timed | None
    rejected: list[tuple[int, str]]


def times_ms(column: pl.Series) -> Array:
    """ISO 8601 (UTC unless it has an offset), or seconds or milliseconds since 1970. NaN for anything else."""
    if column.dtype in (pl.Datetime, pl.Date):
        return column.dt.epoch("ms").cast(pl.Float64).to_numpy()
    cells = pl.DataFrame({"number": as_number(column), "text": as_text(column)})
    return cells.select(pl.coalesce(_NUMBER_MS, *_ISO_MS)).to_series().to_numpy()


def _randomised(windows: Windows, table: pl.DataFrame, reasons: Array) -> tuple[Randomised, Array] | None:
    """The table's randomised baskets and a mask of their rows, if the stream is one of those or starts to be."""
    store, labels, noise = windows.store, windows.store.labels, windows.store.noise
    has_bits = COLUMNS.issubset(table.columns)
    if noise is None and (store.arrived or not has_bits):
        return None
    if noise is None:
        stating = table.filter(pl.col("catalogue").is_not_null()) if "catalogue" in table.columns else table
        try:
            labels, noise = read_header(stating)
        except DriftmillError:
            return None
    if has_bits:
        bits, fits = read_bits(table, labels, noise)
    else:
        bits, fits = np.empty((0, (len(labels) + 7) // 8), np.uint8), np.zeros(table.height, bool)
    reasons[~fits] = "this stream holds randomised baskets, and the row is not one with the same catalogue, p and q"
    return Randomised(bits, labels, noise), fits


def _plain(table: pl.DataFrame, field: str, reasons: Array) -> list[list[object] | None]:
    cells = spelled(table[field]).to_list() if field in table.columns else [None] * table.height
    baskets = [json_basket(cell) if cell and len(cell) <= MAX_BASKET_CHARACTERS else None for cell in cells]
    unread = [row for row, basket in enumerate(baskets) if basket is None]
    reasons[unread] = f"{field!r} must be a list of texts or numbers, of at most {MAX_BASKET_CHARACTERS:,} characters"
    return baskets


def _check_times(windows: Windows, times: Array, now_ms: int, reasons: Array) -> Timed:
    reasons[~(times >= 0)] = "the time must be ISO 8601, or seconds or milliseconds since 1970"
    # Enough such baskets would move the stream's time, and all that follow would be too late.
    reasons[times > now_ms + MAX_AHEAD_MS] = "the time is more than a day ahead of the worker's clock"
    sound = np.flatnonzero(reasons == "")
    timed, late = windows.stamp(times[sound].astype(np.int64))
    reasons[sound[late]] = "too late: all its windows have closed"
    return timed


def admit(windows: Windows, table: pl.DataFrame, field: str, time: pl.Series | None, now_ms: int) -> Admitted:
    """The rows that `windows` can take next. A stream's first basket decides whether all are plain or randomised."""
    reasons = np.full(table.height, "", object)
    randomised = _randomised(windows, table, reasons)
    plain = [] if randomised else _plain(table, field, reasons)
    timed = None if time is None else _check_times(windows, times_ms(time), now_ms, reasons)
    taken = reasons == ""
    baskets: Baskets | Randomised
    if randomised:
        read, rows = randomised
        baskets = Randomised(read.bits[taken[rows]], read.labels, read.noise)
    else:
        baskets = from_lists([basket or [] for basket, is_taken in zip(plain, taken.tolist(), strict=True) if is_taken])
    rejected = [(row, reasons[row]) for row in np.flatnonzero(~taken).tolist()]
    return Admitted(baskets, timed, rejected)
