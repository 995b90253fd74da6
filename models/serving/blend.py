"""Running a blend: from its part of the model document to the kernels' arrays."""

import functools
from collections.abc import Callable

import numpy as np

from ...core.jit.kernels import Array
from ...core.jit.simd import WIDTH
from ...core.jit.structs import aligned, entry_point, zero_lanes
from . import kernels
from .kernels import TILE, BlendArrays, BoostedArrays, LookupArrays, NetArrays, Questions
from .members import BOOSTED, MEMBERS, NET, SHARES, UNKNOWN, Blend, Boosted, Lookup, Net

FLOOR = 0.002  # So much of each class's share is added to a member's probability, which bounds its say.
MIXED_IN = 0.005  # The class shares' part of an answer, which bounds the loss just after a drift.


@functools.cache
def direct_answer() -> Callable[[BlendArrays, Questions, int, int], int]:
    return entry_point(kernels.answer, BlendArrays, Questions, int, int)


def in_lanes(array: Array, filler: float = 0.0) -> Array:
    """A copy whose last axis is cut into groups of lanes."""
    *outer, length = array.shape
    groups = -(-length // WIDTH)
    padded = aligned((*outer, groups * WIDTH), np.float32)
    padded[..., :length], padded[..., length:] = array, filler
    return padded.reshape(*outer, groups, WIDTH)


def lookup_arrays(lookup: Lookup) -> LookupArrays:
    arrays = LookupArrays()
    for name in lookup.__struct_fields__:
        setattr(arrays, name, getattr(lookup, name))
    return arrays


def net_arrays(net: Net) -> NetArrays:
    """With weights of their own, which training may change."""
    arrays, inputs = NetArrays(), len(net.numeric) + len(net.lookup.columns) + 1
    arrays.numeric, arrays.mean, arrays.scale = net.numeric, net.mean, net.scale
    arrays.lookup, arrays.hidden, arrays.output = lookup_arrays(net.lookup), in_lanes(net.hidden), in_lanes(net.output)
    arrays.places, arrays.inputs = np.zeros(inputs, np.int64), np.zeros(inputs, np.float32)
    arrays.units = zero_lanes(arrays.hidden.shape[1])
    return arrays


def boosted_arrays(trees: Boosted, classes: int) -> BoostedArrays:
    arrays = BoostedArrays()
    for name in ("numeric", "statistics", "classes", "inputs", "at_most", "children", "leaves"):
        setattr(arrays, name, getattr(trees, name))
    arrays.categories = lookup_arrays(trees.categories)
    inputs = len(trees.numeric) + len(trees.categories.columns) * trees.statistics.shape[1]
    arrays.cell_lanes, arrays.sum_lanes = zero_lanes(2 * inputs + 1, TILE // WIDTH), zero_lanes(classes, TILE // WIDTH)
    arrays.cells, arrays.sums = arrays.cell_lanes.reshape(-1, TILE), arrays.sum_lanes.reshape(-1, TILE)
    arrays.below = zero_lanes(2 * trees.leaves.shape[1], TILE // WIDTH)
    arrays.reached, arrays.walking = np.zeros((2, len(trees.classes)), np.int32)
    return arrays


class BlendScorer:
    """It has scratch memory, so one thread at a time may use it."""

    def __init__(self, blend: Blend) -> None:
        self.classes = classes = len(blend.shares)
        arrays = self.arrays = BlendArrays()
        arrays.classifies = blend.interval is None
        arrays.absent = in_lanes(np.zeros(classes), UNKNOWN)
        self.groups = groups = len(arrays.absent)
        arrays.boosted, arrays.net = boosted_arrays(blend.boosted, groups * WIDTH), net_arrays(blend.net)
        arrays.weights = blend.weights.astype(np.float32)
        bases, floors = np.full((MEMBERS, groups * WIDTH), UNKNOWN, np.float32), np.zeros((MEMBERS, classes))
        for member, base in ((BOOSTED, blend.boosted.base), (NET, blend.net.base)):
            bases[member, : len(base)] = base
            floors[member] = (bases[member, :classes] < UNKNOWN / 2) * blend.shares
        arrays.bases = bases if arrays.classifies else bases[:, :1].copy()
        arrays.floors = in_lanes(floors + FLOOR * blend.shares, 1)
        arrays.mixed_in = in_lanes(blend.shares * MIXED_IN / (1 - MIXED_IN))
        arrays.vote_lanes = zero_lanes(TILE, MEMBERS, groups)
        arrays.votes = arrays.vote_lanes.reshape(TILE, MEMBERS, -1)
        arrays.votes[:, SHARES, :classes] = np.log(blend.shares) if arrays.classifies else blend.shares

    def questions(self, values: Array, scores: Array | None = None) -> Questions:
        """`scores` are the tree's probabilities, in lanes. They are overwritten."""
        questions = Questions()
        questions.values, questions.scores = values, zero_lanes(len(values), self.groups) if scores is None else scores
        return questions

    def answers(self, questions: Questions) -> Array:
        """`[row, class]`: probabilities that are yet to be scaled to a sum of 1, or standardised numbers."""
        rows = len(questions.values)
        direct_answer()(self.arrays, questions, 0, rows)
        return questions.scores.reshape(rows, self.groups * WIDTH)[:, : self.classes]

    def votes(self, questions: Questions) -> Array:
        """`[row, member, class]`."""
        rows = len(questions.values)
        votes = np.empty((rows, MEMBERS, self.classes), np.float32)
        for start in range(0, rows, TILE):
            stop = direct_answer()(self.arrays, questions, start, min(start + TILE, rows))
            votes[start:stop] = self.arrays.votes[: stop - start, :, : self.classes]
        return votes
