"""What is asked of the baskets. The library, the commands and the job all check their options here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, get_args

from ...core.errors import DriftmillError

Method = Literal["eclat", "apriori", "cepnr"]
Measure = Literal["lift", "confidence", "support", "leverage", "conviction"]
Required = str | int | Sequence[str | int]

UNLIMITED = 2**31 - 1


def _check(holds: object, message: str) -> None:
    if not holds:
        raise DriftmillError(message)


def as_list(required: Required) -> list[str | int]:
    return [required] if isinstance(required, str | int | Integral) else list(required)


@dataclass(frozen=True, kw_only=True)
class Query:
    """Thresholds are inclusive. If both `min_support` and `min_count` are given, both must be met."""

    min_support: float | None = None
    min_count: int | None = None
    min_confidence: float | None = None
    max_length: int | None = None
    method: Method = "eclat"
    top: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and name.startswith(("max_", "min_count", "min_length", "top")):
                valid = isinstance(value, Integral) and 1 <= int(value) <= UNLIMITED
                _check(valid, f"{name} must be a whole number from 1 to {UNLIMITED:,}, not {value!r}")
            elif value is not None and name in ("min_support", "min_confidence"):
                valid = isinstance(value, Real) and 0 <= float(value) <= 1
                _check(valid, f"{name} must be a fraction from 0 to 1, such as 0.05 for 5%, not {value!r}")
        _check(self.method in get_args(Method), f"method must be one of {', '.join(get_args(Method))}")

    @property
    def has_threshold(self) -> bool:
        return self.min_support is not None or self.min_count is not None

    @property
    def required(self) -> list[str | int]:
        sides = (getattr(self, name, ()) for name in ("contains", "antecedent", "consequent"))
        return [wanted for side in sides for wanted in as_list(side)]

    def threshold(self, baskets: int) -> int:
        """The least count that is frequent among `baskets` baskets."""
        support = float(self.min_support or 0)
        # 0.07 * 100 is a hair above 7, but 7 / 100 is the very float 0.07. So the division decides.
        count = max(math.floor(support * baskets) - 1, 1)
        while count < baskets and count / baskets < support:
            count += 1
        return max(count, int(self.min_count or 1))


@dataclass(frozen=True, kw_only=True)
class ItemsetQuery(Query):
    closed: bool = False
    maximal: bool = False
    min_length: int = 1
    contains: Required = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        _check(self.has_threshold or self.top, "give a minimum support, a minimum count or a top number of itemsets")
        _check(not (self.closed and self.maximal), "ask for closed or for maximal itemsets, not both")
        _check(self.method == "eclat" or not (self.closed or self.maximal), "closed and maximal itemsets need eclat")
        _check(self.method == "cepnr" or self.min_confidence is None, "only cepnr itemsets have a minimum confidence")
        ranked_alike = self.method != "cepnr" and not self.maximal
        _check(self.has_threshold or ranked_alike, "maximal and cepnr itemsets need a minimum support or count")
        _check(self.min_length <= (self.max_length or UNLIMITED), "min_length is above max_length")


@dataclass(frozen=True, kw_only=True)
class RuleQuery(Query):
    min_lift: float | None = None
    negative: bool = False
    max_antecedent: int | None = None
    max_consequent: int = 1
    antecedent: Required = ()
    consequent: Required = ()
    prune: bool = False
    sort_by: Measure = "lift"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check(self.has_threshold, "give a minimum support or a minimum count")
        _check(self.min_confidence is not None, "give a minimum confidence")
        _check(self.min_lift is None or self.min_lift >= 0, f"min_lift must be 0 or more, not {self.min_lift}")
        _check(self.sort_by in get_args(Measure), f"sort_by must be one of {', '.join(get_args(Measure))}")
        _check(self.max_length != 1, "a rule has two items at the least, so max_length cannot be 1")
        _check(
            len(as_list(self.consequent)) <= self.max_consequent,
            "a consequent must hold all its required items; raise max_consequent, or match any of them with a *",
        )
        _check(
            self.method != "cepnr" or not (self.negative or self.max_consequent > 1),
            "cepnr negates single items by itself; leave out negative and max_consequent",
        )

    @property
    def longest(self) -> int:
        """The most items in a rule."""
        return int(min(self.max_length or UNLIMITED, (self.max_antecedent or UNLIMITED) + self.max_consequent))
