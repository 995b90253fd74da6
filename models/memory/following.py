"""Carrying a blend over to other columns and classes.

`columns` and `classes` give the old index of each new one, or -1. A column that is gone reads as missing, and a member
says of a class that it has not learned what the class shares say.
"""

import numpy as np
from msgspec.structs import replace

from ...core.jit.kernels import Array
from ..serving.members import UNKNOWN, Background, Blend, Net
from .long_window import taken

_NEW_SHARE = 1e-3


def moved(indices: Array, places: Array) -> Array:
    """The new index of each old one, or -1."""
    new = np.full(max(indices.max(initial=0), places.max(initial=0)) + 2, -1, np.int32)
    new[places[places >= 0]] = np.flatnonzero(places >= 0)
    return new[indices]


def net_following(net: Net, columns: Array) -> Net:
    lookup = replace(net.lookup, columns=moved(net.lookup.columns, columns))
    return replace(net, numeric=moved(net.numeric, columns), lookup=lookup)


def _rows(table: Array, places: Array, filler: float) -> Array:
    padded = np.concatenate([table, np.full((1, *table.shape[1:]), filler, table.dtype)])
    return padded[np.where(places < len(table), places, -1)]


def blend_following(blend: Blend, columns: Array, classes: Array) -> Blend:
    trees, net = blend.boosted, net_following(blend.net, columns)
    categories = replace(trees.categories, columns=moved(trees.categories.columns, columns))
    trees = replace(trees, numeric=moved(trees.numeric, columns), categories=categories)
    if blend.interval:
        return replace(blend, boosted=trees, net=net)
    scored = moved(trees.classes, classes)
    kept = {name: getattr(trees, name)[scored >= 0] for name in ("inputs", "at_most", "children", "leaves")}
    trees = replace(trees, base=_rows(trees.base, classes, UNKNOWN), classes=scored[scored >= 0], **kept)
    net = replace(net, base=_rows(net.base, classes, UNKNOWN), output=_rows(net.output, classes, 0))
    shares = _rows(blend.shares, classes, _NEW_SHARE)
    return replace(blend, shares=shares / shares.sum(), boosted=trees, net=net)


def background_following(background: Background, columns: Array, classes: Array | None) -> Background:
    blank = background.blank
    if classes is not None:
        blank = _rows(blank, classes, _NEW_SHARE) + 1e-9
        blank /= blank.sum()
    return Background(
        taken(background.values, columns), background.weights, _rows(background.always, columns, False), blank
    )
