"""What holds each entity together, and how firmly."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ....core.jit.kernels import Array, kernel, signed, step
from ..blocking.pairs import linked_pairs
from ..matcher import Matcher
from ..scoring.odds import CERTAIN

_WIDER = 4
_DRAWN_BY = 0.1, 0.85, 1  # Running shares of a review: the weightiest pairs, the doubtful, and the less doubtful.


class ScoredPairs(NamedTuple):
    pairs: Array
    bits: Array  # The odds of a match. An answer or a rule makes them CERTAIN, for or against.

    def where(self, kept: Array) -> "ScoredPairs":
        return ScoredPairs(self.pairs[kept], self.bits[kept])


def joined(*parts: ScoredPairs) -> ScoredPairs:
    return ScoredPairs(*map(np.concatenate, zip(*parts, strict=True)))


def chances(bits: Array) -> Array:
    shares: Array = 1 / (1 + np.exp2(-bits.astype(np.float64).clip(-60, 60)))
    return shares


def pair_keys(pairs: Array) -> Array:
    """One number for each pair, whichever of its rows comes first."""
    keys: Array = np.maximum(*pairs.T).astype(np.int64) << 32 | np.minimum(*pairs.T)
    return keys


def ruled_pairs(matcher: Matcher) -> list[tuple[str, Array]]:
    """Each must-match rule as the command spells it, with pairs that chain its rows."""
    marks, _, keys = matcher.rules.of_rows(0, matcher.records.count)
    rules = zip(matcher.options.must_match, keys.T, strict=True)
    return [("must match " + "+".join(rule), linked_pairs(codes, *marks.T)) for rule, codes in rules]


@step
def _root(parents: Array, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@kernel
def _span(pairs: Array, parents: Array, sizes: Array, spanned: Array) -> None:
    for at in range(len(pairs)):
        a, b = _root(parents, signed(pairs[at, 0])), _root(parents, signed(pairs[at, 1]))
        if a != b:
            spanned[at], parents[a], sizes[b] = sizes[a] * sizes[b], b, sizes[a] + sizes[b]


def spanning(inside: ScoredPairs, rows: int) -> tuple[ScoredPairs, Array]:
    """The likeliest pairs that just connect their rows, firmest first, and how many pairs of rows each one joins."""
    inside = inside.where(np.argsort(-inside.bits, kind="stable"))
    spanned = np.zeros(len(inside.pairs), np.int64)
    _span(inside.pairs.astype(np.int32), np.arange(rows), np.ones(rows, np.int64), spanned)
    return inside.where(spanned > 0), spanned[spanned > 0]


class Ties:
    """`links` connect the rows of each entity, and `misses` has the likeliest pair between any two entities."""

    def __init__(self, matcher: Matcher, scored: ScoredPairs, first_rows: Array) -> None:
        self._first_rows, rows = first_rows, len(first_rows)
        # Rows may have been joined by pairs that were no candidates.
        others = np.flatnonzero(first_rows != np.arange(rows))
        spokes = np.column_stack([others, first_rows[others]]).astype(np.int32)
        spokes = spokes[~np.isin(pair_keys(spokes), pair_keys(scored.pairs))]
        ruled = [ScoredPairs(pairs, np.full(len(pairs), CERTAIN, np.float32)) for _, pairs in ruled_pairs(matcher)]
        scored = joined(scored, ScoredPairs(spokes, matcher.score(spokes)), *ruled)
        inside = np.equal(*first_rows[scored.pairs].T)
        self.links, self.spans = spanning(scored.where(inside), rows)
        outside = scored.where(~inside)
        outside = outside.where(
            np.argsort(-np.abs(outside.bits) * (np.abs(outside.bits) >= CERTAIN) - outside.bits / 2, kind="stable")
        )
        misses = outside.where(pl.Series(pair_keys(first_rows[outside.pairs])).is_first_distinct().to_numpy())
        self.misses = misses.where(np.abs(misses.bits) < CERTAIN)  # An answer or a rule has settled the others.

    def confidence(self) -> Array:
        """By row: the probability of its firmest link or, if it stands alone, that its likeliest match is none."""
        firmest, nearest = np.full((2, len(self._first_rows)), -np.inf, np.float32)
        for best, scored in ((firmest, self.links), (nearest, self.misses)):
            np.maximum.at(best, scored.pairs.ravel(), scored.bits.repeat(2))
        return chances(np.where(np.isfinite(firmest), firmest, -nearest))

    def weakest(self) -> ScoredPairs:
        """The weakest link of each entity that has several rows, weakest first."""
        links = self.links.where(np.arange(len(self.spans))[::-1])
        return links.where(pl.Series(self._first_rows[links.pairs[:, 0]]).is_first_distinct().to_numpy())

    def worth_a_look(self, count: int) -> ScoredPairs:
        """Links and misses, drawn by how doubtful they are and by how many pairs of rows hang on them.

        The most doubtful alone would be all of a kind, and their answers would teach little about the rest.
        """
        sizes = np.bincount(self._first_rows, minlength=1)[self._first_rows]
        scored, spans = joined(self.links, self.misses), np.append(self.spans, sizes[self.misses.pairs].prod(axis=1))
        worth, wider = (np.log(chances(-np.abs(scored.bits) / by) * np.sqrt(spans)) for by in (1, _WIDER))
        for kind in np.split(wider, [len(self.spans)]):  # Links and misses get an even chance.
            kind -= np.logaddexp.reduce(kind)
        luck, free = np.random.default_rng(0).gumbel(size=len(worth)), scored.bits < CERTAIN
        drawn = np.zeros(0, np.int64)
        # Some come from further off, since a model that is wrong in kind is also sure of itself.
        for merits, share in zip((wider + np.log(spans), worth + luck, wider + luck), _DRAWN_BY, strict=True):
            order = np.argsort(-merits, kind="stable")
            drawn = np.append(drawn, order[free[order]][: round(share * count) - len(drawn)])
            free[drawn] = False
        return scored.where(drawn[np.argsort(-worth[drawn], kind="stable")])
