"""The blend's arithmetic. Classes and hidden units lie along lanes, and so do rows in the boosted trees."""

import numpy as np

from ...core.jit.kernels import Array, kernel, signed, single, step, unsigned
from ...core.jit.simd import WIDTH, above, add_product, every, exp, larger, largest, log, total
from ...core.jit.structs import Bundle, array, inner, integer, lanes, short_loops
from .members import BOOSTED, MEMBERS, NET, TREE

TILE = 64  # Rows that go through the boosted trees together.
CLIP = 4.0
UNITS_AT_ONCE = 4 * WIDTH
LARGEST = float(np.finfo(np.float32).max)
_TILE_GROUPS = TILE // WIDTH
_FEW_ROWS = 8  # Fewer are quicker to walk down the trees one by one.


class LookupArrays(Bundle):
    columns = array("i4")
    exact = array("?")
    starts = array("i4")
    edges = array("f8")


class BoostedArrays(Bundle):
    numeric = array("i4")
    categories = inner(LookupArrays)
    statistics = array("f4", 2)
    classes = array("i4")
    inputs = array("i4", 2)
    at_most = array("f4", 2)
    children = array("u1", 3)
    leaves = array("f4", 2)
    # Scratch for a tile. Each pair is the same memory.
    cells = array("f4", 2)  # [input, row]
    cell_lanes = lanes(2)
    sums = array("f4", 2)  # [class, row]
    sum_lanes = lanes(2)
    below = lanes(2)  # [split or leaf, rows]: what the tree gives from there down
    # Scratch for a row.
    reached = array("i4")  # [tree]: a split, or the number of splits plus a leaf
    walking = array("i4")  # The trees that have not reached a leaf.


class NetArrays(Bundle):
    numeric = array("i4")
    mean = array("f8")
    scale = array("f8")
    lookup = inner(LookupArrays)
    hidden = lanes(2)
    output = lanes(2)
    # Scratch for a row: its inputs other than 0, and the units.
    places = array("i8")
    inputs = array("f4")
    units = lanes()


class BlendArrays(Bundle):
    classifies = integer()
    boosted = inner(BoostedArrays)
    net = inner(NetArrays)
    weights = array("f4")
    bases = array("f4", 2)  # [member, class]
    floors = lanes(2)  # [member, group]: added to its probabilities
    absent = lanes()  # [group]: hugely negative in the lanes that have no class
    mixed_in = lanes()  # [group]: the part of the answer that is the class shares
    votes = array("f4", 3)  # [row of the tile, member, class]
    vote_lanes = lanes(3)


class Questions(Bundle):
    values = array("f8", 2, "A")  # [row, column]
    scores = lanes(2)  # [row, group]: the tree's probabilities, which the blend's replace


@step
def cell(row: Array, column: int) -> float:
    """NaN for an infinity, and for a column that the row lacks."""
    value = row[unsigned(column)] if 0 <= column < len(row) else np.nan
    return value if abs(value) < np.inf else np.nan


@step
def find(lookup: LookupArrays, entry: int, row: Array) -> int:
    """The first row whose edge is not below the value, by a binary search without branches."""
    value, edges = cell(row, lookup.columns[entry]), lookup.edges
    place, last = signed(lookup.starts[entry]), signed(lookup.starts[entry + 1]) - 1
    length = last + 1 - place
    while length > 1:
        half = length >> 1
        place += half * (edges[unsigned(place + half - 1)] < value)
        length -= half
    found = edges[unsigned(place)] == value if lookup.exact[entry] else value == value
    return place if found else last


@step
def fill_cells(trees: BoostedArrays, row: Array, at: int) -> None:
    """An input has two cells, so that no split tests for a missing value: that is low in one and high in the other."""
    short_loops()
    cells, count = trees.cells, len(trees.numeric)
    for index in range(count):
        value = cell(row, trees.numeric[index])
        known = single(min(max(value, -LARGEST), LARGEST))
        cells[2 * index, at] = known if value == value else -np.inf
        cells[2 * index + 1, at] = known if value == value else np.inf
    for entry in range(len(trees.categories.columns)):
        for statistic in trees.statistics[unsigned(find(trees.categories, entry, row))]:
            cells[2 * count, at] = cells[2 * count + 1, at] = statistic
            count += 1


@step
def find_leaves(trees: BoostedArrays, at: int) -> None:
    """Walk down all the trees a level at a time, so that no step waits for the one before it."""
    short_loops()
    splits, reached, walking, count = trees.inputs.shape[1], trees.reached, trees.walking, len(trees.classes)
    for tree in range(count):
        reached[tree], walking[tree] = 0, tree
    while count:
        left = 0
        for index in range(count):
            tree = unsigned(walking[unsigned(index)])
            node = unsigned(reached[tree])
            right = trees.cells[unsigned(trees.inputs[tree, node]), unsigned(at)] > trees.at_most[tree, node]
            child = trees.children[tree, node, unsigned(right)]
            reached[tree], walking[unsigned(left)] = child, tree
            left += child < splits
        count = left


@step
def _walk(trees: BoostedArrays, at: int) -> None:
    short_loops()
    find_leaves(trees, at)
    for tree in range(len(trees.classes)):
        leaf = unsigned(trees.reached[tree] - trees.inputs.shape[1])
        trees.sums[unsigned(trees.classes[tree]), unsigned(at)] += trees.leaves[tree, leaf]


