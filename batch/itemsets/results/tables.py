"""Results as the tables users get: ranks become items again, and counts become measures."""

import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ....core.jit.kernels import Array, kernel
from ....formats.baskets.item_lists import ItemLists, list_series
from .from_trie import FoundRules, Itemsets
from .negative import FORMS
from .pages import Pages

_INTEGERS = [(dtype, range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)) for dtype in ("u1", "u2", "i4", "i8", "u8")]
_FORM = pl.Enum(FORMS)
_NAMED_SIDES = {"items": "names", "antecedent": "antecedent_names", "consequent": "consequent_names"}
_EVERY_COLUMN, _ITEM = pl.all(), pl.element()


class Measures(NamedTuple):
    support: Array
    confidence: Array
    lift: Array
    leverage: Array
    conviction: Array


@kernel
def _measure(both: Array, left: Array, right: Array, baskets: float, measures: Measures) -> None:
    """Each measure is one division of exact products, so that a rule right on a threshold passes it."""
    for i in range(len(both)):
        xy, x, y = float(both[i]), float(left[i]), float(right[i])
        measures.support[i] = xy / baskets
        measures.confidence[i] = xy / x
        measures.lift[i] = xy * baskets / (x * y)
        measures.leverage[i] = (xy * baskets - x * y) / (baskets * baskets)
        measures.conviction[i] = np.inf if xy == x else x * (baskets - y) / (baskets * (x - xy))


class Tables:
    """Builds tables about `baskets` baskets, in which rank r is called `labels[items[r]]`.

    Results can have hundreds of millions of items, so each is stored in as few bytes as will do: integers in the
    narrowest type that holds them, text as an Enum. `spelling[r]` is the number that stands for rank r.
    """

    def __init__(self, labels: pl.Series, items: Array, baskets: int) -> None:
        self.baskets, self.pages, self._as_enum = baskets, Pages(), None
        if labels.dtype.is_integer():
            values = labels.to_numpy().take(items)
        else:
            names = labels[items].to_list()
            places = {name: place for place, name in enumerate(sorted(names))}
            values = np.fromiter(map(places.__getitem__, names), np.int32, len(names))
            self._as_enum = _EVERY_COLUMN.list.eval(_ITEM.cat.to(pl.Enum(pl.Series(list(places), dtype=pl.String))))
        low, high = int(values.min(initial=0)), int(values.max(initial=0))
        self.spelling = values.astype(next(dtype for dtype, holds in _INTEGERS if low in holds and high in holds))

    def _table(self, lists: dict[str, ItemLists], numbers: dict[str, Array]) -> pl.DataFrame:
        table = pl.DataFrame([list_series(column).alias(name) for name, column in lists.items()])
        table = table if self._as_enum is None else table.select_seq(self._as_enum)
        return table.hstack([pl.Series(*column) for column in numbers.items()], in_place=True)

    def spell(self, ranked: Itemsets) -> Itemsets:
        return Itemsets(ItemLists(ranked.lists.offsets, self.spelling.take(ranked.lists.items)), ranked.counts)

    def itemsets(self, found: Itemsets) -> pl.DataFrame:
        support = np.divide(found.counts, max(self.baskets, 1), out=self.pages.empty(len(found.counts), float))
        return self._table({"items": found.lists}, {"count": found.counts, "support": support})

    def rules(self, found: FoundRules, form: str | None = None) -> pl.DataFrame:
        measures = Measures(*(self.pages.empty(len(found.counts), float) for _ in Measures._fields))
        _measure(found.counts, found.antecedents.counts, found.consequents.counts, float(self.baskets), measures)
        sides = {"antecedent": found.antecedents.lists, "consequent": found.consequents.lists}
        table = self._table(sides, {"count": found.counts, **measures._asdict()})
        return table if form is None else table.insert_column(2, pl.lit(form, _FORM).alias("form"))


def with_names(table: pl.DataFrame, names: dict[str, str]) -> pl.DataFrame:
    """The table with the products' names beside each list of their codes. A code with no name stands for itself."""
    for side, beside in _NAMED_SIDES.items():
        if names and side in table:
            spelled = table[side].list.eval(_ITEM.cast(pl.String).replace(names))
            table = table.clone().insert_column(table.get_column_index(side) + 1, spelled.alias(beside))
    return table


def for_display(rules: pl.DataFrame) -> list[dict[str, Any]]:
    """Rules as the pages show them, with a negated side spelled out. Infinite conviction is None, as in JSON."""
    rows = rules.to_dicts()
    for row in rows:
        for name, side in zip(("antecedent", "consequent"), row.pop("form", FORMS[0]).split(" => "), strict=True):
            items = list(map(str, row[name]))
            if products := row.pop(_NAMED_SIDES[name], None):
                pairs = zip(items, products, strict=True)
                items = [code if code == product else f"{product} ({code})" for code, product in pairs]
            if side.startswith("not"):
                items = [f"not {items[0]}" if len(items) == 1 else f"not all of ({', '.join(items)})"]
            row[name] = items
        if not math.isfinite(row["conviction"]):
            row["conviction"] = None
    return rows
