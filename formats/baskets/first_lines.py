"""What the first lines of a text of baskets are: a table's header, a title, or baskets like the rest.

Nothing marks them, so they are judged by the lines below. A basket's items come again there, and at any place in a
line, while a table's values keep to their columns. Where that leaves a doubt, the user is asked.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, groupby

import polars as pl

from ..source import Source
from ..tables.delimited import ONE_COLUMN, table_dialect
from ..tables.titles import Row, first_rows, heads_numbers, is_word, titles_of_baskets, titles_of_table
from .layouts import FLAGS, NUMBERED_COLUMN, SAMPLE_ROWS, counts_rows, is_list_header, names_baskets, repeat, wander

_CHANCE_COUNT = 12  # Among baskets of numbers, so many first items might count up by chance.

Cells = Sequence[str]


def _are_flags(values: set[str]) -> bool:
    return {value.lower() for value in values} <= FLAGS


def _is_nameless(cells: Cells) -> bool:
    """Whether it is the header that pandas gives to a file whose first row was empty."""
    return all(re.fullmatch(r"(Unnamed: \d+)?", cell) for cell in cells)


def _names_above_lines(rows: Sequence[Row]) -> int:
    """How many names a header such as `items` or `TID,Items` has, if longer rows of items follow it. Else 0."""
    header, *below = [cells for _, cells in rows] or [[""]]
    names = [name for name in header if name] or header
    is_header = is_list_header(names) and any(any(cells[len(names) :]) for cells in below)
    return len(names) if is_header and not any(names[-1] in cells for cells in below) else 0


def _is_header(source: Source, first: Cells, rows: Sequence[Cells]) -> bool:
    """Whether the first of some rows of one width names their columns, or else is a basket like the others."""
    names, values = set(first) - {""}, set(chain.from_iterable(rows))
    if _are_flags(values) and not names <= values:
        return True
    if not any(map(is_word, names)):  # Numbers are names only as a count of the columns.
        return list(filter(None, first)) == list(map(str, range(len(names)))) and not names & values
    body = [row for row in rows if row != first]  # Files that were joined repeat their header.
    if heads_numbers(first, body) or (names_baskets(first) and not any(names.intersection(row) for row in body)):
        return True
    words = [[cell if is_word(cell) else "" for cell in row] for row in body]
    recurring, wandering = names & values, wander(words)
    if 2 * len(recurring) >= len(names) or (recurring and wandering):
        return False
    filled = list(filter(None, chain.from_iterable(body)))
    keep_columns = not wandering and (len(set(filled)) < len(filled) or not all(map(is_word, filled)))
    if source.header_line or repeat(body) or (keep_columns and not recurring):
        return True
    raise source.error(
        f"cannot tell if {', '.join(first[:5])} is a header or the first basket; use --header-line 0 if it is a "
        "basket, --layout table if it heads a table, or --layout lines --header-line 1 if it heads baskets"
    )


def has_header(source: Source) -> bool:
    """Whether the text is a table."""
    if source.header_line == 0 or _names_above_lines(first_rows(source, source.delimiter or ",", SAMPLE_ROWS)):
        return False
    separator, _ = table_dialect(source)
    rows = first_rows(source, separator, SAMPLE_ROWS, source.header_line or 1)
    if separator == ONE_COLUMN or not rows:
        return bool(rows and is_list_header(rows[0][1]))
    return is_table(source, rows)


def is_table(source: Source, rows: Sequence[Row]) -> bool:
    """Whether the rows are of one width, under a header."""
    at = 0 if source.header_line else titles_of_table(rows)
    first, *body = (cells for _, cells in rows[at:])
    width, regular = Counter(map(len, [first, *body])).most_common(1)[0]
    is_full = len(first) == width <= 2 * sum(map(bool, first)) and not _is_nameless(first)
    return width > 1 and is_full and regular >= max(0.9 * (len(rows) - at), 2 * at) and _is_header(source, first, body)


def title_rows(source: Source, rows: Sequence[Row], spaced: bool = False) -> int:
    """How many filled rows come before the first basket: a title, or a header such as `items` or `item1,item2`."""
    if _names_above_lines(rows) or (rows and _numbers_columns(rows)):
        titles = 1
    elif (titles := titles_of_baskets(source, rows, spaced)) and rows[titles:]:
        titles += bool(_names_above_lines(rows[titles:]) or _numbers_columns(rows[titles:]))
    if titles:
        source.note(f"took no baskets from the lines up to {rows[titles - 1][0]}; --header-line overrides that")
    return titles


def _numbers_columns(rows: Sequence[Row]) -> bool:
    """Whether the first row is like `item1,item2`, and these are no items below."""
    names, *below = (cells for _, cells in rows)
    recur = any(set(names).intersection(cells) for cells in below if cells != names)
    return _is_nameless(names) or (all(map(NUMBERED_COLUMN.fullmatch, names)) and not recur)


def names_lines(above: Sequence[Row], rows: Sequence[Cells]) -> bool:
    """Whether each line's first cell names its basket, as under `TID,Items`, or as a number that never comes again."""
    firsts, others = [cells[0] for cells in rows], {cell for cells in rows for cell in cells[1:] if cell}
    if above and _names_above_lines([above[-1], *enumerate(map(list, rows))]) == 2:
        return True
    if not others or not all(map(str.isdigit, firsts)) or len(set(firsts)) < max(len(firsts), 3):
        return False
    stand_out = 2 * sum(map(is_word, others)) > len(others) and others.isdisjoint(firsts)
    return stand_out or (len(rows) > _CHANCE_COUNT and counts_rows(pl.Series(firsts)))


def _numbers_orders(cells: Cells, others: set[str], least: float) -> bool:
    """Whether a column has at least so many ids, each in a run of rows and nowhere else."""
    runs = [cell for cell, _ in groupby(cells)]
    are_ids = all(cell.isdigit() or (re.search(r"\d", cell) and cell not in others) for cell in runs)
    return least <= len(runs) == len(set(runs)) < len(cells) and are_ids


def check_no_table(source: Source, rows: Sequence[Cells]) -> None:
    """Refuse a table with no header that would give nonsense as one basket a line."""
    if len(rows) <= 3 or len(set(map(len, rows))) > 1 or len(rows[0]) == 1:
        return
    columns, values = list(zip(*rows, strict=True)), set(chain.from_iterable(rows))
    if len(columns) == 2:
        is_long = len(set(columns[1])) > 1 and _numbers_orders(columns[0], set(columns[1]), 2)
    else:
        is_long = any(map(is_word, values)) and any(_numbers_orders(c, set(), 2 + len(rows) / 20) for c in columns)
    if is_long:
        kind, layout = "orders and items", "long"
    elif repeat(rows) and (_are_flags(values) or any(map(is_word, values))):
        kind, layout = ("flags", "onehot") if _are_flags(values) else ("a table", "table")
    else:
        return
    raise source.error(f"these may be {kind} with no header; use --layout {layout} --header-line 0, or --layout lines")
