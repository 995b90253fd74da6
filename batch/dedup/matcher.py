"""The steps that files and the live index share: add rows, learn a model, cluster."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...core.jit.kernels import Array
from .blocking.pairs import first_of_each_row, linked_pairs
from .clustering.clusters import REMOVED, Clusters, join, no_clusters, with_apart, with_rows
from .clustering.constraints import Rules
from .fields.columns import Field, infer_fields
from .fields.normalise import synonym_replacer
from .fields.rarity import count_frequencies, weigh
from .fields.roles import Roles, find_roles, plain_roles
from .fields.tokens import BLOCK_ROWS, Records
from .options import Options
from .scoring.compare import compare_pairs, new_comparer
from .scoring.em import Learner
from .scoring.odds import CERTAIN, STRANGERS, Judge, score_pairs

NO_PAIRS = np.zeros((0, 2), np.int32)
_ROUNDS = 2
_MANY_ROWS = 80_000  # From here on one round will do.


class Plan(NamedTuple):
    """How to read the columns that are evidence, and those that only rules look at."""

    fields: list[Field]
    ruled: list[Field]
    set_aside: dict[str, str]  # The columns that are no evidence, and why.


def plan_for(table: pl.DataFrame, options: Options, keep_row_keys: bool = False) -> Plan:
    evidence = [table[name] for name in options.matched_on(table.columns)]
    ruled = [table[name] for name in options.ruled_on() if name in table.columns]
    fields = infer_fields(evidence, options.kinds, keep_row_keys)
    unused = [column for column in evidence if all(field.name != column.name for field in fields)]
    set_aside = {column.name: "empty" if column.has_nulls() else "row key" for column in unused}
    return Plan(fields, infer_fields(ruled, options.kinds), set_aside)


class Matcher:
    """Tokenised rows under one choice of fields, and what has been learned from them."""

    def __init__(self, plan: Plan, options: Options) -> None:
        self.plan, self.options = plan, options
        self.fields = fields = plan.fields
        replace_synonyms = synonym_replacer(options.synonyms)
        self.records = Records(fields, replace_synonyms)
        self.comparer = new_comparer(fields)
        self.columns = list(dict.fromkeys([*(field.name for field in fields), *options.ruled_on()]))
        self._forget(plain_roles(fields))
        self.frequencies = count_frequencies(self.records, np.zeros(0, np.int32))
        self.rules = Rules(options, plan.ruled, replace_synonyms)

    def _forget(self, roles: Roles) -> None:
        self.learner = Learner(self.fields, roles, self.options.weights, self.options.threshold or 0.5)
        self.model = self.learner.model()

    def judge(self) -> Judge:
        return Judge(self.records.rows, self.comparer, self.model)

    @property
    def threshold_bits(self) -> float:
        return self.learner.threshold_bits

    def score(self, pairs: Array) -> Array:
        """The odds in bits that each pair is a match."""
        return score_pairs(self.judge(), pairs) + np.float32(self.threshold_bits)

    def evidence(self, pairs: Array) -> tuple[Array, Array]:
        """By pair and field: the level, and the bits for a match or, if negative, against it."""
        levels, bits = compare_pairs(self.records.rows, pairs, self.comparer)
        return levels, (self.model.evidence[np.arange(len(self.fields)), levels, STRANGERS] + bits).astype(np.float32)

    def described(self, learned: bool = True) -> list[dict[str, Any]]:
        """Each field's kind, and how often duplicates agree in it."""
        return [
            {"column": field.label, "kind": field.kind.value} | ({"share_agreeing": share} if learned else {})
            for field, share in zip(self.fields, self.learner.agreement().tolist(), strict=True)
        ]

    def add(self, columns: Mapping[str, Sequence[str]], count: int) -> None:
        """Append rows, given as a list of cells for each of `self.columns`."""
        self.rules.add(columns, self.records.count, count)
        self.records.add([columns[field.name] for field in self.fields], count)

    def add_table(self, table: pl.DataFrame, count: int) -> None:
        """Append `count` rows of text. A column that the table lacks is blank."""
        blanks = pl.Series(dtype=pl.String).clear(count)
        columns = {name: table.get_column(name, default=blanks) for name in self.columns}
        for first in range(0, count, BLOCK_ROWS):
            cells = {name: column.slice(first, BLOCK_ROWS).fill_null("").to_list() for name, column in columns.items()}
            self.add(cells, min(BLOCK_ROWS, count - first))
            if not first and count > BLOCK_ROWS:
                self.records.expect(count)

    def singletons(self) -> Clusters:
        marks, sources, _ = self.rules.of_rows(0, self.records.count)
        return with_rows(no_clusters(marks.shape[1]), 0, marks, sources)

    def count(self, entity: Array) -> None:
        """Weigh every token by the number of these entities that hold it."""
        self.frequencies = count_frequencies(self.records, entity)
        weigh(self.records.rows, 0, self.records.count, self.frequencies)

    def learn(self, pairs: Array, entity: Array) -> None:
        """Improve the weights and the model from a guess at the entities."""
        self.count(entity)
        self.learner.fit(self.records.rows, self.comparer, pairs, entity)
        self.model = self.learner.model()

    def _start(self, present: Array | None, together: Array = NO_PAIRS, apart: Array = NO_PAIRS) -> Clusters:
        """The rows that are `present`, joined only by must-match rules."""
        clusters = with_apart(self.singletons(), apart)
        if present is not None:
            clusters.nodes["cluster"][: len(present)][~present] = REMOVED
        self._force(clusters, together)
        marks, _, must_match = self.rules.of_rows(0, self.records.count)
        for keys in must_match.T:
            self._force(clusters, linked_pairs(keys if present is None else keys * present, *marks.T))
        return clusters

    def _force(self, clusters: Clusters, pairs: Array) -> None:
        join(clusters, self.judge(), pairs, np.full(len(pairs), CERTAIN, np.float32))

    def entities(self, clusters: Clusters) -> Array:
        """Each row's entity, as the number of one of its rows, or REMOVED."""
        return np.array(clusters.nodes["cluster"][: self.records.count])

    def cluster(
        self,
        pairs: Array,
        scores: Array,
        present: Array | None = None,
        together: Array = NO_PAIRS,
        apart: Array = NO_PAIRS,
    ) -> Array:
        """Join the pairs whose scores, which are measured from the threshold, are above 0. `apart` outranks all."""
        clusters = self._start(present, together, apart)
        join(clusters, self.judge(), pairs, scores)
        return self.entities(clusters)

    def guess(self, pairs: Array, clusters: Clusters) -> Array:
        """Forget what was learned, and join each row to its best candidate if the priors alone say that they match."""
        best, present = first_of_each_row(pairs), self.entities(clusters) != REMOVED
        self._forget(roles := find_roles(self.records, self.comparer, best, present))
        if roles.occasional.any():  # Candidates were ranked by all that they share, and much of that means nothing.
            best = first_of_each_row(pairs[np.lexsort((-score_pairs(self.judge(), pairs), pairs[:, 0]))])
            best = np.vstack([best, self.records.namesakes(present)])
        self._force(clusters, best[score_pairs(self.judge(), best) > 0])
        return self.entities(clusters)

    def resolve(self, pairs: Array, present: Array | None = None) -> Array:
        """Learn afresh, and give the entities.

        Rarity depends on the entities and the entities on rarity, so each is estimated from the other in turn.
        """
        clusters = self._start(present)
        self.count(self.entities(clusters))
        entity = self.guess(pairs, clusters)
        for _ in range(_ROUNDS if self.records.count < _MANY_ROWS else 1):
            self.learn(pairs, entity)
            entity = self.cluster(pairs, score_pairs(self.judge(), pairs), present)
        return entity
