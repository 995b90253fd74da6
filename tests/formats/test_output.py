"""Outputs are exact, safe in a spreadsheet, and whole or absent."""

import csv
import json
import signal
import subprocess
import sys

import click
import polars as pl
import pytest
from click.testing import CliRunner

from driftmill.cli.common.options import input_file, output_table
from driftmill.cli.common.summary import summarised
from driftmill.core.errors import DriftmillError
from driftmill.formats.output import write_table
from driftmill.formats.source import Source
from driftmill.formats.tables.reader import read_table

FORMULAS = ["=1+1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-2+3", "\t=1", " =A1", "-A1", '=HYPERLINK("x")', "-1+cmd|x"]
HARMLESS = ["-5", "+1.5e-3", "-1,5", "-.5", "-5%", "+1 (555) 010-9999", "+44 20 7946 0958 x12", "-", "a=b", "007"]


def rows(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


def test_csv_escapes_formulas_and_nothing_else(tmp_path):
    cells = FORMULAS + HARMLESS
    write_table([pl.DataFrame({"=name": cells, "kind": pl.Series(cells, dtype=pl.Categorical)})], tmp_path / "o.csv")
    expected = ["'" + cell for cell in FORMULAS] + HARMLESS
    assert rows(tmp_path / "o.csv") == [["'=name", "kind"], *([cell, cell] for cell in expected)]


@pytest.mark.parametrize("name", ["o.parquet", "o.JSONL"])
def test_other_formats_are_exact(tmp_path, name):
    table = pl.DataFrame({"=a": FORMULAS, "items": [["x", "y"]] * len(FORMULAS), "n": -1.5})
    write_table(table.iter_slices(2), tmp_path / name)
    assert read_table(Source(str(tmp_path / name))).equals(table)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("cell", [*FORMULAS, "\xa0=1", "\u2003=1", "\u3000=1"])
def test_a_formula_is_found_among_numbers(tmp_path, cell):
    write_table([pl.DataFrame({"a": ["1", None, cell], "b": ["-1", "", "+2"]})], tmp_path / "o.csv")
    assert rows(tmp_path / "o.csv")[3] == ["'" + cell, "+2"]


def test_lists_in_csv_are_json(tmp_path):
    items = [["a, b", 'c"', "é"], []]
    write_table([pl.DataFrame({"items": items, "n": 1})], tmp_path / "o.csv")
    assert [json.loads(row[0]) for row in rows(tmp_path / "o.csv")[1:]] == items


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.parquet", "o.jsonl"])
def test_columns_and_types_may_change_late(tmp_path, name, monkeypatch):
    monkeypatch.setattr("driftmill.formats.tables.writers._HELD_BYTES", 60)
    batches = [{"a": [1], "b": ["x\ny"]}, {"b": ["z"]}, {"c": ["new"], "a": ["text"]}]
    write_table(map(pl.DataFrame, batches), tmp_path / name)
    table = read_table(Source(str(tmp_path / name)))
    assert table.rows() == [("1", "x\ny", None), (None, "z", None), ("text", None, "new")]


@pytest.mark.parametrize(("name", "message"), [("o.txt", "end its name in"), ("no/o.csv", "there is no folder")])
def test_a_bad_path_is_refused_before_the_work(tmp_path, name, message):
    with pytest.raises(DriftmillError, match=message):
        write_table(map(pytest.fail, ["the work started"]), tmp_path / name)


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    (real := tmp_path / "real.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(real)
    write_table([pl.DataFrame({"a": [1]})], link)
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "a\n1\n", 0o600)


STOPPED = """
import os, resource, signal, sys, polars as pl
from driftmill.formats.output import write_table
signal.signal(signal.SIGINT, signal.default_int_handler)
def batches():
    for n in range(4):
        yield pl.select(a=pl.int_range(50_000).hash(n))
        if n == 2 and sys.argv[2] != "full":
            signal.raise_signal(int(sys.argv[2]))
if sys.argv[2] == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
write_table(batches(), sys.argv[1])
"""


@pytest.mark.parametrize("name", ["o.csv", "o.parquet"])
@pytest.mark.parametrize("cause", [int(signal.SIGINT), int(signal.SIGTERM), "full"])
def test_a_stopped_run_leaves_the_old_file_and_nothing_else(tmp_path, name, cause):
    (path := tmp_path / name).write_text("old")
    run = subprocess.run([sys.executable, "-c", STOPPED, path, str(cause)], capture_output=True, text=True)
    assert run.returncode != 0
    assert cause != "full" or "DriftmillError: cannot write" in run.stderr
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@click.command()
@input_file
@output_table()
@summarised
def copy(source, output):
    write_table([table := read_table(source)], output)
    return {"rows": table.height, "score": float("nan")}


def test_the_shared_options(tmp_path):
    out = str(tmp_path / "o.csv")

    def run(*args):
        return CliRunner().invoke(copy, [*args, "-o", out], input="a b\n1 2\n")

    assert json.loads(run("-", "--separator", "space", "--json").stdout) == {"rows": 1, "score": None}
    assert rows(out) == [["a", "b"], ["1", "2"]]
    assert "is named twice" in run(out).stderr
    assert "unknown encoding" in run("-", "--encoding", "klingon").stderr
    assert "one character" in run("-", "--separator", "::").stderr


def test_the_options_import_no_heavy_library():
    imports = "import sys, driftmill.cli.common.options, driftmill.cli.common.summary"
    code = imports + "; print({'polars', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
