"""The latest labelled rows, and which of them make a fair trial for a model."""

from collections import deque
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from ...core.jit.kernels import Array
from ...formats.values.cells import as_text, spelled
from .answers import Answers, answers_of, joined

if TYPE_CHECKING:
    from ..serving.model import Model

FEWEST_ROWS = 100
RARE_ROWS = 10  # A trial that compares two models holds at least so many rows outside its commonest class.
_MOST_ROWS, _MOST_UNMERGED = 100_000, 64
_MOST_BYTES = 32 << 20  # Of the rows that are kept for a rare class's sake.


class Labelled(NamedTuple):
    table: pl.DataFrame
    labels: pl.Series
    weights: Array | None = None

    @property
    def rows(self) -> int:
        return len(self.labels)

    def slice(self, start: int, stop: int | None = None) -> "Labelled":
        rows = slice(start, stop)
        labels = self.labels[rows]
        table = self.table[rows] if self.table.width else pl.DataFrame(height=len(labels))
        return Labelled(table, labels, None if self.weights is None else self.weights[rows])

    def filter(self, keep: Array) -> "Labelled":
        labels = self.labels.filter(keep)
        table = self.table.filter(keep) if self.table.width else pl.DataFrame(height=len(labels))
        return Labelled(table, labels, None if self.weights is None else self.weights[keep])


def answers_to(model: "Model", batches: list[Labelled]) -> Answers:
    return joined([answers_of(model, *batch) for batch in batches])


class TrialRows:
    """Keeps `size` rows and some to spare, or more while a class is rare."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.seen = self.held = 0
        self.needed = size
        """How many rows a fair trial takes, by the share of the rare classes lately."""
        self._batches: deque[Labelled] = deque()
        self._surveyed = self._unmerged = 0

    def add(self, batch: Labelled) -> None:
        self._batches.append(batch)
        self.seen, self.held = self.seen + batch.rows, self.held + batch.rows
        if self.seen - self._surveyed >= max(self.needed, min(self._surveyed // 20, _MOST_ROWS)):
            self._survey()
        while self.held - self._batches[0].rows >= 2 * self.needed:
            self.held -= self._batches.popleft().rows
        self._unmerged = min(self._unmerged + 1, len(self._batches))
        if self._unmerged == _MOST_UNMERGED:  # A slow stream comes row by row, and each table takes kilobytes.
            self._batches += merged([self._batches.pop() for _ in range(self._unmerged)][::-1])
            self._unmerged = 0

    def _survey(self) -> None:
        self._surveyed, batches = self.seen, self.latest(2 * self.needed)
        uncommon = _uncommon(_labels(batches))
        affordable = _MOST_BYTES * batches[-1].rows // (2 * int(batches[-1].table.estimated_size()) + 1)
        wanted = 2 * RARE_ROWS * len(uncommon) // max(int(uncommon.sum()), 1)
        self.needed = max(self.size, min(wanted, 4 * self.needed, affordable, _MOST_ROWS))

    def fair(self, unseen: int, least: int) -> int | None:
        """How many of the last `unseen` rows to judge on, if they are enough to tell two models apart.

        Rows of one class favour whichever model has learned to say only that, so a long run of them does not count.
        """
        labels = _labels(self.latest(unseen))
        if not len(changes := np.flatnonzero(labels != labels[0])):
            return None
        if changes[0] > least // 10:
            labels = labels[changes[0] :]
        rare = np.flatnonzero(_uncommon(labels))
        if len(rare) < RARE_ROWS or len(labels) < least // 2:
            return None
        return min(len(labels), max(self.size, len(labels) - int(rare[-RARE_ROWS])))

    def latest(self, rows: int) -> list[Labelled]:
        batches, skip = [], max(self.held - rows, 0)
        for batch in self._batches:
            if skip < batch.rows:
                batches.append(batch.slice(skip) if skip else batch)
            skip = max(skip - batch.rows, 0)
        return merged(batches)


def merged(batches: list[Labelled]) -> list[Labelled]:
    """Neighbouring batches of one shape as one, since each costs a call."""
    return [_concatenate(list(group)) for _, group in groupby(batches, _shape)]


def _shape(batch: Labelled) -> object:
    return batch.table.columns, batch.table.dtypes, batch.labels.dtype, batch.weights is None


def _concatenate(batches: list[Labelled]) -> Labelled:
    tables, labels, weights = zip(*batches, strict=True)
    joined_labels = pl.concat(labels, rechunk=True)
    table = pl.concat(tables, rechunk=True) if tables[0].width else pl.DataFrame(height=len(joined_labels))
    return Labelled(table, joined_labels, None if weights[0] is None else np.concatenate(weights))


def _labels(batches: list[Labelled]) -> Array:
    """A number for each row's label."""
    columns = [as_text(batch.labels) if batch.labels.dtype.is_float() else spelled(batch.labels) for batch in batches]
    return np.concatenate([column.hash().to_numpy() for column in columns])


def _uncommon(labels: Array) -> Array:
    values, counts = np.unique(labels, return_counts=True)
    uncommon: Array = labels != values[counts.argmax()]
    return uncommon
