"""The end of a block, up to the question for the gain shards: forgetting, and which nodes are due."""

from ....core.jit.kernels import Array, kernel, signed, step
from ....core.jit.simd import largest
from ....core.jit.structs import short_loops
from .arrays import ALTERNATE, BINS, MAIN, NOWHERE, ROOT, Tree, Window
from .predict_learn import sampled, tally
from .routing import route

ALWAYS_DUE = 1 << 30
# A node is due when this share of its rows is new, so the work for each row does not grow with the window.
_SPLIT_SHARE = 0.4
_RECHECK_SHARE = 0.5


@kernel
def walk(tree: Tree) -> None:
    """List the nodes in use, and give each inner node the sum of its children's counts."""
    nodes, order = tree.nodes, tree.order
    short_loops()
    for index in range(tree.size):
        nodes[order[index]].used = False
    order[0], size, index, tree.layers = ROOT, 1, 0, 1
    while index < size:
        node = nodes[order[index]]
        node.used = True
        if node.left:
            for child in range(node.left, node.left + 2):
                order[size], nodes[child].layer = child, node.layer
                size += 1
        if node.alternate:
            order[size], nodes[node.alternate].layer = node.alternate, ALTERNATE
            tree.layers = 2
            size += 1
        index += 1
    tree.size = size
    for index in range(size - 1, -1, -1):
        at = order[index]
        left = nodes[at].left
        if left:
            nodes[at].rows = nodes[left].rows + nodes[left + 1].rows
            nodes[at].arrived = nodes[left].arrived + nodes[left + 1].arrived
            for group in range(len(tree.shares)):
                tree.counts[at, group] = tree.counts[left, group] + tree.counts[left + 1, group]


@step
def remember(tree: Tree, node: int, source: int) -> None:
    """Make the class frequencies of `source` the prior of `node`."""
    short_loops()
    for group in range(len(tree.shares)):
        known = tree.counts[source, group] + tree.priors[source, group]
        tree.priors[node, group] = known / (tree.nodes[source].rows + 1) + 1e-9


@step
def _forget(tree: Tree, window: Window, start: int, drift: bool) -> None:
    """Take the rows from `start` to the window's first out of the leaves."""
    short_loops()
    if drift:
        for index in range(tree.size):
            node = signed(tree.order[index])
            remember(tree, node, node)
            tree.nodes[node].fresh = ALWAYS_DUE
    for layer in range(tree.layers):
        for row in range(start, window.first):
            leaf = signed(tree.leaves[layer, row & window.mask])
            if leaf != NOWHERE:
                tally(tree, leaf, signed(window.labels[row & window.mask]), -1)


@kernel
def plan(tree: Tree, window: Window, forgotten: int, drift: bool, grace: int, recheck: bool) -> tuple[int, int]:
    """Forget old rows. Then list the nodes that are due to look for a split, and the sums that this takes.

    Returns the lengths of the two lists.
    """
    short_loops()
    walk(tree)
    _forget(tree, window, forgotten, drift)
    walk(tree)
    queries, sums = tree.queries, tree.sums
    nodes, asked, summed = tree.nodes, 0, 0
    nodes[ROOT].covered = False
    for index in range(tree.size):
        at = tree.order[index]
        node = nodes[at]
        node.fresh = min(node.fresh + node.arrived, ALWAYS_DUE)
        node.arrived, node.answer = 0, -1
        commonest = 0.0
        for group in range(len(tree.shares)):
            commonest = max(commonest, largest(tree.counts[at, group]))
        if node.left:
            due = recheck and node.layer == MAIN and node.fresh >= max(2 * grace, node.rows * _RECHECK_SHARE)
        else:
            due = node.fresh >= max(grace, node.rows * _SPLIT_SHARE)
        if due and commonest < node.rows:
            queries[asked], node.answer, node.fresh = at, asked, 0
            asked += 1
        if node.left:
            node.covered |= node.answer >= 0
            nodes[node.left].covered = nodes[node.left + 1].covered = node.covered
        if node.alternate:
            nodes[node.alternate].covered = False
    for index in range(tree.size - 1, -1, -1):
        node = nodes[tree.order[index]]
        if node.left and node.covered:
            sums[summed, 0], sums[summed, 1] = tree.order[index], node.left
            summed += 1
    return asked, summed


@kernel
def reroute(tree: Tree, window: Window) -> None:
    """Find the leaves of every row in the window, and count the rows into leaves that start empty."""
    short_loops()
    row = window.first
    while row < window.rows:
        start = row & window.mask
        count = min(window.rows - row, window.mask + 1 - start, len(tree.hosts))
        route(tree, window.values, start, count, True)
        for index in range(count):
            for layer in range(2):
                leaf = signed(tree.reached[layer, index]) if sampled(tree, row + index) else NOWHERE
                tally(tree, leaf, signed(window.labels[start + index]), 1)
                tree.leaves[layer, start + index] = leaf
        row += count


@kernel
def compare(window: Window, start: int, onset: int, stop: int, table: Array, scores: Array) -> None:
    """Score each attribute by how its distribution within each class differs before and after `onset`.

    The score is a chi-squared statistic on `table[side, class, group of bins]`, as a normal deviate.
    """
    short_loops()
    groups = table.shape[2]
    flat = table.reshape(table.size)
    for column in range(len(scores)):
        for cell in range(len(flat)):
            flat[cell] = 0
        for row in range(start, stop):
            place = row & window.mask
            table[int(row >= onset), window.labels[place], window.bins[place, column] * groups // BINS] += 1
        statistic, freedom = 0.0, 0
        for label in range(table.shape[1]):
            older = recent = 0
            for group in range(groups):
                older += table[0, label, group]
                recent += table[1, label, group]
            if older and recent:
                freedom -= 1
                for group in range(groups):
                    a, b = table[0, label, group], table[1, label, group]
                    if a + b:
                        statistic += (a * recent - b * older) ** 2 / ((a + b) * older * recent)
                        freedom += 1
        if freedom:  # Wilson and Hilferty's approximation
            variance = 2 / (9 * freedom)
            scores[column] = ((statistic / freedom) ** (1 / 3) - 1 + variance) / variance**0.5
