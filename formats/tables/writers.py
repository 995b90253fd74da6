"""CSV and Parquet from batches whose columns and types may change on the way. `output.write_table` calls these."""

import csv
import io
import shutil
import tempfile
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import polars as pl
import polars.selectors as cs

from ...core.errors import DriftmillError
from ..values.cells import spelled

_HELD_BYTES = 128 << 20
_FORMULA = r"^\s*[=+@-]"
_FIRST_BYTES = list(b"=+@-\t\n\v\f\r \xc2\xe1\xe2\xe3")  # Of those signs and of every space: a quicker first test.
# Signed numbers, amounts and phone numbers: digits with punctuation that can call nothing.
_HARMLESS = (
    r"(?i)^\s*(-+|\++|[+-](inf(inity)?|nan)"
    r"|[+-][\s(.,$€£¥]*\d[\d\s().,/:'’-]*(e[+-]?\d+|[%$€£¥]|(x|ext\.?|#)\s*\d+)?)\s*$"
)


def _escape_formulas(column: pl.Series) -> pl.Series:
    """Put an apostrophe before each cell that a spreadsheet would run."""
    if column.cast(pl.Float64, strict=False).count() == column.count():
        return column
    runs = column.str.contains(_FORMULA) & ~column.str.contains(_HARMLESS)
    return ("'" + column).alias(column.name).zip_with(runs, column)


def _csv_cells(batch: pl.DataFrame) -> pl.DataFrame:
    """Numbers, booleans and times stay for polars to spell. All else is text, and may need escaping."""
    others = batch.select(~(cs.numeric() | cs.boolean() | cs.date() | cs.datetime() | cs.time()))
    texts = pl.DataFrame(list(map(spelled, others)))
    suspects = texts.select(pl.all().cast(pl.Binary).bin.get(0, null_on_oob=True).is_in(_FIRST_BYTES).any())
    return batch.with_columns(_escape_formulas(text) if suspects[text.name][0] else text for text in texts)


def _write_header(names: Iterable[str], file: BinaryIO, separator: str) -> None:
    if cells := _escape_formulas(pl.Series(list(names), dtype=pl.String)).to_list():
        pl.DataFrame([cells], orient="row").write_csv(file, include_header=False, separator=separator)


def write_csv(batches: Iterable[pl.DataFrame], file: BinaryIO, folder: Path, separator: str) -> None:
    """Lists and objects are written as JSON. `file` must be readable too, in case a column appears late."""
    names: dict[str, None] = {}
    late = False
    for batch in batches:
        if not names:
            _write_header(batch.columns, file, separator)
        late |= bool(names) and not names.keys() >= set(batch.columns)
        names |= dict.fromkeys(batch.columns)
        if batch.columns != list(names):
            batch = batch.with_columns(pl.lit(None).alias(name) for name in names if name not in batch)[list(names)]
        _csv_cells(batch).write_csv(file, include_header=False, separator=separator)
    if late:
        _widen(list(names), file, folder, separator)


def _widen(names: list[str], file: BinaryIO, folder: Path, separator: str) -> None:
    """Write the file again under its full header, with the early rows padded."""
    with tempfile.TemporaryFile(dir=folder) as narrow:
        file.seek(0)
        shutil.copyfileobj(file, narrow)
        narrow.seek(0)
        file.seek(0)
        file.truncate()
        _write_header(names, file, separator)
        rows = csv.reader(io.TextIOWrapper(narrow, "utf-8", newline=""), delimiter=separator)
        wide = io.TextIOWrapper(file, "utf-8", newline="")
        padded = (row + [""] * (len(names) - len(row)) for row in islice(rows, 1, None))
        csv.writer(wide, delimiter=separator, lineterminator="\n").writerows(padded)
        wide.detach()


def write_parquet(batches: Iterable[pl.DataFrame], file: BinaryIO, folder: Path) -> None:
    """A Parquet file has one schema, known only after the last batch. So the batches wait, on disk if they are many."""
    parts, size = [], 0
    try:
        with tempfile.TemporaryDirectory(dir=folder, prefix=".", suffix=".partial") as waiting:
            for number, batch in enumerate(batches):
                views = 16 * batch.height * batch.dtypes.count(pl.String())  # Polars' estimate leaves them out.
                size += views + int(batch.estimated_size())
                if size <= _HELD_BYTES or not number:
                    parts.append(batch.lazy())
                else:
                    batch.write_ipc(part := Path(waiting, str(number)))
                    parts.append(pl.scan_ipc(part, glob=False))
            table = pl.concat(parts or [pl.LazyFrame()], how="diagonal_relaxed", parallel=False)
            table.sink_parquet(file, compression_level=1)  # As small as the default level makes it, in less time.
    except pl.exceptions.PolarsError as error:
        raise DriftmillError(f"cannot write Parquet: {str(error).splitlines()[0]}") from error
