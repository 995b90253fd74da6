"""Linking two tables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from benchmarks import records
from benchmarks.link import answered, are_right, linked, true_links
from benchmarks.link_tasks import FITTED, dealt, overlapping
from driftmill.batch import link
from driftmill.batch.dedup.linking import candidates, search
from driftmill.batch.dedup.linking.grams import GRAMS, rarity_in, read_grams
from driftmill.core.errors import DriftmillError

PEOPLE = records.people(1500, household=3, seed=7)
LEFT, RIGHT = dealt(PEOPLE)


def f1(found, left, right):
    return 2 * are_right(found.pairs, left, right).sum() / (len(found.pairs) + true_links(left, right))


@pytest.mark.parametrize(("name", "least"), [("abt_buy", 0.96), ("amazon_google", 0.74), ("dblp_acm", 0.99)])
def test_real_tables(data, name, least):
    left, right = FITTED[name]()
    assert f1(linked(left, right), left, right) >= least
    strangers = overlapping(left, right, 0)
    assert len(linked(*strangers).pairs) < 0.02 * min(side.height for side in strangers)


@pytest.mark.parametrize("table", [PEOPLE, records.companies(1500, seed=7)], ids=["households", "firms"])
def test_links_are_one_to_one_and_strangers_get_none(table):
    left, right = dealt(table)
    found = linked(left, right)
    assert f1(found, left, right) > 0.98 and all(len(set(side)) == len(side) for side in found.pairs.T)
    assert len(linked(*overlapping(left, right, 0)).pairs) < 5


def test_probabilities_mean_what_they_say():
    left, right = dealt(records.products(3000, seed=7).select("title", "entity"))
    found = linked(left, right, threshold=0.3)
    doubtful = found.probabilities < 0.9
    assert doubtful.sum() > 50
    assert abs(are_right(found.pairs, left, right)[doubtful].mean() - found.probabilities[doubtful].mean()) < 0.15


def test_row_numbers_and_columns_of_each_file_alone_are_set_aside():
    rng = np.random.default_rng(0)
    left, right = (
        side.with_row_index("line").with_columns(
            seen=pl.Series([f"2023-{m}-{d}" for m, d in rng.integers(1, 13, (side.height, 2))])
        )
        for side in (LEFT, RIGHT)
    )
    found = linked(left, right)
    assert f1(found, left, right) > 0.98 and found.set_aside()["left"].keys() == {"line", "seen"}


def test_a_number_that_both_files_give_their_rows_is_used():
    left, right = (
        side.select("last_name", "entity", number=pl.col("entity").str.replace("e", "C1000")) for side in (LEFT, RIGHT)
    )
    found = linked(left, right)
    assert not any(found.set_aside().values()) and are_right(found.pairs, left, right).sum() == true_links(left, right)


def test_a_table_with_duplicates_of_its_own():
    first = PEOPLE["entity"].is_first_distinct()
    copies, master = PEOPLE.filter(~first), PEOPLE.filter(first)
    one, many = linked(copies, master), linked(copies, master, many="left")
    assert len(set(one.pairs[:, 1])) == len(one.pairs) > 0.97 * copies["entity"].n_unique()
    assert len(set(many.pairs[:, 0])) == len(many.pairs) > 0.97 * copies.height
    assert are_right(one.pairs, copies, master).mean() > 0.98 and are_right(many.pairs, copies, master).mean() > 0.99
    assert len(linked(master, copies, many="right").pairs) == pytest.approx(len(many.pairs), abs=10)


def test_answers_to_a_review_are_obeyed_and_learned_from():
    left, right = dealt(records.products(2000, seed=7).select("title", "entity"))
    before = linked(left, right)
    sheet = answered(before.review(100), left, right)
    after = linked(left, right, labels=sheet)
    links = set(map(tuple, after.pairs.tolist()))
    assert all(((a, b) in links) == same for a, b, same in sheet.select("left_row", "right_row", "match").rows())
    assert f1(after, left, right) > f1(before, left, right)
    assert not set(after.review(100)["pair_key"]) & set(sheet["pair_key"])


def test_the_search_finds_the_best_cosines_of_a_dense_product(monkeypatch):
    tables = [side.drop("entity")[:300] for side in (LEFT, RIGHT)]
    rows = [read_grams(table, candidates.text_fields(table)) for table in tables]
    rarity = rarity_in(*rows)
    sides = [search.weighed(side, np.ones(table.width), rarity) for side, table in zip(rows, tables, strict=True)]
    dense = np.zeros((2, 300, GRAMS), np.float32)
    for vectors, side in zip(dense, sides, strict=True):
        row = np.arange(300).repeat(np.diff(side.rows.starts["gram"]))
        scales = side.scales[row, side.rows.words["column"].repeat(side.rows.words["grams"])]
        np.add.at(vectors, (row, side.rows.grams), scales * rarity.grams[side.rows.grams])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    best = (dense[0] @ dense[1].T).max(axis=1)
    assert search.neighbours(*sides, rarity)[0].cosines[:, 0] == pytest.approx(best, abs=1e-4)

    monkeypatch.setattr(search, "_FEWEST_VOTES", 0)  # As in a large table.
    assert search.neighbours(*sides, rarity)[0].cosines[best > 0.5, 0] == pytest.approx(best[best > 0.5], abs=1e-4)


def test_pandas_in_and_out():
    links = link(pd.DataFrame({"name": ["Bob Ray", "Ann Lee"], "n": [1, None]}), [{"who": "ANN LEE"}])
    assert links[["left_row", "right_row", "left_name", "right_who"]].values.tolist() == [[1, 0, "Ann Lee", "ANN LEE"]]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([], ["x"]),
        ([], []),
        (["Ann Lee"], ["Bob Ray"]),
        (["--", "!"], ["...", "?!"]),
        (["Ann Lee", "Bob Ray"], ["Ann Roe", "Di Old"]),
    ],
)
def test_nothing_to_link(left, right):
    assert link({"a": left}, {"b": right}).columns == ["left_row", "right_row", "probability", "left_a", "right_b"]
    assert link({"a": left}, {"b": right}).height == 0


def test_huge_cells_and_wide_rows_are_cut():
    words = [f"w{n}x{n * 7919}" for n in range(3000)]
    table = pl.DataFrame({f"c{at}": [" ".join(words[at::7]), "漢" * 5000, "z" * 100_000] for at in range(12)})
    assert link(table, table.reverse()).select("left_row", "right_row").rows() == [(0, 2), (1, 1), (2, 0)]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"many": True}, "left, right or both"), ({"ignore": "a"}, "nothing to match on"), ({"threshold": 0}, "between")],
)
def test_bad_options(options, message):
    with pytest.raises(DriftmillError, match=message):
        link({"a": ["x"]}, {"b": ["x"]}, **options)


def test_a_few_links_among_many_near_misses():
    left, right = overlapping(*dealt(records.citations(4000, seed=7)), 0.03)
    assert f1(linked(left, right), left, right) > 0.8
