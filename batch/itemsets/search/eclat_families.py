"""Eclat: depth-first search for frequent, closed and maximal itemsets (Zaki 2000). This is what its two forms share.

Items are ranked rarest first. A *family* is the frequent extensions of one itemset. Where its items are dense, each
has a bitmap of its baskets, and the next family comes from intersections (`dense`). Where they are sparse, bitmaps
would be mostly zeros, so the baskets of one item are copied out and counted instead (`sparse`).

An extension that is in all the baskets of an itemset is *perfect*: adding it changes no count, so it is never
searched. Closed and maximal search also keeps the *passed* items, which earlier branches dealt with. If one of them
is perfect, nothing below is closed.
"""

import math
from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, step, unsigned
from .trie import HIDDEN, put

FREQUENT, CLOSED, MAXIMAL = range(3)
# `start` is where the member's bitmap begins or, in a sparse family, its spans.
MEMBER = np.dtype([("item", np.int32), ("count", np.int32), ("start", np.int64)], align=True)
PROGRESS = np.dtype([("nodes", np.int64), ("itemsets", np.float64)], align=True)


class OutOfRoom(Exception):
    """A work array is too small. The search must start again with larger ones."""


class OverLimit(Exception):
    """There are more itemsets than the goal allows."""


class Goal(NamedTuple):
    kind: int
    min_count: int
    max_length: int
    max_itemsets: int


class Search(NamedTuple):
    goal: Goal
    trie: Array
    progress: Array  # one PROGRESS
    members: Array  # a stack of the families on the current path
    bits: Array  # and of their bitmaps


class Family(NamedTuple):
    """`members[first:passed]` extend the itemset at `node`; `members[passed:stop]` are its passed items."""

    node: int
    baskets: int
    length: int
    optional: int  # perfect extensions on the way here: each doubles the itemsets that a node stands for
    first: int
    passed: int
    stop: int


@step
def subsets(items: int, most: int) -> float:
    """How many ways there are to choose at most `most` of `items`."""
    if items <= most:
        return float(1 << items) if items < 62 else math.inf
    total = ways = 1.0
    for size in range(most):
        ways = ways * (items - size) / (size + 1)
        total += ways
    return total


@step
def _claim(search: Search, node: int, children: int) -> int:
    first: int = search.progress[0]["nodes"]
    if first + children > len(search.trie):
        raise OutOfRoom
    search.progress[0]["nodes"] = first + children
    search.trie[node]["first"], search.trie[node]["stop"] = first, first + children
    return first


@step
def record(search: Search, family: Family, heads: tuple[int, int]) -> int:
    """Write members to the trie and return the first node. A perfect member's children are its later siblings."""
    goal, size = search.goal, heads[1] - heads[0]
    first = _claim(search, family.node, size)
    optional, room = family.optional, goal.max_length - family.length - 1
    each, itemsets = subsets(optional, room), 0.0
    for i in range(size):
        member = search.members[unsigned(heads[0] + i)]
        perfect = member["count"] == family.baskets
        put(search.trie, unsigned(first + i), member["item"], member["count"], first + i + 1,
            first + size if perfect else first + i + 1)  # fmt: skip
        itemsets += each
        if perfect:
            optional += 1
            each = subsets(optional, room)
    if goal.kind == FREQUENT:
        _found(search, itemsets)
    return first


@step
def _found(search: Search, itemsets: float) -> None:
    search.progress[0]["itemsets"] += itemsets
    if search.progress[0]["itemsets"] > search.goal.max_itemsets:
        raise OverLimit


@step
def enlist(search: Search, at: int, item: int, count: int, start: int) -> None:
    member = search.members[unsigned(at)]
    member["item"], member["count"], member["start"] = item, count, start


@step
def absorb(search: Search, node: int, item: int) -> int:
    """Add a perfect extension to a closed set, and return the node that now stands for the set."""
    below = _claim(search, node, 1)
    put(search.trie, below, item, search.trie[node]["count"], 0, 0)
    search.trie[node]["count"] = HIDDEN
    return below


@step
def judge(search: Search, family: Family, closed: bool) -> bool:
    """Report or hide the family's own itemset, and say whether to search below it."""
    goal = search.goal
    if goal.kind != FREQUENT:
        if closed and family.length <= goal.max_length and (goal.kind == CLOSED or family.stop == family.first):
            _found(search, 1.0)
        else:
            search.trie[family.node]["count"] = HIDDEN
    return closed and family.passed > family.first and family.length < goal.max_length


@step
def reclaim(search: Search, node: int, nodes: int, itemsets: float) -> None:
    """Give back the nodes of a branch that reported nothing."""
    if search.goal.kind != FREQUENT and search.progress[0]["itemsets"] == itemsets:
        search.progress[0]["nodes"] = nodes
        search.trie[node]["stop"] = search.trie[node]["first"]
