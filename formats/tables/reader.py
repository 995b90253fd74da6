"""The one table reader: CSV in any dialect, JSON Lines, Parquet, spreadsheets and ARFF.

Cells of text formats stay text; `cells` says what they mean. Use `read_batches` for rows that are written out
again, `read_values` for rows that are computed on, and `read_pairs` for both.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from ...core.errors import DriftmillError
from ..messages.json_records import flat_table
from ..source import Source
from ..values.cells import column_key
from ..values.numerals import Picker, PlainNumbers
from .delimited import read_delimited
from .odd_rows import data_rows


class _Batch(NamedTuple):
    written: pl.DataFrame
    flat: pl.DataFrame
    commas: bool = True  # whether a cell may be a number with a comma


def _has_commas(table: pl.DataFrame) -> bool:
    return any(column.str.contains(",", literal=True).any() for column in table if column.dtype == pl.String)


def _by_kind(source: Source, nested: bool) -> Iterator[_Batch]:
    """The rarer readers are imported when needed, to keep start-up short."""
    match source.kind:
        case "text":
            return (_Batch(batch, batch, commas) for batch, commas in data_rows(source, read_delimited(source)))
        case "parquet":
            from .parquet import read_parquet

            pairs = ((batch, flat_table(batch)) for batch in read_parquet(source))
            return (_Batch(batch, flat, _has_commas(flat)) for batch, flat in pairs)
        case "jsonl" | "json":
            from .jsonlines import read_json

            return (_Batch(*pair) for pair in read_json(source, nested))
        case "spreadsheet":
            from .spreadsheet import read_spreadsheet

            batches = ((batch, True) for batch in read_spreadsheet(source))
            return (_Batch(batch, batch) for batch, _ in data_rows(source, batches))
        case "arff":
            from .arff import read_arff

            return (_Batch(batch, batch, commas=False) for batch in read_arff(source))


def _read(source: Source, nested: bool) -> Iterator[_Batch]:
    """Batches that have rows, or else one that has only the columns."""
    empty = last = None
    for batch in _by_kind(source, nested):
        if batch.flat.height:
            yield (last := batch)
        else:
            empty = batch
    if last is None:
        yield empty or _Batch(pl.DataFrame(), pl.DataFrame())


def read_batches(source: Source) -> Iterator[pl.DataFrame]:
    """Yield the rows as they were written, in order, a bounded number at a time.

    There is always one batch. Only in JSON, and for the weights of ARFF, can batches differ in their columns.
    """
    return (batch.written for batch in _read(source, nested=True))


def read_values(source: Source, is_verbatim: Picker | None = None) -> Iterator[pl.DataFrame]:
    """Like `read_batches`, but "1.234,5" is spelled "1234.5", and nested JSON is flat, as in a Kafka message.

    `is_verbatim` picks the columns that hold no numbers however they look.
    """
    return (values for _, values in read_pairs(source, is_verbatim, nested=False))


def read_pairs(
    source: Source, is_verbatim: Picker | None = None, nested: bool = True
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield each batch as `read_batches` and as `read_values` would. Unless `nested`, both are flat."""
    plain = PlainNumbers(source, is_verbatim)
    for written, flat, commas in _read(source, nested):
        yield written, plain(flat) if commas or plain.needed else flat


def join_batches(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """One table from batches whose columns and types may differ."""
    try:
        return pl.concat(batches, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise DriftmillError(f"a column changes its shape midway: {str(error).splitlines()[0]}") from error


def read_table(source: Source) -> pl.DataFrame:
    """Read all rows as they were written."""
    return join_batches(read_batches(source))


def find_column(columns: Sequence[str], name: str) -> str:
    """The column that a user means by `name`, whatever its letter case, padding and spaces or underscores."""
    for key in (str, lambda text: text.strip().casefold(), column_key):
        matches = [column for column in columns if key(column) == key(name)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise DriftmillError(f"{name!r} could be any of the columns {', '.join(map(repr, matches))}")
    shown = ", ".join(column[:60] for column in columns[:20]) + (", ..." if len(columns) > 20 else "")
    raise DriftmillError(f"no column {name!r}; the columns are {shown}")
