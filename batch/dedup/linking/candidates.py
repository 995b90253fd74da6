"""From two tables of text to the pairs of their rows that are worth judging, with all that is known of each."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from ..blocking.candidates import TokenIndex
from ..fields.columns import Field, Kind, infer_fields
from ..matcher import Matcher, plan_for
from ..options import Options
from ..steward.identity import is_counter
from .grams import rarity_in, read_grams
from .overlap import Compared, compare_rows
from .pairing import Pairing, anchors, pair_columns
from .search import NearRows, neighbours, weighed

_MOST_PAIRS, _FEWEST_RANKS = 600_000, 2
_CLOSE_RIVAL, _COPY_COSINE, _RARELY = 0.8, 0.5, 0.002
_LEAST_CROWD = 0.15  # A handful of rows cannot show that a likeness is rare.
_TRUSTED_ANCHORS = 20  # Fewer cannot show that a column is of no use.


class Candidates(NamedTuple):
    pairs: Array  # A left and a right row.
    compared: Compared
    pairing: Pairing
    most_rarity: float
    # The rest are by side.
    fields: Sequence[Sequence[Field]]
    used: list[Array]  # By column.
    groups: list[Array]  # By row: a number, from 0, that it shares with its copies.
    crowds: list[Array]  # By row: its mean cosine with those neighbours that are surely not its partner.


def text_fields(table: pl.DataFrame) -> list[Field]:
    """One for each column that has a value."""
    return [field for field in infer_fields(list(table), {}, keep_row_keys=True) if field.kind is not Kind.MODEL]


def _copies(table: pl.DataFrame, seen: NearRows) -> Array:
    """A table's own duplicates would pass for rivals, and cast doubt on every link. `seen` is the other side's view."""
    first, second = seen.cosines[:, :2].T
    if np.mean(second > np.maximum(_CLOSE_RIVAL * first, _COPY_COSINE)) > _RARELY:
        matcher = Matcher(plan_for(table, Options()), Options())
        if matcher.fields:
            matcher.add_table(table, table.height)
            matcher.records.close()
            return np.unique(matcher.resolve(TokenIndex(matcher.records).new_pairs()), return_inverse=True)[1]
    return np.arange(table.height)


def _as_paired(
    table: pl.DataFrame, fields: Sequence[Sequence[Field]], pairing: Pairing, used: Array, side: int
) -> pl.DataFrame:
    """The columns in use, each under its own header and its partner's, since either may tell what it holds."""
    lift = (pairing.lift + 1) * pairing.paired
    columns: list[pl.Series] = []
    for field, lifts in compress(zip(fields[side], lift.T if side else lift, strict=True), used):
        partner = fields[1 - side][lifts.argmax()].name if lifts.any() else ""
        columns.append(table[field.name].alias(f"{field.name} {partner} {len(columns)}"))
    return pl.DataFrame(columns)


def _ranks(near: NearRows, groups: Array) -> Array:
    """By row and neighbour: how many other groups come before its own."""
    held, ranks = groups[near.rows], np.zeros(near.rows.shape, np.int8)
    for at in range(1, held.shape[1]):
        ranks[:, at] = ranks.max(axis=1) + 1
        for before in range(at):
            np.copyto(ranks[:, at], ranks[:, before], where=held[:, before] == held[:, at])
    return ranks


def _close_pairs(near: Sequence[NearRows], ranks: Sequence[Array], given: Array) -> Array:
    """Each row with its best neighbours. Its second best shows what it would get if it had no partner."""
    kept = max(_MOST_PAIRS // sum(len(side.rows) for side in near), _FEWEST_RANKS)
    keys = [given[:, 0].astype(np.int64) << 32 | given[:, 1]]
    for side, (others, _) in enumerate(near):
        rows, places = np.nonzero((others >= 0) & (ranks[side] < kept))
        ends = rows, others[rows, places].astype(np.int64)
        keys.append(ends[side] << 32 | ends[1 - side])
    unique = pl.Series(np.concatenate(keys)).unique().sort().to_numpy()
    return np.column_stack([unique >> 32, unique & 0xFFFFFFFF]).astype(np.int32)


def _crowd(near: NearRows, ranks: Array) -> Array:
    beyond = ranks >= 2
    crowd: Array = (near.cosines * beyond).sum(axis=1) / beyond.sum(axis=1).clip(1).astype(np.float32)
    return crowd.clip(_LEAST_CROWD)


def find_candidates(tables: Sequence[pl.DataFrame], fields: Sequence[Sequence[Field]], given: Array) -> Candidates:
    """The pairs that are `given` are among them, however unlike their rows are."""
    rows = list(map(read_grams, tables, fields))
    rarity = rarity_in(*rows)
    counters = [np.array([is_counter(table[f.name]) for f in side]) for table, side in zip(tables, fields, strict=True)]
    used = [~marks | marks.all() for marks in counters]
    left, right = (weighed(side, weights, rarity) for side, weights in zip(rows, used, strict=True))
    near = neighbours(left, right, rarity)
    pairing = pair_columns(tables, fields, sure := anchors(*near), rarity, counters)
    paired = [pairing.paired.max(axis=1), pairing.paired.max(axis=0)]
    if len(sure) >= _TRUSTED_ANCHORS and paired[0].any() and not all(map(np.array_equal, used, paired)):
        used = paired
        left, right = (weighed(side, weights, rarity) for side, weights in zip(rows, used, strict=True))
        near = neighbours(left, right, rarity)
    groups = [_copies(_as_paired(tables[side], fields, pairing, used[side], side), near[1 - side]) for side in range(2)]
    ranks = list(map(_ranks, near, groups[::-1]))
    pairs = _close_pairs(near, ranks, given)
    compared = compare_rows(left, right, pairs, rarity, pairing.paired)
    return Candidates(pairs, compared, pairing, rarity.most, fields, used, groups, list(map(_crowd, near, ranks)))
