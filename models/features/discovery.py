"""Finding a stream's columns and their kinds, from the order of the rows alone.

A column is earned by recurring, and dropped when it stays away. Its kind is judged at hearings, each of a few dozen
cells in a row. A column of numbers, times or durations is heard only when a cell does not fit, and others at
ever longer intervals. So most rows need no look, and a frame is scanned from one event to the next.
"""

import heapq
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from ...formats.values.times import is_ambiguous
from ..settings import LearnerSettings
from .cells import is_placeholder
from .columns import TYPED, SourceColumn
from .encoder import LONGEST_NAME, name_key
from .given import GivenCells, is_filled
from .kinds import infer, typed

Limit = Callable[[int, int], str | None]  # Why so many features and classes are too many, if they are.

_EARLY_ROWS = 256
_FREE_COLUMNS = 64  # So many columns may join those of the first row at first sight,
_FREE_UNPROVEN = 8  # but after the early rows only while so few have been seen just once.
_COLUMNS_PER_SIGHTING = 16  # Any other must recur, and the more often the more columns have joined.
_LONGEST_GAP = 512  # Rows between those sightings.
_MOST_WAITING = 20_000
_SHORTEST_PATIENCE, _LONGEST_PATIENCE = 5000, 60_000
_REVIEW_EVERY = 64
_HEARING = 64  # Cells.
_FEWEST_AGAINST = 4  # Cells that can speak against a column of numbers, times or durations.
_HEARD_CHARACTERS = 200
_SHORTEST_PAUSE, _LONGEST_PAUSE = 256, 16_384
_LONGEST_DISSENT = 2000  # Rows for which hearings must agree before they change an old column.
_NEVER = 1 << 62
_REVIEW, _ARRIVAL, _VERDICT = range(3)


class ColumnRecord(msgspec.Struct, omit_defaults=True, gc=False):
    """Rows are counted from the start of the stream."""

    column: SourceColumn
    first: int
    last: int  # The last row known to have it; a scan brings this up to date only when it is needed.
    since: int  # When it got its kind.
    founding: bool = False  # It came with the first row.
    next_hearing: int = 0
    pause: int = 0
    alert: bool = False  # It is heard even if all its cells fit.
    heard: list[str] = []
    heard_from: int = 0
    dissent_from: int | None = None

    @property
    def leaves_at(self) -> int:
        if self.last == self.first < _EARLY_ROWS:
            patience = _REVIEW_EVERY
        else:
            patience = min(max(self.last - self.first, _SHORTEST_PATIENCE), _LONGEST_PATIENCE)
        return _next_multiple(self.last + patience, _REVIEW_EVERY)

    @property
    def listens_from(self) -> int:
        """The row from which it needs a look even at cells that fit."""
        return self.next_hearing if self.heard or self.alert or self.column.kind not in TYPED else _NEVER


