"""Keeping the boosted trees' leaves up to date until the trees are grown again, by a small Newton step on each row."""

import math

import numpy as np
from msgspec.structs import replace

from ...core.jit.kernels import Array, kernel, step, unsigned
from ...core.jit.structs import Bundle, array, inner, integer, real, short_loops
from ..serving.blend import boosted_arrays
from ..serving.kernels import BoostedArrays, fill_cells, find_leaves
from ..serving.members import UNKNOWN, Boosted
from .descent import HEAVIEST, LARGEST_ERROR
from .examples import Examples

# The part of a full step that a leaf takes. Every tree takes its own, on the same error.
_RATE, _NUMBER_RATE = 0.07, 0.2
_RIDGE = 3.0


class _Steps(Bundle):
    trees = inner(BoostedArrays)
    classifies = integer()
    rate = real()
    base = array("f8")
    evidence = array("f8", 2)
    said = array("f8")  # Scratch.


@step
def _predict(steps: _Steps, row: Array) -> None:
    short_loops()
    trees, said, top, mass = steps.trees, steps.said, -np.inf, 0.0
    fill_cells(trees, row, 0)
    find_leaves(trees, 0)
    for label in range(len(said)):
        said[label] = steps.base[label]
    for tree in range(len(trees.classes)):
        said[unsigned(trees.classes[tree])] += trees.leaves[tree, trees.reached[tree] - trees.inputs.shape[1]]
    if steps.classifies:
        for label in range(len(said)):
            top = max(top, said[label])
        for label in range(len(said)):
            said[label] = math.exp(said[label] - top)
            mass += said[label]
        for label in range(len(said)):
            said[label] /= mass


@kernel
def _take_steps(steps: _Steps, values: Array, labels: Array, weights: Array) -> None:
    short_loops()
    trees = steps.trees
    for row in range(len(labels)):
        _predict(steps, values[row])
        for tree in range(len(trees.classes)):
            said, leaf = (
                steps.said[unsigned(trees.classes[tree])],
                unsigned(trees.reached[tree] - trees.inputs.shape[1]),
            )
            if steps.classifies:
                error, curvature = said - (trees.classes[tree] == labels[row]), said * (1 - said)
            else:
                error, curvature = min(max(said - labels[row], -LARGEST_ERROR), LARGEST_ERROR), 1.0
            steps.evidence[tree, leaf] += weights[row] * curvature
            trees.leaves[tree, leaf] -= steps.rate * weights[row] * error / (steps.evidence[tree, leaf] + _RIDGE)


def updated(trees: Boosted, evidence: Array, examples: Examples, classes: int, fresh: int) -> tuple[Boosted, Array]:
    """Learn the last `fresh` rows. `evidence[tree, leaf]` is the curvature of the loss on the leaf's rows so far."""
    weights, shifts = examples.balanced(classes)
    rows, steps = slice(max(len(examples) - fresh, 0), None), _Steps()
    labels, weights = examples.labels[rows], np.minimum(weights[rows], HEAVIEST)
    if classes:  # The trees leave some classes to the other members.
        weights *= np.isin(labels, np.flatnonzero(trees.base > UNKNOWN / 2))
    trees = replace(trees, leaves=trees.leaves.copy())
    steps.trees, steps.evidence = boosted_arrays(trees, 1), evidence.copy()
    steps.classifies, steps.rate = classes > 0, _RATE if classes else _NUMBER_RATE
    steps.base, steps.said = trees.base - shifts[: len(trees.base)], np.zeros(len(trees.base))
    _take_steps(steps, examples.values[rows], labels, weights)
    return trees, steps.evidence
