"""KCG, from Zhang and Yu's paper on near-duplicate records, and its baseline, the sorted neighbourhood method.

Both compare pairs as the default method does, and decide by a weighted mean of field similarities.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from ....core.jit.kernels import Array, kernel
from ..fields import normalise
from ..matcher import Matcher
from ..scoring.compare import BLANK
from ..scoring.network import PairModel, model_of_levels

DEFAULT_THRESHOLD = 0.7
DEFAULT_WINDOW = 20
ROWS_PER_GROUP = 40
SCORE_PER_SIMILARITY = 100
_SIMILARITY = np.array([0.5, 1, 0.9, 0.8, 0.7, 0.4, 0.3, 0])  # By level. A blank is no agreement.
_MOST_ITERATIONS = 5
_GRID_FIELDS, _CELLS_PER_SEED = 3, 4
_WIDEST_GROUP = 500  # In a larger group, each row meets only this many, or one common value could cost hours.


def _coded(matcher: Matcher, table: pl.DataFrame) -> Array:
    """By row and field: the alphabetical rank of the normalised value, or 0 for a blank."""
    codes = np.zeros((table.height, len(matcher.fields)), np.int32)
    for at, field in enumerate(matcher.fields):
        text = field.normalised(table[field.name].fill_null("").to_list(), matcher.records.replace_synonyms)
        values = pl.Series(normalise.cells_of(text), dtype=pl.String).str.strip_chars().replace("", None)
        codes[:, at] = values.rank("dense").fill_null(0).to_numpy()
    return codes


def _entropies(codes: Array) -> Array:
    shares = (counts[counts > 0] / len(codes) for counts in (np.bincount(column)[1:] for column in codes.T))
    return np.array([1e-9 - (share * np.log2(share)).sum() for share in shares])


def _similarity_model(weights: Array, threshold: float) -> PairModel:
    """A model whose score is positive when the weighted mean similarity is above the threshold."""
    bits = SCORE_PER_SIMILARITY * np.outer(weights / weights.sum(), _SIMILARITY - threshold)
    bits[:, BLANK] = np.minimum(bits[:, BLANK], 0)
    return model_of_levels(bits)


def _modes(codes: Array, group: Array, modes: Array) -> Array:
    """Each group's commonest value in each field. A group that has none keeps its entry of `modes`."""
    modes = modes.copy()
    for field, column in enumerate(codes.T):
        kept = (column > 0) & (group >= 0)
        cells, counts = np.unique(group[kept].astype(np.int64) << 32 | column[kept], return_counts=True)
        cells = cells[np.lexsort((-counts, cells >> 32))]
        groups, first = np.unique(cells >> 32, return_index=True)
        modes[groups, field] = cells[first] & 0xFFFFFFFF
    return modes


def _seeds(codes: Array, entropies: Array, groups: int) -> Array:
    """The modes of the densest cells of a grid, preferring cells that touch no cell already chosen."""
    axes = codes[:, np.argsort(-entropies, kind="stable")[:_GRID_FIELDS]].astype(np.int64)
    side = int(np.ceil((_CELLS_PER_SEED * groups) ** (1 / axes.shape[1])))
    cell = (axes * side // (axes.max(axis=0) + 1)) @ side ** np.arange(axes.shape[1])
    density = np.bincount(cell)
    distant: dict[int, None] = {}
    near = []
    for at in np.argsort(-density, kind="stable")[: np.count_nonzero(density)].tolist():
        if any(at + sign * side**axis in distant for axis in range(axes.shape[1]) for sign in (-1, 1)):
            near.append(at)
        else:
            distant[at] = None
    chosen = [*distant, *near][:groups]
    seed = np.full(len(density), -1)
    seed[chosen] = np.arange(len(chosen))
    return _modes(codes, seed[cell], np.zeros((len(chosen), codes.shape[1]), np.int32))


class _ModeIndex(NamedTuple):
    modes: Array
    by_value: Array  # By field: the modes in the order of their values.
    starts: Array  # By field and value: where its modes begin in `by_value`.


@kernel
def _assign(codes: Array, index: _ModeIndex, lengths: Array, group: Array) -> None:
    """Put each row with the mode that agrees with it in most fields, trying its rarest values first."""
    for row in range(len(codes)):
        values, most, left = codes[row], 0, 0
        for field in range(len(values)):
            length = index.starts[field, values[field] + 1] - index.starts[field, values[field]]
            lengths[field] = length if values[field] else 0
            left += lengths[field] > 0
        while left > most:  # A mode that has not been tried can agree only in the fields that are left.
            rarest = -1
            for field in range(len(values)):
                if lengths[field] and (rarest < 0 or lengths[field] < lengths[rarest]):
                    rarest = field
            start = index.starts[rarest, values[rarest]]
            for mode in index.by_value[rarest, start : start + lengths[rarest]]:
                agreed = 0
                for field in range(len(values)):
                    agreed += (values[field] == index.modes[mode, field]) & (values[field] != 0)
                if agreed > most:
                    group[row], most = mode, agreed
            lengths[rarest], left = 0, left - 1


def k_modes(codes: Array, modes: Array) -> tuple[Array, Array]:
    """Each row's group, and the modes that it was assigned by. Rows that share nothing with any mode are -1."""
    values = np.arange(codes.max() + 2)
    for _ in range(_MOST_ITERATIONS):
        by_value = np.ascontiguousarray(np.argsort(modes.T, axis=1, kind="stable"))
        starts = np.array([np.searchsorted(np.sort(column), values) for column in modes.T], np.int32)
        group = np.full(len(codes), -1)
        _assign(codes, _ModeIndex(modes, by_value, starts), np.zeros(codes.shape[1], np.int64), group)
        modes, before = _modes(codes, group, modes), modes
        if np.array_equal(modes, before):
            break
    return group, before


def _neighbours(order: Array, group: Array, window: int) -> Iterator[Array]:
    """The pairs of rows of one group that are less than `window` apart in `order`."""
    for first in range(0, len(order), 5000):  # In blocks whose rows stay in the cache.
        places = np.arange(first, min(first + 5000, len(order)))
        for gap in range(1, window):
            places = places[places + gap < len(order)]
            places = places[group[order[places]] == group[order[places + gap]]]
            if not len(places):
                break
            yield np.column_stack([order[places + gap], order[places]]).astype(np.int32)


def resolve_by_paper(matcher: Matcher, table: pl.DataFrame, method: str, groups: int | None, window: int) -> Array:
    codes = _coded(matcher, table)
    entropies = _entropies(codes)
    # The sort key is the fields from the most to the least informative.
    order = np.lexsort(codes.T[np.argsort(entropies, kind="stable")])
    group = np.zeros(len(codes), np.int64)
    if method == "kcg":
        group, _ = k_modes(codes, _seeds(codes, entropies, min(groups or len(codes) // ROWS_PER_GROUP + 1, len(codes))))
        order, window = order[np.argsort(group[order], kind="stable")], _WIDEST_GROUP
    weights = entropies * [matcher.options.weights.get(field.name, 1) for field in matcher.fields]
    matcher.model = _similarity_model(weights, matcher.options.threshold or DEFAULT_THRESHOLD)
    matcher.threshold_bits = 0
    matcher.count(np.arange(len(codes), dtype=np.int32))
    matches, scores = [np.zeros((0, 2), np.int32)], [np.zeros(0, np.float32)]
    for pairs in _neighbours(order, group, window):
        found = matcher.score(pairs)
        matches.append(pairs[found > 0])
        scores.append(found[found > 0])
    return matcher.cluster(np.concatenate(matches), np.concatenate(scores))
