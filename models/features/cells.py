"""What one cell means to the learner. Single rows and frames share these rules, so they give the same model."""

import functools
import re
import unicodedata
import zlib
from datetime import datetime, timedelta
from typing import Any

import msgspec
import numpy as np
import polars as pl
from polars.datatypes import FloatType, IntegerType

from ...core.jit.kernels import Array
from ...formats.values.cells import EXACT_INTEGERS, MISSING, as_number, as_text, spelled
from .numbering import number_cells

Label = str | int | bool

PLAIN_NUMBERS = (FloatType, IntegerType)
_TRUTH = {"true": 1.0, "True": 1.0, "TRUE": 1.0, "false": 0.0, "False": 0.0, "FALSE": 0.0}
# Among numbers these stand for a missing one, and among categories they are one more. So they decide no type.
_PLACEHOLDERS = {"-", "--", "---", "–", "—", ".", "n.a.", "n/a", "na", "none", "null", "nil", "unknown", "missing"}
_MISSING = frozenset(MISSING)
_NO_ROWS = np.empty(0, np.intp)
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]{0,14}))\.0+")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_FEW_ROWS = 1000  # Below this, Python is done before a polars query has started.


def _spell(cell: Any) -> str:
    """As polars spells a column of such cells, which for a single one is slow."""
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= EXACT_INTEGERS:
        return str(int(cell))
    if isinstance(cell, list | tuple | dict):
        return msgspec.json.encode(cell, enc_hook=str).decode()
    if isinstance(cell, datetime):
        whole_ms = cell.microsecond and cell.microsecond % 1000 == 0
        return cell.isoformat(" ", "milliseconds" if whole_ms else "auto") if cell == cell else ""  # pandas has NaT.
    if isinstance(cell, timedelta) or (isinstance(cell, float) and "e" in repr(cell)):
        return str(as_text(pl.Series([cell]))[0])
    return "" if cell is None else str(cell)


def text_of(cell: Any) -> str | None:
    """The cell as a category or class, or None if it is missing."""
    if type(cell) is not str:
        cell = _spell(cell.item() if isinstance(cell, np.generic) else cell)
    text = unicodedata.normalize("NFC", cell.strip()).replace("\xa0", " ")
    if text in _MISSING:
        return None
    return str(int(whole[1])) if text[-1] == "0" and (whole := _WHOLE.fullmatch(text)) else text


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


def distinct(column: pl.Series) -> tuple[list[Any], Array]:
    """A column's different cells in order of appearance, and each row's index among them."""
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        column = spelled(column)
    if len(column) < _FEW_ROWS:
        indices: dict[Any, int] = {}
        found = np.array([indices.setdefault(cell, len(indices)) for cell in column.to_list()], np.intp)
        return list(indices), found
    hashes, found, first_rows = (
        column.hash().to_numpy(),
        np.empty(len(column), np.intp),
        np.empty(len(column), np.uint32),
    )
    hashes.flags.writeable = False  # A writable array would be another type to numba, and be compiled for again.
    count = number_cells(hashes, np.zeros(2 << len(column).bit_length(), np.uint32), found, first_rows)
    return column[first_rows[:count]].to_list(), found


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
