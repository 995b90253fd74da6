"""Resolve records as they arrive."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ....formats.values.cells import MISSING, as_text
from ..clustering.clusters import REMOVED
from ..fields.tokens import BLOCK_ROWS
from ..matcher import Matcher, Plan, plan_for
from ..options import Options
from ..resolution import size_counts
from ..scoring.odds import Judge, compare_pairs
from ..scoring.remote import ScoringWorkers
from ..steward.previous import whole_ids
from .field_slots import matched_columns
from .questions import Match, latest_merges, members
from .record_log import NO_ROW, RecordLog
from .resolver import Resolver

# Each time the index has grown by a quarter, it learns again and looks for entities that the old model kept apart.
_REVIEW_SHARE = 4
_MATURE_ARRIVALS, _FIRST_STREAMED = 400_000, 5000
_SMALL_INDEX = 10_000  # Up to here, each review infers the fields afresh.
_TELLING_DUPLICATES = 100
_RECORD_BYTES, _BYTES_PER_BYTE, _AMPLE_BYTES = 700, 14, 4 << 20
FULL = "the index is full; raise `memory_mb`, or set `max_records` or `max_age_s`"


class Merge(NamedTuple):
    """Every record of `merged_id` now belongs to `entity_id`."""

    merged_id: int
    entity_id: int


class Results(NamedTuple):
    # 0 stands for a deletion of an unknown key, and for a record that there was no memory for.
    entity_ids: list[int]  # By record: its entity at that moment. For a deletion, the entity that it left.
    merges: list[Merge]


class LiveIndex:
    """Gives each record an entity id at once. Ids are never reused, and change only by a `Merge` or a `split`.

    Results depend on the order of the records, not on how they are cut into batches.

    >>> index = LiveIndex()
    >>> index.add("a", {"name": "Zoë Okafor", "born": "1984-03-27"}).entity_ids
    [1]
    >>> LiveIndex(saved=index.changes()).entity_of("a")
    1
    """

    def __init__(
        self,
        options: Options | None = None,
        *,
        max_records: int | None = None,
        max_age_s: float | None = None,
        memory_mb: int | None = None,
        saved: Mapping[str, bytes] | None = None,
    ) -> None:
        self._options = options or Options()
        self.workers: ScoringWorkers | None = None  #: Set this to have pairs scored elsewhere.
        self._max_records, self._max_age_s = max_records, max_age_s
        self._max_bytes = memory_mb and memory_mb << 20
        self._named = {*self._options.columns, *self._options.kinds, *self._options.weights, *self._options.ruled_on()}
        self._store = RecordLog()
        self._open(self._store.restore(saved) if saved else np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self._store.row_of)

    def entity_of(self, key: str) -> int | None:
        row = self._store.row_of.get(key)
        return None if row is None else self._resolver.ids_of([row])[0]

    def add(self, key: str, record: Mapping[str, Any]) -> Results:
        """Resolve one record. If its key is known, it replaces that record and keeps its entity."""
        results = self.take([key], _as_columns(record))
        if not results.entity_ids[0]:
            raise DriftmillError(FULL)
        return results

    def delete(self, key: str) -> int | None:
        """Forget a record, and return the entity that it had."""
        return self.take([key], {}, [True]).entity_ids[0] or None

    def take(
        self,
        keys: Sequence[str],
        columns: Mapping[str, Sequence[str]],
        deletions: Sequence[bool] | None = None,
        now_s: float | None = None,
    ) -> Results:
        """Add or delete records in order. `columns` holds their cells as text, with "" for a blank."""
        now_s = time.time() if now_s is None else now_s
        self.expire(now_s)
        store, results = self._store, Results([], [])
        kept = {name: columns[name] for name in self.kept_columns(list(columns))}
        while (done := len(results.entity_ids)) < len(keys):
            # A review may forget fields, so none falls among records that are aligned together.
            last = min(len(keys), done + max(store.head.next_review - store.head.arrivals, 1))
            cells = kept if last - done == len(keys) else {name: column[done:last] for name, column in kept.items()}
            records = store.head.aligned(cells, last - done, self._named)
            listed = zip(keys[done:last], records, deletions[done:last] if deletions else repeat(False), strict=False)
            while len(results.entity_ids) < last:
                results.entity_ids.extend(self._take_some(listed, now_s))
                results.merges.extend(map(Merge._make, self._resolver.new_merges()))
            if store.head.arrivals >= store.head.next_review:
                self._review()
                results.merges.extend(map(Merge._make, self._resolver.new_merges()))
        return results

    def _take_some(self, listed: Iterator[tuple[str, Sequence[str], bool]], now_s: float) -> list[int]:
        """Take records up to one that was in a split, which must be enforced anew before the next."""
        store, answers, arrived = self._store, [], []
        changes: list[tuple[int, int, int]] = []
        for key, record, deleted in listed:
            answers.append(len(changes))
            if deleted:
                changes.append((NO_ROW, store.remove(key), 0))
            elif self._max_bytes and not self._has_room(key, record):
                changes.append((NO_ROW, NO_ROW, 0))
            else:
                rows = len(store.keys)
                row, replaced = store.put(key, record, now_s)
                changes.append((row, replaced, 0))
                if row == rows:
                    arrived.append(record)
                while self._max_records and len(store.row_of) > self._max_records:
                    changes.append((NO_ROW, store.remove(store.oldest()[0]), 0))
            if store.splits.stale:
                break
        ids: list[int] = self._resolver.apply(changes, arrived)[answers].tolist()
        return ids

    def memory_bytes(self) -> int:
        """An estimate of the most that the index takes, which is while it is built again."""
        return _RECORD_BYTES * len(self) + _BYTES_PER_BYTE * self._store.held_bytes

    def _has_room(self, key: str, record: Sequence[str]) -> bool:
        if (room := (self._max_bytes or 0) - self.memory_bytes()) > _AMPLE_BYTES:
            return True
        growth = _BYTES_PER_BYTE * sum(map(len, record))
        if (row := self._store.row_of.get(key)) is None:
            return _RECORD_BYTES + growth <= room
        return growth - _BYTES_PER_BYTE * sum(map(len, self._store.record(row).values())) <= max(room, 0)

    def match(self, record: Mapping[str, Any]) -> list[Match]:
        """The entities that a record may belong to, likeliest first. It is not added, and leaves no trace."""
        return self.match_many(_as_columns(record), 1)[0]

    def match_many(self, columns: Mapping[str, Sequence[str]], count: int) -> list[list[Match]]:
        """As `match`, for `count` records whose cells are given as for `take`."""
        return self._resolver.look_up(columns, count)

    def split(self, keys: Sequence[str]) -> int:
        """Move records of one entity to a new one, and return its id. They never merge back with those that stay.

        If they are the whole of their entity, as when a split is repeated, nothing changes.
        """
        store, ledger = self._store, self._resolver.ledger
        if not keys or any(key not in store.row_of for key in keys):
            raise DriftmillError("a split must name records that are stored")
        moved = {store.row_of[key] for key in keys}
        rows = sorted(members(ledger, min(moved)))
        if not moved <= set(rows):
            raise DriftmillError("a split must name records of one entity")
        rest = [row for row in rows if row not in moved]
        return self._resolver.split(sorted(moved), rest) if rest else self._resolver.ids_of(rows[:1])[0]

    def expire(self, now_s: float) -> None:
        """Forget the records that were last sent more than `max_age_s` ago."""
        store, changes = self._store, []
        while self._max_age_s and store.row_of and store.oldest()[1] < now_s - self._max_age_s:
            changes.append((NO_ROW, store.remove(store.oldest()[0]), 0))
        if changes:
            self._resolver.apply(changes, [])

    def load(self, keys: pl.Series, table: pl.DataFrame, entity_ids: pl.Series) -> None:
        """Start an empty index from resolved records. Their ids are kept, and later ones are higher."""
        store, keys, now_s = self._store, as_text(keys), time.time()
        if store.head.arrivals:
            raise DriftmillError("only an empty index can be loaded")
        for faults, problem in (
            (keys.is_null(), f"has no {keys.name}"),
            (~keys.is_first_distinct(), f"repeats the {keys.name} of an earlier row"),
        ):
            if faults.any():
                raise DriftmillError(f"row {faults.arg_true()[0]} of the resolved records {problem}")
        ids, names = whole_ids(entity_ids, "the resolved records"), self.kept_columns(table.columns)
        for first in range(0, len(keys), BLOCK_ROWS):
            block = keys.slice(first, BLOCK_ROWS).to_list()
            cells = {name: as_text(table[name].slice(first, BLOCK_ROWS)).fill_null("").to_list() for name in names}
            for key, record in zip(block, store.head.aligned(cells, len(block), names), strict=True):
                store.put(key, record, now_s)
            if self._max_bytes and self.memory_bytes() > self._max_bytes:
                raise DriftmillError("the resolved records need more memory than `memory_mb` allows")
        store.head.loaded = store.head.arrivals
        store.head.next_id = int(ids.max(initial=0)) + 1
        self._schedule_review()
        self._open(ids)

    def changes(self) -> dict[str, bytes | None]:
        """The parts of the state that changed since the last call. None deletes a part."""
        self._resolver.save_renamed()
        return self._store.changes(self._resolver.ids_of)

    def figures(self) -> dict[str, Any]:
        """Counts, what has been learned, and the entities of the latest records that were found to be duplicates."""
        entity, matcher = self._resolver.entities(), self._resolver.matcher
        sizes = np.bincount(entity[entity != REMOVED])
        used = {*matcher.columns}
        return {
            "stored": len(self),
            "entities": int(np.count_nonzero(sizes)),
            "merge_events": self._store.head.merges,
            "memory_mb": round(self.memory_bytes() / (1 << 20)),
            "columns": matcher.described(),
            "set_aside": {name: "too few values" for name in self._store.head.columns if name not in used}
            | matcher.plan.set_aside,
            "entity_sizes": size_counts(sizes),
            "merges_total": int(np.count_nonzero(sizes > 1)),
            **latest_merges(self._resolver.ledger, matcher, self._store, self._resolver.ids_of),
        }

    def matched_on(self) -> list[str]:
        return self._resolver.matcher.columns

    def kept_columns(self, names: Sequence[str]) -> list[str]:
        """Those of these columns that are stored."""
        wanted = {*self._options.matched_on(names), *self._options.ruled_on()}
        return [name for name in names if name in wanted]

    def _inferred(self, table: pl.DataFrame, entities: Array) -> Plan:
        self._inferred_at = self._store.head.arrivals, len(self)
        stored = pl.Series([key is not None for key in self._store.keys], dtype=pl.Boolean)
        present = table.filter(stored) if table.width else table
        present = pl.DataFrame([present[name] for name in matched_columns(present, self._named)])
        self._inferred_columns = {column.name for column in present if column.count()}
        self._kept_row_keys = self._keeps_row_keys(entities)
        return plan_for(present, self._options, self._kept_row_keys)

    def _keeps_row_keys(self, entities: Array) -> bool:
        """A code that has not repeated yet may be about to, unless duplicates have come without it."""
        return (
            len(self) > _SMALL_INDEX and len(self) - len(np.unique(entities[entities != REMOVED])) < _TELLING_DUPLICATES
        )

    def _table(self) -> pl.DataFrame:
        """All rows, once the fields that did not recur are forgotten."""
        table = self._store.table()
        junk = self._store.head.review({column.name: column.count() for column in table}, self._named)
        if junk:
            self._store.forget_fields(set(junk))
        return pl.DataFrame([column for column in table if column.name not in junk])

    def _open(self, ids: Array) -> None:
        table = self._store.table()
        self._resolver = Resolver(
            self._store, Matcher(self._inferred(table, ids), self._options), table, ids, self._compare
        )
        self._resolver.learn()

    def _compare(self, judge: Judge, pairs: Array) -> Array:
        return self.workers.compare_pairs(judge, pairs) if self.workers else compare_pairs(judge, pairs)

    def _review_interval(self) -> int:
        """In arrivals."""
        head = self._store.head
        # An index that retention keeps small is reviewed as if it went on growing, up to a point.
        interval = max(len(self), min(head.arrivals, _MATURE_ARRIVALS)) // _REVIEW_SHARE + 1
        # The stream may be unlike the file that was loaded, so its first records are soon learned from.
        return min(interval, max(head.arrivals - head.loaded, _FIRST_STREAMED))

    def _schedule_review(self) -> None:
        self._store.head.next_review = self._store.head.arrivals + self._review_interval()

    def _review(self) -> None:
        store = self._store
        arrivals, stored = self._inferred_at
        entities = self._resolver.entities()
        outdated = self._has_new_column() or (self._kept_row_keys and not self._keeps_row_keys(entities))
        if len(self) <= _SMALL_INDEX or store.head.arrivals - arrivals >= stored or outdated:
            table = self._table()
            plan = self._inferred(table, entities)
            if plan != self._resolver.matcher.plan or len(store.keys) > 1.5 * len(self):
                self._resolver.save_renamed()
                kept = store.compact()
                ids = np.array(self._resolver.ids_of(kept.tolist()), np.int64)
                del self._resolver  # Or two would be held at once.
                table = table[kept] if table.width else table
                self._resolver = Resolver(store, Matcher(plan, self._options), table, ids, self._compare)
            del table
        self._resolver.review()
        self._schedule_review()

    def _has_new_column(self) -> bool:
        head = self._store.head
        return bool(head.watched) or not self._inferred_columns.issuperset(head.columns)


def _as_columns(record: Mapping[str, Any]) -> dict[str, list[str]]:
    return {name: [_cell_text(cell)] for name, cell in record.items()}


def _cell_text(cell: Any) -> str:
    """A Python value as `as_text` would spell it, without the cost of a data frame."""
    if isinstance(cell, str):
        return "" if cell.strip() in MISSING else cell.strip()
    return "" if cell is None else str(cell) if type(cell) is int else as_text(pl.Series([cell]))[0] or ""
