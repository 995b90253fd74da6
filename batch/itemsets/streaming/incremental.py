"""Frequent itemsets of a sliding window, without mining all of it at every slide.

Now and then the window is mined at a threshold somewhat below its own, the *floor*. Those itemsets are tracked: each
slide adds and subtracts their counts in the baskets that came and went. Any other itemset had less than the floor
then, so it can be frequent only by making up the difference in the baskets added since. Those few baskets are mined
for such newcomers, which are counted once in the window and then tracked too. The result is always exact.
"""

from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array
from ....formats.baskets.item_lists import ItemLists, concatenate
from ..limits import TooLarge
from ..search import trie
from ..search.bitmaps import item_counts, ranks_of
from ..search.counting import Exact, count
from ..search.eclat import mine
from ..search.eclat_families import FREQUENT, Goal
from ..search.trie import Lattice
from ..workers import ONE_THREAD

_FLOOR = 2 / 3  # of the threshold
_LEAST_SUPPORT = 2  # among the added baskets, in window supports: below it, newcomers cost more than a fresh start
_MAX_SLIDE = 0.04  # of the window: mining below the threshold pays only if it serves several slides
_MAX_TRACKED = 1  # itemsets per basket: counting many more takes longer than mining them
_REST = 32  # slides before tracking is tried again on data that has too many itemsets


class Slide(NamedTuple):
    window: ItemLists
    added: ItemLists
    removed: ItemLists
    items: int


def _without_loners(plain: Array) -> Array:
    """Drop the items that are in no pair. They make no rule, and are often the most."""
    heads = plain[1 : plain[0]["stop"]]
    keep = np.ones(len(plain), bool)
    keep[1 : len(heads) + 1] = (heads["first"] < heads["stop"]) | np.isin(
        heads["item"], plain["item"][len(heads) + 1 :]
    )
    return trie.select(plain, keep)


def _with_ancestors(plain: Array, nodes: Array) -> Array:
    parents, above, paths = trie.parents(plain), np.flatnonzero(nodes), nodes.copy()
    while above.any():
        above = parents[above]
        paths[above] = True
    return paths


class Tracker:
    """It holds only a cache, so it needs no checkpoint. Its steps are too short to share among threads."""

    def __init__(self, max_length: int) -> None:
        self._max_length, self._rest = max_length, 0
        self._tracked: Array | None = None
        self._order, self._floor, self._added = np.empty(0, np.int64), 0, concatenate([])

    def frequent(self, slide: Slide, min_count: int) -> tuple[Lattice, Array] | None:
        """The window's itemsets for rules and the item of each rank, or None if tracking does not pay here."""
        self._rest = max(self._rest - 1, 0)
        size = slide.window.size
        if self._rest or min_count > size or max(slide.added.size, slide.removed.size) > _MAX_SLIDE * size:
            self._tracked = None
            return None
        self._added = concatenate([self._added, slide.added])
        margin = min_count - self._floor + 1
        try:
            if self._tracked is None or margin < 1 or margin * size < _LEAST_SUPPORT * min_count * self._added.size:
                self._tracked = self._start(slide, min_count)
            else:
                self._tracked = self._follow(self._tracked, slide, margin)
        except TooLarge:
            self._tracked, self._rest = None, _REST
            return None
        frequent = _without_loners(trie.select(self._tracked, self._tracked["count"] >= min_count))
        ranks = frequent["item"][1 : frequent[0]["stop"]].copy()
        frequent["item"] = ranks_of(ranks, len(self._order) + 1).take(frequent["item"])
        return Lattice(frequent, len(frequent) - 1), self._order[ranks]

    def _mine(self, lists: ItemLists, counts: Array, min_count: int, slide: Slide) -> Lattice:
        goal = Goal(FREQUENT, min_count, self._max_length, _MAX_TRACKED * slide.window.size)
        return trie.join(mine(lists, counts, self._order, goal, ONE_THREAD))

    def _start(self, slide: Slide, min_count: int) -> Array:
        counts = item_counts(slide.window, slide.items)
        self._order, self._added = np.argsort(counts, kind="stable"), concatenate([])
        self._floor = max(int(_FLOOR * min_count), 1)
        return trie.as_plain(self._mine(slide.window, counts, self._floor, slide), self._max_length)

    def _follow(self, tracked: Array, slide: Slide, margin: int) -> Array:
        def counted(plain: Array, lists: ItemLists) -> Array:
            return count(plain, self._order, Exact(lists, slide.items), ONE_THREAD)

        self._order = np.concatenate((self._order, np.arange(len(self._order), slide.items)))
        tracked["count"] += counted(tracked, slide.added) - counted(tracked, slide.removed)
        rising = self._mine(self._added, item_counts(self._added, slide.items), margin, slide)
        tracked = trie.unite(tracked, rising.trie, len(tracked) + rising.itemsets, self._max_length)
        new = tracked["count"] == trie.UNCOUNTED
        if new.any():
            paths = _with_ancestors(tracked, new)
            tracked["count"][paths] = counted(trie.select(tracked, paths), slide.window)
        return tracked
