"""Where a table starts among rows of text, and what its columns are called. For CSV files and spreadsheets."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

import polars as pl

from ..messages.json_records import MAX_COLUMNS, literal_names
from ..source import Source
from .titles import COMMENTS, FENCE, NUMBER, Row, is_datum, is_word, reach, titles_of_table

SAMPLE_ROWS = 100
BATCH_CELLS = 1 << 19
_SCALE_COLUMNS = 6


def check_width(source: Source, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise source.error(f"{columns:,} columns are more than the limit of {MAX_COLUMNS:,}")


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
        width, filled = len(self.names), reach(cells)
        if not filled:
            self.source.note(f"skipped empty rows, the first on line {line}", "empty rows")
            return None
        if cells == [FENCE] or (len(cells) < width and cells[0].startswith(COMMENTS)):
            return None
        if filled > width:
            raise self.source.error(
                f"{filled} cells under a header of {width}; quote cells that hold the separator,"
                " or check --separator and --header-line",
                line,
            )
        if len(cells) < width:
            self.source.note(f"line {line} has {len(cells)} of {width} cells; the rest count as empty", "short rows")
        return cells[:width] + [""] * (width - len(cells))


def find_header(source: Source, sample: Sequence[Row], may_be_baskets: bool = False) -> Header:
    """Find the header among a file's first rows: the first row that is no title, comment or export detail.

    If the rows `may_be_baskets`, the caller judges whether that row is a header at all.
    """
    rows = [row for row in sample if row[0] >= (source.header_line or 0) and reach(row[1])]
    if not rows:
        raise source.error(
            f"nothing on line {source.header_line} or after" if source.header_line else "the file is empty"
        )
    at = titles_of_table(rows) if source.header_line is None else 0
    (line, cells), body = rows[at], [cells for _, cells in rows[at + 1 :]]
    if source.header_line == 0 or (
        source.header_line is None and not may_be_baskets and _is_data(source, line, cells, body)
    ):
        return Header(source, _names(source, [""] * max(map(reach, [cells, *body]))), line - 1)
    if at:
        source.note(f"took line {line} as the header and skipped what is above it; --header-line overrides that")
    # Nameless columns on the right count only if they hold something.
    width = min(len(cells), max(map(reach, [cells, *body])))
    return Header(source, _names(source, cells[:width]), line)


def _is_data(source: Source, line: int, cells: list[str], body: list[list[str]]) -> bool:
    """Whether the file has no header. There is a doubt only if each column of numbers starts with a number."""
    columns = list(zip(cells, *body[:20], strict=False))
    numeric = [column for column in columns if body and all(map(NUMBER.fullmatch, column[1:]))]
    tops = [column[0].strip() for column in numeric]
    if not (any(map(is_datum, tops)) and all(map(NUMBER.fullmatch, tops))):
        return False
    # Numbers make names if they count the columns, rise along many (months, wavelengths), or are items above flags.
    whole = [int(top) for top in tops if top.isdecimal() and len(top) < 19]
    is_scale = len(tops) >= _SCALE_COLUMNS and all(low < high for low, high in pairwise(whole))
    is_scale = len(whole) == len(tops) and (is_scale or (len(tops) > 1 and whole == list(range(len(tops)))))
    if is_scale or cells[:3] == ["0", "1", "2"]:
        return False
    if {cell for column in numeric for cell in column[1:]} <= {"0", "1"} and not set(tops) <= {"0", "1"}:
        return False
    if any(is_word(top) and top in below for top, *below in columns):
        source.note("it has no header, so its columns are column_1, column_2, ...; --header-line overrides that")
        return True
    raise source.error(
        f"cannot tell if this is a header or data; use --header-line {line} for a header, or else --header-line 0",
        line,
    )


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
