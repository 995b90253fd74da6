"""A model's trees for people: as an outline, as text, for Graphviz, by attribute, and along one row's path."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...core.jit.kernels import Array
from ..tree.kernels.arrays import NO_EDGE
from .format import Document, Node


def _counts(node: Node) -> Array:
    return np.frombuffer(node.counts, "<f4").astype(np.float64)


def _tests(model: Document, node: Node) -> tuple[str, str]:
    """What holds on the left of a split, and on its right, where missing values go too."""
    name = model.columns[node.column].name
    if node.at_most is None:
        category = node.name or f"#{node.category:08x}"
        return f"{name} = {category}", f"{name} != {category}"
    if node.at_most == NO_EDGE:
        return f"{name} is present", f"{name} is missing"
    cut = f"{math.floor(node.at_most)}" if 1e5 <= abs(node.at_most) < 1e16 else f"{node.at_most:.6g}"  # Times and ids
    return f"{name} <= {cut}", f"{name} > {cut}"


def _verdict(model: Document, leaf: Node) -> str:
    counts = _counts(leaf)
    if not counts.any():
        return "no rows yet"
    support = f"{counts.max() / counts.sum():.0%} of {leaf.rows:,} rows" if leaf.rows else "from before the window"
    return f"{model.classes[counts.argmax()]} ({support})"


def _branches(model: Document, tree: int) -> Iterator[tuple[int, int, str, Node]]:
    """The depth, number and test of each node, depth first."""
    nodes, waiting = model.trees[tree].nodes, [(0, 0, "all rows")]
    while waiting:
        depth, at, test = waiting.pop()
        yield depth, at, test, nodes[at]
        if nodes[at].left:
            left, right = _tests(model, nodes[at])
            waiting += [(depth + 1, nodes[at].left + 1, right), (depth + 1, nodes[at].left, left)]


def _line(model: Document, test: str, node: Node) -> str:
    return test if node.left else f"{test}: {_verdict(model, node)}"


def text(model: Document, tree: int) -> str:
    return "\n".join("  " * depth + _line(model, test, node) for depth, _, test, node in _branches(model, tree))


def outline(model: Document, tree: int, max_depth: int) -> dict[str, Any]:
    path: list[dict[str, Any]] = []
    for depth, _, test, node in _branches(model, tree):
        if depth <= max_depth:
            path[depth:] = [{"name": _line(model, test, node), "rows": node.rows, "children": []}]
            if depth:
                path[depth - 1]["children"].append(path[depth])
    return path[0]


def graphviz(model: Document, tree: int) -> str:
    lines = ["digraph tree {", "  node [shape=box]"]
    for _, at, _, node in _branches(model, tree):
        label = _tests(model, node)[0] if node.left else _verdict(model, node)
        lines.append(f"  {at} [label={json.dumps(label, ensure_ascii=False)}]")
        if node.left:
            lines += [f"  {at} -> {node.left} [label=yes]", f"  {at} -> {node.left + 1} [label=no]"]
    return "\n".join([*lines, "}"])


def path(model: Document, tree: int, values: Sequence[float]) -> list[str]:
    nodes, steps = model.trees[tree].nodes, []
    node = nodes[0]
    while node.left:
        value = values[node.column] if math.isfinite(values[node.column]) else math.nan
        side = int(not (value == node.category if node.at_most is None else value <= node.at_most))
        steps.append(f"{model.columns[node.column].name} is missing" if value != value else _tests(model, node)[side])
        node = nodes[node.left + side]
    return [*steps, _verdict(model, node)]


def gains(model: Document) -> Array:
    """The information that each column's splits gain on the window."""

    def entropy(counts: Array) -> float:
        seen = counts[counts > 0]
        return float(-seen @ np.log(seen / seen.sum()))

    gained = np.zeros(len(model.columns))
    for tree in model.trees:
        counts = [_counts(node) for node in tree.nodes]
        for at, node in reversed(list(enumerate(tree.nodes))):
            if node.left:
                left, right = counts[node.left : node.left + 2]
                counts[at] = left + right
                gained[node.column] += max(entropy(counts[at]) - entropy(left) - entropy(right), 0)
    return gained
