"""From baskets and a query to tables: which search runs on which baskets, and what is read off its trie."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ...formats.baskets.item_lists import Baskets, ItemLists, concatenate
from .limits import MAX_ROWS, TooLarge, check_memory
from .privacy import Randomised
from .query import UNLIMITED, ItemsetQuery, Query, Required, RuleQuery, as_list
from .results.from_trie import FoundRules, Itemsets, RuleShape, Shape, itemsets_below, rules_below
from .results.negative import FORMS, NegativeRules, Thresholds
from .results.result import Part, Result
from .results.tables import Tables
from .search import trie
from .search.apriori import EXACT, mine_levels
from .search.bitmaps import item_counts, transpose
from .search.cepnr import mine_signed
from .search.counting import Exact, count
from .search.eclat import mine
from .search.eclat_families import CLOSED, FREQUENT, MAXIMAL, Goal
from .search.trie import Lattice
from .workers import Workers, head_ranges

_ROWS_PER_PART = 50_000  # Below that, a part costs more to set up than a thread saves.
_BYTES_PER_PLAIN_NODE = 64


def _matches(labels: pl.Series, wanted: str | int) -> Array:
    """The items that `wanted` names: exactly, or else whatever the letter case and with * for any text."""
    names, name = labels.cast(pl.String), str(wanted).strip()
    found = names == name
    if not found.any():
        found = names.str.contains("(?is)^" + ".*".join(map(pl.escape_regex, re.split(r"\*+", name))) + "$")
    return found.to_numpy()


def _alphabetical(labels: pl.Series, items: Array) -> Array:
    """`items` in the order of their labels. For the usual few, polars' threads would cost more than the sorting."""
    if labels.dtype.is_integer():
        return items.take(labels.to_numpy().take(items).argsort())
    names = labels[items].to_list()
    return items.take(sorted(range(len(names)), key=names.__getitem__))


def check_required(labels: pl.Series, query: Query) -> None:
    """Refuse a required item that no basket has, which is mostly a misspelling."""
    for wanted in query.required:
        if not _matches(labels, str(wanted).removeprefix("not " if query.method == "cepnr" else "")).any():
            similar = difflib.get_close_matches(str(wanted), labels.cast(pl.String).head(50_000).to_list(), 5, 0.4)
            raise DriftmillError(f"no item is {wanted!r}" + (f"; similar are {', '.join(similar)}" if similar else ""))


