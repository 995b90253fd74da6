"""What a user may control. Nothing here is required."""

import math
from collections.abc import Callable, Sequence

import msgspec

from ...core.errors import DriftmillError
from .fields.columns import Kind

MAX_WEIGHT = 100


class Options(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Options of the function, the command and the job alike."""

    #: Match on these columns only.
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    #: What a column holds, where that is inferred wrongly.
    kinds: dict[str, Kind] = {}
    #: A factor on a column's evidence, for and against.
    weights: dict[str, float] = {}
    #: Words or phrases, and what to read them as.
    synonyms: dict[str, str] = {}
    #: Rows that are equal in all the columns of any one of these lists are one entity.
    must_match: Sequence[Sequence[str]] = ()
    #: Rows that differ in any of these columns are never one entity. This outranks `must_match`.
    never_match: Sequence[str] = ()
    #: An entity has at most one row for each value of this column.
    one_per: str | None = None
    #: The least probability of a match, or for KCG and SNM the least similarity.
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise DriftmillError(f"the threshold must lie between 0 and 1, not {self.threshold}")
        for column, weight in self.weights.items():
            if math.isnan(weight) or not 0 <= weight <= MAX_WEIGHT:
                raise DriftmillError(f"the weight of {column!r} must be from 0 to {MAX_WEIGHT}, not {weight}")
        if not all(self.must_match):
            raise DriftmillError("a must-match rule needs at least one column")

    def renamed(self, find: Callable[[str], str]) -> "Options":
        """The same options, with `find` applied to each column's name."""
        return msgspec.structs.replace(
            self,
            columns=list(map(find, self.columns)),
            ignore=list(map(find, self.ignore)),
            kinds={find(name): kind for name, kind in self.kinds.items()},
            weights={find(name): weight for name, weight in self.weights.items()},
            must_match=[list(map(find, rule)) for rule in self.must_match],
            never_match=list(map(find, self.never_match)),
            one_per=self.one_per and find(self.one_per),
        )

    def matched_on(self, columns: Sequence[str]) -> list[str]:
        """Those of `columns` whose values are evidence."""
        left_out = {*self.ignore, self.one_per, *(name for name, weight in self.weights.items() if not weight)}
        return [name for name in columns if name not in left_out and (not self.columns or name in self.columns)]

    def ruled_on(self) -> list[str]:
        """The columns that rules read."""
        names = [*self.never_match, *filter(None, [self.one_per]), *(name for rule in self.must_match for name in rule)]
        return list(dict.fromkeys(names))
