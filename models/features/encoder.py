"""Reading rows as numbers, by columns and classes that no longer change."""

import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from ...core.jit.kernels import Array
from ...formats.values.cells import column_key, distinct, spelled, text_of
from ...formats.values.times import is_ambiguous, is_day_first
from .cells import class_key, code_of
from .columns import Feature, SourceColumn
from .given import FrameCells

SettledTask = Literal["classification", "regression"]

LONGEST_NAME = 256  # Characters, of a column or a class.

name_key = functools.lru_cache(maxsize=1 << 14)(column_key)


class Outputs(NamedTuple):
    classes: tuple[str, ...]
    task: SettledTask
    banding: int
    """How often the bands of a number, which are its classes, have moved."""


class Unsound(NamedTuple):
    """A cell that is not of its column's kind, and was read as missing."""

    row: int
    column: str
    reason: str
    ambiguous: bool
    """It is a date that could be read in two ways."""


def _unsound(row: int, column: SourceColumn, cell: Any) -> Unsound:
    ambiguous = column.kind == "time" and is_ambiguous(text_of(cell) or "")
    return Unsound(row, column.name, column.why_unsound(cell), ambiguous)


class Encoder:
    """It never changes, so threads may share it. A pipeline makes another when its columns or classes change."""

    def __init__(
        self,
        columns: Iterable[SourceColumn] = (),
        classes: Iterable[str] = (),
        task: SettledTask = "classification",
        banding: int = 0,
    ) -> None:
        self.columns, self.classes, self.task = tuple(columns), tuple(classes), task
        self.outputs = Outputs(self.classes, task, banding)
        self.by_name = {column.name: column for column in self.columns}

    def saved(self) -> dict[str, Any]:
        return {"columns": self.columns, **self.outputs._asdict()}

    @classmethod
    def restore(cls, saved: Mapping[str, Any]) -> Self:
        return cls(
            msgspec.convert(saved["columns"], list[SourceColumn]),
            saved["classes"],
            saved["task"],
            saved.get("banding", 0),
        )

    @functools.cached_property
    def features(self) -> list[Feature]:
        return [feature for column in self.columns for feature in column.features()]

    @functools.cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @functools.cached_property
    def sources(self) -> Array:
        """Each feature's index in `columns`."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    @functools.cached_property
    def starts(self) -> Array:
        """Each column's first feature, which is missing just when the column is."""
        return np.searchsorted(self.sources, np.arange(len(self.columns)))

    @functools.cached_property
    def nominal(self) -> Array:
        """Whether each feature holds the codes of categories."""
        return np.array([column.kind == "category" for column in self.columns], bool)[self.sources]

    def places(self, old: "Encoder") -> tuple[Array, Array]:
        """Where the old encoder has each of this one's features, and each of its classes. -1 is nowhere."""
        if old.columns == self.columns:
            features = np.arange(len(self.sources))
        else:
            known = {feature: index for index, feature in enumerate(old.features)}
            features = np.array([known.get(feature, -1) for feature in self.features], np.intp)
        if old.classes == self.classes[: len(old.classes)]:
            return features, np.where((classes := np.arange(len(self.classes))) < len(old.classes), classes, -1)
        return features, np.array([old.class_index(text) for text in self.classes], np.intp)

    def class_index(self, text: str | None) -> int:
        """Of a text from `text_of`, in any letter case; -1 if it is no class."""
        if text is None:
            return -1
        return self._classes.get(text, self._classes_by_key.get(class_key(text), -1))

    def read_labels(self, labels: pl.Series) -> Array:
        """Each label's class, or -1."""
        cells, indices = distinct(labels)
        return np.array([self.class_index(text_of(cell)) for cell in cells], np.int32)[indices]

    def read(self, frame: pl.DataFrame) -> tuple[Array, list[Unsound]]:
        """`values[row, feature]`, in which NaN and infinities are missing values."""
        if aliases := self._aliases(frame.columns):
            columns = frame.to_dict()
            for other, name in aliases.items():  # A batch of messages may have both spellings, each in some rows.
                found = columns.pop(other)
                columns[name] = spelled(columns[name]).fill_null(spelled(found)) if name in columns else found
            frame = pl.DataFrame(columns)
        cells, unsound = FrameCells(frame), []
        for column in self.columns:
            if column.name in cells.names and len(cells.misfits(column)):
                if column.kind == "time" and column.day_first is None:
                    cells.read_as(column, replace(column, day_first=is_day_first(frame.get_column(column.name))))
                rows = cells.misfits(column)
                found_cells, indices = distinct(frame.get_column(column.name).gather(rows))
                causes = [_unsound(0, column, cell)[1:] for cell in found_cells]
                unsound += [Unsound(row, *causes[index]) for row, index in zip(rows.tolist(), indices, strict=True)]
        return self.arrange(cells, 0, len(frame)), sorted(unsound)

    def arrange(self, cells: FrameCells, start: int, stop: int) -> Array:
        """The values of some rows, whose names are taken as they are."""
        # Columns that lie a power of two apart in memory would compete for the same few places in the cache.
        values = np.empty((len(self.sources), (stop - start + 7 & -8) | 8))[:, : stop - start]
        for column, place in zip(self.columns, self._places, strict=True):
            values[place] = cells.values(column, start, stop) if column.name in cells.names else np.nan
        return values.T

    def read_row(self, row: Mapping[str, Any], exact_names: bool = False) -> tuple[list[float], list[Unsound]]:
        """As `read`, for one flat row."""
        if not exact_names and not row.keys() <= self.by_name.keys() and (aliases := self._aliases(row)):
            row = dict(row)
            for other, name in aliases.items():
                row[name] = row[other] if row.get(name) is None else row[name]
        values: list[float] = []
        unsound = []
        for name, kind, column in self._plan:
            cell = row.get(name)
            if kind == "number" and (type(cell) is float or (type(cell) is int and cell.bit_length() < 64)):
                values.append(float(cell))
            elif kind == "category" and type(cell) is str:
                values.append(code_of(cell))
            elif cell is None:
                values += (math.nan,) * column.width
            elif (read := column.read_cell(cell)) is not None:
                values += read
            else:
                values += (math.nan,) * column.width
                unsound.append(_unsound(0, column, cell))
        return values, unsound

    def usual_reader(self, keys: Sequence[Hashable]) -> Callable[[Mapping[Any, Any]], Sequence[Any]]:
        """A quick way to the values of a row with these keys, one a column. Its caller checks that they are numbers.

        It raises `KeyError` if a key is absent, or if any column takes more than that to read.
        """
        if not all(column.kind in ("number", "category") for column in self.columns):
            return operator.itemgetter(object())
        pick: Callable[[Mapping[Any, Any]], Sequence[Any]] = (
            operator.itemgetter(*keys) if len(keys) > 1 else lambda row: [row[key] for key in keys]
        )
        places = np.flatnonzero(self.nominal).tolist()

        def coded(row: Mapping[Any, Any]) -> list[Any]:
            cells = list(pick(row))
            for place in places:
                cells[place] = code_of(cells[place])
            return cells

        return coded if places else pick

    @functools.cached_property
    def _plan(self) -> list[tuple[str, str, SourceColumn]]:
        return [(column.name, column.kind, column) for column in self.columns]

    @functools.cached_property
    def _places(self) -> Sequence[int | slice]:
        spans = zip(self.starts.tolist(), (column.width for column in self.columns), strict=True)
        return [start if width == 1 else slice(start, start + width) for start, width in spans]

    @functools.cached_property
    def _classes(self) -> dict[str, int]:
        return {text: index for index, text in enumerate(self.classes)}

    @functools.cached_property
    def _classes_by_key(self) -> dict[str, int]:
        return {class_key(text): index for text, index in reversed(self._classes.items())}

    @functools.cached_property
    def _names_by_key(self) -> dict[str, str]:
        counts = Counter(map(name_key, self.by_name))
        return {name_key(name): name for name in self.by_name if counts[name_key(name)] == 1}

    def _aliases(self, names: Iterable[str]) -> dict[str, str]:
        """The known column for each name that differs from just one in letter case or spacing."""
        others = sorted(name for name in names if name not in self.by_name and len(name) <= LONGEST_NAME)
        return {other: name for other in others if (name := self._names_by_key.get(name_key(other)))}
