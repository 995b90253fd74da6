"""The end of a block, once the gains are known: splits, alternate subtrees and pruning.

A new node starts with the window's rows that reach it, so the tree is always the window's own.
"""

import math

import numpy as np

from ....core.jit.kernels import Array, kernel, signed, step, unsigned
from ....core.jit.simd import WIDTH, above, every, larger, log, total
from ....core.jit.structs import Bundle, array, inner, integer, lanes, short_loops, zero_lanes
from .arrays import ALTERNATE, BINS, MAIN, NO_EDGE, NOWHERE, ROOT, Tree, Window
from .forget import ALWAYS_DUE, remember
from .histograms import BIN, COLUMN, GAIN, SECOND_GAIN
from .information_gain import Sides, cut_with, highest, weigh_cuts
from .predict_learn import tally

_FINE_BINS = 48
_NEAR_ROWS = 1024  # The most rows that a cut is refined on.
_KEEP, _SPLIT, _START_TRIAL, _PROMOTE, _END_TRIAL, _PRUNE = range(6)
# The Hoeffding test, with the usual constants of VFDT.
_DELTA = 1e-7
_TIE = 0.05
_HUNCH_ROWS = 400
_HUNCH_ENTROPY = 0.4  # Nats for each row; two classes with 10% noise have 0.33.
_USELESS_GAIN = 2.0
_FEWEST_TESTS = 50
_WINNING_DEVIATIONS = 2.0
_PATIENCE = 6  # Verdicts for which an alternate may neither win nor grow.


