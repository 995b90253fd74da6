"""Columns that tell the time. Events to come have values there that the window has seen seldom or never."""

import numpy as np

from ...core.jit.kernels import Array
from ...formats.values.times import DAY
from ..features.encoder import Encoder
from .examples import Examples

_SAMPLED = 200
# A part of a date is learned from once the window spans so many days. Before that it only names single days.
_FEWEST_DAYS = {"hour": 1, "weekday": 10, "day": 360, "month": 100}


def clocks(examples: Examples, encoder: Encoder) -> tuple[Array, Array]:
    """Which columns only ever rise, as times and serial numbers do, and which are parts of too short a time.

    The net reads neither kind. The boosted trees read the first, since they do not extrapolate.
    """
    rows = examples.values[np.linspace(0, len(examples) - 1, min(len(examples), _SAMPLED), dtype=int)]
    rows = np.where(np.isinf(rows), np.nan, rows)
    steps = np.diff(rows, axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    rising, early = (rises > _SAMPLED / 2) & (falls < _SAMPLED / 50) & ~encoder.nominal, np.zeros(len(rises), bool)
    for column, start in zip(encoder.columns, encoder.starts.tolist(), strict=True):
        seconds = rows[:, start][~np.isnan(rows[:, start])]
        # A date of birth is no clock. One of the event is, even if the events are not quite in order.
        if column.kind == "time" and len(seconds) > _SAMPLED / 2:
            quarters = np.array_split(seconds, 4)
            if np.quantile(quarters[0], 0.9) <= np.quantile(quarters[-1], 0.1):
                rising[start], days = True, np.ptp(np.quantile(seconds, [0.01, 0.99])) / DAY
                early[start : start + column.width] = [
                    days < _FEWEST_DAYS.get(part, 0) for _, part in column.features()
                ]
    return rising, early
