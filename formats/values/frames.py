"""pandas data as polars data, with every cell meaning what it meant."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from .cells import LISTS, spell

_UNTYPED = (TypeError, ValueError, OverflowError, NotImplementedError, pl.exceptions.PolarsError)


def is_pandas(data: Any) -> bool:
    """Without importing pandas, which is optional and slow to load."""
    return hasattr(data, "iloc")


def series_of_objects(name: str, cells: Iterable[Any]) -> pl.Series:
    """Python objects as one column. If they share no type that Arrow has, they are spelled as text."""
    import pyarrow as pa  # type: ignore[import-untyped,unused-ignore]

    cells = [sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell for cell in cells]
    kinds = {list if isinstance(cell, LISTS) else type(cell) for cell in cells} - {type(None)}
    if len(kinds) == 1:
        with suppress(*_UNTYPED):
            if not isinstance((array := pa.array(cells)).type, pa.BaseExtensionType):
                return pl.Series(name, array)
    if kinds == {list}:
        lists = [None if cell is None else [spell(item) or None for item in cell] for cell in cells]
        return pl.Series(name, lists, pl.List(pl.String))
    return pl.Series(name, [None if cell is None else spell(cell) for cell in cells], pl.String)


def series_from_pandas(column: Any, name: str = "") -> pl.Series:
    held = getattr(column.dtype, "categories", column).dtype
    if isinstance(column.dtype, np.dtype) and held.kind in "biuf":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    if not held.name.startswith(("object", "interval", "period")):
        with suppress(*_UNTYPED):
            return pl.Series(name, column)
    present = np.asarray(column.notna()).tolist()
    return series_of_objects(name, (cell if kept else None for cell, kept in zip(column, present, strict=True)))


def from_pandas(frame: Any) -> pl.DataFrame:
    """Columns are named by their text, and the index is left out."""
    if repeated := [name for name, count in Counter(map(str, frame.columns)).items() if count > 1]:
        raise DriftmillError(f"the table has several columns named {repeated[0]!r}")
    columns = [series_from_pandas(column, str(name)) for name, column in frame.items()]
    return pl.DataFrame(columns or None, height=len(frame))
