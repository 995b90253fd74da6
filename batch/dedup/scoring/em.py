"""Learn the model without labels, by expectation-maximisation on candidate pairs.

Left to itself, EM calls the most alike class of pairs "matches" even in a table that has none. So each kind of field
brings a prior, and limits on what the classes may become: matches seldom differ in name, and relatives often do.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array
from ..blocking.pairs import random_pairs, sample
from ..fields.columns import NAMING_KINDS, PLACE_KINDS, Field, Kind, of_kinds
from ..fields.rarity import UNSEEN_ENTITIES
from ..fields.roles import Roles
from ..fields.tokens import Rows
from .compare import BLANK, CONTAINED, DIFFERENT, EQUAL, LEVELS, MISSPELT, PARTLY, Comparer, compare_pairs
from .odds import CERTAIN, EXPLANATIONS, FAR_RELATIVES, NEAR_RELATIVES, STRANGERS, VERSIONS, Model, odds_of_compared


class _Prior(NamedTuple):
    matches: tuple[int, ...]  # Per cent at each level from EQUAL to DIFFERENT.
    relatives: tuple[int, ...]
    most_conflict: float = 1  # Among matches.
    most_agreement: float = 1  # Among relatives.
    worth: float = 30  # In pairs.


_PRIORS = {
    Kind.NAME: _Prior((55, 15, 17, 5, 4, 1, 3), (20, 3, 5, 5, 12, 10, 45), most_conflict=0.15, most_agreement=0.7),
    Kind.DATE: _Prior((80, 10, 1, 1, 1, 1, 6), (20, 4, 1, 1, 1, 1, 72), most_conflict=0.6, most_agreement=0.6),
    Kind.YEAR: _Prior((80, 9, 2, 1, 1, 1, 6), (30, 35, 1, 1, 1, 1, 31)),
    Kind.CODE: _Prior((80, 10, 1, 1, 1, 1, 6), (15, 4, 1, 1, 1, 1, 77), most_agreement=0.3),
    Kind.MODEL: _Prior((80, 5, 7, 2, 1, 1, 4), (5, 20, 2, 1, 1, 1, 70), most_conflict=0.15, most_agreement=0.5),
    Kind.EMAIL: _Prior((70, 10, 3, 3, 3, 3, 8), (10, 3, 2, 3, 5, 5, 72), most_agreement=0.3),
    Kind.PHONE: _Prior((70, 8, 4, 1, 2, 3, 12), (35, 4, 2, 1, 2, 6, 50), most_agreement=0.9),
    Kind.PLACE: _Prior((55, 15, 12, 3, 3, 3, 9), (41, 10, 8, 3, 4, 4, 30), most_conflict=0.5),
    Kind.COORDINATE: _Prior((40, 36, 1, 1, 1, 1, 20), (30, 30, 1, 1, 1, 1, 36)),
    Kind.NUMBER: _Prior((60, 10, 3, 2, 2, 3, 20), (30, 8, 3, 2, 2, 5, 50)),
    Kind.AMOUNT: _Prior((45, 30, 1, 1, 1, 1, 21), (20, 20, 1, 1, 1, 1, 56)),
    Kind.TEXT: _Prior((45, 12, 15, 8, 6, 2, 12), (27, 6, 8, 6, 8, 5, 40)),
    Kind.STAMP: _Prior((25, 3, 1, 1, 1, 1, 68), (20, 3, 1, 1, 1, 1, 73)),
    Kind.SEX: _Prior((90, 1, 1, 1, 1, 1, 5), (55, 1, 1, 1, 1, 1, 40)),
    Kind.CATEGORY: _Prior((65, 5, 5, 2, 2, 1, 20), (55, 4, 4, 2, 2, 1, 32), worth=5),
}
_AGREEING, _CONFLICTING = slice(0, CONTAINED), slice(PARTLY - 1, DIFFERENT)  # In tables that leave BLANK out.

_ITERATIONS = 6
_TOGETHER_BITS = 2.0  # What it is worth that the last guess, which reflects other pairs too, put a pair together.
_SAMPLE_PAIRS = 20_000
_FEWEST_MATCHES_PER_ROW = 0.05
_PLACE_BITS_BEYOND_UNIQUE = 3
_PLACE_CORRELATION = 0.4
_MATCHES_PER_ENTITY = 6  # Or the pairs within a few large entities would make any two rows a likely match.
# If a name is all there is to go by, equal names match. Each piece of a split firm would make its name less rare.
_SOLE_NAME_BITS = 10
_NO_VERSIONS_BITS = 100.0  # Less than CERTAIN, so that a veto outweighs it.
_MATCHES_IN_ONE_YEAR, _VERSIONS_IN_ONE_YEAR = 0.8, 0.25
_FEARED_VERSIONS, _MOST_VERSIONS = 0.05, 0.97  # Shares of the pairs that look like matches.


def _normalised(counts: Array) -> Array:
    shares: Array = counts / counts.sum(axis=1, keepdims=True)
    return shares


def _limited(shares: Array, levels: slice, most: Array) -> Array:
    """The nearest distributions that put no more than `most` on `levels`."""
    total = shares[:, levels].sum(axis=1, keepdims=True)
    allowed = np.minimum(total, most[:, None])
    limited: Array = shares * (1 - allowed) / (1 - total)
    limited[:, levels] = shares[:, levels] * allowed / total
    return limited


def _level_counts(levels: Array, weights: Array | None = None) -> Array:
    return np.array([np.bincount(field, weights, len(LEVELS))[EQUAL:] for field in levels.T])


class Learner:
    """How often each field is at each level among matches, relatives and strangers."""

    def __init__(self, fields: Sequence[Field], roles: Roles, weights: Mapping[str, float], threshold: float) -> None:
        priors = [
            _PRIORS[Kind.STAMP] if noise else _PRIORS[field.kind]
            for field, noise in zip(fields, roles.noise, strict=True)
        ]
        self._roles = roles
        # People and firms, which have birthdays, mailboxes and phones, have no versions.
        works = not of_kinds(fields, Kind.DATE, Kind.EMAIL, Kind.PHONE).any()
        self._years = np.flatnonzero(of_kinds(fields, Kind.YEAR) & ~roles.noise & works)[:1]
        self._coordinates = of_kinds(fields, Kind.COORDINATE)
        naming = of_kinds(fields, *NAMING_KINDS) & ~roles.noise
        self._sole_name = naming & (naming.sum() == 1 and roles.occasional.any())
        self._version_share = 0.0
        self._match_prior = np.reshape([prior.matches for prior in priors], (-1, DIFFERENT)) / 100
        self._relative_prior = np.reshape([prior.relatives for prior in priors], (-1, DIFFERENT)) / 100
        self._most_conflict = np.array([prior.most_conflict for prior in priors])
        self._most_agreement = np.array([prior.most_agreement for prior in priors])
        self._prior_pairs = np.array([[prior.worth] for prior in priors])
        self._place = of_kinds(fields, *PLACE_KINDS)
        self._weights = np.array([weights.get(field.name, 1.0) for field in fields], np.float64)
        self.threshold_bits = float(np.log2(threshold / (1 - threshold)))

        self._matches, self._strangers = self._match_prior, self._relative_prior
        self._relatives = [self._relative_prior, self._relative_prior]
        self._for = self._against = np.where(self._place, max(self._place.sum(), 1) ** -0.5, 1)
        self._prior = np.array([CERTAIN, 0, CERTAIN, _NO_VERSIONS_BITS])
        self._place_bits = CERTAIN
        self._started = False

    def model(self, caution: float = 0) -> Model:
        """Until `fit` is called, this goes by the priors and ignores chance: it serves to guess at the entities.

        `caution` is how much more than their due differences count when a match is weighed against relatives.
        """
        evidence = np.zeros((len(self._place), len(LEVELS), len(EXPLANATIONS)))
        evidence[:, EQUAL:, STRANGERS] = np.log2(self._matches)
        evidence[:, DIFFERENT, STRANGERS] -= np.log2(self._strangers[:, -1])
        near = self._coordinates  # They share no rare token, however few strangers are that near.
        evidence[near, MISSPELT, STRANGERS] -= np.log2(self._strangers[near, MISSPELT - EQUAL])
        # Long notes and lists share rare tokens by chance, so only their levels count, and never against a match.
        occasional = self._roles.occasional
        evidence[occasional, EQUAL:, STRANGERS] = np.log2(self._matches / self._strangers)[occasional].clip(0)
        evidence[self._sole_name, EQUAL, STRANGERS] += _SOLE_NAME_BITS
        evidence[..., STRANGERS] *= self._against[:, None]
        for explanation, relatives in zip((NEAR_RELATIVES, FAR_RELATIVES), self._relatives, strict=True):
            ratio = np.log2(self._matches / relatives) * ~occasional[:, None]
            shares = np.where(ratio > 0, np.minimum(self._for, self._against)[:, None], self._against[:, None])
            evidence[:, EQUAL:, explanation] = shares * ratio
        evidence[self._years, EQUAL, VERSIONS] = np.log2(_MATCHES_IN_ONE_YEAR / _VERSIONS_IN_ONE_YEAR)
        evidence[self._years, MISSPELT:, VERSIONS] = np.log2((1 - _MATCHES_IN_ONE_YEAR) / (1 - _VERSIONS_IN_ONE_YEAR))
        evidence[..., NEAR_RELATIVES:] += caution * np.minimum(evidence[..., NEAR_RELATIVES:], 0)
        evidence[np.arange(len(LEVELS)) >= self._roles.veto[:, None], VERSIONS] = -CERTAIN
        prior, evidence = self._prior.copy(), evidence * self._weights[:, None, None]
        if len(self._years) and (share := min(max(self._version_share, _FEARED_VERSIONS * caution), _MOST_VERSIONS)):
            prior[VERSIONS] = np.log2((1 - share) / share)
        return Model(prior - self.threshold_bits, evidence, self._weights * ~occasional, self._place, self._place_bits)

    def fit(self, rows: Rows, comparer: Comparer, pairs: Array, entity: Array) -> None:
        """Learn from candidate pairs and a guess at each row's entity, which is negative for a deleted row."""
        present = np.flatnonzero(entity >= 0).astype(np.int32)
        sizes = np.bincount(entity[present], minlength=len(entity))
        if not self._started:
            counts = _level_counts(compare_pairs(rows, random_pairs(entity >= 0), comparer)[0])
            self._strangers = _normalised(counts + self._relative_prior)
            self._relatives[1] = (self._relative_prior + 2 * self._strangers) / 3
            self._prior[FAR_RELATIVES], self._started = -2, True
        matches = max((sizes * (sizes - 1)).sum() / 2, _FEWEST_MATCHES_PER_ROW * len(present), 1)
        entities = np.count_nonzero(sizes) + UNSEEN_ENTITIES
        chance = min(matches / (len(present) ** 2 / 2), _MATCHES_PER_ENTITY / entities)
        self._prior[STRANGERS] = np.log2(chance)
        self._place_bits = float(np.log2(entities)) + _PLACE_BITS_BEYOND_UNIQUE

        pairs = sample(pairs, _SAMPLE_PAIRS)
        levels, bits = compare_pairs(rows, pairs, comparer)
        together = _TOGETHER_BITS * (entity[pairs[:, 0]] == entity[pairs[:, 1]])
        # Rows count alike, or a few large entities would teach everything.
        say = 1 / np.clip(sizes[entity[pairs]].max(axis=1, initial=1) - 1, 1, 10)
        filled, conflicts = (levels != BLANK).astype(np.float32), (levels >= PARTLY).astype(np.float32)
        for iteration in range(_ITERATIONS):
            odds = np.clip(odds_of_compared(self.model()._replace(prior=self._prior), levels, bits), -60, 60) + together
            others = np.exp2(-odds)
            match = say / (1 + others.sum(axis=0))
            relatives = others[NEAR_RELATIVES:VERSIONS] * match
            self._against = self._independence(conflicts, filled, match)
            if not iteration:
                self._for = self._independence(filled * (levels <= MISSPELT), filled, say - match)
            self._matches = self._shares(levels, match, self._match_prior, _CONFLICTING, self._most_conflict)
            self._relatives = [
                self._shares(levels, weights, self._relative_prior, _AGREEING, self._most_agreement)
                for weights in relatives
            ]
            self._prior[NEAR_RELATIVES:VERSIONS] = np.log2((match.sum() + 2) / (relatives.sum(axis=1) + 2))
        # If the matches differ in their year more often than slips explain, the excess is versions.
        same_year = _normalised(_level_counts(levels, match) + 5 * self._match_prior)[self._years, 0].max(initial=0)
        self._version_share = max(_MATCHES_IN_ONE_YEAR - same_year, 0) / (_MATCHES_IN_ONE_YEAR - _VERSIONS_IN_ONE_YEAR)

    def _shares(self, levels: Array, weights: Array, prior: Array, limited: slice, most: Array) -> Array:
        return _limited(_normalised(_level_counts(levels, weights) + self._prior_pairs * prior), limited, most)

    def _independence(self, events: Array, filled: Array, weights: Array) -> Array:
        """The share of its evidence that each field keeps. Fields whose events go together divide one say."""
        weights = weights.astype(np.float32)
        centred = (events - (weights @ events) / (weights @ filled + 1e-9)) * filled
        prior = np.where(np.eye(len(self._place)), 1, _PLACE_CORRELATION * np.outer(self._place, self._place))
        covariance = (centred.T * weights) @ centred + 5 * prior
        deviations = np.sqrt(np.diag(covariance))
        shares: Array = 1 / (np.clip(covariance / np.outer(deviations, deviations), 0, 1) ** 1.5).sum(axis=1)
        return shares

    def agreement(self) -> Array:
        """By field: how often matches agree in it, up to spelling and omissions."""
        shares: Array = self._matches[:, _AGREEING].sum(axis=1)
        return shares
