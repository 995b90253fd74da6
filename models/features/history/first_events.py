"""Choosing a history's half-lives and amounts from a stream's first events, which wait meanwhile."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from ....core.jit.kernels import Array
from ....formats.values.cells import column_key
from ..cells import numbers
from .entries import event_values
from .plan import DAY, HOUR, MINUTE, HistoryPlan
from .sums import Entries

FIRST_EVENTS = 100
MAX_AMOUNTS = 4
_CANDIDATE_COLUMNS = 200
#: By the longest usual gap between two events, in seconds. People act over days, however busy their stream is.
_LADDERS = {
    0.01: (MINUTE, HOUR, 4 * DAY),
    1: (10 * MINUTE, 12 * HOUR, 16 * DAY),
    1200: (2 * HOUR, 2 * DAY, 16 * DAY),
    4 * HOUR: (2 * DAY, 16 * DAY, 128 * DAY),
    np.inf: (16 * DAY, 128 * DAY, 1024 * DAY),
}
_ROW_LADDER = (300, 10_000, 300_000)


class EarlyBatch(NamedTuple):
    times: Array
    hashes: Array
    numbers: dict[str, Array]
    arrivals: Sequence[Array]

    def column(self, name: str) -> Array:
        return self.numbers.get(name, np.full(len(self.times), np.nan))

    def events(self, plan: HistoryPlan) -> Entries:
        return Entries(self.times, self.hashes, event_values(list(map(self.column, plan.amounts)), len(self.times)))


def candidates(frame: pl.DataFrame, skip: Collection[str], use: Collection[str]) -> dict[str, Array]:
    """The numbers of each column that might be an amount."""
    columns = {column_key(column.name): column for column in frame if not column.dtype.is_nested()}
    wanted = sorted(key for key in columns if key not in skip and (not use or key in use))[:_CANDIDATE_COLUMNS]
    return {columns[key].name: np.asarray(numbers(columns[key])[0], np.float64) for key in wanted}


def chosen_plan(plan: HistoryPlan, batches: Sequence[EarlyBatch]) -> HistoryPlan:
    names = {name for batch in batches for name in batch.numbers}
    columns = {name: np.concatenate([batch.column(name) for batch in batches]) for name in names}
    times = np.concatenate([batch.times for batch in batches])
    return replace(plan, half_lives=_half_lives(times, plan.by_rows), amounts=_amounts(columns))


def _half_lives(times: Array, by_rows: bool) -> tuple[int, ...]:
    """The ladder for a stream's pace. Quantiles keep a wild time from deciding it."""
    if by_rows:
        return _ROW_LADDER
    times = np.sort(times[~np.isnan(times)])
    middle = times[len(times) // 10 : len(times) - len(times) // 10]
    if not len(middle):
        return _LADDERS[1200]
    gap = (middle[-1] - middle[0]) / len(middle)
    if not (middle % DAY).any():
        gap = max(gap, 4 * HOUR)  # Dates without a time of day.
    return next(ladder for longest, ladder in _LADDERS.items() if gap <= longest)


def _amounts(columns: Mapping[str, Array]) -> tuple[str, ...]:
    """The columns of numbers that vary most for their size. Flags, small codes and serial numbers are no amounts."""
    spreads = {}
    for name, values in columns.items():
        known = values[np.isfinite(values)]
        if len(np.unique(known)) > 3 and np.mean(np.diff(known) < 0) > np.mean(np.diff(known) > 0) / 10:
            low, high = np.quantile(abs(known), [0.1, 0.9])
            spreads[name] = (high - low) / (high + low or 1)
    chosen = sorted(sorted(spreads), key=spreads.__getitem__, reverse=True)[:MAX_AMOUNTS]
    return tuple(sorted(chosen))
