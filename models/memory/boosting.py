"""Boosted trees: grown by LightGBM, and turned into the arrays that our own scorer runs."""

import re
from typing import Any

import numpy as np

from ...core.jit.kernels import Array, kernel
from ..serving.kernels import LARGEST
from ..serving.members import UNKNOWN, Boosted, Lookup
from .examples import Examples
from .swings import slowness

_ROUNDS = 60
_FEW_CATEGORIES = 32
_MOST_CLASSES = 24  # Each has trees of its own. The rarest are left to the other members.
_MOST_TREES = 480
_MOST_STATISTICS = 6
_MOST_CATEGORIES = 1 << 15
_SLOW_DAMPING = 3.0  # A split's gain is divided by 1 and so many times its column's slowness.
_FIELDS = re.compile(
    r"^(split_feature|threshold|decision_type|left_child|right_child|leaf_value|leaf_weight)=(.*)$", re.MULTILINE
)
_DEFAULT_LEFT, _HAS_MISSING = 2, 8  # Bits of LightGBM's decision types.


@kernel
def _statistics_so_far(found: Array, errors: Array, weights: Array, known: Array, sums: Array, out: Array) -> None:
    """Each row's statistics from its category's rows before `known[row]`. `sums[category]` ends with their weight."""
    counted = 0
    for row in range(len(found)):
        for earlier in range(counted, known[row]):
            for statistic in range(errors.shape[1]):
                sums[found[earlier], statistic] += errors[earlier, statistic]
            sums[found[earlier], -1] += weights[earlier]
        counted = known[row]
        for statistic in range(errors.shape[1]):
            out[row, statistic] = sums[found[row], statistic] / sums[found[row], -1]


def _category_statistics(codes: Array, errors: Array, weights: Array, known: Array, most: int) -> tuple[Array, ...]:
    """A column's categories, the mean label of each less the overall one, and those means for each training row.

    Among many categories a row's own label would show in its category's mean. So a row gets the mean as it stood
    when the row would have been served.
    """
    kinds, found, counts = np.unique(np.nan_to_num(codes, nan=np.inf, posinf=np.inf), False, True, True)
    totals = np.bincount(found, weights)
    sums = np.column_stack([np.bincount(found, each) for each in errors.T])
    # Empirical Bayes: the less the categories differ beyond chance, the more rows it takes to move a mean.
    noise = float((errors**2).sum() / weights.sum()) + 1e-12
    between = ((sums**2).sum(axis=1) / (totals + 1e-12)).sum() - len(kinds) * noise
    prior = float(np.clip(noise * weights.sum() / max(between, 1e-12), 2, 200))
    table = (sums / (totals + prior)[:, None]).astype(np.float32)
    inputs = table[found]
    if len(kinds) > _FEW_CATEGORIES:
        running = np.zeros((len(kinds), errors.shape[1] + 1))
        running[:, -1] = prior
        _statistics_so_far(found, errors, weights, known, running, inputs)
    named = int(np.searchsorted(kinds, np.inf))
    other = table[named:] if named < len(kinds) else np.zeros((1, errors.shape[1]), np.float32)
    kept = np.sort(np.argsort(-counts[:named], kind="stable")[:most])
    return kinds[kept], np.vstack([table[kept], other]), inputs


