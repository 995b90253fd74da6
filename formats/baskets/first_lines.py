"""What the first lines of a text of baskets are: a table's header, a title, or baskets like the rest.

Nothing marks them, so they are judged by the lines below. A basket's items come again there, and at any place in a
line, while a table's values keep to their columns. Where that leaves a doubt, the user is asked.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, takewhile, zip_longest

from ..source import Source
from .layouts import FLAGS, NUMBERED_COLUMN, SAMPLE_ROWS, is_list_header, names_baskets, repeat, wander

FENCE = "```"  # around text copied from Markdown
COMMENTS = ("# ", "sep=", FENCE)
_MAX_TITLE_LINES = 10
_NUMBERS = re.compile(r"[\d\s,;|.:/+-]*")
# What a title may have, and the names of items either have too or hardly ever.
_TRAITS = tuple(map(re.compile, (r"\d", ":", r"(?<!\S)[a-z]", r"(?<!\S)[A-Z]", r"[^\x00-\u036f]")))
_TITLE_WORDS = 3
_MANY_LINES = 100  # If at most one in so many has only items of its own, a first line that has is hardly a basket.

Row = Sequence[str]


def sample(source: Source) -> list[str]:
    return source.head.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]


def _cells(lines: list[str], separator: str) -> list[list[str]]:
    """Rows with any filled cell. This is for a first look, so quotes are only taken to hide separators."""
    unquoted = re.sub(
        r'"([^"]*)"', lambda quoted: re.sub(f"[\n{re.escape(separator)}]", "_", quoted[1]), "\n".join(lines)
    )
    rows = ([cell.strip() for cell in line.split(separator)] for line in unquoted.split("\n"))
    return [row for row in rows if any(row)]


def _is_word(cell: str) -> bool:
    return not _NUMBERS.fullmatch(cell)


def _are_flags(values: set[str]) -> bool:
    return {value.lower() for value in values} <= FLAGS


def names_above_lines(source: Source) -> int:
    """How many names a header such as `items` or `TID,Items` has, if longer rows of items follow it. Else 0."""
    header, *rows = _cells(sample(source), source.delimiter or ",") or [[""]]
    names = [name for name in header if name] or header
    is_header = is_list_header(names) and any(any(row[len(names) :]) for row in rows)
    return len(names) if is_header and not any(names[-1] in row for row in rows) else 0


def _is_header(source: Source, first: Row, rows: Sequence[Row]) -> bool:
    """Whether the first of some rows of one width names their columns, or else is a basket like the others."""
    names, values = set(first) - {""}, set(chain.from_iterable(rows))
    if _are_flags(values) and not names <= values:
        return True
    if not any(map(_is_word, names)):  # Numbers are names only as a count of the columns.
        return list(filter(None, first)) == list(map(str, range(len(names)))) and not names & values
    body = [row for row in rows if row != first]  # Files that were joined repeat their header.
    columns = zip(first, zip_longest(*body, fillvalue=""), strict=False)
    if any(_is_word(name) and all(cells) and not any(map(_is_word, cells)) for name, cells in columns):
        return True
    if names_baskets(first) and not any(names.intersection(row) for row in body):
        return True
    words = [[cell if _is_word(cell) else "" for cell in row] for row in body]
    recurring, wandering = names & values, wander(words)
    if 2 * len(recurring) >= len(names) or (recurring and wandering):
        return False
    filled = list(filter(None, chain.from_iterable(body)))
    keep_columns = not wandering and (len(set(filled)) < len(filled) or not all(map(_is_word, filled)))
    if source.header_line or repeat(body) or (keep_columns and not recurring):
        return True
    raise source.error(
        f"cannot tell if {', '.join(first[:5])} is a header or the first basket; use --header-line 0 if it is a "
        "basket, --layout table if it heads a table, or --layout lines --header-line 1 if it heads baskets"
    )


def has_header(source: Source) -> bool:
    """Whether the text is a table."""
    if source.header_line == 0 or names_above_lines(source):
        return False
    rows = _cells(sample(source)[(source.header_line or 1) - 1 :], source.delimiter or ",")
    if not source.delimiter or not rows:
        return bool(rows and is_list_header(rows[0]))
    return is_table(source, rows)


def is_table(source: Source, rows: Sequence[Row]) -> bool:
    """Whether the rows are of one width, under a header."""
    width, regular = Counter(map(len, rows)).most_common(1)[0]
    filled = (at for at, row in enumerate(rows[:_MAX_TITLE_LINES]) if len(row) == width < 2 * sum(map(bool, row)) + 1)
    at = next(filled, None)
    if at is None or width == 1 or regular < max(0.9 * (len(rows) - at), 2 * at):
        return False
    return _is_header(source, rows[at], rows[at + 1 :])


def _numbers_orders(cells: Row, others: set[str], least: float) -> bool:
    """Whether a column has at least so many ids, each in a run of rows and nowhere else."""
    runs = [cell for cell, _ in groupby(cells)]
    are_ids = all(cell.isdigit() or (re.search(r"\d", cell) and cell not in others) for cell in runs)
    return least <= len(runs) == len(set(runs)) < len(cells) and are_ids


def check_no_table(source: Source, skip: int) -> None:
    """Refuse a table with no header that would give nonsense as one basket a line."""
    rows = _cells(sample(source)[skip:], source.delimiter or " ")
    if len(rows) <= 3 or len(set(map(len, rows))) > 1 or len(rows[0]) == 1:
        return
    columns, values = list(zip(*rows, strict=True)), set(chain.from_iterable(rows))
    if len(columns) == 2:
        is_long = len(set(columns[1])) > 1 and _numbers_orders(columns[0], set(columns[1]), 2)
    else:
        is_long = any(map(_is_word, values)) and any(_numbers_orders(c, set(), 2 + len(rows) / 20) for c in columns)
    if is_long:
        kind, layout = "orders and items", "long"
    elif repeat(rows) and (_are_flags(values) or any(map(_is_word, values))):
        kind, layout = ("flags", "onehot") if _are_flags(values) else ("a table", "table")
    else:
        return
    raise source.error(f"these may be {kind} with no header; use --layout {layout} --header-line 0, or --layout lines")


def _is_unlike(row: Row, items: set[str]) -> bool:
    traits = (trait for trait in _TRAITS if any(map(trait.search, row)))
    return any(20 * sum(map(bool, map(trait.search, items))) < len(items) for trait in traits)


def title_rows(source: Source, cells: Iterable[Row], spaced: bool = False) -> int:
    """How many rows a title takes that no gap sets off. Nothing of it comes again, and it is spelled unlike items."""
    rows = [list(dict.fromkeys(filter(None, row))) for row in cells]
    lines_with = Counter(chain.from_iterable(rows))

    def is_apart(row: Row) -> bool:
        return all(lines_with[item] == 1 for item in row)

    top = list(takewhile(is_apart, rows[:_MAX_TITLE_LINES]))
    below = list(filter(None, rows[len(top) :]))
    items, titles = set(chain.from_iterable(below)), 0
    others = sum(map(is_apart, below))
    stands_out, is_alone = len(below) >= _MANY_LINES * max(others, 1), len(below) > _MAX_TITLE_LINES and not others
    for number, row in enumerate(top if below else (), 1):
        if not any(map(_is_word, row)):
            continue
        words, unlike = len(" ".join(row).split()), _is_unlike(row, items)
        is_long = len(row) == 1 and words >= _TITLE_WORDS and all(len(item.split()) < words for item in items)
        is_phrase = spaced or len(row) == 1
        if unlike and (is_phrase or len(row) == 2 < words) and (stands_out or (is_alone and words >= _TITLE_WORDS)):
            titles = number
        elif (unlike and words > 1) or is_long or (stands_out and is_phrase):
            raise source.error(
                f"cannot tell if {' '.join(row)[:60]!r} is a title or a basket; "
                f"use --header-line {number} to skip it, or --header-line {titles} to keep it",
                number,
            )
    return _noted(source, titles)


def _noted(source: Source, titles: int) -> int:
    if titles:
        source.note(f"took no baskets from the lines up to {titles}; --header-line overrides that")
    return titles


def title_lines(source: Source) -> int:
    """How many lines come before the first basket: comments, a title, `item1,item2`, or words above only numbers."""
    if source.header_line is not None:
        return source.header_line
    lines = sample(source)
    most = min(_MAX_TITLE_LINES, len(lines) // 4)
    wordy = [number for number, line in enumerate(lines, 1) if _is_word(line)]
    titles = wordy[-1] if wordy and wordy[-1] <= most else 0
    blank = [number for number, line in enumerate(lines[:-1], 1) if not line.strip()]
    if blank and blank[0] > 1 and blank[-1] <= most:
        later = "\n".join(lines[blank[-1] :])  # The only gap sets off a title, if nothing of it comes again.
        above = (cell.strip() for line in lines[: blank[-1]] for cell in line.split(source.delimiter))
        titles = titles if any(cell and cell in later for cell in above) else max(titles, blank[-1])
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        names = line.split(source.delimiter)
        is_numbered = all(map(NUMBERED_COLUMN.fullmatch, names)) and not any(
            set(names).intersection(other.split(source.delimiter)) for other in lines[number:] if other != line
        )
        if line.startswith(COMMENTS) or is_numbered:
            titles = max(titles, number if line.strip() else 0)
        elif number > titles:
            break
    if names_above_lines(source):
        titles = max(titles, next(number for number, line in enumerate(lines, 1) if line.strip()))
    rows = (list(chain(*_cells([line], source.delimiter or " "))) for line in lines)
    return _noted(source, titles) or title_rows(source, rows, spaced=not source.delimiter)
