"""Turning rows into numbers. Columns, their types and the classes follow from the order of the rows alone."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ...formats.values.cells import column_key, spelled
from ..settings import LearnerSettings
from .cells import PLAIN_NUMBERS, code_of, distinct, number_of, numbers, text_of

Rejected = list[tuple[int, str]]
Limit = Callable[[int, int], str | None]  # Why so many columns and classes are too many, if they are.

NO_LABEL = "the label is missing"
_NAMED_CATEGORIES = 1000  # Per column. Names only serve explanations; any number of categories is learned.
_LONGEST_NAME = 80
_MANY_COLUMNS, _MANY_ROWS = 32, 2000

_key = functools.lru_cache(maxsize=1 << 15)(column_key)


def _among(name: str, listed: Sequence[str]) -> bool:
    """Settings name columns whatever their letter case and spacing."""
    return bool(listed) and _key(name) in _keys(tuple(listed))


@functools.lru_cache(maxsize=64)
def _keys(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(_key, names))


class Addition(NamedTuple):
    """From this row on, there are so many columns and classes."""

    row: int
    columns: int
    classes: int


def _not_a_number(name: str, cell: Any) -> str:
    remedy = "mark it nominal if it has categories, or numeric to take text as missing"
    return f"column {name!r} is numeric but holds {str(cell)[:_LONGEST_NAME]!r}; {remedy}"


class _Cells:
    """The wanted columns of a frame as numbers. In the lenient ones, text is missing."""

    def __init__(self, frame: pl.DataFrame, wanted: Callable[[str], bool], lenient: Sequence[str]) -> None:
        self.frame = frame
        self.values: dict[str, Array] = {}
        self.words: dict[str, Array] = {}  # The rows in which a column holds text.
        # Taking a frame whole copies it, at a high fixed cost and a low one for each column.
        if (
            frame.width > _MANY_COLUMNS
            and len(frame) < _MANY_ROWS
            and all(isinstance(dtype, PLAIN_NUMBERS) for dtype in frame.dtypes)
        ):
            self.values = {
                name: cells for name, cells in zip(frame.columns, frame.to_numpy().T, strict=True) if wanted(name)
            }
            return
        for name, column in zip(frame.columns, frame.get_columns(), strict=True):
            if wanted(name):
                self.values[name], words = numbers(column)
                if len(words) and not _among(name, lenient):
                    self.words[name] = words

    def refuse_words(self, names: Iterable[str], reasons: dict[int, str]) -> None:
        for name in sorted(self.words.keys() & names):
            rows = self.words[name]
            for row, cell in zip(rows.tolist(), self.frame.get_column(name).gather(rows).to_list(), strict=True):
                reasons.setdefault(row, _not_a_number(name, cell))


@dataclass
class Schema:
    names: list[str] = field(default_factory=list)
    nominal: list[bool] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    categories: dict[str, dict[int, str]] = field(default_factory=dict)  # column: code: text
    lenient: list[str] = field(default_factory=list)  # The columns marked numeric, in which text is missing.

    def __post_init__(self) -> None:
        self.columns = {name: column for column, name in enumerate(self.names)}
        self.numeric = {name for name, nominal in zip(self.names, self.nominal, strict=True) if not nominal}
        self.class_indices = {text: index for index, text in enumerate(self.classes)}
        self._by_key: dict[str, str] | None = None

    def read(self, frame: pl.DataFrame) -> tuple[Array, Rejected]:
        """The known columns as `values[row, column]`. A rejected row keeps its place."""
        if aliases := self.aliases(frame.columns):
            columns = frame.to_dict()
            for other, name in aliases.items():  # A batch of messages may have both spellings, each in some rows.
                found = columns.pop(other)
                columns[name] = spelled(columns[name]).fill_null(spelled(found)) if name in columns else found
            frame = pl.DataFrame(columns)
        cells, reasons = _Cells(frame, self.numeric.__contains__, self.lenient), dict[int, str]()
        cells.refuse_words(self.numeric, reasons)
        return self._arrange(cells.values, frame, naming=False), sorted(reasons.items())

    def read_row(self, row: Mapping[str, Any]) -> list[float]:
        """The known columns of one row."""
        if aliases := self.aliases(row):
            row = dict(row)
            for other, name in aliases.items():
                row[name] = row[other] if row.get(name) is None else row[name]
        return self._values(row)

    def aliases(self, names: Iterable[str]) -> dict[str, str]:
        """The known column for each name that differs from just one in letter case or spacing. For predicting."""
        if not (others := set(names).difference(self.columns)):
            return {}
        if self._by_key is None:
            counts = Counter(map(_key, self.names))
            self._by_key = {_key(name): name for name in self.names if counts[_key(name)] == 1}
        return {other: name for other in sorted(others, key=str) if (name := self._by_key.get(_key(str(other))))}

    def read_labels(self, labels: pl.Series) -> Array:
        """Each label's class, or -1."""
        cells, indices = distinct(labels)
        return np.array([self.class_indices.get(text_of(cell) or "", -1) for cell in cells], np.int32)[indices]

    def learn(
        self, frame: pl.DataFrame, labels: pl.Series, settings: LearnerSettings, limit: Limit
    ) -> tuple[Array, Array, list[Addition], Rejected]:
        """The values and classes of the usable rows, whose new columns and classes are added."""
        cells = _Cells(
            frame, lambda name: name not in self.categories and not _among(name, settings.ignore), self.lenient
        )
        label_cells, label_indices = distinct(labels)
        texts = [text_of(cell) for cell in label_cells]
        reasons: dict[int, str] = {}
        if None in texts:
            unlabelled = np.array([text is None for text in texts])[label_indices]
            reasons = dict.fromkeys(np.flatnonzero(unlabelled).tolist(), NO_LABEL)
        cells.refuse_words(self.numeric, reasons)
        known = len(self.names)
        additions = self._discover(cells, texts, label_indices, reasons, settings, limit)
        frame = self._without_early_placeholders(frame, known, additions)
        values = cells.values
        if reasons:
            kept = np.delete(np.arange(len(frame)), list(reasons))
            frame, label_indices = frame[kept], label_indices[kept]
            values = {name: column[kept] for name, column in values.items()}
            additions = [each._replace(row=int(np.searchsorted(kept, each.row))) for each in additions]
        classes = np.array([self.class_indices.get(text or "", -1) for text in texts], np.int32).take(label_indices)
        return self._arrange(values, frame, naming=True), classes, additions, sorted(reasons.items())

    def learn_row(
        self, row: Mapping[str, Any], label: Any, settings: LearnerSettings, limit: Limit
    ) -> tuple[list[float], int]:
        """As `learn`, but an unusable row raises."""
        text = text_of(label)
        if text is None:
            raise DriftmillError(NO_LABEL)
        values, new = self._values(row), {}
        for name in sorted(row.keys() - self.columns.keys()):
            cell = None if _among(name, settings.ignore) else text_of(row[name])
            number = math.nan if cell is None else number_of(cell)
            if not self.is_lenient(name) if number is None else not math.isnan(number):
                new[name] = number is None or _among(name, settings.nominal)
                values.append(self._value(name, row[name], new[name]))
        if new or text not in self.class_indices:
            if reason := limit(len(values), len(self.classes) + (text not in self.class_indices)):
                raise DriftmillError(reason)
            self._add(new, text)
        for name in self.categories:
            self.name_category(name, row.get(name), values[self.columns[name]])
        return values, self.class_indices[text]

    def name_category(self, name: str, cell: Any, code: float) -> None:
        names = self.categories[name]
        if code not in names and len(names) < _NAMED_CATEGORIES and not math.isnan(code):
            names[int(code)] = str(text_of(cell))[:_LONGEST_NAME]

    def is_lenient(self, name: str) -> bool:
        return _among(name, self.lenient)

    def doubt(self, settings: LearnerSettings) -> str | None:
        """Names a column that a first stray text may have made nominal: nine in ten of its categories are numbers."""
        for name, named in self.categories.items():
            texts = list(named.values())
            if _among(name, settings.nominal) or 10 * sum(text[-1].isdigit() for text in texts) <= 9 * len(texts):
                continue  # Most columns are settled without reading them.
            if np.isfinite(numbers(pl.Series(texts))[0]).mean() > 0.9:
                return f"column {name!r} holds mostly numbers but starts with {texts[0]!r}"
        return None

    def extent(self) -> list[int]:
        """How much is known, for `cut_back`."""
        return [len(self.names), len(self.classes), *map(len, self.categories.values())]

    def cut_back(self, extent: Sequence[int]) -> None:
        """Forget what was added since `extent` was taken."""
        columns, classes, *named = extent
        del self.names[columns:], self.nominal[columns:], self.classes[classes:]
        kept = zip(self.categories.items(), named, strict=False)
        self.categories = {name: dict(itertools.islice(texts.items(), count)) for (name, texts), count in kept}
        self.__post_init__()

    def _add(self, columns: Mapping[str, bool], label: str) -> None:
        for name, nominal in columns.items():
            self._by_key = None
            self.columns[name] = len(self.names)
            self.names.append(name)
            self.nominal.append(nominal)
            if nominal:
                self.categories[name] = {}
            else:
                self.numeric.add(name)
        if self.class_indices.setdefault(label, len(self.classes)) == len(self.classes):
            self.classes.append(label)

    def _discover(
        self,
        cells: _Cells,
        texts: Sequence[str | None],
        label_indices: Array,
        reasons: dict[int, str],
        settings: LearnerSettings,
        limit: Limit,
    ) -> list[Addition]:
        """Visit, in order, the rows that bring a new column or class."""
        unknown = sorted(cells.values.keys() - self.columns.keys())
        new_class = np.array([text not in self.class_indices and text is not None for text in texts], bool)
        if not unknown and not new_class.any():
            return []
        present = np.empty((len(unknown), len(label_indices)), bool)
        for position, name in enumerate(unknown):
            np.equal(cells.values[name], cells.values[name], out=present[position])  # Only NaN differs from itself.
            if name in cells.words:
                present[position, cells.words[name]] = True
        additions: list[Addition] = []
        novel = present.any(axis=0) | new_class.take(label_indices)
        row = -1
        while row + 1 < len(novel) and novel[row := row + 1 + int(novel[row + 1 :].argmax())]:
            if row in reasons:
                continue
            text, brings_class = texts[label_indices[row]], bool(new_class[label_indices[row]])
            brought = present[:, row].copy()
            if reason := limit(len(self.names) + int(np.count_nonzero(brought)), len(self.classes) + brings_class):
                reasons[row] = reason
                continue
            columns = itertools.compress(unknown, brought)
            kinds = {name: math.isnan(cells.values[name][row]) or _among(name, settings.nominal) for name in columns}
            self._add(kinds, str(text))
            additions.append(Addition(row, len(self.names), len(self.classes)))
            cells.refuse_words([name for name, nominal in kinds.items() if not nominal], reasons)
            if kinds:
                unknown, present = list(itertools.compress(unknown, ~brought)), present[~brought]
            new_class[[other == text for other in texts]] = False
            if not unknown and not new_class.any():
                break
            novel = present.any(axis=0) | new_class.take(label_indices)
        return additions

    def _without_early_placeholders(self, frame: pl.DataFrame, known: int, additions: list[Addition]) -> pl.DataFrame:
        """Before the row that makes a column nominal, its placeholders are missing values and no categories."""
        for row, columns, _ in additions:
            late = [name for name in self.names[known:columns] if row and name in self.categories]
            frame = frame.with_columns(frame[name].clear(row).append(frame[name][row:]) for name in late)
            known = columns
        return frame

    def _arrange(self, numeric: Mapping[str, Array], frame: pl.DataFrame, naming: bool) -> Array:
        # Columns that lie a power of two apart in memory would compete for the same few places in the cache.
        values = np.empty((len(self.names), (len(frame) + 7 & -8) | 8))[:, : len(frame)]
        in_frame = set(frame.columns) if self.categories else ()
        for column, name in enumerate(self.names):
            if name in self.numeric:
                values[column] = numeric.get(name, np.nan)
            elif name in in_frame:
                found, indices = distinct(frame.get_column(name))
                codes = list(map(code_of, found))
                values[column] = np.array(codes).take(indices)
                if naming and len(self.categories[name]) < _NAMED_CATEGORIES:
                    for cell, code in zip(found, codes, strict=True):
                        self.name_category(name, cell, code)
            else:
                values[column] = np.nan
        return values.T

    def _values(self, row: Mapping[str, Any]) -> list[float]:
        return [
            self._value(name, row.get(name), nominal) for name, nominal in zip(self.names, self.nominal, strict=True)
        ]

    def _value(self, name: str, cell: Any, nominal: bool) -> float:
        if nominal:
            return code_of(text_of(cell) if isinstance(cell, list | dict) else cell)
        if isinstance(cell, float):
            return cell
        text = text_of(cell)
        number = math.nan if text is None else number_of(text)
        if number is None and not self.is_lenient(name):
            raise DriftmillError(_not_a_number(name, cell))
        return math.nan if number is None else number
