"""Whatever users have, as baskets: a file, lists, a data frame or a sparse matrix, plain or randomised."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ...formats.baskets.item_lists import Baskets, ItemLists, check_size, offsets_of
from ...formats.baskets.layouts import Layout, from_tables
from ...formats.baskets.python_lists import from_lists
from ...formats.baskets.reader import is_lines, read_baskets, read_catalogue, read_verbatim
from ...formats.source import Source
from ...formats.values.cells import column_key
from ...formats.values.frames import from_pandas, is_pandas
from ...formats.values.numerals import PlainNumbers
from .privacy import Randomised, Randomiser, is_randomised, read_randomised
from .search.apriori import Noise


def _as_wanted(baskets: Baskets | Randomised, wanted: Layout) -> Baskets | Randomised:
    return baskets if wanted.match_case or isinstance(baskets, Randomised) else baskets.in_one_case()


def purchases(baskets: Baskets | Randomised) -> dict[str, int]:
    """For a summary: how many rows were no purchase, if the input has quantities."""
    return (
        {"not_purchased": rows} if isinstance(baskets, Baskets) and (rows := baskets.not_purchased) is not None else {}
    )


def read_file(source: Source, wanted: Layout) -> tuple[Baskets | Randomised, str]:
    """The baskets of a file, and the name of their layout."""
    found: tuple[Baskets | Randomised, str]
    # Whatever the options say, randomised baskets are never mined as if they were plain.
    header = source.head.partition("\n")[0].replace('"', "").split(source.delimiter) if source.kind == "text" else []
    if is_lines(source, wanted) and not is_randomised(header):
        found = read_baskets(source, wanted)
    else:
        batches = read_verbatim(source)
        first = next(batches)
        if is_randomised(first.columns):
            try:
                plain = PlainNumbers(source, lambda name: column_key(name) not in Noise._fields)
                return read_randomised(map(plain, chain([first], batches))), "randomised"
            except DriftmillError as error:
                raise source.error(str(error)) from error
        found = read_baskets(source, wanted, chain([first], batches))
    if not len(found[0]) and found[1] != "lines":
        raise source.error("there are no baskets under its header; if it has no header, use --header-line 0")
    if not len(found[0].labels):
        raise source.error(f"there are no {'items' if len(found[0]) else 'baskets'} in it")
    return _as_wanted(found[0], wanted), found[1]


def read_private(
    source: Source, wanted: Layout, catalogue: Source, item_epsilon: float, max_items: int | None = None
) -> tuple[Iterator[Randomised], dict[str, Any]]:
    """A file's baskets randomised, and a summary of what that promises."""
    randomiser = Randomiser(read_catalogue(catalogue), item_epsilon, max_items, wanted.match_case)
    baskets, layout = read_file(source, replace(wanted, match_case=True))
    summary = randomiser.summary(baskets)
    if dropped := summary["dropped_not_in_catalogue"]:
        source.note(f"{dropped:,} occurrences of items that are not in {catalogue.name} are left out")
    return randomiser.batches(baskets), {"layout": layout, **summary, **purchases(baskets)}


def _numbered(offsets: Array, items: Array, columns: int) -> Baskets:
    check_size(len(offsets) + len(items) + columns)
    lists = ItemLists(offsets.astype(np.int64, copy=False), items.astype(np.int32, copy=False))
    return Baskets(lists, pl.Series("item", np.arange(columns)))


def _from_sparse(matrix: Any) -> Baskets:
    rows = matrix.tocsr()
    if not rows.has_canonical_format or np.count_nonzero(rows.data) < len(rows.data):
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    # Kernels do not check their indices, and scipy does not when it builds a matrix.
    if rows.nnz and rows.indices.view(f"u{rows.indices.itemsize}").max() >= rows.shape[1]:
        raise DriftmillError("the sparse matrix has a column index outside its shape")
    return _numbered(rows.indptr, rows.indices, rows.shape[1])


def as_baskets(data: Any, wanted: Layout) -> Baskets | Randomised:
    """In a matrix of flags, sparse or not, an item is the number of its column."""
    return data if isinstance(data, Baskets | Randomised) else _as_wanted(_read(data, wanted), wanted)


def _read(data: Any, wanted: Layout) -> Baskets | Randomised:
    if hasattr(data, "tocsr"):
        return _from_sparse(data)
    if isinstance(data, np.ndarray) and data.ndim == 2:
        if data.dtype.kind in "biuf" and (data.dtype == bool or np.isin(data, (0, 1)).all()):
            return _numbered(offsets_of(np.count_nonzero(data, axis=1)), data.nonzero()[1], data.shape[1])
        return from_lists(data.tolist())
    if isinstance(data, pl.Series | pl.LazyFrame):
        data = data.rename("items").to_frame() if isinstance(data, pl.Series) else data.collect()
    elif is_pandas(data) and data.ndim == 2:
        data = from_pandas(data)
    elif hasattr(data, "column_names"):  # An Arrow table, whose iteration would give columns.
        data = pl.DataFrame(data)
    if isinstance(data, pl.DataFrame):
        if is_randomised(data.columns):
            return read_randomised([data])
        return from_tables([data], wanted, logging.getLogger("driftmill").info)[0]
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise DriftmillError(
            f"baskets are lists of items, a data frame or a sparse matrix, not a {type(data).__name__}"
        )
    return from_lists(data.values() if isinstance(data, Mapping) else data)
