"""What one cell means to the learner. Single rows and frames share these rules, so they give the same model."""

import functools
import re
import zlib
from typing import Any

import numpy as np
import polars as pl
from polars.datatypes import FloatType, IntegerType

from ...core.jit.kernels import Array
from ...formats.values.cells import as_number
from ...formats.values.cells import distinct as distinct
from ...formats.values.cells import text_of as text_of

Label = str | int | bool

PLAIN_NUMBERS = (FloatType, IntegerType)
_TRUTH = {"true": 1.0, "True": 1.0, "TRUE": 1.0, "false": 0.0, "False": 0.0, "FALSE": 0.0}
# Among numbers these stand for a missing one, and among categories they are one more. So they decide no type.
_PLACEHOLDERS = {"-", "--", "---", "–", "—", ".", "n.a.", "n/a", "na", "none", "null", "nil", "unknown", "missing"}
_NO_ROWS = np.empty(0, np.intp)
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]{0,14}))\.0+")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_FEW_ROWS = 1000  # Below this, Python is done before a polars query has started.


def _word_value(text: str) -> float | None:
    return np.nan if text.lower() in _PLACEHOLDERS else _TRUTH.get(text)


def number_of(text: str) -> float | None:
    """The number that a text from `text_of` stands for, if any. A placeholder is NaN."""
    if (value := _word_value(text)) is not None:
        return value
    if text.isascii() and "_" not in text:
        try:
            return float(text)
        except ValueError:
            pass
    number: float | None = as_number(pl.Series([text]))[0]
    return number


@functools.lru_cache(maxsize=1 << 15, typed=True)
def code_of(cell: Any) -> float:
    """A category's code: the CRC-32 of its text. No table of categories is needed, however many there are."""
    text = text_of(cell)
    return np.nan if text is None else float(zlib.crc32(text.encode("utf-8", "replace")))


def label_of(text: str) -> Label:
    """A class as JSON should show it."""
    if text in ("true", "false"):
        return text == "true"
    return int(text) if _INTEGER.fullmatch(text) else text


def numbers(column: pl.Series) -> tuple[Array, Array]:
    """A column as numbers, NaN where it has none, and the rows that hold text instead."""
    if isinstance(column.dtype, PLAIN_NUMBERS):
        return column.to_numpy(), _NO_ROWS
    values = as_number(column)
    if values.null_count() == column.null_count():
        return values.to_numpy(), _NO_ROWS
    odd = (values.is_null() & column.is_not_null()).arg_true().to_numpy()
    cells, indices = distinct(column.gather(odd))
    meant = [np.nan if text is None else _word_value(text) for text in map(text_of, cells)]
    result = values.to_numpy(writable=True)
    result[odd] = np.array(meant, np.float64)[indices]
    return result, odd[np.array([value is None for value in meant])[indices]]
