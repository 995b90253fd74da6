"""The learner's options and limits."""

from typing import Literal, get_args

import msgspec

from ..core.errors import DriftmillError

MAX_COLUMNS = 10_000
MAX_CLASSES = 1_000
MAX_TREES = 200

Method = Literal["scvfdt", "cvfdt", "vfdt"]
Leaves = Literal["mixed", "plain"]
Splits = Literal["eager", "hoeffding"]
Serve = Literal["blend", "tree"]
Task = Literal["auto", "classification", "regression"]

_CHOICES = {"serve": Serve, "task": Task, "method": Method, "leaves": Leaves, "splits": Splits}
COLUMN_LISTS = ("nominal", "numeric", "ignore", "use", "keys")
_DECISIONS = ("threshold", "target_precision", "target_recall")
_RANGES = {
    "trees": (1, MAX_TREES),
    "max_window": (200, 1_000_000),
    "memory_mb": (8, 1_000_000),
    "history_mb": (1, 1_000_000),
    "seed": (0, 2**32 - 1),
    "threads": (0, 1024),
}


class LearnerSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `[jobs.NAME.model]` table of a config, and the options of `driftmill learn`."""

    serve: Serve = "blend"
    """`tree` serves S-CVFDT alone, as `leaves = "plain"` does too."""
    task: Task = "auto"
    """`auto` is regression if the label has fractions or many distinct numbers."""
    trees: int = 1
    method: Method = "scvfdt"
    """`cvfdt` has no drift windows, and `vfdt` never rechecks a split either."""
    leaves: Leaves = "mixed"
    """`plain` predicts a leaf's majority class, as the paper does."""
    splits: Splits = "eager"
    """`hoeffding` waits until the best attribute beats the second best, as the paper does."""
    max_window: int = 56_000
    """The most rows that the training window holds."""
    memory_mb: int = 256
    """The cap on the windows, the trees, their histograms and a fit together."""
    nominal: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    """Columns of numbers in which any text counts as missing."""
    ignore: tuple[str, ...] = ()
    use: tuple[str, ...] = ()
    """The only columns to learn from, if any are listed."""
    time: str | None = None
    """The column that says when an event happened."""
    keys: tuple[str, ...] = ()
    """Columns of ids, for each of which a history is kept."""
    history_mb: int = 256
    """The cap on those histories. Beyond it, the keys that have been idle longest are forgotten."""
    weight: str | None = None
    """The column that says how much a row counts."""
    day_first: bool | None = None
    """Whether `01/02/2024` is in February. By default the other dates of its column tell."""
    positive: str | int | bool | None = None
    """The class that a threshold is for. By default it is `true` or 1, or else the rarest."""
    threshold: float | None = None
    """Predict the positive class from this probability on."""
    target_precision: float | None = None
    """Choose the lowest threshold at which this share of the positive predictions is right."""
    target_recall: float | None = None
    """Choose the highest threshold that finds this share of the positive rows."""
    seed: int = 0
    """Decides which rows and attributes each tree of a forest sees."""
    threads: int = 0
    """Threads for a forest; 0 is one per core. The result does not depend on it."""

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in get_args(choices):
                raise DriftmillError(f"{name} must be one of {', '.join(get_args(choices))}")
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if not isinstance(value, int) or not low <= value <= high:
                raise DriftmillError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
        for name in COLUMN_LISTS:
            if isinstance(getattr(self, name), str):
                raise DriftmillError(f"{name} takes a list of column names")
        decisions = {name: value for name in _DECISIONS if (value := getattr(self, name)) is not None}
        if len(decisions) > 1:
            raise DriftmillError(f"give only one of {' and '.join(decisions)}")
        for name, value in decisions.items():
            if not isinstance(value, int | float) or not 0 < value <= 1:
                raise DriftmillError(f"{name} must be above 0 and at most 1, not {value!r}")
        if decisions.keys() - {"threshold"} and not self.blends:
            raise DriftmillError(f"{min(decisions)} needs the blend; with the tree alone, give a threshold")
        if both := set(self.nominal) & set(self.numeric):
            raise DriftmillError(f"column {min(both)!r} cannot be both nominal and numeric")

    @property
    def blends(self) -> bool:
        """Whether the blend is served, and not the tree alone."""
        return self.task == "regression" or (self.serve == "blend" and self.leaves != "plain")

    @property
    def tree_mb(self) -> int:
        """The tree's part of the memory cap. The rest is for the long window and for a fit on a copy of it."""
        return self.memory_mb * 5 // 8 if self.blends else self.memory_mb
