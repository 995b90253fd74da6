"""Telling a row again in another file, by what it holds."""

import hashlib
from collections.abc import Sequence

import polars as pl

from ....formats.values.cells import as_text, column_key


def is_counter(column: pl.Series) -> bool:
    """Whether a column of text numbers the rows. Two files have such numbers in common whatever their rows are."""
    if len(column) < 2 or column.has_nulls() or not column.head(100).str.contains(r"^\D{0,12}\d+$").all():
        return False
    numbers = column.str.extract(r"(\d+)$").cast(pl.Int64, strict=False).drop_nulls()
    return numbers.n_unique() == len(column) and int(numbers.to_numpy().max() - numbers.to_numpy().min()) < 20 * len(
        column
    )


def content_columns(table: pl.DataFrame) -> list[str]:
    """All but those that number the rows, in an order that does not depend on the file's."""
    names = [column.name for column in table if not is_counter(as_text(column))]
    return sorted(names or table.columns, key=column_key)


def contents(table: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    """Each row as one text, without the apostrophes that keep a spreadsheet from running a cell."""
    cells = pl.DataFrame([as_text(table[name]).str.strip_chars_start("' ").fill_null("") for name in names])
    return cells.select(pl.concat_str(pl.all(), separator="\x1f")).to_series()


def fingerprints(table: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """They start with a letter, so that a spreadsheet takes none for a number."""
    return [
        "r" + hashlib.blake2b(text.encode(), digest_size=6).hexdigest() for text in contents(table, names).to_list()
    ]
