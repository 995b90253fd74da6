"""Resolve records as they arrive."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, repeat, zip_longest
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ....formats.values.cells import MISSING, as_text
from ..arrays import with_room
from ..blocking.candidates import TokenIndex
from ..blocking.pairs import linked_pairs
from ..clustering.clusters import REMOVED, best_first, with_rows
from ..fields.rarity import weigh
from ..fields.tokens import BLOCK_ROWS
from ..matcher import Matcher, Plan, plan_for
from ..options import Options
from ..resolution import size_counts
from ..scoring.odds import CERTAIN, Judge, compare_pairs
from ..scoring.remote import Workers
from ..steward.previous import whole_ids
from ..steward.ties import Scored, joined
from . import entity_ids
from .field_slots import matched_columns
from .questions import Match, latest_merges, matches_of, members
from .record_log import NO_ROW, RecordLog

# Each time the index has grown by a quarter, it learns again and looks for entities that the old model kept apart.
_REVIEW_SHARE = 4
_MATURE_ARRIVALS, _FIRST_STREAMED = 400_000, 5000
_SMALL_INDEX = 10_000  # Up to here, each review infers the fields afresh.
_MUST_MATCH_TRIES = 4
_RECORD_BYTES, _BYTES_PER_BYTE, _AMPLE_BYTES = 700, 14, 4 << 20
FULL = "the index is full; raise `memory_mb`, or set `max_records` or `max_age_s`"
# A wrong merge is for ever, and a missed one lasts until a review. So a match needs better odds while few duplicates
# have been seen.
_FIRST_CAUTION_BITS, _DUPLICATES_TO_HALVE_CAUTION = 2.0, 100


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
        self.workers: Workers | None = None  #: Set this to have pairs scored elsewhere.
        self._max_records, self._max_age_s = max_records, max_age_s
        self._max_bytes = memory_mb and memory_mb << 20
        self._named = {*self._options.columns, *self._options.kinds, *self._options.weights, *self._options.ruled_on()}
        self._store = RecordLog()
        self._ledger: entity_ids.Ledger
        self._open(self._store.restore(saved) if saved else np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self._store.row_of)

    def entity_of(self, key: str) -> int | None:
        row = self._store.row_of.get(key)
        return None if row is None else self._entity_ids([row])[0]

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
                results.merges.extend(self._new_merges())
            if store.head.arrivals >= store.head.next_review:
                self._review()
                results.merges.extend(self._new_merges())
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
        ids: list[int] = self._apply(changes, arrived)[answers].tolist()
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
        matcher, blanks = self._matcher, [""] * count
        first = matcher.records.count
        with matcher.records.on_trial(), matcher.rules.on_trial():
            self._read({name: columns.get(name, blanks) for name in matcher.columns}, count)
            pairs = self._index.look_up()
            ruled = np.array(
                [
                    (first + at, other)
                    for (at, rule), key in np.ndenumerate(matcher.rules.of_rows(first, first + count).keys)
                    for other in self._rows_by_key.get((rule, key), [])[-_MUST_MATCH_TRIES:]
                    if self._store.keys[other] is not None
                ],
                np.int32,
            ).reshape(-1, 2)
            scored = joined(Scored(pairs, matcher.score(pairs)), Scored(ruled, np.full(len(ruled), CERTAIN)))
            return matches_of(self._ledger, matcher, first, scored)

    def split(self, keys: Sequence[str]) -> int:
        """Move records of one entity to a new one, and return its id. They never merge back with those that stay.

        If they are the whole of their entity, as when a split is repeated, nothing changes.
        """
        store, ledger = self._store, self._ledger
        if not keys or any(key not in store.row_of for key in keys):
            raise DriftmillError("a split must name records that are stored")
        moved = {store.row_of[key] for key in keys}
        rows = sorted(members(ledger, min(moved)))
        if not moved <= set(rows):
            raise DriftmillError("a split must name records of one entity")
        (old_id,) = self._entity_ids(rows[:1])
        if not (rest := [row for row in rows if row not in moved]):
            return old_id
        new_id = store.head.next_id
        store.head.next_id = ledger.counts[0]["next_id"] = new_id + 1
        for row in rows:
            with_rows(ledger.clusters, row, *self._matcher.rules.of_rows(row, row + 1)[:2])
        for side, entity_id in ((sorted(moved), new_id), (rest, old_id)):
            entity_ids.unite(ledger.clusters, np.array(list(pairwise(side)), np.int32).reshape(-1, 2))
            ledger.ids[ledger.clusters.nodes["cluster"][side[0]]] = entity_id
        store.touch(moved)
        store.splits.add(new_id, set(keys), {str(store.keys[row]) for row in rest})
        self._enforce_splits()
        return new_id

    def _enforce_splits(self) -> None:
        if self._store.splits.stale:
            self._ledger = self._ledger._replace(
                clusters=self._store.splits.enforced(self._ledger.clusters, self._store.row_of)
            )

    def expire(self, now_s: float) -> None:
        """Forget the records that were last sent more than `max_age_s` ago."""
        store, changes = self._store, []
        while self._max_age_s and store.row_of and store.oldest()[1] < now_s - self._max_age_s:
            changes.append((NO_ROW, store.remove(store.oldest()[0]), 0))
        if changes:
            self._apply(changes, [])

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
        for block_keys, block in zip(
            keys.to_frame().iter_slices(BLOCK_ROWS), table.with_row_index("\0").iter_slices(BLOCK_ROWS), strict=True
        ):
            cells = {name: as_text(block[name]).fill_null("").to_list() for name in names}
            for key, record in zip(block_keys.to_series(), store.head.aligned(cells, block.height, names), strict=True):
                store.put(key, record, now_s)
            if self._max_bytes and self.memory_bytes() > self._max_bytes:
                raise DriftmillError("the resolved records need more memory than `memory_mb` allows")
        store.head.loaded = store.head.arrivals
        store.head.next_id = int(ids.max(initial=0)) + 1
        self._schedule_review()
        self._open(ids)

    def changes(self) -> dict[str, bytes | None]:
        """The parts of the state that changed since the last call. None deletes a part."""
        self._save_renamed()
        return self._store.changes(self._entity_ids)

    def figures(self) -> dict[str, Any]:
        """Counts, what has been learned, and the entities of the latest records that were found to be duplicates."""
        entity, matcher = self._entities(), self._matcher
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
            **latest_merges(self._ledger, matcher, self._store, self._entity_ids),
        }

    def matched_on(self) -> list[str]:
        return self._matcher.columns

    def kept_columns(self, names: Sequence[str]) -> list[str]:
        """Those of these columns that are stored."""
        wanted = {*self._options.matched_on(names), *self._options.ruled_on()}
        return [name for name in names if name in wanted]

    def _entities(self) -> Array:
        return self._matcher.entities(self._ledger.clusters)

    def _entity_ids(self, rows: list[int]) -> list[int]:
        ids: list[int] = self._ledger.ids[self._ledger.clusters.nodes["cluster"][rows]].tolist()
        return ids

    def _save_renamed(self) -> None:
        rows = np.flatnonzero(self._ledger.renamed[: self._matcher.records.count])
        self._ledger.renamed[rows] = False
        self._store.touch(rows.tolist())

    def _inferred(self, table: pl.DataFrame) -> Plan:
        self._inferred_at = self._store.head.arrivals, len(self)
        present = table.filter(pl.Series([key is not None for key in self._store.keys], dtype=pl.Boolean))
        present = pl.DataFrame([present[name] for name in matched_columns(present, self._named)])
        self._inferred_columns = {column.name for column in present if column.count()}
        # A code that has not repeated yet may be about to, and a large index is seldom planned again.
        return plan_for(present, self._options, keep_row_keys=len(self) > _SMALL_INDEX)

    def _table(self) -> pl.DataFrame:
        """All rows, once the fields that did not recur are forgotten."""
        table = self._store.table()
        junk = self._store.head.review({column.name: column.count() for column in table}, self._named)
        if junk:
            self._store.forget_fields(set(junk))
        return pl.DataFrame([column for column in table if column.name not in junk])

    def _open(self, ids: Array) -> None:
        table = self._store.table()
        self._build(self._inferred(table), table, ids)
        self._learn()

    def _build(self, plan: Plan, table: pl.DataFrame, ids: Array) -> None:
        """Derive everything from the store, which has no gaps, and its rows' entity ids."""
        self._matcher = matcher = Matcher(plan, self._options)
        matcher.compare = self._compare
        matcher.add_table(table, len(ids))
        self._index = TokenIndex(matcher.records)
        self._pairs = [self._index.new_pairs()]
        self._rows_by_key: dict[tuple[int, int], list[int]] = defaultdict(list)
        for rule, keys in enumerate(matcher.rules.of_rows(0, len(ids)).keys.T):
            for row in np.flatnonzero(keys).tolist():
                self._rows_by_key[rule, int(keys[row])].append(row)
        clusters = matcher.singletons()
        entity_ids.unite(clusters, linked_pairs(ids))
        counts = np.array([(len(ids), self._store.head.next_id, 0)], entity_ids.COUNTS)
        self._ledger = entity_ids.Ledger(
            clusters, ids.copy(), np.zeros(len(ids), bool), np.zeros(0, entity_ids.MERGE), counts
        )
        self._store.splits.touch_all()
        self._enforce_splits()

    def _compare(self, judge: Judge, pairs: Array) -> Array:
        return self.workers.compare_pairs(judge, pairs) if self.workers else compare_pairs(judge, pairs)

    def _forced_pairs(self, keys: Array, first: int) -> Array:
        """Link each new row to the latest rows that a must-match rule ties it to."""
        pairs = []
        for at, rule in np.argwhere(keys).tolist():
            rows, row = self._rows_by_key[rule, int(keys[at, rule])], first + at
            while rows and self._index.is_removed(rows[-1], row):
                rows.pop()
            pairs += [(row, other) for other in rows[-_MUST_MATCH_TRIES:]]
            rows.append(row)
        return np.array(pairs, np.int32).reshape(-1, 2)

    def _read(self, columns: Mapping[str, Sequence[str]], count: int) -> None:
        matcher = self._matcher
        matcher.add(columns, count)
        weigh(matcher.records.rows, matcher.records.count - count, matcher.records.count, matcher.frequencies)

    def _apply(self, listed: list[tuple[int, int, int]], arrived: list[Sequence[str]]) -> Array:
        """Carry changes to the store over to the index, and return the entity id of each."""
        matcher, old, changes = self._matcher, self._ledger, np.array(listed, entity_ids.CHANGE)
        first, last = matcher.records.count, matcher.records.count + len(arrived)
        cells = dict(zip(self._store.head.columns, zip_longest(*arrived, fillvalue=""), strict=False))
        self._read(dict.fromkeys(matcher.columns, ("",) * len(arrived)) | cells, len(arrived))
        marks, sources, keys = matcher.rules.of_rows(first, last)
        removals = changes["removed"] != NO_ROW
        # A replaced record is gone for the search that its successor makes, and any other after the last arrival's.
        next_row = np.maximum.accumulate(np.maximum(changes["row"], first - 1)) + (changes["row"] == NO_ROW)
        self._index.remove(changes["removed"][removals], next_row[removals])
        pairs = self._index.new_pairs()
        self._pairs.append(pairs)
        forced = self._forced_pairs(keys, first)
        scores = matcher.score(pairs, arriving=True) - self._needed_bits
        scores = np.append(scores, np.full(len(forced), CERTAIN, np.float32))
        pairs, scores = best_first(np.vstack([pairs, forced]), scores)
        by_row = np.argsort(pairs[:, 0], kind="stable")
        self._ledger = old._replace(
            clusters=with_rows(old.clusters, first, marks, sources),
            ids=with_room(old.ids, last),
            renamed=with_room(old.renamed, last),
            merges=with_room(old.merges, len(pairs)),
        )
        self._enforce_splits()
        entity_ids.apply(self._ledger, matcher.judge(), changes, pairs[by_row], scores[by_row])
        self._store.head.next_id = int(old.counts[0]["next_id"])
        ids: Array = changes["entity_id"]
        return ids

    def _new_merges(self) -> list[Merge]:
        counts = self._ledger.counts[0]
        merges = list(map(Merge._make, self._ledger.merges[: counts["merges"]].tolist()))
        counts["merges"] = 0
        self._store.head.merges += len(merges)
        return merges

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
        if len(self) <= _SMALL_INDEX or store.head.arrivals - arrivals >= stored or self._has_new_column():
            table = self._table()
            plan = self._inferred(table)
            if plan != self._matcher.plan or len(store.keys) > 1.5 * len(self):
                self._save_renamed()
                kept = store.compact()
                ids = np.array(self._entity_ids(kept.tolist()), np.int64)
                self._build(plan, table[kept] if table.width else table, ids)
        pairs, scores = best_first(*self._learn())
        self._ledger = self._ledger._replace(merges=with_room(self._ledger.merges, len(pairs)))
        self._ledger.clusters.refusals[:] = 0  # They were made under the old model.
        entity_ids.join(self._ledger, self._matcher.judge(), pairs, scores)
        self._schedule_review()

    def _has_new_column(self) -> bool:
        head = self._store.head
        return bool(head.watched) or not self._inferred_columns.issuperset(head.columns)

    def _learn(self) -> tuple[Array, Array]:
        """Fit the model again. Return the pairs of different entities that a file run would join, and their scores."""
        matcher, entity, pairs = self._matcher, self._entities(), np.concatenate(self._pairs)
        pairs, present = pairs[(entity[pairs] != REMOVED).all(axis=1)], entity != REMOVED
        self._pairs = [pairs]
        scores = matcher.fit(pairs, present)
        afresh = matcher.cluster(pairs, scores - matcher.threshold_bits, present)
        duplicates = len(self) - np.count_nonzero(np.bincount(afresh[present]))
        self._needed_bits = matcher.threshold_bits + _FIRST_CAUTION_BITS / (
            1 + duplicates / _DUPLICATES_TO_HALVE_CAUTION
        )
        missed = (afresh[pairs[:, 0]] == afresh[pairs[:, 1]]) & (entity[pairs[:, 0]] != entity[pairs[:, 1]])
        return pairs[missed], scores[missed] - self._needed_bits


def _as_columns(record: Mapping[str, Any]) -> dict[str, list[str]]:
    return {name: [_cell_text(cell)] for name, cell in record.items()}


def _cell_text(cell: Any) -> str:
    """A Python value as `as_text` would spell it, without the cost of a data frame."""
    if isinstance(cell, str):
        return "" if cell.strip() in MISSING else cell.strip()
    return "" if cell is None else str(cell) if type(cell) is int else as_text(pl.Series([cell]))[0] or ""
