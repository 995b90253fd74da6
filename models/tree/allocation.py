"""The kernels' arrays for a layout."""

from collections.abc import Sequence

import numpy as np

from ...core.jit.kernels import Array
from ...core.jit.simd import WIDTH
from ...core.jit.structs import aligned, zero_lanes
from ..drift.parallel_windows import THRESHOLD, Windows
from .kernels.arrays import BINS, NO_EDGE, NODE, NOWHERE, TREE_VOTES, Experts, Scoreboard, Scratch, State, Tree, Window
from .memory_plan import Layout

_LABEL_NOISE = 0.2  # The share of labels that the slow model takes to be drawn at random.


def new_tree(layout: Layout, number: int, columns: Array) -> Tree:
    tree, nodes = Tree(), layout.nodes
    tree.number, tree.columns = number, columns
    tree.nodes = np.zeros(nodes, NODE)
    tree.counts, tree.priors = zero_lanes(2, nodes, layout.groups)
    tree.weights = aligned((nodes, layout.groups, len(columns) + 1, WIDTH), np.float32)
    tree.weights[: NOWHERE + 1] = 0
    tree.leaves = np.empty((2, layout.ring), np.uint16)
    tree.stale, tree.order = np.zeros(nodes, bool), np.zeros(nodes, np.uint16)
    tree.parents = np.full(nodes, NOWHERE, np.uint16)
    tree.queries, tree.sums = np.empty(nodes, np.uint16), np.empty((nodes, 2), np.uint16)
    tree.reached = np.empty((2, layout.tick), np.uint16)
    tree.hosts = np.empty(layout.tick, np.uint16)
    # Threads write to these at every row, so each gets cache lines of its own.
    tree.inputs = np.ones(len(columns) + 65, np.float32)[32:-32]
    tree.shares = zero_lanes(layout.groups + 8)[4:-4]
    return tree


def new_state(layout: Layout, trees: int) -> State:
    state, columns, groups, votes = State(), layout.columns, layout.groups, TREE_VOTES + 2 * trees
    state.tick = layout.tick
    window = state.window = Window()
    window.mask = layout.ring - 1
    window.values = np.empty((layout.ring, columns))
    window.bins = np.empty((layout.ring, columns), np.uint8)
    window.labels = np.empty(layout.ring, np.uint16)
    window.edges = np.full((columns, BINS), NO_EDGE)
    window.nominal = np.zeros(columns, bool)
    experts = state.experts = Experts()
    experts.mean, experts.scale, experts.seen, experts.unrest = np.zeros((4, columns))
    experts.linear = zero_lanes(2, groups, columns + 1)
    experts.centres = zero_lanes(groups, columns + 1)
    experts.category_keys = np.zeros(layout.slots, np.int64)
    experts.category_counts = np.zeros(layout.slots, np.float32)
    experts.category_weights = zero_lanes(layout.slots, groups)
    experts.slopes = zero_lanes(votes)
    experts.trust, experts.trust_rates, experts.energy = np.zeros((3, votes), np.float32)
    scratch = state.scratch = Scratch()
    scratch.inputs = np.zeros((layout.tick, columns + 1), np.float32)
    scratch.inputs[:, -1], scratch.values = 1, np.empty(columns)
    scratch.votes, scratch.shares = zero_lanes(votes, layout.tick, groups), zero_lanes(groups)
    scratch.scores = zero_lanes(layout.tick, groups)
    board = state.scoreboard = Scoreboard()
    board.confusion, board.support = np.zeros((layout.classes,) * 2, np.int64), np.zeros(layout.classes, np.int64)
    state.windows = Windows(THRESHOLD)
    return state


def activate(state: State, nominal: Sequence[bool], classes: int) -> None:
    """Tell the kernels which columns are nominal and how many classes there are."""
    state.window.nominal[: len(nominal)] = nominal
    state.experts.nominal_columns = np.flatnonzero(state.window.nominal).astype(np.uint16)
    state.scratch.slots = np.zeros(len(state.experts.nominal_columns), np.int64)
    lanes = np.arange(state.scratch.shares.size).reshape(-1, WIDTH)
    state.experts.noise = _LABEL_NOISE / max(classes, 1)
    state.experts.absent = np.where(lanes < classes, np.float32(0), np.float32(-1e30))
