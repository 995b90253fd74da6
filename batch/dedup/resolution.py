"""The entities found in a table, and the questions that can be asked of them."""

from typing import Any

import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ...formats.values.cells import as_text
from .blocking.kcg_snm import DEFAULT_THRESHOLD, SCORE_PER_SIMILARITY
from .matcher import Matcher
from .scoring.compare import LEVELS, compare_pairs
from .scoring.odds import NEAR_RELATIVES, STRANGERS, probability, score_pairs

ENTITY_ID = "entity_id"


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

    def __init__(self, table: pl.DataFrame, entity: Array, matcher: Matcher, learned: bool) -> None:
        self.table, self._matcher, self._learned = table, matcher, learned
        first = np.zeros(len(entity), np.int64)
        first[entity[::-1]] = np.arange(len(entity))[::-1]  # The last write, which is the first row's, stays.
        self._first_rows = first[entity]
        ids = np.cumsum(self._first_rows == np.arange(len(entity)))[self._first_rows]
        self.entity_ids = pl.Series(ENTITY_ID, ids, pl.Int64)
        self.sizes = np.bincount(ids)[1:]

    def columns(self) -> list[dict[str, Any]]:
        """The columns that were matched on, with what was inferred and learned of each."""
        return self._matcher.described(self._learned)

    def scores(self, truth: pl.Series) -> dict[str, float]:
        return pairwise_scores(self.entity_ids, truth)

    def merged(self, id_column: str = ENTITY_ID) -> pl.DataFrame:
        """One row an entity. Each cell is its commonest value that is not blank; ties go to the first."""
        merged = pl.DataFrame({id_column: np.arange(1, len(self.sizes) + 1)})
        for column in self.table:
            cells = pl.DataFrame({"id": self.entity_ids, "text": as_text(column)}).with_row_index("row")
            votes = pl.when(pl.col("text").is_not_null()).then(pl.len().over("id", "text")).otherwise(0)
            chosen = cells.with_columns(votes=votes).sort("id", "votes", "row", descending=[False, True, False])
            merged = merged.with_columns(column.gather(chosen.unique("id", keep="first", maintain_order=True)["row"]))
        return merged

    def explain(self, first: int, second: int) -> dict[str, Any]:
        """The evidence by field for any two rows, counted from 0.

        `against_strangers` and `against_relatives` are in bits; above 0 they speak for a match.
        """
        for row in (first, second):
            if not 0 <= row < self.table.height:
                raise DriftmillError(f"there is no row {row}; the rows are 0 to {self.table.height - 1}")
        matcher, pair = self._matcher, np.array([[first, second]], np.int32)
        (levels,), (bits,) = compare_pairs(matcher.records.rows, pair, matcher.comparer)
        evidence = matcher.model.evidence[np.arange(len(levels)), levels]
        nearest = NEAR_RELATIVES + np.argmin((matcher.model.prior + evidence.sum(axis=0))[NEAR_RELATIVES:])
        fields: dict[str, dict[str, Any]] = {}
        for at, field in enumerate(matcher.fields):
            values = as_text(self.table[field.name].gather([first, second])).to_list()
            fields[field.label] = {"values": values, "level": LEVELS[levels[at]]}
            if self._learned:
                fields[field.label] |= {
                    "against_strangers": round(
                        float(evidence[at, STRANGERS] + matcher.model.weights[at] * bits[at]), 1
                    ),
                    "against_relatives": round(float(evidence[at, nearest]), 1),
                }
        verdict: dict[str, Any] = {"same_entity": self.entity_ids[first] == self.entity_ids[second]}
        return verdict | self._likeness(float(score_pairs(matcher.judge(), pair)[0])) | {"fields": fields}

    def _likeness(self, score: float) -> dict[str, float]:
        """A score, which is measured from the threshold, on the threshold's own scale."""
        threshold = self._matcher.options.threshold
        if not self._learned:
            return {"similarity": (threshold or DEFAULT_THRESHOLD) + score / SCORE_PER_SIMILARITY}
        return {"probability": probability(score + self._matcher.learner.threshold_bits)}

    def least_certain(self, count: int, shown_rows: int = 6) -> list[dict[str, Any]]:
        """The entities with a row that is least like their first row: those most worth a look."""
        rows = np.flatnonzero(self._first_rows != np.arange(self.table.height))
        scores = score_pairs(self._matcher.judge(), np.column_stack([rows, self._first_rows[rows]]).astype(np.int32))
        ids = self.entity_ids.to_numpy()
        order = np.argsort(scores, kind="stable")
        worst = order[np.sort(np.unique(ids[rows[order]], return_index=True)[1])[:count]]
        names, entities = dict.fromkeys(field.name for field in self._matcher.fields), []
        for row, score in zip(rows[worst].tolist(), scores[worst].tolist(), strict=True):
            first, *others = np.flatnonzero(ids == ids[row])[:shown_rows].tolist()
            shown = list(dict.fromkeys([first, row, *others]))[:shown_rows]
            records = pl.DataFrame([as_text(self.table[name].gather(shown)) for name in names]).to_dicts()
            about = {ENTITY_ID: int(ids[row]), "size": int(self.sizes[ids[row] - 1])}
            entities.append(about | self._likeness(score) | {"records": records})
        return entities
