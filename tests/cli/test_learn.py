"""`driftmill learn` and `driftmill predict`."""

import polars as pl
import pytest

from driftmill.models import read_model

from ..models.streams import learned, messy_stream


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, labels = messy_stream(3000, 0)
    frame.with_columns(labels).write_csv("in.csv")
    return frame, labels


def test_learn_gives_the_librarys_model_and_predict_applies_it(table, cli):
    summary = cli("learn", "in.csv", "--label", "Label", "--model", "m", "-o", "out.csv", "--draw", "tree.dot")
    model, written = read_model("m"), pl.read_csv("out.csv")
    assert model.to_text() == learned(*table).snapshot().to_text()
    assert model.weights["boosted"] > 0
    assert summary["accuracy"] == (written["prediction"] == written["label"]).sum() / 3000
    assert summary["drifts"] == [event["row"] for event in summary["drift_events"]] != []
    assert cli("predict", "out.csv", "--model", "m", "--probabilities", "-o", "again.parquet")["rows"] == 3000
    again = pl.read_parquet("again.parquet")
    assert again.select("^probability_.*$").to_numpy() == pytest.approx(model.predict_proba(table[0])[0])
    assert again["prediction"].to_list()[-5:] == [model.predict_one(event) for event in table[0][-5:].to_dicts()]
    assert again["prediction_in_file"].cast(pl.Int64).equals(written["prediction"])


def test_options_reach_the_learner_and_a_report_changes_nothing(table, cli, tmp_path):
    options = ("--trees", 3, "--ignore", "ID", "--nominal", "b", "--method", "cvfdt", "--serve", "tree")
    learn = ("learn", "in.csv", "--label", "label", "--model", tmp_path, *options)
    assert cli(*learn, "--report", "r.html") == cli(*learn)
    expected = learned(*table, trees=3, ignore=("id",), nominal=("b",), method="cvfdt", serve="tree")
    assert read_model(tmp_path).document.trees == expected.snapshot().document.trees
    assert '"history":[{' in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_unlabelled_rows_are_counted_and_keep_their_place(table, cli):
    text = "x,y\n1,a\n2,\n3,\n4,a\n5,NA\n"
    summary = cli("learn", "-", "--label", "y", "-o", "out.jsonl", stdin=text)
    assert (summary["rows"], summary["unlabelled"]) == (2, 3)
    assert pl.read_ndjson("out.jsonl")["prediction"].to_list() == [None, None, None, "a", None]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n01/02/2024,a\n03/02/2024,b\n", "say --day-first or --month-first"),
        ("x,z\n1,a\n", "no column 'y'"),
        ("x,y\n", "no rows"),
        ("x,y\n1,\n", "no row has a value"),
    ],
    ids=range(4),
)
def test_a_bad_file_gets_one_line_and_no_output(table, cli_error, tmp_path, text, cause):
    assert cause in cli_error("learn", "-", "--label", "y", "-o", "out.csv", "--model", "m", stdin=text)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_predict_matches_recased_columns_and_refuses_what_it_cannot_use(table, cli, cli_error):
    cli("learn", "in.csv", "--label", "label", "--model", "m")
    predict = ("predict", "-", "-o", "out.csv")
    summary = cli(*predict, "--model", "m", stdin="A, Colour\n0.5,shade 0\n")
    assert summary["missing_columns"] == ["b", "id", "late", "time"]
    assert "none of the model's columns" in cli_error(*predict, "--model", "m", stdin="p,q\n1,2\n")
    assert cli(*predict, "--model", "m", stdin="a,b\n1,2\nbig,2\n")["rows"] == 2
    assert "not a driftmill model" in cli_error(*predict, "--model", "in.csv", stdin="a\n1\n")
    assert "either --model" in cli_error(*predict, "--job", "j", stdin="a\n1\n")


def test_elec2_beats_the_adaptive_trees(data, cli):
    assert cli("learn", data / "streams" / "elec2.csv.gz", "--label", "label")["accuracy"] > 0.835


def test_stray_text_in_a_column_of_numbers(table, cli):
    text = "x,y\n" + "".join(f"{row % 40 if row % 7 else 'off'},{row % 40 > 19}\n" for row in range(2000))
    assert cli("learn", "-", "--label", "y", "--model", "m", stdin=text)["nominal"] == []
    cli("predict", "-", "--model", "m", "-o", "out.csv", stdin="x,z\n2.5,0\noff,0\n33.5,0\n")
    assert pl.read_csv("out.csv", infer_schema=False)["prediction"][::2].to_list() == ["False", "True"]


@pytest.mark.parametrize("spelling", ["${:,.2f}", "{:.2f} €", "{:.2f}%", "{:,.2f} kg"])
def test_amounts_give_the_clean_files_predictions(table, cli, spelling):
    def predictions(spell):
        amounts = [(row * 37 % 100) * 20.25 for row in range(400)]
        text = "x,y\n" + "".join(f'"{spell(x)}",{12 if x > 900 else 36} months\n' for x in amounts)
        assert cli("learn", "-", "--label", "y", "--model", "m", "-o", "a.csv", stdin=text)["nominal"] == []
        cli("predict", "-", "--model", "m", "-o", "b.csv", stdin=text)
        return [pl.read_csv(name)["prediction"].to_list() for name in ("a.csv", "b.csv")]

    found = predictions(spelling.format)
    assert found == predictions(str)
    assert set(found[1]) == {"12 months", "36 months"}


def test_grades_that_start_with_a_number_are_told_apart(table, cli):
    text = "doors,y\n" + "2,a\n3,a\n4,b\n5more,c\nnone at all,d\n" * 50
    cli("learn", "-", "--label", "y", "--model", "m", stdin=text)
    assert [read_model("m").predict_one({"doors": doors}) for doors in (4, "5more", "none at all")] == [*"bcd"]


def test_an_unused_column_raises_no_question(table, cli):
    text = "x;odd;y\n1;1,234;a\n2;5;b\n"
    cli("learn", "-", "--label", "y", "--ignore", "ODD", "--model", "m", stdin=text)
    assert cli("predict", "-", "--model", "m", "-o", "out.csv", stdin=text)["rows"] == 2


def test_the_model_cannot_replace_the_input(table, cli_error):
    assert "named twice" in cli_error("learn", "in.csv", "--label", "label", "--model", "in.csv")
    assert len(pl.read_csv("in.csv")) == 3000


def test_a_label_in_another_letter_case_is_the_same_class(table, cli):
    text = "x,y\n" + "".join(f"{x},{'high' if x > 50 else 'low'}\n" for x in [*range(100)] * 5) + "99,High\n"
    summary = cli("learn", "-", "--label", "y", stdin=text)
    assert summary["classes"] == ["low", "high"] and summary["rows"] == 501
