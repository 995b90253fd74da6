import polars as pl
import pytest

from benchmarks import records

CUSTOMERS = """\
id,name,born,zip,note
001,Zoë Okafor,1984-03-27,01234,NA
002,Ivan Petrov,1969-11-02,99501,
003,"OKAFOR, Zoe",27/03/1984,01234, padded 
004,Bob Stone,1990-01-15,10115,
005,Robert Stone,1990-01-15,,
"""  # noqa: W291


@pytest.fixture
def customers(tmp_path):
    (path := tmp_path / "customers.csv").write_text(CUSTOMERS)
    return path


def test_rows_come_back_untouched_with_an_id(cli, customers, tmp_path):
    (synonyms := tmp_path / "synonyms.csv").write_text("bob,robert\nbill,william\n")
    summary = cli("dedupe", customers, "--ignore", "note", "--synonyms", synonyms, "-o", out := tmp_path / "out.csv")
    assert (summary["rows"], summary["entities"], summary["duplicates"]) == (5, 3, 2)
    assert summary["columns"] == {"name": "name", "born": "date", "zip": "place"}
    added = ("entity_id", 1, 2, 1, 3, 3)
    assert out.read_text().splitlines() == [f"{a},{b}" for a, b in zip(CUSTOMERS.splitlines(), added, strict=True)]


@pytest.mark.parametrize("method", ["tokens", "kcg", "snm"])
def test_truth_merged_rows_evidence_and_report(cli, tmp_path, method):
    records.companies(600).write_parquet(source := tmp_path / "firms.parquet")
    merged, report = tmp_path / "merged.jsonl", tmp_path / "report.html"
    options = "--truth", "Entity", "--merged", merged, "--report", report, "--explain", 0, 1, "--method", method
    summary = cli("dedupe", source, *options)
    assert summary["precision"] > 0.95 and summary["recall"] > (0.95 if method == "tokens" else 0.4)
    assert "entity" not in summary["columns"]
    assert pl.read_ndjson(merged)["entity_id"].to_list() == list(range(1, summary["entities"] + 1))
    assert summary["evidence"]["0 and 1"]["fields"].keys() == summary["columns"].keys()
    assert "entity_sizes" in report.read_text()


def test_rules_and_weights(cli, customers, tmp_path):
    def ids(*options):
        cli("dedupe", "-", *options, "-o", out := tmp_path / "out.csv", stdin=CUSTOMERS)
        return pl.read_csv(out)["entity_id"].to_list()

    assert ids("--use", "name", "--must-match", "born") == [1, 2, 1, 3, 3]
    assert ids("--use", "name", "--must-match", "born+zip", "--threshold", 0.999) == [1, 2, 1, 3, 4]
    assert ids("--never-match", "id", "--kind", "zip=code") == [1, 2, 3, 4, 5]
    assert ids("--one-per", "zip", "--weight", "name=0") == [1, 2, 3, 4, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--ignore", "nmae"], "no column 'nmae'"),
        (["--weight", "name"], "NAME=VALUE"),
        (["--weight", "name=much"], "not a valid float"),
        (["--kind", "name=person"], "person"),
        (["--explain", 0, 5], "no row 5"),
        (["--id-column", "id"], "already has a column"),
        (["--merged", "merged.txt"], "format"),
    ],
)
def test_errors_leave_no_output(cli_error, customers, tmp_path, options, message):
    assert message in cli_error("dedupe", customers, "-o", tmp_path / "out.csv", *options)
    assert not (tmp_path / "out.csv").exists()
