"""Normalising, tokenising and comparing, against slow and obvious twins."""

import re
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from benchmarks import records
from driftmill.batch.dedup.api import resolve
from driftmill.batch.dedup.blocking.kcg_snm import k_modes
from driftmill.batch.dedup.fields import normalise
from driftmill.batch.dedup.fields.columns import Field, Kind, infer_fields
from driftmill.batch.dedup.fields.rarity import count_frequencies, weigh
from driftmill.batch.dedup.fields.spelling import within_edits
from driftmill.batch.dedup.fields.tokens import MAX_ROW_TOKENS, Records
from driftmill.batch.dedup.scoring.compare import LEVELS, compare, new_comparer


def tokenised(rows, kinds):
    found = Records([Field(str(at), kind) for at, kind in enumerate(kinds)], str)
    found.add(list(zip(*rows, strict=True)), len(rows))
    weigh(found.rows, 0, len(rows), count_frequencies(found, np.arange(len(rows), dtype=np.int32)), True)
    return found


def words(found, row):
    (first, letter), (last, _) = found.rows.starts[row : row + 2].tolist()
    letters = found.rows.letters[letter:].tobytes()
    return [letters[t["offset"] :][: t["length"]].decode() for t in found.rows.tokens[first:last]]


def levels(a, b, kinds):
    found = tokenised([a, b], kinds)
    compare(found.rows, 0, 1, comparer := new_comparer(found.fields, {}))
    return [LEVELS[level] for level in comparer.levels]


@pytest.mark.parametrize(
    ("kind", "a", "b", "level"),
    [
        (Kind.NAME, "ZOË  O'Brien-Łuk", "zoe obrien luk", "equal"),
        (Kind.NAME, "J&#233;r&ocirc;me Strauß", "Jérôme STRAUSS", "equal"),
        (Kind.NAME, "ＡＣＭＥ　１２", "acme 012", "equal"),
        (Kind.NAME, "Smith, John", "John Smith", "equal"),
        (Kind.NAME, "Data Base Systems", "Database Systems", "equal"),
        (Kind.NAME, "Catherine", "Katherine", "misspelt"),
        (Kind.NAME, "J. Smith Ltd", "John Smith Limited", "misspelt"),
        (Kind.NAME, "IBM", "International Business Machines", "misspelt"),
        (Kind.NAME, "Acme", "Acme Holdings", "contained"),
        (Kind.NAME, "Galaxy Phone 128GB", "Galaxy Phone 256 GB", "other number"),
        (Kind.NAME, "Akzo Chemie N.V.", "Nokia", "different"),
        (Kind.NAME, "Anna", "Boris", "different"),
        (Kind.NAME, "", "", "blank"),
        (Kind.NAME, "unknown", "UNKNOWN", "blank"),
        (Kind.PLACE, "合肥市文忠路２６００号", "文忠路2600号", "contained"),
        (Kind.SEX, "男", "Male", "equal"),
        (Kind.SEX, "M", "男", "equal"),
        (Kind.SEX, "M", "女", "different"),
        (Kind.DATE, "2003年5月12日", "12 May 2003", "equal"),
        (Kind.DATE, "20030512", "May 12th, 2003", "equal"),
        (Kind.DATE, "05/27/84", "1984-05-27T10:30:00", "equal"),
        (Kind.PHONE, "+1 (404) 607-1622", "404/607.1622", "equal"),
        (Kind.PHONE, "607-1622", "404-607-1622", "contained"),
        (Kind.PHONE, "4046071622.0", "404-607-1622", "equal"),
        (Kind.STAMP, "1 May 2024 2:30 pm", "2024-05-01T14:30:00", "equal"),
        (Kind.STAMP, "2024-05-01 00:00", "2024-05-01 09:15", "contained"),
        (Kind.COORDINATE, "51.999", "52.01", "misspelt"),
        (Kind.COORDINATE, "4.35", "-4.35", "different"),
        (Kind.COORDINATE, "0", "0.0", "blank"),
        (Kind.MODEL, "Sony PS-LX350H 500GB", "Turntable - PSLX350H", "equal"),
        (Kind.AMOUNT, "123456.78", "123456.79", "misspelt"),
        (Kind.CODE, "AB-12.34", "ab1234", "equal"),
        (Kind.AMOUNT, "$1,299.50", "1.299,5 €", "equal"),
        (Kind.AMOUNT, "2.5E-02", "0.025", "equal"),
        (Kind.AMOUNT, "1 234", "1.234E+03", "equal"),
        (Kind.AMOUNT, "100", "104.99", "misspelt"),
        (Kind.AMOUNT, "20.00", "-20.00", "different"),
        (Kind.AMOUNT, "3.5", "35", "different"),
    ],
)
def test_levels(kind, a, b, level):
    assert levels([a], [b], [kind]) == levels([b], [a], [kind]) == [level]