def _next_multiple(row: int, step: int) -> int:
    return (row // step + 1) * step


class ColumnFinder:
    def __init__(self, settings: LearnerSettings, limit: Limit) -> None:
        self.rows = 0
        self.records: dict[str, ColumnRecord] = {}
        self.crowded: tuple[int, str] | None = None  # The last row at which a limit kept a column out, and why.
        self._waiting: dict[str, tuple[int, int]] = {}  # name: sightings and the last row, the stalest first
        self._settings, self._limit = settings, limit
        self._listening_from: int | None = None
        self._numeric, self._used = ({*map(name_key, names)} for names in (settings.numeric, settings.use))
        self._nominal = {*map(name_key, settings.nominal)} | ({*map(name_key, settings.keys)} - self._numeric)
        self._ignored = {*map(name_key, (*settings.ignore, *filter(None, [settings.weight])))}
        # A key's history tells what there is to know of it. Its value would be learned by heart, and go out of date.
        self._ignored |= (
            {*map(name_key, settings.keys)} - {*map(name_key, settings.nominal)} - self._used - self._numeric
        )
        self._recount()

    def saved(self) -> dict[str, Any]:
        self._expire(self.rows)
        return {"rows": self.rows, "records": [*self.records.values()], "waiting": self._waiting}

    def adopt(self, saved: Mapping[str, Any]) -> None:
        self.rows, self._waiting = saved["rows"], msgspec.convert(saved["waiting"], dict[str, tuple[int, int]])
        self.records = {each.column.name: each for each in msgspec.convert(saved["records"], list[ColumnRecord])}
        self._recount()

    def columns(self) -> list[SourceColumn]:
        return [record.column for record in self.records.values()]

    def wants(self, name: str) -> bool:
        if len(name) > LONGEST_NAME or (self._ignored and name_key(name) in self._ignored):
            return False
        if not self._used or name_key(name) in self._used:
            return True
        return any(f"this{name_key(key)}'s" in name_key(name) for key in self._settings.keys)  # The history added it.

    def is_lenient(self, name: str) -> bool:
        """Whether the settings say that text in it is missing."""
        return bool(self._numeric) and name_key(name) in self._numeric

    def _is_nominal(self, name: str) -> bool:
        return bool(self._nominal) and name_key(name) in self._nominal

    def calm_rows(self) -> int:
        """How many coming rows need no look if they have just the known columns, with cells that fit."""
        if self._listening_from is None:
            self._listening_from = min((record.listens_from for record in self.records.values()), default=_NEVER)
        return min(self._review_at, self._listening_from) - self.rows

    def pass_full_rows(self, count: int) -> None:
        self.rows += count
        for record in self.records.values():
            record.last = self.rows - 1

    def glance(self, row: Mapping[str, Any]) -> bool:
        """Take a row whose cells fit, unless it needs a scan."""
        filled = [name for name, cell in row.items() if cell is not None and is_filled(cell)]
        records = [record for name in filled if (record := self.records.get(name))]
        if len(records) < len(filled) and any(name not in self.records and self.wants(name) for name in filled):
            return False
        now = self.rows
        if now >= self._review_at or any(now >= each.next_hearing and now >= each.listens_from for each in records):
            return False
        for record in records:
            record.last = now
        self.rows += 1
        return True

    def scan(self, cells: GivenCells, start: int, stop: int, classes: int) -> Iterator[int]:
        """Take the next rows. Pauses at each one from which the columns are different."""
        self._cells, self._base, self._stop, self._classes = cells, self.rows - start, stop, classes
        self._events: list[tuple[int, int, str]] = []
        self._arrivals: dict[str, Iterator[tuple[int, str]]] = {}
        self._texts: dict[str, str] = {}
        self._due: dict[str, int] = {}
        self._listening_from = None
        changed = self._fit_limit()
        for name in cells.names:
            if name in self.records:
                self._listen(self.records[name], start)
            elif self.wants(name):
                self._await(name, start)
        row = start
        while True:
            upcoming = min(self._events[0][0] if self._events else stop, max(self._review_at - self._base, row), stop)
            if changed and upcoming > row:
                changed = False
                yield row
            if (row := upcoming) == stop:
                break
            if row + self._base >= self._review_at:
                changed |= self._review(row)
            elif self._events[0][1] == _ARRIVAL:
                changed |= self._welcome(row)
            elif self._due.get(name := heapq.heappop(self._events)[2]) == row:
                changed |= self._judge(self.records[name], row)
        for name in cells.names:
            if name in self.records:
                self._refresh(self.records[name], stop)
        self.rows = self._base + stop
        del self._cells, self._arrivals

    def _recount(self) -> None:
        records = self.records.values()
        self._listening_from = None
        self._features = sum(record.column.width for record in records)
        self._joined = sum(not record.founding for record in records)
        self._review_at = min((record.leaves_at for record in records), default=_NEVER)

    def _refresh(self, record: ColumnRecord, stop: int) -> ColumnRecord:
        name = record.column.name
        if name in self._cells.names and (row := self._cells.last_filled(name, stop)) is not None:
            record.last = max(record.last, self._base + row)
        return record

    def _fit_limit(self) -> bool:
        """New classes may leave no room for the newest columns."""
        before = len(self.records)
        while self.records and (reason := self._limit(self._features, self._classes)):
            self._features -= self.records.popitem()[1].column.width
            self.crowded = (self.rows, reason)
        if len(self.records) < before:
            self._recount()
        return len(self.records) < before

    def _has_room(self, more: int, row: int) -> bool:
        if reason := self._limit(self._features + more, self._classes):
            self.crowded = (self._base + row, reason)
        return not reason

    def _review(self, row: int) -> bool:
        now = self._base + row
        due = [record for record in self.records.values() if record.leaves_at <= now]
        gone = [record.column.name for record in due if self._refresh(record, row).leaves_at <= now]
        for name in gone:
            del self.records[name]
            self._due.pop(name, None)
            if name in self._cells.names:
                self._await(name, row)
        self.records = dict(self.records.items())  # A dict never shrinks.
        self._recount()
        return bool(gone)

    def _await(self, name: str, start: int) -> None:
        if name not in self._arrivals:
            self._arrivals[name] = self._cells.filled(name, start, self._stop)
        if found := next(self._arrivals[name], None):
            row, self._texts[name] = found
            heapq.heappush(self._events, (row, _ARRIVAL, name))

    def _expire(self, now: int) -> None:
        stale = itertools.takewhile(lambda name: now - self._waiting[name][1] > _LONGEST_GAP, self._waiting)
        for name in list(stale):
            del self._waiting[name]
        if not self._waiting:
            self._waiting = {}

    def _sightings_needed(self, newcomers: int, row: int) -> int:
        if not self.records:
            return 1
        if self._joined + newcomers <= _FREE_COLUMNS:
            if self._base + row < _EARLY_ROWS:
                return 1
            once = [each for each in self.records.values() if each.last == each.first]
            if sum(self._refresh(each, row).last == each.first for each in once) + newcomers <= _FREE_UNPROVEN:
                return 1
        return 2 + (self._joined + newcomers) // _COLUMNS_PER_SIGHTING

    def _welcome(self, row: int) -> bool:
        """Admit those of a row's unknown columns that have earned it, in the order of their names."""
        names, now, before = [], self._base + row, len(self.records)
        while self._events and self._events[0][:2] == (row, _ARRIVAL):
            names.append(heapq.heappop(self._events)[2])
        self._expire(now)
        needed = self._sightings_needed(len(names), row)
        for name in names:
            sightings = self._waiting.pop(name, (0, 0))[0] + 1
            if sightings >= needed and self._has_room(1, row):
                column = self._first_guess(name, self._texts[name][:_HEARD_CHARACTERS])
                column = column if self._has_room(column.width, row) else SourceColumn(name, "category")
                record = self.records[name] = ColumnRecord(column, now, now, now, founding=not before)
                record.next_hearing = _NEVER if self._is_nominal(name) else 0
                self._features, self._joined = self._features + column.width, self._joined + bool(before)
                self._review_at = min(self._review_at, record.leaves_at)
                del self._arrivals[name]
                self._listen(record, row)
                continue
            if len(self._waiting) < _MOST_WAITING:
                self._waiting[name] = (sightings, now)
            self._await(name, row + 1)
        return len(self.records) > before

    def _first_guess(self, name: str, text: str) -> SourceColumn:
        if self._is_nominal(name):
            return SourceColumn(name, "category")
        known = SourceColumn(name, "number" if self.is_lenient(name) else "category")
        return self._infer([] if is_placeholder(text) else [text], known)

    def _infer(self, texts: list[str], known: SourceColumn) -> SourceColumn:
        settings = self._settings
        if settings.time and name_key(known.name) == name_key(settings.time) and not self.is_lenient(known.name):
            column = typed(known.name, "time", "", texts, known)
        else:
            column = infer(texts, known, self.is_lenient(known.name)) if texts else known
        if column.kind == "time" and settings.day_first is not None:
            return SourceColumn(known.name, "time", day_first=settings.day_first)
        return column

    def _listen(self, record: ColumnRecord, start: int) -> None:
        """Collect cells from `start` on, up to the next verdict."""
        name = record.column.name
        if record.listens_from == _NEVER:
            if not len(misfits := self._cells.misfits(record.column)):
                return
            later = misfits[np.searchsorted(misfits, max(start, record.next_hearing - self._base)) :]
            start = int(later[0]) if len(later) else self._stop
        for row, text in self._cells.filled(name, max(start, record.next_hearing - self._base), self._stop):
            if not record.heard:
                record.heard_from = self._base + row
            record.heard.append(text[:_HEARD_CHARACTERS])
            # A young column is judged as soon as possible, so that a few rows can be learned from.
            young = record.heard_from - record.since < _HEARING
            if len(record.heard) == _HEARING or (young and len(record.heard).bit_count() == 1):
                self._due[name] = row
                heapq.heappush(self._events, (row, _VERDICT, name))
                return

    def _judge(self, record: ColumnRecord, row: int) -> bool:
        known, now = record.column, self._base + row
        del self._due[known.name]
        texts = [text for text in record.heard if not is_placeholder(text)]
        verdict = self._infer(texts, known)
        other_kind = (verdict.kind, verdict.unit) != (known.kind, known.unit)
        if not texts or (other_kind and known.kind in TYPED and len(texts) < _FEWEST_AGAINST):
            pass
        elif verdict == known:
            record.dissent_from = None
        else:
            since = record.dissent_from = record.heard_from if record.dissent_from is None else record.dissent_from
            settles = not other_kind and known.kind in TYPED and known.day_first is None and not known.decimal
            agreed = now - since >= min((since - record.since) // 4, _LONGEST_DISSENT)
            if (settles or agreed) and self._has_room(verdict.width - known.width, row):
                record.column, record.since, record.dissent_from = verdict, now, None
                self._features += verdict.width - known.width
        if len(record.heard) == _HEARING:
            unsettled = record.column.kind == "time" and record.column.day_first is None
            record.alert = record.dissent_from is not None or (unsettled and any(map(is_ambiguous, texts)))
            hasty = record.alert or record.since > record.heard_from
            record.pause = _SHORTEST_PAUSE if hasty else min(4 * max(record.pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            record.heard, record.next_hearing = [], _next_multiple(now, record.pause)
        self._listen(record, row + 1)
        return record.column is not known
