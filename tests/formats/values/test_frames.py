"""pandas columns of every type keep their meaning."""

import enum
import uuid
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from driftmill.core.errors import DriftmillError
from driftmill.formats.values.cells import distinct, text_of
from driftmill.formats.values.frames import from_pandas

COLUMNS = {
    "float32": pd.Series([0.1, np.nan], dtype="float32"),
    "nullable": pd.Series([3, None], dtype="Int64"),
    "boolean": pd.Series([True, None], dtype="boolean"),
    "text": pd.Series(["a ", None]),
    "category": pd.Series(["a", None], dtype="category"),
    "numbered category": pd.Series([3, None], dtype="category"),
    "mixed": pd.Series([1.0, "a", True, None], dtype=object),
    "flags and numbers": pd.Series([True, 2], dtype=object),
    "huge": pd.Series([2**70, 1], dtype=object),
    "decimal": pd.Series([Decimal("1.5"), None]),
    "zoned": pd.Series(pd.to_datetime(["2024-01-02 03:04", None]).tz_localize("Asia/Tokyo")),
    "date": pd.Series([date(2024, 1, 2), None]),
    "time": pd.Series([time(1, 2, 3), None]),
    "duration": pd.Series(pd.to_timedelta(["90min", None])),
    "period": pd.Series(pd.period_range("2024-01", periods=2, freq="M")),
    "interval": pd.Series(pd.cut([1, 9], 2)),
    "bytes": pd.Series([b"\xff", None]),
    "lists": pd.Series([["a", "b"], ("c",), {"e", "d"}, np.array(["f"]), None]),
    "uuid": pd.Series([uuid.UUID(int=5), None]),
    "enum": pd.Series(list(enum.Enum("Colour", "red green"))),
    "sparse": pd.Series([1.0, np.nan], dtype="Sparse[float]"),
    "arrow": pd.Series([1.5, None], dtype=pd.ArrowDtype(pa.float64())),
    "empty": pd.Series([None, None]),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_means_what_its_cells_do(name):
    column = COLUMNS[name]
    cells, indices = distinct(from_pandas(column.to_frame(name))[name])
    assert [text_of(cells[index]) for index in indices] == [text_of(column.iloc[row]) for row in range(len(column))]


def test_repeated_names_are_refused():
    with pytest.raises(DriftmillError, match="several columns named '1'"):
        from_pandas(pd.DataFrame([[1, 2]], columns=[1, "1"]))
