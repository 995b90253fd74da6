"""The odds that two records are one entity.

A pair that is no match is either two strangers, who share tokens by chance, or two relatives: members of a household,
songs of an album, sizes of a product. Relatives share rare tokens too, so rarity cannot tell them from a match; only
which fields differ can. Or they are two versions, such as the editions of a book: as alike as a match, but for a year
or a measure. A match must beat all these explanations. All odds are in bits.
"""

from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, kernel, step
from ..arrays import Index
from ..fields.tokens import Rows
from .compare import Comparer, are_identical, compare, prefetch_rows

STRANGERS, NEAR_RELATIVES, FAR_RELATIVES, VERSIONS = EXPLANATIONS = range(4)
CERTAIN = 1000.0
_IDENTICAL_BITS = 30.0


class Model(NamedTuple):
    prior: Array  # By explanation: the odds of a match against it, before any field is seen.
    evidence: Array  # By field, level and explanation.
    weights: Array  # By field: the factor on shared bits.
    place: Array  # By field: it is part of an address.
    place_bits: float  # The most that a whole address can tell, however many fields it fills.


@step
def _odds(model: Model, levels: Array, bits: Array) -> tuple[float, float, float, float]:
    strangers, near, far = model.prior[STRANGERS], model.prior[NEAR_RELATIVES], model.prior[FAR_RELATIVES]
    versions = model.prior[VERSIONS]
    place = 0.0
    for field in range(len(levels)):
        strangers += model.evidence[field, levels[field], STRANGERS]
        near += model.evidence[field, levels[field], NEAR_RELATIVES]
        far += model.evidence[field, levels[field], FAR_RELATIVES]
        versions += model.evidence[field, levels[field], VERSIONS]
        if model.place[field]:
            place += model.weights[field] * bits[field]
        else:
            strangers += model.weights[field] * bits[field]
    return strangers + min(place, model.place_bits), near, far, versions


@kernel
def _tabulate(model: Model, levels: Array, bits: Array, odds: Array) -> None:
    for pair in range(len(levels)):
        odds[0, pair], odds[1, pair], odds[2, pair], odds[3, pair] = _odds(model, levels[pair], bits[pair])


def odds_of_compared(model: Model, levels: Array, bits: Array) -> Array:
    """The odds of a match, by explanation and pair."""
    odds = np.empty((len(EXPLANATIONS), len(levels)))
    _tabulate(model, levels, bits, odds)
    return odds


class Judge(NamedTuple):
    """All that it takes to score two rows."""

    rows: Rows
    comparer: Comparer
    model: Model


@kernel
def odds_of_rows(judge: Judge, first: Index, second: Index) -> tuple[float, float, float, float]:
    compare(judge.rows, first, second, judge.comparer)
    if are_identical(judge.rows, first, second, judge.comparer):  # Nothing could tell them apart.
        return _IDENTICAL_BITS, _IDENTICAL_BITS, _IDENTICAL_BITS, _IDENTICAL_BITS
    return _odds(judge.model, judge.comparer.levels, judge.comparer.bits)


@kernel
def _score(judge: Judge, pairs: Array, scores: Array) -> None:
    for at in range(len(pairs)):
        prefetch_rows(judge.rows, pairs, at)
        odds = odds_of_rows(judge, np.int64(pairs[at, 0]), np.int64(pairs[at, 1]))
        least, others = min(odds), 0.0
        for against in odds:
            others += np.exp2(least - against)
        scores[at] = least - np.log2(others)


def score_pairs(judge: Judge, pairs: Array) -> Array:
    """The odds of a match against all other explanations together."""
    scores = np.empty(len(pairs), np.float32)
    _score(judge, pairs, scores)
    return scores


def probability(score: float) -> float:
    return float(1 / (1 + np.exp2(-max(score, -CERTAIN))))
