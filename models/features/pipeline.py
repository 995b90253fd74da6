"""From raw rows to numbers, while learning. The same rows give the same result, however they are batched."""

import functools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ...core.packing import pack, unpack
from ...formats.values.cells import as_text, text_of
from ..settings import LearnerSettings
from .cells import NO_ROWS, amount_of, code_of, numbers
from .columns import SourceColumn
from .discovery import ColumnFinder, ColumnRecord, Limit
from .encoder import Encoder, Outputs, Unsound
from .given import FrameCells, RowCells, is_filled
from .target import NO_LABEL, UNEARNED, ClassRecord, LabelCells, Target, number_label

Rejected = list[tuple[int, str]]

_NAMED_CATEGORIES = 1000  # Per column. Names only serve explanations; any number of categories is learned.
_LONGEST_NAME = 80
_HEAVIEST = 1e30
_DOUBTS = 10


@dataclass(slots=True)
class Encoded:
    """Consecutive rows that one encoder has read."""

    encoder: Encoder
    values: Array  # [row, feature]
    labels: Array  # Each row's class; for a number, its band.
    targets: Array | None = None  # The numbers.
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.labels)


def refuse(rejected: Rejected) -> None:
    for row, reason in rejected:
        if reason != UNEARNED:
            raise DriftmillError(f"row {row} (counting from 0): {reason}")


def with_gaps(answers: Array, rejected: Rejected, filler: float) -> Array:
    """Answers for the usable rows, spread out to all rows."""
    return (
        np.insert(answers, [row - earlier for earlier, (row, _) in enumerate(rejected)], filler)
        if rejected
        else answers
    )


def unreadable(unsound: list[Unsound]) -> Rejected:
    """The rows not to answer. An unsound cell counts as missing, unless it is a date with two readings."""
    return list({each.row: each.reason for each in unsound if each.ambiguous}.items())


def _bad_weight(cell: Any) -> str:
    return f"the weight must be a number from 0 to {_HEAVIEST:g}, not {str(cell)[:_LONGEST_NAME]!r}"


