"""Logistic regression that starts from given odds, and is held near them."""

import numpy as np

from ....core.jit.kernels import Array

_SETTLED = 1e-4


def sigmoid(nats: Array) -> Array:
    chances: Array = 0.5 + 0.5 * np.tanh(nats / 2)
    return chances


def newton_step(design: Array, targets: Array, chances: Array, worth: Array, ridge: float, weights: Array) -> Array:
    """What to add to `weights`, which now give `chances`. It moves the odds by about a nat at most."""
    errors, spread = worth * (targets - chances), worth * chances * (1 - chances)
    open_rows = np.flatnonzero((np.abs(errors) > _SETTLED) | (spread > _SETTLED))
    rows = design[open_rows].astype(np.float64)
    curvature = (rows.T * spread[open_rows]) @ rows + ridge * np.eye(len(weights))
    step: Array = np.linalg.solve(curvature, rows.T @ errors[open_rows] - ridge * weights)
    return step / max(np.abs(rows @ step).sum() / max(len(rows), 1), 1)
