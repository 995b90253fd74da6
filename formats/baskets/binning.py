"""An ordinary table as baskets: each cell is the item `column=value`, and numbers are first put into ranges."""

from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from ...core.jit.kernels import Array
from ..values.cells import as_number, as_text
from .item_lists import Baskets, ItemLists, check_size, named

FEW_VALUES = 12  # Up to here numbers are codes, such as months or grades, and each is an item.
_CODE = r"^0\d+$"  # A leading zero marks a postcode or an id.


def _edges(numbers: Array, bins: int) -> list[float]:
    """Cuts near the quantiles, each with as few digits as moves no more than a tenth of a bin's rows."""
    ordered = np.sort(numbers)
    edges = set()
    for part in range(1, bins):
        exact = ordered[len(ordered) * part // bins]
        if exact == ordered[0]:  # Many rows share the least value, as with zeros. They get a range of their own.
            exact = ordered[min(np.searchsorted(ordered, exact, "right"), len(ordered) - 1)]
        rounded = np.array([float(f"{exact:.{digits}g}") for digits in range(1, 18)])
        moved = np.abs(np.searchsorted(ordered, rounded) - np.searchsorted(ordered, exact))
        edges.add(float(rounded[np.argmax((10 * bins * moved <= len(ordered)) & (rounded > ordered[0]))]))
    return sorted(edges)


def _range_names(column: str, edges: list[float]) -> list[str]:
    cuts = [np.format_float_positional(edge + 0.0, trim="-") for edge in edges]
    inner = [f"{column}={low}..{high}" for low, high in pairwise(cuts)]
    return [f"{column}<{cuts[0]}", *inner, f"{column}>={cuts[-1]}"]


def _items(column: pl.Series, bins: int | None) -> tuple[Array, pl.Series]:
    """A code for each cell, and the label of each code. Text among numbers, such as "broken", is its own item."""
    numbers, names = as_number(column), []
    numeric = numbers.is_finite().fill_null(False)
    is_measure = bins and numbers.filter(numeric).n_unique() > max(FEW_VALUES, bins)
    if is_measure and not column.dtype.is_numeric():
        text = as_text(column)
        is_measure = 2 * numeric.sum() > text.count() and not text.str.contains(_CODE).any()
    codes = np.zeros(len(column), np.int64)
    if bins and is_measure:
        edges = _edges(numbers.filter(numeric).to_numpy(), bins)
        codes, names = np.searchsorted(edges, numbers.to_numpy(), "right"), _range_names(column.name, edges)
    others = ~numeric.to_numpy() if names else np.ones(len(column), bool)
    text = as_text(column.filter(others)).fill_null("")
    codes[others] = len(names) + text.rank("dense").to_numpy() - 1
    values = column.name + "=" + text.unique().sort().replace("", None)
    return codes, pl.concat((pl.Series(names, dtype=pl.String), values))


def from_ordinary(table: pl.DataFrame, bins: int, categories: Collection[str]) -> Baskets:
    """Each column of numbers gives up to `bins` ranges of about equal count, unless it is one of `categories`."""
    check_size(table.height * (table.width + 1))
    items, labels, known = np.empty(table.shape, np.int32), [pl.Series(dtype=pl.String)], 0
    for position, column in enumerate(table):
        codes, names = _items(column, None if column.name in categories else bins)
        items[:, position] = known + codes
        labels.append(names)
        known += len(names)
    baskets = named(ItemLists(np.arange(table.height + 1) * table.width, items.ravel()), pl.concat(labels).to_list())
    columns = {name: position for position, names in enumerate(labels) for name in names}
    return replace(baskets, columns=np.array([columns.get(name, 0) for name in baskets.labels], np.int64))
