"""What is to be predicted: classes, which are earned by recurring, or numbers."""

import bisect
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ...core.jit.kernels import Array
from ...formats.values.cells import distinct, number_of, text_of
from ..settings import Task
from .cells import ANY_UNIT, PLAIN_NUMBERS, amount_of, class_key, numbers
from .encoder import LONGEST_NAME, Outputs, SettledTask

NO_LABEL = "the label is missing"
UNEARNED = "its label is one of many new ones, and becomes a class only if it recurs"
BANDS = ("lowest quarter", "second quarter", "third quarter", "highest quarter")
"""The classes that the tree learns for a number, so that it can watch for drift."""

_DECIDING_LABELS = 1024
_MANY_NUMBERS, _SEVERAL_NUMBERS = 50, 20
_REVIEW_EVERY = 2048
_PROVEN = 4  # Rows of a class.
_FREE_CLASSES = 64  # With each so many unproven classes, a new one needs one more row.
_PATIENCE = 3000  # A class may stay away this many rows for each that it has had,
_LONGEST_PATIENCE = 1_000_000  # up to this.
_LONGEST_GAP = 4096
_MOST_SPELLINGS = 8
_SAMPLED, _SAMPLE_EVERY = 256, 16
_LARGEST = 1e100


def _task_of(counts: Mapping[str, int]) -> SettledTask:
    found = {text: number for text in counts if (number := number_of(text)) is not None and abs(number) < _LARGEST}
    rows, numeric = sum(counts.values()), sum(counts[text] for text in found)
    if not found or numeric < 0.9 * rows:
        return "classification"
    fractions = sum(counts[text] for text, number in found.items() if not number.is_integer())
    # Whole numbers that name classes recur soon, or follow one another.
    scattered = 2 * len(found) > numeric and max(found.values()) - min(found.values()) > 2 * len(found)
    many = len(found) > (_SEVERAL_NUMBERS if scattered else _MANY_NUMBERS)
    return "regression" if many or 10 * fractions >= numeric else "classification"


