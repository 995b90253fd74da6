"""Rows that wait for a partner, kept and saved as tables, so that a row costs next to nothing in Python or Redis."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from ....core.packing import pack, unpack
from ....formats.messages.json_records import stack

_CHUNK_ROWS = 8192
_LEFT = ":left"

Piece = tuple[Array, pl.DataFrame]  # Rows, and a number for each.


def only(table: pl.DataFrame, wanted: Callable[[str], bool]) -> pl.DataFrame:
    """The columns whose names are wanted. `select` is slower, and reads some names as patterns."""
    columns = [column for column in table.get_columns() if wanted(column.name)]
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=len(table))


@dataclass
class _Chunk:
    numbers: Array
    times_ms: Array
    table: pl.DataFrame
    waits: Array
    notes: dict[int, str | None] = field(default_factory=dict)
    saved: bool = False
    touched: bool = False

    def __post_init__(self) -> None:
        self.first, self.count = int(self.numbers[0]), int(self.waits.sum())
        self.oldest_ms, self.row_bytes = int(self.times_ms.min()), self.table.estimated_size() / len(self.numbers)

    def rows(self, places: Array, wanted: Callable[[str], bool] | None) -> pl.DataFrame:
        table = only(self.table, wanted) if wanted else self.table
        if (np.diff(places) == 1).all():
            return table.slice(int(places[0]), len(places))
        return table[places]

    def remove(self, places: Array) -> None:
        self.waits[places] = False
        self.count, self.touched = self.count - len(places), True

    def compacted(self) -> "_Chunk":
        waits = self.waits
        table = self.table.filter(waits)
        table = pl.DataFrame([column for column in table if column.null_count() < len(table)])
        return _Chunk(self.numbers[waits], self.times_ms[waits], table, waits[waits], self.notes)


def _alike(one: pl.DataFrame, other: pl.DataFrame) -> bool:
    """Whether one table of both would not be mostly gaps, as it would after a message with thousands of fields."""
    return len({*one.columns, *other.columns}) <= 2 * min(one.width, other.width) + 16


def _stacked(tables: list[pl.DataFrame]) -> pl.DataFrame:
    columns, dtypes = tables[0].columns, tables[0].dtypes
    if all(table.columns == columns and table.dtypes == dtypes for table in tables[1:]):
        return pl.concat(tables, rechunk=True)
    return stack(_stacked(tables[: len(tables) // 2]), _stacked(tables[len(tables) // 2 :]))


def together(pieces: list[Piece]) -> Iterator[Piece]:
    """The pieces as one table in the order of their numbers, and then any that are unlike the rest."""
    if len(pieces) > 1:
        usual = max(pieces, key=lambda piece: len(piece[0]))[1]
        alike = [_alike(usual, table) for _, table in pieces]
        numbers, tables = zip(*(piece for piece, keep in zip(pieces, alike, strict=True) if keep), strict=True)
        order = np.argsort(every := np.concatenate(numbers))
        yield every[order], _stacked(list(tables))[order]
        pieces = [piece for piece, keep in zip(pieces, alike, strict=True) if not keep]
    yield from pieces


class WaitingRows:
    """Rows by the numbers that they got as they came. A row may be given a note."""

    def __init__(self, prefix: str, saved: Mapping[str, bytes]) -> None:
        self._prefix = prefix
        names = [name for name in saved if name.startswith(prefix) and not name.endswith(_LEFT)]
        self._chunks = sorted((self._load(saved, name) for name in names), key=lambda chunk: chunk.first)
        self._saved_names = set(names)
        self.next_number = int(self._chunks[-1].numbers[-1]) + 1 if self._chunks else 0

    @staticmethod
    def _load(saved: Mapping[str, bytes], name: str) -> _Chunk:
        numbers, times_ms, table = unpack(saved[name], "the waiting rows")
        bits, notes = unpack(saved[name + _LEFT], "the waiting rows")
        waits = np.unpackbits(bits, count=len(numbers)).astype(bool)
        return _Chunk(numbers, times_ms, pl.read_ipc_stream(table), waits, notes, saved=True)

    def __len__(self) -> int:
        return sum(chunk.count for chunk in self._chunks)

    @property
    def size_bytes(self) -> float:
        return sum(chunk.count * chunk.row_bytes for chunk in self._chunks)

    def add(self, table: pl.DataFrame, times_ms: Array, waits: Array) -> None:
        """Every row takes the next number, but only those that `waits` marks are kept."""
        numbers = np.arange(self.next_number, self.next_number + len(table))
        self.next_number += len(table)
        for start in range(0, len(table), _CHUNK_ROWS):
            if waits[rows := slice(start, start + _CHUNK_ROWS)].any():
                self._chunks.append(_Chunk(numbers[rows], times_ms[rows], table[rows], waits[rows].copy()))

    def replace_last(self, table: pl.DataFrame) -> None:
        """Give the rows that were just added other columns."""
        first = self.next_number - len(table)
        for chunk in takewhile(lambda chunk: chunk.first >= first, reversed(self._chunks)):
            chunk.table = table.slice(chunk.first - first, len(chunk.numbers))
            chunk.row_bytes = table.estimated_size() / len(table)

    def _find(self, numbers: Array) -> Iterator[tuple[_Chunk, Array, Array]]:
        """For each chunk: which of the numbers it holds, and where."""
        if len(numbers):
            homes = np.searchsorted([chunk.first for chunk in self._chunks], numbers, "right") - 1
            order = np.argsort(homes, kind="stable")
            for asked in np.split(order, np.flatnonzero(np.diff(homes[order])) + 1):
                chunk = self._chunks[homes[asked[0]]]
                yield chunk, asked, np.searchsorted(chunk.numbers, numbers[asked])

    def read(self, numbers: Array, wanted: Callable[[str], bool] | None = None) -> list[Piece]:
        """The rows, each with its place in `numbers`. Those removed since the last `changes` can still be read."""
        return [(asked, chunk.rows(places, wanted)) for chunk, asked, places in self._find(numbers)]

    def remove(self, numbers: Array) -> dict[int, str | None]:
        """Gives the rows' notes."""
        notes: dict[int, str | None] = {}
        for chunk, asked, places in self._find(numbers):
            chunk.remove(places)
            notes |= {number: chunk.notes.pop(number) for number in chunk.notes.keys() & numbers[asked].tolist()}
        return notes

    def note(self, numbers: Array, notes: list[str | None]) -> None:
        for chunk, asked, _ in self._find(numbers):
            chunk.notes.update((int(numbers[at]), notes[at]) for at in asked)
            chunk.touched = True

    def older(self, time_ms: int) -> tuple[Array, Array]:
        """The numbers and times of the rows from before this time."""
        numbers, times_ms = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for chunk in self._chunks:
            if chunk.count and chunk.oldest_ms < time_ms:
                old = chunk.waits & (chunk.times_ms < time_ms)
                numbers.append(chunk.numbers[old])
                times_ms.append(chunk.times_ms[old])
        return np.concatenate(numbers), np.concatenate(times_ms)

    def numbers(self) -> Array:
        return self.older(np.iinfo(np.int64).max)[0]

    def unnoted(self) -> Iterator[tuple[Array, Array, pl.DataFrame]]:
        """The numbers, times and table of the rows without a note, a chunk at a time."""
        for chunk in self._chunks:
            keep = chunk.waits & ~np.isin(chunk.numbers, list(chunk.notes))
            yield chunk.numbers[keep], chunk.times_ms[keep], chunk.table.filter(keep)

    def changes(self) -> dict[str, bytes | None]:
        """A row that came and went between two saves costs nothing."""
        self._tidy()
        names = {f"{self._prefix}{chunk.first}": chunk for chunk in self._chunks}
        parts: dict[str, bytes | None] = {
            name + end: None for name in self._saved_names - {*names} for end in ("", _LEFT)
        }
        for name, chunk in names.items():
            if not chunk.saved:
                table = chunk.table.write_ipc_stream(None, compression="lz4").getvalue()
                parts[name] = pack((chunk.numbers, chunk.times_ms, table))
            if chunk.touched or not chunk.saved:
                parts[name + _LEFT] = pack((np.packbits(chunk.waits), chunk.notes))
            chunk.saved, chunk.touched = True, False
        self._saved_names = set(names)
        return parts

    def _tidy(self) -> None:
        """Drop the rows that have left, and join small chunks, each at most doubling, so that few are written twice."""
        kept: list[_Chunk] = []
        for chunk in filter(lambda chunk: chunk.count, self._chunks):
            if chunk.count < len(chunk.numbers) / (2 if chunk.saved else 1):
                chunk = chunk.compacted()
            while kept and kept[-1].count <= min(2 * chunk.count, _CHUNK_ROWS - chunk.count):
                if not _alike(kept[-1].table, chunk.table):
                    break
                chunk = _merged(kept.pop(), chunk)
            kept.append(chunk)
        self._chunks = kept


def _merged(first: _Chunk, second: _Chunk) -> _Chunk:
    numbers, times_ms = np.append(first.numbers, second.numbers), np.append(first.times_ms, second.times_ms)
    table, waits = _stacked([first.table, second.table]), np.append(first.waits, second.waits)
    chunk = _Chunk(numbers, times_ms, table, waits, first.notes | second.notes)
    return chunk if waits.all() else chunk.compacted()
