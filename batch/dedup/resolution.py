"""The entities found in a table, and the questions that can be asked of them."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ...formats.values.cells import as_text
from .blocking.kcg_snm import DEFAULT_THRESHOLD, SCORE_PER_SIMILARITY
from .linking.stacked import Unstacked
from .matcher import Matcher
from .scoring.compare import LEVELS
from .scoring.odds import CERTAIN
from .steward.merging import merge_rows
from .steward.previous import kept_ids
from .steward.sheet import PairAnswers, review_sheet
from .steward.showing import evidence_of, shown_entity, telling_first
from .steward.ties import ScoredPairs, Ties, chances, pair_keys, ruled_pairs

ENTITY_ID, CONFIDENCE = "entity_id", "confidence"


def _pairs_within(*labels: pl.Series) -> int:
    sizes = pl.DataFrame({str(at): label for at, label in enumerate(labels)}).group_by(pl.all()).len()["len"]
    return int((sizes.cast(pl.Int64) * (sizes - 1)).sum()) // 2


def pairwise_scores(found: pl.Series, truth: pl.Series) -> dict[str, float]:
    """Precision, recall and F1 over pairs of rows. Rows whose truth is blank are left out."""
    truth = as_text(truth)
    found, truth = found.filter(truth.is_not_null()), truth.drop_nulls()
    both, claimed, true = _pairs_within(found, truth), _pairs_within(found), _pairs_within(truth)
    return {
        "precision": both / claimed if claimed else 1.0,
        "recall": both / true if true else 1.0,
        "f1": 2 * both / (claimed + true) if claimed + true else 1.0,
    }


def size_counts(sizes: Array) -> list[dict[str, int]]:
    """How many entities have each size."""
    counts = np.bincount(sizes)
    return [{"size": size, "entities": int(counts[size])} for size in np.flatnonzero(counts).tolist() if size]


class Resolution:
    """`entity_ids` has each row's entity, numbered from 1 in order of first appearance."""

    def __init__(
        self,
        table: pl.DataFrame,
        read: Unstacked,
        entity: Array,
        matcher: Matcher,
        candidates: ScoredPairs | None,
        answers: PairAnswers,
    ) -> None:
        """`candidates` are None for the methods that learn nothing."""
        self.table, self.answers, self._matcher, self._candidates = table, answers, matcher, candidates
        #: Of a table stacked from several files: the columns that were read as one, and those that could not be.
        self.joined_columns, self.unpaired_columns = read.joined, read.unpaired
        self._joined_cells = {name: read.text[name] for name in read.joined}
        self._learned = candidates is not None
        first = np.zeros(len(entity), np.int64)
        first[entity[::-1]] = np.arange(len(entity))[::-1]  # The last write, which is the first row's, stays.
        self._first_rows = first[entity]
        ids = np.cumsum(self._first_rows == np.arange(len(entity)))[self._first_rows]
        self.entity_ids = pl.Series(ENTITY_ID, ids, pl.Int64)
        self.sizes = np.bincount(ids)[1:]

    def keep_ids(self, previous: pl.DataFrame, id_column: str = ENTITY_ID) -> dict[str, int]:
        """Take over the ids of an earlier output, and count those that were kept, are new and were retired."""
        matched_on = [part for name in self._matcher.columns for part in self.joined_columns.get(name, [name])]
        entities = self.entity_ids.rank("dense").cast(pl.Int64).to_numpy()
        ids, counts = kept_ids(self.table, entities, previous, id_column, matched_on)
        self.entity_ids = pl.Series(ENTITY_ID, ids, pl.Int64)
        return counts

    def columns(self) -> list[dict[str, Any]]:
        """The columns that were matched on, with what was inferred and learned of each."""
        return self._matcher.described(self._learned)

    def set_aside(self) -> dict[str, str]:
        """The columns that were no evidence, and why."""
        matcher, reasons = self._matcher, dict(self._matcher.plan.set_aside)
        used = {part for field in matcher.fields for part in self.joined_columns.get(field.name, [field.name])}
        for name in self.table.columns:
            if name not in used:
                reasons.setdefault(name, "only for a rule" if name in matcher.options.ruled_on() else "ignored")
        return {name: reasons[name] for name in self.table.columns if name in reasons}

    def scores(self, truth: pl.Series) -> dict[str, float]:
        return pairwise_scores(self.entity_ids, truth)

    def merged(self, id_column: str = ENTITY_ID) -> pl.DataFrame:
        """One row an entity, with its number of `records`."""
        return merge_rows(self.table, self.entity_ids.alias(id_column))

    @cached_property
    def _ties(self) -> Ties:
        scored = self._candidates or ScoredPairs(self.answers.pairs, np.zeros(0, np.float32))
        return Ties(self._matcher, scored, self._first_rows)

    def confidence(self) -> pl.Series:
        """For each row, the probability that it belongs to its entity or, if it stands alone, that it has no match."""
        return pl.Series(CONFIDENCE, self._ties.confidence().round(4))

    def explain(self, first: int, second: int) -> dict[str, Any]:
        """The evidence by field for any two rows, counted from 0. `bits` above 0 speak for a match."""
        for row in (first, second):
            if not 0 <= row < self.table.height:
                raise DriftmillError(f"there is no row {row}; the rows are 0 to {self.table.height - 1}")
        matcher, pair = self._matcher, np.array([[first, second]], np.int32)
        (levels,), (bits,) = matcher.evidence(pair)
        fields: dict[str, dict[str, Any]] = {}
        for at, field in enumerate(matcher.fields):
            cells = self._joined_cells.get(field.name, self.table[field.name]).gather([first, second])
            fields[field.label] = {"values": as_text(cells).to_list(), "level": LEVELS[levels[at]]}
            fields[field.label] |= {"bits": round(float(bits[at]), 1)} if self._learned else {}
        scores = matcher.score(pair)
        if self._candidates:  # Answers may have corrected these.
            scores = np.append(self._candidates.bits[pair_keys(self._candidates.pairs) == pair_keys(pair)], scores)
        verdict: dict[str, Any] = {"same_entity": self.entity_ids[first] == self.entity_ids[second]}
        return verdict | self._likeness(scores[0]) | {"fields": fields}

    def _likeness(self, bits: Any) -> dict[str, float]:
        if self._learned:
            return {"probability": float(chances(bits))}
        threshold = self._matcher.options.threshold or DEFAULT_THRESHOLD
        return {"similarity": threshold + float(bits - self._matcher.threshold_bits) / SCORE_PER_SIMILARITY}

    def review(self, count: int = 200) -> pl.DataFrame:
        """The pairs most worth a look, merged or not. Fill in `match`, and give the table back as `labels`."""
        pairs, bits = self._ties.worth_a_look(count)
        pairs = np.sort(pairs, axis=1)
        evidence = [
            "; ".join("{column} {level} {bits:+}".format_map(field) for field in fields)
            for fields in evidence_of(self._matcher, pairs)
        ]
        verdicts = {
            "probability": chances(bits).round(3),
            "merged": pl.Series(np.where(np.equal(*self._first_rows[pairs].T), "yes", "no"), dtype=pl.String),
            "evidence": pl.Series(evidence, dtype=pl.String),
        }
        order = [(side, name) for name in telling_first(self._matcher, pairs, self.table.columns) for side in range(2)]
        return review_sheet([self.table] * 2, pairs, verdicts, order)

    def figures(self, count: int, most_records: int = 50) -> dict[str, Any]:
        """For a report: the `count` entities with the weakest links, and up to `most_records` records of each."""
        weakest = self._ties.weakest()
        pairs, bits = weakest.where(np.arange(min(count, len(weakest.bits))))
        names = telling_first(self._matcher, pairs, self.table.columns)
        rules = [("answered yes", self.answers.pairs[self.answers.same]), *ruled_pairs(self._matcher)]
        keyed, merges = [(name, pair_keys(ruled)) for name, ruled in rules], []
        for pair, score, fields in zip(np.sort(pairs), bits, evidence_of(self._matcher, pairs), strict=True):
            members = np.flatnonzero(self._first_rows == self._first_rows[pair[0]]).tolist()
            rows = sorted(list(dict.fromkeys([*pair.tolist(), *members[:most_records]]))[:most_records])
            records = pl.DataFrame([as_text(self.table[name].gather(rows)) for name in names]).to_dicts()
            rule = next((name for name, keys in keyed if score >= CERTAIN and pair_keys(pair[None]) in keys), None)
            link = {"record_ids": pair.tolist(), "evidence": fields} | (
                {"rule": rule} if rule else self._likeness(score)
            )
            merges.append(
                shown_entity(self.entity_ids[rows[0]], len(members), dict(zip(rows, records, strict=True)), link)
            )
        listed = {"merges": merges, "merges_total": len(weakest.bits), "merge_columns": names}
        return {"columns": self.columns(), "entity_sizes": size_counts(self.sizes)} | listed