def infer_task(labels: pl.Series) -> SettledTask:
    """Regression if the labels are numbers with fractions, or many distinct ones."""
    labels = labels.drop_nulls()
    spread = labels.gather_every(len(labels) // _DECIDING_LABELS + 1)
    return _task_of(Counter(filter(None, map(text_of, spread.to_list()))))


def number_label(text: str) -> float:
    """NaN if the label is no usable number."""
    number = amount_of(text, ANY_UNIT)
    return number if number is not None and abs(number) < _LARGEST else math.nan


class LabelCells:
    """A batch's labels, read only in the way that the task needs."""

    def __init__(self, cells: pl.Series) -> None:
        self.cells = cells

    @functools.cached_property
    def texts(self) -> tuple[list[str], Array]:
        """The different texts, a missing one empty, and each row's index among them."""
        found, indices = distinct(self.cells)
        return [text_of(cell) or "" for cell in found], indices

    @functools.cached_property
    def numbers(self) -> Array:
        values = numbers(self.cells, ANY_UNIT)[0].astype(np.float64)
        return np.where(np.abs(values) < _LARGEST, values, np.nan)

    def missing(self) -> Array:
        if isinstance(self.cells.dtype, PLAIN_NUMBERS):
            return np.flatnonzero(np.isnan(self.cells.to_numpy()))
        texts, indices = self.texts
        return np.flatnonzero(np.array([not text for text in texts], bool)[indices] if "" in texts else [])


class ClassRecord(msgspec.Struct, gc=False):
    text: str
    spellings: dict[str, int]  # The rows of each.
    reviewed_rows: int = 0
    last: int = 0  # The last review by which it had new rows.

    @property
    def rows(self) -> int:
        return sum(self.spellings.values())


class _TargetState(msgspec.Struct):
    task: SettledTask
    deciding: dict[str, int] | None  # The first labels, until they have settled the task.
    rows: int = 0
    records: list[ClassRecord] = []
    waiting: dict[str, tuple[int, int]] = {}  # key: sightings and the last row
    edges: list[float] = []
    sample: list[float] = []
    banding: int = 0


class Target:
    def __init__(self, task: Task, limit: Callable[[int], str | None]) -> None:
        self._limit = limit
        self.adopt(_TargetState("classification", {}) if task == "auto" else _TargetState(task, None))

    def saved(self) -> Any:
        if self._state.deciding:  # Their order depends on the batches.
            self._state.deciding = dict(sorted(self._state.deciding.items()))
        return msgspec.to_builtins(self._state)

    def adopt(self, saved: Any) -> None:
        self._state = msgspec.convert(saved, _TargetState)
        self._index()

    @property
    def task(self) -> SettledTask:
        return self._state.task

    def calm_rows(self) -> int:
        """How many coming rows need no review."""
        rows = self._state.rows
        if rows.bit_count() <= 1 and rows < _REVIEW_EVERY:
            return 0
        return -rows % min(1 << rows.bit_length(), _REVIEW_EVERY)

    def knows(self, text: str) -> bool:
        return text in self._indices

    def pass_known(self, counts: Mapping[str, int]) -> None:
        """Take calm rows with spellings that are known."""
        state = self._state
        for text, count in counts.items():
            state.records[self._indices[text]].spellings[text] += count
            state.rows += count
        self._note(counts)

    def learn_one(self, text: str) -> tuple[int, str]:
        """The label's class, or -1 and the reason."""
        state = self._state
        if not self.calm_rows():
            self._review(text)
        self._note({text: 1})
        if state.task == "classification":
            return self._take_class(text)
        if math.isnan(number := number_label(text)):
            state.rows += 1
            return -1, _no_number(text)
        if state.rows < _SAMPLED or state.rows % _SAMPLE_EVERY == 0:
            state.sample = [*state.sample[1 - _SAMPLED :], number]
        state.rows += 1
        return bisect.bisect_left(state.edges, number), ""

    def learn(self, given: LabelCells, labels: Array, reasons: dict[int, str]) -> Iterator[int]:
        """As `learn_one`, into `labels` and `reasons`. Pauses at each row from which the classes are different."""
        state, start = self._state, 0
        while start < len(labels):
            before = self.outputs
            if not self.calm_rows():
                self._review("" if state.rows else text_of(given.cells[0]) or "")
            if self.outputs is not before:
                yield start
            step = min(1 << state.rows.bit_length(), _REVIEW_EVERY)
            stop = min(start + step - state.rows % step, len(labels))
            if state.task == "regression":
                self._take_numbers(given, start, stop, labels, reasons)
            else:
                yield from self._take_classes(given, start, stop, labels, reasons)
            start = stop

    def _index(self) -> None:
        records = self._state.records
        self._indices = {text: index for index, record in enumerate(records) for text in record.spellings}
        self._keys = {class_key(record.text): index for index, record in reversed([*enumerate(records)])}
        classes = BANDS if self.task == "regression" else tuple(record.text for record in records)
        self.outputs = Outputs(classes, self.task, self._state.banding)

    def _note(self, counts: Mapping[str, int]) -> None:
        if (deciding := self._state.deciding) is not None:
            for text, count in counts.items():
                deciding[text[:LONGEST_NAME]] = deciding.get(text[:LONGEST_NAME], 0) + count

    def _take_classes(
        self, given: LabelCells, start: int, stop: int, labels: Array, reasons: dict[int, str]
    ) -> Iterator[int]:
        texts, indices = given.texts[0], given.texts[1][start:stop]
        counts = np.bincount(indices)
        found = {index: texts[index] for index in counts.nonzero()[0].tolist()}
        if all(map(self.knows, found.values())):
            for index, text in found.items():
                self.pass_known({text: int(counts[index])})
                counts[index] = self._indices[text]
            labels[start:stop] = counts.take(indices)
            return
        for row, index in enumerate(indices.tolist(), start):
            before = self.outputs
            self._note({texts[index]: 1})
            labels[row], reason = self._take_class(texts[index])
            if reason:
                reasons[row] = reason
            elif self.outputs is not before:
                yield row

    def _take_numbers(self, given: LabelCells, start: int, stop: int, labels: Array, reasons: dict[int, str]) -> None:
        state, values = self._state, given.numbers[start:stop]
        if state.deciding is not None:
            self._note(Counter(text_of(cell) or "" for cell in given.cells[start:stop].to_list()))
        labels[start:stop] = np.searchsorted(state.edges, values)
        for row in (start + np.flatnonzero(np.isnan(values))).tolist():
            labels[row], reasons[row] = -1, _no_number(text_of(given.cells[row]) or "")
        sampled = values if state.rows < _SAMPLED else values[-state.rows % _SAMPLE_EVERY :: _SAMPLE_EVERY]
        state.sample = (state.sample + sampled[~np.isnan(sampled)].tolist())[-_SAMPLED:]
        state.rows += stop - start

    def _take_class(self, text: str) -> tuple[int, str]:
        state = self._state
        state.rows += 1
        if len(text) > LONGEST_NAME and not self.knows(text):
            return -1, f"the label is longer than the limit of {LONGEST_NAME} characters"
        index = self._indices.get(text, self._keys.get(class_key(text)))
        if index is None:
            return self._welcome(text)
        spellings = state.records[index].spellings
        if text not in spellings and len(spellings) >= _MOST_SPELLINGS:
            text = state.records[index].text
        spellings[text], self._indices[text] = spellings.get(text, 0) + 1, index
        return index, ""

    def _welcome(self, text: str) -> tuple[int, str]:
        state, key = self._state, class_key(text)
        sightings = state.waiting.get(key, (0, 0))[0] + 1
        state.waiting[key] = (sightings, state.rows)
        if len(state.records) >= _FREE_CLASSES:
            unproven = sum(record.rows < _PROVEN for record in state.records)
            if sightings <= min(unproven // _FREE_CLASSES, _PROVEN - 1):
                return -1, UNEARNED
        if reason := self._limit(len(state.records) + 1):
            lightest = min(state.records, key=lambda record: record.rows)
            if lightest.rows >= sightings:
                return -1, reason
            state.records.remove(lightest)
            self._index()
        del state.waiting[key]
        state.records.append(ClassRecord(text, {text: sightings}))
        index = self._indices[text] = self._keys[key] = len(self.outputs.classes)
        self.outputs = self.outputs._replace(classes=(*self.outputs.classes, text))
        return index, ""

    def _review(self, first_label: str) -> None:
        state = self._state
        if state.deciding is not None:
            task = _task_of(state.deciding or {first_label: 1})
            state.deciding = state.deciding if state.rows < _DECIDING_LABELS else None
            if task != state.task:
                state.task, state.records, state.waiting, state.edges, state.sample = task, [], {}, [], []
                self._index()
        if state.task == "regression":
            self._review_bands()
        else:
            self._review_classes()

    def _review_bands(self) -> None:
        """The bands stay while they share the numbers out, since the tree must learn them anew when they move."""
        state, sample = self._state, sorted(self._state.sample)
        if not sample:
            return

        def fullest(edges: list[float]) -> int:
            return int(np.bincount(np.searchsorted(edges, sample)).max())

        edges = [sample[(len(sample) - 1) * band // len(BANDS)] for band in range(1, len(BANDS))]
        if state.rows <= _SAMPLED:
            state.edges = edges
        elif fullest(state.edges) > fullest(edges) + len(sample) / len(BANDS):
            state.edges, state.banding = edges, state.banding + 1
            self._index()

    def _review_classes(self) -> None:
        state, gone, renamed = self._state, [], False
        for record in state.records:
            if (rows := record.rows) > record.reviewed_rows:
                record.reviewed_rows, record.last = rows, state.rows
            elif state.rows - record.last > min(_PATIENCE * rows, _LONGEST_PATIENCE):
                gone.append(record)
            if 2 * record.spellings[record.text] < rows:
                commonest = max(record.spellings, key=record.spellings.__getitem__)
                record.text, renamed = commonest, renamed or commonest != record.text
        # A rare class beside just one other is what is looked for.
        gone = sorted(gone, key=lambda record: record.rows)[: max(len(state.records) - 2, 0)]
        if gone or renamed:
            state.records = [record for record in state.records if record not in gone]
            self._index()
        if state.waiting:
            state.waiting = {key: seen for key, seen in state.waiting.items() if state.rows - seen[1] < _LONGEST_GAP}


def _no_number(text: str) -> str:
    return f"the label {text[:80]!r} is no number; set task to classification if the labels are classes"
