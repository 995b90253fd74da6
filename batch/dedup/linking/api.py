"""Link the rows of two tables that describe the same things."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ....formats.tables.reader import find_column
from ....formats.values.cells import as_text, column_key
from ....formats.values.frames import is_pandas
from ..inputs import as_frame, as_sheets
from ..steward.sheet import ROWS, SIDES, read_answers, review_sheet, side_by_side
from .assignment import assign
from .candidates import Candidates, find_candidates, text_fields
from .overlap import BLANK

Many = Literal["left", "right", "both"]
# By side: a row has one partner at most. With many on both sides, each row chooses for itself.
_SINGLE = {None: [(True, True)], "left": [(True, False)], "right": [(False, True)]}
_SINGLE["both"] = _SINGLE["left"] + _SINGLE["right"]
_REVIEWED_DOUBT = 0.001


class Linkage:
    """The links between two tables. `pairs` has the left and the right row of each, in order."""

    def __init__(
        self,
        left: Any,
        right: Any,
        *,
        many: Many | None = None,
        threshold: float = 0.5,
        ignore: str | Sequence[str] = (),
        labels: Any = None,
    ) -> None:
        if many not in _SINGLE:
            raise DriftmillError(f"many must be left, right or both, not {many!r}")
        if not 0 < threshold < 1:
            raise DriftmillError(f"the threshold must lie between 0 and 1, not {threshold}")
        self.tables = [as_frame(left), as_frame(right)]
        names = [name for table in self.tables for name in table.columns]
        self._ignored = {
            column_key(find_column(list(dict.fromkeys(names)), name))
            for name in ([ignore] if isinstance(ignore, str) else ignore)
        }
        texts = [
            pl.DataFrame([as_text(column) for column in table if column_key(column.name) not in self._ignored])
            for table in self.tables
        ]
        self.answers = read_answers(as_sheets(labels), self.tables)
        self._fields = fields = list(map(text_fields, texts))
        for side, table, kept in zip(SIDES, self.tables, fields, strict=True):
            if table.height and not kept:
                raise DriftmillError(
                    f"every column of the {side} table is empty or ignored, so there is nothing to match on"
                )
        self._found: Candidates | None = find_candidates(texts, fields, self.answers.pairs) if all(fields) else None
        self._pairs = self._found.pairs if self._found else self.answers.pairs
        self._chances, self._chosen = np.zeros(len(self._pairs)), np.zeros(len(self._pairs), np.bool_)
        answers = np.zeros(len(self._pairs), np.int8)
        keys = [pairs.astype(np.int64) @ (1 << 32, 1) for pairs in (self._pairs, self.answers.pairs)]
        answers[keys[0].searchsorted(keys[1])] = np.where(self.answers.same, 1, -1)
        if self._found and len(self._pairs):
            for single in _SINGLE[many]:
                chances, chosen = assign(self._found, single, answers)
                self._chances, self._chosen = np.maximum(self._chances, chances), self._chosen | chosen
        self._linked = self._chosen & (self._chances >= threshold)
        self.pairs, self.probabilities = self._pairs[self._linked], self._chances[self._linked].round(4)

    def table(self) -> pl.DataFrame:
        """A row for each link: `left_row`, `right_row`, `probability`, and the columns of both rows."""
        first = dict(zip(ROWS, self.pairs.T.astype(np.int64), strict=True)) | {"probability": self.probabilities}
        order = [(side, name) for side, table in enumerate(self.tables) for name in table.columns]
        return side_by_side(first, self.tables, self.pairs, order)

    def paired_columns(self) -> list[dict[str, Any]]:
        """`overlap` is how much more of one cell is in the other among links than by chance, from 0 to 1."""
        if not self._found or not len(self.pairs):
            return []
        (paired, lift), (left, right) = self._found.pairing, self._fields
        found = [
            {"left": left[a].name, "right": right[b].name, "overlap": round(float(lift[a, b]), 2)}
            for a, b in np.argwhere(paired).tolist()
        ]
        return sorted(found, key=lambda pair: -float(pair["overlap"]))

    def set_aside(self) -> dict[str, dict[str, str]]:
        """By side: the columns that were no evidence, and why."""

        def reason(side: int, name: str) -> str | None:
            names = [field.name for field in self._fields[side]]
            if name not in names:
                return "ignored" if column_key(name) in self._ignored else "empty"
            return None if self._found is None or self._found.used[side][names.index(name)] else "no counterpart"

        return {
            SIDES[side]: {name: why for name in table.columns if (why := reason(side, name))}
            for side, table in enumerate(self.tables)
        }

    def _order(self) -> list[tuple[int, str]]:
        """All columns, with those that were paired first and next to each other."""
        paired = [(side, pair[SIDES[side]]) for pair in self.paired_columns() for side in range(2)]
        rest = [(side, name) for side, table in enumerate(self.tables) for name in table.columns]
        return list(dict.fromkeys([*paired, *rest]))

    def _overlaps(self, at: int, side: int) -> dict[str, int]:
        """By column: the percentage of the cell that the other row has."""
        assert self._found
        cells = (self._found.compared.left, self._found.compared.right)[side].cells[at].tolist()
        found = zip(self._fields[side], cells, self._found.used[side], strict=True)
        return {field.name: cell for field, cell, used in found if used and cell != BLANK}

    def _most_doubtful(self, among: Array, count: int) -> Array:
        doubt = np.minimum(self._chances, 1 - self._chances)
        places = np.flatnonzero(among)
        most: Array = places[np.argsort(-doubt[places], kind="stable")[:count]]
        return most

    def review(self, count: int = 200) -> pl.DataFrame:
        """The pairs most worth a look, linked or not. Fill in `match`, and give the table back as `labels`."""
        places = self._most_doubtful(np.minimum(self._chances, 1 - self._chances) > _REVIEWED_DOUBT, count)
        evidence = ["; ".join(f"{name} {cell}% found" for name, cell in self._overlaps(at, 0).items()) for at in places]
        verdicts = {
            "probability": self._chances[places].round(3),
            "linked": pl.Series(np.where(self._linked[places], "yes", "no"), dtype=pl.String),
            "evidence": pl.Series(evidence, dtype=pl.String),
        }
        return review_sheet(self.tables, self._pairs[places], verdicts, self._order())

    def figures(self, count: int) -> dict[str, Any]:
        """For a report: the `count` least certain links, and as many of the likeliest pairs that were not linked."""

        def shown(at: int) -> dict[str, Any]:
            pair: dict[str, Any] = {"probability": float(self._chances[at])}
            for side, table in enumerate(self.tables):
                row, names = int(self._pairs[at, side]), [name for of, name in order if of == side]
                values = {name: as_text(table[name].slice(row, 1))[0] for name in names}
                pair[SIDES[side]] = {"row": row, "values": values, "found": self._overlaps(at, side)}
            return pair

        order, missed = self._order(), self._chosen & ~self._linked
        counts = np.histogram(self._chances[self._chosen], 10, (0, 1))[0].tolist()
        return {
            "probabilities": [{"from": at / 10, "to": (at + 1) / 10, "pairs": n} for at, n in enumerate(counts)],
            "least_certain": list(map(shown, self._most_doubtful(self._linked, count))),
            "near_misses": list(map(shown, self._most_doubtful(missed, count))),
            "near_misses_total": int(missed.sum()),
        }


def link(left: Any, right: Any, **options: Any) -> Any:
    """The links between two tables, as a pandas frame if `left` is one and as a polars frame otherwise.

    It takes the options of `Linkage`.

    >>> ours = {"name": ["Zoë Okafor", "Ivan Petrov"], "born": ["1984-03-27", "1969-11-02"]}
    >>> theirs = {"dob": ["02/11/1969", "27/03/1984"], "client": ["PETROV, Ivan", "OKAFOR, Zoe"]}
    >>> link(ours, theirs).select("left_row", "right_row").rows()
    [(0, 1), (1, 0)]
    """
    links = Linkage(left, right, **options).table()
    return links.to_pandas() if is_pandas(left) else links
