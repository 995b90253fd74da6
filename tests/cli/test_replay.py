"""`driftmill learn` with late labels, keys, weights and numbers, and `predict` with such models."""

import json
import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from driftmill.models import drifting_stream, payment_stream, read_model
from driftmill.models.evaluation.replay import events, sorted_rows

KEYED = ("--label", "fraud", "--time", "paid_at", "--key", "card", "--key", "shop", "--ignore", "id")
LATE = (*KEYED, "--label-time", "known_at")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def served(cli):
    def run(table, *options):
        table.write_csv("in.csv")
        summary = cli("learn", "in.csv", *options, "--probabilities", "-o", "out.parquet")
        return summary, pl.read_parquet("out.parquet").drop(table.columns)

    return run


def test_history_finds_the_fraud_and_the_summary_equals_an_outside_count(served, cli):
    payments = payment_stream(24_000)
    summary, out = served(payments[:20_000], *LATE, "--model", "m")
    assert next(iter(summary)) == "served" and summary["rows"] == 20_000 and summary["keys"] == 800
    for figures in (summary["served"], summary["served_overall"]):
        said, truth = out["probability_True"][-figures["rows"] :], payments["fraud"][:20_000][-figures["rows"] :]
        assert figures["auc"] == pytest.approx(roc_auc_score(truth, said), abs=1e-4)
        assert figures["log_loss"] == pytest.approx(log_loss(truth, said), abs=1e-3)
    assert summary["served_overall"]["rows"] == out["prediction"].count() > 14_000
    plain = cli("learn", "in.csv", "--label", "fraud", "--ignore", "known_at")
    assert plain["suggested_keys"] == ["card", "shop"]

    payments[20_000:].drop("fraud", "known_at").write_csv("next.csv")
    predicted = cli("predict", "next.csv", "--model", "m", "--probabilities", "--explain", "-o", "next.parquet")
    assert predicted["missing_columns"] == [] and predicted["older_than_model"] == 0
    answers = pl.read_parquet("next.parquet")
    assert average_precision_score(payments["fraud"][20_000:], answers["probability_True"]) > 0.5
    assert "contribution_amount over this card's 2-day mean" in answers.columns
    first = read_model("m").predict_proba_one(payments.drop("fraud").row(20_000, named=True))
    assert first[True] == pytest.approx(answers["probability_True"][0], rel=1e-4)
    assert cli("predict", "in.csv", "--model", "m", "-o", "again.csv")["older_than_model"] >= 19_998


@pytest.mark.parametrize("late", [("--label-time", "known_at"), ("--delay", "12h"), ("--delay", "700")])
def test_no_label_that_has_not_arrived_and_no_later_event_changes_an_answer(served, late):
    payments, row = payment_stream(6000, 1), 5500
    moments = payments["paid_at"].str.to_datetime(time_zone="UTC")
    unknown = {
        "known_at": payments["known_at"] > payments["paid_at"][row],
        "12h": (moments[row] - moments).dt.total_seconds() < 12 * 3600,
        "700": pl.Series(np.arange(6000) + 700 >= row),
    }[late[1]]
    changed = payments.with_columns(
        fraud=pl.col("fraud") ^ unknown, amount=pl.when(pl.col("id") > row).then(1e4).otherwise("amount")
    )
    ours, theirs = (served(table, *KEYED, "--ignore", "known_at", *late)[1] for table in (payments, changed))
    assert ours["prediction"][row] is not None and not ours.equals(theirs)
    assert_frame_equal(ours[: row + 1], theirs[: row + 1], check_exact=True)


def test_the_files_order_batches_and_spelling_of_dates_make_no_difference(served, monkeypatch):
    payments = payment_stream(6000, 2).unique("paid_at", maintain_order=True)
    summary, expected = served(payments, *LATE)
    dates = pl.col("paid_at", "known_at").str.to_datetime(time_zone="UTC").dt.to_string("%d/%m/%Y %H:%M:%S")
    _, newest_first = served(payments.reverse().with_columns(dates), *LATE, "--day-first")
    assert_frame_equal(newest_first.reverse(), expected)
    monkeypatch.setattr(events, "_SORTED_BATCH_CELLS", 5000)
    again, in_batches = served(payments.reverse(), *LATE)
    assert again["served"] == summary["served"]
    assert_frame_equal(in_batches.reverse(), expected)


def test_drifts_are_the_files_rows_and_the_report_covers_it_all(cli, tmp_path):
    stream = drifting_stream(24_000, 12_000).with_columns(label=pl.when(pl.int_range(24_000) % 2 == 0).then("label"))
    stream.write_csv("in.csv")
    summary = cli("learn", "in.csv", "--label", "label", "--max-window", 9000, "--report", "r.html")
    assert len(summary["drifts"]) == 1 and 12_000 < summary["drifts"][0] < 12_400 and summary["drifts"][0] % 2
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    figures = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])["figures"]
    assert (figures["label"], figures["settings"]) == ("label", {"max_window": 9000})
    assert figures["history"][0]["row"] < 2000 and figures["history"][-1]["row"] == 23_999
    assert figures["served_history"][-1]["row"] == 24_000
    assert summary["served"]["log_loss"] < 0.6 * summary["served"]["constant"]["log_loss"]


