"""The signed itemsets of MR-CEPNR (Wu, Liu, Liu and Wang), in which an item may be negated.

Singles and pairs are positive and need only support. A longer itemset extends a kept itemset P by the item y of a
later kept sibling: as y if lift(P => y) > 1, as not-y if it is < 1. It is kept on its count and its confidence.
In the trie, item 2r is rank r and item 2r + 1 its negation.
"""

from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, kernel
from ....formats.baskets.item_lists import ItemLists
from ..limits import check_memory, check_rows
from ..workers import Workers, head_ranges
from . import trie
from .bitmaps import Covers, covers, narrow, overlap, ranks_of, transpose
from .eclat import baskets_of
from .eclat_families import Goal, OutOfRoom
from .trie import Lattice, put


class _Search(NamedTuple):
    trie: Array
    bitmaps: Array
    stack: Covers
    goal: Goal
    min_confidence: float


@kernel
def _extend(search: _Search, node: int, siblings_stop: int, length: int, size: int, used: int) -> int:
    """Find all below `node`, whose parent's cover has `size` words. Return how many nodes are then in use."""
    nodes, goal, first = search.trie, search.goal, used
    item, count = nodes[node]["item"], nodes[node]["count"]
    if length == goal.max_length:
        return used
    if used + siblings_stop - node > len(nodes):
        raise OutOfRoom
    size = narrow(search.stack, length - 1, size, search.bitmaps[item >> 1], item & 1 == 1)
    for sibling in range(node + 1, siblings_stop):
        rank = nodes[sibling]["item"] >> 1
        together = overlap(search.stack, length, size, search.bitmaps[rank])
        excess = together * nodes[0]["count"] - count * nodes[1 + rank]["count"]  # It has the sign of lift - 1.
        negated = length > 1 and excess < 0
        kept = count - together if negated else together
        if kept >= goal.min_count and (length == 1 or (excess != 0 and kept / count >= search.min_confidence)):
            put(nodes, used, 2 * rank + negated, kept, 0, 0)
            used += 1
    stop = nodes[node]["stop"] = used
    nodes[node]["first"] = first
    for below in range(first, stop):
        used = _extend(search, below, stop, length + 1, size, used)
    return used


def sign_heads(
    ranked: tuple[Array, Array], heads: tuple[int, int], counts: Array, baskets: int, goal: Goal, min_confidence: float
) -> Array:
    """The task: the itemsets that start with `heads`, from their baskets and every item's count in all `baskets`."""
    lists, goal, items = ItemLists(*ranked), Goal(*goal), len(counts)
    bitmaps, stack = transpose(lists, items, np.arange(items)), covers(min(items, goal.max_length), lists.size)
    nodes = trie.add_level(trie.root(baskets), np.zeros(items, np.int64), 2 * np.arange(items))
    nodes["count"][1:], used, head = counts, len(nodes), heads[0]
    while head < heads[1]:
        try:
            search = _Search(nodes, bitmaps, stack, goal, float(min_confidence))
            used, head = _extend(search, 1 + head, 1 + items, 1, bitmaps.shape[1], used), head + 1
        except OutOfRoom:
            check_rows(len(nodes) - items - 1, goal.max_itemsets)
            check_memory(4 * nodes.nbytes, "the search")
            nodes = np.concatenate((nodes[:used], np.empty(4 * len(nodes) - used, trie.NODE)))
    nodes[0]["first"], nodes[0]["stop"] = 1 + heads[0], 1 + heads[1]
    return trie.as_ints(nodes[:used].copy())


def mine_signed(
    lists: ItemLists, counts: Array, order: Array, goal: Goal, min_confidence: float, workers: Workers
) -> list[Lattice]:
    """The signed itemsets for the frequent items `order`. Another order gives another result."""
    ranked, ranges = lists.recoded(ranks_of(order, len(counts))), head_ranges(counts[order], workers.tasks)
    shared = (counts[order], lists.size, goal, min_confidence)
    tasks = ((baskets_of(heads, ranked, len(order)), (heads.start, heads.stop), *shared) for heads in ranges)
    parts = []
    for heads, nodes in zip(ranges, map(trie.from_ints, workers.run(sign_heads, tasks)), strict=True):
        parts.append(Lattice(nodes, len(nodes) - 1 - len(order) + len(heads)))
        check_memory(sum(part.trie.nbytes for part in parts), "the search")
    check_rows(sum(part.itemsets for part in parts), goal.max_itemsets)
    return parts
