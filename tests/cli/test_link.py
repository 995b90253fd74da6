import polars as pl
import pytest

OURS = """\
id,first,last,born,city
1,Zoë,Okafor,1984-03-27,Leeds
2,Ivan,Petrov,1969-11-02,Sofia
3,Mei,Lin,1975-06-30,Taipei
4,=1+1,Stone,1990-01-15,Norvale
"""
THEIRS = """\
town;dob;client;row
Sofia;02/11/1969;PETROV, Ivan;1
Lima;19/08/2001;QUISPE, Rosa;2
Leeds;27/03/1984;OKAFOR, Zoe;3
"""


@pytest.fixture
def files(tmp_path):
    (left := tmp_path / "ours.csv").write_text(OURS)
    (right := tmp_path / "theirs.csv").write_text(THEIRS)
    return left, right


def test_links_come_with_both_rows_and_the_paired_columns(cli, files, tmp_path):
    summary = cli("link", *files, "-o", out := tmp_path / "out.csv", "--report", report := tmp_path / "report.html")
    links = pl.read_csv(out)
    assert links.select("left_row", "right_row", "left_last", "right_client", "right_row_").rows() == [
        (0, 2, "Okafor", "OKAFOR, Zoe", 3),
        (1, 0, "Petrov", "PETROV, Ivan", 1),
    ]
    assert links.columns[:4] == ["left_row", "right_row", "probability", "left_id"] and links["probability"].min() > 0.9
    paired = {(pair["left"], pair["right"]) for pair in summary["paired_columns"]}
    assert paired == {("first", "client"), ("last", "client"), ("born", "dob"), ("city", "town")}
    assert summary["set_aside"] == {"left": {"id": "no counterpart"}, "right": {"row": "no counterpart"}}
    assert "least_certain" in report.read_text()


def test_answers_are_obeyed(cli, files, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("left_row,right_row,match\n0,2,no\n2,1,YES\n1,0,\n")
    summary = cli("link", *files, "--labels", labels, "-o", out := tmp_path / "out.csv")
    assert summary["labels"] == {"yes": 1, "no": 1, "not_found": 0}
    links = pl.read_csv(out).select("left_row", "right_row", "probability").rows()
    assert (2, 1, 1.0) in links and all(left != 0 for left, _, _ in links)


def test_each_file_has_its_own_reading_options(cli, files, tmp_path):
    files[1].write_bytes(THEIRS.replace(";", "~").encode("utf-16-le"))
    options = "--right-separator", "~", "--right-encoding", "utf-16-le"
    assert cli("link", *files, *options, "-o", tmp_path / "out.csv")["links"] == 2


def test_errors_leave_the_files_alone(cli_error, files, tmp_path):
    out = tmp_path / "out.csv"
    assert "named twice" in cli_error("link", *files, "-o", files[1])
    assert "no column 'nmae'" in cli_error("link", *files, "-o", out, "--ignore", "nmae")
    assert "between 0 and 1" in cli_error("link", *files, "-o", out, "--threshold", 50)
    assert "give -o" in cli_error("link", *files)
    assert files[1].read_text() == THEIRS and not out.exists()