class Pipeline:
    def __init__(self, settings: LearnerSettings, limit: Limit) -> None:
        self._finder, self._target = ColumnFinder(settings, limit), Target(settings.task, functools.partial(limit, 1))
        self._limit = limit
        self.encoder = Encoder((), *self._target.outputs)
        self.category_names: dict[str, dict[int, str]] = {}  # column: code: text
        self._unsound: dict[str, tuple[int, int, str]] = {}  # column: such cells, the last one's row, and why
        self._saved_names = b""
        self.passed: list[str] = []
        """The labels of full rows that a caller has read by itself, up to `calm` of them. See `settle`."""
        self.calm = 0

    def learn(
        self, frame: pl.DataFrame, labels: pl.Series, weights: Any = None, strict: bool = False
    ) -> tuple[list[Encoded], Rejected]:
        """The usable rows, and the index of each other row with the reason.

        If `strict`, an unusable row raises and nothing is learned.
        """
        if frame.width and len(frame) != len(labels):
            raise DriftmillError(f"there are {len(frame):,} rows but {len(labels):,} labels")
        self.settle()
        frame, given = frame if frame.width else pl.DataFrame(height=len(labels)), LabelCells(labels)
        reasons = dict.fromkeys(given.missing().tolist(), NO_LABEL) | self._too_wide(frame)
        if weights is not None:
            cells = weights if isinstance(weights, pl.Series) else pl.Series(weights, strict=False)
            if len(cells) != len(labels):
                raise DriftmillError(f"there are {len(labels):,} rows but {len(cells):,} weights")
            weights = numbers(cells)[0].astype(np.float64)
            for row in np.flatnonzero(~((weights >= 0) & (weights <= _HEAVIEST))).tolist():
                reasons.setdefault(row, _bad_weight(cells[row]))
        kept = np.delete(np.arange(len(labels)), list(reasons)) if reasons else None
        given = given if kept is None else LabelCells(labels.gather(kept))

        classes, refused = np.empty(len(given.cells), np.int32), dict[int, str]()
        target, before = self._target, self._target.saved() if strict else None
        stretches = {0: target.outputs}
        for row in target.learn(given, classes, refused):
            stretches[row] = target.outputs
        reasons |= {row if kept is None else int(kept[row]): reason for row, reason in refused.items()}
        rejected = sorted(reasons.items())
        if strict and any(reason != UNEARNED for _, reason in rejected):
            target.adopt(before)
            refuse(rejected)

        targets = given.numbers if any(each.task == "regression" for each in stretches.values()) else None
        if reasons:
            usable = classes >= 0
            stretches = {int(usable[:row].sum()): stretch for row, stretch in stretches.items()}
            kept = np.flatnonzero(usable) if kept is None else kept[usable]
            frame, classes = frame[kept] if frame.width else pl.DataFrame(height=len(kept)), classes[usable]
            targets, weights = (
                targets if targets is None else targets[usable],
                weights if weights is None else weights[kept],
            )
        cells_given, parts = FrameCells(frame), []
        for (start, outputs), stop in zip(stretches.items(), [*list(stretches)[1:], len(classes)], strict=True):
            if start == stop:
                continue
            columns = {start: self._finder.columns()}
            base = self._finder.rows - start
            columns |= {
                row: self._finder.columns() for row in self._finder.scan(cells_given, start, stop, len(outputs.classes))
            }
            for (first, found), last in zip(columns.items(), [*list(columns)[1:], stop], strict=True):
                self._follow(found, outputs)
                part = Encoded(self.encoder, self._read(cells_given, first, last, base), classes[first:last])
                part.targets = targets[first:last] if targets is not None and outputs.task == "regression" else None
                part.weights = None if weights is None else weights[first:last]
                parts.append(part)
        return parts, rejected

    def learn_row(self, row: Mapping[str, Any], label: Any, weight: Any = 1.0) -> tuple[list[float], int, float] | None:
        """As `learn`, for one flat row: its values, its class and, in regression, its number.

        An unusable row raises, and one whose class is not earned yet gives None.
        """
        self.settle()
        finder, target, text = self._finder, self._target, text_of(label)
        if text is None:
            raise DriftmillError(NO_LABEL)
        if self._limit(len(row), 2):
            filled = sum(is_filled(cell) for name, cell in row.items() if finder.wants(name))
            if reason := self._limit(filled, 2):
                raise DriftmillError(reason)
        checked_weight(weight)
        index, reason = target.learn_one(text)
        if reason == UNEARNED:
            return None
        if reason:
            raise DriftmillError(reason)
        values, unsound = self.encoder.read_row(row, exact_names=True)
        if unsound or target.outputs != self.encoder.outputs or not finder.glance(row):
            if (
                list(finder.scan(RowCells(row), 0, 1, len(target.outputs.classes)))
                or target.outputs != self.encoder.outputs
            ):
                self._follow(finder.columns(), target.outputs)
                values, unsound = self.encoder.read_row(row, exact_names=True)
            for each in unsound:
                self._note_unsound(each.column, 1, finder.rows - 1, each.reason)
        for name, place in self.categories:
            if values[place] not in self.category_names[name]:
                self.name_category(name, row.get(name), values[place])
        return values, index, number_label(text) if target.task == "regression" else math.nan

    def settle(self) -> None:
        """Count the rows in `passed`."""
        if self.passed:
            self._finder.pass_full_rows(len(self.passed))
            self._target.pass_known(Counter(self.passed))
            self.passed.clear()
        self.calm = 0

    def look_ahead(self) -> None:
        """Say in `calm` how many rows may be passed: rows with a value that fits in each column, and no other."""
        self.settle()
        if self._target.outputs == self.encoder.outputs:
            self.calm = min(self._finder.calm_rows(), self._target.calm_rows())

    def knows_label(self, text: str) -> bool:
        return self._target.knows(text)

    def name_category(self, name: str, cell: Any, code: float) -> None:
        names = self.category_names[name]
        if len(names) < _NAMED_CATEGORIES and code not in names and not math.isnan(code):
            names[int(code)] = str(text_of(cell))[:_LONGEST_NAME]

    def doubts(self, recent_rows: float = math.inf) -> list[str]:
        """What was left out of the last so many rows, for a person to read."""
        since = self._finder.rows + len(self.passed) - recent_rows
        doubts = [
            f"{reason}; {cells:,} such {'cell was' if cells == 1 else 'cells were'} read as missing"
            for cells, row, reason in sorted(self._unsound.values(), reverse=True)
            if row >= since
        ]
        if self._finder.crowded and self._finder.crowded[0] >= since:
            doubts.insert(0, f"some columns are left out: {self._finder.crowded[1]}")
        return doubts[:_DOUBTS]

    def unsettled_dates(self) -> str | None:
        """Why a column's dates cannot be read, if nothing has shown whether the day or the month comes first."""
        for name, (_, _, reason) in self._unsound.items():
            if self.encoder.by_name[name].day_first is None and "day_first" in reason:
                return reason
        return None

    def changes(self) -> dict[str, bytes | None]:
        """The parts of the checkpoint that changed since the last call; None deletes a part."""
        parts: dict[str, bytes | None] = dict(self.parts())
        if not self._saved_names:
            parts["schema"] = None
        if parts["categories"] == self._saved_names:
            del parts["categories"]
        self._saved_names = parts.get("categories") or self._saved_names
        return parts

    def parts(self) -> dict[str, bytes]:
        self.settle()
        state = {"columns": self._finder.saved(), "target": self._target.saved(), "encoder": self.encoder.saved()}
        return {"pipeline": pack(state | {"unsound": self._unsound}), "categories": pack(self.category_names)}

    @classmethod
    def restore(cls, settings: LearnerSettings, limit: Limit, parts: Mapping[str, bytes], support: Array) -> Self:
        """`support` is the rows of each class, which format 1 kept only in the tree."""
        pipeline = cls(settings, limit)
        if "pipeline" in parts:
            saved, names = (
                unpack(parts["pipeline"], "the saved pipeline"),
                unpack(parts["categories"], "the categories"),
            )
            pipeline._saved_names = parts["categories"]
        else:
            saved, names = _from_format_1(unpack(parts["schema"], "the saved schema"), support.tolist())
        pipeline._finder.adopt(saved["columns"])
        pipeline._target.adopt(saved["target"])
        pipeline._unsound = {name: tuple(noted) for name, noted in saved["unsound"].items()}
        pipeline.encoder, pipeline.category_names = Encoder.restore(saved["encoder"]), names
        return pipeline

    @functools.cached_property
    def categories(self) -> list[tuple[str, int]]:
        """Each column of categories, and its feature."""
        columns = zip(self.encoder.columns, self.encoder.starts.tolist(), strict=True)
        return [(column.name, place) for column, place in columns if column.kind == "category"]

    def _too_wide(self, frame: pl.DataFrame) -> dict[int, str]:
        if not self._limit(frame.width, 2):
            return {}
        filled = np.zeros(len(frame), np.int64)
        for column in frame:
            if self._finder.wants(column.name):
                plain = column.dtype.is_numeric()
                filled += ~np.isnan(numbers(column)[0]) if plain else as_text(column).is_not_null().to_numpy()
        return {row: reason for row, count in enumerate(filled.tolist()) if (reason := self._limit(count, 2))}

    def _follow(self, columns: list[SourceColumn], outputs: Outputs) -> None:
        old = self.encoder
        if (old.columns, old.outputs) == (tuple(columns), outputs):
            return
        new = self.encoder = Encoder(columns, *outputs)
        vars(self).pop("categories", None)
        self.category_names = {name: self.category_names.get(name, {}) for name, _ in self.categories}
        kept = [name for name in self._unsound if name in new.by_name]
        self._unsound = {name: self._unsound[name] for name in kept if new.by_name[name].kind == old.by_name[name].kind}

    def _read(self, cells: FrameCells, start: int, stop: int, base: int) -> Array:
        for column in self.encoder.columns:
            misfits = cells.misfits(column) if column.name in cells.names else NO_ROWS
            if len(misfits) and len(misfits := misfits[(misfits >= start) & (misfits < stop)]):
                row = int(misfits[-1])
                reason = column.why_unsound(next(cells.filled(column.name, row, stop))[1])
                self._note_unsound(column.name, len(misfits), base + row, reason)
        for name, _ in self.categories:
            if name in cells.names and len(named := self.category_names[name]) < _NAMED_CATEGORIES:
                for cell in cells.distinct(name, start, stop)[0].to_list():
                    if len(named) == _NAMED_CATEGORIES:
                        break
                    if (code := code_of(cell)) not in named:
                        self.name_category(name, cell, code)
        return self.encoder.arrange(cells, start, stop)

    def _note_unsound(self, name: str, cells: int, row: int, reason: str) -> None:
        if not self._finder.is_lenient(name):
            self._unsound[name] = (self._unsound.get(name, (0,))[0] + cells, row, reason)
            self._unsound = dict(sorted(self._unsound.items()))


def checked_weight(weight: Any) -> float:
    number = weight if type(weight) is float else amount_of(text_of(weight) or "")
    if number is None or not 0 <= number <= _HEAVIEST:
        raise DriftmillError(_bad_weight(weight))
    return number


def _from_format_1(schema: Mapping[str, Any], support: list[int]) -> tuple[dict[str, Any], dict[str, dict[int, str]]]:
    """Format 1 did not say when a column or class was last seen, so each counts as seen just now."""
    rows = sum(support)
    kinds = zip(schema["names"], schema["nominal"], strict=True)
    columns = [SourceColumn(name, "category" if nominal else "number") for name, nominal in kinds]
    records = [ColumnRecord(column, 0, rows, 0, founding=True) for column in columns]
    classes = [ClassRecord(text, {text: count}) for text, count in zip(schema["classes"], support, strict=False)]
    saved = {
        "columns": {"rows": rows, "records": records, "waiting": {}},
        "target": {"task": "classification", "deciding": None, "rows": rows, "records": classes},
        "encoder": Encoder(columns, schema["classes"]).saved(),
        "unsound": {},
    }
    return saved, schema["categories"]