class Ranks:
    """How to read tables off a trie in which rank r is called `labels[items[r]]`."""

    def __init__(self, labels: pl.Series, items: Array, baskets: int, workers: Workers) -> None:
        self._labels, self._items, self._workers = labels, items, workers
        self.tables = Tables(labels, items, baskets)

    def shape(self, required: Required, max_length: int | None, min_length: int = 1) -> Shape:
        masks = [_matches(self._labels[self._items], wanted) for wanted in as_list(required)]
        matrix = np.array(masks, bool).reshape(len(masks), len(self._items))
        return Shape(int(min_length), int(max_length or UNLIMITED), matrix)

    def rule_shape(self, query: RuleQuery) -> RuleShape:
        antecedent = self.shape(query.antecedent, min(query.max_antecedent or UNLIMITED, query.longest - 1))
        consequent = self.shape(query.consequent, min(query.max_consequent, query.longest - 1))
        return RuleShape(antecedent, consequent, query.longest, float(query.min_confidence or 0))

    def heads(self, lattice: Lattice, rows: int) -> list[range]:
        """Runs of head items for the threads, given about how many rows will come of them."""
        parts = min(Workers(self._workers.threads).tasks, rows // _ROWS_PER_PART + 1)
        nodes = lattice.heads
        runs = head_ranges(lattice.trie["count"][nodes.start : nodes.stop].clip(1), parts)
        return [nodes[run.start : run.stop] for run in runs]

    def itemsets(self, parts: list[Lattice], shape: Shape) -> list[Part]:
        if sum(part.itemsets for part in parts) < _ROWS_PER_PART:
            parts = [trie.join(parts)]
        tables = self.tables
        walks = (itemsets_below(part.heads, part, tables.spelling, shape, tables.pages) for part in parts)
        return [map(tables.itemsets, walk) for walk in walks]

    def rules(self, lattice: Lattice, query: RuleQuery) -> list[Part]:
        tables, shape, form = self.tables, self.rule_shape(query), FORMS[0] if query.negative else None
        return [
            (tables.rules(found, form) for found in rules_below(heads, lattice, tables.spelling, shape, tables.pages))
            for heads in self.heads(lattice, 2 * lattice.itemsets)
        ]

    def ranked(self, lattice: Lattice, shape: Shape, heads: range | None = None) -> Iterator[Itemsets]:
        """Itemsets that still hold ranks."""
        ranks = np.arange(len(self._items), dtype=np.int32)
        return itemsets_below(heads or lattice.heads, lattice, ranks, shape, self.tables.pages)


class _Exact:
    """Frequent itemsets, and positive and negative rules, of plain baskets."""

    def __init__(self, baskets: Baskets, query: Query, workers: Workers, max_itemsets: int) -> None:
        self.lists, self.workers, self.method = baskets.lists, workers, query.method
        self.goal = Goal(FREQUENT, query.threshold(len(baskets)), UNLIMITED, max_itemsets)
        self.counts = item_counts(baskets.lists, len(baskets.labels), workers)
        self.order = self.ordered(np.flatnonzero(self.counts >= self.goal.min_count), baskets.labels)
        self.groups = self.order if baskets.columns is None else baskets.columns[self.order]
        self.ranks = Ranks(*self.named(baskets.labels), len(baskets), workers)

    def ordered(self, frequent: Array, labels: pl.Series) -> Array:
        """Rarest first, and else by name, so that the order of the baskets does not matter."""
        by_name = _alphabetical(labels, frequent)
        return by_name.take(np.argsort(self.counts[by_name], kind="stable"))

    def named(self, labels: pl.Series) -> tuple[pl.Series, Array]:
        """Labels, and which of them each rank has."""
        return labels, self.order

    def search(self, required: Array, max_length: int, kind: int = FREQUENT) -> list[Lattice]:
        """Mine only the baskets that meet the requirements. Counts are exact for the itemsets that meet them."""
        lists, counts, goal = self.lists, self.counts, self.goal._replace(kind=kind, max_length=max_length)
        for ranks in required:
            wanted = np.zeros(len(counts), bool)
            wanted[self.order[ranks]] = True
            lists = lists.where(lists.holding(wanted))
            counts = item_counts(lists, len(counts))
        if self.method == "apriori":
            return [mine_levels(Exact(lists, len(counts)), self.order, goal, EXACT, self.workers)[0]]
        return mine(lists, counts, self.order, goal, self.workers)

    def itemsets(self, query: ItemsetQuery) -> list[Part]:
        shape = self.ranks.shape(query.contains, query.max_length, query.min_length)
        kind = CLOSED if query.closed else MAXIMAL if query.maximal else FREQUENT
        return self.ranks.itemsets(self.search(shape.required, shape.max_length, kind), shape)

    def rules(self, query: RuleQuery) -> list[Part]:
        shape = self.ranks.rule_shape(query)
        required = np.concatenate((shape.antecedent.required, shape.consequent.required))
        lattice = trie.join(self.search(required, shape.max_length))
        if len(required):  # One side of a rule may not meet them all, so it is counted again in all baskets.
            check_memory(lattice.itemsets * _BYTES_PER_PLAIN_NODE, "the itemsets of the rules")
            plain = trie.as_plain(lattice, shape.max_length)
            plain["count"] = count(plain, self.order, Exact(self.lists, len(self.counts)), self.workers)
            lattice = Lattice(plain, lattice.itemsets)
        return self.ranks.rules(lattice, query) + (self._negative(shape) if query.negative else [])

    def _negative(self, shape: RuleShape) -> list[Part]:
        sides = (shape.antecedent, shape.consequent)
        xs, ys = (trie.join(self.search(side.required, side.max_length)) for side in sides)
        check_memory(ys.itemsets * _BYTES_PER_PLAIN_NODE, "the consequents")
        found = list(self.ranks.ranked(ys, shape.consequent))
        consequents = Itemsets(concatenate([y.lists for y in found]), np.concatenate([y.counts for y in found]))
        thresholds = Thresholds(self.goal.min_count, shape.min_confidence, shape.max_length)
        bitmaps = transpose(self.lists, len(self.counts), self.order)
        pair, tables = NegativeRules(consequents, bitmaps, self.groups, self.lists.size, thresholds), self.ranks.tables

        def part(heads: range) -> Part:
            for antecedents in self.ranks.ranked(xs, shape.antecedent, heads):
                for form, (x, y, counts) in pair(antecedents):
                    yield tables.rules(FoundRules(tables.spell(x), tables.spell(y), counts), form)

        return list(map(part, self.ranks.heads(xs, xs.itemsets * consequents.lists.size)))


class _Signed(_Exact):
    """The signed itemsets of MR-CEPNR. As a rule, one says that its last item follows from the others."""

    def ordered(self, frequent: Array, labels: pl.Series) -> Array:
        names = labels[frequent]
        numbers = names.cast(pl.Int64, strict=False)
        return frequent.take((names if numbers.has_nulls() else numbers).arg_sort().to_numpy())

    def named(self, labels: pl.Series) -> tuple[pl.Series, Array]:
        names = pl.Series([sign + str(label) for label in labels[self.order] for sign in ("", "not ")], dtype=pl.String)
        if not names.is_unique().all():
            raise DriftmillError(f"{names.filter(names.is_duplicated())[0]!r} is an item and a negation; rename it")
        return names, np.arange(len(names))

    def _signed(self, max_length: int, min_confidence: float | None) -> list[Lattice]:
        goal = self.goal._replace(max_length=max_length)
        return mine_signed(self.lists, self.counts, self.order, goal, float(min_confidence or 0), self.workers)

    def itemsets(self, query: ItemsetQuery) -> list[Part]:
        shape = self.ranks.shape(query.contains, query.max_length, query.min_length)
        return self.ranks.itemsets(self._signed(shape.max_length, query.min_confidence), shape)

    def rules(self, query: RuleQuery) -> list[Part]:
        lattice = trie.join(self._signed(query.longest, query.min_confidence))
        return [self._rules(lattice, self.ranks.rule_shape(query))]

    def _rules(self, lattice: Lattice, shape: RuleShape) -> Part:
        plain = trie.as_plain(lattice, UNLIMITED)
        counts, parents, tables = plain["count"], trie.parents(plain), self.ranks.tables
        singles = np.column_stack((self.counts[self.order], self.lists.size - self.counts[self.order])).ravel()
        for (offsets, items), nodes in self.ranks.ranked(_numbered(plain), self.ranks.shape((), None, min_length=2)):
            rows, last = np.arange(len(offsets)), offsets[1:] - 1
            xs, ys = ItemLists(offsets - rows, np.delete(items, last)), ItemLists(rows, items[last])
            x, y = Itemsets(xs, counts[parents[nodes]]), Itemsets(ys, singles[ys.items].astype(np.int32))
            met = [xs.holding(ranks) for ranks in shape.antecedent.required]
            met += [ys.holding(ranks) for ranks in shape.consequent.required]
            table = tables.rules(FoundRules(tables.spell(x), tables.spell(y), counts[nodes]))
            yield table.filter(pl.col("confidence") >= shape.min_confidence, *met)


class _Estimated:
    """Itemsets and rules of randomised baskets, with the standard error of each count."""

    def __init__(self, baskets: Randomised, query: Query, workers: Workers, max_itemsets: int) -> None:
        if query.method == "cepnr" or any(getattr(query, name, False) for name in ("closed", "maximal", "negative")):
            raise DriftmillError("randomised baskets give frequent itemsets and positive rules only")
        self.baskets, self.workers = baskets, workers
        self.goal = Goal(FREQUENT, query.threshold(len(baskets)), UNLIMITED, max_itemsets)
        self.ranks = Ranks(baskets.labels, np.arange(len(baskets.labels)), len(baskets), workers)

    def _search(self, max_length: int) -> tuple[Array, Array]:
        goal, order = self.goal._replace(max_length=max_length), np.arange(len(self.baskets.labels))
        lattice, errors = mine_levels(self.baskets, order, goal, self.baskets.noise, self.workers)
        return lattice.trie, errors

    def _itemsets(self, plain: Array, errors: Array, shape: Shape) -> Part:
        for found in self.ranks.ranked(_numbered(plain), shape):
            table = self.ranks.tables.itemsets(
                self.ranks.tables.spell(Itemsets(found.lists, plain["count"][found.counts]))
            )
            yield table.with_columns(count_error=errors[found.counts])

    def itemsets(self, query: ItemsetQuery) -> list[Part]:
        shape = self.ranks.shape(query.contains, query.max_length, query.min_length)
        return [self._itemsets(*self._search(shape.max_length), shape)]

    def rules(self, query: RuleQuery) -> list[Part]:
        plain, errors = self._search(query.longest)
        itemsets = pl.concat(self._itemsets(plain, errors, self.ranks.shape((), None)))
        error_of = itemsets.select(pl.col("items").list.sort(), "count_error")
        union = pl.concat_list("antecedent", "consequent").list.sort().alias("items")
        # Noise can put an itemset's estimate above its antecedent's, but no rule is more than certain.
        conviction = pl.when(pl.col("confidence") < 1).then("conviction").otherwise(np.inf)
        possible = (pl.col("confidence").clip(upper_bound=1), conviction.alias("conviction"))
        return [
            (
                rules.with_columns(union, *possible).join(error_of, "items", maintain_order="left").drop("items")
                for rules in part
            )
            for part in self.ranks.rules(Lattice(plain, len(plain) - 1), query)
        ]


def _numbered(plain: Array) -> Lattice:
    """The trie with each node's number as its count, so that a walk tells which node an itemset is."""
    numbered = plain.copy()
    numbered["count"] = np.arange(len(plain))
    return Lattice(numbered, len(plain) - 1)


def _miner(baskets: Baskets | Randomised, query: Query, workers: Workers, max_itemsets: int) -> _Exact | _Estimated:
    if isinstance(baskets, Randomised):
        return _Estimated(baskets, query, workers, max_itemsets)
    return (_Signed if query.method == "cepnr" else _Exact)(baskets, query, workers, max_itemsets)


def _most_frequent(baskets: Baskets | Randomised, query: ItemsetQuery, workers: Workers, top: int) -> pl.DataFrame:
    """Bisect for a threshold that is low enough to give `top` itemsets, yet high enough to be cheap."""
    too_low, too_high = 0, len(baskets) + 1
    while True:
        settled = too_high - too_low <= 1
        threshold = max(too_low, 1) if settled else max(int((too_low * too_high) ** 0.5), too_high // 4, too_low + 1)
        probe = replace(query, min_count=threshold)
        try:
            found = find_itemsets(baskets, probe, workers, MAX_ROWS if settled else 20 * top + 100_000).table()
        except TooLarge:
            if settled:
                raise
            too_low = threshold
            continue
        if found.height >= top or settled or threshold == 1:
            return found
        too_high = threshold


def _names(baskets: Baskets | Randomised, query: Query) -> dict[str, str]:
    if isinstance(baskets, Randomised) or baskets.names is None:
        return {}
    signs = ("", "not ") if query.method == "cepnr" else ("",)
    named = zip(baskets.labels, baskets.names, strict=True)
    return {sign + code: sign + name for code, name in named if name for sign in signs}


def find_itemsets(
    baskets: Baskets | Randomised, query: ItemsetQuery, workers: Workers, max_itemsets: int = MAX_ROWS
) -> Result:
    if query.top and not query.has_threshold:
        codes = baskets if isinstance(baskets, Randomised) else replace(baskets, names=None)
        parts = [iter([_most_frequent(codes, query, workers, query.top)])]
    else:
        parts = _miner(baskets, query, workers, max_itemsets).itemsets(query)
    return Result(parts, query, workers, _names(baskets, query))


def find_rules(
    baskets: Baskets | Randomised, query: RuleQuery, workers: Workers, max_itemsets: int = MAX_ROWS
) -> Result:
    return Result(_miner(baskets, query, workers, max_itemsets).rules(query), query, workers, _names(baskets, query))
