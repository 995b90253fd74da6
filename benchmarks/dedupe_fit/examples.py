"""Turn a labelled table into the signs and contexts that the matcher would see."""

from typing import NamedTuple

import numpy as np

from driftmill.batch.dedup.blocking.candidates import TokenIndex
from driftmill.batch.dedup.matcher import Matcher, plan_for
from driftmill.batch.dedup.options import Options
from driftmill.batch.dedup.scoring.compare import LEVELS
from driftmill.batch.dedup.scoring.network import model_of_levels
from driftmill.batch.dedup.scoring.odds import SURE_BITS, compare_pairs, note_neighbours
from driftmill.batch.dedup.scoring.signs import MASS, NEIGHBOURS, SIGNS, neighbour_signs, signs_of_pairs
from driftmill.core.jit.kernels import kernel

_MOST_PAIRS, _MOST_FIELDS = 500, 3500  # Of one table.


class Examples(NamedTuple):
    """Pairs of one table."""

    family: str
    rows: int
    context: np.ndarray  # By field.
    field_signs: np.ndarray  # For each field of each pair that is not blank.
    pair_of: np.ndarray
    field_of: np.ndarray
    row_signs: np.ndarray  # By pair, like the rest.
    near_signs: np.ndarray
    is_match: np.ndarray
    weights: np.ndarray


@kernel
def _near_signs(neighbours, pairs, similarities, signs):
    for at in range(len(pairs)):
        neighbour_signs(neighbours, pairs[at, 0], pairs[at, 1], similarities[at], signs[at])


def examples(family, table, options):
    """None if the table has no pairs to learn from."""
    options, entity, text = Options(**options), table["entity"].rank("dense").to_numpy(), table.drop("entity")
    matcher = Matcher(plan_for(text, options), options)
    if not matcher.fields:
        return None
    matcher.add_table(text, text.height)
    pairs = TokenIndex(matcher.records).new_pairs()
    context = matcher.survey(pairs, np.ones(text.height, bool))
    pairs = pairs[matcher.rules.allows(pairs)]
    matcher.model = model_of_levels(np.zeros((len(matcher.fields), len(LEVELS))))  # Only its fixed rules speak.
    matcher.model.merges_identical = "row key" not in matcher.plan.set_aside.values()
    compared, neighbours = compare_pairs(matcher.judge(), pairs), np.zeros(text.height, NEIGHBOURS)
    note_neighbours(neighbours, pairs, compared)
    open_to_doubt = np.abs(compared["bits"]) < SURE_BITS
    pairs, similarity = pairs[open_to_doubt], compared["similarity"][open_to_doubt]
    if not len(pairs):
        return None

    # Rows count alike, or a few large entities would teach everything. Easy pairs are thinned, and weigh more for it.
    is_match = entity[pairs[:, 0]] == entity[pairs[:, 1]]
    say = 1 / np.sqrt(np.clip(np.bincount(entity)[entity[pairs]].max(axis=1) / 4, 1, None))
    interest = say * np.where(is_match, 1.05 - similarity**3 / 2, 0.01 + similarity**4)
    count = min(_MOST_PAIRS, _MOST_FIELDS // len(matcher.fields))
    chance = np.minimum(interest * count / interest.sum(), 1)
    chosen = np.flatnonzero(np.random.default_rng(0).random(len(pairs)) < chance)
    weights = (say / chance)[chosen]
    signs = signs_of_pairs(matcher.records.rows, pairs[chosen], matcher.comparer).astype(np.float16)
    near = np.zeros((len(chosen), SIGNS), np.float32)
    _near_signs(neighbours, pairs[chosen], similarity[chosen], near)
    pair_of, field_of = np.nonzero(signs[:, :-1, MASS])
    by_field = signs[pair_of, field_of], pair_of.astype(np.int32), field_of.astype(np.int32)
    by_pair = signs[:, -1].copy(), near.astype(np.float16), is_match[chosen], weights.astype(np.float32)
    return Examples(family, text.height, context, *by_field, *by_pair)
