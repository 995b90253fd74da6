"""Following each numeric column's mean and scale, and noticing when a calm column jumps."""

import math

from ....core.jit.kernels import Array, kernel, step
from ....core.jit.structs import short_loops
from .arrays import HUGE, Experts, Window

GOLDEN = 0.6180339887498949  # Steps of this ratio fall in with no period in the data.
SAMPLE = 128  # Rows of a block.
_MEMORY = 2000.0  # Sampled values.
_REACH = 20  # Standard deviations. One wild value must not flatten its column for thousands of rows.
_LARGEST_TALLY = 16
_JUMP = 0.8  # Standard deviations, with each value's part limited to two.
_JUMP_OVER_UNREST = 6  # So that ids, times and columns that always wander do not count as jumping.


@step
def _is_sparse(experts: Experts, column: int, filled: float, squares: float) -> bool:
    """Whether a column of small positive numbers speaks by being there, as a word's count does.

    Its absence then stands for 0. It would otherwise stand for the mean, which may be the column's only value.
    """
    if experts.scale[column]:
        return bool(experts.mean[column] == 0)
    return filled < (1 if squares == 0 else 0.5)


@kernel
def rescale(experts: Experts, window: Window, start: int, places: Array, jumps: Array) -> int:
    """Move the means and scales towards those of the rows from `start` on, and return how many columns jumped.

    `jumps` gets the direction of each column's jump, or 0. `places` is scratch for `SAMPLE` rows.
    """
    short_loops()
    experts.slow_rate = 0.3 + 8 / math.sqrt(window.rows)
    rows, jumped = window.rows - start, 0
    for taken in range(min(rows, SAMPLE)):
        places[taken] = start + (taken if rows <= SAMPLE else int(taken * GOLDEN % 1 * rows)) & window.mask
    for column in range(len(jumps)):
        jumps[column] = 0
        if window.nominal[column]:
            continue
        # Gaps are taken from the first value sampled, which keeps them exact even if the old mean is far off.
        count, first, gaps, squares, moves, tallies = 0, 0.0, 0.0, 0.0, 0.0, 0
        for taken in range(min(rows, SAMPLE)):
            value = window.values[places[taken], column]
            if abs(value) < HUGE:
                tallies += 0 < value <= _LARGEST_TALLY
                deviations = (value - experts.mean[column]) * experts.scale[column]
                if abs(deviations) > _REACH:
                    value = experts.mean[column] + math.copysign(_REACH, deviations) / experts.scale[column]
                first = first if count else value
                count += 1
                gaps += value - first
                squares += (value - first) ** 2
                moves += min(max(deviations, -2.0), 2.0)
        if count == 0:
            continue
        move, gap = moves / count, gaps / count
        if tallies == count and _is_sparse(experts, column, count / min(rows, SAMPLE), squares):
            experts.mean[column], experts.scale[column] = 0, experts.scale[column] or 1 / max(first + gap, 1e-9)
            continue
        settled = count >= SAMPLE / 2 and experts.seen[column] >= _MEMORY / 4
        if settled and abs(move) > max(_JUMP, _JUMP_OVER_UNREST * math.sqrt(experts.unrest[column])):
            jumps[column], experts.seen[column] = math.copysign(1, move), count
            jumped += 1
        experts.seen[column] = min(experts.seen[column] + count, _MEMORY)
        pull = count / experts.seen[column]
        experts.unrest[column] += (move * move - experts.unrest[column]) * min(3 * pull, 1.0)
        mean, spread = first + gap, squares / count - gap * gap
        variance = 1 / experts.scale[column] ** 2 if experts.scale[column] else 0.0
        if count >= 8 and 0 < spread < 1e-8 * variance:
            pull = 1.0  # The old scale came from values that are gone.
        shift = mean - experts.mean[column]
        variance = (1 - pull) * (variance + pull * shift * shift) + pull * spread
        experts.mean[column] = mean - (1 - pull) * shift
        experts.scale[column] = 1 / math.sqrt(variance) if variance > 1e-200 else 0.0
    return jumped
