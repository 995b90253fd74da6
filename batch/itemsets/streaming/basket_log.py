"""The baskets that a window still needs, and their checkpoint."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from ....core.packing import pack, unpack
from ....formats.baskets.item_lists import Baskets, Dictionary, ItemLists, concatenate, folded
from ..privacy import Randomised
from ..search.apriori import Noise
from ..search.bitmaps import item_counts

_PART = "baskets:"
_PART_BASKETS = 256  # A part is saved again with the next baskets until it has this many, so that parts stay few.
_SPARE_LABELS = 10_000
_LABEL_BYTES = 48  # beside its text


class BasketLog:
    """Baskets in order of arrival, each with a position: its row number or its time.

    They are all plain, and kept as lists of the numbers in `labels`, or all randomised, and kept as lists of bytes.
    Unless they `match_case`, an item keeps the spelling that it first had.
    """

    def __init__(self, saved: Mapping[str, bytes], match_case: bool = False) -> None:
        self._match_case = match_case
        self.lists, self.positions = concatenate([]), np.empty(0, np.int64)
        self.labels, self._dictionary = pl.Series(dtype=pl.String), Dictionary()
        self.noise: Noise | None = None
        self.arrivals = np.empty(0, np.int64)  # each basket's number in the stream
        self.arrived = 0
        self._parts: list[int] = []  # the first arrival of each saved part
        self._sizes: dict[int, int] = {}  # how many baskets each was saved with
        self._saved, self._catalogue_saved = 0, "catalogue" in saved
        if saved:
            self._restore(saved)

    def _codes(self, labels: pl.Series) -> Array:
        labels = labels.cast(pl.String)
        keys = labels if self._match_case else pl.Series(list(map(folded, labels.to_list())), dtype=pl.String)
        codes = self._dictionary.codes(keys)
        if len(unseen := np.flatnonzero(codes >= len(self.labels))):
            new = labels.gather(unseen[np.unique(codes[unseen], return_index=True)[1]])
            self.labels = pl.concat((self.labels, new), rechunk=self.labels.n_chunks() > 8)
        return codes

    def encode(self, baskets: Baskets | Randomised) -> ItemLists:
        """Baskets in the terms of this store. Its first baskets decide whether it holds plain or randomised ones."""
        if isinstance(baskets, Randomised):
            self.labels, self.noise = baskets.labels, baskets.noise
            return ItemLists(np.arange(len(baskets) + 1) * baskets.bits.shape[1], baskets.bits.ravel())
        return baskets.lists.recoded(self._codes(baskets.labels))

    @property
    def size_bytes(self) -> int:
        arrays = (*self.lists, self.positions, self.arrivals)
        return (
            sum(array.nbytes for array in arrays) + int(self.labels.estimated_size()) + _LABEL_BYTES * len(self.labels)
        )

    def decode(self, lists: ItemLists) -> Baskets | Randomised:
        if self.noise is None:
            return Baskets(lists, self.labels)
        return Randomised(lists.items.reshape(lists.size, (len(self.labels) + 7) // 8), self.labels, self.noise)

    def add(self, lists: ItemLists, positions: Array) -> None:
        self.lists = concatenate([self.lists, lists]) if self.lists.size else lists
        self.positions = np.concatenate((self.positions, positions))
        self.arrivals = np.concatenate((self.arrivals, self.arrived + np.arange(lists.size)))
        self.arrived += lists.size

    def keep(self, rows: Array) -> None:
        """Forget all baskets but those of the mask."""
        self.lists = self.lists.where(rows)
        self.positions, self.arrivals = self.positions[rows], self.arrivals[rows]

    def forget_labels(self, at_once: bool = False) -> bool:
        """Drop the labels of items that are gone, once they are the most. Say if that gave the items new numbers."""
        if self.noise or not (at_once or len(self.labels) >= 2 * len(self.lists.items) + _SPARE_LABELS):
            return False
        used = np.flatnonzero(item_counts(self.lists, len(self.labels)))
        labels, self.labels, self._dictionary = self.labels, self.labels.clear(), Dictionary()
        codes = np.zeros(len(labels), np.int32)
        codes[used] = self._codes(labels[used])
        self.lists = ItemLists(self.lists.offsets, codes.take(self.lists.items))
        return True

    def changes(self) -> dict[str, bytes | None]:
        """The baskets that came since the last call as one part, and None for each part whose baskets are all gone."""
        changed: dict[str, bytes | None] = {}
        if self._saved < self.arrived:
            if not self._parts or self._saved - self._parts[-1] >= _PART_BASKETS:
                self._parts.append(self._saved)
            changed[f"{_PART}{self._parts[-1]}"], self._saved = (
                self._packed(self._parts[-1], self.lists.size),
                self.arrived,
            )
        held = dict(
            zip(
                self._parts, np.diff(np.searchsorted(self.arrivals, [*self._parts, self.arrived])).tolist(), strict=True
            )
        )
        for first, count in held.items():
            if not count:
                changed[f"{_PART}{first}"] = None
            elif 10 * count < self._sizes[first]:  # A basket from the future must not keep its whole part.
                changed[f"{_PART}{first}"] = self._packed(first, count)
        self._parts = [first for first, count in held.items() if count]
        self._sizes = {first: self._sizes[first] for first in self._parts}
        changed["store"] = pack(self.arrived)
        if self.noise and not self._catalogue_saved:
            changed["catalogue"], self._catalogue_saved = pack([self.labels.to_list(), self.noise]), True
        return changed

    def _packed(self, first_arrival: int, count: int) -> bytes:
        first = int(np.searchsorted(self.arrivals, first_arrival))
        stop = min(first + count, self.lists.size)
        self._sizes[first_arrival] = stop - first
        lists, labels = self.lists.section(first, stop), self.labels.clear()
        if self.noise is None:
            used, items = np.unique(lists.items, return_inverse=True)
            lists, labels = ItemLists(lists.offsets, items.astype(np.int32)), self.labels.gather(used)
        return pack([self.arrivals[first:stop], self.positions[first:stop], *lists, labels.to_list()])

    def _restore(self, saved: Mapping[str, bytes]) -> None:
        self._saved = self.arrived = unpack(saved["store"], "the saved window")
        if self._catalogue_saved:
            names, noise = unpack(saved["catalogue"], "the saved catalogue")
            self.labels, self.noise = pl.Series(names, dtype=pl.String), Noise(*noise)
        self._parts = sorted(int(name.removeprefix(_PART)) for name in saved if name.startswith(_PART))
        parts = [unpack(saved[f"{_PART}{first}"], "the saved window") for first in self._parts]
        self._sizes = {first: len(part[0]) for first, part in zip(self._parts, parts, strict=True)}
        pieces = []
        for _, _, offsets, items, names in parts:
            lists, labels = ItemLists(offsets, items), pl.Series(names, dtype=pl.String)
            pieces.append(lists if self.noise else self.encode(Baskets(lists, labels)))
        if parts:
            self.lists = concatenate(pieces)
            self.arrivals, self.positions = (np.concatenate([part[column] for part in parts]) for column in (0, 1))
