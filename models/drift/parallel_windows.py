"""The parallel windows: a reference window of older values (bwin1) beside a window of recent ones (bwin2).

Each lane bets that the odds of a 1 have been multiplied by some factor, and starts afresh whenever it has lost
its winnings. This is Page's CUSUM test. The rows since a lane's fresh start are its recent window, so the
window's length need not be chosen.
"""

import math
from typing import Any

import numpy as np

from ...core.jit.kernels import kernel, step
from ...core.jit.simd import above, every, first_equal, larger, largest, only, total
from ...core.jit.structs import Bundle, integer, lanes, real, zero_lanes

CALM, RISE, FALL = 0, 1, 2
THRESHOLD = 1e6
_ODDS = np.array([1.2, 1.45, 1.8, 2.4, 3.5, 6, 12, 50])
# A lane's fresh start, as a power of the threshold. Small bets move slowly and so seldom win by chance, which
# leaves room for a head start.
_HEAD_STARTS = np.array([0.3, 0.2, 0.1, 0.05, 0, 0, 0, 0])
_LONGEST_REFERENCE = 20_000
_SHORTEST_REFERENCE = 30


class Windows(Bundle):
    threshold = real()
    priced_for = integer()
    reference_rows = real()
    reference_sum = real()
    starts = lanes()
    # Index 0 bets on a rise, and 1 on a fall.
    stakes = lanes()
    discounts = lanes()
    evidence = lanes()
    recent_rows = lanes()
    recent_sum = lanes()
    length = integer()  # Of the recent window, at the last change.

    def __init__(self, threshold: float) -> None:
        self.threshold = threshold
        self.starts = np.array([threshold**_HEAD_STARTS], np.float32)
        self.stakes = np.array([_ODDS - 1, 1 / _ODDS - 1], np.float32)
        self.discounts, self.evidence, self.recent_rows, self.recent_sum = zero_lanes(4, 2)

    def __reduce__(self) -> Any:
        return Windows, (self.threshold,), self.fields()

    __setstate__ = Bundle.adopt


@step
def _restart(windows: Windows, side: int) -> None:
    """Make the recent window the reference."""
    winner = only(first_equal(windows.evidence[side], largest(windows.evidence[side])))
    rows, recent = total(windows.recent_rows[side] * winner), total(windows.recent_sum[side] * winner)
    windows.reference_rows, windows.reference_sum, windows.length = rows, recent, int(rows)
    windows.priced_for = 0
    for each in range(2):
        windows.evidence[each] = every(0)


@step
def _set_prices(windows: Windows) -> None:
    """Make the bets fair for the reference's mean, less a margin for how unsure that mean is."""
    if windows.reference_rows > _LONGEST_REFERENCE:
        windows.reference_rows /= 2
        windows.reference_sum /= 2
    mean = (windows.reference_sum + 1) / (windows.reference_rows + 2)
    doubt = 0.5 * math.sqrt(mean * (1 - mean) / (windows.reference_rows + 2))
    windows.discounts[0] = 1 / (1 + windows.stakes[0] * (mean + doubt))
    windows.discounts[1] = 1 / (1 + windows.stakes[1] * (mean - doubt))
    windows.priced_for = int(windows.reference_rows / 64)  # So few more values hardly move the mean.


@kernel
def observe(windows: Windows, value: float) -> int:
    """Take a value from 0 to 1, and say whether the mean has changed."""
    windows.priced_for -= 1
    if windows.priced_for < 0:
        _set_prices(windows)
    windows.reference_rows += 1
    windows.reference_sum += value
    if windows.reference_rows < _SHORTEST_REFERENCE:
        return CALM
    for side in range(2):
        evidence, start = windows.evidence[side], windows.starts[0]
        ahead = above(evidence, start)
        windows.evidence[side] = larger(evidence, start) * (
            (1 + windows.stakes[side] * value) * windows.discounts[side]
        )
        windows.recent_rows[side] = windows.recent_rows[side] * ahead + 1
        windows.recent_sum[side] = windows.recent_sum[side] * ahead + value
    if largest(larger(windows.evidence[0], windows.evidence[1])) < windows.threshold:
        return CALM
    fell = largest(windows.evidence[0]) < windows.threshold
    _restart(windows, 1 if fell else 0)
    return FALL if fell else RISE
