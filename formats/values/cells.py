"""What a cell means, whatever type its batch happened to give the column.

The number 3, the number 3.0 and the text "3" are one value. So a CSV file, a data frame and a stream of JSON
messages give the same result, however the rows were cut into batches. Nothing here looks beyond the cell:
what "1,234" means depends on its file, and is settled in `numerals`.
"""

import re
from typing import Any

import polars as pl

# Exact spellings, because "Na", "Nan" and "Null" are names, and "None" and "-" are often categories.
MISSING = (
    *("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", "<NA>", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
EXACT_INTEGERS = 2.0**53
CURRENCY = r"(?:(?:US|CA|AU|NZ|HK|[ACR])?\$|[€£¥￥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)"

_FEW_CELLS = 200  # Up to here, Python is done before polars has planned its query.
_SHORT_CELL = 1000  # Python's patterns would take much memory on a longer one.
_CELL = pl.first()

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
_TYPED = (
    _CELL.str.normalize("NFKC")
    .str.strip_chars()
    .str.replace("−", "-", literal=True)
    .str.replace(rf"^([(+-]?)\s*{CURRENCY}\s*", "$1")
    .str.replace(rf"\s*(?:{CURRENCY}|%)([)-]?)$", "$1")
    .str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")  # Accountants write -5 as (5) or 5-.
)
_GROUPED = _CELL.str.contains(r"^[+-]?\d{1,3}([ '’]\d{3})+(\.\d+)?$")
_NUMBER = pl.when(_GROUPED).then(_CELL.str.replace_all("[ '’]", "")).otherwise(_CELL).cast(pl.Float64, strict=False)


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
    untidy = text.set(~text.str.contains(_UNTIDY_NUMBER.pattern), None)
    return numbers.fill_null(_apply(_apply(untidy, _TYPED), _NUMBER))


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
