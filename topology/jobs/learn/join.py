"""Pairs rows with their labels by id, in either order of arrival, within a bound on record time."""

from collections.abc import Mapping
from itertools import repeat
from typing import NamedTuple

import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from ....core.packing import pack, unpack
from .waiting import WaitingRows

ROW, LABEL = 0, 1
OWN = "\x01"  # Starts the names of the columns that travel with a row and are none of its fields.
ID, TEXT = f"{OWN}id", f"{OWN}label"
ORIGIN = [f"{OWN}partition", f"{OWN}offset", f"{OWN}line"]


_Entry = tuple[int, int, int, str | None]  # time, side, number, label


class Arrivals(NamedTuple):
    """Rows with a column `ID`, or labels with `ID` and `TEXT`."""

    table: pl.DataFrame
    times_ms: Array

    def part(self, rows: slice | Array) -> "Arrivals":
        return Arrivals(self.table[rows], self.times_ms[rows])


NOTHING = Arrivals(pl.DataFrame(schema={ID: pl.String, TEXT: pl.String}), np.empty(0, np.int64))


class Pairs(NamedTuple):
    numbers: Array
    """Of the rows in `Join.rows`."""
    labels: list[str | None]
    before: Array
    """How many of the offered rows had come when each pair was made."""


class Join:
    """A row and a label pair up if their times are at most `wait_ms` apart.

    With `hold`, a row that has its label still waits out its time, and so rows leave in the order in which they came.
    """

    def __init__(self, name: str, wait_ms: int, saved: Mapping[str, bytes], hold: bool = False) -> None:
        self._name, self._wait_ms, self._hold = name, wait_ms, hold
        self.rows, self.labels = self._sides = (
            WaitingRows(f"{name} rows:", saved),
            WaitingRows(f"{name} labels:", saved),
        )
        #: By side.
        self.expired: list[int] = unpack(saved[name], "the join's counts") if name in saved else [0, 0]
        self._unpaired: dict[str, _Entry] = {}  # by id
        for side, waiting in enumerate(self._sides):
            for numbers, times_ms, table in waiting.unnoted():
                entries = zip(times_ms.tolist(), repeat(side), numbers.tolist(), _texts(side, table))
                for row_id, entry in zip(table[ID].to_list(), entries, strict=True):
                    self._unpaired[row_id] = max(entry, self._unpaired.get(row_id, entry))

    def offer(self, rows: Arrivals, labels: Arrivals) -> tuple[Pairs, list[list[int]]]:
        """Take both in the order of their times. Also gives those of each side whose id was already waiting there."""
        firsts = [side.next_number for side in self._sides]
        ids, entries = rows.table[ID].to_list() + labels.table[ID].to_list(), list[_Entry]()
        for side, (table, times_ms) in enumerate((rows, labels)):
            entries += zip(times_ms.tolist(), repeat(side), range(firsts[side], 1 << 62), _texts(side, table))
        order = np.argsort(
            np.concatenate([np.maximum.accumulate(each.times_ms) for each in (rows, labels)]), kind="stable"
        )
        unpaired, wait_ms, paired, places = self._unpaired, self._wait_ms, [], []
        repeated: list[list[int]] = [[], []]
        for place, at in enumerate(order.tolist()):
            row_id, entry = ids[at], entries[at]
            other = unpaired.setdefault(row_id, entry)
            if other is entry:
                continue
            if abs(entry[0] - other[0]) > wait_ms:
                unpaired[row_id] = max(entry, other)  # The earlier one is left to expire.
            elif entry[1] == other[1]:
                repeated[entry[1]].append(entry[2] - firsts[entry[1]])
            else:
                del unpaired[row_id]
                paired.append((other, entry) if entry[1] else (entry, other))
                places.append(place)
        for waiting, (table, times_ms), refused in zip(self._sides, (rows, labels), repeated, strict=True):
            waiting.add(table, times_ms, ~np.isin(np.arange(len(table)), refused))
        numbers, texts = np.array([row[2] for row, _ in paired], np.int64), [label[3] for _, label in paired]
        self.labels.remove(np.array([label[2] for _, label in paired], np.int64))
        if self._hold:
            self.rows.note(numbers, texts)
        else:
            self.rows.remove(numbers)
        return Pairs(numbers, texts, np.cumsum(order < len(rows.table))[places]), repeated

    def expire(self, watermark_ms: int) -> tuple[Array, Array, dict[int, str | None]]:
        """Let go of what would have met its partner by now. Gives the rows' numbers and times, and their labels."""
        self._drop(LABEL, self.labels.older(watermark_ms - self._wait_ms)[0])
        numbers, times_ms = self.rows.older(watermark_ms - self._wait_ms)
        return numbers, times_ms, self._let_go(ROW, numbers) if self._hold else self._drop(ROW, numbers)

    def shed(self, side: int, keep: int) -> int:
        """Drop all but so many of a side, and say how many that was.

        The oldest go, unless rows are held: then none would ever see its time out.
        """
        if (excess := len(self._sides[side]) - keep) <= 0:
            return 0
        numbers = self._sides[side].numbers()
        self._drop(side, numbers[keep:] if self._hold and side == ROW else numbers[:excess])
        return excess

    def _drop(self, side: int, numbers: Array) -> dict[int, str | None]:
        self.expired[side] += len(numbers)
        return self._let_go(side, numbers)

    def _let_go(self, side: int, numbers: Array) -> dict[int, str | None]:
        for asked, table in self._sides[side].read(numbers, ID.__eq__):
            for row_id, number in zip(table[ID].to_list(), numbers[asked].tolist(), strict=True):
                if self._unpaired.get(row_id, ())[1:3] == (side, number):
                    del self._unpaired[row_id]
        return self._sides[side].remove(numbers)

    def changes(self) -> dict[str, bytes | None]:
        return {self._name: pack(self.expired)} | self.rows.changes() | self.labels.changes()


def _texts(side: int, table: pl.DataFrame) -> list[str | None]:
    return table[TEXT].to_list() if side == LABEL else [None] * len(table)
