"""Taking features and classes out of a saved engine, and renumbering the rest.

`features` and `classes` give the old index of each new one, or -1 for one that starts with nothing learned.
"""

import numpy as np

from ...core.jit.kernels import Array
from ...core.jit.simd import WIDTH
from .checkpoint import Saved
from .kernels.arrays import NO_EDGE, Tree
from .kernels.linear_models import CODE_BITS, PROBES, home_slot


def _taken(array: Array, places: Array, axis: int, fill: float = 0) -> Array:
    taken = array.take(places, axis)
    taken.swapaxes(0, axis)[places < 0] = fill
    return taken


def _with_classes(lanes: Array, classes: Array, axis: int, fill: float = 0) -> Array:
    """For an array whose groups of lanes lie along `axis`."""
    flat = np.moveaxis(lanes, axis, -2)
    places = np.append(classes, [-1] * (-len(classes) % WIDTH)).astype(np.intp)
    flat = _taken(flat.reshape(*flat.shape[:-2], flat.shape[-2] * WIDTH), places, -1, fill)
    return np.moveaxis(flat.reshape(*flat.shape[:-1], len(places) // WIDTH, WIDTH), -2, axis)


def new_indices(places: Array, count: int) -> Array:
    """The new index of each of so many old ones, or -1."""
    indices = np.full(count, -1)
    indices[places[places >= 0]] = np.flatnonzero(places >= 0)
    return indices


def prune_splits(tree: Tree, gone: Array) -> None:
    """Make a leaf of each node that tests a feature which is gone."""
    nodes = tree.nodes
    cut = (nodes["left"] != 0) & gone.take(nodes["column"], mode="clip")
    nodes["alternate"][cut | cut[nodes["alternate"]]] = 0
    nodes["left"][cut] = 0


def rearrange_state(saved: Saved, features: Array, classes: Array, slots: int) -> None:
    window, experts, board = saved["window"], saved["experts"], saved["scoreboard"]
    columns, labels = new_indices(features, len(experts["mean"])), new_indices(classes, len(board["support"]))
    window["edges"] = _taken(window["edges"], features, 0, NO_EDGE)
    for name in ("mean", "scale", "seen", "unrest"):
        experts[name] = _taken(experts[name], features, 0)
    inputs = np.append(features, len(columns))  # The bias stays last.
    saved["linear"] = _with_classes(_taken(saved["linear"], inputs, 2), classes, 1)
    saved["centres"] = _with_classes(_taken(saved["centres"], inputs, 1), classes, 0)
    saved["categories"] = _categories(saved["categories"], columns, classes, slots)
    true, predicted, counts = saved["confusion"]
    kept = (labels[true] >= 0) & (labels[predicted] >= 0)
    saved["confusion"] = [labels[true][kept], labels[predicted][kept], counts[kept]]
    board["support"] = _taken(board["support"], classes, 0)
    board["majority"], board["previous"] = int(board["support"].argmax()), max(int(labels[board["previous"]]), 0)


def _categories(saved: list[Array], columns: Array, classes: Array, slots: int) -> list[Array]:
    """A category's slot depends on its column, so each is placed again, the most active first."""
    _, keys, counts, weights = saved
    moved, codes = columns[(keys >> CODE_BITS) - 1], keys & (1 << CODE_BITS) - 1
    taken: dict[int, int] = {}
    for index in np.argsort(-counts, kind="stable").tolist():
        if moved[index] >= 0:
            home = home_slot(int(moved[index]), int(codes[index]), slots)
            if (slot := next((slot for slot in range(home, home + PROBES) if slot not in taken), None)) is not None:
                taken[slot] = index
    kept = np.array(list(taken.values()), np.intp)
    keys = (moved[kept] + 1 << CODE_BITS) + codes[kept]
    return [np.array(list(taken), np.intp), keys, counts[kept], _with_classes(weights[kept], classes, 1)]


def rearrange_tree(saved: Saved, columns: Array, classes: Array) -> None:
    """`columns` is the new index of each old feature."""
    saved["columns"], saved["column"] = columns[saved["columns"]], np.maximum(columns[saved["column"]], 0)
    for name, fill in (("priors", 0), ("weights", 0), ("hefts", 1)):
        if name in saved:
            saved[name] = _with_classes(saved[name], classes, 1, fill)


def rearrange_rows(saved: Saved, features: Array, labels: Array) -> Saved:
    """The window's rows without those of the classes that are gone. The others move up to the newest."""
    found = labels[saved["labels"]]
    values = _taken(saved["values"], features, 1, np.nan)[found >= 0]
    return {"start": saved["start"] + len(found) - len(values), "values": values, "labels": found[found >= 0]}
