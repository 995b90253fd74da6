"""CSV and its dialects.

Polars parses each block that is strictly regular. It would misread the rest (a stray quote, a short row) or
name no line, so those blocks go through Python's `csv`, which reads them as spreadsheets do.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import polars as pl

from ..source import MAX_LINE_BYTES, SEPARATORS, Source
from .header import SAMPLE_ROWS, Header, check_width, find_header
from .titles import COMMENTS, Row, first_rows, heads_numbers, titles_of_table

BLOCK_BYTES = 4 << 20
ONE_COLUMN = "\x1f"  # A separator that no text has.

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


def read_block(stream: io.BufferedReader, quote: bytes = b"") -> bytes:
    """The next few megabytes in whole lines, and a few lines more if that closes an open quote."""
    block = stream.read(BLOCK_BYTES) + stream.readline()
    more: list[bytes] = []
    unclosed = quote and quote in block and count_bytes(block, quote) % 2
    while unclosed and len(more) < 100:
        more.append(stream.readline())
        unclosed ^= more[-1].count(quote) % 2
    return block + b"".join(more)


def count_bytes(block: bytes, byte: bytes) -> int:
    """Several times faster than `bytes.count`."""
    data, step = np.frombuffer(block, np.uint8), 1 << 16  # A slice's comparison stays in the cache.
    return sum(int(np.count_nonzero(data[at : at + step] == ord(byte))) for at in range(0, len(data), step))


def _quotes_are_regular(data: np.ndarray, separator: bytes, quote: bytes) -> bool:
    """Whether quotes only open a cell, close it or double inside it."""
    quotes = np.flatnonzero(data == ord(quote))
    edge = np.zeros(256, bool)
    edge[list(b"\r\n" + separator + quote)] = True
    before, after = data.take(quotes[::2] - 1, mode="clip"), data.take(quotes[1::2] + 1, mode="clip")
    return len(quotes) % 2 == 0 and bool(edge[before].all() and edge[after].all())


def parse_regular(block: bytes, schema: pl.Schema, separator: bytes, quote: bytes) -> pl.DataFrame | None:
    """Parse a block whose every row is filled, of full width and rightly quoted; for any other, return None."""
    data = np.frombuffer(block, np.uint8)
    quoted = bool(quote) and quote in block
    if len(separator) > 1 or (quoted and not _quotes_are_regular(data, separator, quote)):
        return None
    if count_bytes(block, b"\n") * len(schema) > 16 * len(block):
        return None  # Padding so many short rows would take far more memory than the block.
    try:
        batch = pl.read_csv(
            block,
            has_header=False,
            schema=schema,
            separator=separator.decode(),
            quote_char=quote.decode() if quoted else None,
            null_values=[""] if quoted else None,
        )
    except pl.exceptions.PolarsError:
        return None
    first, last = batch.to_series(0), batch.to_series(-1)
    if last.has_nulls():  # Polars pads short rows with nulls.
        separators = data == ord(separator)
        if quoted:
            separators &= ~np.logical_xor.accumulate(data == ord(quote))
        if np.count_nonzero(separators) != batch.height * (batch.width - 1):
            return None
    if first.has_nulls() or str(first.min()) < "!":  # Only then can a row be blank.
        blank = pl.all().str.strip_chars().fill_null("") == ""
        if batch.filter(pl.first().str.strip_chars().fill_null("") == "").select(pl.all_horizontal(blank).any()).item():
            return None
    return batch


def _rows(source: Source, lines: Iterable[str], dialect: tuple[str, bool], start: int, stop: int) -> Iterator[Row]:
    """Parse the rows that begin before line `stop`. The first line has the number `start`."""
    reader = csv.reader(
        lines,
        delimiter=dialect[0],
        quotechar=source.quote or None,
        quoting=csv.QUOTE_MINIMAL if source.quote else csv.QUOTE_NONE,
        skipinitialspace=dialect[1],
        strict=True,
    )
    line = start
    try:
        while line < stop and (cells := next(reader, None)) is not None:
            check_width(source, len(cells))
            yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        hint = "the file is cut off or a quote is unbalanced; if its quotes are plain text, use --quote ''"
        raise source.error(f"{hint} ({error})", line) from error


def table_dialect(source: Source) -> tuple[str, bool]:
    """The separator, and whether a space after it is the file's style and so no part of a cell.

    The header has the last word: if it lacks the separator of the lines below, that is only a mark in their text.
    """
    separator = source.delimiter or ONE_COLUMN
    rows = first_rows(source, separator, SAMPLE_ROWS, source.header_line or 1)
    if not rows:
        return separator, False
    top = at = titles_of_table(rows) if source.header_line is None else 0
    lines = source.head.split("\n", rows[at][0] + 1)
    first, second = [*lines[rows[at][0] - 1 :], ""][:2]
    padded = 0 < first.count(f"{separator} ") == first.rstrip(separator).count(separator)
    cells, body = rows[at][1], [cells for _, cells in rows[at + 1 :]]
    if (padded or 10 * sum(len(row) == 1 for row in body) > len(body)) and not heads_numbers(cells, body):
        while top and rows[top - 1][0] + 1 == rows[top][0] and not rows[top - 1][1][0].startswith(COMMENTS):
            top -= 1  # These are no rows of a table, so what seemed to be their title heads them.
    header, *more = rows[top][1]
    if more or source.separator or source.header_line == 0:
        return separator, separator == " " or (padded and f"{separator} " in second)
    marks = (mark for mark in SEPARATORS if mark != separator and mark in header and mark in first + second)
    return next(marks, ONE_COLUMN), False


class _Lines:
    """A stream's lines as text. Those taken are kept as bytes."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream = stream
        self.taken: list[bytes] = []

    def __iter__(self) -> Iterator[str]:
        while line := self._stream.readline():
            self.taken.append(line)
            yield line.decode()


