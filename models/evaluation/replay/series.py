"""A replay's figures over the whole of a file, in bounded memory."""

from itertools import pairwise
from typing import Any

import numpy as np

from ....core.jit.kernels import Array
from ...learner import StreamLearner
from ..answers import Answers
from ..recent import RecentAnswers
from ..served import served_figures

_POINTS = 200
_POINT_ROWS = 500
_MOST_CELLS = 1 << 22
_CHARTED = ("rows", "log_loss", "auc", "average_precision", "accuracy", "rmse", "coverage")
_SCORES = {"accuracy": "accuracy", "majority": "majority_accuracy", "previous_label": "previous_label_accuracy"}


def _spread(ends: list[int], least: int) -> list[int]:
    """The places in `ends`, which rise, of points that are evenly spread and `least` apart. The last is one."""
    marks = np.linspace(0, ends[-1], min(_POINTS, max(ends[-1] // least, 1)) + 1)[1:]
    return sorted(set(np.searchsorted(ends, marks).tolist()))


class ServedSeries:
    """Past a limit, only every second answer is kept for the whole file's figures, then every fourth, and so on."""

    def __init__(self) -> None:
        self.recent = RecentAnswers()
        self._blocks: list[Answers] = []
        self._ends: list[int] = []
        self._cells, self._stride = 0, 1

    def add(self, answers: Answers, end: int) -> None:
        self.recent.add(answers)
        if not answers.rows:
            return
        self._blocks.append(answers.take(np.arange(0, answers.rows, self._stride)))
        self._ends.append(end)
        self._cells += self._blocks[-1].said.size
        if self._cells > _MOST_CELLS:
            self._blocks = [block.take(np.arange(0, block.rows, 2)) for block in self._blocks]
            self._cells, self._stride = self._cells // 2, 2 * self._stride

    def overall(self) -> dict[str, Any] | None:
        return served_figures(self._blocks)

    def points(self) -> list[dict[str, Any]]:
        """Each is over the answers since the one before, which are enough to hold the rare class."""
        if not self._blocks:
            return []
        counts = np.cumsum([block.rows for block in self._blocks])
        rare = sum(
            block.rows - np.bincount(block.truth).max() if block.classes else block.rows for block in self._blocks
        )
        lasts = _spread(counts.tolist(), max(_POINT_ROWS, int(30 * counts[-1] / (rare + 1))))
        points = []
        for before, last in pairwise([-1, *lasts]):
            figures = served_figures(self._blocks[before + 1 : last + 1]) or {}
            point = {name: figures[name] for name in _CHARTED if name in figures}
            constant = {f"constant_{name}": value for name, value in figures["constant"].items() if name in _CHARTED}
            points.append({"row": self._ends[last]} | point | constant)
        return points


class TreeSeries:
    """The tree's test-then-train scores, and which event each row that it learned was."""

    def __init__(self, charted: bool) -> None:
        self._charted = charted
        self._totals: list[dict[str, int]] = []
        self._runs: list[Array] = []  # The first row of each run of consecutive events, and that event's place.
        self._furthest = 0

    def part_rows(self, learned: int) -> int:
        """How many rows to learn at a time, so that a chart gets its points."""
        return max(_POINT_ROWS, learned // (_POINTS // 2)) if self._charted else 1 << 62

    def record(self, learner: StreamLearner, places: Array) -> None:
        if not len(places):
            return
        starts = np.flatnonzero(np.diff(places, prepend=places[0]) != 1)
        self._runs.append(np.stack([learner.rows - len(places) + starts, places[starts]]))
        self._furthest = max(self._furthest, int(places.max()) + 1)
        if self._charted:
            scores = learner.tree.scores()
            hits = {name: round(scores[score] * learner.rows) for name, score in _SCORES.items()}
            self._totals.append(hits | {"learned": learner.rows, "row": self._furthest, "window": learner.tree.window})

    def places(self, learned: list[int]) -> list[int]:
        """The event that was learned last when so many had been."""
        (rows, places), wanted = np.concatenate(self._runs, axis=1), np.maximum(np.array(learned, np.int64) - 1, 0)
        runs = np.searchsorted(rows, wanted, "right") - 1
        found: list[int] = (places[runs] + wanted - rows[runs]).tolist()
        return found

    def points(self) -> list[dict[str, Any]]:
        chosen = [self._totals[at] for at in _spread([each["learned"] for each in self._totals], _POINT_ROWS)]
        return [
            {"row": now["row"], "window": now["window"]}
            | {name: (now[name] - then[name]) / (now["learned"] - then["learned"]) for name in _SCORES}
            for then, now in pairwise([dict.fromkeys(chosen[0], 0), *chosen])
        ]
