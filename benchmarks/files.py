"""The table reader and writer beside plain polars, which neither detects a dialect nor checks or escapes cells."""

import tempfile
from collections import deque
from pathlib import Path

import polars as pl

from benchmarks.harness import DATA, cpu_seconds, print_table
from driftmill.formats.output import write_table
from driftmill.formats.source import Source
from driftmill.formats.tables.reader import read_values

SETS = {"streams/elec2": 20, "streams/spam_500": 4, "records/people_500k": 1, "records/dblp_acm": 60}


def compare(name, copies, folder):
    table = pl.concat([pl.read_csv(DATA / f"{name}.csv.gz", infer_schema=False)] * copies)
    table.write_csv(plain := folder / "in.csv")
    batches = list(read_values(Source(str(plain))))

    def both(ours, theirs):
        return f"{cpu_seconds(ours):.2f} / {cpu_seconds(theirs):.2f}"

    def read(path):
        return lambda: deque(read_values(Source(str(path))), 0)

    csv, parquet = folder / "out.csv", folder / "out.parquet"
    yield from (name, round(plain.stat().st_size / 1e6))
    yield both(read(plain), lambda: pl.read_csv(plain, infer_schema=False))
    yield both(lambda: write_table(batches, csv), lambda: table.write_csv(csv))
    written = both(lambda: write_table(batches, parquet), lambda: table.write_parquet(parquet))
    yield from (both(read(parquet), lambda: pl.read_parquet(parquet)), written)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Data", "MB", "Read CSV", "Write CSV", "Read Parquet", "Write Parquet"]
        print_table(header, (compare(name, copies, Path(scratch)) for name, copies in SETS.items()))