def read_delimited(source: Source) -> Iterator[tuple[pl.DataFrame, bool]]:
    """Yield each batch, and whether any of its cells may be a number with a comma."""
    stream = source.open_utf8()
    dialect = table_dialect(source)
    separator, padded, quote = dialect[0].encode(), dialect[1], source.quote.encode()
    comma_number = re.compile(re.escape(quote) + rb"[\s\d.'+$(A-Z\x80-\xff-]*+,\d" if separator == b"," else rb",\d")

    top, first = _Lines(stream), source.header_line or 1
    sample = list(_rows(source, islice(top, first - 1, None), dialect, first, first + SAMPLE_ROWS))
    header = find_header(source, sample)
    line = next((line for line, _ in sample if line > header.line), len(top.taken) + 1)
    block = b"".join(top.taken[line - 1 :]) + read_block(stream, quote)

    # Rows may end in nameless empty cells. The fast path reads those too, and drops them.
    spare = [f" {n}" for n in range(len(sample[-1][1]) - len(header.names))]
    schema = Header(source, header.names + spare, header.line).schema
    empty = True
    while block:
        regular = None if padded else parse_regular(block, schema, separator, quote)
        start, line = line, line + count_bytes(block, b"\n")
        if regular is not None and not any(regular[name].count() for name in spare):
            empty = False
            commas = (separator != b"," or quote in block) and comma_number.search(block)
            yield regular.drop(spare) if spare else regular, bool(commas)
        else:
            more = _Lines(stream)  # The block may end inside a cell.
            lines = chain(io.StringIO(block.decode(), newline="\n"), more)
            for batch in header.batches(_rows(source, lines, dialect, start, line + (not block.endswith(b"\n")))):
                empty = False
                yield batch, True
            line += len(more.taken)
        block = read_block(stream, quote)
    if empty:
        yield pl.DataFrame(schema=header.schema), False
