"""A learner's arrays, and moving them into another layout when features or classes come and go."""

import math

import numpy as np

from ...core.jit.kernels import Array
from ...core.jit.simd import WIDTH
from ...core.jit.structs import aligned, zero_lanes
from ..drift.parallel_windows import THRESHOLD, Windows
from ..serving.predict import Scorer
from ..settings import LearnerSettings
from . import checkpoint, rearrange
from .kernels.arrays import BINS, NO_EDGE, NODE, NOWHERE, TREE_VOTES, Experts, Scoreboard, Scratch, State, Tree, Window
from .kernels.growth import Growth
from .memory_plan import MemoryLayout, longest_block, subspace

_LEAF_RATES = (3.0, 8.0, 0.5, 4.0, 1.0)  # A forest's trees follow change at different speeds.
_SAMPLED_SHARE = 0.6  # Of the rows, for each tree but the first.
_FIRST_TRUST = 0.3
_TRUST_RATE = 0.012
_LABEL_NOISE = 0.2  # The share of labels that the slow model takes to be drawn at random.


def new_tree(layout: MemoryLayout, number: int, columns: Array) -> Tree:
    tree, nodes = Tree(), layout.nodes
    tree.number, tree.columns = number, columns
    tree.nodes = np.zeros(nodes, NODE)
    tree.counts, tree.priors = zero_lanes(2, nodes, layout.groups)
    tree.hefts = zero_lanes(nodes, layout.groups)
    tree.hefts[:] = 1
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


def new_state(layout: MemoryLayout, trees: int) -> State:
    state, columns, groups, votes = State(), layout.columns, layout.groups, TREE_VOTES + 2 * trees
    state.tick, state.mean_weight = layout.tick, 1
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
    scratch.weights = np.ones(layout.tick, np.float32)
    scratch.scores = zero_lanes(layout.tick, groups)
    board = state.scoreboard = Scoreboard()
    board.confusion, board.support = np.zeros((layout.classes,) * 2, np.int64), np.zeros(layout.classes, np.int64)
    state.windows = Windows(THRESHOLD)
    return state


def activate(state: State, nominal: Array, classes: int) -> None:
    """Tell the kernels which columns are nominal and how many classes there are."""
    state.window.nominal[: len(nominal)] = nominal
    state.experts.nominal_columns = np.flatnonzero(state.window.nominal).astype(np.uint16)
    state.scratch.slots = np.zeros(len(state.experts.nominal_columns), np.int64)
    lanes = np.arange(state.scratch.shares.size).reshape(-1, WIDTH)
    state.experts.noise = _LABEL_NOISE / max(classes, 1)
    state.experts.absent = np.where(lanes < classes, np.float32(0), np.float32(-1e30))


class Engine(Scorer):
    """Everything that the kernels learn in, other than the shards' histograms."""

    def __init__(self, settings: LearnerSettings, layout: MemoryLayout) -> None:
        trees = [new_tree(layout, number, subspace(settings, layout, number)) for number in range(settings.trees)]
        super().__init__(new_state(layout, settings.trees), trees)
        self.layout, self.growths = layout, [Growth(layout.ring, layout.nodes) for _ in trees]
        for growth in self.growths:
            growth.eager, growth.recheck = settings.splits == "eager", settings.method != "vfdt"
        for tree in trees:
            tree.salt, tree.share = (settings.seed << 20) + (tree.number << 53), _SAMPLED_SHARE
            tree.rate = _LEAF_RATES[tree.number % len(_LEAF_RATES)]
        experts, self.state.mixed = self.state.experts, settings.leaves == "mixed"
        if self.state.mixed:
            experts.trust[:TREE_VOTES], experts.trust[TREE_VOTES:] = _FIRST_TRUST, _FIRST_TRUST / len(trees)
            experts.trust_rates[:TREE_VOTES] = _TRUST_RATE
            experts.trust_rates[TREE_VOTES:] = _TRUST_RATE / math.sqrt(len(trees))
        else:
            experts.trust[TREE_VOTES::2] = 1 / len(trees)

    def activate(self, nominal: Array, classes: int) -> None:
        activate(self.state, nominal, classes)
        for growth in self.growths:
            growth.set_classes(classes)

    def save(self, most_nodes: int) -> checkpoint.Saved:
        """All but the window's rows, as plain values."""
        trees = [checkpoint.save_tree(tree, most_nodes, bool(self.state.weighted)) for tree in self.trees]
        return {"state": checkpoint.save_state(self.state), "trees": trees}

    def load(self, saved: checkpoint.Saved, rows: list[checkpoint.Saved]) -> None:
        """Take the place of a saved engine, whose layout may have been another. Call `activate` first."""
        checkpoint.load_state(self.state, saved["state"])
        checkpoint.load_window(self.state.window, rows)
        for tree, saved_tree in zip(self.trees, saved["trees"], strict=True):
            checkpoint.load_tree(tree, saved_tree, self.state.window)

    def move_to(self, other: "Engine", features: Array, classes: Array) -> None:
        """`features` and `classes` give our index of each of the other's, or -1."""
        window, ring = self.state.window, other.layout.ring
        if ring < self.layout.ring:
            window.first = max(window.first, window.rows - ring // 2)
            self.state.block_end = min(self.state.block_end, window.rows + longest_block(ring))
        columns = rearrange.new_indices(features, self.layout.columns)
        for tree in self.trees:
            rearrange.prune_splits(tree, columns < 0)
        saved, rows = self.save(other.layout.nodes), checkpoint.save_rows(window, window.first, window.rows)
        rearrange.rearrange_state(saved["state"], features, classes, other.layout.slots)
        for saved_tree in saved["trees"]:
            rearrange.rearrange_tree(saved_tree, columns, classes)
        rows = rearrange.rearrange_rows(rows, features, rearrange.new_indices(classes, self.layout.classes))
        saved["state"]["window"]["first"] = rows["start"]
        other.load(saved, [rows])

    def least_trusted_tree(self) -> int:
        """Of all trees but the first, which alone sees every row and column."""
        return 1 + int(self.state.experts.trust[TREE_VOTES + 2 :].reshape(-1, 2).sum(axis=1).argmin())
