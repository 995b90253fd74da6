"""How the memory cap is shared out."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ...core.jit.kernels import Array
from ...core.jit.simd import WIDTH
from ..settings import MAX_CLASSES, MAX_COLUMNS, LearnerSettings
from .kernels.arrays import BINS, NODE, TREE_VOTES

_LONGEST_BLOCK = 8192
CATEGORY_SLOTS = 1 << 14
_FEWEST_NODES = 8
_SHORTEST_RING = 256
_WINDOW_SHARE = 0.4


class MemoryLayout(NamedTuple):
    """Array sizes. There may be room for more columns and classes than have been seen."""

    columns: int
    classes: int
    slots: int
    ring: int
    nodes: int
    tick: int

    @property
    def groups(self) -> int:
        return -(-self.classes // WIDTH)


def _power_of_two_below(number: float) -> int:
    return 1 << max(int(number).bit_length() - 1, 0)


def longest_block(ring: int) -> int:
    """The ring holds the window and the block that pushes rows out of it."""
    return min(_LONGEST_BLOCK, ring // 8)


def _room(needed: int, exact: int) -> int:
    """Past `exact`, sizes rise in steps of an eighth to a quarter, so that arrays are seldom laid out again."""
    unit = max(_power_of_two_below(needed) // 4, 1)
    return needed if needed <= exact else -(-needed // unit) * unit


def _subspace_size(columns: int, tree: int) -> int:
    return min(columns, math.ceil(2 * math.sqrt(columns))) if tree else columns


def plan_layout(
    settings: LearnerSettings, columns: int, classes: int, first_columns: int, nominal: bool
) -> MemoryLayout:
    """The sizes for so many columns, of which the first row had `first_columns`, and so many classes."""
    columns = max(_room(columns, first_columns), 1)
    classes = 2 if classes <= 2 else -(-_room(classes, 0) // WIDTH) * WIDTH
    lane_bytes = -(-classes // WIDTH) * WIDTH * 4
    budget = settings.tree_mb * 2.0**20
    slots = min(CATEGORY_SLOTS, _power_of_two_below(settings.tree_mb * 256)) * nominal
    row_bytes = 9 * columns + 12 * settings.trees + 2
    longest = _power_of_two_below(settings.max_window)
    while longest - longest_block(longest) < settings.max_window:
        longest *= 2
    ring = max(min(longest, _power_of_two_below(_WINDOW_SHARE * budget / row_bytes)), _SHORTEST_RING)
    scratch_bytes = 4 * (columns + 1) + (TREE_VOTES + 2 * settings.trees) * lane_bytes
    tick = min(256 if settings.trees == 1 else 512, _power_of_two_below(budget / 64 / scratch_bytes))
    budget -= ring * (row_bytes + 8) + tick * scratch_bytes + slots * (12 + lane_bytes) + 8 * classes**2
    budget -= columns * (8 * BINS + 3 * lane_bytes + 64)
    attributes = columns + (settings.trees - 1) * _subspace_size(columns, 1)
    node_bytes = attributes * (4 * BINS * classes + lane_bytes) + settings.trees * (NODE.itemsize + 3 * lane_bytes + 16)
    nodes = min(max(settings.max_window // 64, 256), max(int(budget / node_bytes), 2)) // 2 * 2
    return MemoryLayout(columns, classes, slots, ring, nodes, tick)


@functools.lru_cache(maxsize=128)
def refusal(memory_mb: int, blends: bool, trees: int, columns: int, classes: int) -> str | None:
    """Why so many columns and classes cannot be learned, if they cannot."""
    if columns > MAX_COLUMNS:
        return f"{columns:,} columns are more than the limit of {MAX_COLUMNS:,}"
    if classes > MAX_CLASSES:
        return f"the label has more than the limit of {MAX_CLASSES:,} classes"
    settings = LearnerSettings(
        memory_mb=memory_mb, serve="blend" if blends else "tree", trees=trees, max_window=1_000_000
    )
    if plan_layout(settings, columns, classes, 0, nominal=True).nodes < _FEWEST_NODES:
        return f"{columns:,} columns and {classes:,} classes do not fit the memory limit of {memory_mb} MB; raise it"
    return None


def subspace(settings: LearnerSettings, layout: MemoryLayout, tree: int) -> Array:
    """The columns of a tree. The first tree has all; the others keep most of theirs when columns are added."""
    if tree == 0:
        return np.arange(layout.columns, dtype=np.uint16)
    priorities = np.random.default_rng([settings.seed, tree]).random(layout.columns)
    return np.sort(priorities.argsort()[: _subspace_size(layout.columns, tree)]).astype(np.uint16)
