"""The parallel windows on their own, as a River drift detector."""

import functools
import statistics
from collections.abc import Callable

from river import base

from ...core.jit.structs import entry_point
from .parallel_windows import CALM, RISE, THRESHOLD, Windows, observe

_WARM_UP = 30


@functools.cache
def _direct_observe() -> Callable[[Windows, float], int]:
    return entry_point(observe, Windows, float)


class ParallelWindows(base.DriftDetector):
    """Detects a change in a stream's level by comparing a recent window with an older one.

    The recent window is as long as the evidence for a change reaches back, so no length has to be chosen.
    Zeros and ones, such as a model's errors, are watched as they are. Other numbers are watched by which side
    of their first median they fall on, so they need no scaling and outliers do no harm.

    Parameters
    ----------
    threshold
        How many times likelier a large change must be than none; small ones need less. At the default, fewer than
        one value in a million raises a false alarm, and that rate is about inversely proportional to the threshold.
    rises_only
        Ignore falls, as suits a stream of errors.

    Examples
    --------
    >>> detector = ParallelWindows()
    >>> for row, error in enumerate([0] * 500 + [1] * 100):
    ...     detector.update(error)
    ...     if detector.drift_detected:
    ...         print(row, detector.recent_window)
    503 4

    """

    def __init__(self, threshold: float = THRESHOLD, rises_only: bool = False) -> None:
        super().__init__()
        if not 1 < threshold < 1e30:
            raise ValueError("threshold must be above 1 and below 1e30")
        self.threshold, self.rises_only = threshold, rises_only
        self.recent_window = 0
        """How many values before the last alarm the change began."""
        self._windows = Windows(threshold)
        self._first_values: list[float] = []
        self._pivot: float | None = None

    def update(self, x: int | float) -> None:
        self._drift_detected = False
        if x != x:
            return
        if self._pivot is None:
            self._warm_up(float(x))
        elif (change := self._observe(x, self._pivot)) != CALM:
            self._drift_detected = change == RISE or not self.rises_only
            self.recent_window = self._windows.length
            self._windows, self._pivot = Windows(self.threshold), None

    def _warm_up(self, value: float) -> None:
        self._first_values.append(value)
        if len(self._first_values) == _WARM_UP:
            values, self._first_values = self._first_values, []
            self._pivot = 0.5 if set(values) <= {0, 1} else statistics.median(values)
            for each in values:
                self._observe(each, self._pivot)

    def _observe(self, value: float, pivot: float) -> int:
        return _direct_observe()(self._windows, 0.5 if value == pivot else float(value > pivot))
