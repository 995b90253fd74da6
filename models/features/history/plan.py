"""What a history is kept of, chosen from a stream's first events, and what its features are called."""

from collections.abc import Mapping

import msgspec
import numpy as np

from ....core.jit.kernels import Array

FIRST_EVENTS = 100
MAX_KEYS = 16
MAX_AMOUNTS = 4
MAX_KINDS = 7  # Classes after the first that have shares of their own.

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_UNITS = {"day": _DAY, "hour": _HOUR, "minute": _MINUTE}
#: By the longest usual gap between two events, in seconds. People act over days, however busy their stream is.
_LADDERS = {
    0.01: (_MINUTE, _HOUR, 4 * _DAY),
    1: (10 * _MINUTE, 12 * _HOUR, 16 * _DAY),
    1200: (2 * _HOUR, 2 * _DAY, 16 * _DAY),
    4 * _HOUR: (2 * _DAY, 16 * _DAY, 128 * _DAY),
    np.inf: (16 * _DAY, 128 * _DAY, 1024 * _DAY),
}
_ROW_LADDER = (300, 10_000, 300_000)


class HistoryPlan(msgspec.Struct, frozen=True):
    keys: tuple[str, ...]
    time: str | None
    by_rows: bool = False
    """Whether events have no times, so that their numbers stand in."""
    day_first: bool | None = None
    half_lives: tuple[int, ...] = ()
    """Empty until the first events have been seen."""
    amounts: tuple[str, ...] = ()
    regression: bool = False
    classes: tuple[str, ...] = ()

    @property
    def kinds(self) -> int:
        """How many sums the labels have beside their count."""
        return 1 if self.regression else max(len(self.classes) - 1, 0)

    @property
    def quantities(self) -> int:
        return 2 + 2 * len(self.amounts) + self.kinds

    def rates(self) -> Array:
        return 1 / np.array(self.half_lives, np.float64)

    def spans(self) -> list[str]:
        """The half-lives in words, such as `2-day`."""
        units = {"row": 1} if self.by_rows else _UNITS
        return [
            next(f"{life // size}-{unit}" for unit, size in units.items() if life % size == 0)
            for life in self.half_lives
        ]

    def names(self) -> dict[str, str]:
        """Each feature's name, and the key that it is about. A new class adds its features at the end."""
        if not self.half_lives:
            return {}
        since, (*_, middle, longest) = f"{'rows' if self.by_rows else 'seconds'} since this ", self.spans()
        parts = [(since, "last event"), *[("this ", f"{span} count of events") for span in self.spans()]]
        for amount in self.amounts:
            parts += [(f"{amount} over this ", f"{span} mean") for span in (middle, longest)]
            parts.append(("this ", f"{middle} mean {amount} over its {longest} mean"))
        parts += [("this ", f"{longest} count of labels"), (since, "label changed")]
        for kind in ["mean label"] if self.regression else [f"share of {name}" for name in self.classes[1:]]:
            parts += [("this ", f"{span} {kind}") for span in self.spans()]
        return {f"{start}{key}'s {end}": key for start, end in parts for key in self.keys}


def half_lives(times: Array, by_rows: bool) -> tuple[int, ...]:
    """The ladder for a stream's pace. Quantiles keep a wild time from deciding it."""
    if by_rows:
        return _ROW_LADDER
    times = np.sort(times[~np.isnan(times)])
    middle = times[len(times) // 10 : len(times) - len(times) // 10]
    if not len(middle):
        return _LADDERS[1200]
    gap = (middle[-1] - middle[0]) / len(middle)
    if not (middle % _DAY).any():
        gap = max(gap, 4 * _HOUR)  # Dates without a time of day.
    return next(ladder for longest, ladder in _LADDERS.items() if gap <= longest)


def amounts(columns: Mapping[str, Array]) -> tuple[str, ...]:
    """The columns of numbers that vary most for their size. Flags, small codes and serial numbers are no amounts."""
    spreads = {}
    for name, values in columns.items():
        known = values[np.isfinite(values)]
        if len(np.unique(known)) > 3 and not (np.diff(known) >= 0).all():
            low, high = np.quantile(abs(known), [0.1, 0.9])
            spreads[name] = (high - low) / (high + low or 1)
    chosen = sorted(sorted(spreads), key=spreads.__getitem__, reverse=True)[:MAX_AMOUNTS]
    return tuple(sorted(chosen))
