"""Randomised response. The noise has no seed, so each bound is one that chance breaks about once in a million runs."""

import math

import numpy as np
import polars as pl
import pytest

from driftmill.batch import itemsets, randomize, rules
from driftmill.batch.itemsets.privacy import read_randomised
from driftmill.core.errors import DriftmillError
from tests.batch.itemsets.reference import as_itemsets
from tests.batch.itemsets.test_mining import shop

NINE_IN_TEN = math.log(9)


def bits_of(table):
    baskets = read_randomised([table])
    return np.unpackbits(baskets.bits, axis=1, count=len(baskets.labels), bitorder="little")


def test_counts_are_unbiased_and_their_errors_are_their_spread():
    baskets = [list("abc")] * 1500 + [list("ab")] * 300 + [list("c")] * 200 + [[]] * 1000
    true, runs = itemsets(baskets, min_count=1), 150
    found = pl.concat(itemsets(randomize(baskets, list("abc"), 1.5), min_count=500, threads=1) for _ in range(runs))
    for items, count in as_itemsets(true).items():
        estimates = found.filter(pl.col("items").list.sort() == pl.lit(sorted(items), found["items"].dtype))
        error = estimates["count_error"].mean()
        assert estimates.height == runs
        assert abs(estimates["count"].mean() - count) < 5.5 * error / math.sqrt(runs)
        assert estimates["count"].std() == pytest.approx(error, rel=0.33)


def test_an_estimate_is_the_sum_of_the_products():
    noisy = randomize(shop(8, 500, 7, 4), range(8), NINE_IN_TEN)
    z, found = (bits_of(noisy) - 0.1) / 0.8, itemsets(noisy, min_count=20)
    assert found["items"].list.len().max() >= 4
    for items, count, _, error in found.rows():
        products = z[:, list(map(int, items))].prod(axis=1)
        assert abs(count - products.sum()) <= 0.5 + 1e-6
        assert error**2 == pytest.approx(max((products**2 - products).sum(), 0), abs=1e-6)
    errors = {frozenset(items): error for items, _, _, error in found.rows()}
    for rule in rules(noisy, min_count=20, min_confidence=0.1).iter_rows(named=True):
        assert rule["count_error"] == errors[frozenset(rule["antecedent"] + rule["consequent"])]
        assert rule["confidence"] <= 1


@pytest.mark.parametrize("epsilon", [NINE_IN_TEN, 7])
def test_bits_flip_as_often_as_epsilon_says_and_never_alike(epsilon):
    first, second = (bits_of(randomize([range(1000, 1500)] * 2000, range(1000, 2000), epsilon)) for _ in range(2))
    q = 1 / (1 + math.exp(epsilon))
    for share in (1 - first[:, :500].mean(), first[:, 500:].mean()):
        assert abs(share - q) < 5.5 * math.sqrt(q / 1e6)
    assert (first != second).any()


def test_the_command_states_epsilon_and_its_output_is_corrected_in_every_format(cli, cli_error, tmp_path):
    orders = "order,customer,item\n" + "".join(f"{n},Ann,{item}\n" for n in range(2000) for item in ("a", "b", "c"))
    (tmp_path / "orders.csv").write_text(orders)
    (tmp_path / "items.txt").write_text("a\nb\nc\nd\ne\n")
    options = ("--items", tmp_path / "items.txt", "--item-epsilon", 2)
    for name in ("noisy.csv", "noisy.parquet", "noisy.jsonl"):
        summary = cli("randomize", tmp_path / "orders.csv", *options, "-o", tmp_path / name)
        assert (summary["item_epsilon"], summary["basket_epsilon"]) == (2, 10)
        assert b"Ann" not in (tmp_path / name).read_bytes()
        mined = cli("itemsets", tmp_path / name, "--min-support", 0.85, "--layout", "lines", "-o", tmp_path / "o.csv")
        assert (mined["layout"], mined["itemsets"], mined["p"]) == ("randomised", 7, summary["p"])
    assert "already" in cli_error("randomize", tmp_path / name, *options, "-o", tmp_path / "twice.csv")
    assert (
        cli("randomize", tmp_path / "orders.csv", *options, "--max-items", 2, "-o", tmp_path / name)["basket_epsilon"]
        == 8
    )


def test_a_randomised_file_is_corrected_after_a_spreadsheet_saved_it(cli, tmp_path):
    noisy = randomize([list("ab")] * 2000, list("abc"), 2).with_columns(pl.col("catalogue").fill_null(" "))
    noisy.rename(str.upper).write_csv(tmp_path / "noisy.csv", separator=";", decimal_comma=True)
    mined = cli("itemsets", tmp_path / "noisy.csv", "--min-support", 0.85, "-o", tmp_path / "o.csv")
    assert (mined["layout"], mined["itemsets"]) == ("randomised", 3)


def test_a_cut_keeps_a_fair_choice_of_items():
    bits = bits_of(randomize([range(4)] * 4000, range(4), 20, max_items=2))
    assert (bits.sum(axis=1) == 2).mean() > 0.999
    assert bits.mean(axis=0) == pytest.approx(0.5, abs=0.045)


def test_what_cannot_be_corrected_is_refused():
    noisy = randomize([["a"]] * 5, list("ab"), 1)
    for table, options, message in [
        (noisy[1:], {}, "must start with the row"),
        (pl.concat([noisy, randomize([["a"]], list("ab"), 2)]), {}, "basket 6"),
        (pl.concat([noisy, randomize([["a"]], list("ac"), 1)]), {}, "basket 6"),
        (noisy, {"closed": True}, "frequent itemsets and positive rules only"),
    ]:
        with pytest.raises(DriftmillError, match=message):
            itemsets(table, min_count=1, **options)
    with pytest.raises(DriftmillError, match="no item of the baskets"):
        randomize([["a"]], ["a,b"], 1)
