"""The commands give the clean file's result for the same table in other forms."""

import io
import json
import subprocess
import sys

import polars as pl
import pytest

from driftmill.models.streams import drifting_stream

TABLE = drifting_stream(1500, attributes=3).with_columns(pl.when(pl.col("x0") > 0.05).then("x1").alias("x1"))


def binary(write):
    write(file := io.BytesIO())
    return file.getvalue()


def arff():
    attributes = "".join(f"@attribute x{n} numeric\n" for n in range(3))
    rows = TABLE.write_csv(include_header=False, null_value="?")
    return f"@relation r\n{attributes}@attribute label {{no,yes}}\n@data\n{rows}".encode()


def european():
    text = TABLE.rename(lambda name: f" {name.upper()} ").write_csv(separator=";", decimal_comma=True, null_value="NA")
    return f"Übersicht\n\n{text};;;\n".replace("\n", "\r\n").encode("utf-16")


FORMS = {
    "european": european,
    "arff": arff,
    "json lines": lambda: binary(TABLE.write_ndjson),
    "parquet": lambda: binary(TABLE.write_parquet),
    "xlsx": lambda: binary(TABLE.write_excel),
}


@pytest.mark.parametrize("form", FORMS)
def test_learn_from_standard_input(form, cli, tmp_path):
    def predictions(content):
        cli("learn", "-", "--label", "label", "-o", tmp_path / "out.csv", stdin=content)
        return pl.read_csv(tmp_path / "out.csv")["prediction"].to_list()

    assert predictions(FORMS[form]()) == predictions(TABLE.write_csv().encode())


@pytest.mark.parametrize(("serve", "needless"), [("tree", {"lightgbm", "pandas"}), ("blend", set())])
def test_a_command_starts_without_libraries_that_it_does_not_need(tmp_path, serve, needless):
    """LightGBM loads pandas wherever that is installed."""
    TABLE.write_csv(tmp_path / "in.csv")
    command = [sys.executable, "-X", "importtime", "-m", "driftmill.cli", "learn", "in.csv", "--label", "label"]
    for _compiled in False, True:
        imported = subprocess.run(
            [*command, "--serve", serve], cwd=tmp_path, capture_output=True, text=True, check=True
        ).stderr.split()
    assert "numba" in imported
    assert not {"river", "faust", *needless}.intersection(imported)


@pytest.mark.parametrize(
    ("content", "messages"),
    [
        ('items,price\n"1,2",$1.50\n3,$2\n', [{"items": "1,2", "price": "$1.50"}, {"items": "3", "price": "$2"}]),
        ('a,b\n"101,205",0.5\n', [{"a": "101,205", "b": 0.5}]),
        ('{"id":"7","items":["a"],"at":{"x":1}}\n', [{"id": "7", "items": ["a"], "at": {"x": 1}}]),
        ("; cohort\n>ann\nAC\ngt\n", [{"person": "ann", "sequence": "ACGT"}]),
    ],
    ids=["items", "ids", "json", "fasta"],
)
def test_feed_keeps_lists_types_and_nesting(cluster, cli, content, messages):
    cli("feed", "-", "--topic", (topic := cluster.name("fed")), "--kafka", cluster.kafka, stdin=content)
    assert cluster.read(topic) == messages


def test_feed_says_how_much_of_a_bad_file_was_sent(cluster, cli_error):
    content = json.dumps({"a": 1}) + "\n"
    topic = cluster.name("fed")
    error = cli_error("feed", "-", "--topic", topic, "--kafka", cluster.kafka, stdin=content * 10_001 + "{")
    assert "line 10002" in error and f"the first {len(cluster.read(topic)):,} messages were sent" in error
