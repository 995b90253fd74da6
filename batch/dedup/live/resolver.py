"""All that the live index derives from its records: their tokens, the model, and the clusters with their ids."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, zip_longest

import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from ..arrays import with_room
from ..blocking.candidates import TokenIndex
from ..blocking.pairs import linked_pairs
from ..clustering.clusters import REMOVED, best_first, with_rows
from ..fields.rarity import weigh
from ..matcher import Matcher
from ..scoring.odds import CERTAIN, Judge, compare_pairs, score_compared
from ..steward.ties import ScoredPairs, joined
from . import entity_ids
from .questions import Match, matches_of
from .record_log import NO_ROW, RecordLog

_MUST_MATCH_TRIES = 4
# A wrong merge lasts until someone splits it, and a missed one until a review. So a match needs better odds while few
# duplicates have been seen.
_FIRST_CAUTION_BITS, _DUPLICATES_TO_HALVE_CAUTION = 3.5, 400


class Resolver:
    """Follows a log of records under one plan. Its rows are the log's."""

    def __init__(
        self,
        log: RecordLog,
        matcher: Matcher,
        table: pl.DataFrame,
        ids: Array,
        compare: Callable[[Judge, Array], Array],
    ) -> None:
        """`table` and `ids` are those of the log's rows, which have no gaps. Call `learn` next."""
        self._log, self.matcher, self._needed_bits = log, matcher, matcher.threshold_bits
        matcher.compare = compare
        matcher.add_table(table, len(ids))
        self._index = TokenIndex(matcher.records)
        self._pairs = [self._index.new_pairs()]
        self._rows_by_key: dict[tuple[int, int], list[int]] = defaultdict(list)
        for rule, keys in enumerate(matcher.rules.of_rows(0, len(ids)).keys.T):
            for row in np.flatnonzero(keys).tolist():
                self._rows_by_key[rule, int(keys[row])].append(row)
        clusters = matcher.singletons()
        entity_ids.unite(clusters, linked_pairs(ids))
        counts = np.array([(len(ids), log.head.next_id, 0)], entity_ids.COUNTS)
        self.ledger = entity_ids.Ledger(
            clusters, ids.copy(), np.zeros(len(ids), bool), np.zeros(0, entity_ids.MERGE), counts
        )
        log.splits.touch_all()
        self._enforce_splits()

    def entities(self) -> Array:
        return self.matcher.entities(self.ledger.clusters)

    def ids_of(self, rows: list[int]) -> list[int]:
        ids: list[int] = self.ledger.ids[self.ledger.clusters.nodes["cluster"][rows]].tolist()
        return ids

    def save_renamed(self) -> None:
        rows = np.flatnonzero(self.ledger.renamed[: self.matcher.records.count])
        self.ledger.renamed[rows] = False
        self._log.touch(rows.tolist())

    def new_merges(self) -> list[tuple[int, int]]:
        """The merged and the surviving id of each merge since the last call."""
        counts = self.ledger.counts[0]
        merges: list[tuple[int, int]] = self.ledger.merges[: counts["merges"]].tolist()
        counts["merges"] = 0
        self._log.head.merges += len(merges)
        return merges

    def _read(self, columns: Mapping[str, Sequence[str]], count: int) -> tuple[int, int]:
        """Add rows to the matcher, and return their range."""
        matcher, first = self.matcher, self.matcher.records.count
        matcher.add(dict.fromkeys(matcher.columns, ("",) * count) | dict(columns), count)
        weigh(matcher.records.rows, first, first + count, matcher.frequencies, False)
        return first, first + count

    def _forced_pairs(self, keys: Array, first: int, arriving: bool) -> ScoredPairs:
        """Link each new row to the latest rows that a must-match rule ties it to."""
        pairs = []
        for at, rule in np.argwhere(keys).tolist():
            key, row = (rule, int(keys[at, rule])), first + at
            rows = self._rows_by_key[key] if arriving else self._rows_by_key.get(key, [])
            while rows and self._index.is_removed(rows[-1], row):
                rows.pop()
            pairs += [(row, other) for other in rows[-_MUST_MATCH_TRIES:]]
            if arriving:
                rows.append(row)
        return ScoredPairs(np.array(pairs, np.int32).reshape(-1, 2), np.full(len(pairs), CERTAIN, np.float32))

    def apply(self, listed: list[tuple[int, int, int]], arrived: list[Sequence[str]]) -> Array:
        """Carry over changes to the log, each as an `entity_ids.CHANGE`, and return the entity id of each."""
        matcher, old, changes = self.matcher, self.ledger, np.array(listed, entity_ids.CHANGE)
        cells = dict(zip(self._log.head.columns, zip_longest(*arrived, fillvalue=""), strict=False))
        first, last = self._read(cells, len(arrived))
        marks, sources, keys = matcher.rules.of_rows(first, last)
        removals = changes["removed"] != NO_ROW
        # A replaced record is gone for the search that its successor makes, and any other after the last arrival's.
        next_row = np.maximum.accumulate(np.maximum(changes["row"], first - 1)) + (changes["row"] == NO_ROW)
        self._index.remove(changes["removed"][removals], next_row[removals])
        pairs = self._index.new_pairs()
        self._pairs.append(pairs)
        found = ScoredPairs(pairs, matcher.score(pairs, arriving=True) - self._needed_bits)
        pairs, scores = best_first(*joined(found, self._forced_pairs(keys, first, arriving=True)))
        by_row = np.argsort(pairs[:, 0], kind="stable")
        self.ledger = old._replace(
            clusters=with_rows(old.clusters, first, marks, sources),
            ids=with_room(old.ids, last),
            renamed=with_room(old.renamed, last),
            merges=with_room(old.merges, len(pairs)),
        )
        self._enforce_splits()
        entity_ids.apply(self.ledger, matcher.judge(), changes, pairs[by_row], scores[by_row])
        self._log.head.next_id = int(old.counts[0]["next_id"])
        ids: Array = changes["entity_id"]
        return ids

    def look_up(self, columns: Mapping[str, Sequence[str]], count: int) -> list[list[Match]]:
        """Score each record as if it alone arrived next."""
        matcher = self.matcher
        with matcher.records.on_trial(), matcher.rules.on_trial():
            first, last = self._read(columns, count)
            pairs = self._index.look_up()
            pairs = pairs[matcher.rules.allows(pairs)]
            # Scoring makes two rows each other's neighbours, so each pair gets a copy of its stored row's.
            stored = with_room(matcher.neighbours, first)[pairs[:, 1]]
            neighbours = np.concatenate([np.zeros(count, stored.dtype), stored])
            copies = np.column_stack([pairs[:, 0] - first, count + np.arange(len(pairs))]).astype(np.int32)
            bits = score_compared(matcher.model, neighbours, copies, compare_pairs(matcher.judge(), pairs), True)
            forced = self._forced_pairs(matcher.rules.of_rows(first, last).keys, first, arriving=False)
            forced = forced.where(self.ledger.clusters.nodes["cluster"][forced.pairs[:, 1]] != REMOVED)
            return matches_of(self.ledger, matcher, first, joined(ScoredPairs(pairs, bits), forced))

    def split(self, moved: list[int], rest: list[int]) -> int:
        """Part the rows of one entity, and return the new id that the `moved` ones get."""
        ledger, log, (old_id,) = self.ledger, self._log, self.ids_of(rest[:1])
        new_id = log.head.next_id
        log.head.next_id = ledger.counts[0]["next_id"] = new_id + 1
        for row in (*moved, *rest):
            with_rows(ledger.clusters, row, *self.matcher.rules.of_rows(row, row + 1)[:2])
        for side, entity_id in ((moved, new_id), (rest, old_id)):
            entity_ids.unite(ledger.clusters, np.array(list(pairwise(side)), np.int32).reshape(-1, 2))
            ledger.ids[ledger.clusters.nodes["cluster"][side[0]]] = entity_id
        log.touch(moved)
        log.splits.add(new_id, *({str(log.keys[row]) for row in side} for side in (moved, rest)))
        self._enforce_splits()
        return new_id

    def _enforce_splits(self) -> None:
        if self._log.splits.stale:
            self.ledger = self.ledger._replace(
                clusters=self._log.splits.enforced(self.ledger.clusters, self._log.row_of)
            )

    def learn(self) -> ScoredPairs:
        """Fit the model again. Return the pairs of different entities that a file run would join."""
        matcher, entity, pairs = self.matcher, self.entities(), np.concatenate(self._pairs)
        pairs, present = pairs[(entity[pairs] != REMOVED).all(axis=1)], entity != REMOVED
        self._pairs = [pairs]
        scores = matcher.fit(pairs, present)
        afresh = matcher.cluster(pairs, scores - matcher.threshold_bits, present)
        duplicates = np.count_nonzero(present) - np.count_nonzero(np.bincount(afresh[present]))
        self._needed_bits = matcher.threshold_bits + _FIRST_CAUTION_BITS / (
            1 + duplicates / _DUPLICATES_TO_HALVE_CAUTION
        )
        missed = (afresh[pairs[:, 0]] == afresh[pairs[:, 1]]) & (entity[pairs[:, 0]] != entity[pairs[:, 1]])
        return ScoredPairs(pairs[missed], scores[missed] - self._needed_bits)

    def review(self) -> None:
        """Learn again, and merge the entities that the old model kept apart."""
        pairs, scores = best_first(*self.learn())
        self.ledger = self.ledger._replace(merges=with_room(self.ledger.merges, len(pairs)))
        self.ledger.clusters.refusals[:] = 0  # They were made under the old model.
        entity_ids.join(self.ledger, self.matcher.judge(), pairs, scores)
