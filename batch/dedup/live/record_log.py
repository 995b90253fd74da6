"""The live index's records as they arrived. With their entity ids, they are all the state that is saved.

Tokens, the index and the model are derived from them, so a deleted record leaves nothing behind.
"""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ....core.packing import pack, unpack
from ..fields.tokens import BLOCK_ROWS
from .field_slots import FieldSlots
from .splits import Splits

_PART_ARRIVALS = 64
_HEAD, _RECORDS = "head", "records:"
_WHAT = "the saved dedupe index"
NO_ROW = -1

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[str]).decode


_Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
_Id = Annotated[int, msgspec.Meta(ge=1, le=1 << 62)]


class _Part(msgspec.Struct):
    arrivals: list[_Count]
    keys: list[str]
    cells: list[bytes]
    seen_s: list[float]
    ids: list[_Id]

    def __post_init__(self) -> None:
        if not len(self.arrivals) == len(self.keys) == len(self.cells) == len(self.seen_s) == len(self.ids):
            raise ValueError("the lists of a part differ in length")


class Head(FieldSlots):
    """What is saved beside the records."""

    arrivals: _Count = 0  # Records ever stored, changed ones included.
    loaded: _Count = 0  # How many of those came from a resolved file.
    next_id: _Id = 1
    next_review: _Count = 1
    merges: _Count = 0


