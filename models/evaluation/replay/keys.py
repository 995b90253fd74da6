"""Which of a file's columns look like its time, and like keys whose history is worth keeping."""

import re
from collections.abc import Collection

import polars as pl

from ....formats.values.cells import as_text
from ....formats.values.times import duration_of, written_moment
from ...features.cells import ANY_UNIT, amount_of

_SAMPLED_ROWS = 20_000
_SAMPLED_CELLS = 20
_FEWEST_KEYS = 50
_MOST_SUGGESTED = 5
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|no|nr|number|key|code|account|card|user|customer|client|shop|store|merchant|terminal|device)$)"
    r"|[a-z](Id|ID|No)$"
)


def holds_times(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype in (pl.Datetime, pl.Date)
    texts = as_text(column[:_SAMPLED_ROWS].drop_nulls()[:_SAMPLED_CELLS]).drop_nulls().to_list()
    return bool(texts) and all(written_moment(text, True) for text in texts)


def _is_amount_or_words(text: str) -> bool:
    return text.count(" ") > 1 or amount_of(text, ANY_UNIT) is not None or duration_of(text) is not None


def _looks_like_a_key(column: pl.Series) -> bool:
    """It has many values, which recur. Numbers are ids only if their column's name says so."""
    if column.dtype != pl.String and not column.dtype.is_integer():
        return False
    column = column.drop_nulls()
    texts = as_text(column[:_SAMPLED_CELLS]).drop_nulls().to_list()
    if not _ID_NAME.search(column.name) and 2 * sum(map(_is_amount_or_words, texts)) > len(texts):
        return False
    return not holds_times(column) and _FEWEST_KEYS <= column.n_unique() <= 0.9 * len(column)


def suggested_keys(sample: pl.DataFrame, taken: Collection[str]) -> list[str]:
    columns = (column for column in sample[:_SAMPLED_ROWS] if column.name not in taken and not column.dtype.is_float())
    return [column.name for column in columns if _looks_like_a_key(column)][:_MOST_SUGGESTED]
