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


def test_the_summary_names_every_column_that_was_set_aside(cli, customers, tmp_path):
    summary = cli("dedupe", customers, "--ignore", "note", "--confidence", "-o", out := tmp_path / "out.csv")
    assert summary["set_aside"] == {"id": "row key", "note": "ignored"}
    assert pl.read_csv(out)["confidence"].is_between(0, 1).all()


def test_a_review_is_safe_in_a_spreadsheet_and_comes_back_from_one(cli, cli_error, tmp_path):
    table = records.companies(400).with_columns(company="=" + pl.col("company"))
    table.drop("entity").write_csv(source := tmp_path / "firms.csv")
    cli("dedupe", source, "--review", review := tmp_path / "review.csv", "--review-pairs", 8)
    assert review.read_bytes().startswith("pair,match,".encode("utf-8-sig"))
    sheet = pl.read_csv(review, infer_schema=False)
    assert sheet.height == 8 and sheet["left_company"].str.starts_with("'=").all()

    # As Excel saves it in Germany, after sorting, and with every verdict overturned.
    answered = sheet.with_columns(match=pl.col("merged").replace({"yes": "No", "no": " Y"})).reverse()
    review.write_bytes(answered.write_csv(separator=";", line_terminator="\r\n").encode("cp1252"))
    summary = cli("dedupe", source, "--labels", review, "-o", out := tmp_path / "out.csv")
    ids = pl.read_csv(out)["entity_id"]
    together = ids.gather(sheet["left_row"].cast(int)) == ids.gather(sheet["right_row"].cast(int))
    assert (together != (sheet["merged"] == "no")).sum() == summary["labels"]["overruled"] <= 1
    assert "holds answers" in cli_error("dedupe", source, "--review", review)
    assert "named twice" in cli_error("dedupe", source, "--labels", review, "-o", review)


def test_the_last_output_gives_its_ids_and_may_be_replaced(cli, customers, tmp_path):
    cli("dedupe", customers, "--ignore", "note", "-o", out := tmp_path / "out.csv")
    before = dict(pl.read_csv(out).select("name", "entity_id").rows())
    header, *rows = CUSTOMERS.splitlines()
    customers.write_text("\n".join([header, "006,Mei Lin,1975-06-30,40404,", *rows[::-1]]))
    summary = cli("dedupe", customers, "--ignore", "note", "--previous", out, "-o", out)
    assert dict(pl.read_csv(out).select("name", "entity_id").rows()) == before | {"Mei Lin": max(before.values()) + 1}
    assert (summary["ids"]["new"], summary["ids"]["retired"]) == (1, 0)
