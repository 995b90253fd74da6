"""Everything that the kernels rely on in a blend, which may have come from anywhere."""

import numpy as np

from ...core.jit.kernels import Array
from .kernels import UNITS_AT_ONCE
from .members import MEMBERS, UNKNOWN, Background, Blend, Boosted, Lookup, Net

LARGEST_WEIGHT = 1e12
_LARGEST_BLEND_WEIGHT = 1e3
_MOST_SPLITS = 127


def require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _check(name: str, array: Array, kind: str, shape: tuple[int | None, ...], low: float, high: float) -> None:
    """A length of None may be any."""
    fits = array.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    require(array.dtype == kind and fits, f"{name} has the wrong type or shape")
    require(((array >= np.float64(low)) & (array <= np.float64(high))).all(), f"{name} is out of range")


def _check_weights(name: str, array: Array, *shape: int | None) -> None:
    _check(name, array, "f4", shape, -LARGEST_WEIGHT, LARGEST_WEIGHT)


def _check_base(name: str, base: Array, classes: int) -> None:
    _check(name, base, "f4", (None,), 2 * UNKNOWN, LARGEST_WEIGHT)
    require(0 < len(base) <= classes, f"{name} has the wrong length")


def _check_lookup(lookup: Lookup, columns: int) -> None:
    _check("a lookup's columns", lookup.columns, "i4", (None,), -1, columns - 1)
    _check("a lookup's exact", lookup.exact, "?", lookup.columns.shape, 0, 1)
    _check("a lookup's edges", lookup.edges, "f8", (None,), -np.inf, np.inf)
    _check("a lookup's starts", lookup.starts, "i4", (len(lookup.columns) + 1,), 0, len(lookup.edges))
    require((np.diff(lookup.starts) > 0).all(), "a lookup's starts do not rise")


def _check_boosted(trees: Boosted, columns: int, classes: int) -> None:
    _check("the boosted trees' columns", trees.numeric, "i4", (None,), -1, columns - 1)
    _check_lookup(trees.categories, columns)
    _check_weights("statistics", trees.statistics, len(trees.categories.edges), None)
    _check_base("the boosted trees' base", trees.base, classes)
    _check("the boosted trees' classes", trees.classes, "i4", (None,), 0, len(trees.base) - 1)
    inputs = len(trees.numeric) + len(trees.categories.columns) * trees.statistics.shape[1]
    _check("the splits' inputs", trees.inputs, "i4", (len(trees.classes), None), 0, 2 * inputs - 1)
    count, splits = trees.inputs.shape
    require(0 < splits <= _MOST_SPLITS, "a boosted tree has too few or too many splits")
    _check("at_most", trees.at_most, "f4", (count, splits), -np.inf, np.inf)
    _check("children", trees.children, "u1", (count, splits, 2), 0, 2 * splits)
    require((trees.children > np.arange(splits)[:, None]).all(), "a split leads back up")
    _check_weights("leaves", trees.leaves, count, splits + 1)


def _check_net(net: Net, columns: int, classes: int) -> None:
    _check("the net's columns", net.numeric, "i4", (None,), -1, columns - 1)
    for name in ("mean", "scale"):
        _check(f"the net's {name}", getattr(net, name), "f8", net.numeric.shape, -1e300, 1e300)
    _check_lookup(net.lookup, columns)
    _check_weights("hidden", net.hidden, len(net.numeric) + len(net.lookup.edges) + 1, None)
    require(net.hidden.shape[1] % UNITS_AT_ONCE == 0, f"the net's units are no multiple of {UNITS_AT_ONCE}")
    _check_base("the net's base", net.base, classes)
    _check_weights("output", net.output, len(net.base), net.hidden.shape[1])


def check_blend(blend: Blend, columns: int, classes: int) -> None:
    """Raises `ValueError`. There are no classes for regression."""
    require((blend.interval is None) == (classes > 0), "a model needs either classes or an interval")
    _check("shares", blend.shares, "f8", (max(classes, 1),), *((1e-30, 1) if classes else (-1e12, 1e12)))
    _check("the blend's weights", blend.weights, "f8", (MEMBERS,), -_LARGEST_BLEND_WEIGHT, _LARGEST_BLEND_WEIGHT)
    _check_boosted(blend.boosted, columns, max(classes, 1))
    _check_net(blend.net, columns, max(classes, 1))
    require(abs(blend.centre) + abs(blend.spread) < 1e120, "the blend's centre or spread is out of range")
    if interval := blend.interval:
        _check("the interval's predictions", interval.at, "f8", (None,), -1e300, 1e300)
        require(len(interval.at), "the interval has no width")
        for widths in (interval.below, interval.above):
            _check("the interval's widths", widths, "f8", interval.at.shape, 0, 1e300)


def check_background(background: Background, columns: int, classes: int) -> None:
    _check("the background's weights", background.weights, "f8", (None,), 0, 1)
    require(abs(background.weights.sum() - 1) < 1e-6, "the background's weights do not sum to 1")
    _check("always", background.always, "?", (columns,), 0, 1)
    _check("blank", background.blank, "f8", (classes or 3,), *((0, 1 + 1e-9) if classes else (-1e300, 1e300)))
    shape = len(background.weights), columns
    require(background.values.dtype == "f8" and background.values.shape == shape, "the background has the wrong shape")
