"""Telling from a member's stale losses that the stream has changed.

Most streams swing to and fro, and old rows teach those swings. So they are only left out after a break: a rise of the
loss far beyond any that came before. If the model from before the break later does better after all, they come back.
"""

import numpy as np

from ...core.jit.kernels import Array

_BLOCK = 500  # Losses come in runs, so they are compared by the means of blocks this long.
_FEWEST_BEFORE, _FEWEST_AFTER = 4 * _BLOCK, 200
_BREAK_DEVIATIONS = 10.0
_BREAK_RATIO = 1.3


def find_break(losses: Array) -> int | None:
    """The first loss after a break, if there was one."""
    if len(losses) < _FEWEST_BEFORE + _FEWEST_AFTER:
        return None
    start = int(np.cumsum(losses - losses.mean()).argmin()) + 1
    if not _FEWEST_BEFORE <= start <= len(losses) - _FEWEST_AFTER:
        return None
    blocks, after = losses[start % _BLOCK : start].reshape(-1, _BLOCK).mean(axis=1), losses[start:]
    doubt = np.sqrt(blocks.var(ddof=1) + after.var() / len(after))
    return start if after.mean() > max(_BREAK_RATIO * blocks.max(), blocks.mean() + _BREAK_DEVIATIONS * doubt) else None
