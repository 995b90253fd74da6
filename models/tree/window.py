"""The training window's policy: its size and its bins."""

import numpy as np

from .kernels import bins
from .kernels.arrays import BINS, Window
from .kernels.scaling import GOLDEN
from .memory_plan import longest_block

_SHORTEST_BLOCK = 32
_SHORTEST_WINDOW = 200
_SPREAD = np.sort(np.arange(400) * GOLDEN % 1)


def block_length(window: Window) -> int:
    """A calm window grows by a fifth with each block."""
    shortest = 8 if window.rows < 16 else _SHORTEST_BLOCK
    return max(min((window.rows - window.first) // 5, longest_block(window.mask + 1)), shortest)


def longest(window: Window, max_window: int) -> int:
    ring = window.mask + 1
    return min(max_window, ring - longest_block(ring))


def shrunk(size: int, recent_rows: int) -> int:
    """Halve the window until little more than the rows since the drift's onset is left."""
    while size // 2 >= max(recent_rows, _SHORTEST_WINDOW):
        size //= 2
    return size


def refit_bins(window: Window) -> bool:
    """Give the bins equal shares of a sample of the window, or its commonest categories.

    Only columns whose values have moved get new bins. Returns whether there are any.
    """
    size = window.rows - window.first
    offsets = (_SPREAD * size).astype(int) if size > len(_SPREAD) else np.arange(size)
    sample = window.values.take(window.first + offsets & window.mask, axis=0).T.copy()
    sample.sort()
    moved, slack = np.empty(len(sample), np.int64), BINS // 8 if size > len(_SPREAD) else 1
    count = bins.refit(window, sample, slack, np.empty(BINS - 2), moved)
    if count:
        bins.rebin(window, moved[:count])
    return count > 0
