"""Parquet files. Polars reads them several times as fast as pyarrow, but it panics on some types, and cuts Spark's
INT96 times to the years 1677 to 2262 without a word. So pyarrow reads the files that have those."""

from collections.abc import Iterator
from itertools import chain
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ..messages.json_records import literal_names
from ..source import Source
from .arrow_types import from_arrow, suits_polars
from .header import BATCH_CELLS, check_width


def _batches(source: Source, stream: IO[bytes]) -> Iterator[pl.DataFrame]:
    file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", buffer_size=1 << 16, pre_buffer=False)
    schema = file.schema_arrow
    check_width(source, len(schema))
    rows = 2 * BATCH_CELLS // max(len(schema), 1)
    if suits_polars(schema) and all(column.physical_type != "INT96" for column in file.schema):
        stream.seek(0)
        table = pl.scan_parquet(stream)
        empty = pl.DataFrame(schema=table.collect_schema())
        yield from map(literal_names, chain([empty], table.collect_batches(chunk_size=rows)))
        return
    yield from_arrow(pa.Table.from_batches([], schema))
    for batch in file.iter_batches(rows, use_threads=False):
        batch.validate(full=True)
        yield from_arrow(pa.Table.from_batches([batch]))


def read_parquet(source: Source) -> Iterator[pl.DataFrame]:
    broken = pa.ArrowException, OSError, UnicodeError, pl.exceptions.PolarsError, pl.exceptions.PanicException
    with source.open_seekable() as stream:
        try:
            yield from _batches(source, stream)
        except broken as error:
            raise source.error(f"the Parquet file is cut off or corrupt ({str(error).splitlines()[0]})") from error
