"""The blend as a model document holds it. A column of -1 has been dropped, and reads as missing."""

import msgspec
import numpy as np

from ...core.jit.kernels import Array

SHARES, TREE, BOOSTED, NET = range(4)
MEMBERS = 4
UNKNOWN = -1e30  # The base score of a class that a member has not learned.


class Lookup(msgspec.Struct, frozen=True):
    """Finds a row of a table for each of some columns: that of the value's category, or of its bin."""

    columns: Array  # i4 [entry]
    exact: Array  # bool [entry]: for categories
    starts: Array  # i4 [entry + 1]
    edges: Array  # f8 [row]: sorted for each entry, whose last row is for missing and unknown values

    @classmethod
    def of(cls, columns: list[int], exact: list[bool], edges: list[Array]) -> "Lookup":
        starts = np.cumsum([0, *(len(each) + 1 for each in edges)], dtype=np.int32)
        joined = np.concatenate([np.empty(0), *(np.append(each, np.inf) for each in edges)])
        return cls(np.array(columns, np.int32), np.array(exact, bool), starts, joined)


class Boosted(msgspec.Struct, frozen=True):
    """Boosted trees. Their inputs are the numeric columns, and then the statistics of each nominal one."""

    numeric: Array  # i4: columns
    categories: Lookup
    statistics: Array  # f4 [row of the lookup, statistic]
    base: Array  # f4 [class]
    classes: Array  # i4 [tree]: the score that it adds to
    inputs: Array  # i4 [tree, split]: twice the input, plus one if a missing value goes right
    at_most: Array  # f4 [tree, split]
    children: Array  # u1 [tree, split, side]: a later split, or the number of splits plus a leaf
    leaves: Array  # f4 [tree, leaf]


class Net(msgspec.Struct, frozen=True):
    """One hidden layer of rectified units."""

    numeric: Array  # i4: columns
    mean: Array  # f8
    scale: Array  # f8
    lookup: Lookup
    hidden: Array  # f4 [numeric column, then row of the lookup, then bias; unit]
    output: Array  # f4 [class, unit]
    base: Array  # f4 [class]


class Interval(msgspec.Struct, frozen=True):
    """How far below and above a prediction the truth may lie, at several predictions."""

    at: Array  # f8, rising
    below: Array
    above: Array


class Blend(msgspec.Struct, frozen=True):
    """For regression there is one "class", and members give the label less `centre`, over `spread`."""

    shares: Array  # f8 [class]
    weights: Array  # f8 [member]
    boosted: Boosted
    net: Net
    centre: float = 0.0
    spread: float = 1.0
    interval: Interval | None = None


class Background(msgspec.Struct, frozen=True):
    """Typical rows, over which an unknown value is averaged. Each mixes the cells of many training rows."""

    values: Array  # f8 [row, column]
    weights: Array  # f8 [row], which sum to 1
    always: Array  # bool [column]: whether no training row lacked it
    blank: Array  # f8: the answer to a row with no value at all


class Decision(msgspec.Struct, frozen=True):
    positive: int
    threshold: float