def test_swapped_names_are_found_despite_a_typo():
    assert levels(["Harley", "Lowe"], ["Loew", "Harley"], [Kind.NAME] * 2) == ["misspelt"] * 2


def test_a_column_says_whether_its_dates_put_the_month_first():
    for other, expected in (("12/25/1990", "19800102"), ("25/12/1990", "19800201")):
        (field,) = infer_fields([pl.Series("born", ["01/02/1980", other])], {})
        assert normalise.cells_of(field.normalised(["01/02/1980"], str)) == [expected]


@pytest.mark.parametrize("headers", [True, False])
def test_kinds_are_inferred(headers):
    table = records.people(500).drop("entity", "city", "zip", "last_name").with_row_index("row").cast(pl.String)
    columns = [column if headers else column.alias(f"c{at}") for at, column in enumerate(table)]
    assert [field.kind for field in infer_fields(columns, {})] == ["name", "date", "email", "phone", "place"]


@settings(max_examples=1500)
@given(st.text("abc", max_size=7), st.text("abc", max_size=7), st.integers(0, 2))
def test_within_edits_is_the_osa_distance(a, b, edits):
    found = within_edits(np.array(list(a.encode()), np.uint8), np.array(list(b.encode()), np.uint8), edits)
    assert found == (OSA.distance(a, b) <= edits)


@given(st.lists(st.text("abC01 -'", max_size=30), min_size=1, max_size=8))
def test_tokens_and_their_counts_match_a_naive_tokeniser(cells):
    found = tokenised([[cell] for cell in cells], [Kind.TEXT])
    split = [re.findall(r"[a-z]+|\d+", cell.lower().replace("'", "")) for cell in cells]
    expected = [list(dict.fromkeys(word.lstrip("0") or "0" for word in row)) for row in split]
    assert [words(found, row) for row in range(len(cells))] == expected

    entity = np.arange(len(cells), dtype=np.int32) // 2
    holders = Counter(word for word, _ in {(word, at // 2) for at, row in enumerate(expected) for word in row})
    in_order = [word for row in expected for word in row]
    counted = count_frequencies(found, entity).holders[found.rows.tokens["word"][: len(in_order)]]
    assert counted.tolist() == [holders[word] for word in in_order]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(Kind), min_size=1, max_size=4), st.data())
def test_any_text_equals_itself(kinds, data):
    cell = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("\0&#;0123/-.,年 "), max_size=40)
    row = data.draw(st.lists(cell, min_size=len(kinds), max_size=len(kinds)))
    assert set(levels(row, row, kinds)) <= {"equal", "blank"}
    assert len(levels(row, row[::-1], kinds)) == len(kinds)


def test_huge_cells_and_wide_rows_are_cut_short():
    make = records.Maker(0)
    rows = [{f"c{at}": " ".join(make.word() for _ in range(400)) for at in range(20)} for _ in range(3)]
    found = resolve([*rows, rows[0] | {"c0": rows[0]["c0"] + "x" * 5_000_000}])
    assert found.entity_ids.to_list() == [1, 2, 3, 1]
    assert np.diff(found._matcher.records.rows.starts["token"][:5]).tolist() == [MAX_ROW_TOKENS] * 4


@given(st.integers(0, 1000))
def test_k_modes_puts_each_row_with_a_nearest_mode(seed):
    codes = np.random.default_rng(seed).integers(0, 4, (60, 5), dtype=np.int32)
    group, modes = k_modes(codes, codes[:6])
    agreement = ((codes[:, None] == modes) & (modes > 0)).sum(axis=2)
    assert (np.where(group < 0, 0, agreement[np.arange(60), group]) == agreement.max(axis=1)).all()
