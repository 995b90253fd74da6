"""The probability of each link, learned from the two tables at hand, and the choice among rivals.

A row has one partner at most, so its second best candidate shows what rows with no partner get. Expectation-
maximisation makes use of that. One step shares each row's probability among its candidates, by belief propagation.
The other fits a logistic regression to those shares, held near the weights that all tables start from.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from ....core.jit.kernels import Array, kernel
from ..steward.regression import newton_step, sigmoid
from .candidates import Candidates
from .signs import CELL_SIGNS, RELATIVES, WEIGHTS, link_signs

_ROUNDS, _SWEEPS = 28, 3
_FITTED_PAIRS = 40_000
_RIDGE = 7.0
# How freely each part of the model moves: the constant, the factor on the starting odds, and a cell's signs.
_FREE_CONSTANT, _FREE_FACTOR, _FREE_CELLS = 10.0, 0.5, 2.0
# Calling every near miss a link explains the tables as well as the truth does. A toll on each link, in nats, breaks
# that tie. It falls as more rows prove to have partners, but not for members of one household.
_TOLL, _TOLL_OF_RELATIVES = 0.45, 2.0
_PLAIN_NATS, _RARE_CODE = 3.0, 0.25  # A plain match that shares a rare code, such as a model number, pays none.
_FIRST_LINKED, _MOST_LINKED = 0.65, 0.93  # The share of rows that are expected to have a partner.
_ANSWER_NATS, _ANSWER_WORTH = 25.0, 5.0
_LIKELY_NATS, _SURE_NATS, _MANY_SURE, _BARS = 2.0, 8.0, 0.3, (7.5, 3.5)
_DOUBTFUL = 0.02
_PRIOR_ROWS = 4  # A handful of rows cannot show that most have a partner.


class _Beliefs(NamedTuple):
    odds: Array  # By pair, before its rivals are counted.
    rivals: Array  # By side and pair: 1 and the odds of the row's other pairs.
    totals: Array  # By row.


@kernel
def _propagate(beliefs: _Beliefs, pairs: Array, side: int) -> None:
    odds, rivals, totals = beliefs
    for row in range(len(totals)):
        totals[row] = 0
    for at in range(len(pairs)):
        rivals[side, at] = odds[at] / rivals[1 - side, at]
        totals[pairs[at, side]] += rivals[side, at]
    for at in range(len(pairs)):
        rivals[side, at] = 1 + max(totals[pairs[at, side]] - rivals[side, at], 0)


class _Rivalry(NamedTuple):
    """Pairs of rows, or of groups of copies."""

    groups: Array
    signs: Array
    start: Array  # The odds in nats by `WEIGHTS` alone.
    cells: list[Array]  # For each column in use.
    answers: Array  # 1 for yes, -1 for no, and 0 for none.


def _shares(pairs: _Rivalry, heights: Array, single: tuple[bool, bool]) -> Array:
    """By pair: the probability that it is the one that its rows belong to."""
    groups, signs, start, cells, answers = pairs
    answered = np.flatnonzero(answers)
    fitted = np.append(answered, np.random.default_rng(0).permutation(len(groups))[:_FITTED_PAIRS])
    worth = np.where(np.arange(len(fitted)) < len(answered), _ANSWER_WORTH, 1)
    free = [np.full(len(fitted), _FREE_CONSTANT), _FREE_FACTOR * start[fitted], signs[fitted]]
    design = np.column_stack([*free, *(_FREE_CELLS * CELL_SIGNS[column[fitted]] for column in cells)]).astype(
        np.float32
    )
    given = -_TOLL_OF_RELATIVES * signs[:, list(WEIGHTS).index(RELATIVES)]
    tolls = _TOLL * (
        1 - sigmoid(start + given - _PLAIN_NATS) * (signs[:, list(WEIGHTS).index("least found_code")] > _RARE_CODE)
    )

    beliefs = _Beliefs(np.empty(len(groups)), np.ones((2, len(groups))), np.zeros(heights.max()))
    limits, linked = heights[list(single)], _FIRST_LINKED
    change = np.zeros(design.shape[1], np.float32)
    change[0] = np.log(linked) / _FREE_CONSTANT
    for _ in range(_ROUNDS):
        constant, factor, of_signs, of_cells = np.split(change, [1, 2, 2 + len(WEIGHTS)])
        nats = _FREE_CONSTANT * constant + (1 + _FREE_FACTOR * factor) * start + signs @ of_signs
        for column, weights in zip(cells, of_cells.reshape(len(cells), -1), strict=True):
            nats += (_FREE_CELLS * CELL_SIGNS @ weights).take(column)
        # The fewer rows are left without a partner, the likelier any two of them belong together.
        prior = -np.log(1 - linked * limits.min() / limits).sum()
        np.exp(
            (nats + given + np.float32(prior) - np.float32(1 - linked) * tolls).clip(-_ANSWER_NATS, _ANSWER_NATS - 5),
            out=beliefs.odds,
        )
        beliefs.odds[answered] = np.exp(_ANSWER_NATS * answers[answered])
        for side in np.tile(np.flatnonzero(single), _SWEEPS).tolist():
            _propagate(beliefs, groups, side)
        shares: Array = beliefs.odds / (beliefs.odds + beliefs.rivals[0] * beliefs.rivals[1])
        linked = min((shares.sum() + 1) / (limits.min() + _PRIOR_ROWS), _MOST_LINKED)
        change += newton_step(design, shares[fitted], sigmoid(nats[fitted]), worth, _RIDGE, change)
    return shares


def _shares_of_groups(rows: _Rivalry, copies: list[Array], single: tuple[bool, bool]) -> Array:
    """As `_shares`, when the best pair of rows stands for all between their two groups of copies."""
    groups = np.column_stack([copies[side][rows.groups[:, side]] for side in range(2)]).astype(np.int32)
    odds = rows.start + _ANSWER_NATS * rows.answers * (2 + rows.answers)
    ranked = pl.DataFrame({"key": groups @ np.array([1 << 32, 1]), "odds": odds}).with_row_index("at")
    leader = ranked.select(pl.col("at").max_by("odds").over("key")).to_series().to_numpy()
    at = np.flatnonzero(leader == np.arange(len(leader)))
    leaders = _Rivalry(
        groups[at], rows.signs[at], rows.start[at], [cells[at] for cells in rows.cells], rows.answers[at]
    )
    shares: Array = _shares(leaders, np.array([side.max() + 1 for side in copies]), single)[at.searchsorted(leader)]
    return shares


@kernel
def _choose(pairs: Array, order: Array, single: tuple[bool, bool], taken: Array, chosen: Array) -> None:
    for at in order:
        if not taken[0, pairs[at, 0]] and not taken[1, pairs[at, 1]]:
            chosen[at], taken[0, pairs[at, 0]], taken[1, pairs[at, 1]] = True, single[0], single[1]


def _chosen(pairs: Array, merits: Array, among: Array, single: tuple[bool, bool]) -> Array:
    """Mark pairs, best first, whose rows are still free."""
    order, chosen = np.flatnonzero(among), np.zeros(len(pairs), np.bool_)
    taken = np.zeros((2, pairs.max() + 1), np.bool_)
    _choose(pairs, order[np.argsort(-merits[order], kind="stable")], single, taken, chosen)
    return chosen


def _plain_chances(rows: _Rivalry, single: tuple[bool, bool]) -> Array:
    """For each row's best choice, by the fixed weights: few links among many near misses give nothing to adapt to.

    Near misses thin out as the odds rise, and links do not. So the more pairs are beyond doubt, the lower the bar.
    """
    nats = rows.start - _TOLL_OF_RELATIVES * rows.signs[:, list(WEIGHTS).index(RELATIVES)]
    best = _chosen(rows.groups, nats, (nats > _LIKELY_NATS) & (rows.answers >= 0), single)
    sure = np.count_nonzero(nats[best] > _SURE_NATS) / (np.count_nonzero(best) + _PRIOR_ROWS)
    chances: Array = best * sigmoid(nats - np.interp(sure, (0, _MANY_SURE), _BARS))
    return chances


def assign(found: Candidates, single: tuple[bool, bool], answers: Array) -> tuple[Array, Array]:
    """By pair: the probability that its rows describe one thing, and whether it is their best choice.

    `single` says, by side, that a row has one partner at most. `answers` are 1 for yes, -1 for no, and 0 for none.
    """
    signs = np.empty((len(found.pairs), len(WEIGHTS)), np.float32, order="F")
    for name, values in link_signs(found, single):
        signs[:, list(WEIGHTS).index(name)] = values
    start = signs @ np.array(list(WEIGHTS.values()), np.float32)
    sides = zip((found.compared.left, found.compared.right), found.used, strict=True)
    cells = [np.ascontiguousarray(side.cells[:, column]) for side, used in sides for column in np.flatnonzero(used)]
    heights = np.array([len(copies) for copies in found.groups])
    rivalry = _Rivalry(found.pairs, signs, start, cells, answers)
    chances = _shares(rivalry, heights, single)
    if (plain := _plain_chances(rivalry, single)).sum() > chances.sum():
        chances = np.maximum(chances, plain)
    merits = chances + sigmoid(start / _ANSWER_NATS) / 10 + 2 * answers

    # Which of two copies is linked is a toss-up, but either link is right. So groups of copies are linked as well.
    if any(copies.max() + 1 < len(copies) for copies in found.groups):
        as_groups = _shares_of_groups(rivalry, found.groups, single)
        chances = np.maximum(chances, as_groups)
        for side in np.flatnonzero(single):  # A spare copy, whose partner is taken, must not settle for a relative.
            best = np.full(heights[side], -np.inf, np.float32)
            np.maximum.at(best, found.pairs[as_groups > 0.5, side], start[as_groups > 0.5])
            best[np.bincount(found.groups[side])[found.groups[side]] == 1] = -np.inf
            chances[start < np.minimum(best[found.pairs[:, side]] - _PLAIN_NATS, _PLAIN_NATS)] = 0
    chances = np.where(answers, answers > 0, chances)
    return chances, _chosen(found.pairs, merits + chances, chances > _DOUBTFUL, single) | (answers > 0)
