"""A learn job's tree: its recent test-then-train accuracy and its drifts, for the dashboard."""

import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from ....core.packing import pack, unpack
from ....models.tree.learner import Learner

PARTS = ("history",)

_KEPT = 300
_ROWS_PER_POINT = 500  # At least; a fast stream gives a point per batch.
_SCORES = {"accuracy": "accuracy", "majority": "majority_accuracy", "previous_label": "previous_label_accuracy"}


class Timeline:
    def __init__(self, saved: Mapping[str, bytes]) -> None:
        state = unpack(saved["history"], "the saved history") if "history" in saved else {}
        self._drifts: deque[dict[str, Any]] = deque(state.get("drifts", ()), _KEPT)
        self._points: deque[dict[str, Any]] = deque(state.get("points", ()), _KEPT)
        self._hits: dict[str, int] = state.get("hits", dict.fromkeys(_SCORES, 0))

    def add_drift(self, drift: dict[str, Any]) -> None:
        self._drifts.append(drift | {"time": time.time()})

    def record(self, learner: Learner) -> None:
        """Add a point with the scores of the rows since the last one."""
        rows = learner.rows - (self._points[-1]["row"] if self._points else 0)
        if rows >= _ROWS_PER_POINT:
            scores = learner.scores()
            hits = {name: round(scores[score] * learner.rows) for name, score in _SCORES.items()}
            recent = {name: (hits[name] - self._hits[name]) / rows for name in hits}
            self._points.append({"row": learner.rows, "time": time.time(), **recent, "window": learner.window})
            self._hits = hits

    def changes(self) -> dict[str, bytes | None]:
        return {"history": pack({"drifts": list(self._drifts), "points": list(self._points), "hits": self._hits})}

    def figures(self) -> dict[str, Any]:
        last_drift = self._drifts[-1]["row"] if self._drifts else None
        return {"history": list(self._points), "drifts": list(self._drifts), "last_drift_row": last_drift}