class Growth(Bundle):
    """The rule for splitting, and scratch."""

    eager = integer()
    recheck = integer()
    settled = integer()  # The window is at its full size.
    places = array("u4")  # The window's rows, grouped by node.
    histogram = array("i4", 2)  # [class, fine bin]
    sides = inner(Sides)
    gains = lanes()  # Of the fine cuts.
    parted = array("i4", 2)  # [class, child]
    cursors = array("u4")  # [node]: where its next row goes
    steps = array("u1")  # [node]: 1 if its rows are needed
    near = array("u4")
    heirs = array("u2")
    free = integer()  # No pair of nodes before this one is free.

    def __init__(self, ring: int, nodes: int) -> None:
        self.places, self.near = np.empty(2 * ring, np.uint32), np.empty(_NEAR_ROWS, np.uint32)
        self.cursors, self.steps = np.empty(nodes, np.uint32), np.zeros(nodes, np.uint8)
        self.heirs, self.gains = np.full(nodes, NOWHERE, np.uint16), zero_lanes(_FINE_BINS // WIDTH)

    def set_classes(self, classes: int) -> None:
        self.histogram, self.parted = np.empty((classes, _FINE_BINS), np.int32), np.empty((classes, 2), np.int32)
        self.sides = Sides(classes)


@step
def _entropy(tree: Tree, node: int) -> float:
    """In nats, times the node's rows."""
    short_loops()
    rows, result = max(tree.nodes[node].rows, 1), 0.0
    for group in range(len(tree.shares)):
        counts = tree.counts[node, group]
        result -= total(counts * log(larger(counts, 1) / rows))
    return result


@step
def _chance_gain(tree: Tree, node: int) -> float:
    """A gain that the best of all cuts seldom reaches on noise. Twice a gain is a G-test's statistic."""
    short_loops()
    classes = 0.0
    for group in range(len(tree.shares)):
        classes += total(above(tree.counts[node, group], 0))
    return 4 + math.log(len(tree.columns)) + classes


@step
def _wins(tree: Tree, growth: Growth, node: int, best: Array, present: float) -> bool:
    """Whether the best split is better than the present one, whose gain is 0 in a leaf."""
    short_loops()
    rows, parent = tree.nodes[node].rows, tree.nodes[node].left != 0
    if growth.eager:
        # Where no attribute tells anything alone, a split on a hunch may reveal some that do together.
        large = rows > max(_HUNCH_ROWS, tree.nodes[ROOT].rows / 8)
        if large and not parent and _entropy(tree, node) > _HUNCH_ENTROPY * rows:
            return bool(best[GAIN] > 0)
        return bool(best[GAIN] > 1.05 * present + _chance_gain(tree, node))
    # Gains are compared as shares of their range, which is one bit for two classes.
    span = math.log(max(len(growth.histogram), 2)) * rows
    bound = math.sqrt(-math.log(_DELTA) / (2 * rows))
    lead = (best[GAIN] - (present if parent else best[SECOND_GAIN])) / span
    return bool(lead > bound or (bound < _TIE and (lead > _TIE / 2 if parent else best[GAIN] > 0)))


@step
def _verdict(tree: Tree, at: int) -> int:
    """Judge a trial by the rows that neither subtree had learned when it predicted them."""
    node = tree.nodes[at]
    if node.tested < _FEWEST_TESTS:
        return _KEEP
    if node.lead > _WINNING_DEVIATIONS * math.sqrt(node.lead_squares):
        return _PROMOTE
    node.idle += 1
    if node.lead <= 0:  # The alternate is still growing, so its early losses are not held against it.
        node.tested, node.lead, node.lead_squares = 0, 0, 0
    return _END_TRIAL if node.idle > _PATIENCE else _KEEP


@step
def _judge(tree: Tree, growth: Growth, answers: Array, replace: bool) -> int:
    """Choose each node's action, and return the number of layers that have any."""
    short_loops()
    nodes, layers, room = tree.nodes, 0, len(tree.nodes) // 2
    for index in range(tree.size):
        room -= tree.order[index] % 2 == 0
    reserve = len(nodes) // 8  # Pairs kept for alternates, without which a full tree could never change.
    # `host` is the node at or above this one with a trial, and `covered` says that this one's rows are needed.
    nodes[ROOT].host, nodes[ROOT].covered, nodes[ROOT].first = NOWHERE, False, 0
    for index in range(tree.size):
        at = signed(tree.order[index])
        node, action = nodes[at], _KEEP
        left = signed(node.left)
        if replace and at == ROOT:
            action = _PRUNE
        elif node.alternate:
            action = _verdict(tree, at) if node.host == NOWHERE else _END_TRIAL
        elif left and node.layer == MAIN and growth.recheck:
            present = _entropy(tree, at) - _entropy(tree, left) - _entropy(tree, left + 1)
            twig = nodes[left].left == 0 and nodes[left + 1].left == 0
            if twig and present < _USELESS_GAIN and (node.rows >= node.split_rows or growth.settled or room < reserve):
                action = _PRUNE
            elif node.answer >= 0 and node.host == NOWHERE and room > 1:
                action = _START_TRIAL * _wins(tree, growth, at, answers[node.answer], present)
        elif not left and node.answer >= 0 and room > (reserve if node.layer == MAIN else 0):
            action = _SPLIT * _wins(tree, growth, at, answers[node.answer], 0.0)
        room -= (action == _SPLIT) + 2 * (action == _START_TRIAL)
        if action == _SPLIT and node.layer == ALTERNATE:
            nodes[node.host].idle = min(nodes[node.host].idle, _PATIENCE // 3)
        if node.alternate or action == _START_TRIAL:
            node.host = at
        node.action = action
        if action != _KEEP:
            node.covered, layers = True, max(layers, node.layer + 1)
        growth.cursors[at], growth.steps[at] = node.first, node.covered
        if left:
            nodes[left].first, nodes[left + 1].first = node.first, node.first + nodes[left].rows
            for child in range(left, left + 2):
                nodes[child].host, nodes[child].covered = node.host, node.covered
        if node.alternate:
            rival = nodes[node.alternate]
            rival.host, rival.covered, rival.first = at, False, node.first + tree.leaves.shape[1]
    return layers


@step
def _new_pair(tree: Tree, growth: Growth, parent: int) -> int:
    short_loops()
    while tree.nodes[growth.free].used:
        growth.free += 2
    pair, growth.free = growth.free, growth.free + 2
    for at in range(pair, pair + 2):
        node = tree.nodes[at]
        node.left, node.alternate, node.rows, node.arrived = 0, 0, 0, 0
        node.fresh = ALWAYS_DUE
        remember(tree, at, parent)
        _inherit(tree, at, parent)
        for group in range(len(tree.shares)):
            tree.counts[at, group] = every(0)
    return pair


@step
def _threshold(window: Window, growth: Growth, places: Array, column: int, cut: int) -> float:
    """Refine a numeric cut with a finer histogram of the two bins beside it."""
    short_loops()
    histogram, totals, near, count = growth.histogram, growth.sides.totals, growth.near, 0
    for label in range(len(totals)):
        for found in range(_FINE_BINS):
            histogram[label, found] = 0
    for index in range(0, len(places), len(places) // len(near) + 1):
        place = near[unsigned(count)] = places[unsigned(index)]
        found, label = window.bins[place, unsigned(column)], window.labels[place]
        beside = (cut <= found) & (found <= min(cut + 1, BINS - 2))
        histogram[label, unsigned((_FINE_BINS - 1) * (found > cut))] += not beside
        count += beside
    low = high = edge = window.edges[column, cut]
    for index in range(count):
        value = window.values[near[index], column]
        low, high = min(low, value), max(high, value)
    if not 1e-290 < high - low < 1e290:
        return edge  # type: ignore[no-any-return]
    for label in range(len(totals)):
        totals[label] = histogram[label, 0] + histogram[label, _FINE_BINS - 1]
    # The grid runs through the coarse cut, so the fine cut is no worse.
    width = (high - low) / (_FINE_BINS - 3)
    middle = int((edge - low) / width)
    for index in range(count):
        found = math.ceil((window.values[near[index], column] - edge) / width) + middle
        histogram[window.labels[near[index]], min(max(found, 0), _FINE_BINS - 1)] += 1
        totals[window.labels[near[index]]] += 1
    weigh_cuts(histogram, window.nominal[column], growth.sides, growth.gains)
    gain = highest(growth.gains)
    fine = cut_with(growth.gains, gain)
    # Rounding must not move a value on the grid to the right.
    refined = edge + (fine - middle + 1e-9) * width
    return refined if gain > 0 and fine != middle and low <= refined < high else edge  # type: ignore[no-any-return]


@step
def _inherit(tree: Tree, node: int, source: int) -> None:
    short_loops()
    for group in range(len(tree.shares)):
        tree.hefts[node, group] = tree.hefts[source, group]
        for attribute in range(len(tree.inputs)):
            tree.weights[node, group, attribute] = tree.weights[source, group, attribute]


@step
def _split(tree: Tree, window: Window, growth: Growth, at: int, source: int, places: Array, best: Array) -> None:
    """Split the node `at`, which takes the rows of `source`."""
    short_loops()
    node, column, cut = tree.nodes[at], int(best[COLUMN]), int(best[BIN])
    node.column, node.split_rows, node.fresh = column, len(places), 0
    if window.nominal[column]:
        node.low = node.high = window.edges[column, cut]
    else:
        node.low, node.high = -NO_EDGE, _threshold(window, growth, places, column, cut)
    left = node.left = _new_pair(tree, growth, source)
    parted, leaves, nominal = growth.parted, tree.leaves[node.layer], window.nominal[column]
    for label in range(len(parted)):
        parted[label, 0] = parted[label, 1] = 0
    low, high = node.low, node.high
    for index in range(len(places)):
        place = places[index]
        found = window.bins[place, unsigned(column)]
        right = (found > cut) | ((found < cut) & nominal)
        if unsigned(found - cut) < 2:  # Bins are quicker to read than values, and settle all other rows.
            value = window.values[place, unsigned(column)]
            right = not (low <= value) & (value <= high)
        leaves[place] = left + right
        parted[window.labels[place], unsigned(right)] += 1
    for side in range(2):
        for label in range(len(parted)):
            tally(tree, left + side, label, signed(parted[label, side]))
    # Only the smaller child's rows are counted again.
    smaller = left + (tree.nodes[left].rows > tree.nodes[left + 1].rows)
    tree.stale[smaller], tree.parents[smaller] = True, source


@step
def _replace(tree: Tree, growth: Growth, at: int, places: Array) -> None:
    """Promote the alternate, drop it, or prune the node. A new leaf takes the weights of a leaf it replaces."""
    short_loops()
    node, leaves, heirs = tree.nodes[at], tree.leaves, growth.heirs
    for index in range(len(places)):
        place = places[index]
        if node.action != _END_TRIAL:
            leaf = leaves[ALTERNATE, place] if node.action == _PROMOTE else at
            heirs[leaf], leaves[MAIN, place] = leaves[MAIN, place], leaf
        if node.alternate or at == ROOT:  # Otherwise the row may be in the trial of a node above.
            leaves[ALTERNATE, place] = NOWHERE
    for index in range(len(places)):
        leaf = leaves[MAIN, places[index]]
        if heirs[leaf] != NOWHERE:
            _inherit(tree, signed(leaf), signed(heirs[leaf]))
            heirs[leaf] = NOWHERE
    if node.action == _PROMOTE:
        rival = tree.nodes[node.alternate]
        node.column, node.low, node.high, node.left = rival.column, rival.low, rival.high, rival.left
        node.split_rows = rival.split_rows
    elif node.action == _PRUNE:
        node.left, tree.stale[at] = 0, True
    node.alternate = 0


@step
def _group_rows(leaves: Array, window: Window, growth: Growth) -> None:
    """Put the window's rows whose leaves are needed into `places`."""
    short_loops()
    picked, mask = growth.near, window.mask
    for start in range(window.first, window.rows, len(picked)):
        size = 0
        for row in range(start, min(start + len(picked), window.rows)):
            place = picked[unsigned(size)] = unsigned(row & mask)
            size += growth.steps[leaves[place]]
        for index in range(size):
            leaf = leaves[picked[index]]
            growth.places[growth.cursors[leaf]] = picked[index]
            growth.cursors[leaf] += 1


@kernel
def decide(tree: Tree, window: Window, growth: Growth, answers: Array, replace: bool) -> None:
    """Act on the answers to `plan`. With `replace`, the tree starts again from a single leaf."""
    short_loops()
    nodes, growth.free = tree.nodes, 2
    for index in range(len(nodes)):
        tree.stale[index], tree.parents[index] = False, NOWHERE
    for layer in range(_judge(tree, growth, answers, replace)):
        _group_rows(tree.leaves[layer], window, growth)
    for index in range(tree.size - 1, -1, -1):  # Children first, so that a node's action overrides theirs.
        at = signed(tree.order[index])
        node = nodes[at]
        places = growth.places[node.first : node.first + node.rows]
        if node.action == _START_TRIAL:
            node.alternate = _new_pair(tree, growth, at)
            nodes[node.alternate].layer = ALTERNATE
            node.tested, node.lead, node.lead_squares, node.idle = 0, 0, 0, 0
        if node.action in (_SPLIT, _START_TRIAL):
            _split(tree, window, growth, node.alternate or at, at, places, answers[node.answer])
        elif node.action != _KEEP:
            _replace(tree, growth, at, places)
