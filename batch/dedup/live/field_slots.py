"""Which fields the live index stores. Junk must not crowd out real fields, so room is earned by recurring."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import compress

import msgspec
import polars as pl

from ..fields.columns import MAX_FIELDS

_ON_TRUST = 64  # Between two reviews, this many fields are stored from their first value.
_MOST_SLOTS = MAX_FIELDS + 2 * _ON_TRUST
_SIGHTINGS, _WATCHED = 3, 2 * MAX_FIELDS
_MOST_NAME_CHARACTERS = 200
_HARMLESS = 8  # This many rare fields are kept, as they may yet recur.
_YOUNG = 50  # Records.
_ONE_IN = 2000  # A field that fewer records fill is stored, but not matched on.


class FieldSlots(msgspec.Struct):
    """A record's cells are stored in the order of `columns`."""

    columns: list[str] = []
    watched: dict[str, int] = {}  # How often a field without a slot was seen; the longest unseen first.
    trusted: int = 0

    def _admit(self, new: Sequence[str], named: Collection[str]) -> None:
        """Give slots to those of one record's unknown fields that deserve them."""
        used = len(self.columns)
        on_trust, crowded = not used or self.trusted + len(new) <= _ON_TRUST, len(new) > MAX_FIELDS
        self.trusted += on_trust * len(new) * (not crowded)
        for name in new:
            if name not in named and (crowded or len(name) > _MOST_NAME_CHARACTERS):
                continue
            seen = self.watched[name] = self.watched.pop(name, 0) + 1
            if name in named or ((on_trust or seen >= _SIGHTINGS) and len(self.columns) < _MOST_SLOTS):
                self.columns.append(name)
                del self.watched[name]
            elif len(self.watched) > _WATCHED:
                del self.watched[next(iter(self.watched))]

    def aligned(self, columns: Mapping[str, Sequence[str]], count: int, named: Collection[str]) -> list[Sequence[str]]:
        """Records as their cells, after each has had its new fields admitted. The settings ask for those `named`."""
        blanks, known = [""] * count, set(self.columns)
        in_order = (columns.get(name, blanks) for name in self.columns)
        records: list[Sequence[str]] = list(zip(*in_order, strict=True)) if self.columns else [()] * count
        unknown: dict[int, list[str]] = {}
        for name in columns:
            if name not in known:
                for row in compress(range(count), columns[name]):
                    unknown.setdefault(row, []).append(name)
        for row, names in sorted(unknown.items()):
            if new := [name for name in names if name not in known]:
                self._admit(new, named)
                known = set(self.columns)
            records[row] = [columns[name][row] if name in columns else "" for name in self.columns]
        return records

    def review(self, holders: Mapping[str, int], named: Collection[str]) -> list[str]:
        """Start afresh with newcomers, and return the fields to forget, given how many records hold each."""
        # In a young index every field is rare, and a newcomer has had no time to recur.
        newcomers = self.columns[max(len(self.columns) - self.trusted, 0) :] if not self.watched else []
        rare = {name for name, count in holders.items() if 0 < count < _SIGHTINGS and name not in newcomers}
        if max(holders.values(), default=0) < _YOUNG or (len(rare) <= _HARMLESS and not self.watched):
            rare = set()
        self.watched, self.trusted = {}, 0
        kept = {name for name, count in Counter(holders).most_common(MAX_FIELDS) if count and name not in rare}
        return [name for name in self.columns if name not in kept and name not in named]


def matched_columns(table: pl.DataFrame, named: Collection[str]) -> list[str]:
    """Those that enough records fill."""
    least = min(table.height // 20 + 1, max(table.height // _ONE_IN, 2))
    holders = Counter({column.name: table.height if column.name in named else column.count() for column in table})
    kept = {name for name, count in holders.most_common(MAX_FIELDS) if count >= least}
    return [name for name in table.columns if name in kept]
