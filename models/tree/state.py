"""A learner's arrays, and moving them into a larger layout when columns or classes are added."""

import math
from collections.abc import Sequence

from ..serving.predict import Scorer
from ..settings import LearnerSettings
from . import checkpoint
from .allocation import activate, new_state, new_tree
from .kernels.arrays import TREE_VOTES
from .kernels.growth import Growth
from .memory_plan import Layout, longest_block, subspace

_LEAF_RATES = (3.0, 8.0, 0.5, 4.0, 1.0)  # A forest's trees follow change at different speeds.
_SAMPLED_SHARE = 0.6  # Of the rows, for each tree but the first.
_FIRST_TRUST = 0.3
_TRUST_RATE = 0.012


class Engine(Scorer):
    """Everything that the kernels learn in, other than the shards' histograms."""

    def __init__(self, settings: LearnerSettings, layout: Layout) -> None:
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

    def activate(self, nominal: Sequence[bool], classes: int) -> None:
        activate(self.state, nominal, classes)
        for growth in self.growths:
            growth.set_classes(classes)

    def save(self, most_nodes: int) -> checkpoint.Saved:
        """All but the window's rows, as plain values."""
        trees = [checkpoint.save_tree(tree, most_nodes) for tree in self.trees]
        return {"state": checkpoint.save_state(self.state), "trees": trees}

    def load(self, saved: checkpoint.Saved, rows: list[checkpoint.Saved]) -> None:
        """Take the place of a saved engine, whose layout may have been another. Call `activate` first."""
        checkpoint.load_state(self.state, saved["state"])
        checkpoint.load_window(self.state.window, rows)
        for tree, saved_tree in zip(self.trees, saved["trees"], strict=True):
            checkpoint.load_tree(tree, saved_tree, self.state.window)

    def move_to(self, other: "Engine") -> None:
        window, ring = self.state.window, other.layout.ring
        if ring < self.layout.ring:
            window.first = max(window.first, window.rows - ring // 2)
            self.state.block_end = min(self.state.block_end, window.rows + longest_block(ring))
        other.load(self.save(other.layout.nodes), [checkpoint.save_rows(window, window.first, window.rows)])

    def least_trusted_tree(self) -> int:
        """Of all trees but the first, which alone sees every row and column."""
        return 1 + int(self.state.experts.trust[TREE_VOTES + 2 :].reshape(-1, 2).sum(axis=1).argmin())
