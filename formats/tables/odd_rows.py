"""Rows of a CSV file or a sheet that are no data: units under the header, a repeated header, and totals at the end.

Such a row is left out where that is certain. Where it is only likely, the user is asked, through `Source.odd_rows`.
"""

import math
import re
from collections.abc import Iterator, Sequence

import polars as pl

from ..source import Source
from ..values.cells import CURRENCY, MISSING, as_number
from .titles import NUMBER, is_word

_TOTAL = re.compile(
    r"(?i)((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sum|summe|summa|somme|suma|gesamt(summe)?"
    r"|итого|合计|总计|合計)( général| general)?:?"
)
_SYMBOL = (
    r"([kMGcmµμn]?(m|g|s|l|L|W|Wh|V|A|Hz|Pa|J|N|B|mol|bar|cal)|hPa|min|sec|hr?s?|(hour|day|week|month|year)s?|yrs?"
    rf"|t|lbs?|oz|ft|in|mi|mph|rpm|psi|ppm|dB|pcs|units?|deg|°[CF]?|K|[%‰]|{CURRENCY})\^?[23²³]?"
)
_UNIT = re.compile(rf"\[.*\]|\(\D.*\)|(in )?{_SYMBOL}([/ ·]{_SYMBOL})*")
_SAMPLE_ROWS = 20
_FEW_ROWS = 3  # Fewer do not show what a column holds.


def _cells(table: pl.DataFrame) -> list[list[str]]:
    """Its columns, with every missing value empty."""
    columns = ([(cell or "").strip() for cell in column] for column in table)
    return [["" if cell in MISSING else cell for cell in column] for column in columns]


def _holds_numbers(cells: Sequence[str]) -> bool:
    filled = list(filter(None, cells))
    return len(filled) >= _FEW_ROWS and all(map(NUMBER.fullmatch, filled))


def _is_left_out(source: Source, row: str, kind: str, is_certain: bool) -> bool:
    if source.odd_rows == "keep":
        return False
    if not (is_certain or source.odd_rows):
        raise source.error(f"cannot tell if {row} holds {kind} or data; say which with --odd-rows skip or keep")
    source.note(f"left out {row}, which holds {kind}; --odd-rows keep reads it as data")
    return True


def _without_units(source: Source, batch: pl.DataFrame) -> pl.DataFrame:
    top = batch.row(0)
    if any(cell and NUMBER.fullmatch(cell) for cell in top):
        return batch
    if batch.width > 1 and all(re.fullmatch(r"\s*:?-+:?\s*", cell or "") for cell in top):
        return batch[1:] if _is_left_out(source, "the row under the header", "dashes", is_certain=True) else batch
    columns = _cells(batch.head(_SAMPLE_ROWS))
    words = [first for first, *below in columns if _holds_numbers(below) and re.search(r"[^\s.-]", first)]
    are_units = all(map(_UNIT.fullmatch, words))
    if not words or (len(words) == 1 and not are_units) or as_number(pl.Series(words)).count():
        return batch
    is_certain = are_units and (len(words) > 1 or sum(bool(first.strip("-")) for first, *_ in columns) == 1)
    row = f"the row under the header ({', '.join(words[:5])[:60]})"
    return batch[1:] if _is_left_out(source, row, "units", is_certain) else batch


def _without_headers(source: Source, batch: pl.DataFrame) -> pl.DataFrame:
    """Files that were joined have their header in the middle too."""
    last = batch.to_series(-1)
    if batch.width == 1 or source.odd_rows == "keep" or not (last == last.name).any():
        return batch
    names = (name for at, name in enumerate(batch.columns, 1) if name != f"column_{at}")
    cells = [pl.col(name).str.strip_chars(" \ufeff").eq_missing(name) for name in names]
    kept = batch.remove(cells) if len(cells) > 1 else batch
    if kept.height < batch.height:
        source.note("left out the rows that repeat the header; --odd-rows keep reads them as data")
    return kept


def _adds_up(column: pl.Series, is_whole: bool) -> bool:
    """Whether the last cell is the sum of the others, by either decimal mark. Of a long file, this is the end."""
    point = column.str.replace_all(",", "", literal=True)
    comma = column.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    for numbers in map(as_number, (point, comma)):
        total, above = numbers[-1], float(numbers[:-1].fill_nan(None).sum())
        if total and above and (math.isclose(total, above, rel_tol=1e-4) if is_whole else total / above >= 1):
            return True
    return False


def _may_be_totals(batch: pl.DataFrame) -> bool:
    """A last row of numbers, which starts with a word such as Total or with a gap. Or a remark on its own."""
    row = [(cell or "").strip() for cell in batch.row(-1)]
    label, *others = [cell for cell in row if cell] or [""]
    are_numbers = not any(re.search(r"[^\W\d]", re.sub(CURRENCY, "", cell)) for cell in others)
    return are_numbers and batch.width > 1 and (bool(_TOTAL.fullmatch(label)) or not row[0] or not others)


def _ends_in_totals(source: Source, end: pl.DataFrame, is_whole: bool) -> bool:
    first, *others = filled = [column for column in end if (column[-1] or "").strip()]
    label = first[-1].strip()
    among_numbers = _holds_numbers(_cells(first[-_SAMPLE_ROWS:-1].to_frame())[0])
    if not _TOTAL.fullmatch(label):
        if among_numbers and not others and end.width > 2 and is_word(label) and " " in label:
            return _is_left_out(source, "the last row", "a remark", is_certain=True)
        is_sum = is_whole and all(column.n_unique() > _FEW_ROWS and _adds_up(column, True) for column in filled)
        return is_sum and _is_left_out(source, "the last row", "totals", is_certain=True)
    if (first[:-1] == first[-1]).any():  # It is a value like any other.
        return False
    is_certain = among_numbers or any(_adds_up(column, is_whole) for column in others)
    return bool(is_certain or others) and _is_left_out(source, f"the last row ({label})", "totals", is_certain)


def data_rows(source: Source, batches: Iterator[tuple[pl.DataFrame, bool]]) -> Iterator[tuple[pl.DataFrame, bool]]:
    """The batches without their odd rows. Each keeps the flag that it came with."""
    earlier: list[pl.DataFrame] = []
    count = 0
    following = next(batches, None)
    while following:
        (batch, flag), following = following, None
        if batch.height:
            batch = _without_headers(source, batch)
        if batch.height:
            count += 1
            if _may_be_totals(batch) and not (following := next(batches, None)):
                batch = batch[:-1] if _ends_in_totals(source, pl.concat([*earlier, batch]), count <= 2) else batch
            if count == 1 and batch.height and source.header_line != 0:
                batch = _without_units(source, batch)
            earlier = [batch]
        yield batch, flag
        following = following or next(batches, None)
