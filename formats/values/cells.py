"""What a cell means, whatever type its batch happened to give the column.

The number 3, the number 3.0 and the text "3" are one value. So a CSV file, a data frame and a stream of JSON
messages give the same result, however the rows were cut into batches. Nothing here looks beyond the cell:
what "1,234" means depends on its file, and is settled in `numerals`.
"""

import re
import unicodedata
from datetime import datetime, time, timedelta
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

# Exact spellings, because "Na", "Nan" and "Null" are names, and "None" and "-" are often categories.
MISSING = (
    *("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", "<NA>", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
EXACT_INTEGERS = 2.0**53
LONGEST_VALUE = 100  # Characters; a longer text is no number, time or duration.
LISTS = (list, tuple, set, frozenset, np.ndarray)
CURRENCY = r"(?:(?:US|CA|AU|NZ|HK|[ACR])?\$|[€£¥￥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)"

_FEW_CELLS = 200  # Up to here, Python is done before polars has planned its query.
_SHORT_CELL = 1000  # Python's patterns would take much memory on a longer one.
_FEW_ROWS = 250  # Below this, Python numbers a column's cells before a kernel has started.
_CELL = pl.first()
_MISSING = frozenset(MISSING)

_WHOLE = _CELL.floor().eq(_CELL) & (_CELL.abs() <= EXACT_INTEGERS)
_FLOAT_TEXT = (
    pl.when(_WHOLE)
    .then(_CELL.cast(pl.Int64, strict=False).cast(pl.String))
    .otherwise(_CELL.fill_nan(None).cast(pl.String))
)

_UNTIDY_TEXT = re.compile(rf"^(?:\s|(?:{'|'.join(map(pl.escape_regex, MISSING))})$)|\s$|[^\x00-\x7f]")
_TRIMMED = _CELL.str.strip_chars().str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
_PRESENT = pl.when(~_CELL.is_in(MISSING)).then(_CELL)

# Padding, full-width digits, a typographic minus, digits grouped by spaces or apostrophes, money and percentages.
_UNTIDY = rf"[\s'’−－＋．０-９()%％]|{CURRENCY}"
_UNTIDY_NUMBER = re.compile(rf"^[0-9.eE+-]*(?:(?:{_UNTIDY})(?:[0-9.eE+-]|{_UNTIDY})*|[0-9]-)$")
_SIGNED_MONEY = re.compile(rf"^([(+-]?)\s*{CURRENCY}\s*")
_SIGNED_SUFFIX = re.compile(rf"\s*(?:{CURRENCY}|%)([)-]?)$")
_OWED = re.compile(r"\((.+)\)|(.+)-")  # Accountants write -5 as (5) or 5-.
_GROUPED = re.compile(r"[+-]?[0-9]{1,3}([ '’][0-9]{3})+(\.[0-9]+)?")
_ZERO_FRACTION = re.compile(r"(-?(?:0|[1-9][0-9]{0,14}))\.0+")


def _apply(column: pl.Series, expression: pl.Expr) -> pl.Series:
    return column.to_frame().select(expression).to_series()


def _any_match(text: pl.Series, pattern: re.Pattern[str]) -> bool:
    if len(text) <= _FEW_CELLS:
        cells = set(text.to_list()) - {None}
        if all(len(cell) <= _SHORT_CELL for cell in cells):
            return any(map(pattern.search, cells))
    return text.str.contains(pattern.pattern).any()


def as_text(column: pl.Series) -> pl.Series:
    """Spell each cell as unpadded text, whole numbers without a fraction. NaN and `MISSING` become null."""
    if column.dtype.is_float():
        return _apply(column, _FLOAT_TEXT)
    text = spelled(column)
    if column.dtype.is_integer() or not _any_match(text, _UNTIDY_TEXT):
        return text
    return _apply(_apply(text, _TRIMMED), _PRESENT)


def as_number(column: pl.Series) -> pl.Series:
    """Read each cell as a float, `$5` and `5%` as 5. A cell that is no number becomes null."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64)
    text = spelled(column)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count() or not _any_match(text, _UNTIDY_NUMBER):
        return numbers
    untidy = text.str.contains(_UNTIDY_NUMBER.pattern).arg_true()
    cells, indices = distinct(text.gather(untidy))
    return numbers.scatter(untidy, pl.Series(list(map(number_of, cells)), dtype=pl.Float64).gather(indices))


def _plain_number(text: str) -> float | None:
    try:
        return float(text) if text.isascii() and "_" not in text else None
    except ValueError:
        return None


def number_of(text: str) -> float | None:
    """As `as_number`, for one text."""
    number = _plain_number(text)
    if number is not None or len(text) > LONGEST_VALUE or not _UNTIDY_NUMBER.match(text):
        return number
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-", 1)
    text = _SIGNED_SUFFIX.sub(r"\1", _SIGNED_MONEY.sub(r"\1", text))
    if owed := _OWED.fullmatch(text):
        text = f"-{owed[1] or owed[2]}"
    return _plain_number(re.sub("[ '’]", "", text) if _GROUPED.fullmatch(text) else text)


def _for_msgspec(item: Any) -> Any:
    return item.tolist() if isinstance(item, np.ndarray | np.generic) else str(item)


def spell(cell: Any) -> str:
    """As `spelled` spells a column of such cells, which for a single one is slow. A missing one is empty."""
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= EXACT_INTEGERS:
        return str(int(cell))
    if isinstance(cell, (*LISTS, dict)):
        items = sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell
        return msgspec.json.encode(items, enc_hook=_for_msgspec).decode()
    if isinstance(cell, datetime):
        whole_ms = cell.microsecond and cell.microsecond % 1000 == 0
        return cell.isoformat(" ", "milliseconds" if whole_ms else "auto") if cell == cell else ""  # pandas has NaT.
    if isinstance(cell, timedelta | time) or (isinstance(cell, float) and "e" in repr(cell)):
        return str(as_text(pl.Series([cell]))[0])
    return "" if cell is None else cell.hex() if isinstance(cell, bytes) else str(cell)


def text_of(cell: Any) -> str | None:
    """As `as_text`, for one cell, except that the text `3.0` is `3` too."""
    text = (cell if type(cell) is str else spell(cell)).strip()
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    if text in _MISSING:
        return None
    return str(int(whole[1])) if text[-1] == "0" and (whole := _ZERO_FRACTION.fullmatch(text)) else text


def distinct(column: pl.Series) -> tuple[list[Any], NDArray[np.intp]]:
    """A column's different cells in order of appearance, and each row's index among them."""
    if len(column) >= _FEW_ROWS:
        found, indices = distinct_series(column)
        return found.to_list(), indices
    cells = _comparable(column).to_list()
    places = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
    return list(places), np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))


def _comparable(column: pl.Series) -> pl.Series:
    return column if column.dtype == pl.String or column.dtype.is_numeric() else spelled(column)


def distinct_series(column: pl.Series) -> tuple[pl.Series, NDArray[np.intp]]:
    """As `distinct`, without making Python objects. In a short column, cells may repeat."""
    column = _comparable(column)
    if len(column) < _FEW_ROWS:
        return column, np.arange(len(column))
    from .numbering import number_cells  # Commands that need no kernel do not wait for numba.

    hashes, found = column.hash().to_numpy(), np.empty(len(column), np.intp)
    first_rows = np.empty(len(column), np.uint32)
    hashes.flags.writeable = False  # A writable array would be another type to numba, and be compiled for again.
    count = number_cells(hashes, np.zeros(2 << len(column).bit_length(), np.uint32), found, first_rows)
    return column[first_rows[:count]], found


def column_key(name: str) -> str:
    """What is left of a column's name without its letter case, padding, spaces, underscores and hyphens."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def _for_json(cell: pl.Expr, dtype: Any) -> pl.Expr:
    if isinstance(dtype, pl.Struct) and dtype.fields:
        return cell.struct.with_fields(_for_json(pl.field(field.name), field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.List):
        return cell.list.eval(_for_json(pl.element(), dtype.inner))
    if isinstance(dtype, pl.Datetime):  # One spelling whatever the column's unit.
        return cell.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
    if dtype == pl.Duration:
        return cell.dt.to_string()
    return cell.bin.encode("hex") if dtype == pl.Binary else cell


def for_json(column: pl.Series) -> pl.Series:
    """The column with times, durations and bytes as text, at any depth."""
    is_plain = not (column.dtype.is_nested() or column.dtype.is_temporal() or column.dtype == pl.Binary)
    return column if is_plain else _apply(column, _for_json(_CELL, column.dtype))


def spelled(column: pl.Series) -> pl.Series:
    """Any column as text with nothing tidied: lists and objects as JSON, bytes as hexadecimal."""
    if column.dtype == pl.String:
        return column
    column = for_json(column)
    if column.dtype.is_nested():
        encoded = pl.struct(_CELL.alias("_")).struct.json_encode().str.slice(len('{"_":')).str.head(-1)
        return _apply(column, pl.when(_CELL.is_not_null()).then(encoded)).alias(column.name)
    return column.cast(pl.String)
