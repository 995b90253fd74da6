"""What a model keeps of its training rows, to answer events that lack columns and to explain itself."""

import numpy as np

from ...core.jit.kernels import Array
from ..serving.members import Background
from .examples import GOLDEN, Examples

_ROWS = 32
_STRATA = 8
_FEWEST_ALWAYS = 100  # Rows in which a column that came late must have been present ever since.
_PRIOR_ROWS = 10


def _typical(examples: Examples, classes: int) -> tuple[Array, Array]:
    """As many rows for each of the commonest classes, or for each band of the label, weighted by its share.

    Each cell comes from another row of the class, so that the rows are not events that anyone sent.
    """
    labels = examples.labels
    if classes:
        ranks = np.argsort(np.argsort(-np.bincount(labels.astype(np.intp)), kind="stable"))
        strata = np.minimum(ranks[labels.astype(np.intp)], _STRATA - 1)
    else:
        strata = np.searchsorted(np.quantile(labels, np.arange(1, _STRATA) / _STRATA), labels)
    totals, width = np.bincount(strata, examples.weights), examples.values.shape[1]
    each, random, blocks = _ROWS // np.count_nonzero(totals), np.random.default_rng(0), []
    for stratum in np.flatnonzero(totals):
        rows = np.flatnonzero(strata == stratum)
        ordered = np.sort(examples.values[rows[(np.arange(8 * each) * GOLDEN % 1 * len(rows)).astype(int)]], axis=0)
        blocks.append(random.permuted(ordered[4::8].reshape(each, width), axis=0))
    return np.concatenate(blocks), np.repeat(totals[totals > 0] / totals.sum() / each, each)


def _blank(examples: Examples, empty: Array, classes: int) -> Array:
    """What is known of the labels of rows with no value at all, and until there are a few, of all labels."""
    weights = examples.weights / examples.weights.mean() * (empty + _PRIOR_ROWS / len(examples))
    if classes:
        return np.bincount(examples.labels.astype(np.intp), weights / weights.sum(), classes)
    ends = np.quantile(examples.labels, [0.1, 0.9], weights=weights, method="inverted_cdf")
    mean = np.average(examples.labels, weights=weights)
    return np.array([mean, min(ends[0], mean), max(ends[1], mean)])


def tolerated(rows: int) -> int:
    """So few rows without a column are junk, and too few to learn from. They do not make it optional."""
    return min(rows // 1000, 10)


def background(examples: Examples, classes: int) -> Background:
    """With no classes, the labels are numbers."""
    present = np.isfinite(examples.values)
    counts = np.count_nonzero(present, axis=0)
    always = (len(examples) - present.argmax(axis=0) - counts <= tolerated(len(examples))) & (
        counts >= min(_FEWEST_ALWAYS, len(examples))
    )
    typical, weights = _typical(examples, classes)
    return Background(typical, weights, always, _blank(examples, np.count_nonzero(present, axis=1) == 0, classes))
