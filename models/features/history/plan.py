"""What a history is kept of, and what its features are called."""

import msgspec
import numpy as np

from ....core.jit.kernels import Array

MAX_KEYS = 16
MAX_KINDS = 7  # Classes after the first that have shares of their own.

MINUTE, HOUR, DAY = 60, 3600, 86_400
_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE}


class HistoryPlan(msgspec.Struct, frozen=True):
    keys: tuple[str, ...]
    time: str | None
    by_rows: bool = False
    """Whether events have no times, so that their numbers stand in."""
    day_first: bool | None = None
    half_lives: tuple[int, ...] = ()
    """Empty until the first events have been seen."""
    amounts: tuple[str, ...] = ()
    regression: bool = False
    classes: tuple[str, ...] = ()

    @property
    def kinds(self) -> int:
        """How many sums the labels have beside their count."""
        return 1 if self.regression else max(len(self.classes) - 1, 0)

    @property
    def quantities(self) -> int:
        return 2 + 2 * len(self.amounts) + self.kinds

    def rates(self) -> Array:
        return 1 / np.array(self.half_lives, np.float64)

    def spans(self) -> list[str]:
        """The half-lives in words, such as `2-day`."""
        units = {"row": 1} if self.by_rows else _UNITS
        return [
            next(f"{life // size}-{unit}" for unit, size in units.items() if life % size == 0)
            for life in self.half_lives
        ]

    def names(self) -> dict[str, str]:
        """Each feature's name, and the key that it is about. A new class adds its features at the end."""
        if not self.half_lives:
            return {}
        since, (*_, middle, longest) = f"{'rows' if self.by_rows else 'seconds'} since this ", self.spans()
        parts = [(since, "last event"), *[("this ", f"{span} count of events") for span in self.spans()]]
        for amount in self.amounts:
            parts += [(f"{amount} over this ", f"{span} mean") for span in (middle, longest)]
            parts.append(("this ", f"{middle} mean {amount} over its {longest} mean"))
        parts += [("this ", f"{longest} count of labels"), (since, "label changed")]
        for kind in ["mean label"] if self.regression else [f"share of {name}" for name in self.classes[1:]]:
            parts += [("this ", f"{span} {kind}") for span in self.spans()]
        return {f"{start}{key}'s {end}": key for start, end in parts for key in self.keys}
