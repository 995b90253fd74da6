"""Negative rules: X => not Y, not X => Y and not X => not Y, where "not X" means that a basket lacks some of X.

X and Y are disjoint and each frequent. A rule is kept on its own count and confidence, and a lift above 1.
X with Y need not be frequent, so their joint count is in no trie and is taken from bitmaps.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, kernel, popcount
from ....formats.baskets.item_lists import ItemLists
from ..limits import check_memory
from .from_trie import FoundRules, Itemsets

FORMS = ("X => Y", "X => not Y", "not X => Y", "not X => not Y")
_BATCH_CELLS = 1 << 19  # pairs of itemsets, or words of bitmaps, at a time
_OVERLAPPING = -1


class Thresholds(NamedTuple):
    min_count: int
    min_confidence: float
    max_length: int


@kernel
def _intersect_each(lists: ItemLists, bitmaps: Array, result: Array) -> None:
    for row in range(len(result)):
        result[row] = ~np.uint64(0)
        for item in lists.items[lists.offsets[row] : lists.offsets[row + 1]]:
            for word in range(result.shape[1]):
                result[row, word] &= bitmaps[item, word]


@kernel
def _count_pairs(x_bitmaps: Array, y_words: Array, joint: Array) -> None:
    """`y_words` has one row per word, so that each word of X meets all Y at once, and zero words are skipped."""
    for x in range(len(joint)):
        for place, word in enumerate(x_bitmaps[x]):
            for y in range(joint.shape[1] if word else 0):
                joint[x, y] += popcount(word & y_words[place, y])


@kernel
def _mark_overlaps(xs: ItemLists, ys: ItemLists, groups: Array, last_x: Array, joint: Array) -> None:
    for x in range(len(joint)):
        for item in xs.items[xs.offsets[x] : xs.offsets[x + 1]]:
            last_x[groups[item]] = x
        for y in range(joint.shape[1]):
            for cell in range(ys.offsets[y], ys.offsets[y + 1]):
                if last_x[groups[ys.items[cell]]] == x:
                    joint[x, y] = _OVERLAPPING


def _bitmaps_of(lists: ItemLists, bitmaps: Array) -> Array:
    check_memory(16 * lists.size * bitmaps.shape[1], "the bitmaps of the consequents")
    result = np.empty((lists.size, bitmaps.shape[1]), np.uint64)
    _intersect_each(lists, bitmaps, result)
    return result


class NegativeRules:
    """Pairs antecedents with a fixed list of consequents. Itemsets hold ranks; `bitmaps` has a row for each rank.

    The two sides never have ranks of the same one of `groups`: "cold => not warm" would say nothing.
    """

    def __init__(
        self, consequents: Itemsets, bitmaps: Array, groups: Array, baskets: int, thresholds: Thresholds
    ) -> None:
        self._ys, self._bitmaps, self._baskets, self._thresholds = consequents, bitmaps, baskets, thresholds
        self._groups = groups
        self._y_words = np.ascontiguousarray(_bitmaps_of(consequents.lists, bitmaps).T)

    def __call__(self, antecedents: Itemsets) -> Iterator[tuple[str, FoundRules]]:
        """Batches of one form each. The counts of a negated side are those of the negation."""
        rows = _BATCH_CELLS // max(*self._y_words.shape, 1) + 1
        for start in range(0, antecedents.lists.size, rows):
            stop = start + rows
            yield from self._pair(Itemsets(antecedents.lists.section(start, stop), antecedents.counts[start:stop]))

    def _pair(self, xs: Itemsets) -> Iterator[tuple[str, FoundRules]]:
        ys, baskets, (min_count, min_confidence, max_length) = self._ys, self._baskets, self._thresholds
        both = np.zeros((xs.lists.size, ys.lists.size), np.int64)
        _count_pairs(_bitmaps_of(xs.lists, self._bitmaps), self._y_words, both)
        _mark_overlaps(xs.lists, ys.lists, self._groups, np.full(self._groups.max(initial=0) + 1, -1), both)
        lengths = np.diff(xs.lists.offsets)[:, None] + np.diff(ys.lists.offsets)
        allowed = (both != _OVERLAPPING) & (lengths <= max_length)
        x, y = xs.counts.astype(np.int64)[:, None], ys.counts.astype(np.int64)
        excess = both * baskets - x * y  # Negating one side flips its sign, and negating both keeps it.
        for form, lifted, count, left, right in (
            (FORMS[1], excess < 0, x - both, x, baskets - y),
            (FORMS[2], excess < 0, y - both, baskets - x, y),
            (FORMS[3], excess > 0, baskets - x - y + both, baskets - x, baskets - y),
        ):
            i, j = np.nonzero(allowed & lifted & (count >= min_count) & (count / left.clip(1) >= min_confidence))
            antecedents = Itemsets(xs.lists.take(i), left[i, 0].astype(np.int32))
            consequents = Itemsets(ys.lists.take(j), right[j].astype(np.int32))
            yield form, FoundRules(antecedents, consequents, count[i, j].astype(np.int32))
