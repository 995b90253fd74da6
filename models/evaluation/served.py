"""How good a served model's answers were, beside those of the best constant for the same rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.jit.kernels import Array
from .answers import Answers, joined

_CALIBRATION_BINS = 10
_RANKED_CLASSES = 10  # Each costs a sort.


def served_figures(blocks: Sequence[Answers]) -> dict[str, Any] | None:
    """Plain JSON values, or None if there are no rows."""
    if not (blocks := [block for block in blocks if block.rows]):
        return None
    answers = joined(blocks)
    return {"rows": answers.rows} | (_class_figures(answers) if answers.classes else _number_figures(answers))


def _number_figures(answers: Answers) -> dict[str, Any]:
    truth, mean = answers.truth, answers.mean
    return {
        "rmse": mean(answers.losses()) ** 0.5,
        "mae": mean(abs(answers.predicted - truth)),
        "coverage": mean((answers.said[:, 1] <= truth) & (truth <= answers.said[:, 2])),
        "constant": {"rmse": mean(answers.constant_losses()) ** 0.5, "mae": mean(abs(truth - mean(truth)))},
    }


def _class_figures(answers: Answers) -> dict[str, Any]:
    """Of two classes, the rarer is ranked and calibrated.

    Of more, each of the commonest is ranked against the rest, and the calibration is that of the likeliest.
    """
    said, truth, weights, shares = answers.said, answers.truth, answers.weights, answers.shares()
    present = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    two = len(present) == 2
    ranked = present[1:] if len(present) <= 2 else present[:_RANKED_CLASSES]
    rankings = [_ranking(said[:, each], truth == each, weights) for each in ranked]
    auc, average_precision = np.mean(rankings, axis=0).tolist() if rankings else (None, None)
    claimed = ranked[0] if two else said.argmax(axis=1)
    bins = _calibration(said[np.arange(answers.rows), claimed], truth == claimed, weights)
    return {
        "log_loss": answers.mean(answers.losses()),
        "auc": auc,
        "average_precision": average_precision,
        "calibration_error": sum(each["share"] * abs(each["said"] - each["happened"]) for each in bins),
        "accuracy": answers.mean(answers.predicted == truth),
        "positive_class": answers.classes[ranked[0]] if two else None,
        "calibration": bins,
        "constant": {
            "log_loss": answers.mean(answers.constant_losses()) + 0.0,  # Not -0.0.
            "auc": 0.5 if rankings else None,
            "average_precision": float(shares[ranked].mean()) if rankings else None,
            "calibration_error": 0.0,
            "accuracy": float(shares.max()),
        },
    }


def _ranking(scores: Array, positive: Array, weights: Array) -> tuple[float, float]:
    """AUC and average precision. Rows with one score count as tied."""
    order = np.argsort(-scores)
    starts = np.flatnonzero(np.diff(scores[order], prepend=np.inf))
    hits, misses = (np.add.reduceat((weights * side)[order], starts, dtype=float) for side in (positive, ~positive))
    found, flagged = hits.cumsum(), (hits + misses).cumsum()
    auc = (misses * (found - hits / 2)).sum() / (found[-1] * misses.sum())
    return auc, (hits * found / flagged).sum() / found[-1]


def _calibration(claimed: Array, happened: Array, weights: Array) -> list[dict[str, float]]:
    """For each tenth of the scale that was used: its share of the rows, the mean probability and the true rate."""
    bins = np.minimum(claimed * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.intp)
    sizes, said, true = (np.bincount(bins, weights * values).tolist() for values in (1, claimed, happened))
    return [
        {"share": size / sum(sizes), "said": said[at] / size, "happened": true[at] / size}
        for at, size in enumerate(sizes)
        if size
    ]