def _grow(
    inputs: Array, labels: Array, weights: Array, start: Array, classes: int, slow: Array
) -> list[dict[str, list[str]]]:
    """Each tree's fields, as LightGBM spells them."""
    import lightgbm  # It takes a second to load, and serving does without.

    rounds = min(_ROUNDS, _MOST_TREES // max(classes, 1))
    options: dict[str, Any] = {
        "objective": "multiclass" if classes > 2 else "binary" if classes else "regression",
        "num_class": classes if classes > 2 else 1,
        "learning_rate": 0.15 * (_ROUNDS / rounds) ** 0.5,
        "num_leaves": 24,
        "lambda_l2": min(3, len(labels) / 300),
        "max_delta_step": 2.0 if classes else 0.0,
        "feature_fraction": 0.7 if classes else 0.9,
        "feature_contri": (1 / (1 + _SLOW_DAMPING * slow)).tolist(),
        "min_data_in_leaf": min(12, len(labels) // 30 + 1),
        "bin_construct_sample_cnt": 5000,
        "num_threads": 1,
        "force_row_wise": True,  # Left to itself, LightGBM picks a layout by the clock.
        "deterministic": True,
        "verbosity": -1,
    }
    uneven = None if np.ptp(weights) < 1e-9 else weights
    scores = np.tile(start, (len(labels), 1)) if classes > 2 else np.full(len(labels), start[-1] - start[:-1].sum())
    data = lightgbm.Dataset(inputs, labels, weight=uneven, init_score=scores, params=options).construct()
    booster = lightgbm.Booster(options, data)
    for _ in range(rounds):
        if booster.update():
            break
    trees = booster.model_to_string().partition("end of trees")[0].split("\nTree=")[1:]
    return [{name: text.split() for name, text in _FIELDS.findall(tree)} for tree in trees]


def _as_arrays(trees: list[dict[str, list[str]]]) -> tuple[Array, Array, Array, Array, Array]:
    """Small trees are padded with splits that both ways lead to the first leaf."""
    splits = max((len(tree["threshold"]) for tree in trees), default=0) or 1

    def table(name: str, filler: str, length: int = splits) -> Array:
        padded = [tree[name] + [filler] * (length - len(tree[name])) for tree in trees]
        return np.array(padded, np.float64).reshape(len(trees), length)

    cuts, kinds = table("threshold", "0").clip(-LARGEST, LARGEST), table("decision_type", "0").astype(int)
    at_most = cuts.astype(np.float32)
    at_most = np.where(at_most > cuts, np.nextafter(at_most, np.float32(0) * at_most - np.float32(LARGEST)), at_most)
    missing_right = np.where(kinds & _HAS_MISSING, kinds & _DEFAULT_LEFT == 0, cuts < 0)
    children = np.stack([table("left_child", "-1"), table("right_child", "-1")], axis=-1)
    children = np.where(children < 0, splits - 1 - children, children).astype(np.uint8)
    inputs = (2 * table("split_feature", "0") + missing_right).astype(np.int32)
    leaves, evidence = (table(name, "0", splits + 1) for name in ("leaf_value", "leaf_weight"))
    return inputs, at_most, children, leaves.astype(np.float32), evidence


def fit_boosted(examples: Examples, nominal: Array, classes: int, unused: Array, delay: int) -> tuple[Boosted, Array]:
    """The trees, and the evidence for each leaf. With no classes, the labels are standardised numbers."""
    weights, shifts = examples.balanced(classes)
    labels, chosen, base = examples.labels, np.zeros(1, np.intp), np.zeros(1)
    if classes:
        counts = np.bincount(labels.astype(np.intp), minlength=classes)
        chosen = np.argsort(-counts, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(counts))]
        ranks = np.full(classes, -1)
        ranks[chosen] = np.arange(len(chosen))
        labels = ranks[labels.astype(np.intp)]
        if (labels < 0).any():
            examples, weights, labels = examples[labels >= 0], weights[labels >= 0], labels[labels >= 0]
        start, base = np.log(counts[chosen] / counts.sum()), np.full(classes, UNKNOWN)
        base[chosen] = start + shifts[chosen]
        targets = labels[:, None] == np.arange(min(len(chosen), _MOST_STATISTICS) if len(chosen) > 2 else 1)
    else:
        start = base = np.array([np.average(labels, weights=weights)])
        targets = labels[:, None]
    errors = (targets - weights @ targets / weights.sum()) * weights[:, None]

    numeric, coded, width = np.flatnonzero(~nominal), np.flatnonzero(nominal).tolist(), errors.shape[1]
    inputs = np.empty((len(labels), len(numeric) + len(coded) * width), np.float32)
    numbers = examples.values[:, numeric] if coded else examples.values
    np.clip(numbers, -LARGEST, LARGEST, out=inputs[:, : len(numeric)])
    inputs[:, : len(numeric)][np.isinf(numbers)] = np.nan
    inputs[:, np.flatnonzero(unused[numeric])] = 0
    known = np.searchsorted(examples.numbers, examples.numbers - delay)
    kinds, tables = [], [np.empty((0, width), np.float32)]
    for at, column in zip(range(len(numeric), inputs.shape[1], width), coded, strict=True):
        most = _MOST_CATEGORIES // len(coded)
        found, table, inputs[:, at : at + width] = _category_statistics(
            examples.values[:, column], errors, weights, known, most
        )
        kinds.append(found)
        tables.append(table)

    learnable = inputs.shape[1] and (len(chosen) > 1 or not classes)
    slow = np.append(slowness(examples, numeric), np.zeros(len(coded) * width))
    trees = _grow(inputs, labels, weights, start, len(chosen) if classes else 0, slow) if learnable else []
    scored = np.resize(chosen if len(chosen) > 2 else chosen[-1:], len(trees)).astype(np.int32)
    lookup = Lookup.of(coded, [True] * len(coded), kinds)
    *arrays, evidence = _as_arrays(trees)
    return Boosted(
        numeric.astype(np.int32), lookup, np.vstack(tables), base.astype(np.float32), scored, *arrays
    ), evidence
