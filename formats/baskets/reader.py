"""Baskets from a file: one basket a line, or else a table in one of the `layouts`."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import polars as pl

from ...core.errors import DriftmillError
from ..source import Source
from ..tables.delimited import read_block
from ..tables.odd_rows import data_rows
from ..tables.reader import join_batches, read_values
from ..tables.titles import COMMENTS, FENCE, Row, first_rows, reach, titles_of_table
from ..values.cells import as_text
from ..values.numerals import PlainNumbers, Units
from .first_lines import check_no_table, has_header, is_table, names_lines, title_rows
from .item_lists import Baskets, from_columns
from .layouts import SAMPLE_ROWS, Layout, LayoutName, from_list_columns, from_tables, item_name

_CATALOGUE_HEAD = 50  # Lines that tell a table from a list.


def _blocks(source: Source, skip: int) -> Iterator[tuple[int, str]]:
    """Blocks of whole lines, each with the number of its first line."""
    stream = source.open_utf8()
    line = 1 + sum(1 for _ in islice(stream, skip))
    while block := read_block(stream, source.quote.encode()):
        text = re.sub(rb"(?m)^# .*", b"", block) if b"# " in block else block
        yield line, text.decode().rstrip().removesuffix(f"\n{FENCE}")
        line += block.count(b"\n")


def _lines(text: str) -> pl.Series:
    return pl.Series([text]).str.split("\n").explode().str.strip_chars()


def _split(source: Source, separator: str, line: int, text: str) -> pl.Series:
    """A list of items for each line that has any."""
    if source.quote and source.quote in text:
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=separator, quotechar=source.quote, skipinitialspace=True, strict=True)
        try:
            return pl.Series([row for row in reader if any(map(str.strip, row))], dtype=pl.List(pl.String))
        except csv.Error as error:
            hint = "if its quotes are plain text, use --quote ''"
            raise source.error(f"a quote is unbalanced; {hint} ({error})", line + reader.line_num - 1) from error
    cells = _lines(text.replace("\t", " ") if separator == " " else text)
    return cells.filter(cells.str.contains(rf"[^\s{pl.escape_regex(separator)}]")).str.split(separator)


def _read_lines(source: Source, is_detected: bool) -> Baskets:
    separator, skip = source.delimiter or " ", source.header_line
    rows = first_rows(source, separator, SAMPLE_ROWS)
    if skip is None:
        titles = title_rows(source, rows, spaced=not source.delimiter)
        skip = rows[titles - 1][0] if titles else 0
    lines = [line.strip() for line in islice(io.StringIO(source.head), skip, SAMPLE_ROWS) if line.strip()]
    if not source.separator and not any(separator in line for line in lines):  # It was in the title only.
        separator = " "
    sample = [row for _, row in first_rows(source, separator, SAMPLE_ROWS, skip + 1) if not row[0].startswith(COMMENTS)]
    if is_detected:
        check_no_table(source, sample)
    blocks = _blocks(source, skip)
    if lines and all(re.fullmatch(r'\[.*\]|"[^"]*"', line) for line in lines):  # Each line is one cell.
        cells = (_lines(text).str.strip_chars('"').replace("", None).drop_nulls() for _, text in blocks)
        return from_list_columns(cells)
    baskets = (_split(source, separator, *block) for block in blocks)
    if names_lines([row for row in rows if row[0] <= skip], sample):
        source.note("took the first cell of each line to name the basket, not to be an item")
        baskets = (column.list.slice(1) for column in baskets)
    return from_columns(baskets)


def is_lines(source: Source, wanted: Layout) -> bool:
    """Whether the file is text with one basket a line and no header."""
    return source.kind == "text" and (wanted.layout == "lines" or not (wanted.is_about_columns or has_header(source)))


def read_verbatim(source: Source) -> Iterator[pl.DataFrame]:
    """The rows with no number respelled: until the layout is known, "101,205" may be two items."""
    if source.kind != "spreadsheet":
        return read_values(source, lambda _: True)
    from ..tables.spreadsheet import read_spreadsheet

    batches = [batch for batch, _ in data_rows(source, ((b, True) for b in read_spreadsheet(source, True)))]
    return iter(batches[1:] or batches)  # The first has only the columns.


def _rows(table: pl.DataFrame, start: int) -> list[Row]:
    return list(enumerate(([(cell or "").strip() for cell in row] for row in table.head(SAMPLE_ROWS).rows()), start))


def read_baskets(
    source: Source, wanted: Layout, batches: Iterator[pl.DataFrame] | None = None
) -> tuple[Baskets, LayoutName]:
    """The file's baskets, and the layout they were found in. Give the `batches` of a table that is already open."""
    if batches is None and is_lines(source, wanted):
        return _read_lines(source, not wanted.layout), "lines"
    batches = batches or read_verbatim(source)
    first = next(batches)
    if source.kind == "spreadsheet" and source.header_line is None and not wanted.is_about_columns:
        names = ["" if name == f"column_{number}" else name for number, name in enumerate(first.columns, 1)]
        if first.width == 1 and re.search("[,;|]", names[0]):  # It is a list like those below it.
            return read_baskets(replace(source, header_line=0), replace(wanted, layout="lists"))
        if first.width > 1 and not is_table(source, [(1, names), *_rows(first, 2)]):
            first, *rest = read_verbatim(replace(source, header_line=0))
            titles = title_rows(source, _rows(first, 1))
            return from_tables([first[titles:], *rest], replace(wanted, layout="lines"), source.note)
    plain, units = PlainNumbers(source), Units(source)
    try:
        return from_tables(chain([first], batches), wanted, source.note, lambda table: plain(units(table)))
    except DriftmillError as error:
        raise error if str(error).startswith(source.name) else source.error(str(error)) from None


def _has_item_column(rows: list[Row]) -> bool:
    """Under a title, a header counts only if rows of cells follow, since `Gift, basket` may be an item of a list."""
    at = titles_of_table(rows) if rows else 0
    names, *below = [cells for _, cells in rows[at:]] or [[]]
    return reach(names) > 1 and bool(item_name(names)) and (not at or min(map(reach, below), default=1) > 1)


def read_catalogue(source: Source) -> list[str]:
    """One item a line, or a table's column that is named like `product`, or else its first.

    A title passes for an item, which no basket has. That costs less than taking an item for a title.
    """
    items, head = pl.Series(dtype=pl.String), []
    if source.kind == "text":
        with source.open_text() as text:
            items = pl.Series(
                [line for line in text if line.strip() and not line.startswith(COMMENTS)], dtype=pl.String
            )
        items = items.str.strip_chars(",; \t\n")
        head = first_rows(source, source.delimiter or ",", _CATALOGUE_HEAD)
    if source.kind != "text" or _has_item_column(head):
        table = join_batches(read_verbatim(source))
        items = table[item_name(table.columns) or table.columns[0]] if table.width else items
    else:
        quoted = items.str.extract(r'^"(.*)"$').str.replace_all('""', '"', literal=True)
        items = quoted.fill_null(items)[bool(item_name(items[:1].to_list())) :]
    return as_text(items).drop_nulls().to_list()
