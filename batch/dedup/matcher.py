"""The steps that files and the live index share: add rows, fit the model to them, score pairs, cluster."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...core.jit.kernels import Array
from .arrays import with_room
from .blocking.pairs import first_of_each_row, linked_pairs, sample
from .clustering.clusters import REMOVED, Clusters, join, no_clusters, with_apart, with_rows
from .clustering.constraints import MatchRules
from .fields.columns import NAMING_KINDS, Field, Kind, infer_fields, kind_of, of_kinds
from .fields.normalise import synonym_replacer
from .fields.placeholders import find_placeholders
from .fields.rarity import count_frequencies, weigh
from .fields.tokens import BLOCK_ROWS, Records
from .options import Options
from .scoring.compare import BLANK, CONTAINED, LEVELS, new_comparer, overlaps
from .scoring.context import describe
from .scoring.network import model_in_context, model_of_levels
from .scoring.odds import (
    CERTAIN,
    SURE_BITS,
    Judge,
    compare_pairs,
    evidence_of_pairs,
    note_neighbours,
    score_compared,
)
from .scoring.signs import NEIGHBOURS

NO_PAIRS = np.zeros((0, 2), np.int32)
_GUESSED_OVERLAP = 0.65
_DESCRIBED_PAIRS = 2000


class Plan(NamedTuple):
    """How to read the columns that are evidence, and those that only rules look at."""

    fields: list[Field]
    ruled: list[Field]
    set_aside: dict[str, str]  # The columns that are no evidence, and why.


def plan_for(table: pl.DataFrame, options: Options, keep_row_keys: bool = False) -> Plan:
    evidence, ruled = options.matched_on(table.columns), [name for name in options.ruled_on() if name in table.columns]
    placeholders = find_placeholders(table)
    table = table.with_columns(table[name].replace(list(cells), None) for name, cells in placeholders.items())

    def fields_of(names: list[str], keep_row_keys: bool) -> list[Field]:
        fields = infer_fields([table[name] for name in names], options.kinds, keep_row_keys)
        return [field._replace(placeholders=placeholders.get(field.name, ())) for field in fields]

    fields = fields_of(evidence, keep_row_keys)
    if not of_kinds(fields, *NAMING_KINDS, Kind.PLACE).any():  # Measurements and categories name nothing.
        fields = [field._replace(common=True) for field in fields]
    unused = [table[name] for name in evidence if all(field.name != name for field in fields)]
    set_aside = {column.name: "row key" if kind_of(column) else "empty" for column in unused}
    return Plan(fields, fields_of(ruled, True), set_aside)


class Matcher:
    """Tokenised rows under one choice of fields, and the model that fits them."""

    def __init__(self, plan: Plan, options: Options) -> None:
        self.plan, self.options = plan, options
        self.fields = fields = plan.fields
        replace_synonyms = synonym_replacer(options.synonyms)
        self.records = Records(fields, replace_synonyms)
        self.comparer = new_comparer(fields, options.weights)
        self.columns = list(dict.fromkeys([*(field.name for field in fields), *options.ruled_on()]))
        self.frequencies = count_frequencies(self.records, np.zeros(0, np.int32))
        self.rules = MatchRules(options, plan.ruled, replace_synonyms)
        self.model = model_of_levels(np.full((len(fields), len(LEVELS)), -SURE_BITS))  # Until it is fitted.
        self.threshold_bits = math.log2(options.threshold / (1 - options.threshold)) if options.threshold else 0.0
        self.neighbours = np.zeros(0, NEIGHBOURS)
        #: Set this to have pairs compared elsewhere.
        self.compare: Callable[[Judge, Array], Array] = compare_pairs
        self._matches = NO_PAIRS

    def judge(self) -> Judge:
        return Judge(self.records.rows, self.comparer, self.model)

    def _scored(self, pairs: Array, step: Callable[[Array, Array], Array]) -> Array:
        """Two rows of one source are no match under `one_per`, and so no rivals of the true matches either."""
        self.neighbours = with_room(self.neighbours, self.records.count)
        scores, allowed = np.full(len(pairs), -SURE_BITS, np.float32), self.rules.allows(pairs)
        pairs = pairs[allowed]
        scores[allowed] = step(pairs, self.compare(self.judge(), pairs))
        return scores

    def score(self, pairs: Array, arriving: bool = False) -> Array:
        """The odds in bits that each pair is a match.

        `arriving` pairs are the candidates of new rows, which from then on count as neighbours. Others leave no trace.
        """
        return self._scored(pairs, lambda some, seen: score_compared(self.model, self.neighbours, some, seen, arriving))

    def evidence(self, pairs: Array) -> tuple[Array, Array]:
        """By pair and field: the level, and the bits for a match or, if negative, against it."""
        return evidence_of_pairs(self.judge(), pairs)

    def described(self, learned: bool = True) -> list[dict[str, Any]]:
        """Each field's kind and placeholders, and how often the duplicates that were found agree in it."""
        levels, described = self.evidence(self._matches)[0], []
        for field, found in zip(self.fields, levels.T, strict=True):
            about: dict[str, Any] = {"column": field.label, "kind": field.kind.value}
            if learned:
                about["share_agreeing"] = float((found[found != BLANK] <= CONTAINED).mean()) if found.any() else None
            described.append(about | ({"placeholders": list(field.placeholders)} if field.placeholders else {}))
        return described

    def add(self, columns: Mapping[str, Sequence[str]], count: int) -> None:
        """Append rows, given as a list of cells for each of `self.columns`."""
        self.rules.add(columns, self.records.count, count)
        self.records.add([field.cells(columns) for field in self.fields], count)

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

    def count(self, entity: Array, repeats: Array | None = None) -> None:
        """Weigh every token by the number of these entities that hold it."""
        self.frequencies = count_frequencies(self.records, entity, repeats)
        weigh(self.records.rows, 0, self.records.count, self.frequencies, True)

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

    def survey(self, pairs: Array, present: Array) -> Array:
        """Weigh the words by a rough guess at the entities, and describe the table. `pairs` are the candidates."""
        pairs = pairs[self.rules.allows(pairs)]
        self.count(np.where(present, np.arange(len(present), dtype=np.int32), REMOVED))
        best, guess = first_of_each_row(pairs), self._start(present)
        self._force(guess, best[overlaps(self.records.rows, best, self.comparer) > _GUESSED_OVERLAP])
        self.count(self.entities(guess), self.frequencies.repeats)
        return describe(self.fields, self.records.rows, self.comparer, pairs, present, bool(self.options.one_per))

    def fit(self, pairs: Array, present: Array | None = None) -> Array:
        """Fit the model afresh to the rows that are `present`, and give the odds of their candidate pairs."""
        if not self.fields:
            return np.full(len(pairs), -SURE_BITS, np.float32)
        context = self.survey(pairs, np.ones(self.records.count, bool) if present is None else present)
        keyed = "row key" in self.plan.set_aside.values()  # Then rows that read the same may still be two things.
        self.model = model_in_context(context, self.comparer.fields["weight"], merges_identical=not keyed)
        self.model.shift = -self.threshold_bits
        self.neighbours = np.zeros(self.records.count, NEIGHBOURS)

        def among_all(pairs: Array, compared: Array) -> Array:
            note_neighbours(self.neighbours, pairs, compared)
            return score_compared(self.model, self.neighbours, pairs, compared)

        scores = self._scored(pairs, among_all)
        self._matches = sample(pairs[scores > self.threshold_bits], _DESCRIBED_PAIRS)
        return scores

    def resolve(self, pairs: Array, present: Array | None = None) -> Array:
        """Fit the model, and give the entities."""
        return self.cluster(pairs, self.fit(pairs, present) - self.threshold_bits, present)
