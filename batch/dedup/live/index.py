"""Resolve records as they arrive."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, compress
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
from ..fields.columns import MAX_FIELDS
from ..fields.rarity import weigh
from ..fields.tokens import BLOCK_ROWS
from ..matcher import Matcher, Plan, plan_for
from ..options import Options
from ..resolution import size_counts
from ..scoring.odds import CERTAIN, Judge, compare_pairs
from ..scoring.remote import Workers
from . import entity_ids
from .record_log import NO_ROW, Store

# Each time the index has grown by a quarter, it learns again and looks for entities that the old model kept apart.
_REVIEW_SHARE = 4
_MATURE_ARRIVALS, _FIRST_STREAMED = 400_000, 5000
_SMALL_INDEX = 10_000  # Up to here, each review infers the fields afresh.
_MUST_MATCH_TRIES = 4
_SEARCHED_ROWS, _SHOWN_ENTITIES, _SHOWN_ROWS = 1000, 20, 4
# A wrong merge is for ever, and a missed one lasts until a review. So a match needs better odds while few duplicates
# have been seen.
_FIRST_CAUTION_BITS, _DUPLICATES_TO_HALVE_CAUTION = 2.0, 100


class Merge(NamedTuple):
    """Every record of `merged_id` now belongs to `entity_id`."""

    merged_id: int
    entity_id: int


class Results(NamedTuple):
    entity_ids: list[int]  # By record: its entity at that moment. For a deletion, the entity that it left, or 0.
    merges: list[Merge]


class LiveIndex:
    """Gives each record an entity id at once. Ids are never reused, and change only by a `Merge`.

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
        saved: Mapping[str, bytes] | None = None,
    ) -> None:
        self._options = options or Options()
        self.workers: Workers | None = None  #: Set this to have pairs scored elsewhere.
        self._max_records, self._max_age_s = max_records, max_age_s
        self._store = Store()
        self._open(self._store.restore(saved) if saved else np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self._store.row_of)

    def entity_of(self, key: str) -> int | None:
        row = self._store.row_of.get(key)
        return None if row is None else self._entity_ids([row])[0]

    def add(self, key: str, record: Mapping[str, Any]) -> Results:
        """Resolve one record. If its key is known, it replaces that record and keeps its entity."""
        return self.take([key], {name: [_cell_text(cell)] for name, cell in record.items()})

    def delete(self, key: str) -> int | None:
        """Forget a record, and return the entity that it had."""
        return self.take([key], {}, [True]).entity_ids[0] or None

    def rows_without_room(self, table: pl.DataFrame) -> list[int]:
        """The rows that, taken in order, would bring the index more than MAX_FIELDS columns."""
        known, refused = set(self._store.head.columns), []
        new = [name for name in self.kept_columns(table.columns) if name not in known]
        if len(known) + len(new) > MAX_FIELDS:
            for row, filled in enumerate(table.select(pl.selectors.by_name(new).is_not_null()).iter_rows()):
                wider = known.union(compress(new, filled))
                if len(wider) > MAX_FIELDS:
                    refused.append(row)
                else:
                    known = wider
        return refused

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
        records, store = self._aligned(columns, len(keys)), self._store
        results, done = Results([], []), 0
        while done < len(keys):
            changes: list[tuple[int, int, int]] = []
            answers, arrived = [], []
            while done < len(keys) and store.head.arrivals < store.head.next_review:
                answers.append(len(changes))
                if deletions and deletions[done]:
                    changes.append((NO_ROW, store.remove(keys[done]), 0))
                else:
                    rows = len(store.keys)
                    row, replaced = store.put(keys[done], records[done], now_s)
                    changes.append((row, replaced, 0))
                    if row == rows:
                        arrived.append(records[done])
                    while self._max_records and len(store.row_of) > self._max_records:
                        changes.append((NO_ROW, store.remove(store.oldest()[0]), 0))
                done += 1
            ids = self._apply(changes, arrived)
            results.entity_ids.extend(ids[answers].tolist())
            results.merges.extend(self._new_merges())
            if store.head.arrivals >= store.head.next_review:
                self._review()
                results.merges.extend(self._new_merges())
        return results

    def expire(self, now_s: float) -> None:
        """Forget the records that were last sent more than `max_age_s` ago."""
        store, changes = self._store, []
        while self._max_age_s and store.row_of and store.oldest()[1] < now_s - self._max_age_s:
            changes.append((NO_ROW, store.remove(store.oldest()[0]), 0))
        if changes:
            self._apply(changes, [])

    def load(self, keys: pl.Series, table: pl.DataFrame, entity_ids: pl.Series) -> None:
        """Start an empty index from resolved records. Their ids are kept, and later ones are higher."""
        keys, ids = as_text(keys), as_text(entity_ids).cast(pl.Int64, strict=False)
        if self._store.head.arrivals:
            raise DriftmillError("only an empty index can be loaded")
        for faults, problem in (
            (keys.is_null(), f"has no {keys.name}"),
            (~keys.is_first_distinct(), f"repeats the {keys.name} of an earlier row"),
            (~ids.is_between(1, 1 << 53).fill_null(False), f"has no whole number from 1 up as its {ids.name}"),
        ):
            if faults.any():
                raise DriftmillError(f"row {faults.arg_true()[0]} of the resolved records {problem}")
        store, now_s = self._store, time.time()
        for block in table.select(keys.alias(""), *self.kept_columns(table.columns)).iter_slices(BLOCK_ROWS):
            cells = {column.name: as_text(column).fill_null("").to_list() for column in block}
            block_keys = cells.pop("")
            for key, record in zip(block_keys, self._aligned(cells, block.height), strict=True):
                store.put(key, record, now_s)
        store.head.loaded = store.head.arrivals
        store.head.next_id = int(ids.to_numpy().max(initial=0)) + 1
        self._schedule_review()
        self._open(ids.to_numpy())

    def changes(self) -> dict[str, bytes | None]:
        """The parts of the state that changed since the last call. None deletes a part."""
        self._save_renamed()
        return self._store.changes(self._entity_ids)

    def figures(self) -> dict[str, Any]:
        """Counts, what has been learned, and the entities of the latest records that were found to be duplicates."""
        entity, nodes = self._entities(), self._ledger.clusters.nodes
        sizes = np.bincount(entity[entity != REMOVED])
        latest: dict[int, dict[str, Any]] = {}
        for row in range(len(entity) - 1, max(len(entity) - _SEARCHED_ROWS, 0) - 1, -1):
            if len(latest) < _SHOWN_ENTITIES and entity[row] != REMOVED and (size := int(sizes[entity[row]])) > 1:
                rows = accumulate(range(min(size, _SHOWN_ROWS) - 1), lambda at, _: int(nodes["next"][at]), initial=row)
                shown = {"entity_id": self._entity_ids([row])[0], "size": size}
                latest.setdefault(entity[row], shown | {"records": list(map(self._store.record, rows))})
        counts = {
            "stored": len(self),
            "entities": int(np.count_nonzero(sizes)),
            "merge_events": self._store.head.merges,
        }
        learned = {"columns": self._matcher.described(), "entity_sizes": size_counts(sizes)}
        return counts | learned | {"merges": list(latest.values())}

    def kept_columns(self, names: Sequence[str]) -> list[str]:
        """Those of these columns that are stored."""
        wanted = {*self._options.matched_on(names), *self._options.ruled_on()}
        return [name for name in names if name in wanted]

    def _aligned(self, columns: Mapping[str, Sequence[str]], count: int) -> list[tuple[str, ...]]:
        """Records as cells in the store's order of columns, to which new ones are added as they get a value."""
        known = self._store.head.columns
        if new := [name for name in self.kept_columns(list(columns)) if name not in known and any(columns[name])]:
            if len(known) + len(new) > MAX_FIELDS:
                raise DriftmillError(f"with {new[-1]!r}, the index would have more than {MAX_FIELDS} columns")
            known += sorted(new, key=lambda name: next(at for at, cell in enumerate(columns[name]) if cell))
        blanks = [""] * count
        return list(zip(*(columns.get(name, blanks) for name in known), strict=True)) if known else [()] * count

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
        self._inferred_columns = {column.name for column in table if column.null_count() < len(column)}
        # A code that has not repeated yet may be about to, and a large index is seldom planned again.
        return plan_for(present, self._options, keep_row_keys=len(self) > _SMALL_INDEX)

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

    def _apply(self, listed: list[tuple[int, int, int]], arrived: list[tuple[str, ...]]) -> Array:
        """Carry changes to the store over to the index, and return the entity id of each."""
        matcher, old, changes = self._matcher, self._ledger, np.array(listed, entity_ids.CHANGE)
        first, last = matcher.records.count, matcher.records.count + len(arrived)
        cells = dict(zip(self._store.head.columns, zip(*arrived, strict=True), strict=False))
        matcher.add(dict.fromkeys(matcher.columns, ("",) * len(arrived)) | cells, len(arrived))
        marks, sources, keys = matcher.rules.of_rows(first, last)
        weigh(matcher.records.rows, first, last, matcher.frequencies, False)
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
            table = store.table()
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
        return any(name not in self._inferred_columns for name in self._store.head.columns)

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


def _cell_text(cell: Any) -> str:
    """A Python value as `as_text` would spell it, without the cost of a data frame."""
    if isinstance(cell, str):
        return "" if cell.strip() in MISSING else cell.strip()
    return "" if cell is None else str(cell) if type(cell) is int else as_text(pl.Series([cell]))[0] or ""
