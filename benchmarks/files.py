"""The table reader and writer beside plain polars, which neither detects a dialect nor checks or escapes cells."""

import gzip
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
    (packed := folder / "in.csv.gz").write_bytes(gzip.compress(plain.read_bytes(), 1))
    row = [name, plain.stat().st_size / 1e6]
    for path in plain, packed:
        ours = cpu_seconds(lambda path=path: deque(read_values(Source(str(path))), 0))
        row += [ours, cpu_seconds(lambda path=path: pl.read_csv(path, infer_schema=False))]
    ours = cpu_seconds(lambda: write_table([table], folder / "out.csv"))
    return [*row, ours, cpu_seconds(lambda: table.write_csv(folder / "out.csv"))]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Data", "MB", "Read CSV, s", "polars", "Read gzip, s", "polars", "Write CSV, s", "polars"]
        print_table(header, (compare(name, copies, Path(scratch)) for name, copies in SETS.items()))
