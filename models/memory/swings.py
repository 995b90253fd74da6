"""How much of each column's variation is slow, as that of the weather or of a key's history is.

A slow column has few independent values, however many rows there are, so the members ask more evidence of it.
"""

import numpy as np

from ...core.jit.kernels import Array, kernel
from ..serving.kernels import CLIP, LARGEST, cell
from .examples import Examples

_LONGEST, _SHORTEST = 1000, 50  # Rows in a run.
_FEWEST_RUNS = 8
_SAMPLE = 500


@kernel
def _add_runs(values: Array, columns: Array, mean: Array, scale: Array, sums: Array) -> None:
    length = len(values) // len(sums)
    for run in range(len(sums)):
        for row in range(run * length, (run + 1) * length):
            for index in range(len(columns)):
                value = (cell(values[row], columns[index]) - mean[index]) * scale[index]
                sums[run, index] += min(max(value, -CLIP), CLIP) if value == value else 0.0


def swings(examples: Examples, columns: Array, mean: Array, scale: Array) -> Array:
    """`[run, column]`: standardised means of runs of rows, scaled so that `swings.T @ swings` is their covariance."""
    length = min(_LONGEST, len(examples) // _FEWEST_RUNS)
    if length < _SHORTEST:
        return np.zeros((0, len(columns)))
    sums = np.zeros((len(examples) // length, len(columns)))
    _add_runs(examples.values[-len(sums) * length :], columns, mean, scale, sums)
    return np.asarray(sums / (length * len(sums) ** 0.5))


def slowness(examples: Examples, columns: Array) -> Array:
    """The share of each column's variance that lies between runs of rows."""
    sample = examples.sample(_SAMPLE)[columns].clip(-LARGEST, LARGEST)
    present = ~np.isnan(sample)
    counts = np.maximum(present.sum(axis=1), 1)
    mean = np.where(present, sample, 0).sum(axis=1) / counts
    spread = np.sqrt((np.where(present, sample - mean[:, None], 0) ** 2).sum(axis=1) / counts)
    scale = 1 / np.where(spread > 1e-12 * np.abs(mean) + 1 / LARGEST, spread, np.inf)
    return np.asarray((swings(examples, columns, mean, scale) ** 2).sum(axis=0))
