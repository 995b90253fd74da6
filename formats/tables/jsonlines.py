"""JSON Lines, and a JSON array of objects. Each line is decoded as a Kafka message would be."""

from collections.abc import Iterator

import msgspec
import polars as pl

from ..messages.decoder import MessageDecoder
from ..messages.json_records import literal_names
from ..source import Source
from . import delimited
from .header import check_width

MAX_ARRAY_BYTES = 256 << 20
_BATCH_ROWS = 10_000
_CHECKED_KEYS = 500  # More would pass the size limit of a pattern.


def _lines(source: Source) -> Iterator[bytes]:
    stream = source.open_utf8()
    if source.kind == "jsonl":
        return stream
    text = stream.read(MAX_ARRAY_BYTES)
    if stream.peek():
        raise source.error(f"a JSON array is limited to {MAX_ARRAY_BYTES >> 20} MiB; save it as JSON Lines")
    try:
        rows = msgspec.json.decode(text, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise source.error(f"not a JSON array of objects ({error})") from error
    return (bytes(row).replace(b"\n", b" ") for row in rows)


def _line_blocks(source: Source) -> Iterator[list[bytes]]:
    block: list[bytes] = []
    size = 0
    for line in _lines(source):
        block.append(line)
        size += len(line)
        if size > delimited.BLOCK_BYTES or len(block) == _BATCH_ROWS:
            yield block
            block, size = [], 0
    yield block


def _note_mixed(source: Source, table: pl.DataFrame, block: bytes, is_text: dict[str, bool]) -> None:
    """Say so if a key has text and also numbers or booleans, here or in the earlier batches that `is_text` recalls."""
    texts = {column.name: column.dtype == pl.String for column in table if column.count()}
    mixed = [name for name, text in texts.items() if is_text.setdefault(name, text) != text]
    if names := [pl.escape_regex(name) for name, text in texts.items() if text][:_CHECKED_KEYS]:
        pattern = rf'"({"|".join(names)})"\s*:\s*[-0-9tf]'
        mixed += pl.Series([block]).cast(pl.String).str.extract(pattern).drop_nulls().to_list()
    for name in mixed:
        source.note(f"{name!r} holds values of several types, or huge integers, so they may be written as text")


def _count_texts(json: bytes) -> int:
    """How many of its values are text: all strings but the keys."""
    return delimited.count_bytes(json, b'"') // 2 - json.count(b'":')


def _keep_nesting(source: Source, flat: pl.DataFrame, block: bytes) -> pl.DataFrame:
    """The table with its lists and objects as they were written."""
    # A column of nulls must not turn the numbers of other batches into text.
    flat = flat.with_columns(pl.lit(None).alias(column.name) for column in flat if not column.count())
    if b"[" not in block and delimited.count_bytes(block, b"{") == flat.height:
        return flat
    try:
        whole = literal_names(pl.read_ndjson(block, infer_schema_length=None))
    except pl.exceptions.PolarsError:
        source.note("nested values differ in shape, so objects become dotted columns and lists JSON text")
        return flat
    if _count_texts(whole.write_ndjson().encode()) > _count_texts(block):
        source.note("a key or list holds both text and other values, so they are all written as text")
    return whole.with_columns(
        flat[name] for name, dtype in whole.schema.items() if name in flat and not dtype.is_nested()
    )


def read_json(source: Source, nested: bool) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield each batch twice: with its lists and objects if `nested`, and flat, as a job sees a message."""
    decoder, first, names = MessageDecoder(), 1, set[str]()
    is_text: dict[str, bool] = {}
    for lines in _line_blocks(source):
        filled = [at for at, line in enumerate(lines) if line and not line.isspace()]
        values = [lines[at] for at in filled]
        parts, unreadable = decoder.decode(values) if values else ([], [])
        for bad in unreadable:
            number = first + filled[bad.message]
            if source.kind == "json":
                raise source.error(f"row {number}: {bad.reason}")
            is_spread = values[bad.message].rstrip().endswith((b"{", b"["))
            raise source.error("give one object a line, or an array of objects" if is_spread else bad.reason, number)
        for table, rows, *_ in parts:
            names.update(table.columns)
            check_width(source, len(names))
            block = b"\n".join(values[rows[0] : rows[-1] + 1])
            _note_mixed(source, table, block, is_text)
            yield _keep_nesting(source, table, block) if nested else table, table
        first += len(lines)
