"""Which columns of two tables hold the same thing, judged by the rows that clearly belong together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from ..fields.columns import Field, Kind
from .grams import GramRows, Rarity, read_grams
from .overlap import BLANK, WHOLE, compare_rows
from .search import NearRows, weighed

_ANCHORS, _FEWEST_ANCHORS = 600, 20
_LEAST_LIFT, _SHARE_OF_BEST, _KEY_LIFT = 0.08, 0.6, 0.6
_PRIOR_CELLS = 2
_PROFILE_SLOTS, _ALIKE = 8192, 0.6


class Pairing(NamedTuple):
    """By left and right column."""

    paired: Array
    lift: Array  # How much more of one cell is in the other than among strangers, from 0 to 1.


def anchors(of_left: NearRows, of_right: NearRows) -> Array:
    """A sample of the pairs that are each other's best, from the half that lead their rivals by most."""
    rows = np.flatnonzero(of_left.rows[:, 0] >= 0)
    rows = rows[of_right.rows[of_left.rows[rows, 0], 0] == rows]
    others = of_left.rows[rows, 0]
    lead = 2 * of_left.cosines[rows, 0] - np.maximum(of_left.cosines[rows, 1], of_right.cosines[others, 1])
    best = np.argsort(-lead, kind="stable")[: max(len(rows) // 2, _FEWEST_ANCHORS)]
    sample: Array = np.column_stack([rows, others])[best[:: len(best) // _ANCHORS + 1]]
    return sample


def _profiles(rows: GramRows, width: int) -> Array:
    """By column: its trigrams, as a vector of length 1."""
    columns = rows.words["column"].repeat(rows.words["grams"]).astype(np.int64)
    counts = np.bincount(columns * _PROFILE_SLOTS + rows.grams % _PROFILE_SLOTS, minlength=width * _PROFILE_SLOTS)
    centred = counts.reshape(width, -1) - counts.reshape(width, -1).mean(axis=1, keepdims=True)
    profiles: Array = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1)
    return profiles


def pair_columns(
    tables: Sequence[pl.DataFrame],
    fields: Sequence[Sequence[Field]],
    pairs: Array,
    rarity: Rarity,
    counters: Sequence[Array],
) -> Pairing:
    """`pairs` are anchors, and `counters` marks, for each side, the columns that only number its rows."""
    rows = [read_grams(table[pairs[:, side]], fields[side]) for side, table in enumerate(tables)]
    widths, count = (len(fields[0]), len(fields[1])), len(pairs)
    own, unpaired = np.arange(count), np.zeros(widths, np.bool_)
    compared = np.column_stack([np.tile(own, 2), np.append(own, np.random.default_rng(0).permutation(own))])
    lifts = np.zeros((2, *widths))
    for side in range(2):  # This side's cells are looked for in one column of the other at a time.
        whole = weighed(rows[side], np.ones(widths[side]), rarity)
        for column, only in enumerate(np.eye(widths[1 - side])):
            part = weighed(rows[1 - side], only, rarity)
            cells = compare_rows(whole, part, compared, rarity, unpaired.T if side else unpaired).left.cells
            filled = (cells != BLANK) & (part.scales[compared[:, 1], column, None] > 0)
            sums, counts = (values.reshape(2, count, widths[side]).sum(axis=1) for values in (cells * filled, filled))
            found, by_chance = sums / WHOLE / (counts + _PRIOR_CELLS)
            (lifts[0].T, lifts[1])[side][column] = found - by_chance
    lift = lifts.max(axis=0)
    lift[(counters[0][:, None] | counters[1]) & (lift < _KEY_LIFT)] = 0
    best = np.minimum(lift.max(axis=1, keepdims=True), lift.max(axis=0))
    paired = (lift >= _LEAST_LIFT) & (lift >= _SHARE_OF_BEST * best)
    # If the anchors are only relatives, the very columns that tell them apart never agree. Those still look alike.
    telling = [np.array([f.kind in (Kind.NAME, Kind.SEX) or f.is_birth for f in side]) for side in fields]
    alike = _profiles(rows[0], widths[0]) @ _profiles(rows[1], widths[1]).T
    lone = ~paired.any(axis=1, keepdims=True) & ~paired.any(axis=0)
    return Pairing(paired | (lone & (telling[0][:, None] | telling[1]) & (alike >= _ALIKE)), lift)
