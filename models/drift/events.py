"""From alarms to drift events: when a drift began, of what kind it is, and which attributes moved."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...core.jit.kernels import Array
from ..tree.kernels import forget
from ..tree.kernels.arrays import Window

Drift = dict[str, Any]

_SAME_DRIFT_WITHIN = 1000
_ABRUPT_WITHIN = 150  # A drift is abrupt if so few rows were enough to prove it.
_COMPARED_ROWS = 600
_MOVED_SCORE = 3.3
_NAMED_ATTRIBUTES = 10
_KEPT_EVENTS = 10_000


def _moved_columns(window: Window, onset: int, classes: int) -> list[int]:
    """The columns whose relation to the classes changed at `onset`, the clearest first."""
    scores, table = np.zeros(len(window.nominal)), np.empty((2, classes, 4), np.int64)
    start, stop = max(window.first, onset - _COMPARED_ROWS), min(window.rows, onset + _COMPARED_ROWS)
    forget.compare(window, start, onset, stop, table, scores)
    return [int(column) for column in np.argsort(-scores, kind="stable") if scores[column] > _MOVED_SCORE]


def _jump_onset(window: Window, start: int, column: int, direction: float) -> int:
    """The row from `start` on after which a column's values rank highest, or for -1 lowest."""
    values = window.values[np.arange(start, window.rows) & window.mask, column] * direction
    ordered, present = np.sort(values), ~np.isnan(values)
    ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return start + int(np.where(present, ranks - present.sum(), 0).cumsum().argmin()) + 1


@dataclass
class DriftLog:
    events: list[Drift] = field(default_factory=list)
    last_alarm: int | None = None

    def add_alarm(self, window: Window, row: int, onset: int, size: int, names: Sequence[str], classes: int) -> bool:
        """Record a rise of the errors, after which the window shrinks to `size`. Returns whether it is a new drift."""
        if not self._is_new(row, onset):
            return False
        kind = "abrupt" if row - onset <= _ABRUPT_WITHIN else "gradual"
        self._add(
            row, onset, kind, "errors", [names[column] for column in _moved_columns(window, onset, classes)], size
        )
        return True

    def add_jump(self, window: Window, block_start: int, jumps: Array, names: Sequence[str]) -> None:
        """Record that columns jumped in the block that has just ended."""
        columns = np.flatnonzero(jumps).tolist()
        start = max(window.first, block_start - _COMPARED_ROWS)
        onset = _jump_onset(window, start, columns[0], jumps[columns[0]])
        if self._is_new(window.rows, onset):
            moved = [names[column] for column in columns]
            self._add(window.rows, onset, "abrupt", "data", moved, window.rows - window.first)

    def _is_new(self, row: int, onset: int) -> bool:
        """A drift that goes on rings again and again, but is one drift."""
        previous, self.last_alarm = self.last_alarm, row
        return previous is None or onset - previous > _SAME_DRIFT_WITHIN

    def _add(self, row: int, onset: int, kind: str, signal: str, attributes: list[str], size: int) -> None:
        event = {"row": row, "onset": onset, "kind": kind, "signal": signal}
        self.events.append(event | {"attributes": list(dict.fromkeys(attributes))[:_NAMED_ATTRIBUTES], "window": size})
        del self.events[:-_KEPT_EVENTS]
