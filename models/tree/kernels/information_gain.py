"""The information gain of the cuts of a histogram, eight cuts at a time."""

import numpy as np

from ....core.jit.kernels import Array, kernel, signed, single, step
from ....core.jit.simd import WIDTH, Lanes, above, every, first_equal, floats, larger, largest, last, log, only, running
from ....core.jit.structs import Bundle, array, lanes, short_loops, zero_lanes


class Sides(Bundle):
    """The rows of each class that a cut divides, and those to its left."""

    totals = array("i4")
    lefts = lanes()  # [class], with a cut in each lane

    def __init__(self, classes: int) -> None:
        self.totals, self.lefts = np.empty(classes, np.int32), zero_lanes(classes)


@step
def _information(part: Lanes, side: Lanes, total: float, rows: float) -> Lanes:
    """What `part` of a class's `total` rows add to the gain. It is exactly 0 if the side has its fair share."""
    return part * log(larger(part, 1) * rows / (larger(side, 1) * total))


@kernel
def weigh_cuts(histogram: Array, nominal: bool, sides: Sides, gains: Array) -> None:
    """Fill `gains` with those of the cuts of `histogram[class, bin]`, whose totals are in `sides`.

    Left of a numeric cut are the bins up to that one, and left of a nominal cut is that bin alone, but never the last.
    """
    short_loops()
    totals, lefts, passed = sides.totals, sides.lefts, single(0)
    for group in range(len(gains)):
        rows, taken, gain = 0, every(0), every(0)
        for label in range(len(totals)):
            if totals[label]:
                left = floats(histogram[label], group * WIDTH)
                if not nominal:
                    left = running(left) + (last(lefts[label]) if group else single(0))
                lefts[label], taken, rows = left, taken + left, rows + totals[label]
        dividing, passed = above(taken, passed) * above(rows, taken), single(0) if nominal else last(taken)
        if first_equal(dividing, 1) < WIDTH:  # Seldom so in a column of few values.
            for label in range(len(totals)):
                total = signed(totals[label])
                if total:
                    gain += _information(lefts[label], taken, total, rows)
                    gain += _information(total - lefts[label], rows - taken, total, rows)
        gains[group] = gain
    gains[-1] *= 1 - only(WIDTH - 1)


@step
def highest(gains: Array) -> float:
    short_loops()
    top = every(0)
    for group in range(len(gains)):
        top = larger(top, gains[group])
    return float(largest(top))


@step
def cut_with(gains: Array, gain: float) -> int:
    """The first cut that has this gain."""
    short_loops()
    for group in range(len(gains)):
        if first_equal(gains[group], gain) < WIDTH:
            return group * WIDTH + signed(first_equal(gains[group], gain))
    return 0
