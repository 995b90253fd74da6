"""Ways to pick pairs of rows. A pair is a row and an earlier one, unless it is random."""

import numpy as np

from ....core.jit.kernels import Array


def sample(pairs: Array, count: int) -> Array:
    if len(pairs) <= count:
        return pairs
    return pairs[np.sort(np.random.default_rng(0).choice(len(pairs), count, replace=False))]


def first_of_each_row(pairs: Array) -> Array:
    first: Array = pairs[np.diff(pairs[:, 0], prepend=-1) != 0]
    return first


def random_pairs(present: Array, count: int) -> Array:
    """Pairs of different rows among those marked `present`."""
    rows = np.flatnonzero(present).astype(np.int32)
    if len(rows) < 2:
        return np.zeros((0, 2), np.int32)
    drawn = rows[np.random.default_rng(0).integers(len(rows), size=(count, 2))]
    different: Array = drawn[drawn[:, 0] != drawn[:, 1]]
    return different


def linked_pairs(keys: Array, *marks: Array) -> Array:
    """Pairs that link the rows of each key but 0 in a chain.

    Rows with equal never-match values are linked to each other first, so one that a rule keeps out breaks no chain.
    """
    order = np.lexsort((*marks, keys)).astype(np.int32)
    pairs = np.column_stack([order[1:], order[:-1]])
    linked: Array = pairs[(keys[order[1:]] == keys[order[:-1]]) & (keys[order[1:]] != 0)]
    return linked
