"""Writing results as tables or JSON. Light to import, for the command line."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ..core.errors import DriftmillError
from ..core.files import atomic_file, check_writable

if TYPE_CHECKING:
    import polars as pl

TABLE_EXTENSIONS = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson")


def to_json(value: Any) -> bytes:
    """JSON that any parser accepts: NaN and infinity become null. Numpy values may be among the rest."""
    return msgspec.json.encode(value, enc_hook=lambda numeric: numeric.tolist())


def check_table_path(path: str | Path) -> None:
    """Refuse a path that `write_table` could not write."""
    if Path(path).suffix.lower() not in TABLE_EXTENSIONS:
        raise DriftmillError(f"cannot tell the format of {path}; end its name in {', '.join(TABLE_EXTENSIONS)}")
    check_writable(path)


def write_table(batches: Iterable["pl.DataFrame"], path: str | Path, mode: int = 0o666) -> None:
    """Write batches as they come, as CSV, TSV, Parquet or JSON Lines by the extension of `path`."""
    from .tables import writers

    check_table_path(path)
    extension, folder = Path(path).suffix.lower(), Path(path).resolve().parent
    with atomic_file(path, mode) as file:
        if extension == ".parquet":
            writers.write_parquet(batches, file, folder)
        elif extension in (".csv", ".tsv"):
            writers.write_csv(batches, file, folder, "," if extension == ".csv" else "\t")
        else:
            for batch in batches:
                batch.write_ndjson(file)
