"""Taking numpy, pandas and polars data, and answering in kind."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ...formats.messages.json_records import flat_table, flatten
from ...formats.values.cells import column_key, text_of
from ...formats.values.frames import from_pandas, is_pandas, series_from_pandas, series_of_objects
from .cells import label_of
from .target import LabelCells

_SIMPLE = (str, int, bool, float, date)
_TEXT = frozenset([str])


def label_text(label: Any) -> str | None:
    """A class is known by its text, so that must tell which labels are equal."""
    kind: Any = type(label)
    if kind not in _SIMPLE and label is not None:
        nameless = kind.__repr__ is object.__repr__ and kind.__str__ is object.__str__
        if not isinstance(label, Hashable) or (nameless and kind.__eq__ is not object.__eq__):
            raise DriftmillError(f"a {kind.__name__} cannot be a label; it must be hashable, and print its value")
    return text_of(label)


def as_series(cells: Any, name: str = "") -> pl.Series:
    """Labels, or anything else of which each row has one."""
    if isinstance(cells, pl.Series):
        return cells
    if is_pandas(cells) and cells.ndim == 1 and cells.dtype != object:
        return series_from_pandas(cells, name)
    if not hasattr(cells, "shape") and (hasattr(cells, "__arrow_c_array__") or hasattr(cells, "__arrow_c_stream__")):
        return pl.Series(name, cells)
    array = np.asarray(cells) if hasattr(cells, "shape") else np.fromiter(cells, object)
    if array.ndim != 1:
        raise DriftmillError(f"expected one label for each row, not an array of shape {array.shape}")
    return pl.Series(name, list(map(label_text, array)), pl.String) if array.dtype == object else pl.Series(name, array)


def as_frame(table: Any) -> pl.DataFrame:
    """The columns of an array are named 0, 1, ..., as the keys of `dict(enumerate(row))` are."""
    if is_pandas(table) and table.ndim == 2:
        return flat_table(from_pandas(table))
    if has_names(table):
        return flat_table(table if isinstance(table, pl.DataFrame) else pl.DataFrame(table))
    array = np.asarray(table.toarray() if hasattr(table, "toarray") else table)
    if array.ndim != 2:
        raise DriftmillError(f"expected a data frame or an array of rows and columns, not {type(table).__name__}")
    make = series_of_objects if array.dtype == object else pl.Series
    return pl.DataFrame([make(str(name), column) for name, column in enumerate(array.T)], height=len(array))


def has_names(table: Any) -> bool:
    return is_pandas(table) or hasattr(table, "__arrow_c_stream__")


def frame_with(table: Any, columns: Sequence[str]) -> pl.DataFrame:
    """Refuses a table with none of the model's columns, for which every row would get the same answer."""
    frame = as_frame(table)
    if not has_names(table) and frame.width < (
        learned := max((int(name) + 1 for name in columns if name.isdecimal()), default=0)
    ):
        raise DriftmillError(f"the array has {frame.width:,} columns, but {learned:,} were learned")
    if columns and frame.width and set(map(column_key, columns)).isdisjoint(map(column_key, frame.columns)):
        raise DriftmillError(f"the table has none of the columns that were learned, such as {columns[0]!r}")
    return frame


def as_row(event: Mapping[Any, Any]) -> Mapping[str, Any]:
    """With text for keys, and with the dotted names that nested objects have in files and messages."""
    row = event if _TEXT.issuperset(map(type, event)) else {str(key): cell for key, cell in event.items()}
    return flatten(dict(row)) if dict in map(type, row.values()) else row


class GivenClasses:
    """The classes as the caller gave them, such as enums or tuples, where the learner has only their texts."""

    def __init__(self) -> None:
        self._labels: dict[str, Any] = {}

    def of(self, classes: Sequence[str]) -> list[Any]:
        return [self._labels[text] if text in self._labels else label_of(text) for text in classes]

    def note(self, classes: Sequence[str], labels: Any, cells: pl.Series | None = None) -> None:
        """Look for new classes among the labels, of which `as_series` made `cells`."""
        self._labels = {text: self._labels[text] for text in classes if text in self._labels}
        if len(self._labels) == len(classes):
            return
        cells = as_series(labels) if cells is None else cells
        labels = labels.iloc if is_pandas(labels) else labels if isinstance(labels, Sequence | np.ndarray) else cells
        texts, indices = LabelCells(cells).texts
        for text in set(classes).intersection(texts).difference(self._labels):
            label = labels[int(np.argmax(indices == texts.index(text)))]
            label = label.item() if isinstance(label, np.generic) else label
            self._labels[text] = label if isinstance(label, Hashable) else text


def likeliest(shares: Array) -> Array:
    """Each row's class index, or -1 if there is no class yet."""
    return shares.argmax(axis=1) if shares.shape[1] else np.full(len(shares), -1)


def _of_one_simple_type(classes: Sequence[Any]) -> bool:
    return len(kinds := set(map(type, classes))) <= 1 and kinds.issubset(_SIMPLE)


def class_series(name: str, indices: Array, classes: Sequence[Any]) -> pl.Series:
    """The classes at these indices, null for -1; as text if they are of several types."""
    if not _of_one_simple_type(classes):
        classes = list(map(text_of, classes))
    return pl.Series(name, [None, *classes], None if classes else pl.String)[(indices + 1).astype(np.uint32)]


def predictions_like(table: Any, indices: Array, classes: Sequence[Any]) -> Any:
    """The classes at these indices as a series of the table's library, or an array. -1 is None."""
    if isinstance(table, pl.DataFrame):
        return class_series("prediction", indices, classes)
    typed = classes and _of_one_simple_type(classes) and (indices >= 0).all()
    predictions = (np.array(classes) if typed else np.fromiter([*classes, None], object))[indices]
    if is_pandas(table):
        import pandas as pd

        return pd.Series(predictions, table.index, name="prediction")
    return predictions


def probabilities_like(table: Any, shares: Array, classes: Sequence[Any]) -> Any:
    """A frame of the table's library with a column for each class, or the array itself."""
    if isinstance(table, pl.DataFrame):
        return pl.DataFrame(dict(zip(map(str, classes), shares.T, strict=True)))
    if is_pandas(table):
        import pandas as pd

        return pd.DataFrame(shares, table.index, pd.Index(list(classes), tupleize_cols=False))
    return shares
