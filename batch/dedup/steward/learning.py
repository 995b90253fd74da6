"""Correct the model's odds by a steward's answers.

A logistic regression starts from the model's odds and is held near them, so a few answers change little. It sees the
pair's fields and trigrams, how it stands among its rows' other candidates, and which answered pairs it resembles.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import sparse  # type: ignore[import-untyped,unused-ignore]

from ....core.jit.kernels import Array
from ..linking.candidates import text_fields
from ..linking.grams import rarity_in, read_grams
from ..linking.overlap import compare_rows
from ..linking.search import weighed
from ..linking.signs import CELL_SIGNS, text_signs
from ..matcher import Matcher
from ..scoring.compare import LEVELS
from ..scoring.odds import CERTAIN
from .regression import newton_step, sigmoid
from .sheet import PairAnswers
from .ties import ScoredPairs, chances, joined, pair_keys

_OPEN_BITS = 11  # No answer will raise a pair from further below.
_MOST_CELLS = 1_500_000  # Pairs times fields. Beyond it, only the most doubtful pairs are corrected.
_LANDMARKS, _STEPS = 300, 12
_NATS_PER_BIT = np.log(2)
# How freely each kind of sign may move the odds, in nats for a standard deviation or a mark.
FREEDOM = {
    "odds": 0.5,
    "text": 0.3,
    "levels": 0.7,
    "cells": 0.6,
    "leads": 0.8,
    "merged": 1,
    "graph": 0.6,
    "likeness": 2,
}


def _leads(pairs: Array, merits: Array, rows: int) -> list[Array]:
    """By pair: its lead over the best other pair of each of its rows, the lesser and the greater."""
    ends, own = pairs.ravel(), merits.repeat(2)
    best, second = np.full((2, rows), own.min())
    np.maximum.at(best, ends, own)
    np.maximum.at(second, ends[own < best[ends]], own[own < best[ends]])
    tied = np.bincount(ends, own == best[ends], rows) > 1
    leads = (own - np.where((own == best[ends]) & ~tied[ends], second[ends], best[ends])).reshape(-1, 2)
    return [leads.min(axis=1), leads.max(axis=1)]


def _graph_signs(scored: ScoredPairs, entity: Array, pairs: Array) -> list[Array]:
    """For `pairs`: the neighbours that their rows share, how well their entities match, and how large these are."""
    shares, rows = chances(scored.bits), len(entity)
    links = sparse.csr_array((shares, scored.pairs.T), (rows, rows))
    links = (links + links.T + sparse.eye_array(rows)).tocsr()
    shared = (links[pairs[:, 0]] * links[pairs[:, 1]]).sum(axis=1) / np.sqrt(
        (links * links).sum(axis=1)[pairs].prod(axis=1)
    )
    keys, group = np.unique(pair_keys(entity[scored.pairs]), return_inverse=True)
    support = (np.bincount(group, shares) / np.bincount(group))[keys.searchsorted(pair_keys(entity[pairs]))]
    sizes, merged = np.log(np.bincount(entity)[entity[pairs]]), np.equal(*entity[pairs].T)
    return [shared, support, sizes.min(axis=1) * ~merged, sizes.max(axis=1) * ~merged, sizes.max(axis=1) * merged]


def _signs(
    matcher: Matcher, text: pl.DataFrame, scored: ScoredPairs, entity: Array, chosen: Array
) -> Iterator[tuple[str, Array]]:
    """By `chosen` pair, for each kind in FREEDOM but the last."""
    pairs, fields, odds = scored.pairs[chosen], text_fields(text), scored.bits.clip(-_OPEN_BITS, _OPEN_BITS)
    rows = read_grams(text, fields)
    rarity = rarity_in(rows, rows)
    table = weighed(rows, np.ones(len(fields)), rarity)
    compared = compare_rows(table, table, pairs, rarity, np.eye(len(fields), dtype=np.bool_))
    leads = [lead[chosen] for lead in _leads(scored.pairs, odds, text.height)] + _leads(
        pairs, compared.cosines, text.height
    )
    for kind, columns in (
        ("odds", [odds[chosen]]),
        ("text", [values for _, values in text_signs(compared, rarity.most)]),
        ("leads", leads),
        ("graph", _graph_signs(scored, entity, pairs)),
    ):
        signs = np.column_stack(columns)
        yield kind, signs / (signs.std(axis=0) + 0.01)
    yield "merged", np.equal(*entity[pairs].T)[:, None] * 2
    yield "levels", np.eye(len(LEVELS), dtype=np.float32)[matcher.evidence(pairs)[0]].reshape(len(pairs), -1)
    cells = np.hstack(list(np.sort([compared.left.cells, compared.right.cells], axis=0)))
    yield "cells", CELL_SIGNS[cells].reshape(len(pairs), -1)


def _likeness(signs: Array, landmarks: Array) -> Array:
    """Columns whose products approximate a Gaussian kernel on the signs (Nyström's method)."""
    distances = (
        (signs**2).sum(axis=1, keepdims=True) + (signs[landmarks] ** 2).sum(axis=1) - 2 * signs @ signs[landmarks].T
    )
    kernel = np.exp(-2 * distances.clip(0) / max(np.median(distances[landmarks]), 1))
    values, vectors = np.linalg.eigh(kernel[landmarks])
    columns: Array = kernel @ (vectors[:, values > 1e-3] / np.sqrt(values[values > 1e-3]))
    return columns


def corrected(matcher: Matcher, text: pl.DataFrame, scored: ScoredPairs, answers: PairAnswers) -> ScoredPairs:
    """The candidates and the answered pairs, with odds that have learned from the answers. `text` is the table."""
    keys, answered, count = pair_keys(scored.pairs), pair_keys(answers.pairs), len(answers.same)
    others = scored.where(~np.isin(keys, answered))
    # A list of known matches, with no pair that is none, would only teach that everything matches.
    if not answers.same.all() and (is_open := others.bits > -_OPEN_BITS).any():
        entity = matcher.cluster(scored.pairs, scored.bits - matcher.threshold_bits)
        known = joined(ScoredPairs(answers.pairs, matcher.score(answers.pairs)), others.where(is_open))
        doubtful = np.argsort(np.abs(known.bits[count:]), kind="stable")[: _MOST_CELLS // (len(matcher.fields) + 20)]
        chosen = np.append(np.arange(count), count + doubtful)
        signs = np.hstack(
            [FREEDOM[kind] * values for kind, values in _signs(matcher, text, known, entity, chosen)], dtype=np.float32
        )
        signs -= signs[:count].mean(axis=0)
        likeness = FREEDOM["likeness"] * _likeness(signs, np.arange(count)[:: count // _LANDMARKS + 1])
        design = np.column_stack([np.ones(len(signs), np.float32), signs, likeness])
        start, weights = _NATS_PER_BIT * known.bits[:count].clip(-_OPEN_BITS, _OPEN_BITS), np.zeros(design.shape[1])
        for _ in range(_STEPS):
            given = sigmoid(start + design[:count] @ weights)
            weights += newton_step(design[:count], answers.same, given, np.ones(count), 1, weights)
        others.bits[np.flatnonzero(is_open)[doubtful]] += design[count:] @ weights.astype(np.float32) / _NATS_PER_BIT
    return joined(others, ScoredPairs(answers.pairs, np.where(answers.same, CERTAIN, -CERTAIN).astype(np.float32)))
