"""Describe a table and each of its fields, so that a pair's signs can be read in their light.

A difference means little in a field where rows that otherwise agree often differ by slips, and much in a table that
shows no slips at all. The network's weights are fitted to these numbers, so a change here needs a new fit.
"""

from collections.abc import Sequence

import numpy as np

from ....core.jit.kernels import Array
from ..blocking.pairs import first_of_each_row, random_pairs, sample
from ..fields.columns import PLACE_KINDS, Field, Kind, of_kinds
from ..fields.tokens import TokenRows
from .compare import BLANK, CONTAINED, EQUAL, Comparer
from .signs import CROWD, LESS_COVERED, MASS, MORE_REPEATED, SHARED, WORDS, RowSign, signs_of_pairs

_BEST_PAIRS, _OTHER_PAIRS = 3000, 600
_SHARPNESS = 8  # The power of a similarity that weighs a pair as a likely match.
_KIND_GROUPS = (
    (Kind.EMAIL, Kind.PHONE),
    (Kind.CODE,),
    (Kind.MODEL,),
    (Kind.DATE, Kind.STAMP, Kind.YEAR),
    (Kind.NUMBER, Kind.AMOUNT),
    PLACE_KINDS,
)


def _mean(signs: Array, weights: Array) -> Array:
    """By field, over pairs. It tends to 0 where there are few pairs to go by."""
    mean: Array = np.einsum("pfs,pf->fs", signs, weights) / (weights.sum(axis=0)[:, None] + 1)
    return mean


def _support(weights: Array) -> Array:
    total = weights.sum(axis=0)
    return np.column_stack([total / (total + 5), np.sqrt(total / (len(weights) + 1))])


def _filled(signs: Array) -> Array:
    return (signs[..., MASS] > 0).astype(np.float32)


def _agreement_elsewhere(best: Array, unique_bits: float) -> Array:
    """By pair and field: how well the other fields say that the pair is a match."""
    mass, bits = best[..., MASS], 16 * best[..., SHARED] ** 2
    other_mass, other_covered, other_bits = (
        values.sum(axis=1, keepdims=True) - values for values in (mass, mass * best[..., LESS_COVERED], bits)
    )
    covered = (other_covered / (other_mass + 1e-3)).clip(0, 1)
    agreement: Array = covered ** (_SHARPNESS // 2) * (other_bits / unique_bits).clip(0, 1) ** 2
    return agreement


def _redundancy(candidates: Array) -> Array:
    """By field: how many others agree just when it does, as a town and its postcode do."""
    filled, agreeing = _filled(candidates), candidates[..., EQUAL : CONTAINED + 1].sum(axis=2)
    centred = (agreeing - agreeing.sum(axis=0) / (filled.sum(axis=0) + 1e-3)) * filled
    covariance = np.einsum("pf,pg->fg", centred, centred) + 2 * np.eye(centred.shape[1])
    deviations = np.sqrt(np.diag(covariance))
    redundancy: Array = np.log(((covariance / np.outer(deviations, deviations)).clip(0) ** 2).sum(axis=1))
    return redundancy


def _of_fields(fields: Sequence[Field], best: Array, candidates: Array, chance: Array, unique_bits: float) -> Array:
    alike = best[:, -1:, RowSign.SIMILARITY] ** _SHARPNESS
    best, candidates, chance = best[:, :-1], candidates[:, :-1], chance[:, :-1]
    filled, differences = _filled(best), best[..., BLANK + 1 : MORE_REPEATED + 1]
    elsewhere = _agreement_elsewhere(best, unique_bits) * filled
    by_chance = _mean(chance[..., [EQUAL, MASS, WORDS, LESS_COVERED, MORE_REPEATED]], _filled(chance))
    kinds = [[f.kind is kind for kind in Kind] + [f.is_birth, f.guessed, f is fields[0]] for f in fields]
    return np.column_stack(
        [
            kinds,
            np.sqrt(by_chance),
            _mean(_filled(chance)[..., None], np.ones(chance.shape[:2])),
            np.sqrt(_mean(differences, elsewhere)),
            _support(elsewhere),
            np.sqrt(_mean(differences, alike * filled)),
            np.sqrt(_mean(differences, filled)),
            _mean(best[..., [CROWD]], alike * filled),
            _redundancy(candidates),
        ]
    )


def _of_table(fields: Sequence[Field], best: Array, candidates: Array, unique_bits: float, one_per: bool) -> Array:
    first = np.sqrt(_mean(best[:, :1, BLANK + 1 : MORE_REPEATED + 1], _filled(best[:, :1]))[0])
    best, candidates = best[:, -1:, : RowSign.CROWD + 1], candidates[:, -1:, : RowSign.ONE_SIDED]
    alike = best[..., RowSign.SIMILARITY] ** _SHARPNESS
    named = sum(field.kind is Kind.NAME and not field.guessed for field in fields)
    return np.concatenate(
        [
            [unique_bits / 10, np.log(len(fields)) / 3, one_per, min(named, 2) / 2, any(f.is_birth for f in fields)],
            [np.sqrt(of_kinds(fields, *kinds).mean()) for kinds in _KIND_GROUPS],
            first,
            np.sqrt(_mean(best, alike)[0]),
            _support(alike)[0],
            _mean(best[..., :1], np.ones_like(alike))[0],
            _mean(candidates, np.ones(candidates.shape[:2]))[0],
        ]
    )


def describe(
    fields: Sequence[Field], rows: TokenRows, comparer: Comparer, pairs: Array, present: Array, one_per: bool
) -> Array:
    """By field: its own description, then the table's. `pairs` are the candidates among the rows that are `present`."""
    chosen = (
        sample(first_of_each_row(pairs), _BEST_PAIRS),
        sample(pairs, _OTHER_PAIRS),
        random_pairs(present, _OTHER_PAIRS),
    )
    best, candidates, chance = (signs_of_pairs(rows, some, comparer) for some in chosen)
    unique_bits = float(np.log2(np.count_nonzero(present) + 2))
    table = np.tile(_of_table(fields, best, candidates, unique_bits, one_per), (len(fields), 1))
    return np.hstack([_of_fields(fields, best, candidates, chance, unique_bits), table]).astype(np.float32)
