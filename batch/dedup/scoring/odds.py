"""The odds that two records are one entity.

A pair that is no match has some other explanation: strangers who share words by chance, relatives who share an address,
versions that differ in a number. Each field adds evidence against each such rival, and a match must beat them all.
How the pair compares with the rows' other neighbours then corrects the odds. Scores are in bits.
"""

import math
from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, inner, kernel, step
from ....core.jit.simd import Lanes, add_product, every, exp, lane, larger, largest, total
from ..arrays import Index
from ..fields.tokens import TokenRows
from .compare import BLANK, Comparer, are_identical, are_sister_models, compare, prefetch_rows, share_only_categories
from .network import FIELD, HIDDEN, NEAR, ROW, PairModel
from .signs import SIGNS, RowSign, field_signs, neighbour_signs, note_neighbour, row_signs

CERTAIN = 1000.0
SURE_BITS = 60.0  # For rows that nothing could tell apart.
COMPARED = np.dtype([("bits", np.float32), ("similarity", np.float32)])  # What two rows say by themselves.
# Sister models share nearly all their text, so no amount of it tells them from a mistyped number. They go to review.
_DOUBT_BITS = -5.0
_BITS_PER_NAT = 1 / math.log(2)


class Judge(NamedTuple):
    """All that it takes to score two rows."""

    rows: TokenRows
    comparer: Comparer
    model: PairModel


@step
def _evidence(model: PairModel, role: int, part: int) -> Lanes:
    """What the model's `signs` say against each rival."""
    bias, inputs, outputs = model.biases[part], model.inputs[role], model.outputs[part]
    a, b, c, d = bias[0], bias[1], bias[2], bias[3]
    for at in range(SIGNS):
        sign = model.signs[at]
        a, b = add_product(a, inputs[at, 0], sign), add_product(b, inputs[at, 1], sign)
        c, d = add_product(c, inputs[at, 2], sign), add_product(d, inputs[at, 3], sign)
    hidden = model.hidden
    hidden[0], hidden[1], hidden[2], hidden[3] = larger(a, 0), larger(b, 0), larger(c, 0), larger(d, 0)
    a = b = c = d = every(0)
    for at in range(0, HIDDEN, 4):  # Four sums, so that none waits for the last addition.
        a, b = add_product(a, outputs[at], lane(hidden, at)), add_product(b, outputs[at + 1], lane(hidden, at + 1))
        c = add_product(c, outputs[at + 2], lane(hidden, at + 2))
        d = add_product(d, outputs[at + 3], lane(hidden, at + 3))
    return (a + b) + (c + d)


@step
def _against_all(evidence: Lanes) -> float:
    """The odds in bits against all rivals together."""
    rivals = every(0) - evidence
    strongest = largest(rivals)
    return float(-(strongest + np.log(total(exp(rivals - strongest)))) * _BITS_PER_NAT)


@step
def _field_evidence(comparer: Comparer, model: PairModel, field: int) -> Lanes:
    field_signs(comparer.tallies[0, field], comparer.tallies[1, field], comparer.levels[field], model.signs)
    return _evidence(model, FIELD, field)


@inner
def _all_evidence(comparer: Comparer, model: PairModel) -> Lanes:
    """For the rows just compared. It leaves the signs of the whole rows in the model."""
    evidence = every(model.prior)
    for field in range(len(comparer.levels)):
        if comparer.levels[field] != BLANK:
            evidence += _field_evidence(comparer, model, field)
    row_signs(comparer, model.signs)
    return evidence + _evidence(model, ROW, len(comparer.levels))


@kernel
def odds_of_rows(judge: Judge, first: Index, second: Index) -> float:
    """The odds by the two rows alone."""
    compare(judge.rows, first, second, judge.comparer)
    bits = _against_all(_all_evidence(judge.comparer, judge.model))
    if judge.model.merges_identical and are_identical(judge.rows, first, second, judge.comparer):
        return 2 * SURE_BITS
    for field, about in enumerate(judge.comparer.fields):
        if about.model and bits > _DOUBT_BITS and are_sister_models(judge.rows, first, second, judge.comparer, field):
            bits = _DOUBT_BITS
    return min(bits, -SURE_BITS) if share_only_categories(judge.comparer) else bits


@kernel
def _compare_pairs(judge: Judge, pairs: Array, compared: Array) -> None:
    for at in range(len(pairs)):
        prefetch_rows(judge.rows, pairs, at)
        compared[at].bits = odds_of_rows(judge, np.int64(pairs[at, 0]), np.int64(pairs[at, 1]))
        compared[at].similarity = judge.model.signs[RowSign.SIMILARITY.value]


def compare_pairs(judge: Judge, pairs: Array) -> Array:
    compared = np.empty(len(pairs), COMPARED)
    _compare_pairs(judge, pairs, compared)
    return compared


@kernel
def note_neighbours(neighbours: Array, pairs: Array, compared: Array) -> None:
    for at in range(len(pairs)):
        for row in pairs[at]:
            note_neighbour(neighbours[row], compared[at].similarity)


@kernel
def _score(model: PairModel, neighbours: Array, pairs: Array, compared: Array, arriving: bool, scores: Array) -> None:
    noted = 0
    for at in range(len(pairs)):
        if arriving and at == noted:
            while noted < len(pairs) and pairs[noted, 0] == pairs[at, 0]:
                noted += 1
            note_neighbours(neighbours, pairs[at:noted], compared[at:noted])
        neighbour_signs(neighbours, pairs[at, 0], pairs[at, 1], compared[at].similarity, model.signs)
        scores[at] = compared[at].bits + _against_all(_evidence(model, NEAR, len(model.biases) - 1))


def score_compared(model: PairModel, neighbours: Array, pairs: Array, compared: Array, arriving: bool = False) -> Array:
    """The odds among `neighbours`. `arriving` pairs come by row, and each row's join the neighbours in their turn."""
    scores = np.empty(len(pairs), np.float32)
    _score(model, neighbours, pairs, compared, arriving, scores)
    return scores


@kernel
def _explain(judge: Judge, pairs: Array, levels: Array, bits: Array) -> None:
    comparer = judge.comparer
    for at in range(len(pairs)):
        compare(judge.rows, np.int64(pairs[at, 0]), np.int64(pairs[at, 1]), comparer)
        evidence = _all_evidence(comparer, judge.model)
        for field, level in enumerate(comparer.levels):
            levels[at, field] = level
            if level != BLANK:
                without = evidence - _field_evidence(comparer, judge.model, field)
                bits[at, field] = _against_all(evidence) - _against_all(without)


def evidence_of_pairs(judge: Judge, pairs: Array) -> tuple[Array, Array]:
    """By pair and field: the level, and the bits that the pair would lose without that field's own evidence."""
    shape = len(pairs), len(judge.comparer.levels)
    levels, bits = np.empty(shape, np.uint8), np.zeros(shape, np.float32)
    _explain(judge, pairs, levels, bits)
    return levels, bits


def probability(score: float) -> float:
    return float(1 / (1 + np.exp2(-max(score, -CERTAIN))))
