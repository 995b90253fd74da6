"""What stands above the data of a table or of baskets: comments, titles and details of the export.

Few files mark these, so they are judged by the rows below. Over a table, a title is narrower than they are. Baskets
have no one width, so there a title shares nothing with them, and is spelled unlike their items.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice, pairwise, takewhile, zip_longest

from ..source import Source

Row = tuple[int, list[str]]  # a line number and the cells that start there

FENCE = "```"  # around text copied from Markdown
COMMENTS = ("# ", "sep=", FENCE)
MAX_TITLE_ROWS = 10
NUMBER = re.compile(r"\s*[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?\s*")
_NO_WORD = re.compile(r"[\d\s,;|.:/+-]*")
# What a title may have, and the names of items either have too or hardly ever.
_TRAITS = tuple(map(re.compile, (r"\d", ":", r"(?<!\S)[a-z]", r"(?<!\S)[A-Z]", r"[^\x00-\u036f]")))
_TITLE_WORDS = 3
_MANY_LINES = 100  # If at most one in so many has only items of its own, a first line that has is hardly a basket.


def first_rows(source: Source, separator: str, most: int, start: int = 1) -> list[Row]:
    """A first look at a text: its filled rows from line `start` on, with unpadded cells."""
    lines = islice(io.StringIO(source.head), start - 1, start - 1 + most)
    reader = csv.reader(lines, delimiter=separator, quotechar=source.quote or None, skipinitialspace=True)
    rows, line = [], start
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            rows.append((line, cells))
        line = start + reader.line_num
    return rows


def reach(cells: Sequence[str]) -> int:
    """The number of cells up to the last filled one."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count


def is_word(cell: str) -> bool:
    return not _NO_WORD.fullmatch(cell)


def is_datum(cell: str) -> bool:
    """Whether a cell is a number, other than a year, which may well be a name."""
    return bool(NUMBER.fullmatch(cell)) and not re.fullmatch(r"(19|20)\d\d", cell)


def heads_numbers(first: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Whether a word stands above a column that has none, which only a header does."""
    columns = zip(first, zip_longest(*body, fillvalue=""), strict=False)
    return any(is_word(name) and all(cells) and not any(map(is_word, cells)) for name, cells in columns)


def _comments(rows: Sequence[Row]) -> int:
    return len(list(takewhile(lambda row: row[1][0] == "#" or row[1][0].startswith(COMMENTS), rows[:-1])))


def _gaps(rows: Sequence[Row]) -> list[int]:
    """The rows that come after an empty line."""
    return [at for at, (above, row) in enumerate(pairwise(rows), 1) if row[0] > above[0] + 1]


def _names_all_columns(rows: Sequence[Sequence[str]], width: int) -> bool:
    """Whether the first row is surely a header, so that a row with gaps above it only names groups of columns."""
    names = {cell.strip() for cell in rows[0]} - {""} if len(rows) > 3 else set()
    is_plain = all(re.fullmatch(r"(?i)[^\W\d][\w ]{2,}|id", name) for name in names)  # Unlike most units.
    return len(names) == width and is_plain and heads_numbers(rows[0], rows[1:])


def titles_of_table(rows: Sequence[Row]) -> int:
    """How many of a table's filled rows come before its header."""
    lengths = Counter(len(cells) for _, cells in rows)
    length = max(lengths, key=lambda length: (lengths[length], length))
    width = max(reach(cells) for _, cells in rows if len(cells) == length)
    if width == 1:
        gap = next(iter(_gaps(rows[:MAX_TITLE_ROWS])), 0)
        return max(_comments(rows), gap if len(" ".join(rows[0][1]).split()) >= _TITLE_WORDS else 0)
    (top_line, top), *below = rows
    is_short = below and below[0][0] == top_line + 1 and 2 <= len(top) == length - 1 <= len(below[0][1]) - 1
    if is_short and not top[0].startswith(COMMENTS):
        return 0  # As likely a header with a name missing, which must not cost the row under it.
    for at, (_, cells) in enumerate(rows):
        filled = [cell for cell in cells if cell.strip()]
        comment = cells[0].startswith("#") and len(cells) != length
        narrow = reach(cells) < width and len(filled) <= max(2, width // 2)
        groups = len(filled) < width and _names_all_columns([cells for _, cells in rows[at + 1 :]], width)
        if not (comment or narrow or groups or len(filled) <= width // 3):
            # A row with numbers is data, so the first row was the header after all.
            return 0 if any(map(is_datum, filled)) else at
    return 0


def titles_of_baskets(source: Source, rows: Sequence[Row], spaced: bool = False) -> int:
    """How many filled rows come before the first basket. `spaced` says that spaces separate the items."""
    most = min(MAX_TITLE_ROWS, (len(rows) + 2) // 4)
    wordy = [count for count, (_, cells) in enumerate(rows, 1) if any(map(is_word, cells))]
    titles = max(_comments(rows), wordy[-1] if wordy and wordy[-1] <= most else 0)
    if (gaps := _gaps(rows)) and gaps[-1] <= most:  # The only gap sets off a title, if nothing of it comes again.
        above, below = (
            [cell for _, cells in part for cell in cells if cell] for part in (rows[: gaps[-1]], rows[gaps[-1] :])
        )
        items_recur = len(set(below)) < len(below)  # Otherwise that proves nothing.
        titles = max(titles, gaps[-1]) if items_recur and set(above).isdisjoint(below) else titles
    return titles or _unmarked_titles(source, rows, spaced)


def _is_unlike(cells: Sequence[str], items: set[str]) -> bool:
    traits = (trait for trait in _TRAITS if any(map(trait.search, cells)))
    return any(20 * sum(map(bool, map(trait.search, items))) < len(items) for trait in traits)


def _unmarked_titles(source: Source, rows: Sequence[Row], spaced: bool) -> int:
    baskets = [list(dict.fromkeys(filter(None, cells))) for _, cells in rows]
    lines_with = Counter(chain.from_iterable(baskets))

    def is_apart(basket: list[str]) -> bool:
        return all(lines_with[item] == 1 for item in basket)

    top = list(takewhile(is_apart, baskets[:MAX_TITLE_ROWS]))
    below = baskets[len(top) :]
    items, titles = set(chain.from_iterable(below)), 0
    others = sum(map(is_apart, below))
    stands_out, is_alone = len(below) >= _MANY_LINES * max(others, 1), len(below) > MAX_TITLE_ROWS and not others
    for count, cells in enumerate(top if below else (), 1):
        if not any(map(is_word, cells)):
            continue
        words, unlike = len(" ".join(cells).split()), _is_unlike(cells, items)
        is_long = len(cells) == 1 and words >= _TITLE_WORDS and all(len(item.split()) < words for item in items)
        is_phrase = spaced or len(cells) == 1
        if unlike and (is_phrase or len(cells) == 2 < words) and (stands_out or (is_alone and words >= _TITLE_WORDS)):
            titles = count
        elif (unlike and words > 1) or is_long or (stands_out and is_phrase):
            line = rows[count - 1][0]
            raise source.error(
                f"cannot tell if {' '.join(cells)[:60]!r} is a title or a basket; use --header-line {line} to skip it, "
                f"or --header-line {rows[titles - 1][0] if titles else 0} to keep it",
                line,
            )
    return titles