class RecordLog:
    """Records by row. A changed record takes a new row, and a removed one leaves a gap until `compact`."""

    def __init__(self) -> None:
        self.head = Head()
        self.row_of: OrderedDict[str, int] = OrderedDict()  # The longest unseen first.
        self.keys: list[str | None] = []
        self._cells: list[bytes] = []
        self._seen_s: list[float] = []
        self._arrivals: list[int] = []
        self._changed_parts: set[int] = set()
        self.splits = Splits({}, _WHAT)
        self.held_bytes = 0  # Of the keys and cells.

    def put(self, key: str, cells: Sequence[str], now_s: float) -> tuple[int, int]:
        """Store a record's cells, in the order of `head.columns`. Return its row, and the row that it replaces."""
        packed, old = _encode(cells if not cells or cells[-1] else _trimmed(cells)), self.row_of.get(key, NO_ROW)
        if old != NO_ROW:
            if self._cells[old] == packed or _trimmed(_decode(self._cells[old])) == _trimmed(cells):
                self._seen_s[old] = now_s
                self.row_of.move_to_end(key)
                self.touch([old])
                return old, NO_ROW
            self._vacate(key)
        row = self.row_of[key] = len(self.keys)
        self.keys.append(key)
        self.held_bytes += len(key) + len(packed)
        self._cells.append(packed)
        self._seen_s.append(now_s)
        self._arrivals.append(self.head.arrivals)
        self._changed_parts.add(self.head.arrivals // _PART_ARRIVALS)
        self.head.arrivals += 1
        return row, old

    def remove(self, key: str) -> int:
        """Forget a record, and return the row that it had."""
        self.splits.forget(key)
        return self._vacate(key)

    def _vacate(self, key: str) -> int:
        row = self.row_of.pop(key, NO_ROW)
        if row != NO_ROW:
            self.splits.touch(key)
            self.held_bytes -= len(key) + len(self._cells[row])
            self.keys[row], self._cells[row] = None, _encode(())
            self.touch([row])
        return row

    def oldest(self) -> tuple[str, float]:
        """The key of the record that has gone unseen longest, and when it was last seen."""
        key, row = next(iter(self.row_of.items()))
        return key, self._seen_s[row]

    def record(self, row: int) -> dict[str, str]:
        return {name: cell for name, cell in zip(self.head.columns, _decode(self._cells[row]), strict=False) if cell}

    def table(self) -> pl.DataFrame:
        """Every row, with nulls for blanks and gaps."""
        schema = dict.fromkeys(self.head.columns, pl.String)
        blocks = [pl.DataFrame(schema=schema)]
        for first in range(0, len(self.keys), BLOCK_ROWS):
            try:
                rows = list(map(_decode, self._cells[first : first + BLOCK_ROWS]))
                for row in rows:
                    row += [""] * (len(schema) - len(row))
                columns = dict(zip(schema, zip(*rows, strict=True), strict=True))
            except (msgspec.DecodeError, ValueError) as error:
                raise DriftmillError(f"{_WHAT} is corrupt: {error}") from error
            blocks.append(pl.DataFrame(columns, schema=schema))
        return pl.concat(blocks).select(pl.all().replace("", None))

    def forget_fields(self, names: Collection[str]) -> None:
        kept = [name not in names for name in self.head.columns]
        self.head.columns = list(compress(self.head.columns, kept))
        for row, old in enumerate(self._cells):
            if (packed := _encode(_trimmed(list(compress(_decode(old), kept))))) != old:
                self._cells[row] = packed
                self.held_bytes += len(packed) - len(old)
                self.touch([row])

    def compact(self) -> Array:
        """Close the gaps, and return the former number of each row."""
        kept = sorted(self.row_of.values())
        if len(kept) < len(self.keys):
            renumbered = {row: at for at, row in enumerate(kept)}
            self.row_of = OrderedDict((key, renumbered[row]) for key, row in self.row_of.items())
            self.keys, self._cells = [self.keys[row] for row in kept], [self._cells[row] for row in kept]
            self._seen_s, self._arrivals = [self._seen_s[row] for row in kept], [self._arrivals[row] for row in kept]
        return np.array(kept, np.int64)

    def touch(self, rows: Iterable[int]) -> None:
        """Have these rows saved again."""
        self._changed_parts.update(self._arrivals[row] // _PART_ARRIVALS for row in rows)

    def changes(self, entity_ids: Callable[[list[int]], list[int]]) -> dict[str, bytes | None]:
        if not self._changed_parts:
            return {}
        changes = {_HEAD: pack(self.head), **self.splits.changes()}
        for part in self._changed_parts:
            first, last = (bisect_left(self._arrivals, at * _PART_ARRIVALS) for at in (part, part + 1))
            rows = [row for row in range(first, last) if self.keys[row] is not None]
            lists: tuple[list[Any], ...] = (self._arrivals, self.keys, self._cells, self._seen_s)
            arrivals, keys, cells, seen_s = ([values[row] for row in rows] for values in lists)
            changes[f"{_RECORDS}{part}"] = (
                pack(_Part(arrivals, keys, cells, seen_s, entity_ids(rows))) if rows else None
            )
        self._changed_parts.clear()
        return changes

    def restore(self, saved: Mapping[str, bytes]) -> Array:
        """Fill an empty store from the parts that `changes` gave, and return each row's entity id."""
        try:
            self.head = msgspec.convert(unpack(saved[_HEAD], _WHAT), Head)
            parts = [
                msgspec.convert(unpack(data, _WHAT), _Part) for name, data in saved.items() if name.startswith(_RECORDS)
            ]
            self.splits = Splits(saved, _WHAT)
        except (KeyError, ValueError, msgspec.ValidationError) as error:
            raise DriftmillError(f"{_WHAT} is corrupt: {error}") from error
        ids: list[int] = []
        for part in sorted(parts, key=lambda part: part.arrivals[:1]):
            self._arrivals += part.arrivals
            self.keys += part.keys
            self._cells += part.cells
            self._seen_s += part.seen_s
            ids += part.ids
        self.row_of.update((str(self.keys[row]), row) for row in np.argsort(self._seen_s, kind="stable").tolist())
        self.held_bytes = sum(map(len, self.row_of)) + sum(map(len, self._cells))
        return np.array(ids, np.int64)


def _trimmed(cells: Sequence[str]) -> list[str]:
    """Without trailing blanks, which depend on how many columns had been seen."""
    trimmed = list(cells)
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed
