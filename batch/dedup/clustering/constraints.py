"""The user's must-match, never-match and one-per-source rules, as codes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array
from ..arrays import with_room
from ..fields import normalise
from ..fields.columns import Field, Kind
from ..options import Options


class Ruled(NamedTuple):
    """What the rules say of some rows."""

    marks: Array  # By row and never-match column.
    sources: Array | None
    keys: Array  # By row and must-match rule.


class MatchRules:
    """Gives equal values equal codes from 1 up, however they are spelled. A blank is 0, and no rule applies to it."""

    def __init__(self, options: Options, fields: Sequence[Field], replace_synonyms: Callable[[str], str]) -> None:
        self._options, self._replace_synonyms = options, replace_synonyms
        # Other kinds are normalised in ways that lose detail, which a rule may depend on.
        exact = (Kind.DATE, Kind.STAMP, Kind.SEX, Kind.PHONE)
        self._fields = {
            f.name: f if f.kind in exact else f._replace(kind=Kind.TEXT) for f in fields if f.kind is not Kind.MODEL
        }
        self._codes: dict[object, int] = defaultdict(lambda: len(self._codes) + 1)
        self._rules: list[Sequence[str]] = [*([name] for name in options.never_match), *options.must_match]
        self._rules += [[options.one_per]] if options.one_per else []
        self._coded = np.zeros((0, len(self._rules)), np.int32)

    def _values(self, name: str, cells: Sequence[str]) -> list[str]:
        text = self._fields.get(name, Field(name, Kind.TEXT)).normalised(cells, self._replace_synonyms)
        return normalise.cells_of(normalise.respell(text, normalise.ruled))

    def add(self, columns: Mapping[str, Sequence[str]], first: int, count: int) -> None:
        values = {name: self._values(name, columns[name]) for name in self._options.ruled_on()}
        self._coded = with_room(self._coded, first + count)
        for at, names in enumerate(self._rules):
            keys = zip(*(values[name] for name in names), strict=True)
            self._coded[first : first + count, at] = [self._codes[key] if all(key) else 0 for key in keys]

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """Values that get a code meanwhile are forgotten afterwards."""
        count = len(self._codes)
        try:
            yield
        finally:
            while len(self._codes) > count:
                self._codes.popitem()

    def of_rows(self, first: int, last: int) -> Ruled:
        coded, marks, keys = self._coded[first:last], len(self._options.never_match), len(self._options.must_match)
        sources = coded[:, -1] if self._options.one_per else None
        return Ruled(coded[:, :marks], sources, coded[:, marks : marks + keys])

    def allows(self, pairs: Array) -> Array:
        """By pair: whether `one_per` lets the two rows be one entity."""
        if not self._options.one_per:
            return np.ones(len(pairs), np.bool_)
        first, second = self._coded[pairs.T, -1]
        allowed: Array = (first != second) | (first == 0)
        return allowed
