"""Taking numpy, pandas and polars data, and answering in kind."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ...formats.messages.json_records import flat_table, flatten
from ...formats.values.cells import column_key
from .cells import text_of
from .schema import Rejected


def _is_pandas(data: Any) -> bool:
    return type(data).__module__.partition(".")[0] == "pandas"


def as_series(cells: Any, name: str = "") -> pl.Series:
    if isinstance(cells, pl.Series):
        return cells
    if _is_pandas(cells) and cells.ndim == 1:
        if not getattr(cells.dtype, "categories", cells).dtype.name.startswith(("interval", "period")):
            with suppress(TypeError, ValueError, pl.exceptions.PolarsError):  # Arrow cannot mix numbers and text.
                return pl.Series(name, cells)
        cells = cells.astype(object).where(cells.notna(), None)
    array = np.asarray(cells) if hasattr(cells, "shape") else np.array(list(cells), object)
    if array.ndim != 1:
        raise DriftmillError(f"expected one label for each row, not an array of shape {array.shape}")
    if array.dtype.kind == "O":
        return pl.Series(name, list(map(text_of, array)), pl.String)
    return pl.Series(name, array)


def as_frame(table: Any) -> pl.DataFrame:
    """The columns of an array are named 0, 1, ..., as the keys of `dict(enumerate(row))` are."""
    if _is_pandas(table):
        names = Counter(map(str, table.columns))
        if repeated := [name for name, count in names.items() if count > 1]:
            raise DriftmillError(f"the table has several columns named {repeated[0]!r}")
        return flat_table(
            pl.DataFrame([as_series(column, str(name)) for name, column in table.items()], height=len(table))
        )
    if has_names(table):
        return flat_table(table if isinstance(table, pl.DataFrame) else pl.DataFrame(table))
    array = np.asarray(table)
    if array.ndim != 2:
        raise DriftmillError(f"expected a data frame or an array of rows and columns, not {type(table).__name__}")
    return pl.DataFrame([as_series(column, str(name)) for name, column in enumerate(array.T)], height=len(array))


def has_names(table: Any) -> bool:
    return _is_pandas(table) or hasattr(table, "__arrow_c_stream__")


def frame_with(table: Any, columns: Sequence[str]) -> pl.DataFrame:
    """Refuses a table with none of the model's columns, for which every row would get the same answer."""
    frame = as_frame(table)
    if columns and frame.width and set(map(column_key, columns)).isdisjoint(map(column_key, frame.columns)):
        raise DriftmillError(f"the table has none of the columns that were learned, such as {columns[0]!r}")
    return frame


def as_row(event: Mapping[Any, Any]) -> Mapping[str, Any]:
    """With text for keys, and with the dotted names that nested objects have in files and messages."""
    row = {str(key): cell for key, cell in event.items()}
    return flatten(row) if dict in map(type, row.values()) else row


def refuse(rejected: Rejected) -> None:
    if rejected:
        row, reason = rejected[0]
        raise DriftmillError(f"row {row} (counting from 0): {reason}")


def likeliest(shares: Array) -> Array:
    """Each row's class index, or -1 if there is no class yet."""
    return shares.argmax(axis=1) if shares.shape[1] else np.full(len(shares), -1)


def class_series(name: str, indices: Array, classes: Sequence[Any]) -> pl.Series:
    """The classes at these indices, null for -1; as text if they are of several types."""
    if len(set(map(type, classes))) > 1:
        classes = list(map(text_of, classes))
    return pl.Series(name, [None, *classes], None if classes else pl.String)[(indices + 1).astype(np.uint32)]


def predictions_like(table: Any, indices: Array, classes: Sequence[Any]) -> Any:
    """The classes at these indices as a series of the table's library, or an array. -1 is None."""
    if isinstance(table, pl.DataFrame):
        return class_series("prediction", indices, classes)
    typed = len(set(map(type, classes))) == 1 and (indices >= 0).all()
    predictions = (np.array(classes) if typed else np.array([*classes, None], object))[indices]
    if _is_pandas(table):
        import pandas as pd

        return pd.Series(predictions, table.index, name="prediction")
    return predictions


def probabilities_like(table: Any, shares: Array, classes: Sequence[Any]) -> Any:
    """A frame of the table's library with a column for each class, or the array itself."""
    if isinstance(table, pl.DataFrame):
        return pl.DataFrame(dict(zip(map(str, classes), shares.T, strict=True)))
    if _is_pandas(table):
        import pandas as pd

        return pd.DataFrame(shares, table.index, list(classes))
    return shares
