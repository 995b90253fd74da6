"""Excel and OpenDocument workbooks. Cells become the text that a CSV export would hold."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain, islice
from typing import IO

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from ..source import Source
from ..values.cells import EXACT_INTEGERS
from .header import SAMPLE_ROWS, check_width, find_header

MAX_UNPACKED_BYTES = 2 << 30
MAX_CELLS = 50_000_000


def _check_size(source: Source, file: IO[bytes]) -> None:
    """A sheet is loaded as a full grid, so one stray cell in a far corner would take gigabytes."""
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise source.error(f"the workbook unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB; save it as CSV")
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as sheet:
                corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if corner and reduce(lambda n, letter: 26 * n + letter - 64, corner[1], 0) * int(corner[2]) > MAX_CELLS:
                cell = (corner[1] + corner[2]).decode()
                raise source.error(f"a sheet reaches to {cell}, past the limit of {MAX_CELLS:,} cells; save it as CSV")


def _choose_sheet(source: Source, book: CalamineWorkbook) -> CalamineSheet:
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    listed = ", ".join(map(repr, book.sheet_names))
    if source.sheet is not None:
        if source.sheet not in book.sheet_names:
            raise source.error(f"no sheet {source.sheet!r}; the sheets are {listed}")
        return load(source.sheet)
    chosen = None
    for sheet in map(load, book.sheet_names):
        chosen = sheet if chosen is None or sheet.height > 10 * chosen.height else chosen  # Past a cover page.
    if chosen is None:
        raise source.error("the file is empty")
    if len(book.sheet_names) > 1:
        source.note(f"read sheet {chosen.name!r} of {listed}; --sheet picks another")
    return chosen


def _text(cell: object) -> str:
    if type(cell) is str:
        return cell
    if type(cell) is float and cell.is_integer() and abs(cell) <= EXACT_INTEGERS:
        return str(int(cell))
    return str(cell).lower() if type(cell) is bool else str(getattr(cell, "value", cell))  # Errors have a `value`.


def read_spreadsheet(source: Source, may_be_baskets: bool = False) -> Iterator[pl.DataFrame]:
    """Yield the rows of the chosen sheet, or else of the first that is no cover page."""
    try:
        with source.open_seekable() as file:
            _check_size(source, file)
            file.seek(0)
            sheet = _choose_sheet(source, CalamineWorkbook.from_filelike(file))
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise source.error(f"not a readable workbook ({error}); a zip archive must be unpacked first") from error
    check_width(source, sheet.width)
    cells: Iterable[Sequence[object]] = sheet.iter_rows(preserve_errors=True) if sheet.height else ()
    rows = ((line, list(map(_text, row))) for line, row in enumerate(cells, 1))
    sample = list(islice(rows, SAMPLE_ROWS + (source.header_line or 0)))
    header = find_header(source, sample, may_be_baskets)
    yield pl.DataFrame(schema=header.schema)
    yield from header.batches(row for row in chain(sample, rows) if row[0] > header.line)
