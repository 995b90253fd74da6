"""Global alignment under the lattice cost, by wavefronts.

The paper's distance per column is 2 lev(g) - lev(x) - lev(y). Every symbol lies in exactly one column, so the best
alignment is also the cheapest when a column of two symbols costs lev(g) - 1 and a gap costs 2. With one price for
all gaps, cost never falls along a diagonal, and it is enough to know how far each diagonal is reached at each cost
(Ukkonen, 1985). Gaps that the difference in length makes unavoidable are paid in advance (Wu, Manber, Myers and
Miller, 1990): a gap towards the last diagonal is then free, and a gap away from it costs double.

The table of wavefronts has a fixed size. If it fills, the best path so far is kept and the search starts again from
its end. So unrelated sequences take linear time, and their alignment is valid but may not be the cheapest.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.jit.kernels import inner, kernel, load_word, lowest_bit, step, unsigned
from .lattice import AMBIGUOUS, JOIN, LEVEL, Codes, N

EXACT_CELLS = 1 << 22
BOTH, ONLY_X, ONLY_Y = 0, 1, 2  # what a column of an alignment holds

_GAP = 2
_DETOUR = 2 * _GAP
_FIRST = _DETOUR  # Waves look this far back, so as many empty ones come before the wave of cost 0.
_UNREACHED = -(1 << 30)
_MIN_CELLS = 1024
_EIGHT_AMBIGUOUS = np.uint64(AMBIGUOUS * 0x0101010101010101)


class Waves(NamedTuple):
    """`reach[origin[wave] + diagonal]` is the furthest i on the diagonal i - j that the wave's cost can pay for."""

    reach: NDArray[np.int32]
    origin: NDArray[np.int64]


def new_waves(cells: int) -> Waves:
    """Room for a table of up to `cells`. The part that is never used costs no memory."""
    cells = max(cells, _MIN_CELLS)
    return Waves(np.empty(cells, np.int32), np.empty(_FIRST + 4 * math.isqrt(cells), np.int64))


@step
def _plain_matches(x: Codes, i: int, y: Codes, j: int) -> int:
    """How many of the eight symbols from x[i] and y[j] on are equal plain bases, up to the first that is not."""
    left = load_word(x, i)
    return lowest_bit(left ^ load_word(y, j) | left & _EIGHT_AMBIGUOUS) >> 3


@inner
def _spread(x: Codes, y: Codes, target: int, waves: Waves, cells: int) -> tuple[int, int, int]:
    """Compute waves until one reaches the end or `cells` are used. Returns that wave, its best diagonal, and cells."""
    reach, origin = waves
    n, m = len(x), len(y)
    low, high = min(0, target), max(0, target)
    used = high - low + 3  # Each wave has an unreached cell at either side.
    reach[:used] = _UNREACHED
    origin[:_FIRST] = 1 - low
    wave = _FIRST
    while True:
        here = origin[wave] = used + 1 - low
        used += high - low + 3
        reach[here + low - 1] = reach[here + high + 1] = _UNREACHED
        last, detoured = origin[wave - 1], origin[wave - _DETOUR]
        # Free gaps lead towards the target, so sweep up to it, then down to it.
        for swept in range(high - low + 1):
            diagonal = low + swept if low + swept < target else high - (low + swept - target)
            end = min(n, m + diagonal)
            i = reach[unsigned(last + diagonal)]
            if 0 <= i < end:
                cost = LEVEL[x[unsigned(i)] | y[unsigned(i - diagonal)]] - 1
                i += cost == 1 or reach[origin[wave - cost] + diagonal] == i
            below = reach[unsigned((here if diagonal <= target else detoured) + diagonal - 1)]
            above = reach[unsigned((here if diagonal >= target else detoured) + diagonal + 1)]
            i = min(max(i, below + 1, above, 0), end)
            run = 8
            while run == 8 and i + 8 <= end:
                run = _plain_matches(x, i, y, i - diagonal)
                i += run
            while run == 8 and i < end and x[i] == y[i - diagonal] and x[i] < AMBIGUOUS:
                i += 1
            reach[unsigned(here + diagonal)] = i
        if low <= n - m <= high and reach[here + n - m] == n:
            return wave, n - m, used
        if used + high - low + 5 > cells or wave + 1 == len(origin):
            break
        wave += 1
        if (wave - _FIRST) % _DETOUR == 0:
            low, high = max(low - 1, -m), min(high + 1, n)
    # Gaps buy chance matches, so a diagonal must earn its distance from the start to count as the best.
    best, most = 0, 0
    for diagonal in range(low, high + 1):
        progress = reach[here + diagonal] - max(diagonal, 0) - abs(diagonal)
        if progress > most:
            best, most = diagonal, progress
    return wave, best, used


