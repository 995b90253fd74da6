"""The served answers that say how a model is doing now."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.packing import pack, unpack
from .answers import Answers, joined
from .served import served_figures

RECENT_ROWS = 10_000
_RARE_ROWS = 200  # More rows are kept, up to the next limit, until so many are outside the commonest class.
_MOST_ROWS = 50_000
_MOST_CELLS = 1_000_000
_BLOCK_ROWS = 1000  # The unit of saving and of forgetting.
_FEWEST_AFTER_A_BREAK = 200
_BREAK = 0.6  # Of the constant's loss.
_PART = "answers:"


class RecentAnswers:
    """The last 10,000 or so, or only those since the model's quality broke or mended, which an average would hide."""

    def __init__(self, saved: Mapping[str, bytes] | None = None) -> None:
        numbers = sorted(int(name.removeprefix(_PART)) for name in saved or () if name.startswith(_PART))
        self._blocks = {n: Answers(*unpack((saved or {})[f"{_PART}{n}"], "the served answers")) for n in numbers}
        self._last = max(numbers, default=0)
        self._saved, self._changed = set(numbers), set[int]()
        self._added: list[Answers] = []
        self._figures: dict[str, Any] | None = None

    def add(self, answers: Answers) -> None:
        if answers.rows:
            if any(bool(old.classes) != bool(answers.classes) for old in [*self._blocks.values(), *self._added[:1]]):
                self.clear()  # The job's task has changed.
            self._added.append(answers)
            self._figures = None
            if sum(block.rows for block in self._added) > _MOST_ROWS:
                self._settle()

    def clear(self) -> None:
        self._blocks, self._added, self._figures = {}, [], None

    def figures(self) -> dict[str, Any] | None:
        self._settle()
        if self._figures is None and self._blocks:
            answers = joined(list(self._blocks.values()))
            self._figures = served_figures([answers.take(slice(_last_break(answers), None))])
        return self._figures

    def changes(self) -> dict[str, bytes | None]:
        self._settle()
        kept = set(self._blocks)
        gone, changed = self._saved - kept, self._changed & kept
        self._saved, self._changed = kept, set()
        return {f"{_PART}{n}": None for n in gone} | {f"{_PART}{n}": pack(self._blocks[n]) for n in changed}

    def _settle(self) -> None:
        """Cut the added answers into blocks, and forget the blocks that are no longer needed."""
        if not self._added:
            return
        unfinished = [self._blocks.pop(self._last)] if self._last in self._blocks else []
        added, self._added = joined(unfinished + self._added).take(slice(-_MOST_ROWS, None)), []
        for self._last, start in enumerate(range(0, added.rows, _BLOCK_ROWS), self._last):  # noqa: B020
            self._blocks[self._last] = added.take(np.arange(start, min(start + _BLOCK_ROWS, added.rows))).pruned()
            self._changed.add(self._last)
        rows = rare = cells = 0
        for number, block in reversed(list(self._blocks.items())):
            if (rows >= RECENT_ROWS and rare >= _RARE_ROWS) or rows >= _MOST_ROWS or cells >= _MOST_CELLS:
                del self._blocks[number]
                continue
            rows, cells = rows + block.rows, cells + block.said.size
            rare += block.rows - (int(np.bincount(block.truth).max()) if block.classes else 0)


def _last_break(answers: Answers) -> int:
    """The row from which the model's lead over the constant is grossly different, or 0."""
    constant = answers.constant_losses()
    excess = answers.losses() - constant
    before = np.arange(_FEWEST_AFTER_A_BREAK, answers.rows - _FEWEST_AFTER_A_BREAK)
    if not len(before):
        return 0
    after, sums = answers.rows - before, excess.cumsum()[before - 1]
    shifts = abs((excess.sum() - sums) / after - sums / before)
    evidence = shifts / np.sqrt(1 / before + 1 / after)
    best = evidence.argmax()
    gross = evidence[best] > 8 * excess.std() and shifts[best] > _BREAK * max(constant.mean(), excess.std() / 2)
    return int(before[best]) if gross else 0
