"""How good the predictions were, beside what needs no learning."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..features.cells import Label
from ..tree.kernels.arrays import Scoreboard


def summarise(board: Scoreboard, classes: Sequence[Label]) -> dict[str, Any]:
    """Test-then-train figures from 0 to 1. `confusion[true][predicted]` follows the order of `classes`."""
    count = len(classes)
    confusion, support = board.confusion[:count, :count], board.support[:count]
    rows = int(support.sum())
    hits, predicted = confusion.diagonal(), confusion.sum(axis=0)
    accuracy = float(hits.sum() / max(rows, 1))
    chance = float((support / max(rows, 1)) @ (predicted / max(rows, 1)))
    return {
        "rows": rows,
        "accuracy": accuracy,
        "kappa": (accuracy - chance) / (1 - chance) if chance < 1 else 0.0,
        "macro_f1": float(np.sum(2 * hits / np.maximum(support + predicted, 1)) / max(count, 1)),
        "majority_accuracy": board.majority_hits / max(rows, 1),
        "previous_label_accuracy": board.previous_hits / max(rows, 1),
        "classes": list(classes),
        "confusion": confusion.tolist(),
    }