@inner
def _trace(x: Codes, y: Codes, target: int, waves: Waves, wave: int, columns: Codes) -> int:
    """Write the columns of the path that `wave` found to the ends of x and y, and return their number."""
    reach, origin = waves
    i, j, count = len(x), len(y), 0
    while i > 0 and j > 0:
        diagonal = i - j
        cost = LEVEL[x[i - 1] | y[j - 1]] - 1
        if cost == 0 or reach[origin[wave - cost] + diagonal] >= i - 1:
            column = BOTH
        else:
            column, cost = ONLY_X, 0 if diagonal <= target else _DETOUR
            if reach[origin[wave - cost] + diagonal - 1] < i - 1:
                column, cost = ONLY_Y, 0 if diagonal >= target else _DETOUR
        columns[count] = column
        count += 1
        wave -= cost
        i -= column != ONLY_Y
        j -= column != ONLY_X
    columns[count : count + i + j] = ONLY_X if i else ONLY_Y
    count += i + j
    for left in range(count // 2):
        columns[left], columns[count - 1 - left] = columns[count - 1 - left], columns[left]
    return count


@kernel
def align(x: Codes, y: Codes, waves: Waves, cells: int, columns: Codes) -> tuple[int, int, int]:
    """Return the cost, the cells computed and the number of columns. Exact if those are fewer than `cells`.

    `columns` is empty, or receives the columns. The paper's distance is twice the cost, less the vagueness of x and y.
    """
    cells = max(cells, _MIN_CELLS)
    later_cells = max(cells // 64, _MIN_CELLS)  # Exactness is lost after the first table, so be quick.
    cost = work = count = 0
    while len(x) and len(y):
        widest = cells // 32  # leaves room for enough waves to make progress
        target = max(-widest, min(len(x) - len(y), widest))
        wave, diagonal, used = _spread(x, y, target, waves, cells)
        i = waves.reach[waves.origin[wave] + diagonal]
        cost += wave - _FIRST + _GAP * (abs(target) - abs(diagonal - target))
        work += used
        if len(columns):
            count += _trace(x[:i], y[: i - diagonal], target, waves, wave, columns[count:])
        x, y = x[i:], y[i - diagonal :]
        cells = later_cells
    rest = len(x) + len(y)
    columns[count : count + rest] = ONLY_X if len(x) else ONLY_Y
    return cost + _GAP * rest, work, count + rest


def columns_of(x: Codes, y: Codes, waves: Waves) -> Codes:
    """What each column of the best alignment holds."""
    columns = np.empty(len(x) + len(y), np.uint8)
    return columns[: align(x, y, waves, len(waves.reach), columns)[2]]


@kernel
def _join(x: Codes, y: Codes, columns: Codes, general: Codes) -> None:
    i = j = 0
    for at, column in enumerate(columns):
        general[at] = JOIN[x[i] | y[j]] if column == BOTH else N
        i += column != ONLY_Y
        j += column != ONLY_X


def generalise(members: Sequence[Codes]) -> tuple[Codes, list[NDArray[np.bool_]]]:
    """Align each member against the generalisation so far. Returns it, and the columns that each member fills."""
    general, steps, waves = members[0], [], new_waves(EXACT_CELLS)
    for member in members[1:]:
        steps.append(columns_of(general, member, waves))
        so_far, general = general, np.empty_like(steps[-1])
        _join(so_far, member, steps[-1], general)
    earlier = np.ones(len(general), np.bool_)  # the columns that the generalisation had at this step
    filled = []
    for columns in reversed(steps):
        filled.append(earlier.copy())
        filled[-1][earlier] = columns != ONLY_X
        earlier[earlier.copy()] = columns != ONLY_Y
    return general, [earlier, *reversed(filled)]
