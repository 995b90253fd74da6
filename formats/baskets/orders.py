"""Baskets from a shop's export, which has a row for each order and item."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from ..values.cells import as_number, as_text
from .item_lists import Baskets, from_columns

Note = Callable[[str], None]
Respell = Callable[[pl.DataFrame], pl.DataFrame]


class OrderColumns(NamedTuple):
    basket: list[str]
    item: str
    quantity: str | None
    name: str | None  # of the product, where `item` holds its code


def texts(table: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    absent = pl.Series(dtype=pl.String).clear(table.height)  # A batch of JSON may lack a field.
    return pl.DataFrame([as_text(table.get_column(name, default=absent)).alias(name) for name in names])


def _commonest_names(counts: pl.DataFrame, labels: pl.Series) -> pl.Series:
    """A shop rewords its products, and writes remarks such as "damaged" in their place."""
    totals = counts.group_by("code", "name").sum().sort("len", "name", descending=[True, False])
    best = totals.unique("code", keep="first")
    return labels.replace_strict(best["code"], best["name"], default=None, return_dtype=pl.String)


def from_orders(tables: Iterable[pl.DataFrame], columns: OrderColumns, note: Note, respell: Respell) -> Baskets:
    """A row with a quantity of zero or less is a return or a cancellation, and so no purchase."""
    basket, item, quantity, name = columns
    parts, names, not_purchased = [], [], 0
    for table in tables:
        if quantity and quantity in table:
            bought = (as_number(respell(table.select(quantity)).to_series()) > 0).fill_null(True)
            table, not_purchased = table.filter(bought), not_purchased + int((~bought).sum())
        parts.append(texts(table, (*basket, item)))
        if name:
            named = texts(table, (item, name)).rename({item: "code", name: "name"})
            names.append(named.drop_nulls().group_by("code", "name").len())
    pairs = pl.concat(parts)
    known = pairs.drop_nulls(basket)
    if known.height < pairs.height:
        note(f"left out {pairs.height - known.height:,} rows with no {' or '.join(basket)}")
    baskets = from_columns([known.group_by(basket, maintain_order=True).agg(pl.exclude(basket))[item]])
    return replace(
        baskets,
        names=_commonest_names(pl.concat(names), baskets.labels) if names else None,
        not_purchased=not_purchased if quantity else None,
    )
