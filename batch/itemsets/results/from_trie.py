"""Reading itemsets and rules off a trie, a batch at a time. A walk stops when its batch is full, and goes on later."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import (
    BLOCK_BYTES,
    Array,
    copy_over,
    inner,
    kernel,
    lowest_bit,
    popcount,
    prefetch,
    signed,
    step,
    unsigned,
)
from ....formats.baskets.item_lists import ItemLists
from ..search.eclat_families import subsets
from ..search.trie import HIDDEN, Lattice, child, seek
from .pages import Pages

BATCH_ROWS = 1 << 20
_ITEMS_PER_ROW = 12
_MAX_RULE_LENGTH = 62  # An itemset this long has more subsets than any result may have rows.
_EVERY_POSITION = -1
_DONE = -1
_LEVEL = np.dtype([("next", np.int64), ("stop", np.int64), ("parent", np.int64)], align=True)
_LINK = np.dtype([("node", np.int32), ("next", np.int32), ("stop", np.int32)], align=True)
_PLACE = np.dtype([("depth", np.int64), ("rows", np.int64)], align=True)


class Shape(NamedTuple):
    """Which itemsets, or sides of a rule, are wanted: of each row of `required`, a mask of ranks, one must occur."""

    min_length: int
    max_length: int
    required: Array


class RuleShape(NamedTuple):
    antecedent: Shape
    consequent: Shape
    max_length: int
    min_confidence: float


class Itemsets(NamedTuple):
    lists: ItemLists
    counts: Array


class FoundRules(NamedTuple):
    antecedents: Itemsets
    consequents: Itemsets
    counts: Array


class _Walk(NamedTuple):
    trie: Array
    spelling: Array  # what to write for each rank
    place: Array  # one _PLACE
    levels: Array  # for each depth, the siblings still to visit
    ranks: Array  # the itemset on the way down
    spelled: Array


def _start(trie: Array, heads: range, spelling: Array) -> _Walk:
    deepest = min(len(spelling), len(trie)) + 1
    levels = np.empty(deepest, _LEVEL)
    levels[0] = (heads.start, heads.stop, 0)
    spelled = np.empty(deepest + BLOCK_BYTES, spelling.dtype)
    return _Walk(trie, spelling, np.zeros(1, _PLACE), levels, np.empty(deepest, np.int32), spelled)


def _room(pages: Pages, rows: int, items: int, dtype: np.dtype) -> Itemsets:
    offsets = pages.empty(rows + 1, np.int64)
    offsets[0] = 0
    return Itemsets(ItemLists(offsets, pages.empty(items + 2 * BLOCK_BYTES, dtype)), pages.empty(rows, np.int32))


def _filled(batch: Itemsets, rows: int) -> Itemsets:
    offsets, items = batch.lists
    arrays = [offsets[: rows + 1], items[: offsets[rows]], batch.counts[:rows]]
    # A view would keep all of a mostly empty batch alive.
    offsets, items, counts = (array.copy() for array in arrays) if 8 * rows < len(batch.counts) else arrays
    return Itemsets(ItemLists(offsets, items), counts)


@step
def _meets(required: Array, ranks: Array, length: int, positions: int) -> bool:
    """Whether the items at `positions`, a mask of bits, meet every requirement."""
    for requirement in range(len(required)):
        met = False
        for position in range(length):
            met |= required[requirement, ranks[position]] and (positions >> min(position, 63)) & 1 == 1
        if not met:
            return False
    return True


@kernel
def _walk_itemsets(walk: _Walk, shape: Shape, batch: Itemsets) -> int:
    offsets, items = batch.lists
    depth, rows, size = walk.place[0]["depth"], 0, 0
    node, stop = walk.levels[depth]["next"], walk.levels[depth]["stop"]
    while rows < len(batch.counts) and size + depth + BLOCK_BYTES < len(items):
        if node == stop:
            depth -= 1
            if depth == _DONE:
                break
            node, stop = walk.levels[unsigned(depth)]["next"], walk.levels[unsigned(depth)]["stop"]
            continue
        visited = walk.trie[unsigned(node)]
        node += 1
        walk.ranks[unsigned(depth)] = visited["item"]
        spelled = walk.spelling[unsigned(visited["item"])]
        wanted = visited["count"] != HIDDEN and depth + 1 >= shape.min_length
        if wanted and _meets(shape.required, walk.ranks, depth + 1, _EVERY_POSITION):
            copy_over(items, size, walk.spelled, 0, depth)
            items[unsigned(size + depth)] = spelled
            size += depth + 1
            offsets[unsigned(rows + 1)], batch.counts[unsigned(rows)] = size, visited["count"]
            rows += 1
        if visited["first"] < visited["stop"] and depth + 1 < shape.max_length:
            level = walk.levels[unsigned(depth)]
            level["next"], level["stop"], walk.spelled[unsigned(depth)] = node, stop, spelled
            depth, node, stop = depth + 1, visited["first"], visited["stop"]
    walk.place[0]["depth"] = depth
    walk.levels[depth]["next"], walk.levels[depth]["stop"] = node, stop
    return rows


def itemsets_below(heads: range, lattice: Lattice, spelling: Array, shape: Shape, pages: Pages) -> Iterator[Itemsets]:
    """The itemsets that start with the nodes `heads`. There is always one batch."""
    walk, rows = _start(lattice.trie, heads, spelling), min(lattice.itemsets + 1, BATCH_ROWS)
    while walk.place[0]["depth"] != _DONE:
        batch = _room(pages, rows, rows * _ITEMS_PER_ROW + len(walk.levels), spelling.dtype)
        yield _filled(batch, _walk_itemsets(walk, shape, batch))


@step
def _count_of(walk: _Walk, length: int, positions: int) -> int:
    node = 0
    for position in range(length):
        if (positions >> position) & 1:
            node = child(walk.trie, node, walk.ranks[position])
    count: int = walk.trie[node]["count"]
    return count


@step
def _allowed(walk: _Walk, shape: RuleShape, length: int, consequent: int) -> bool:
    return (
        length - popcount(np.uint64(consequent)) <= shape.antecedent.max_length
        and _meets(shape.consequent.required, walk.ranks, length, consequent)
        and _meets(shape.antecedent.required, walk.ranks, length, ~consequent)
    )


@step
def _write_side(walk: _Walk, side: Itemsets, row: int, length: int, positions: int) -> None:
    size = side.lists.offsets[row]
    for position in range(length):
        side.lists.items[size] = walk.spelled[position]
        size += (positions >> position) & 1
    side.lists.offsets[row + 1], side.counts[row] = size, _count_of(walk, length, positions)


@inner
def _widen(
    walk: _Walk, shape: RuleShape, batch: FoundRules, length: int, count: int, consequent: int, others: int
) -> None:
    """Move each of the positions `others` to the consequent. Confidence only falls by that, so a failure is final."""
    size = popcount(np.uint64(consequent)) + 1
    while others and size <= min(shape.consequent.max_length, length - 1):
        wider, others = consequent | (others & -others), others & (others - 1)
        if count / _count_of(walk, length, ~wider) >= shape.min_confidence:
            if size > 1 and _allowed(walk, shape, length, wider):
                row = walk.place[0]["rows"]
                _write_side(walk, batch.antecedents, row, length, ~wider)
                _write_side(walk, batch.consequents, row, length, wider)
                batch.counts[row], walk.place[0]["rows"] = count, row + 1
            _widen(walk, shape, batch, length, count, wider, others)


@kernel
def _walk_rules(walk: _Walk, links: Array, singles: Array, shape: RuleShape, batch: FoundRules) -> int:
    """`links[d, j]` follows the itemset at depth d without its item j, so that no antecedent is looked up afresh."""
    trie, antecedents, consequents = walk.trie, batch.antecedents, batch.consequents
    depth, rows = walk.place[0]["depth"], 0
    required = len(shape.antecedent.required) + len(shape.consequent.required)
    any_side = not required and shape.antecedent.max_length >= shape.max_length - 1
    while depth != _DONE:
        level, length = walk.levels[unsigned(depth)], depth + 1
        if level["next"] == level["stop"]:
            depth -= 1
            continue
        most = length if shape.consequent.max_length == 1 else int(subsets(length, shape.consequent.max_length))
        size = antecedents.lists.offsets[unsigned(rows)]
        if rows + most > len(batch.counts) or size + most * length + BLOCK_BYTES > len(antecedents.lists.items):
            break
        node = level["next"]
        level["next"] = node + 1
        visited = trie[unsigned(node)]
        item, count, here = visited["item"], visited["count"], links[unsigned(depth)]
        walk.ranks[unsigned(depth)], walk.spelled[unsigned(depth)] = item, walk.spelling[unsigned(item)]

        here[unsigned(depth)]["node"] = level["parent"]
        confident = (count / trie[unsigned(level["parent"])]["count"] >= shape.min_confidence and depth > 0) << depth
        for position in range(depth):
            link = here[position]
            link["node"] = found = seek(trie, signed(link["next"]), link["stop"], item)
            link["next"] = found + 1
            confident |= (count / trie[unsigned(found)]["count"] >= shape.min_confidence) << position

        left = confident
        while left:
            position, left = lowest_bit(np.uint64(left)), left & (left - 1)
            if any_side or _allowed(walk, shape, length, 1 << position):
                row, at = unsigned(rows), unsigned(position)
                copy_over(antecedents.lists.items, size, walk.spelled, 0, position)
                copy_over(antecedents.lists.items, size + position, walk.spelled, position + 1, depth - position)
                size, rows, end = size + depth, rows + 1, consequents.lists.offsets[row]
                consequents.lists.items[unsigned(end)] = walk.spelled[at]
                antecedents.lists.offsets[unsigned(rows)], consequents.lists.offsets[unsigned(rows)] = size, end + 1
                antecedents.counts[row] = trie[unsigned(here[at]["node"])]["count"]
                consequents.counts[row], batch.counts[row] = singles[unsigned(walk.ranks[at])], count
        if shape.consequent.max_length > 1:
            walk.place[0]["rows"] = rows
            _widen(walk, shape, batch, signed(length), signed(count), signed(0), signed(confident))
            rows = walk.place[0]["rows"]

        if visited["first"] < visited["stop"] and length < shape.max_length:
            depth += 1
            below = walk.levels[unsigned(depth)]
            below["next"], below["stop"], below["parent"] = visited["first"], visited["stop"], node
            for position in range(length):
                link, subset = links[unsigned(depth), position], trie[unsigned(here[position]["node"])]
                link["next"], link["stop"] = subset["first"], subset["stop"]
                prefetch(trie, signed(subset["first"]))
    walk.place[0]["depth"] = depth
    return rows


def rules_below(
    heads: range, lattice: Lattice, spelling: Array, shape: RuleShape, pages: Pages
) -> Iterator[FoundRules]:
    """The rules of the itemsets that start with `heads`. The trie must hold every subset of its itemsets."""
    walk, links = _start(lattice.trie, heads, spelling), np.empty((_MAX_RULE_LENGTH, _MAX_RULE_LENGTH), _LINK)
    singles, first_level = np.zeros(len(spelling), np.int32), lattice.trie[1 : lattice.heads.stop]
    singles[first_level["item"]] = first_level["count"]
    room = min(4 * lattice.itemsets + 64, BATCH_ROWS)
    while walk.place[0]["depth"] != _DONE:
        antecedents = _room(pages, room, room * _ITEMS_PER_ROW, spelling.dtype)
        consequents = _room(pages, room, room * min(shape.consequent.max_length, _MAX_RULE_LENGTH), spelling.dtype)
        batch = FoundRules(antecedents, consequents, pages.empty(room, np.int32))
        rows = _walk_rules(walk, links, singles, shape, batch)
        room *= 1 if rows else 2  # One itemset's rules must fit into a batch.
        yield FoundRules(_filled(antecedents, rows), _filled(consequents, rows), batch.counts[:rows])
