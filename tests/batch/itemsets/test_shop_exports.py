"""Returns, product names, letter case, row numbers and missing values."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from driftmill.batch import itemsets, randomize, rules

EXPORT = "InvoiceNo;StockCode;Description;Quantity\n" + "".join(
    f"{n};23171;Green plate;1\n{n};2317{'aA'[n > 0]};{'Red cup' if n else 'damaged'};2,5\n{n};POST;;1\n"
    f"C{n};999;Kettle;-1,0\nC{n};998;Toaster;0\n"
    for n in range(5)
)


def singles(baskets, **options):
    found = itemsets(baskets, min_count=1, max_length=1, **options)
    return {items[0]: count for items, count in found.select("items", "count").rows()}


def test_returns_are_counted_apart_and_names_stand_beside_codes(cli, tmp_path):
    (tmp_path / "in.csv").write_text(EXPORT)
    arguments = ["rules", tmp_path / "in.csv", "--min-count", 5, "--min-confidence", 1, "-o", tmp_path / "out.csv"]
    summary = cli(*arguments, "--report", tmp_path / "out.html")
    assert (summary["baskets"], summary["items"], summary["not_purchased"]) == (5, 3, 10)
    names = {"23171": "Green plate", "2317A": "Red cup", "POST": "POST"}
    for rule in pl.read_csv(tmp_path / "out.csv").iter_rows(named=True):
        for side in ("antecedent", "consequent"):
            assert json.loads(rule[f"{side}_names"]) == [names[code] for code in json.loads(rule[side])]
    assert "Red cup (2317A)" in (tmp_path / "out.html").read_text()
    assert cli(*arguments, "--ignore", "quantity")["baskets"] == 10


def test_a_frame_is_read_alike_and_the_quantity_can_be_named():
    table = pl.DataFrame({"order": [1, 1, 2, 2], "sku": ["a", "b", "a", "b"], "Menge": [1, 1, None, -1]})
    assert singles(table, quantity_column="menge") == {"a": 2, "b": 1}
    named = table.with_columns(description=pl.Series(["Tea", "Jam"] * 2))
    assert itemsets(named, top=3).select("items", "names").rows()[-1] == (["a", "b"], ["Tea", "Jam"])


def test_letter_case_makes_no_new_item_unless_it_is_told_to():
    baskets = [["Milk", "MILK", "tea"], ["milk", "tea"], ["milk"]]
    assert singles(baskets) == singles(baskets[::-1]) == {"milk": 3, "tea": 2}
    assert singles(baskets, match_case=True) == {"Milk": 1, "MILK": 1, "milk": 2, "tea": 2}
    assert rules(baskets, min_count=2, min_confidence=1, antecedent="TEA")["consequent"].to_list() == [["milk"]]
    assert singles(randomize(baskets, ["mILK", "tea"], 20)) == {"mILK": 3, "tea": 2}


@pytest.mark.parametrize(
    "missing", [None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT"), Decimal("NaN"), np.ma.masked, pa.scalar(None)]
)
def test_no_library_s_missing_value_is_an_item(missing):
    assert singles([["tea", missing], [missing, "jam"]]) == {"tea": 1, "jam": 1}


@pytest.mark.parametrize("name", ["Unnamed: 0", "", "index", "Zeile"])
def test_row_numbers_are_no_items(name):
    table = pl.DataFrame({name: range(1, 41), "sky": ["dry", "wet"] * 20, "wind": ["low"] * 40})
    assert singles(table) == {"sky=dry": 20, "sky=wet": 20, "wind=low": 40}


def test_the_index_of_a_filtered_frame_is_no_item():
    table = pd.DataFrame({"item1": ["tea", "jam", "tea"], "item2": ["jam", None, "rice"]}, index=[7, 3, 12])
    assert singles(table.reset_index(), layout="lines") == {"tea": 2, "jam": 2, "rice": 1}


def test_flags_in_any_spelling_beside_a_column_of_remarks():
    flags = {"milk": ["1.000e+00", "0.000e+00", "1.00"], "ｔｅａ": ["１", "０", "０"], "Tea": ["0", "1", "0"]}
    assert singles(pl.DataFrame(flags | {"Notes": ["paid", None, "paid"]})) == {"milk": 2, "ｔｅａ": 2}
