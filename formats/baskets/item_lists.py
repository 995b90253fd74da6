"""Baskets in memory: every item is a small number, and all baskets share one array."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array, kernel, unsigned
from ..values.cells import as_text

MAX_CELLS = 1_000_000_000  # baskets plus the items in them
NO_ITEM = -1


class ItemLists(NamedTuple):
    """List i is `items[offsets[i]:offsets[i + 1]]`."""

    offsets: Array
    items: Array

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def section(self, start: int, stop: int) -> "ItemLists":
        offsets = self.offsets[start : stop + 1]
        return ItemLists(offsets - offsets[0], self.items[offsets[0] : offsets[-1]])

    def take(self, rows: Array) -> "ItemLists":
        offsets = offsets_of(self.offsets[rows + 1] - self.offsets[rows])
        taken = ItemLists(offsets, np.empty(offsets[-1], self.items.dtype))
        _take(self, rows, taken.items)
        return taken

    def where(self, wanted: Array) -> "ItemLists":
        """The lists of a mask. One run of them, as a window mostly is, needs no copy."""
        rows = np.flatnonzero(wanted)
        is_run = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
        return self.section(rows[0], rows[-1] + 1) if is_run else self.take(rows)

    def holding(self, wanted: Array) -> Array:
        """For each list, whether it has an item of the mask `wanted`."""
        return np.diff(offsets_of(wanted.take(self.items)).take(self.offsets)) > 0

    def recoded(self, codes: Array) -> "ItemLists":
        """Replace item i with `codes[i]`, and drop repeats and `NO_ITEM`."""
        result = ItemLists(np.zeros(len(self.offsets), np.int64), np.empty(len(self.items) + 1, np.int32))
        _recode(self, codes.astype(np.int32), result, np.full(codes.max(initial=0) + 2, -1, np.int32))
        return ItemLists(result.offsets, result.items[: result.offsets[-1]])


@dataclass(frozen=True)
class Baskets:
    """Item i is called `labels[i]`, which are all text or all integers. No basket holds an item twice.

    Items from an ordinary table also know their `columns`, since those of one column exclude each other.
    A shop's export may give product `names` for labels that are codes, and rows that were `not_purchased`.
    """

    lists: ItemLists
    labels: pl.Series
    columns: Array | None = None
    names: pl.Series | None = None
    not_purchased: int | None = None

    def __len__(self) -> int:
        return self.lists.size

    def to_series(self) -> pl.Series:
        """The baskets as lists of labels."""
        return list_series(self.lists).list.eval(pl.lit(self.labels).gather(pl.element()))

    def in_one_case(self) -> "Baskets":
        """Items that differ only in letter case as one, under the spelling that most baskets have."""
        labels = self.labels.to_list() if self.labels.dtype == pl.String else []
        keys = list(map(folded, labels))
        if len(set(keys)) == len(keys):
            return self
        counts, spellings = np.bincount(self.lists.items, minlength=len(keys)).tolist(), dict[str, int]()
        for item in sorted(range(len(keys)), key=lambda item: (counts[item], labels[item])):
            spellings[keys[item]] = item
        kept, codes = np.unique([spellings[key] for key in keys], return_inverse=True)
        columns = None if self.columns is None else self.columns[kept]
        names = None if self.names is None else self.names[kept]
        return replace(self, lists=self.lists.recoded(codes), labels=self.labels[kept], columns=columns, names=names)


class Dictionary:
    """Numbers texts from 0 up, as they come."""

    def __init__(self) -> None:
        self._dtype = pl.Categorical(pl.Categories.random())
        self._column = pl.Series(dtype=self._dtype)  # Categories are forgotten once no column uses them.

    def codes(self, names: pl.Series) -> Array:
        return names.cast(self._dtype).to_physical().to_numpy().view(np.int32)

    def names(self, start: int, stop: int) -> pl.Series:
        return pl.Series(np.arange(start, stop, dtype=np.uint32)).cat.to(self._dtype).cast(pl.String)


def folded(label: str) -> str:
    """What is left of an item without its letter case and width."""
    return normalize("NFKC", label).casefold()


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise DriftmillError(f"the baskets and their items number over {MAX_CELLS:,}, the limit; mine a sample")


def concatenate(parts: Sequence[ItemLists]) -> ItemLists:
    starts = np.cumsum([0, *(len(part.items) for part in parts)])
    offsets = np.concatenate(
        [starts[:1], *(part.offsets[1:] + start for part, start in zip(parts, starts, strict=False))]
    )
    return ItemLists(offsets, np.concatenate([part.items for part in parts] or [np.empty(0, np.int32)]))


def list_series(lists: ItemLists) -> pl.Series:
    """The lists as a column, without a copy."""
    import pyarrow as pa  # It is slow to import, and `pa.array` would import pandas too.

    offsets, items = map(np.ascontiguousarray, lists)
    values = pa.Array.from_buffers(pa.from_numpy_dtype(items.dtype), len(items), [None, pa.py_buffer(items)])
    buffers = [None, pa.py_buffer(offsets)]
    return pl.Series(pa.Array.from_buffers(pa.large_list(values.type), lists.size, buffers, children=[values]))


def flatten(column: pl.Series) -> tuple[Array, pl.Series]:
    """The offsets and the values of a column of lists."""
    return offsets_of(column.list.len().fill_null(0).to_numpy()), column.explode(empty_as_null=False, keep_nulls=False)


def named(lists: ItemLists, labels: Sequence[str | None] | Sequence[int | None], repeats: bool = True) -> Baskets:
    """Baskets from labels as they came. Those that differ only in padding are one item, and an empty one is none.

    Without `repeats`, no list has a number twice.
    """
    is_text = not isinstance(next((label for label in labels if label is not None), None), int)
    tidy = (
        [normalize("NFC", label.strip()) or None if isinstance(label, str) else label for label in labels]
        if is_text
        else labels
    )
    names = dict.fromkeys([None, *tidy])
    if repeats or len(names) <= len(tidy):
        codes = dict(zip(names, count(NO_ITEM)))
        lists = lists.recoded(np.fromiter(map(codes.__getitem__, tidy), np.int32, len(tidy)))
    return Baskets(lists, pl.Series("item", list(names)[1:], pl.String if is_text else pl.Int64))


def from_columns(columns: Iterable[pl.Series], cells: bool = True) -> Baskets:
    """Baskets from batches of a column of lists. Only a number is kept of each item, so the text never piles up.

    If the items are `cells` of a file, the spellings of a missing value, such as NA, are no items.
    """
    dictionary, parts, size = Dictionary(), [], 0
    for column in columns:
        offsets, values = flatten(column)
        text = values if values.dtype == pl.String else as_text(values)
        parts.append(ItemLists(offsets, dictionary.codes(text.fill_null(""))))
        check_size(size := size + len(column) + len(values))
    lists = concatenate(parts)
    labels = dictionary.names(0, lists.items.max(initial=-1) + 1)
    return named(lists, (as_text(labels) if cells else labels).to_list())


@kernel
def _take(lists: ItemLists, rows: Array, taken: Array) -> None:
    size = 0
    for row in rows:
        for cell in range(lists.offsets[row], lists.offsets[row + 1]):
            taken[unsigned(size)] = lists.items[unsigned(cell)]
            size += 1


@kernel
def _recode(lists: ItemLists, codes: Array, result: ItemLists, last_row: Array) -> None:
    size = 0
    for row in range(len(lists.offsets) - 1):
        last_row[0] = row  # So NO_ITEM looks like a repeat.
        for cell in range(lists.offsets[row], lists.offsets[row + 1]):
            result.items[unsigned(size)] = code = codes[unsigned(lists.items[unsigned(cell)])]
            size += last_row[unsigned(code + 1)] != row
            last_row[unsigned(code + 1)] = row
        result.offsets[row + 1] = size
