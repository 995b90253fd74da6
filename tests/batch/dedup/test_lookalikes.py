"""Rows that are alike and yet different things stay apart, while true copies beside them are found."""

import random

import numpy as np
import polars as pl
import pytest

from benchmarks import records
from driftmill.batch import dedupe
from driftmill.batch.dedup.api import resolve
from driftmill.batch.dedup.live import LiveIndex
from tests.batch.dedup.streams import current

CLEAN = records.people(600, duplicates=0, seed=3).drop("entity", "email")


def ids(table, **options):
    return dedupe(table, **options)["entity_id"].to_numpy()


def streamed_entities(table):
    found, merges = LiveIndex().take(list(map(str, range(table.height))), table.fill_null("").to_dict(as_series=False))
    merged_into = dict(merges)
    return len({current(entity_id, merged_into) for entity_id in found})


@pytest.mark.parametrize("name", ["planes", "mpg", "fastfood", "zipcodes", "world_cities"])
def test_a_clean_table_keeps_its_rows(data, name):
    table = pl.read_csv(data / "records" / "distinct" / f"{name}.csv.gz", infer_schema=False).head(6000)
    assert min(len(set(ids(table))), streamed_entities(table)) >= 0.99 * table.height


@pytest.mark.parametrize("in_name", [False, True])
def test_a_son_named_after_his_father(in_name):
    fathers = CLEAN.with_columns(suffix=pl.when(pl.int_range(pl.len()) < 15).then(pl.lit("Sr")))
    later = pl.format("{}-06-19", pl.col("born").str.head(4).cast(pl.Int32) + 30)
    table = pl.concat([fathers, fathers.head(15).with_columns(suffix=pl.lit("Jr"), born=later)])
    if in_name:
        parts = "first_name", "last_name", "suffix"
        table = table.select(pl.concat_str(parts, separator=" ", ignore_nulls=True).alias("name"), pl.exclude(parts))
    assert len(set(ids(table))) == table.height


def test_twins_beside_misspelt_copies():
    people = CLEAN.with_columns(sex=pl.Series(["F", "M"] * 300))
    copies = people.tail(100).with_columns(pl.col("last_name").map_elements(records.Maker(0).typo, pl.String))
    other_sex = pl.col("sex").replace({"F": "M", "M": "F"})
    twins = people.head(15).with_columns(people["first_name"][300:315], other_sex)
    found = ids(pl.concat([people, copies, twins]))
    assert (found[500:600] == found[600:700]).mean() > 0.97 and not (found[:15] == found[700:]).any()


@pytest.mark.parametrize("wrong", ["born", "phone", "last_name", "address"])
def test_people_with_one_wrong_field_are_found(wrong):
    people = records.people(600, duplicates=0, seed=3).drop("entity")
    copies = people.head(150).with_columns(pl.col("city").map_elements(records.Maker(0).typo, pl.String))
    copies = copies.with_columns(pl.concat([people[wrong][400:430], copies[wrong][30:]]))
    found = ids(pl.concat([people, copies]))
    assert (found[:30] == found[600:630]).mean() > 0.9


def test_firms_whose_names_differ_by_whole_words():
    make = records.Maker(1)
    names = [f"{make.word()} {make.choice(records.TRADES)}" for _ in range(300)]
    endings = ("Inc", "Corporation", "Ltd", "Holdings Ltd", "Group")
    rows = [f"{name} {ending}" for name in names for ending in make.sample(endings, 2)]
    found = ids({"company": rows})
    assert (found[::2] == found[1::2]).mean() > 0.9 and len(set(found)) >= 297


@pytest.mark.parametrize("placeholder", ["000-00-0000", "999999999", "not known", "457-55-5462"])
@pytest.mark.parametrize("rule", ["must_match", "never_match"])
def test_a_placeholder_is_no_value_in_a_rule(placeholder, rule):
    make = records.Maker(2)
    numbers = [f"{make.digits(3)}-{make.digits(2)}-{make.digits(4)}" for _ in range(600)]
    table = pl.concat([CLEAN, CLEAN.head(200)]).with_columns(tax=pl.Series(numbers + [placeholder] * 200))
    found = ids(table, **{rule: ["tax"]})
    assert len(set(found[:600])) == 600 and (found[:200] == found[600:]).mean() > 0.97


def test_the_number_of_a_firm_with_many_rows_is_no_placeholder():
    firms = records.companies(300, duplicates=0).select("company", "city", vat=pl.format("DE{}", "phone")).drop_nulls()
    depots = firms[[0] * 40].with_columns(city=pl.Series([records.Maker(seed).word() for seed in range(40)]))
    found = resolve(pl.concat([firms, depots]), must_match=["vat"])
    assert found.sizes.max() == 41 and not any("placeholders" in column for column in found.columns())


@pytest.mark.parametrize("units", [("1", "2", "3"), ("A", "B", "C"), ("Flat 11", "Flat 12", "Flat 21")])
def test_flats_of_one_house(units):
    rows = [{"address": "48 Harbour Lane", "unit": unit, "town": "Eastwick"} for unit in units]
    rows += [{"address": address, "unit": None, "town": "Eastwick"} for address in ("3 Mill Road", "170 King Street")]
    assert len(set(ids(rows))) == 5