def test_only_recurring_ids_are_suggested_as_keys(cli):
    rows = "".join(f"u{n % 60},{n % 70},{n % 70},{n % 80} kg,{n % 90}m 5s,r{n},{n % 2}\n" for n in range(300))
    summary = cli("learn", "-", "--label", "y", stdin="who,shop_id,age,weight,wait,receipt,y\n" + rows)
    assert summary["suggested_keys"] == ["who", "shop_id"]


def test_a_file_with_nothing_but_labels_gets_their_shares(cli):
    assert cli("learn", "-", "--label", "y", stdin="y\n" + "a\na\nb\n" * 200)["served"]["accuracy"] > 0.6


def test_a_label_with_fractions_is_a_number_with_an_interval(cli):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.random(5000)}).with_columns(y=10 * pl.col("x") + rng.normal(size=5000))
    table.write_csv("in.csv")
    summary = cli("learn", "in.csv", "--label", "y", "--model", "m", "-o", "served.csv")
    assert summary["task"] == "regression" and "accuracy" not in summary
    assert summary["served"]["rmse"] < 0.5 * summary["served"]["constant"]["rmse"]
    cli("predict", "in.csv", "--model", "m", "-o", "out.csv")
    for out in (pl.read_csv("out.csv"), pl.read_csv("served.csv", infer_schema_length=None)[2000:]):
        assert 0.74 < out["y"].is_between(out["prediction_low"], out["prediction_high"]).mean() < 0.87
    table.with_columns(pl.col("y") // 5 + 0.5).write_csv("in.csv")
    assert cli("learn", "in.csv", "--label", "y", "--task", "classification")["task"] == "classification"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("x,y,w\n" + "1,rare,9\n1,common,1\n1,common,1\n" * 200, ("--weight", "W")),
        (
            "@relation r\n@attribute x real\n@attribute y {rare,common}\n@data\n"
            + "1,rare,{9}\n1,common\n1,common\n" * 200,
            (),
        ),
        ("x,y\n" + "1,rare\n1,common\n1,common\n" * 200, ("--threshold", 0.2)),
        ("x,z,y\n" + "1,2,rare\n1,1,common\n2,1,rare\n1,2,rare\n" * 200, ("--use", "x")),
    ],
    ids=["weight", "arff", "threshold", "use"],
)
def test_weights_thresholds_and_chosen_columns_decide(cli, text, options):
    cli("learn", "-", "--label", "y", "--model", "m", *options, stdin=text)
    assert read_model("m").columns == ["x"] and read_model("m").predict_one({"x": 1, "z": 1}) == "rare"


@pytest.mark.parametrize("rows", [50, 2000])
def test_a_file_sorted_by_its_label_gives_a_model_of_all_of_it(cli, monkeypatch, rows):
    monkeypatch.setattr(sorted_rows, "_MOST_ROWS", 1000)
    noise = np.random.default_rng(0).normal(0, 0.2, 3 * rows)
    table = pl.DataFrame({"y": np.repeat([2, 0, 1], rows)}).with_columns(x=pl.col("y") + noise)
    table.write_csv("in.csv")
    cli("learn", "in.csv", "--label", "y", "--model", "m", "--serve", "tree")
    assert (read_model("m").predict_many(table) == table["y"]).mean() > 0.93
    table.sort("x").write_csv("in.csv")
    cli("learn", "in.csv", "--label", "x", "--model", "m")
    assert (read_model("m").predict_many(table) - table["x"]).abs().mean() < 0.25


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("x,y\n1,a\n", ("--delay", "soon"), "a number of rows, or a time"),
        ("x,y\n1,a\n", ("--delay", "7d"), "say with --time"),
        ("x,y\n1,a\n", ("--delay", "7", "--label-time", "x"), "either --delay or --label-time"),
        ("x,y\n1,a\n", ("--key", "y"), "'y' is not known when its row is answered"),
        ("x,y\n1,a\n", ("--key", "card"), "no column 'card'"),
        ("t,y\n2024-01-05,a\n,a\nsoon,b\n", ("--time", "t"), "row 3, column 't': 'soon' is no date or time"),
        ("t,y\n01/02/2024,a\n", ("--time", "t"), "--day-first or --month-first"),
        ("t,y\n45678.25,a\n45679.5,b\n", ("--time", "t"), "a spreadsheet's day numbers"),
        ("t,u,y\n2025-01-20,45678.25,a\n", ("--label-time", "u"), "most times in 'u' are before their events"),
        ("x,w,y\n1,1,a\n1,-2,b\n", ("--weight", "w"), "row 2: the weight"),
    ],
)
def test_what_cannot_be_replayed_is_refused_with_its_cause(cli_error, text, options, cause):
    assert cause in cli_error("learn", "-", "--label", "y", *options, stdin=text)
