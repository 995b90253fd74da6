"""The window's rows and their bins."""

import numpy as np

from ....core.jit.kernels import Array, kernel, step, unsigned
from ....core.jit.simd import rank
from ....core.jit.structs import short_loops
from .arrays import BINS, NO_EDGE, Window


@step
def nominal_bin(edges: Array, code: float) -> int:
    found = rank(edges, code)
    return found if edges[found] == code else unsigned(BINS - 1)


@kernel
def rebin(window: Window, columns: Array) -> None:
    short_loops()
    for row in range(window.first, window.rows):
        values, bins = window.values[unsigned(row & window.mask)], window.bins[unsigned(row & window.mask)]
        for index in range(len(columns)):
            column = unsigned(columns[index])
            edges, value = window.edges[column], values[column]
            bins[column] = nominal_bin(edges, value) if window.nominal[column] else rank(edges, value)


@step
def _quantiles_moved(sample: Array, old: Array, new: Array, slack: int) -> bool:
    """Fill `new` with edges that share the sample out equally. Has one passed the old edge `slack` places away?"""
    short_loops()
    for edge in range(len(new)):
        new[edge] = sample[len(sample) * (edge + 1) // (BINS - 1)] if len(sample) else NO_EDGE
    moved = False
    for edge in range(len(new) - slack):
        moved |= (new[edge + slack] < old[edge]) | (new[edge] > old[edge + slack])
    return moved


@step
def _categories_moved(sample: Array, old: Array, new: Array) -> bool:
    """Fill `new` with the sample's commonest categories, in order. Does one of the first half of them lack a bin?"""
    short_loops()
    moved, ceiling, taken = False, len(sample), 0
    for edge in range(len(new)):
        new[edge] = NO_EDGE
    while ceiling > 1 and taken < len(new):  # Each pass takes the categories with `ceiling` rows.
        start, below = 0, 0
        for stop in range(1, len(sample) + 1):
            if stop == len(sample) or sample[stop] != sample[start]:
                if stop - start < ceiling:
                    below = max(below, stop - start)
                elif stop - start == ceiling and taken < len(new):
                    moved |= taken < BINS // 2 and nominal_bin(old, sample[start]) == BINS - 1
                    at, taken = taken, taken + 1
                    while at and new[at - 1] > sample[start]:
                        new[at], at = new[at - 1], at - 1
                    new[at] = sample[start]
                start = stop
        ceiling = below
    return moved


@kernel
def refit(window: Window, samples: Array, slack: int, new: Array, moved: Array) -> int:
    """Give new edges to the columns whose sorted samples have moved. Lists them in `moved`, and returns how many."""
    short_loops()
    count = 0
    for column in range(len(samples)):
        old, present = window.edges[column], samples.shape[1]
        while present and np.isnan(samples[column, present - 1]):
            present -= 1
        sample = samples[column, :present]
        if _categories_moved(sample, old, new) if window.nominal[column] else _quantiles_moved(sample, old, new, slack):
            for edge in range(len(new)):
                old[edge] = new[edge]
            moved[count], count = column, count + 1
    return count
