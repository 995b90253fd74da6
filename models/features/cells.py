"""What the learner makes of a cell: a number, a category's code, words, or a class."""

import math
import re
import zlib
from typing import Any

import numpy as np
import polars as pl
from polars.datatypes import FloatType, IntegerType

from ...core.jit.kernels import Array
from ...formats.values.cells import LONGEST_VALUE, as_number, distinct, number_of, text_of
from ...formats.values.numerals import marked_number, split_unit

Label = str | int | bool

PLAIN_NUMBERS = (FloatType, IntegerType)
ANY_UNIT = "*"
NO_ROWS = np.empty(0, np.intp)

_TRUTH = {"true": 1.0, "True": 1.0, "TRUE": 1.0, "false": 0.0, "False": 0.0, "FALSE": 0.0}
# Among numbers these stand for a missing one, and among categories they are one more. So they decide no type.
_PLACEHOLDERS = {"-", "--", "---", "–", "—", ".", "n.a.", "n/a", "na", "none", "null", "nil", "unknown", "missing"}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
# By ranges of code points, which mean the same in every language. Chinese and Japanese have no spaces to go by.
_WORD = re.compile("[\u3040-\u9fff]|[0-9a-z\u00c0-\u1fff\ua000-\ud7ff]+|[\U00010000-\U0010ffff]")
_REMEMBERED_CODES = 1 << 15


def is_placeholder(text: str) -> bool:
    return text.lower() in _PLACEHOLDERS


def amount_of(text: str, unit: str = "", decimal: str = "") -> float | None:
    """The number that a text from `text_of` stands for in a column with this unit and decimal mark, if any.

    A placeholder is NaN.
    """
    if (number := _TRUTH.get(text)) is not None or (number := number_of(text)) is not None:
        return number
    if len(text) > LONGEST_VALUE:
        return None
    if is_placeholder(text):
        return math.nan
    if unit and (quantity := split_unit(text)) and unit in (ANY_UNIT, quantity[1].lower()):
        text = quantity[0]
        if (number := number_of(text)) is not None:
            return number
    return marked_number(text, decimal)


def numbers(column: pl.Series, unit: str = "", decimal: str = "") -> tuple[Array, Array]:
    """A column by `amount_of`, NaN where it has no number, and the rows that hold other text."""
    if isinstance(column.dtype, PLAIN_NUMBERS):
        return column.to_numpy(), NO_ROWS
    if column.dtype == pl.Boolean:
        return column.cast(pl.Float64).to_numpy(), NO_ROWS
    if unit and column.dtype == pl.String:
        quantities = column.str.extract(rf"^(-?[0-9]+(?:\.[0-9]+)?) ?{pl.escape_regex(unit)}$")
        values = (column if unit == ANY_UNIT else quantities.fill_null(column)).cast(pl.Float64, strict=False)
    else:
        values = as_number(column)
    if values.null_count() == column.null_count():
        return values.to_numpy(), NO_ROWS
    odd = (values.is_null() & column.is_not_null()).arg_true().to_numpy()
    cells, indices = distinct(column.gather(odd))
    meant = [math.nan if text is None else amount_of(text, unit, decimal) for text in map(text_of, cells)]
    result = values.to_numpy(writable=True)
    result[odd] = np.array(meant, np.float64)[indices]
    return result, odd[np.array([value is None for value in meant])[indices]]


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode("utf-8", "replace"))


class _Codes(dict[Any, float]):
    def __missing__(self, cell: Any) -> float:
        text = text_of(cell)
        code = math.nan if text is None else float(_checksum(text))
        # A dict would take True for 1, and a long text would stay in memory.
        if (type(cell) is str and len(cell) <= LONGEST_VALUE) or (type(cell) is int and 1 < cell < 10**15):
            if len(self) >= _REMEMBERED_CODES:
                self.clear()
            self[cell] = code
        return code


code_of = _Codes().__getitem__
"""A hashable cell's code as a category: the CRC-32 of its text. So no table of categories is needed."""


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def buckets_of(text: str, buckets: int) -> list[int]:
    return [_checksum(word) % buckets for word in words_of(text)]


def label_of(text: str) -> Label:
    """A class as JSON should show it."""
    if text in ("true", "false"):
        return text == "true"
    return int(text) if _INTEGER.fullmatch(text) else text


def class_key(text: str) -> str:
    """What the spellings of one class share. A single letter keeps its case, as in recognising characters."""
    return text.casefold() if len(text) > 1 else text
