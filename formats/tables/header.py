"""Where a table starts among rows of text, and what its columns are called. For CSV files and spreadsheets."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import polars as pl

from ..messages.json_records import MAX_COLUMNS, literal_names
from ..source import Source

SAMPLE_ROWS = 100
BATCH_CELLS = 1 << 19

Row = tuple[int, list[str]]  # a line number and the cells that start there

_NUMBER = re.compile(r"\s*[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?\s*")


def check_width(source: Source, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise source.error(f"{columns:,} columns are more than the limit of {MAX_COLUMNS:,}")


def _reach(cells: Sequence[str]) -> int:
    """The number of cells up to the last filled one."""
    reach = len(cells)
    while reach and not cells[reach - 1].strip():
        reach -= 1
    return reach


@dataclass(frozen=True)
class Header:
    """A table's column names. Its data starts after `line`."""

    source: Source
    names: list[str]
    line: int

    def __post_init__(self) -> None:
        if any(name.startswith(("*", "^")) for name in self.names):
            self.names[:] = literal_names(pl.DataFrame(schema=self.schema)).columns

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema(dict.fromkeys(self.names, pl.String()))

    def batches(self, rows: Iterable[Row]) -> Iterator[pl.DataFrame]:
        """Fit rows of any length to the columns. Empty cells become null, and empty rows are skipped."""
        fitted = filter(None, (self._fit(*row) for row in rows))
        while batch := list(islice(fitted, BATCH_CELLS // len(self.names))):
            columns = dict(zip(self.names, zip(*batch, strict=True), strict=True))
            yield pl.DataFrame(columns, self.schema).select(pl.all().replace("", None))

    def _fit(self, line: int, cells: list[str]) -> list[str] | None:
        width, reach = len(self.names), _reach(cells)
        if not reach:
            self.source.note(f"skipped empty rows, the first on line {line}", "empty rows")
            return None
        if cells == ["```"]:  # The end of a code fence, copied with the table.
            return None
        if reach > width:
            raise self.source.error(
                f"{reach} cells under a header of {width}; quote cells that hold the separator,"
                " or check --separator and --header-line",
                line,
            )
        if len(cells) < width:
            self.source.note(f"line {line} has {len(cells)} of {width} cells; the rest count as empty", "short rows")
        return cells[:width] + [""] * (width - len(cells))


def find_header(source: Source, sample: Sequence[Row]) -> Header:
    """Find the header among a file's first rows: the first row that is no title, comment or export detail."""
    rows = [row for row in sample if row[0] >= (source.header_line or 0) and _reach(row[1])]
    if not rows:
        raise source.error(
            f"nothing on line {source.header_line} or after" if source.header_line else "the file is empty"
        )
    if source.header_line == 0:
        return Header(source, _names(source, [""] * max(_reach(cells) for _, cells in rows)), 0)
    at = 0 if source.header_line else _count_titles(rows)
    (line, cells), body = rows[at], [cells for _, cells in rows[at + 1 :]]
    if at:
        source.note(f"took line {line} as the header and skipped what is above it; --header-line overrides that")
    if not source.header_line:
        _note_odd_header(source, line, cells, body)
    # Nameless columns on the right count only if they hold something.
    width = min(len(cells), max(map(_reach, [cells, *body])))
    return Header(source, _names(source, cells[:width]), line)


def _is_datum(cell: str) -> bool:
    """Whether a cell is a number, other than a year, which may well be a name."""
    return bool(_NUMBER.fullmatch(cell)) and not re.fullmatch(r"(19|20)\d\d", cell)


def _count_titles(rows: Sequence[Row]) -> int:
    lengths = Counter(len(cells) for _, cells in rows)
    length = max(lengths, key=lambda length: (lengths[length], length))
    width = max(_reach(cells) for _, cells in rows if len(cells) == length)
    (top_line, top), *below = rows
    if below and below[0][0] == top_line + 1 and 2 <= len(top) == length - 1 <= len(below[0][1]) - 1:
        return 0  # As likely a header with a name missing, which must not cost the row under it.
    for at, (_, cells) in enumerate(rows):
        filled = [cell for cell in cells if cell.strip()]
        comment = cells[0].startswith("#") and len(cells) != length
        narrow = _reach(cells) < width and len(filled) <= max(2, width // 2)
        if not (comment or narrow or len(filled) <= width // 3):
            # A row with numbers is data, so the first row was the header after all.
            return 0 if any(map(_is_datum, filled)) else at
    return 0


def _note_odd_header(source: Source, line: int, cells: list[str], body: list[list[str]]) -> None:
    columns = zip(cells, *body[:20], strict=False)
    names = [name for name, *below in columns if below and all(map(_NUMBER.fullmatch, below))]
    if all(map(_NUMBER.fullmatch, cells)) or (any(map(_is_datum, names)) and all(map(_NUMBER.fullmatch, names))):
        source.note(f"the header on line {line} looks like data; if the file has none, use --header-line 0")
    if len(body) > 5:
        first, *rest = body[:20]
        columns = zip(first, *rest, strict=False)
        tops = [top for top, *below in columns if all(map(_NUMBER.fullmatch, below))]
        if len(tops) > 1 and any(map(str.strip, tops)) and not any(map(_NUMBER.fullmatch, tops)):
            source.note("the row under the header looks like units or a second header, but is read as data")


def _names(source: Source, cells: Sequence[str]) -> list[str]:
    """Unpadded, distinct names."""
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = cell.strip() or f"column_{position}"
        while name in names:
            source.note(f"column {position} repeats the name {name!r}, so it is called '{name}_{position}'", "repeats")
            name = f"{name}_{position}"
        names[name] = None
    return list(names)
