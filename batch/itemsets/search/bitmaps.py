"""The vertical layout: for each item, one bit per basket."""

import functools
from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, bit, kernel, popcount, step, unsigned
from ....formats.baskets.item_lists import NO_ITEM, ItemLists
from ..limits import check_memory
from ..workers import ONE_THREAD, Workers

ALL = ~np.uint64(0)
NONE = np.uint64(0)


class Covers(NamedTuple):
    """For each depth of a search, the baskets of its itemset: only the words that are not zero, and their places."""

    places: Array
    words: Array


def covers(depth: int, baskets: int) -> Covers:
    """Room for a search `depth` items deep. At depth 0, the empty set covers every basket."""
    shape = (depth + 1, (baskets + 63) // 64)
    result = Covers(np.empty(shape, np.uint32), np.empty(shape, np.uint64))
    result.places[0], result.words[0] = np.arange(shape[1]), ALL
    result.words[0, -1:] >>= np.uint64(-baskets % 64)
    return result


@step
def overlap(stack: Covers, depth: int, size: int, bitmap: Array) -> int:
    """How many baskets of the cover at `depth`, which has `size` words, are in `bitmap`."""
    places, words, count = stack.places[depth], stack.words[depth], 0
    for i in range(size):
        count += popcount(words[i] & bitmap[places[i]])
    return count


@step
def narrow(stack: Covers, depth: int, size: int, bitmap: Array, negated: bool) -> int:
    """Put at `depth + 1` the part of the cover that is in `bitmap`, or that is not. Return its size."""
    flip, kept = ALL if negated else NONE, 0
    for i in range(size):
        place = stack.places[depth, i]
        word = stack.words[depth, i] & (bitmap[place] ^ flip)
        stack.places[depth + 1, unsigned(kept)], stack.words[depth + 1, unsigned(kept)] = place, word
        kept += word != NONE
    return kept


def ranks_of(order: Array, items: int) -> Array:
    """For each of `items` items, its place in `order`."""
    ranks = np.full(items, NO_ITEM, np.int32)
    ranks[order] = np.arange(len(order))
    return ranks


@kernel
def _transpose(lists: ItemLists, order: Array, bitmaps: Array, words: tuple[int, int], column: Array) -> None:
    """64 baskets at a time go into `column`, which has a word for every item and stays in the cache."""
    rows = len(lists.offsets) - 1
    for word in range(words[0], words[1]):
        for row in range(64 * word, min(64 * word + 64, rows)):
            mask = bit(row)
            for cell in range(lists.offsets[row], lists.offsets[row + 1]):
                column[unsigned(lists.items[unsigned(cell)])] |= mask
        for rank, item in enumerate(order):
            bitmaps[rank, word], column[item] = column[item], 0


def transpose(lists: ItemLists, items: int, order: Array, workers: Workers = ONE_THREAD) -> Array:
    """The bitmaps of `order`, out of `items` items, with shape (len(order), words)."""
    words = (lists.size + 63) // 64
    check_memory(8 * len(order) * words, "the bitmaps of the frequent items")
    bitmaps = np.empty((len(order), words), np.uint64)
    workers.map(
        lambda run: _transpose(lists, order, bitmaps, (run.start, run.stop), np.zeros(items, np.uint64)),
        workers.shares(words, len(lists.items)),
        brief=True,
    )
    return bitmaps


@kernel
def _tally(items: Array, counts: Array) -> None:
    for item in items:
        counts[unsigned(item)] += 1


def item_counts(lists: ItemLists, items: int, workers: Workers = ONE_THREAD) -> Array:
    """In how many baskets each item is. Unlike `bincount`, this does not first copy the items to 64 bits."""

    def count(cells: range) -> Array:
        counts = np.zeros(items, np.int64)
        _tally(lists.items[cells.start : cells.stop], counts)
        return counts

    cells = len(lists.items)
    return functools.reduce(np.add, workers.map(count, workers.shares(cells, cells), brief=True))
