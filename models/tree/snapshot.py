"""From the kernels' arrays to a model document, and back."""

from collections.abc import Mapping

import numpy as np

from ...core.jit.kernels import Array
from ...core.jit.simd import WIDTH
from ..features.cells import label_of
from ..features.encoder import Encoder
from ..serving import format
from ..serving.format import Category, Document, Node, ScaledColumn
from ..serving.predict import Scorer
from .checkpoint import compact
from .kernels.arrays import FAST, NO_EDGE, NOWHERE, SLOW, Tree
from .kernels.linear_models import CODE_BITS
from .memory_plan import MemoryLayout
from .state import activate, new_state, new_tree

CategoryNames = Mapping[str, Mapping[int, str]]


def _by_class(lanes: Array, classes: int) -> Array:
    """`[..., group, input, lane]` as `[..., input, class]`."""
    *outer, groups, inputs, _ = lanes.shape
    return lanes.swapaxes(-2, -3).reshape(*outer, inputs, groups * WIDTH)[..., :classes].astype("<f4")


def _as_lanes(arrays: list[bytes], inputs: int, classes: int, groups: int) -> Array:
    """Arrays `[input, class]` as `[array, group, input, lane]`."""
    lanes = np.zeros((len(arrays), inputs, groups * WIDTH), np.float32)
    lanes[..., :classes] = np.frombuffer(b"".join(arrays), "<f4").reshape(len(arrays), inputs, classes)
    return lanes.reshape(len(arrays), inputs, groups, WIDTH).swapaxes(1, 2)


def describe(scorer: Scorer, encoder: Encoder, names: CategoryNames) -> Document:
    columns, classes = len(encoder.features), len(encoder.classes)
    experts, inputs = scorer.state.experts, [*range(columns), -1]
    slots = np.flatnonzero(experts.category_keys)
    slots = slots[experts.category_weights[slots].any(axis=(1, 2))]
    keys, weights = experts.category_keys[slots].tolist(), _by_class(experts.category_weights[slots, :, None], classes)
    scaling = experts.mean.tolist(), experts.scale.tolist()
    return Document(
        format=format.FORMAT,
        version=format.VERSION,
        rows=scorer.state.window.rows,
        classes=[label_of(text) for text in encoder.classes],
        majority=scorer.state.scoreboard.majority,
        columns=[
            ScaledColumn(name, nominal, mean, scale)
            for name, nominal, mean, scale in zip(encoder.names, encoder.nominal.tolist(), *scaling, strict=False)
        ],
        slow=_by_class(experts.linear[SLOW], classes)[inputs].tobytes(),
        fast=_by_class(experts.linear[FAST], classes)[inputs].tobytes(),
        centres=_by_class(experts.centres, classes)[inputs].tobytes(),
        category_slots=len(experts.category_keys),
        categories=[
            Category((key >> CODE_BITS) - 1, key % (1 << CODE_BITS), slot, row.tobytes())
            for key, slot, row in zip(keys, slots.tolist(), weights, strict=True)
        ],
        trust=experts.trust.tolist(),
        trees=[_describe_tree(tree, encoder, names) for tree in scorer.trees],
        sources=list(encoder.columns),
        task=encoder.task,
    )


def _describe_tree(tree: Tree, encoder: Encoder, names: CategoryNames) -> format.StoredTree:
    columns, classes = len(encoder.features), len(encoder.classes)
    order, nodes = compact(tree, len(tree.nodes), alternates=False)
    order, nodes = np.delete(order, NOWHERE), np.delete(nodes, NOWHERE)
    leaves, known = order[nodes["left"] == 0], tree.columns < columns
    counts = iter(_by_class(((tree.counts[leaves] + tree.priors[leaves]) * tree.hefts[leaves])[:, :, None], classes))
    weights = iter(_by_class(tree.weights[leaves], classes)[:, np.append(known, True)])
    described = []
    for rows, left, column, high in nodes[["rows", "left", "column", "high"]].tolist():
        if not left:
            described.append(Node(rows, counts=next(counts).tobytes(), weights=next(weights).tobytes()))
        elif encoder.nominal[column]:
            name = names.get(encoder.names[column], {}).get(high)
            described.append(Node(rows, left - 1, column, category=int(high), name=name))
        else:
            described.append(Node(rows, left - 1, column, at_most=high))
    return format.StoredTree(tree.columns[known].tolist(), described)


def build_scorer(model: Document) -> Scorer:
    columns, classes = len(model.columns), len(model.classes)
    layout = MemoryLayout(columns, max(classes, 1), model.category_slots, ring=1, nodes=2, tick=64)
    state = new_state(layout, len(model.trees))
    state.mixed, experts, groups = True, state.experts, layout.groups
    activate(state, np.array([column.nominal for column in model.columns], bool), classes)
    experts.mean[:], experts.scale[:] = [each.mean for each in model.columns], [each.scale for each in model.columns]
    shared = _as_lanes([model.slow, model.fast, model.centres], columns + 1, classes, groups)
    experts.linear[SLOW], experts.linear[FAST], experts.centres[:] = shared
    slots = [category.slot for category in model.categories]
    experts.category_keys[slots] = [(each.column + 1 << CODE_BITS) + each.code for each in model.categories]
    experts.category_weights[slots] = _as_lanes([each.weights for each in model.categories], 1, classes, groups)[
        :, :, 0
    ]
    experts.trust[:] = model.trust
    return Scorer(state, [_build_tree(tree, number, layout, classes) for number, tree in enumerate(model.trees)])


def _build_tree(model: format.StoredTree, number: int, layout: MemoryLayout, classes: int) -> Tree:
    tree = new_tree(layout._replace(nodes=len(model.nodes)), number, np.array(model.columns, np.uint16))
    tree.nodes["left"], tree.nodes["column"] = zip(
        *((node.left, max(node.column, 0)) for node in model.nodes), strict=True
    )
    tree.nodes["low"] = [-NO_EDGE if node.category is None else node.category for node in model.nodes]
    tree.nodes["high"] = [node.category or node.at_most or 0 for node in model.nodes]
    leaves, places = [node for node in model.nodes if not node.left], tree.nodes["left"] == 0
    tree.counts[places] = _as_lanes([leaf.counts for leaf in leaves], 1, classes, layout.groups)[:, :, 0]
    tree.weights[places] = _as_lanes([leaf.weights for leaf in leaves], len(model.columns) + 1, classes, layout.groups)
    return tree