def test_a_shortened_street_is_the_same_house_and_the_next_number_is_not():
    make = records.Maker(4)
    streets = [make.word() for _ in range(15)]
    houses = [f"{number} {street} Street" for street in streets for number in range(2201, 2213)]
    found = ids({"address": houses + [house.removesuffix("reet") for house in houses[::6]]})
    assert len(set(found)) == 180 and (found[180:] == found[:180:6]).all()


@pytest.mark.parametrize("key", ["serial", "asset_id"])
def test_machines_of_one_type(key):
    pick = random.Random(1).choice
    rows = [
        {key: f"PX{700 + 3 * at}K", "type": pick(["TR-9000X", "LM-450B", "LM-460B"]), "built": pick([2015, 2019])}
        for at in range(80)
    ]
    assert len(set(ids(rows))) == 80


@pytest.fixture(scope="module")
def offers():
    """By range: two offers of one model and two of the next, with the number in the title or in the description."""
    make, rows = records.Maker(5), []
    for _ in range(60):
        name, series = f"{make.word()} {make.word()} {make.choice(records.GOODS)}", make.word()[:3].upper()
        for number in (410, 420):
            rows.append({"title": f"{name} {series}-{number}B", "description": f"{make.word()} {make.word()}"})
            rows.append({"title": name, "description": f"{make.word()} model {series}{number}B"})
    return ids(rows).reshape(-1, 4)


def test_model_numbers_are_matched_wherever_they_stand(offers):
    assert (offers[:, ::2] == offers[:, 1::2]).mean() > 0.9


def test_model_numbers_tell_products_apart_wherever_they_stand(offers):
    assert (offers[:, 0] != offers[:, 2]).all()


def test_a_household_stays_apart_without_headers():
    table = records.people(700, duplicates=0, household=3, seed=7).drop("entity")
    assert len(set(ids({f"c{at}": column for at, column in enumerate(table.get_columns()[::-1])}))) > 690


@pytest.mark.parametrize(
    "headers",
    [
        {"last_name": "last_name", "first_name": "first_name", "address": "address", "city": "city"},
        {"last_name": "Name", "first_name": "Vorname", "address": "Adresse", "born": "Geburtsdatum"},
        {"city": "miasto", "zip": "kod", "last_name": "nazwisko", "first_name": "imię", "address": "ulica"},
        {"born": "a", "phone": "b", "city": "c", "zip": "d", "address": "e", "first_name": "f", "last_name": "g"},
    ],
)
def test_headers_and_the_order_of_columns_change_little_for_households(headers):
    table = records.people(1500, household=3, seed=8)
    usual, other = table.select(name for name in table.columns if name in headers), table[[*headers]].rename(headers)
    expected, found = (resolve(some).scores(table["entity"]) for some in (usual, other))
    assert found["precision"] > expected["precision"] - 0.01 and found["f1"] > expected["f1"] - 0.01


def test_sister_models_stay_apart_when_each_has_one_row():
    make = records.Maker(6)
    things = [(f"{make.word()} {make.word()} {make.choice(records.GOODS)}", make.word()) for _ in range(100)]
    rows = [
        {"title": title, "description": f"{word} edition, model {word[:2].upper()}-{number}X"}
        for title, word in things
        for number in (2410, 2420)
    ]
    table = pl.DataFrame(rows)
    assert len(set(ids(table))) == streamed_entities(table) == 200


def test_numbered_answers_to_a_survey_are_not_one_person():
    pick = random.Random(2).randint
    rows = [{"id": at, "age": pick(18, 80), "children": pick(0, 3), "vote": "yn"[pick(0, 1)]} for at in range(400)]
    assert len(set(ids(rows))) == 400


def test_a_blank_year_leaves_no_doubt_about_rows_that_are_otherwise_equal():
    papers = records.citations(500, duplicates=0).drop("entity")
    found = resolve(pl.concat([papers, papers.drop_nulls().head(1).with_columns(year=None)]))
    assert found.explain(papers.with_row_index().drop_nulls()["index"][0], 500)["probability"] > 0.9


def test_small_decimals_are_different_values():
    assert len(set(ids({"task": ["rain"] * 4, "p": ["0.2", "0.02", "0.5", "-0.5"]}))) == 4


@pytest.mark.parametrize("name", ["dblp_acm", "abt_buy"])
def test_a_correct_one_per_does_not_hurt(data, name):
    table = pl.read_csv(data / "records" / f"{name}.csv.gz", infer_schema=False).drop("id")
    free, ruled = (resolve(table, ignore="entity", **o).scores(table["entity"]) for o in ({}, {"one_per": "source"}))
    assert ruled["f1"] >= free["f1"]


def test_the_columns_that_are_set_aside_are_named():
    table = CLEAN.with_row_index("line").with_columns(notes=pl.lit(None, pl.String), fax=pl.lit("unknown"))
    assert resolve(table)._matcher.plan.set_aside == {"line": "row key", "notes": "empty", "fax": "empty"}
    assert np.array_equal(ids(table), ids(CLEAN))
