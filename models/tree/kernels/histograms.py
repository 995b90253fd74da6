"""A gain shard's work: class counts for each node, attribute and bin, and each node's best attributes."""

import numpy as np

from ....core.jit.kernels import Array, kernel, unsigned
from ....core.jit.simd import WIDTH
from ....core.jit.structs import Bundle, aligned, array, inner, lanes, short_loops
from .arrays import BINS, NOWHERE
from .information_gain import Sides, cut_with, highest, weigh_cuts

# An answer about a node is a row of floats. Gains are in nats, times the node's rows.
GAIN, COLUMN, BIN, SECOND_GAIN = 0, 1, 2, 3
_PICKED_ROWS = 1024


class Counts(Bundle):
    """A shard's part of one tree."""

    histograms = array("i4", 4)  # [node, attribute, class, bin]
    real = array("?")  # [node]: all but NOWHERE
    picked = array("u4")
    sides = inner(Sides)
    gains = lanes(2)  # [attribute, group of cuts]

    def __init__(self, nodes: int, attributes: int, classes: int) -> None:
        self.histograms = aligned((nodes, attributes, classes, BINS), np.int32)
        self.real, self.picked = np.arange(nodes) != NOWHERE, np.empty(_PICKED_ROWS, np.uint32)
        self.sides, self.gains = Sides(classes), aligned((attributes, BINS // WIDTH, WIDTH), np.float32)


@kernel
def _count(
    counts: Counts, attributes: Array, bins: Array, labels: Array, leaves: Array, wanted: Array, span: Array
) -> None:
    """Count the rows from `span[0]` to `span[1]` into the wanted leaves, `span[2]` times; `span[3]` is the mask."""
    short_loops()
    change, mask, picked = np.int32(span[2]), span[3], counts.picked
    for layer in range(len(leaves)):
        for start in range(span[0], span[1], _PICKED_ROWS):
            size = 0
            for row in range(start, min(start + _PICKED_ROWS, span[1])):  # Quicker than a test that often fails.
                place = picked[unsigned(size)] = unsigned(row & mask)
                size += wanted[leaves[layer, place]]
            for index in range(size):
                row = picked[index]
                histogram, found, label = counts.histograms[leaves[layer, row]], bins[row], labels[row]
                for attribute in range(len(attributes)):
                    histogram[attribute, label, found[attributes[attribute]]] += change


@kernel
def count(
    counts: Counts,
    attributes: Array,
    bins: Array,
    labels: Array,
    leaves: Array,
    stale: Array,
    parents: Array,
    spans: Array,
) -> None:
    """Bring the leaves' histograms up to date with the window.

    The spans of rows are those counted so far, which stale leaves count anew, those to forget, and the new ones.
    """
    cells, recount = counts.histograms[0].size, False
    flat = counts.histograms.reshape(len(stale), cells)
    for node in range(len(stale)):
        if stale[node]:
            recount = True
            for cell in range(cells):
                flat[node, cell] = 0
    if recount:
        _count(counts, attributes, bins, labels, leaves, stale, spans[0])
        for node in range(len(stale)):
            if parents[node] != NOWHERE:
                sibling, parent, counted = flat[node ^ 1], flat[parents[node]], flat[node]
                for cell in range(cells):
                    sibling[cell] = parent[cell] - counted[cell]
    for span in range(1, 3):
        _count(counts, attributes, bins, labels, leaves, counts.real, spans[span])


@kernel
def answer(counts: Counts, columns: Array, nominal: Array, sums: Array, queries: Array, out: Array) -> None:
    """Find the best two attributes of each queried node.

    An inner node's histogram is the sum of its children's; `sums` lists (node, left child), children first.
    """
    histograms, totals = counts.histograms, counts.sides.totals
    cells = histograms[0].size
    flat = histograms.reshape(len(histograms), cells)
    for index in range(len(sums)):
        parent, left, right = flat[sums[index, 0]], flat[sums[index, 1]], flat[sums[index, 1] + 1]
        for cell in range(cells):
            parent[cell] = left[cell] + right[cell]
    for index in range(len(queries)):
        histogram, best = histograms[queries[index]], out[index]
        for label in range(len(totals)):
            rows = 0
            for found in range(BINS):
                rows += histogram[0, label, found]
            totals[label] = rows
        # In two loops, so that no attribute's logarithms wait for the last one's comparison.
        for attribute in range(len(columns)):
            weigh_cuts(histogram[attribute], nominal[columns[attribute]], counts.sides, counts.gains[attribute])
        first, second, winner = 0.0, 0.0, 0
        for attribute in range(len(columns)):
            gain = highest(counts.gains[attribute])
            first, second, winner = (
                max(first, gain),
                max(second, min(first, gain)),
                attribute if gain > first else winner,
            )
        best[GAIN], best[SECOND_GAIN] = first, second
        if first > 0:
            best[COLUMN], best[BIN] = columns[winner], cut_with(counts.gains[winner], first)
