"""Randomised response: each item of a public catalogue is reported truly with probability p, and else flipped.

A randomised basket is a row of a table: `bits` has one bit per item of the catalogue, and `p` and `q` say how it
was made. `catalogue` lists the items, in the first row of a file or message only.
"""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ...formats.baskets.item_lists import NO_ITEM, Baskets, ItemLists, folded
from ...formats.baskets.python_lists import from_lists
from ...formats.values.cells import as_number, column_key, spelled
from .limits import check_memory
from .search.apriori import Noise

COLUMNS = frozenset(("bits", "p", "q"))
MAX_CATALOGUE = 1_000_000
MAX_EPSILON = 20.0
_PREFIX = "b:"  # Base64 can start with a plus, which spreadsheets take for a formula.
_BATCH_BITS = 1 << 24


@dataclass(frozen=True)
class Randomised:
    """`bits[b]` is basket b, packed with item 0 in the lowest bit."""

    bits: Array
    labels: pl.Series
    noise: Noise

    def __len__(self) -> int:
        return len(self.bits)

    def section(self, start: int, stop: int) -> "Randomised":
        return Randomised(self.bits[start:stop], self.labels, self.noise)

    def bitmaps(self, start: int, stop: int, items: Array) -> Array:
        rows = np.zeros((-(-(stop - start) // 64), 8, 8, len(items)), np.uint8)  # word, byte, bit, item
        taken = self.bits[start:stop].take(items >> 3, axis=1)
        np.bitwise_and(
            taken >> (items & 7).astype(np.uint8), 1, out=rows.reshape(64 * len(rows), len(items))[: stop - start]
        )
        packed = rows[:, :, 0].copy()
        for place in range(1, 8):
            packed |= rows[:, :, place] << place
        return np.ascontiguousarray(packed.reshape(8 * len(rows), len(items)).T).view(np.uint64)


def is_randomised(columns: Iterable[str]) -> bool:
    return COLUMNS.issubset(map(column_key, columns))


def read_header(table: pl.DataFrame) -> tuple[pl.Series, Noise]:
    """The catalogue and the noise that the first row states."""
    first = table.head(1)
    try:
        labels = pl.Series("item", msgspec.json.decode(first["catalogue"][0], type=list[str]), pl.String)
        noise = Noise(as_number(first["p"])[0], as_number(first["q"])[0])
        if 0 <= noise.q < noise.p <= 1 and 0 < len(labels) == labels.n_unique():
            return labels, noise
    except (pl.exceptions.ColumnNotFoundError, msgspec.DecodeError, TypeError, IndexError):
        pass
    raise DriftmillError("randomised baskets must start with the row that has their catalogue, p and q")


def read_bits(table: pl.DataFrame, labels: pl.Series, noise: Noise) -> tuple[Array, Array]:
    """The packed rows that fit this catalogue and noise, and a mask of which rows those are."""
    width = (len(labels) + 7) // 8
    packed = spelled(table["bits"]).str.strip_chars().str.strip_prefix(_PREFIX).str.decode("base64", strict=False)
    fits = packed.bin.size() == width
    for name, value in noise._asdict().items():
        fits &= (as_number(table[name]) - value).abs() < 1e-9  # A spreadsheet keeps 15 digits at the most.
    if "catalogue" in table.columns:
        stated = spelled(table["catalogue"]).str.strip_chars().replace("", None).forward_fill()
        fits &= stated.is_null() | (stated == _as_json(labels))
    fits = fits.fill_null(False)
    return np.frombuffer(b"".join(packed.filter(fits)), np.uint8).reshape(-1, width), fits.to_numpy()


def read_randomised(tables: Iterable[pl.DataFrame]) -> Randomised:
    blocks: list[Array] = []
    for table in (table.rename(column_key) for table in tables):
        if not blocks:
            labels, noise = read_header(table)
        bits, fits = read_bits(table, labels, noise)
        if not fits.all():
            row = sum(map(len, blocks)) + int(fits.argmin()) + 1
            raise DriftmillError(f"randomised basket {row} is cut off, or has another catalogue, p or q than the first")
        blocks.append(bits)
        check_memory(sum(block.nbytes for block in blocks), "the randomised baskets")
    return Randomised(np.concatenate(blocks), labels, noise)


def _as_json(labels: pl.Series) -> str:
    return msgspec.json.encode(labels.to_list()).decode()


def _entropy(count: int, dtype: type[np.unsignedinteger[Any]]) -> Array:
    return np.frombuffer(os.urandom(count * np.dtype(dtype).itemsize), dtype)


def _coins(count: int, probability: float) -> Array:
    """Coins from the system's entropy. One byte settles 255 of 256, and 64 more bits settle the rest."""
    whole, rest = divmod(probability * 256, 1)
    draws = _entropy(count, np.uint8)
    coins, ties = draws < int(whole), np.flatnonzero(draws == int(whole))
    coins[ties] = _entropy(len(ties), np.uint64) < math.ceil(rest * 2**64)
    return coins


def _plain(baskets: Baskets | Randomised) -> Baskets:
    if isinstance(baskets, Randomised):
        raise DriftmillError("these baskets are already randomised, and can be mined or fed as they are")
    return baskets


class Randomiser:
    """Flips each item's bit with probability 1 / (1 + e^epsilon). There is no seed: one could undo the noise.

    With `max_items`, a longer basket is first cut to that many items, chosen at random. Two baskets then differ in
    at most twice as many bits, which bounds epsilon for a whole basket.
    """

    def __init__(
        self, catalogue: Iterable[Any], item_epsilon: float, max_items: int | None = None, match_case: bool = False
    ) -> None:
        self.labels = from_lists([catalogue]).labels.sort().cast(pl.String)  # Their order might tell of the baskets.
        if not 0 < len(self.labels) <= MAX_CATALOGUE:
            raise DriftmillError(f"the catalogue must have 1 to {MAX_CATALOGUE:,} items, not {len(self.labels):,}")
        if not 1e-6 <= item_epsilon <= MAX_EPSILON:
            raise DriftmillError(f"epsilon per item must be from 0.000001 to {MAX_EPSILON:g}, not {item_epsilon}")
        if max_items is not None and max_items < 1:
            raise DriftmillError(f"max_items must be 1 or more, not {max_items}")
        flip = 1 / (1 + math.exp(item_epsilon))
        self.noise, self._epsilon, self._max_items = Noise(1 - flip, flip), item_epsilon, max_items
        self._match_case = match_case

    def summary(self, baskets: Baskets | Randomised) -> dict[str, Any]:
        """What is promised, and how many items of the baskets are lost for not being in the catalogue."""
        differing = min(len(self.labels), 2 * (self._max_items or len(self.labels)))
        kept = len(self._known(baskets).items)
        return {
            "baskets": len(baskets),
            "catalogue_items": len(self.labels),
            "dropped_not_in_catalogue": len(_plain(baskets).lists.items) - kept,
            **self.noise._asdict(),
            "item_epsilon": self._epsilon,
            "basket_epsilon": self._epsilon * differing,
        }

    def _known(self, baskets: Baskets | Randomised) -> ItemLists:
        baskets = _plain(baskets)
        labels = baskets.labels.cast(pl.String)
        if not self._match_case:  # The catalogue decides the spelling, so that no basket depends on another.
            listed = set(self.labels)
            spellings = {folded(label): label for label in self.labels}
            labels = pl.Series(
                [each if each in listed else spellings.get(folded(each)) for each in labels], dtype=pl.String
            )
        codes = labels.cast(pl.Enum(self.labels), strict=False).to_physical()
        if len(codes) and not codes.count():
            raise DriftmillError(
                "no item of the baskets is in the catalogue, which must have one item a line or a column `item`"
            )
        return baskets.lists.recoded(codes.cast(pl.Int32).fill_null(NO_ITEM).to_numpy())

    def _bits(self, lists: ItemLists) -> Array:
        rows, items = np.repeat(np.arange(lists.size), np.diff(lists.offsets)), lists.items
        if self._max_items:
            shuffled = np.lexsort((_entropy(len(items), np.uint64), rows))
            kept = shuffled[np.arange(len(items)) - lists.offsets[rows] < self._max_items]
            rows, items = rows[kept], items[kept]
        bits = _coins(lists.size * len(self.labels), self.noise.q).reshape(lists.size, len(self.labels))
        bits[rows, items] ^= True
        return np.packbits(bits, axis=1, bitorder="little")

    def batches(self, baskets: Baskets | Randomised) -> Iterator[Randomised]:
        """The baskets randomised, in order, a bounded number at a time."""
        lists, rows = self._known(baskets), _BATCH_BITS // len(self.labels)
        for start in range(0, max(lists.size, 1), rows):
            yield Randomised(self._bits(lists.section(start, start + rows)), self.labels, self.noise)


def as_tables(batches: Iterable[Randomised]) -> Iterator[pl.DataFrame]:
    return (as_table(batch, with_catalogue=number == 0) for number, batch in enumerate(batches))


def as_table(baskets: Randomised, with_catalogue: bool) -> pl.DataFrame:
    bits = pl.Series("bits", list(map(bytes, baskets.bits)), pl.Binary)
    table = pl.DataFrame([(_PREFIX + bits.bin.encode("base64")).alias("bits")])
    catalogue = pl.lit(_as_json(baskets.labels) if with_catalogue else None, pl.String)
    first = pl.when(pl.int_range(pl.len()) == 0).then(catalogue)
    return table.with_columns(p=baskets.noise.p, q=baskets.noise.q, catalogue=first)
