"""The kernels' arrays as plain values and back, for checkpoints and for moving into another layout.

Bins, each row's leaves, class counts and histograms follow from the window, so they are not saved.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.jit.kernels import Array
from ...core.packing import pack, unpack
from .kernels import bins, forget
from .kernels.arrays import MAIN, NOWHERE, State, Tree, Window

Saved = dict[str, Any]

_SMALLEST_PART = 256  # Rows; a smaller last part of the saved window is written again, not followed by another.
_LARGEST_PART_BYTES = 1 << 20  # Packing copies a part several times, which is quick while it stays in the cache.
_NODE_FIELDS = (
    *("low", "high", "column", "left", "alternate", "arrived", "fresh", "split_rows"),
    *("tested", "lead", "lead_squares", "idle"),
)


def save_state(state: State) -> Saved:
    experts, board = state.experts, state.scoreboard
    slots, cells = np.flatnonzero(experts.category_keys), np.nonzero(board.confusion)
    return {
        "state": state.fields("block_end", "alarm", "onset", "weighted", "mean_weight"),
        "window": state.window.fields("first", "rows", "edges"),
        "experts": experts.fields(
            "slow_rate", "slopes", "mean", "scale", "seen", "unrest", "trust", "trust_rates", "energy"
        ),
        "scoreboard": board.fields("support", "majority", "majority_hits", "previous", "previous_hits"),
        "windows": state.windows.fields(),
        "linear": experts.linear,
        "centres": experts.centres,
        "categories": [
            slots,
            experts.category_keys[slots],
            experts.category_counts[slots],
            experts.category_weights[slots],
        ],
        "confusion": [*cells, board.confusion[cells]],
    }


def load_state(state: State, saved: Saved) -> None:
    state.adopt(saved["state"])
    for name in ("window", "experts", "scoreboard", "windows"):
        getattr(state, name).adopt(saved[name])
    experts, (groups, inputs, _) = state.experts, saved["centres"].shape
    columns = [*range(inputs - 1), -1]  # The bias stays last.
    experts.linear[:, :groups, columns], experts.centres[:groups, columns] = saved["linear"], saved["centres"]
    slots, keys, counts, weights = saved["categories"]
    experts.category_keys[slots], experts.category_counts[slots] = keys, counts
    experts.category_weights[slots, :groups] = weights
    true, predicted, counts = saved["confusion"]
    state.scoreboard.confusion[true, predicted] = counts


def compact(tree: Tree, most: int, alternates: bool) -> tuple[Array, Array]:
    """The places of up to `most` nodes, upper levels first, and those nodes renumbered in that order."""
    forget.walk(tree)
    order = tree.order[: tree.size]
    order = order if alternates else order[tree.nodes["layer"][order] == MAIN]
    # The root of an alternate has an unused mate, as the root has.
    pairs = order[order % 2 == 0][: most // 2]
    order = np.column_stack([pairs, np.where(tree.nodes["used"][pairs + 1], pairs + 1, NOWHERE)]).ravel()
    numbers = np.zeros(len(tree.nodes), np.uint16)
    numbers[order] = np.arange(len(order))
    nodes = tree.nodes[order]
    nodes["left"], nodes["alternate"] = numbers[nodes["left"]], numbers[nodes["alternate"]]
    return order, nodes


def save_tree(tree: Tree, most: int, weighted: bool) -> Saved:
    """A tree that must shrink to `most` nodes loses its alternates and its lowest levels."""
    order, nodes = compact(tree, most, alternates=most >= len(tree.nodes))
    saved = {"columns": tree.columns, "priors": tree.priors[order], "weights": tree.weights[order]}
    if weighted:
        saved["hefts"] = tree.hefts[order]
    return saved | {name: nodes[name] for name in _NODE_FIELDS}


def load_tree(tree: Tree, saved: Saved, window: Window) -> None:
    size, groups, _ = saved["priors"].shape
    for name in _NODE_FIELDS:
        tree.nodes[name][:size] = saved[name]
    tree.priors[:size, :groups], tree.hefts[:size, :groups] = saved["priors"], saved.get("hefts", 1)
    places = {column: place for place, column in enumerate(tree.columns.tolist())}
    kept = {theirs: places[column] for theirs, column in enumerate(saved["columns"].tolist()) if column in places}
    tree.weights[:size] = 0
    tree.weights[:size, :groups, [*kept.values(), -1]] = saved["weights"][:, :, [*kept, -1]]
    forget.reroute(tree, window)


def save_rows(window: Window, start: int, stop: int) -> Saved:
    places = np.arange(start, stop) & window.mask
    return {"start": start, "values": window.values.take(places, axis=0), "labels": window.labels[places]}


def load_window(window: Window, parts: list[Saved]) -> None:
    """Put back those of the saved rows that are still in the window."""
    reached = window.first
    for saved in parts:
        skipped = reached - saved["start"]
        if skipped < 0:
            break
        values, labels = saved["values"][skipped:], saved["labels"][skipped:]
        places = np.arange(reached, reached + len(labels)) & window.mask
        window.values[places, : values.shape[1]], window.labels[places] = values, labels
        window.values[places, values.shape[1] :] = np.nan
        reached += len(labels)
    if reached != window.rows:
        raise ValueError(f"the window's rows from {reached:,} on are missing")
    bins.rebin(window, np.arange(len(window.nominal)))


class SavedWindow:
    """The window as checkpoint parts `window:FIRST_ROW`, so that a checkpoint holds little but the new rows."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._rows = 0
        self._outdated: list[int] = []

    def start_over(self) -> None:
        """The saved rows no longer have the window's features or classes."""
        self._outdated, self._starts, self._rows = self._outdated + self._starts, [], 0

    def changes(self, window: Window) -> dict[str, bytes | None]:
        parts: dict[str, bytes | None] = {f"window:{start}": None for start in self._outdated}
        starts, self._outdated = self._starts, []
        longest = max(_LARGEST_PART_BYTES // window.values[0].nbytes, 1)
        if window.rows > self._rows:
            first = max(self._rows, window.first)
            if starts and starts[-1] >= max(window.first, first - min(_SMALLEST_PART, longest // 2)):
                first = starts.pop()
            for start in range(first, window.rows, longest):
                starts.append(start)
                parts[f"window:{start}"] = pack(save_rows(window, start, min(start + longest, window.rows)))
            self._rows = window.rows
        while len(starts) > 1 and starts[1] <= window.first:
            parts[f"window:{starts.pop(0)}"] = None
        return parts

    def restore(self, parts: Mapping[str, bytes]) -> list[Saved]:
        """The saved rows, for `load_window`."""
        self._starts = sorted(int(name.removeprefix("window:")) for name in parts if name.startswith("window:"))
        saved = [unpack(parts[f"window:{start}"], "the saved window") for start in self._starts]
        self._rows = saved[-1]["start"] + len(saved[-1]["labels"]) if saved else 0
        return saved
