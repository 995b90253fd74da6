"""Running Eclat: rank the items, lay the baskets out, and give each task a run of head items.

A head item's task finds the later items it forms frequent pairs with, which is that head's row of the paper's
distribution table, and every itemset that starts with it. Tasks share nothing, so they can run anywhere.
"""

import threading

import numpy as np

from ....core.jit.kernels import Array
from ....formats.baskets.item_lists import ItemLists
from ..limits import check_memory, check_rows, memory_budget
from ..workers import ONE_THREAD, Workers, head_ranges
from . import trie
from .basket_rows import lay_out
from .bitmaps import item_counts, ranks_of, transpose
from .eclat_bitmaps import intersect, is_dense
from .eclat_families import FREQUENT, MEMBER, PROGRESS, Family, Goal, OutOfRoom, OverLimit, Search
from .eclat_rows import project, tallies_for
from .trie import Lattice

_FIRST_NODES = 1 << 22  # Pages that are never touched cost nothing.
_FEW_NODES = 1 << 16  # For a small search, even one page of a large array is dear: it is a huge page.
_GROWTH = 6
_FEW_STEPS = 200_000  # below which threads cost more than they save


class _Database:
    """The baskets as the search reads them, shared by all threads. Item `order[i]` is `ranks[i]` in the results."""

    def __init__(
        self, lists: ItemLists, counts: Array, order: Array, ranks: Array, goal: Goal, workers: Workers
    ) -> None:
        self.goal, self.baskets = goal, lists.size
        stop = len(order) + 1
        self.members = np.zeros(stop, MEMBER)
        self.members["item"][1:], self.members["count"][1:] = ranks, counts[order]
        # More baskets than any item has, so that none is perfect and each head has a subtree of its own.
        self.family = Family(node=0, baskets=lists.size + 1, length=0, optional=0, first=1, passed=stop, stop=stop)
        occurrences = int(self.members["count"].sum())
        self.cells = occurrences + lists.size
        # A guess, from how many subsets an average basket has.
        self.is_small = occurrences * 2 ** min(occurrences / lists.size, 30) < _FEW_STEPS
        self.bitmaps: Array | None = None
        if is_dense(self.family, lists.size, self.cells, goal.min_count):
            self.bitmaps = transpose(lists, len(counts), order, workers)
            self.members["start"][1:] = np.arange(len(order)) * self.bitmaps.shape[1]
        else:
            self.rows = lay_out(lists, ranks_of(order, len(counts)), self.members, self.family, goal.kind != FREQUENT)
        self._own, self._nodes = threading.local(), list[int]()

    def search(self, heads: range) -> Lattice:
        workspace = getattr(self._own, "workspace", None) or _Workspace(self, 1)
        while True:
            try:
                found = workspace.search(self, (heads.start + 1, heads.stop + 1))
                break
            except OutOfRoom:
                check_memory(workspace.scale * _GROWTH * _FIRST_NODES * trie.NODE.itemsize / 2, "the search")
                workspace = _Workspace(self, workspace.scale * _GROWTH)
            except OverLimit:
                check_rows(np.inf, self.goal.max_itemsets)
        self._own.workspace = workspace
        self._nodes.append(len(found.trie))
        check_memory(sum(self._nodes) * trie.NODE.itemsize, "the search")
        return found


class _Workspace:
    """One thread's work arrays. Its tasks share them, since fresh memory is slow, and leave their tries in a row."""

    def __init__(self, database: _Database, scale: int) -> None:
        self.scale, bitmaps = scale, database.bitmaps
        self._members = np.empty(scale * (4 * len(database.members) + 4096), MEMBER)
        self._members[: len(database.members)] = database.members
        nodes = _FEW_NODES if database.is_small and scale == 1 else scale * _FIRST_NODES
        self._nodes = np.empty(min(nodes, memory_budget() // trie.NODE.itemsize), trie.NODE)
        words = database.cells // 2 if bitmaps is None else 8 * bitmaps.size
        self._bits = np.empty(scale * (words + (1 << 17)), np.uint64)
        if bitmaps is None:
            self._tallies = tallies_for(len(self._members))
            self._free = np.empty(scale * (database.cells + 4096), np.uint32)
        else:
            self._bits[: bitmaps.size] = bitmaps.ravel()

    def search(self, database: _Database, heads: tuple[int, int]) -> Lattice:
        self._nodes[:1] = trie.root(database.baskets)
        search = Search(database.goal, self._nodes, np.array([(1, 0)], PROGRESS), self._members, self._bits)
        if database.bitmaps is None:
            project(search, database.family, heads, database.rows, self._tallies, self._free)
        else:
            intersect(search, database.family, heads, database.bitmaps.size, database.bitmaps.shape[1])
        used, itemsets = search.progress[0].item()
        found, self._nodes = Lattice(self._nodes[:used], int(itemsets)), self._nodes[used:]
        return found


def baskets_of(heads: range, ranked: ItemLists, items: int) -> ItemLists:
    """All that a task needs to see: the baskets with one of its head items."""
    ranks = np.arange(items)
    return ranked.where(ranked.holding((heads.start <= ranks) & (ranks < heads.stop)))


def mine_heads(ranked: tuple[Array, Array], ranks: Array, heads: tuple[int, int], goal: Goal) -> tuple[Array, int]:
    """The task of a worker that does not share our memory."""
    lists, items = ItemLists(*ranked), len(ranks)
    database = _Database(lists, item_counts(lists, items), np.arange(items), ranks, Goal(*goal), ONE_THREAD)
    found = database.search(range(*heads))
    return trie.as_ints(found.trie), found.itemsets


def mine(lists: ItemLists, counts: Array, order: Array, goal: Goal, workers: Workers) -> list[Lattice]:
    """Each task's itemsets among the items of `order`, which `counts` counts. Rank r is `order[r]`."""
    (ranks,) = (counts[order] >= goal.min_count).nonzero()
    if not len(ranks):
        return [Lattice(trie.root(lists.size), 0)]
    frequent = order[ranks]
    if workers.scatter:
        ranked = lists.recoded(ranks_of(frequent, len(counts)))
        tasks = (
            (baskets_of(heads, ranked, len(ranks)), ranks, (heads.start, heads.stop), goal)
            for heads in head_ranges(counts[frequent], workers.tasks)
        )
        parts = [Lattice(trie.from_ints(nodes), itemsets) for nodes, itemsets in workers.run(mine_heads, tasks)]
        for part in parts:
            part.trie[0]["count"] = lists.size
    else:
        database = _Database(lists, counts, frequent, ranks, goal, workers)
        parts = workers.map(database.search, head_ranges(counts[frequent], 1 if database.is_small else workers.tasks))
    check_rows(sum(part.itemsets for part in parts), goal.max_itemsets)
    return parts
