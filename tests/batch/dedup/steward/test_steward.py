"""Ids that last, merged rows, confidence, answers, and what a report is told."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import records
from benchmarks.link import answered, error_on_other_pairs
from driftmill.batch import dedupe
from driftmill.batch.dedup.api import resolve
from driftmill.batch.dedup.steward.merging import merge_rows
from driftmill.batch.dedup.steward.previous import kept_ids
from driftmill.batch.dedup.steward.ties import ScoredPairs, spanning
from driftmill.core.errors import DriftmillError

LABELLED = records.people(1100, household=2)
PEOPLE = LABELLED.drop("entity")


def test_more_rows_in_another_order_and_numbered_afresh_keep_their_ids():
    before = dedupe(PEOPLE[:1000].with_row_index("line"))
    after = dedupe(PEOPLE.reverse().with_row_index("line"), previous=before).reverse()
    assert (after["entity_id"][:1000] == before["entity_id"]).mean() > 0.98
    assert after["entity_id"].n_unique() == dedupe(PEOPLE.reverse())["entity_id"].n_unique()


def ids_after(old_ids, entities, names="abcdef", keys=None):
    old = pl.DataFrame({"key": range(len(old_ids)), "name": list("abcdef"[: len(old_ids)]), "entity_id": old_ids})
    new = pl.DataFrame({"key": keys or range(len(entities)), "name": list(names[: len(entities)])})
    ids, counts = kept_ids(new, np.array(entities), old, "entity_id", ["name"])
    return ids.tolist(), tuple(counts.values())


def test_an_id_goes_with_most_of_its_rows():
    assert ids_after([7, 7, 7, 3], [1, 2, 2, 3]) == ([8, 7, 7, 3], (2, 1, 0))
    assert ids_after([7, 7, 3], [1, 1, 1, 2]) == ([7, 7, 7, 8], (1, 1, 1))
    assert ids_after([7, 3], [1, 1]) == ([3, 3], (1, 0, 1))


def test_an_edited_row_is_known_by_its_key_unless_the_keys_were_dealt_afresh():
    assert ids_after([5, 6, 7], [1, 2, 3], "abX")[0] == [5, 6, 7]
    assert ids_after([5, 6, 7], [1, 2, 3], "Xab")[0] == [8, 5, 6]


@pytest.mark.parametrize(
    ("previous", "message"),
    [
        (PEOPLE[:5], "no column 'entity_id'"),
        (PEOPLE[:5].with_columns(entity_id=1.5), "row 0 .* no whole number"),
        ({"title": ["x"], "entity_id": [1]}, "another table"),
    ],
)
def test_a_wrong_previous_output_is_refused(previous, message):
    with pytest.raises(DriftmillError, match=message):
        dedupe(PEOPLE[:5], previous=previous)


def test_an_address_is_merged_from_one_row():
    table = pl.DataFrame(
        {
            "name": ["Ann Okafr", "Ann Okafor", "Ann Okafor"],
            "street": ["1 Elm St", "9 Oak Rd", None],
            "unit": [None, "4b", None],
            "city": [None, "Leeds", "York"],
            "zip": ["10115", "20095", "10115"],
            "records": [None, None, "x"],
        }
    )
    assert merge_rows(table, pl.Series("id", [4, 4, 4])).to_dicts() == [
        {"id": 4, "records_": 3, "name": "Ann Okafor", **table[1, 1:5].to_dicts()[0], "records": "x"}
    ]


def test_columns_that_change_together_are_merged_from_one_row():
    rows = [(n, f"{n}a", f"{n}b") for n in range(20) for _ in range(3)]
    rows += [(n, *cells) for n in range(20, 25) for cells in (("x", None), ("p", "q"), ("r", "s"))]
    table = pl.DataFrame(rows, ["id", "bank", "account"], orient="row")
    assert merge_rows(table.drop("id"), table["id"])[-1, 2:].row(0) == ("p", "q")


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.integers(-9, 9)), min_size=1, max_size=20))
def test_the_spanning_links_are_those_of_a_naive_search(edges):
    group, expected = list(range(8)), []
    for a, b, bits in sorted(edges, key=lambda edge: -edge[2]):
        if group[a] != group[b]:
            expected.append(([a, b], bits, group.count(group[a]) * group.count(group[b])))
            group = [group[b] if own == group[a] else own for own in group]
    links, spans = spanning(ScoredPairs(np.array(edges)[:, :2], np.array(edges)[:, 2]), 8)
    assert list(zip(links.pairs.tolist(), links.bits.tolist(), spans.tolist(), strict=True)) == expected


def test_answers_find_their_rows_in_a_table_that_has_changed():
    people = PEOPLE.unique(maintain_order=True)
    sheet = resolve(people).review(10).with_columns(match=pl.lit("no"))
    gone = sheet["left_row"][0]
    table = people.with_row_index("was").filter(pl.col("was") != gone).reverse()
    found = resolve(table.drop("was").with_row_index("line").select(pl.exclude("line"), "line"), labels=sheet)
    rows = [pair for pair in sheet.select("left_row", "right_row").rows() if gone not in pair]
    assert {tuple(sorted(pair)) for pair in table["was"].to_numpy()[found.answers.pairs].tolist()} == set(rows)
    assert found.answers.not_found == 10 - len(rows)
    assert np.not_equal(*found.entity_ids.to_numpy()[found.answers.pairs].T).all()
    assert not set(found.review(50)["pair_key"]) & set(sheet["pair_key"])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"left_row": [0], "right_row": [1], "match": ["perhaps"]}, "pair 1: match must be yes, no or blank"),
        ({"left_row": [0], "right_row": [99], "match": [True]}, "pair 1: left_row and right_row must be"),
        ({"left_row": [2], "right_row": [2], "match": [0]}, "must be two rows"),
        ({"left_row": [0], "right_row": [1]}, "needs the columns match"),
        ({"pair_key": ["r0-r1"], "match": ["yes"]}, "another table"),
    ],
)
def test_bad_answers_are_refused(labels, message):
    with pytest.raises(DriftmillError, match=message):
        resolve(PEOPLE[:5], labels=labels)


def test_a_no_outranks_a_chain_of_yeses_and_a_yes_outranks_the_model():
    found = resolve(PEOPLE[:5], labels={"left_row": [0, 1, 0], "right_row": [1, 2, 2], "match": ["yes", "yes", "no"]})
    ids = found.entity_ids.to_numpy()
    assert ids[0] == ids[1] != ids[2] and found.answers.summary(ids)["overruled"] == 1
    assert found.figures(5)["merges"][0]["weakest_link"]["rule"] == "answered yes"


def test_a_report_has_the_weakest_link_of_each_entity_and_says_what_it_cuts():
    found = resolve(PEOPLE.with_row_index("line"), must_match="email")
    figures, confidence = found.figures(1000, most_records=3), found.confidence()
    assert len(figures["merges"]) == figures["merges_total"] == (found.sizes > 1).sum()
    assert figures["merge_columns"][-1] == "line"
    for entity in figures["merges"]:
        link, rows = entity["weakest_link"], entity["record_ids"]
        assert [record["line"] for record in entity["records"]] == list(map(str, rows))
        assert len(rows) == min(entity["size"], 3) and set(link["record_ids"]) <= set(rows)
        assert (found.entity_ids.gather(rows) == entity["entity_id"]).all()
        if "rule" not in link:
            assert link["probability"] == pytest.approx(found.explain(*link["record_ids"])["probability"], abs=0.02)
            assert confidence.gather(rows).min() >= link["probability"] - 1e-3
    assert figures["merges"][-1]["weakest_link"]["rule"] == "must match email"


def test_a_table_stacked_from_files_with_different_headers():
    theirs = LABELLED[550:].select(
        "entity",
        client=pl.concat_str("last_name", "first_name", separator=", "),
        dob="born",
        street="address",
        tel="phone",
    )
    table = pl.concat([LABELLED[:550], theirs], how="diagonal")
    found = resolve(table, ignore="entity")
    assert {"dob", "street", "tel", "client"} <= {name for group in found.joined_columns.values() for name in group}
    assert found.joined_columns["born"] == ["born", "dob"] and found.set_aside() == {"entity": "ignored"}
    assert found.scores(table["entity"])["f1"] > 0.9


def test_a_stacked_table_whose_halves_share_nothing_says_so():
    table = pl.concat([PEOPLE[:100], records.citations(100).drop("entity")], how="diagonal")
    found = resolve(table)
    assert not found.joined_columns and len(found.unpaired_columns) == 1


@pytest.mark.parametrize("rows", [0, 1])
def test_next_to_nothing(rows):
    found = resolve(PEOPLE[:rows])
    assert (found.review().height, len(found.confidence()), found.merged().height) == (0, rows, rows)
    assert found.figures(5)["merges"] == []


def test_answers_teach_what_holds_for_other_pairs():
    """Each group of shops sells a product of its own here, which nothing in the table shows."""
    table = records.products(2500).with_columns(pl.col("shop").fill_null("shop 1"))
    table = table.with_columns(
        entity=pl.col("entity") + (pl.col("shop") > "shop 4").cast(pl.String), shop=pl.col("shop") > "shop 4"
    )
    before = resolve(table, ignore="entity")
    sheet = answered(before.review(150), table, table)
    asked, after = sheet.select("left_row", "right_row").to_numpy(), resolve(table, ignore="entity", labels=sheet)
    assert error_on_other_pairs(after, table["entity"], asked) < 0.75 * error_on_other_pairs(
        before, table["entity"], asked
    )


def test_a_list_of_known_matches_is_obeyed_and_teaches_nothing():
    found = resolve(PEOPLE, labels={"left_row": range(20), "right_row": range(20, 40), "match": [True] * 20})
    assert (found.entity_ids[:20] == found.entity_ids[20:40]).all()
    assert len(found.sizes) >= len(resolve(PEOPLE).sizes) - 20
