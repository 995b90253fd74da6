"""A tick's rows on their way in: into the window, and standardised for the linear models."""

import numpy as np

from ....core.jit.kernels import kernel, step, unsigned
from ....core.jit.simd import rank
from .arrays import HUGE, NO_EDGE, Batch, State
from .bins import nominal_bin

CLIP = 5.0
_WEIGHT_MEMORY = 20_000  # Rows.


@step
def _relative_weight(state: State, weight: float, row: int) -> None:
    state.weighted |= weight != 1
    state.mean_weight += (weight - state.mean_weight) / min(state.window.rows + row + 1, _WEIGHT_MEMORY)
    state.scratch.weights[row] = weight / state.mean_weight if state.mean_weight > 0 else 0.0


@kernel
def read(state: State, batch: Batch, start: int, count: int, learning: bool) -> None:
    """Take so many rows from `start` on. The batch may lack the last columns. Infinities are missing values."""
    window, experts, scratch = state.window, state.experts, state.scratch
    for row in range(count if learning and (state.weighted or len(batch.weights)) else 0):
        _relative_weight(state, batch.weights[unsigned(start + row)] if len(batch.weights) else 1.0, row)
    given = min(batch.values.shape[1], len(window.nominal))
    for row in range(count):
        source, place = batch.values[unsigned(start + row)], unsigned(window.rows + row & window.mask)
        values, inputs = window.values[place] if learning else scratch.values, scratch.inputs[row]
        for column in range(given):
            values[column] = source[column] if abs(source[column]) <= NO_EDGE else np.nan
        for column in range(given, len(values)):
            values[column] = np.nan
        for column in range(len(values)):
            scaled = (values[column] - experts.mean[column]) * experts.scale[column]
            inputs[column] = min(max(scaled, -CLIP), CLIP) if abs(values[column]) < HUGE else 0.0
        if learning:
            window.labels[place], bins = batch.labels[unsigned(start + row)], window.bins[place]
            for column in range(len(values)):
                bins[column] = rank(window.edges[column], values[column])
            for index in range(len(experts.nominal_columns)):
                nominal = experts.nominal_columns[index]
                bins[nominal] = nominal_bin(window.edges[nominal], values[nominal])
