"""Arrow IPC messages. pyarrow checks every offset, where polars' reader would abort the process on a corrupt batch."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby

import numpy as np
import polars as pl
import pyarrow as pa

from ...core.errors import DriftmillError
from ..tables.arrow_types import from_arrow
from ..values.cells import spelled
from .parts import Decoded, Part, Unreadable

MAX_ROWS, MAX_CELLS = 1_000_000, 50_000_000
MAX_UNPACKED_MIB = 512
_FRAME_STARTS = {"lz4": 0x184D2204, "zstd": 0xFD2FB528}


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DriftmillError(f"not a usable Arrow batch ({type(error).__name__})") from None


def _unpacks_too_far(value: bytes) -> bool:
    """pyarrow has no such limit. A compressed buffer is aligned to 8 bytes, and is its full length and then a frame."""
    words = np.frombuffer(value, "<i8", len(value) // 8)
    starts = words[1:].astype(np.uint32)
    for codec, start in _FRAME_STARTS.items():
        places = np.flatnonzero(starts == start)
        if len(places) and words[places].clip(0).sum(dtype=float) > MAX_UNPACKED_MIB << 20:
            frame = pa.py_buffer(value)[8 * (int(places[words[places].argmax()]) + 1) :]
            with suppress(OSError):  # Plain numbers may look like the start of a frame.
                return bool(pa.CompressedInputStream(frame, codec).read(1))
    return False


def _read(value: bytes) -> pa.Table:
    if _unpacks_too_far(value):
        raise DriftmillError(f"beyond the limit of {MAX_UNPACKED_MIB} MiB when unpacked")
    with _refusing():
        table = (pa.ipc.open_file if value.startswith(b"ARROW1") else pa.ipc.open_stream)(value).read_all()
        table.validate(full=True)
    # Rows of nulls take no bytes, but each would become a dead letter.
    if table.num_rows > min(MAX_ROWS, len(value)) or table.num_rows * table.num_columns > MAX_CELLS:
        raise DriftmillError(f"beyond the limits of {MAX_ROWS:,} rows, a row a byte, and {MAX_CELLS:,} cells")
    return table


def _to_frame(tables: Sequence[pa.Table]) -> pl.DataFrame:
    """Tables of one schema, as JSON would give them: structs as dotted columns, and lists and dates as text."""
    with _refusing():
        table = pa.concat_tables(tables).combine_chunks()
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        columns = [
            column if column.dtype.is_numeric() or column.dtype == pl.Boolean else spelled(column)
            for column in from_arrow(table)
        ]
        return pl.DataFrame(columns or None, height=sum(map(len, tables)))


def decode_arrow(messages: Iterable[tuple[int, bytes | None]]) -> Decoded:
    unreadable: list[Unreadable] = []

    def convert(batches: list[tuple[int, bytes, pa.Table]]) -> list[Part]:
        """Batches of one schema are converted together, or one by one if that fails."""
        indices, values, tables = zip(*batches, strict=True)
        try:
            return [Part.of_batches(_to_frame(tables), indices, list(map(len, tables)))]
        except DriftmillError as error:
            if len(batches) > 1:
                return [part for batch in batches for part in convert([batch])]
            unreadable.append(Unreadable(indices[0], 0, str(error), values[0]))
            return []

    batches = []
    for index, value in messages:
        try:
            batches.append((index, value or b"", _read(value or b"")))
        except DriftmillError as error:
            unreadable.append(Unreadable(index, 0, str(error), value or b""))
    runs = groupby(batches, lambda batch: batch[2].schema)
    return [part for _, run in runs for part in convert(list(run))], unreadable
