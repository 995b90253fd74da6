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

_CHOICES = {"method": Method, "leaves": Leaves, "splits": Splits}
_RANGES = {
    "trees": (1, MAX_TREES),
    "max_window": (200, 1_000_000),
    "memory_mb": (8, 1_000_000),
    "seed": (0, 2**32 - 1),
    "threads": (0, 1024),
}


class LearnerSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `[jobs.NAME.model]` table of a config, and the options of `driftmill learn`."""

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
    """The cap on the window, the trees and their histograms together."""
    nominal: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    """Columns of numbers in which any text counts as missing."""
    ignore: tuple[str, ...] = ()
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
        if any(isinstance(names, str) for names in (self.nominal, self.numeric, self.ignore)):
            raise DriftmillError("nominal, numeric and ignore each take a list of column names")
        if both := set(self.nominal) & set(self.numeric):
            raise DriftmillError(f"column {min(both)!r} cannot be both nominal and numeric")
