"""Keeping the best of many results. Both filters may be run on each batch first, and then on what is left of all."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from ....core.jit.kernels import Array, allocating_kernel
from ....formats.baskets.item_lists import ItemLists, flatten


def best_first(table: pl.DataFrame, measure: str) -> pl.DataFrame:
    """Sort the items in each list, and the rows by `measure`. Ties go by count, then to the shorter, then by name."""
    sides = [name for name in ("items", "antecedent", "consequent") if name in table]
    falling = list(dict.fromkeys((measure, "count")))
    rising: list[pl.Expr | str] = [pl.col(sides[0]).list.len(), *sides, *(["form"] if "form" in table.columns else [])]
    # Sorting a side would part its codes from their names. A table has names only once it is in order.
    table = table.with_columns(pl.col(side).list.sort() for side in sides if f"{side}_names" not in table)
    return table.sort(*falling, *rising, descending=[True] * len(falling) + [False] * len(rising))


def top(tables: Iterable[pl.DataFrame], measure: str, rows: int) -> list[pl.DataFrame]:
    """The first `rows` rows of `best_first` as one table, or none if none came. The tables are never all held."""
    best: list[pl.DataFrame] = []
    for table in tables:
        contenders = pl.concat((*best, table))
        if contenders.height > rows:
            contenders = contenders.filter(pl.col(measure) >= pl.col(measure).top_k(rows).min())
        best = [best_first(contenders, measure).head(rows)]
    return best


@allocating_kernel
def _keep_improvements(
    antecedents: ItemLists, groups: Array, confidences: Array, shortest_first: Array, keep: Array
) -> None:
    """The kept antecedents of each group form a prefix tree, in which the subsets of the next one are sought."""
    children = {(-1, -1): -1}  # (node, item) -> node; the first entry only tells numba the types
    best = [-1.0] * (groups.max() + 1)  # for each node, the confidence of its rule; the groups are the roots
    pending = [(0, 0)]
    for rule in shortest_first:
        start, stop = antecedents.offsets[rule], antecedents.offsets[rule + 1]
        pending.clear()
        pending.append((groups[rule], start))
        while pending and keep[rule]:
            node, cell = pending.pop()
            for later in range(cell, stop):
                subset = children.get((node, antecedents.items[later]), -1)
                if subset >= 0:
                    keep[rule] &= best[subset] < confidences[rule]
                    pending.append((subset, later + 1))
        if keep[rule]:
            node = groups[rule]
            for item in antecedents.items[start:stop]:
                node = children.setdefault((node, item), len(best))
                if node == len(best):
                    best.append(-1.0)
            best[node] = confidences[rule]


def without_redundant(rules: pl.DataFrame) -> pl.DataFrame:
    """Drop a rule if another of its form and consequent has only part of its antecedent, and no less confidence."""
    if rules.height < 2:
        return rules
    offsets, items = flatten(rules["antecedent"])
    groups = rules.select(pl.struct(pl.col("^(form|consequent)$")).rank("dense")).to_series().to_numpy()
    keep = np.ones(rules.height, bool)
    antecedents = ItemLists(offsets, items.to_physical().to_numpy().astype(np.int64))
    order = np.argsort(np.diff(offsets), kind="stable")
    _keep_improvements(antecedents, groups.astype(np.int64), rules["confidence"].to_numpy().copy(), order, keep)
    return rules.filter(keep)
