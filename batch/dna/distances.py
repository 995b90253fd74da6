"""Distances within a block of sequences: aligned along a neighbour graph, and estimated from sketches elsewhere."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.jit.kernels import kernel
from .alignment import EXACT_CELLS, Waves, align, new_waves
from .lattice import AMBIGUOUS, Codes, vagueness

Indices = NDArray[np.int64]
Matrix = NDArray[np.float32]

BLOCK = 2048  # distinct sequences grouped together; the cost of a block is quadratic in this
_WHOLE_SHARE = 0.9  # of the median length
_WORD = 12
_SKETCH_BITS = 10
_NEIGHBOURS = 32
# The work allowed for one pass over the graph. Distant sequences get fewer aligned neighbours, not more time.
_CELLS_PER_BASE = 16
_MIN_CELLS = 1 << 25
_SMALL_TABLE = 1 << 15


class Packed(NamedTuple):
    """Sequence i is `codes[starts[i] : starts[i + 1]]`."""

    codes: Codes
    starts: Indices


@kernel
def _add_words(codes: Codes, sketch: NDArray[np.int16]) -> None:
    word = np.uint64(0)
    for code in codes:
        word = (word << np.uint64(4) | np.uint64(code)) & np.uint64(16**_WORD - 1)
        if code < AMBIGUOUS:  # A run of N would pile up in one cell.
            mixed = word * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(63 - _SKETCH_BITS)
            sketch[mixed >> np.uint64(1)] += 2 * np.int16(mixed & np.uint64(1)) - 1


def _sketch(sequences: Sequence[Codes]) -> Matrix:
    """Count sketches of each sequence's words. A substitution adds about 2 * _WORD to their squared distance."""
    sketches = np.zeros((len(sequences), 1 << _SKETCH_BITS), np.int16)
    for codes, sketch in zip(sequences, sketches, strict=True):
        _add_words(codes, sketch)
    return sketches.astype(np.float32)


def _squared_distances(left: Matrix, right: Matrix) -> Matrix:
    centre = right.mean(axis=0).round()  # Small whole numbers multiply exactly as floats.
    left, right = left - centre, right - centre
    squares: Matrix = (-2 * left) @ right.T
    squares += (left**2).sum(axis=1, keepdims=True)
    squares += (right**2).sum(axis=1)
    return squares


def blocks(sequences: Sequence[Codes]) -> list[Indices]:
    """Split a large set into blocks of between BLOCK / 2 and BLOCK related sequences.

    Taken in random order, each sequence hangs from the nearest earlier one among the first BLOCK. That makes a tree,
    and cutting its preorder into runs parts few relatives. Reads that were cut short go first, to meet their like.
    """
    count = len(sequences)
    if count <= BLOCK:
        return [np.arange(count)]
    order = np.random.default_rng(0).permutation(count)
    parents = _sketch([sequences[i] for i in order[:BLOCK]])
    children: list[list[int]] = [[] for _ in range(count)]
    for start in range(1, count, BLOCK):
        nodes = np.arange(start, min(start + BLOCK, count))
        squares = _squared_distances(_sketch([sequences[i] for i in order[nodes]]), parents)
        squares[nodes[:, None] <= np.arange(BLOCK)] = np.inf
        for node, parent in zip(nodes.tolist(), squares.argmin(axis=1).tolist(), strict=True):
            children[parent].append(node)
    preorder, pending = [], [0]
    while pending:
        preorder.append(pending.pop())
        pending += children[preorder[-1]]
    order, lengths = order[preorder], np.array([len(codes) for codes in sequences])
    whole = lengths[order] >= _WHOLE_SHARE * np.median(lengths)
    return np.array_split(order[np.argsort(whole, kind="stable")], -(-count // BLOCK))


@kernel
def _costs(packed: Packed, left: Indices, right: Indices, waves: Waves, costs: Indices) -> int:
    """Fill in the cost of each pair, and return the cells computed."""
    (codes, starts), work = packed, 0
    for pair in range(len(left)):
        x = codes[starts[left[pair]] : starts[left[pair] + 1]]
        y = codes[starts[right[pair]] : starts[right[pair] + 1]]
        # A small table is exact for close pairs, and a near miss for others only has to rank them.
        table = min(8 * len(x), _SMALL_TABLE) + min(64 * abs(len(x) - len(y)), EXACT_CELLS)
        costs[pair], cells, _ = align(x, y, waves, table, codes[:0])
        work += cells
    return work


def nearest(matrix: Matrix, count: int) -> Indices:
    """The columns of each row's `count` least entries, least first."""
    count = min(count, matrix.shape[1])
    columns = np.argpartition(matrix, count - 1, axis=1)[:, :count]
    return np.take_along_axis(columns, np.take_along_axis(matrix, columns, 1).argsort(axis=1, kind="stable"), 1)


class Distances:
    """`matrix` holds the lattice distance of each pair that has been measured, and an estimate for every other."""

    def __init__(self, sequences: Sequence[Codes]) -> None:
        lengths = np.array([len(codes) for codes in sequences])
        self._packed = Packed(np.concatenate(sequences), np.append(0, lengths.cumsum()))
        self._waves = new_waves(_SMALL_TABLE + EXACT_CELLS)
        self._vagueness = np.array([vagueness(codes) for codes in sequences])
        self._measured = np.eye(len(sequences), dtype=np.bool_)

        sketches = _sketch(sequences)
        estimates = _squared_distances(sketches, sketches) / _WORD
        for unseen in (3 * lengths, self._vagueness):  # Words miss most of the cost of long gaps and of runs of N.
            estimates += np.abs(np.subtract.outer(unseen, unseen, dtype=np.float32))
        self.matrix: Matrix = np.maximum(estimates, 1, out=estimates) * ~self._measured

        self.measure_neighbours(np.arange(len(sequences)), nearest(self.matrix, _NEIGHBOURS + 1))
        # Sketches understate large distances. Each sequence's measured pairs show by how much.
        scale = (self.matrix.sum(axis=1, where=self._measured) + 1) / estimates.sum(axis=1, where=self._measured)
        np.copyto(self.matrix, estimates * np.maximum.outer(scale, scale), where=~self._measured)

    def measure_neighbours(self, rows: Indices, neighbours: Indices) -> None:
        """Measure each row against its first neighbour, then its second, and so on while the allowance lasts."""
        allowance = max(_CELLS_PER_BASE * len(self._packed.codes), _MIN_CELLS) * len(rows) / len(self.matrix)
        for column in neighbours.T:
            allowance -= self.measure(rows, column)
            if allowance < 0:
                break

    def measure(self, left: Indices, right: Indices) -> int:
        """Replace the estimates for these pairs by alignments. Returns the cells computed."""
        new = ~self._measured[left, right]
        pairs = np.minimum(left, right)[new] * len(self.matrix) + np.maximum(left, right)[new]
        left, right = np.divmod(np.unique(pairs), len(self.matrix))
        costs = np.empty(len(left), np.int64)
        work = _costs(self._packed, left, right, self._waves, costs)
        self.matrix[left, right] = self.matrix[right, left] = 2 * costs - self._vagueness[left] - self._vagueness[right]
        self._measured[left, right] = self._measured[right, left] = True
        return work
