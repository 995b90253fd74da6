"""The one store of itemsets: a prefix tree in an array.

Node 0 is the empty set. A node's children are `trie[first:stop]`, in rising order of item, and an itemset is the
items on a path. Eclat lets several nodes share one run of children, so that a million itemsets may take a thousand
nodes. In a *plain* trie each itemset has a node of its own, and the nodes stand level by level.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, kernel, signed, step, unsigned

NODE = np.dtype([("item", np.int32), ("count", np.int32), ("first", np.int32), ("stop", np.int32)], align=True)
HIDDEN = 0  # The count of a node that only leads to others, as on the way to a closed set.
UNCOUNTED = -1
ABSENT = -1


class Lattice(NamedTuple):
    """Itemsets of ranks, and how many of them there are: far more than nodes, if the trie shares any."""

    trie: Array
    itemsets: int

    @property
    def heads(self) -> range:
        """The nodes of the single items."""
        return range(self.trie[0]["first"], self.trie[0]["stop"])


def from_ints(values: Array) -> Array:
    """Invert `as_ints`."""
    return values.view(NODE)


def as_ints(trie: Array) -> Array:
    """The trie as an array that can be packed."""
    return trie.view(np.int32)


def root(baskets: int) -> Array:
    """The trie of the empty set alone."""
    return np.array([(0, baskets, 1, 1)], NODE)


@step
def put(trie: Array, node: int, item: int, count: int, first: int, stop: int) -> None:
    record = trie[node]
    record["item"], record["count"], record["first"], record["stop"] = item, count, first, stop


@step
def seek(trie: Array, start: int, stop: int, item: int) -> int:
    """The first node of a run whose item is not below `item`. It is usually the very first."""
    if start < stop and trie[unsigned(start)]["item"] >= item:
        return start
    size = stop - start
    while size > 1:
        half = size >> 1
        start += half & (trie[unsigned(start + half)]["item"] - item) >> 32  # all ones if it is below, with no branch
        size -= half
    return start + size


@step
def child(trie: Array, node: int, item: int) -> int:
    stop = trie[node]["stop"]
    found = seek(trie, signed(trie[node]["first"]), stop, item)
    return found if found < stop and trie[found]["item"] == item else ABSENT


@kernel
def _graft(trie: Array, at: int, nodes: Array, shift: int) -> None:
    for i, old in enumerate(nodes):
        put(trie, unsigned(at + i), old["item"], old["count"], old["first"] + shift, old["stop"] + shift)


def join(parts: Sequence[Lattice]) -> Lattice:
    """One trie from those of consecutive runs of head items."""
    if len(parts) == 1:
        return parts[0]
    trie = np.empty(1 + sum(len(part.trie) - part.heads.start for part in parts), NODE)
    head, at = 1, 1 + sum(len(part.heads) for part in parts)
    trie[0] = (0, parts[0].trie[0]["count"], head, at)
    for part in parts:
        heads, shift = part.heads, at - part.heads.stop
        _graft(trie, head, part.trie[heads.start : heads.stop], shift)
        _graft(trie, at, part.trie[heads.stop :], shift)
        head, at = head + len(heads), shift + len(part.trie)
    return Lattice(trie, sum(part.itemsets for part in parts))


@kernel
def _unite(union: Array, origins: Array, known: Array, other: Array, max_length: int) -> int:
    put(union, 0, 0, known[0]["count"], 1, 1)
    origins[0, 0] = origins[0, 1] = 0
    size, level_stop, length = 1, 1, 0
    for node in range(len(union)):
        if node == size:
            break
        if node == level_stop:
            level_stop, length = size, length + 1
        a = a_stop = b = b_stop = 0
        if length < max_length and origins[node, 0] != ABSENT:
            a, a_stop = known[origins[node, 0]]["first"], known[origins[node, 0]]["stop"]
        if length < max_length and origins[node, 1] != ABSENT:
            b, b_stop = other[origins[node, 1]]["first"], other[origins[node, 1]]["stop"]
        union[node]["first"] = size
        while a < a_stop or b < b_stop:
            in_a = b >= b_stop or (a < a_stop and known[a]["item"] <= other[b]["item"])
            in_b = a >= a_stop or (b < b_stop and other[b]["item"] <= known[a]["item"])
            item = known[a]["item"] if in_a else other[b]["item"]
            put(union, size, item, known[a]["count"] if in_a else UNCOUNTED, 0, 0)
            origins[size, 0], origins[size, 1] = a if in_a else ABSENT, b if in_b else ABSENT
            size, a, b = size + 1, a + in_a, b + in_b
        union[node]["stop"] = size
    return size


def unite(known: Array, other: Array, itemsets: int, max_length: int) -> Array:
    """The plain trie of at most `itemsets` itemsets that are in either. Those only in `other` are `UNCOUNTED`."""
    union = np.empty(itemsets + 1, NODE)
    return union[: _unite(union, np.empty((itemsets + 1, 2), np.int32), known, other, max_length)]


def as_plain(lattice: Lattice, max_length: int) -> Array:
    """The itemsets of a search that was limited to `max_length`, each with a node of its own."""
    return unite(lattice.trie, root(0), lattice.itemsets, max_length)


def parents(plain: Array) -> Array:
    """Each node's parent; the root is its own."""
    return np.concatenate(([0], np.repeat(np.arange(len(plain)), plain["stop"] - plain["first"])))


def select(plain: Array, keep: Array) -> Array:
    """The nodes of a mask that holds the parent of each of them."""
    before = np.zeros(len(plain) + 1, np.int32)
    np.cumsum(keep, out=before[1:])
    kept = plain.take(np.flatnonzero(keep))
    kept["first"], kept["stop"] = before.take(kept["first"]), before.take(kept["stop"])
    return kept


def add_level(plain: Array, level_parents: Array, items: Array) -> Array:
    """Append uncounted nodes below the deepest level. They come in order of parent, then item."""
    grown = np.zeros(len(plain) + len(items), NODE)
    grown["item"] = np.concatenate((plain["item"], items))
    grown["count"] = np.concatenate((plain["count"], np.full(len(items), UNCOUNTED)))
    children = np.bincount(level_parents, minlength=len(grown))
    children[: len(plain)] += plain["stop"] - plain["first"]
    grown["stop"] = 1 + np.cumsum(children)
    grown["first"] = grown["stop"] - children
    return grown


def level_starts(plain: Array) -> list[int]:
    """The first node of each length from 0 up, and then the number of nodes."""
    starts = [0, 1]
    while starts[-1] < len(plain):
        starts.append(int(plain[starts[-1] - 1]["stop"]))
    return starts
