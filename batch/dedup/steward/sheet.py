"""The sheet of pairs that a steward answers with yes or no, and reading it back."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ....formats.values.cells import as_number, as_text, column_key
from .identity import content_columns, fingerprints

SIDES = ("left", "right")
MATCH, KEY, ROWS = "match", "pair_key", ("left_row", "right_row")
_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "t", "1", "match", "same"), True),
    **dict.fromkeys(("no", "n", "false", "f", "0", "different"), False),
    **dict.fromkeys(("", "unsure", "maybe", "skip")),
}


class PairAnswers(NamedTuple):
    pairs: Array
    same: Array
    not_found: int  # Answers about rows that have since changed or gone.

    def summary(self, entities: Array | None = None) -> dict[str, int]:
        """With each row's entity, it also counts the yeses that a no or a rule overruled."""
        counts = {"yes": int(self.same.sum()), "no": int((~self.same).sum()), "not_found": self.not_found}
        if entities is not None:
            counts["overruled"] = int(np.not_equal(*entities[self.pairs[self.same]].T).sum())
        return counts


def side_by_side(
    first: Mapping[str, Any], tables: Sequence[pl.DataFrame], pairs: Array, order: Sequence[tuple[int, str]]
) -> pl.DataFrame:
    """The `first` columns, and then the pairs' cells, for each side and column in `order`."""
    columns = dict(first)
    for side, name in order:
        header = f"{SIDES[side]}_{name}"
        while header in columns:
            header += "_"
        columns[header] = tables[side][name].gather(pairs[:, side])
    return pl.DataFrame(columns)


def review_sheet(
    tables: Sequence[pl.DataFrame], pairs: Array, verdicts: Mapping[str, Any], order: Sequence[tuple[int, str]]
) -> pl.DataFrame:
    left, right = (fingerprints(table[pairs[:, side]], content_columns(table)) for side, table in enumerate(tables))
    first = {"pair": np.arange(1, len(pairs) + 1), MATCH: pl.Series([None] * len(pairs), dtype=pl.String), **verdicts}
    sheet = side_by_side(first | dict(zip(ROWS, pairs.T, strict=True)), tables, pairs, order)
    return sheet.with_columns(pl.Series(KEY, list(map("-".join, zip(left, right, strict=True))), pl.String))


class _Finder:
    """Finds a row by its number or, if the table has changed since, by its fingerprint."""

    def __init__(self, table: pl.DataFrame) -> None:
        self._table, self._names = table, content_columns(table)

    @cached_property
    def _rows_of(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, key in enumerate(fingerprints(self._table, self._names)):
            rows[key].append(row)
        return rows

    def find(self, rows: Sequence[int | None], keys: Sequence[str]) -> list[list[int]]:
        """For each, the rows that it may mean."""
        inside = [row if row is not None and 0 <= row < self._table.height else None for row in rows]
        held = fingerprints(self._table[[row or 0 for row in inside]], self._names) if self._table.height else keys
        return [
            [row] if row is not None and key in ("", there) else self._rows_of.get(key, []) if key else []
            for row, key, there in zip(inside, keys, held, strict=True)
        ]


def has_answers(sheet: pl.DataFrame) -> bool:
    names = list(map(column_key, sheet.columns))
    return column_key(KEY) in names and MATCH in names and as_text(sheet.to_series(names.index(MATCH))).count() > 0


def _answered(sheet: pl.DataFrame, name: str) -> list[tuple[str, bool, list[int | None], list[str]]]:
    """For each answer: its place, the answer, its rows' numbers and their fingerprints."""
    columns = {column_key(column.name): column for column in sheet}
    match, key, *numbers = (columns.get(column_key(wanted)) for wanted in (MATCH, KEY, *ROWS))
    if match is None or (key is None and any(column is None for column in numbers)):
        raise DriftmillError(f"{name} needs the columns {MATCH}, {ROWS[0]} and {ROWS[1]}, as --review writes them")
    blank = pl.Series(dtype=pl.String).clear(sheet.height)
    keys = as_text(blank if key is None else key).fill_null("").str.to_lowercase()
    left, right = (as_number(blank if column is None else column) for column in numbers)
    answers = []
    for at, (text, both, *rows) in enumerate(zip(as_text(match).fill_null(""), keys, left, right, strict=True), 1):
        place, word = f"{name}, pair {at}", text.casefold().rstrip(".!")
        if word not in _ANSWERS:
            raise DriftmillError(f"{place}: {MATCH} must be yes, no or blank, not {text[:40]!r}")
        if (same := _ANSWERS[word]) is not None:
            whole = [int(row) if row is not None and row.is_integer() else None for row in rows]
            answers.append((place, same, whole, list(both.partition("-")[::2])))
    return answers


def read_answers(sheets: Mapping[str, pl.DataFrame], tables: Sequence[pl.DataFrame]) -> PairAnswers:
    """`sheets` are by name, and `tables` are the two sides or the one table. The last answer to a pair holds."""
    answers = [answer for name, sheet in sheets.items() for answer in _answered(sheet, name)]
    if not answers:
        return PairAnswers(np.zeros((0, 2), np.int32), np.zeros(0, np.bool_), 0)
    finders = list(map(_Finder, tables))
    places, verdicts, numbers, keys = zip(*answers, strict=True)
    sides = [finders[-side].find([rows[side] for rows in numbers], [both[side] for both in keys]) for side in range(2)]
    known, not_found = {}, 0
    for place, same, both, lefts, rights in zip(places, verdicts, keys, *sides, strict=True):
        pair = next(((a, b) for a in lefts for b in rights if len(tables) > 1 or a != b), None)
        if pair is not None:
            known[pair if len(tables) > 1 else (max(pair), min(pair))] = same
        elif all(both):
            not_found += 1
        else:
            raise DriftmillError(f"{place}: {ROWS[0]} and {ROWS[1]} must be two rows' numbers, counted from 0")
    if not known:
        raise DriftmillError(f"no answered pair of {', '.join(sheets)} is among these rows; is it of another table?")
    return PairAnswers(np.array(list(known), np.int32), np.array(list(known.values()), np.bool_), not_found)
