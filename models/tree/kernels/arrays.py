"""What the kernels work on. Classes lie along lanes, in `groups` of eight."""

import numpy as np

from ....core.jit.simd import EDGES
from ....core.jit.structs import Bundle, array, inner, integer, lanes, real
from ...drift.parallel_windows import Windows

BINS = EDGES  # The last one holds missing values and rare categories.
NO_EDGE = float(np.finfo(np.float64).max)  # Above every value, as the edges of bins that are not in use.
HUGE = 1e150  # A value beyond it would overflow when squared, so the linear models take it as missing.

ROOT = 0
NOWHERE = 1  # Nodes come in pairs, and the root's mate stands for no node.
MAIN, ALTERNATE = 0, 1  # A row lies in one leaf of the main tree, and at most one of an alternate subtree.

NODE = np.dtype(
    [
        # A row goes left if low <= value <= high, and else to the node after `left`. A leaf's `left` is 0.
        ("low", "f8"),
        ("high", "f8"),
        ("column", "u2"),
        ("left", "u2"),
        ("alternate", "u2"),  # The root of the subtree on trial here, or 0.
        ("layer", "u1"),
        ("used", "?"),
        ("rows", "i4"),  # In the window.
        ("arrived", "i4"),  # In this block.
        ("fresh", "i4"),  # Since the node's split was last looked for.
        ("split_rows", "i4"),  # What the split was chosen on.
        # The trial: rows tested, the sum of the alternate's lead and of its squares, and rounds without progress.
        ("tested", "i4"),
        ("lead", "f4"),
        ("lead_squares", "f4"),
        ("idle", "i4"),
        # Notes that last for one block end.
        ("first", "i4"),
        ("action", "u1"),
        ("covered", "?"),
        ("host", "u2"),
        ("answer", "i4"),
    ],
    align=True,
)

# The experts that every tree shares; each tree's two votes follow them.
SLOW, FAST, NEAREST, TREE_VOTES = 0, 1, 2, 3


class Batch(Bundle):
    values = array("f8", 2, "A")  # [row, column]: NaN if missing, and a category's code
    labels = array("i4")
    weights = array("f8")  # Empty if every row weighs 1.
    predictions = array("i4")
    scores = lanes(2)  # [row, group]: probabilities, when only predicting


class Window(Bundle):
    """The training window: a ring in which row r has the place r & mask."""

    first = integer()
    rows = integer()
    mask = integer()
    values = array("f8", 2)  # [place, column]
    bins = array("u1", 2)  # [place, column]
    labels = array("u2")
    edges = array("f8", 2)  # [column, bin]: the bin's highest value, or its category
    nominal = array("?")


class Tree(Bundle):
    number = integer()
    salt = integer()  # With `share`, decides which rows the tree counts.
    share = real()
    rate = real()
    nodes = array(NODE)
    columns = array("u2")  # The attributes it may split on.
    counts = lanes(2)  # [node, group]: classes in the window
    priors = lanes(2)  # [node, group]: one row's worth of what the node knew before
    hefts = lanes(2)  # [node, group]: the mean weight of each class's recent rows, relative to all rows
    weights = lanes(3)  # [node, group, attribute or bias]
    leaves = array("u2", 2)  # [layer, place]
    stale = array("?")  # [node]: its histogram must be counted anew
    parents = array("u2")  # [node]: unless NOWHERE, a stale node's sibling has this node's other rows
    layers = integer()  # 2 if there are alternates.
    size = integer()
    order = array("u2")  # The first `size` are the nodes in use, parents first.
    inputs = array("f4")
    shares = lanes()
    # For the rows of a tick: their leaves, and the node on their way that has an alternate.
    reached = array("u2", 2)  # [layer, row]
    hosts = array("u2")
    queries = array("u2")
    sums = array("u2", 2)


class Experts(Bundle):
    """The models that see every row, and the weights that join all votes."""

    slow_rate = real()
    noise = real()
    mean = array("f8")
    scale = array("f8")  # One over the standard deviation; 0 for a nominal column.
    seen = array("f8")  # Sampled values behind the mean and scale.
    unrest = array("f8")  # The mean square of the column's moves from block to block.
    linear = lanes(3)  # [SLOW or FAST, group, column or bias]
    centres = lanes(2)  # [group, column]
    absent = lanes()  # [group]: hugely negative in the lanes that have no class yet
    nominal_columns = array("u2")
    category_keys = array("i8")  # [slot]
    category_counts = array("f4")  # [slot]
    category_weights = lanes(2)  # [slot, group]
    trust_rates = array("f4")  # [vote]
    trust = array("f4")  # [vote]
    slopes = lanes()  # [vote]: what more trust would have gained on the last few rows
    energy = array("f4")  # [vote]


class Scratch(Bundle):
    inputs = array("f4", 2)  # [row, column or bias]: standardised
    values = array("f8")  # A row that is not learned.
    weights = array("f4")  # [row]: relative to the mean
    votes = lanes(3)  # [vote, row, group]
    scores = lanes(2)  # [row, group]: the votes, weighed
    shares = lanes()
    slots = array("i8")


class Scoreboard(Bundle):
    confusion = array("i8", 2)  # [true, predicted]
    support = array("i8")
    majority = integer()
    majority_hits = integer()
    previous = integer()
    previous_hits = integer()


class State(Bundle):
    mixed = integer()
    watching = integer()
    weighted = integer()  # Some row has had a weight other than 1.
    mean_weight = real()
    tick = integer()  # The stages take turns on this many rows; a power of two.
    block_end = integer()
    alarm = integer()  # The number of rows learned when the alarm of this block rang, or 0.
    onset = integer()  # The first row of the recent window at that time.
    window = inner(Window)
    experts = inner(Experts)
    scratch = inner(Scratch)
    scoreboard = inner(Scoreboard)
    windows = inner(Windows)
