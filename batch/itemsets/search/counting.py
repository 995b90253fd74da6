"""Counting given itemsets. The baskets are split by rows; each block is a task, and the blocks' counts add up."""

from typing import Protocol

import numpy as np

from ....core.jit.kernels import Array, kernel, signed
from ....formats.baskets.item_lists import ItemLists
from ..workers import Workers
from . import trie
from .bitmaps import Covers, covers, narrow, overlap, ranks_of, transpose

_BLOCK_BITS = 1 << 25  # of a block's bitmaps: they should fit into the cache
_MIN_BLOCK_ROWS = 1 << 12


class Countable(Protocol):
    def __len__(self) -> int: ...

    def bitmaps(self, start: int, stop: int, items: Array) -> Array:
        """For each of `items`, a bit for each basket from `start` to `stop`."""


class Exact:
    """Lists of items, as something to count in."""

    def __init__(self, lists: ItemLists, items: int) -> None:
        self._lists, self._items = lists, items

    def __len__(self) -> int:
        return self._lists.size

    def bitmaps(self, start: int, stop: int, items: Array) -> Array:
        return transpose(self._lists.section(start, stop), self._items, items)


@kernel
def _count_below(nodes: Array, node: int, bitmaps: Array, stack: Covers, depth: int, size: int, counts: Array) -> None:
    for below in range(signed(nodes[node]["first"]), signed(nodes[node]["stop"])):
        bitmap = bitmaps[nodes[below]["item"]]
        counts[below] = overlap(stack, depth, size, bitmap)
        if counts[below] and nodes[below]["first"] < nodes[below]["stop"]:
            _count_below(nodes, below, bitmaps, stack, depth + 1, narrow(stack, depth, size, bitmap, False), counts)


def count_block(nodes: Array, bitmaps: Array, baskets: int) -> Array:
    """The task: in how many baskets of one block each itemset of a plain trie is."""
    plain = trie.from_ints(nodes)
    counts = np.zeros(len(plain), np.int32)
    counts[0] = baskets
    _count_below(plain, 0, bitmaps, covers(len(trie.level_starts(plain)), baskets), 0, bitmaps.shape[1], counts)
    return counts


def count(plain: Array, order: Array, baskets: Countable, workers: Workers) -> Array:
    """For each node of a plain trie of ranks in `order`, how many baskets hold its itemset."""
    used = np.flatnonzero(np.bincount(plain["item"][1:]))
    nodes = trie.as_ints(plain).copy()
    trie.from_ints(nodes)["item"] = ranks_of(used, len(order) + 1).take(plain["item"])
    rows = max(
        min(_BLOCK_BITS // (len(used) + 1), len(baskets) // max(workers.slots, workers.threads) + 1), _MIN_BLOCK_ROWS
    )
    blocks = ((start, min(start + rows, len(baskets))) for start in range(0, len(baskets), rows))
    tasks = ((nodes, baskets.bitmaps(start, stop, order[used]), stop - start) for start, stop in blocks)
    return sum(workers.run(count_block, tasks), np.zeros(len(plain), np.int32))
