"""Known counts on public data."""

import csv
import functools
import math
import statistics

import polars as pl
import pytest

from driftmill.batch import itemsets, randomize
from driftmill.batch.itemsets.inputs import read_file
from driftmill.batch.itemsets.plan import find_rules
from driftmill.batch.itemsets.query import RuleQuery
from driftmill.batch.itemsets.workers import Workers
from driftmill.formats.baskets.layouts import Layout
from driftmill.formats.source import Source
from tests.batch.itemsets.reference import as_itemsets


@functools.cache
def load(data, name):
    return read_file(Source(str(next((data / "baskets").glob(f"{name}.*")))), Layout())[0]


@pytest.mark.parametrize("name", ["chess", "connect", "mushroom", "retail", "T10I4D100K", "groceries", "bakery_long"])
def test_expected_counts(data, name):
    cases = csv.DictReader((data / "baskets/expected.csv").read_text().splitlines())
    first, second = (
        {k: int(v) for k, v in case.items() if k != "dataset"} for case in cases if case["dataset"] == name
    )
    baskets = load(data, name)
    for case in (first, second):
        count = case["min_count"]
        parts = find_rules(baskets, RuleQuery(min_count=count, min_confidence=0.8), Workers()).parts
        tallies = [(batch.height, (batch["confidence"] == 0.8).sum()) for part in parts for batch in part]
        assert case == {
            "transactions": len(baskets),
            "min_count": count,
            "itemsets": itemsets(baskets, min_count=count).height,
            "closed": itemsets(baskets, min_count=count, closed=True).height,
            "maximal": itemsets(baskets, min_count=count, maximal=True).height,
            "rules_conf80": sum(rows for rows, _ in tallies),
            "rules_exactly_conf80": sum(exact for _, exact in tallies),
        }
    assert itemsets(baskets, min_count=first["min_count"], method="apriori").height == first["itemsets"]


@pytest.mark.parametrize(
    ("count", "positive", "negative"), [(800, 91906, 59096), (1000, 54002, 18426), (1200, 34271, 1162)]
)
def test_signed_itemsets_of_chess(data, count, positive, negative):
    found = itemsets(
        load(data, "chess"), min_count=count, min_confidence=0.1, min_length=3, max_length=5, method="cepnr"
    )
    negated = found["items"].cast(pl.List(pl.String)).list.join(" ").str.contains("not").sum()
    assert (found.height - negated, negated) == (positive, negative)


def test_negative_rules_of_chess(cli, data, tmp_path):
    options = ("--min-count", 800, "--min-confidence", 0.1, "--max-antecedent", 4, "--negative")
    summary = cli("rules", data / "baskets/chess.dat.gz", *options, "-o", tmp_path / "rules.parquet")
    assert list(summary["forms"].values())[1:] == [543_397, 1_687_933, 768_995]
    assert pl.scan_parquet(tmp_path / "rules.parquet").select(pl.len()).collect().item() == summary["rules"]


@pytest.mark.parametrize(("name", "support", "least"), [("mushroom", 0.3, 0.92), ("groceries", 0.01, 0.81)])
def test_itemsets_are_recovered_from_randomised_baskets(data, name, support, least):
    baskets = load(data, name)
    true = set(as_itemsets(itemsets(baskets, support)))
    runs = (set(as_itemsets(itemsets(randomize(baskets, baskets.labels, math.log(9)), support))) for _ in range(9))
    assert statistics.median(2 * len(found & true) / (len(found) + len(true)) for found in runs) > least


def test_strong_wind_goes_with_high_output_and_calm_against_it(cli, data, tmp_path):
    options = (
        "--min-support",
        "5%",
        "--min-confidence",
        0.8,
        "--negative",
        "--consequent",
        "Power>=*",
        "--max-length",
        2,
    )
    cli("rules", data / "baskets/wind_power_weather.csv.gz", *options, "-o", tmp_path / "rules.parquet")
    found = {
        (x[0].rstrip("0123456789."), form) for x, _, form, *_ in pl.read_parquet(tmp_path / "rules.parquet").rows()
    }
    assert ("windspeed_100m<", "X => not Y") in found
    assert ("windspeed_100m>=", "not X => not Y") in found
    assert not any(item.startswith("Power") for item, _ in found)
