"""Parquet files. pyarrow reads them, as polars would cut Spark's dates to the years 1677 to 2262 without a word."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ..source import Source
from .arrow_types import from_arrow
from .header import BATCH_CELLS, check_width


def read_parquet(source: Source) -> Iterator[pl.DataFrame]:
    with source.open_seekable() as stream:
        try:
            file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", buffer_size=1 << 16, pre_buffer=False)
            schema = file.schema_arrow
            check_width(source, len(schema))
            yield from_arrow(pa.Table.from_batches([], schema))
            for batch in file.iter_batches(2 * BATCH_CELLS // max(len(schema), 1), use_threads=False):
                batch.validate(full=True)
                yield from_arrow(pa.Table.from_batches([batch]))
        except (pa.ArrowException, OSError, UnicodeError, pl.exceptions.PolarsError) as error:
            raise source.error(f"the Parquet file is cut off or corrupt ({str(error).splitlines()[0]})") from error
