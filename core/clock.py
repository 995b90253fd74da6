"""Event time that one wrong stamp cannot move."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import polars as pl

Times = npt.NDArray[np.int64]

NEVER = -(1 << 53)  # The time before any evidence. Every later one is exact as a float.
_SPREADS = 6  # In a steady stream the newest stamp is two spreads past the median.


class StreamClock:
    """The latest stamp that the stream's recent messages bear out.

    A stamp is believed if it lies within reach of the median of the last `witnesses` stamps. The reach is
    `tolerance_ms` plus a multiple of their spread, so in a steady stream of any pace the clock is simply the newest
    stamp. After a real jump it follows once most witnesses have jumped too. It never goes back, and the same stamps
    give the same times however they are cut into batches.

    >>> StreamClock().advance([10, 20, 30, 9_000_000, 40]).tolist()[1:]
    [20, 30, 30, 40]
    """

    def __init__(self, saved: Sequence[int] = (), tolerance_ms: int = 1000, witnesses: int = 63) -> None:
        self.now_ms, *recent = saved or [NEVER]
        self._recent = np.array(recent, np.int64)
        self._tolerance_ms, self._witnesses = tolerance_ms, witnesses

    def advance(self, times_ms: npt.ArrayLike) -> Times:
        """The clock's time as of each stamp. A stamp that is greater than its answer has been set aside."""
        times = np.asarray(times_ms, np.int64).clip(NEVER, -NEVER)
        if not len(times):
            return times
        stamps = np.append(self._recent, times)
        median, quartile = (self._quantile(stamps, share)[-len(times) :] for share in (0.5, 0.25))
        believed = times <= median + self._tolerance_ms + _SPREADS * (median - quartile)
        now: Times = np.maximum.accumulate(np.maximum(np.where(believed, times, median), self.now_ms))
        self.now_ms, self._recent = int(now[-1]), stamps[1 - self._witnesses :].copy()
        return now

    def _quantile(self, stamps: Times, share: float) -> Times:
        rolling = pl.Series(stamps).rolling_quantile(share, "lower", self._witnesses, min_samples=2)
        return rolling.cast(pl.Int64).fill_null(NEVER).to_numpy()

    def state(self) -> list[int]:
        """What to save, and give to a new clock as `saved`."""
        return [self.now_ms, *self._recent.tolist()]