@kernel
def _sweep(trees: BoostedArrays) -> None:
    """Take every split for every row of the tile, from the leaves up. That is more work than a walk, but no branch."""
    splits, below = trees.inputs.shape[1], trees.below
    for tree in range(len(trees.classes)):
        for leaf in range(splits + 1):
            value, target = every(trees.leaves[tree, leaf]), below[unsigned(splits + leaf)]
            for group in range(_TILE_GROUPS):
                target[group] = value
        for back in range(splits):
            split = unsigned(splits - 1 - back)
            cells, cut = trees.cell_lanes[unsigned(trees.inputs[tree, split])], every(trees.at_most[tree, split])
            left, right = below[trees.children[tree, split, 0]], below[trees.children[tree, split, 1]]
            target = below[split]
            for group in range(_TILE_GROUPS):
                target[group] = add_product(left[group], above(cells[group], cut), right[group] - left[group])
        sums = trees.sum_lanes[unsigned(trees.classes[tree])]
        for group in range(_TILE_GROUPS):
            sums[group] += below[0, group]


@step
def activate(net: NetArrays, row: Array) -> int:
    """Fill the inputs and the units for a row, and return how many inputs there are."""
    short_loops()
    places, inputs, numeric, count = net.places, net.inputs, len(net.numeric), 0
    for index in range(numeric):
        value = (cell(row, net.numeric[index]) - net.mean[index]) * net.scale[index]
        places[unsigned(count)], inputs[unsigned(count)] = index, min(max(value, -CLIP), CLIP)
        count += abs(value) > 0
    for entry in range(len(net.lookup.columns)):
        places[unsigned(count)], inputs[unsigned(count)] = numeric + find(net.lookup, entry, row), 1
        count += 1
    places[unsigned(count)], inputs[unsigned(count)] = len(net.hidden) - 1, 1
    for part in range(len(net.units) // 4):
        first, a, b, c, d = 4 * part, every(0), every(0), every(0), every(0)
        for index in range(count + 1):
            weights, factor = net.hidden[unsigned(places[index])], every(inputs[index])
            a, b = add_product(a, weights[first], factor), add_product(b, weights[first + 1], factor)
            c, d = add_product(c, weights[first + 2], factor), add_product(d, weights[first + 3], factor)
        net.units[first], net.units[first + 1] = larger(a, 0), larger(b, 0)
        net.units[first + 2], net.units[first + 3] = larger(c, 0), larger(d, 0)
    return count + 1


@step
def net_score(net: NetArrays, label: int) -> float:
    short_loops()
    score = every(0)
    for group in range(len(net.units)):
        score = add_product(score, net.units[group], net.output[label, group])
    return single(total(score))


@step
def softmax(scores: Array) -> None:
    short_loops()
    top, mass = scores[0], every(0)
    for group in range(1, len(scores)):
        top = larger(top, scores[group])
    highest = largest(top)
    for group in range(len(scores)):
        scores[group] = exp(scores[group] - highest)
        mass += scores[group]
    factor = single(1) / total(mass)
    for group in range(len(scores)):
        scores[group] *= factor


@step
def _vote(blend: BlendArrays, questions: Questions, start: int, count: int) -> None:
    """The members' votes on a tile's rows: their log probabilities, or their numbers."""
    short_loops()
    trees, votes, groups = blend.boosted, blend.vote_lanes, len(blend.absent)
    for at in range(count):
        row = questions.values[unsigned(start + at)]
        fill_cells(trees, row, at)
        activate(blend.net, row)
        for label in range(blend.bases.shape[1]):
            blend.votes[at, NET, label], trees.sums[label, at] = blend.bases[NET, label], blend.bases[BOOSTED, label]
        for label in range(len(blend.net.output)):
            blend.votes[at, NET, label] += net_score(blend.net, label)
    if count < _FEW_ROWS:
        for at in range(count):
            _walk(trees, at)
    else:
        _sweep(trees)
    for at in range(count):
        for label in range(blend.bases.shape[1]):
            blend.votes[at, BOOSTED, label] = trees.sums[label, at]
    for at in range(count * blend.classifies):
        for member in range(BOOSTED, MEMBERS):
            softmax(votes[at, member])
        for group in range(groups):
            votes[at, TREE, group] = questions.scores[unsigned(start + at), group]
            for member in range(TREE, MEMBERS):
                votes[at, member, group] = log(votes[at, member, group] + blend.floors[member, group])


@kernel
def answer(blend: BlendArrays, questions: Questions, start: int, stop: int) -> int:
    """Score the rows. The votes on the last tile stay in `blend.votes`."""
    short_loops()
    for first in range(start, stop, TILE):
        count = min(stop - first, TILE)
        _vote(blend, questions, first, count)
        for at in range(count):
            scores = questions.scores[unsigned(first + at)]
            for group in range(len(scores)):
                score = blend.absent[group]
                for member in range(MEMBERS):
                    score = add_product(score, blend.vote_lanes[at, member, group], blend.weights[member])
                scores[group] = score
            if blend.classifies:
                softmax(scores)
                for group in range(len(scores)):
                    scores[group] += blend.mixed_in[group]
    return stop
