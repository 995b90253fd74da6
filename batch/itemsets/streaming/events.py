"""A stream's rows as baskets, and the reasons why some rows are none."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ....formats.baskets.item_lists import Baskets
from ....formats.baskets.python_lists import from_lists, json_basket
from ....formats.values.cells import spelled
from ....formats.values.times import as_seconds
from ..privacy import COLUMNS, Randomised, read_bits, read_header
from .windows import BasketWindows, Timed

MAX_BASKET_CHARACTERS = 1 << 20
MAX_AHEAD_MS = 24 * 3600 * 1000


class Admitted(NamedTuple):
    baskets: Baskets | Randomised
    timed: Timed | None
    rejected: list[tuple[int, str]]


def times_ms(column: pl.Series) -> Array:
    """NaN for a cell that is no time, or that could be two."""
    return np.round(1000 * as_seconds(column))


def _randomised(windows: BasketWindows, table: pl.DataFrame, reasons: Array) -> tuple[Randomised, Array] | None:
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


def _check_times(windows: BasketWindows, times: Array, now_ms: int, reasons: Array) -> Timed:
    reasons[~(times >= 0)] = "the time must be ISO 8601 or as plain a date, or seconds or milliseconds since 1970"
    # Enough such baskets would move the stream's time, and all that follow would be too late.
    reasons[times > now_ms + MAX_AHEAD_MS] = "the time is more than a day ahead of the worker's clock"
    sound = np.flatnonzero(reasons == "")
    timed, late = windows.stamp(times[sound].astype(np.int64))
    reasons[sound[late]] = "too late: all its windows have closed"
    return timed


def admit(windows: BasketWindows, table: pl.DataFrame, field: str, time: pl.Series | None, now_ms: int) -> Admitted:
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
