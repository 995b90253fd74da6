"""The function: quality floors with no options, and each option's promise."""

import doctest
import itertools
import uuid

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import records
from driftmill.batch import dedupe
from driftmill.batch.dedup import api
from driftmill.batch.dedup.api import resolve
from driftmill.batch.dedup.live import index as live
from driftmill.batch.dedup.resolution import pairwise_scores
from driftmill.core.errors import DriftmillError

PEOPLE = records.people(2000, household=3)


def f1(table, **options):
    return resolve(table.drop("entity"), **options).scores(table["entity"])["f1"]


def ids(header, *lines, **options):
    rows = [dict(zip(header.split(","), line.split(","), strict=True)) for line in lines]
    return dedupe(rows, **options)["entity_id"].to_list()


@pytest.mark.parametrize("module", [api, live])
def test_docstring_examples(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed


@pytest.mark.parametrize(
    ("name", "floor"),
    {
        "febrl3": 0.999,
        "historical_50k": 0.92,
        "cora": 0.85,
        "fodors_zagats": 0.92,
        "dblp_acm": 0.95,
        "musicbrainz_20k": 0.97,
        "chicago_childcare": 0.92,
        "people_100k": 0.985,
    }.items(),
)
def test_collected_sets(data, name, floor):
    assert f1(pl.read_csv(data / "records" / f"{name}.csv.gz", infer_schema=False).drop("id")) >= floor


@pytest.mark.parametrize(
    ("make", "floor"),
    [
        (lambda: records.people(3000, household=4, seed=1), 0.98),
        (lambda: records.companies(3000, seed=1), 0.98),
        (lambda: records.companies(4000, largest=600, seed=1), 0.99),
        (lambda: records.companies(4000, largest=600, seed=1).select("company", "entity"), 0.98),
        (lambda: records.products(3000, seed=1), 0.95),
        (lambda: records.chinese(3000, seed=1), 0.99),
        (lambda: records.applicants(3000, seed=1), 0.95),
        pytest.param(
            lambda: records.applicants(8000, largest=200, seed=1),
            0.85,
            marks=pytest.mark.xfail(reason="F1 is 0.69: a one-word name on 200 rows is too weak to hold them together"),
        ),
        (lambda: records.offers(3000, seed=1), 0.95),
        (lambda: records.citations(3000, seed=1), 0.9),
    ],
)
def test_generated_tables(make, floor):
    assert f1(make()) >= floor


@pytest.mark.parametrize(
    "make",
    [
        lambda: records.people(3000, duplicates=0, household=4, seed=1),
        lambda: records.companies(3000, duplicates=0, seed=1),
        lambda: records.products(3000, duplicates=0, seed=1),
        lambda: records.chinese(3000, duplicates=0, seed=1),
        lambda: records.citations(3000, duplicates=0, seed=1),
        lambda: records.orders(10_000),
    ],
)
def test_a_table_without_duplicates_is_left_nearly_alone(make):
    table = make()
    assert len(resolve(table, ignore="entity").sizes) >= 0.999 * table.height


def test_orders_are_duplicates_only_if_they_are_the_same_order():
    orders = records.orders(3000).drop("order").unique(pl.exclude("entity"), maintain_order=True)
    make = records.Maker(0)
    again = [row | {"article": make.typo(row["article"]), "city": None} for row in orders.head(100).to_dicts()]
    assert f1(pl.concat([orders, pl.DataFrame(again, orders.schema)])) > 0.95


def test_a_row_for_each_country_and_year_is_no_duplicate():
    countries = ["Niger", "Nigeria", *(records.Maker(seed).word() for seed in range(40))]
    rows = [{"country": name, "year": year, "strikes": year % 3} for name in countries for year in range(1970, 2000)]
    assert len(resolve(rows).sizes) == len(rows)


def test_namesakes_born_on_different_days_do_not_make_a_table_one_of_orders():
    common = pl.format("Name {}", pl.col("entity").str.slice(1).cast(pl.Int64) % 600)
    table = records.people(6000).select("born", "entity", name=common, code=pl.col("email").str.replace("@.*", ""))
    assert f1(table) > 0.9


def test_events_of_one_day_differ_by_their_time():
    rows = [
        {"user": user, "page": "home", "time": f"2024-05-01 {hour}:{minute:02}"}
        for user in ("ann", "ivan")
        for hour in (9, 10)
        for minute in range(10)
    ]
    assert resolve([*rows, rows[3]]).entity_ids.to_list() == [*range(1, 41), 4]


@pytest.mark.parametrize(("rows", "dropped"), [(3000, "born"), (40, [])])
def test_the_dates_and_amounts_of_payments_do_not_hide_who_made_them(rows, dropped):
    make = records.Maker(0)
    paid = {"date": [make.day() for _ in range(rows)], "sum": [f"{make.uniform(5, 900):.2f}" for _ in range(rows)]}
    people = records.people(rows).drop(dropped)
    assert f1(people.hstack(pl.DataFrame(paid))) > f1(people) - 0.03


@given(st.lists(st.tuples(*[st.sampled_from(["A", "7", "19", "Mon", "Ann Lee"])] * 3), min_size=2, max_size=9))
def test_identical_rows_are_one_entity(rows):
    found = resolve([{"name": f"{a} x", "b": f"{b}b", "c": c} for a, b, c in rows]).entity_ids
    assert all(found[at] == found[rows.index(row)] for at, row in enumerate(rows))


def test_identical_rows_that_name_nobody_are_not():
    nameless = {"first_name": None, "sex": "m", "class": "3rd"}
    rows = PEOPLE.select("first_name", sex=pl.lit("m"), **{"class": pl.lit("3rd")}).to_dicts()
    assert resolve([nameless, nameless, *rows]).entity_ids[:2].to_list() == [1, 2]


def test_a_misspelt_name_of_one_word_is_found():
    names = records.companies(500)["company"]
    found = resolve({"company": ["Microsoft", "Micrsooft", "Siemens", "Seimens", *names]}).entity_ids
    assert found[:4].to_list() == [1, 1, 2, 2]


@pytest.mark.parametrize(("a", "b"), [("A+", "A-"), ("1.5", "15"), ("-5", "5"), ("C#", "C"), ("a.b@x.org", "ab@x.org")])
def test_rules_heed_the_punctuation_that_makes_another_value(a, b):
    assert ids("name,kind", f"Ann Lee,{a}", f"Ann Lee,{b}", columns="name", never_match="kind") == [1, 2]
    assert ids("name,kind", f"Ann Lee,{a}", f"Bob Roy,{b}", columns="name", must_match=["kind"]) == [1, 2]


def test_an_acronym_is_found_with_and_without_its_dots():
    assert ids("name", "I.B.M.", "Initech", "IBM") == [1, 2, 1]


def test_the_papers_students():
    assert ids(
        "学号,姓名,性别,出生日期,院系",
        "2022001,张三,男,2003-05-12,信息工程学院",
        "2022002,李四,女,2002/11/3,机电工程学院",
        "2022003,张三,M,2003年5月12日,信息工程",
        "2022004,李四,Female,2002-11-03,机电学院",
        "2022005,张三,男,2003-05-12,信息工程学院",
    ) == [1, 2, 1, 2, 1]


def test_a_short_name_is_found_in_a_large_table():
    names = [*records.companies(8000)["company"], "Qx", "华为", "QX", "华为"]
    found = resolve({"company": names}).entity_ids
    assert (found[-4], found[-3]) == (found[-2], found[-1])


def test_blanks_are_not_agreement():
    assert ids("name,email,phone", "Alice Wong,,", "Bob Stone,,", ",,", ",,", "N/A,null,") == [1, 2, 3, 4, 5]


def test_measurements_match_only_if_none_differs():
    assert ids("x,y,z", "1.5,20.1,7", "1.5,20.2,7", "1.5,20.1,7", "1.5,-20.1,7") == [1, 2, 1, 3]


def test_row_keys_and_repeated_columns_do_not_mislead():
    keys = [str(uuid.uuid5(uuid.NAMESPACE_OID, str(row))) for row in range(PEOPLE.height)]
    noisy = PEOPLE.with_row_index("row").with_columns(
        uuid=pl.Series(keys),
        record_name=pl.format("rec{}", "row"),
        updated=pl.from_epoch(pl.col("row").cast(pl.Int64) * 77_777).cast(pl.String),
        city_again="city",
        label=pl.concat_str("address", "city", "zip", separator=", "),
        country=pl.lit("NZ"),
    )
    assert f1(noisy) >= f1(PEOPLE) - 0.01


@pytest.mark.xfail(reason="they cost 0.021 of F1: they hide copies from the rough guess that weighs the words")
def test_columns_that_never_agree_do_not_hide_the_matches():
    table, make = PEOPLE.select("first_name", "last_name", "born", "entity"), records.Maker(0)
    noise = {name: pl.Series([make.word() for _ in range(table.height)]) for name in ("note", "memo", "user_name")}
    assert f1(table.with_columns(**noise)) >= f1(table) - 0.02


def test_a_record_that_mixes_two_entities_does_not_join_them():
    a, b = (PEOPLE.filter(pl.all_horizontal(pl.all().is_not_null())).row(at, named=True) for at in (0, 1))
    mixed = a | {name: b[name] for name in ("email", "phone", "address", "city", "zip")}
    found = resolve([a, a, a, mixed, b, b, b, *PEOPLE.to_dicts()], ignore="entity").entity_ids
    assert found[0] == found[2] != found[4] == found[6]


def test_the_same_input_gives_the_same_output_in_any_container():
    table = PEOPLE.drop("entity")
    expected = dedupe(table)
    assert expected.drop("entity_id").equals(table)
    assert dedupe(table.to_dicts()).equals(expected)
    frame = pd.DataFrame(table.to_dict(as_series=False), index=range(5, table.height + 5))
    assert dedupe(frame)["entity_id"].tolist() == expected["entity_id"].to_list()
    assert "entity_id" not in frame


@pytest.mark.parametrize("method", ["tokens", "kcg", "snm"])
def test_tiny_tables(method):
    assert dedupe(PEOPLE.clear(), method=method).columns == [*PEOPLE.columns, "entity_id"]
    assert ids("name", "Ann", method=method) == [1]
    assert ids("name", "", "", method=method) == [1, 2]
    assert ids("name,city", "Ann Lee,Paris", "Bob Roy,Rome", "Ann Lee,Paris", method=method) == [1, 2, 1]


@pytest.mark.parametrize(("method", "wider"), [("kcg", {"groups": 1}), ("snm", {"window": 500})])
def test_the_papers_methods_find_most_of_what_comparing_all_pairs_would(method, wider):
    table = records.people(500)
    narrow, wide = (resolve(table, ignore="entity", method=method, **o).scores(table["entity"]) for o in ({}, wider))
    assert min(narrow["precision"], wide["precision"]) > 0.95
    assert 0.4 < narrow["recall"] <= wide["recall"] and wide["recall"] > 0.85


def test_threshold_weights_columns_kinds_and_synonyms():
    counts = [len(resolve(PEOPLE, ignore="entity", threshold=p).sizes) for p in (0.01, 0.5, 0.9999)]
    assert counts[0] < counts[1] < counts[2]
    lines = "name,city", "Bob,Oslo", "Robert,Oslo", "Eve,Rome", "Eve,Lima"
    assert ids(*lines, synonyms={"bob": "Robert"})[:2] == ids(*lines, columns="city")[:2] == [1, 1]
    assert ids(*lines, weights={"city": 0}) == ids(*lines, ignore=["CITY "]) == [1, 2, 3, 3]
    light, heavy = (resolve(PEOPLE, ignore="entity", weights={"born": weight}).explain(0, 1) for weight in (0.5, 2))
    assert heavy["fields"]["born"]["bits"] < 2 * light["fields"]["born"]["bits"] < 0
    assert {"zip": "code"}.items() < {
        c["column"]: c["kind"] for c in resolve(PEOPLE, kinds={"zip": "code"}).columns()
    }.items()


@given(st.lists(st.tuples(*(st.sampled_from(["", *values]) for values in ("AB", "xyz", "pq", "12"))), max_size=12))
def test_rules_always_hold(rows):
    table = pl.DataFrame(rows, dict.fromkeys(("name", "tax", "sex", "list"), pl.String), orient="row")

    def pairs(**rules):
        found = resolve(table, columns="name", must_match=["tax"], **rules).entity_ids
        return [(rows[a], rows[b], found[a] == found[b]) for a, b in itertools.combinations(range(len(rows)), 2)]

    assert all(same for a, b, same in pairs() if a[1] and a[1] == b[1])
    for a, b, same in pairs(never_match="sex", one_per="list"):
        assert not (same and a[2] and b[2] and a[2] != b[2])
        assert not (same and a[3] and a[3] == b[3])


def test_a_row_that_a_rule_keeps_out_does_not_break_a_must_match():
    lines = "name,tax,sex", "Ann,7-1,F", "Bob,71,M", "Cay,71,female"
    assert ids(*lines, must_match=["tax"], never_match=["sex"]) == [1, 2, 1]


def test_merged_rows_and_evidence():
    found = resolve({"name": ["Jon Smith", "John Smith", "John Smith", "Eve"], "tel": [None, None, 5551234567, 1]})
    assert found.merged().rows() == [(1, 3, "John Smith", 5551234567), (2, 1, "Eve", 1)]
    alike, unlike = found.explain(0, 1), found.explain(1, 3)
    assert alike["same_entity"] and alike["probability"] > 0.5 > unlike["probability"]
    assert [field["level"] for field in alike["fields"].values()] == ["misspelt", "blank"]
    assert alike["fields"]["name"]["bits"] > 0 > unlike["fields"]["name"]["bits"]


def test_pairwise_scores():
    scores = pairwise_scores(pl.Series([1, 1, 1, 2, 2, 2]), pl.Series(["a", "a", "b", "b", None, ""]))
    assert scores == pytest.approx({"precision": 1 / 3, "recall": 1 / 2, "f1": 0.4})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": ["nope"]}, "no column 'nope'"),
        ({"ignore": PEOPLE.columns}, "nothing to match on"),
        ({"threshold": 1}, "between 0 and 1"),
        ({"weights": {"city": -1}}, "weight of 'city'"),
        ({"kinds": {"city": "town"}}, "town"),
        ({"method": "magic"}, "no method"),
        ({"groups": 3}, "kcg"),
        ({"treshold": 0.5}, "treshold"),
        ({"id_column": "city"}, "already has"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(DriftmillError, match=message):
        dedupe(PEOPLE, **options)


def test_too_many_columns_are_refused():
    with pytest.raises(DriftmillError, match="at most 250"):
        dedupe({f"c{at}": ["some", "text"] for at in range(251)})


@pytest.mark.parametrize("mailbox", ["{0}", "{0}.{1}"])
def test_addresses_made_of_different_names_are_not_the_same(mailbox):
    people = [("John", "Smith", 9999), ("Anna", "Smith", 1111), ("Mary", "Jones", 1234), ("MARY", "JONES", 1234)]
    rows = [
        {"name": f"{first} {last}", "email": f"{mailbox.format(first, last)}@example.org", "phone": f"555 010 {phone}"}
        for first, last, phone in people
    ]
    assert resolve(rows).entity_ids.to_list() == [1, 2, 3, 3]


def test_a_path_is_not_taken_for_a_table():
    with pytest.raises(DriftmillError, match="not a path"):
        dedupe("customers.csv")
