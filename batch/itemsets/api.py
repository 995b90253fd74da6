"""Frequent itemsets, association rules and randomised response, on data in memory."""

from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any

import polars as pl

from ...core.errors import DriftmillError
from ...formats.baskets.layouts import Layout
from .inputs import as_baskets
from .limits import memory_budget
from .plan import check_required, find_itemsets, find_rules
from .privacy import Randomiser, as_tables
from .query import ItemsetQuery, RuleQuery
from .workers import Workers

_LEAST_ROW_BYTES = 22
_LAYOUT_OPTIONS = {field.name for field in fields(Layout)}


def _take_layout(options: dict[str, Any]) -> Layout:
    return Layout(**{name: options.pop(name) for name in _LAYOUT_OPTIONS.intersection(options)})


def itemsets(
    baskets: Any, min_support: float | None = None, *, threads: int | None = None, **options: Any
) -> pl.DataFrame:
    """The frequent itemsets, as a table of `items`, `count` and `support`.

    `baskets` is lists of items, a polars or pandas frame, a scipy sparse matrix, or what `randomize` returned.
    Give `min_support` as a fraction, `min_count` or `top`. The other options are `closed`, `maximal`, `min_length`,
    `max_length`, `contains` and `method`, and those of `formats.baskets.layouts.Layout`.

    >>> itemsets([["tea", "milk"], ["tea", "milk", "jam"], ["tea"]], min_count=2, closed=True).rows()
    [(['milk', 'tea'], 2, 0.6666666666666666), (['tea'], 3, 1.0)]
    """
    layout = _take_layout(options)
    query, data = ItemsetQuery(min_support=min_support, **options), as_baskets(baskets, layout)
    check_required(data.labels, query)
    all_are_rows = not (query.top or query.required or query.min_length > 1)
    most = {"max_itemsets": memory_budget() // _LEAST_ROW_BYTES} if all_are_rows else {}
    return find_itemsets(data, query, Workers.local(threads), **most).table()


def rules(
    baskets: Any,
    min_support: float | None = None,
    min_confidence: float | None = None,
    *,
    threads: int | None = None,
    **options: Any,
) -> pl.DataFrame:
    """The rules, as a table of `antecedent`, `consequent`, `count`, `support`, `confidence`, `lift`, `leverage` and
    `conviction`. With `negative=True` the three negative forms are added, and a column `form`.

    Give `min_confidence`, and `min_support` or `min_count`. A consequent has one item, unless `max_consequent` allows
    more. The other options are `min_lift`, `max_length`, `max_antecedent`, `antecedent`, `consequent`, `prune`,
    `top`, `sort_by` and `method`, and those of `formats.baskets.layouts.Layout`.

    >>> found = rules([["tea", "milk"], ["tea", "milk", "jam"], ["tea"]], min_count=2, min_confidence=0.8)
    >>> found.select("antecedent", "consequent", "confidence").rows()
    [(['milk'], ['tea'], 1.0)]
    """
    layout = _take_layout(options)
    query = RuleQuery(min_support=min_support, min_confidence=min_confidence, **options)
    data = as_baskets(baskets, layout)
    check_required(data.labels, query)
    return find_rules(data, query, Workers.local(threads)).table()


def randomize(
    baskets: Any, items: Iterable[Any], item_epsilon: float, *, max_items: int | None = None, **layout: Any
) -> pl.DataFrame:
    """The baskets with each item of the public catalogue `items` flipped at random, as a table that `itemsets` and
    `rules` take and correct for.

    Epsilon for a whole basket is `item_epsilon` times the size of the catalogue or, with `max_items`, times twice that
    number. Randomise a basket once only: every further release of it adds as much again.
    """
    if isinstance(items, str):
        raise DriftmillError("items must be the catalogue's items, not one text or a path")
    wanted = Layout(**layout)
    randomiser = Randomiser(items, item_epsilon, max_items, wanted.match_case)
    return pl.concat(as_tables(randomiser.batches(as_baskets(baskets, replace(wanted, match_case=True)))))
