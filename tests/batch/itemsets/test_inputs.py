"""The same baskets, however they come."""

import gzip
import io
import json
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from driftmill.batch import itemsets
from driftmill.batch.itemsets.inputs import as_baskets, read_file
from driftmill.batch.itemsets.results import result
from driftmill.core.errors import DriftmillError
from driftmill.formats.baskets.layouts import Layout
from driftmill.formats.baskets.python_lists import from_lists
from driftmill.formats.baskets.reader import read_catalogue
from driftmill.formats.source import Source
from tests.formats.tables.test_tables import workbook

NAMES = ["whole milk", "crème", "tea", "007"]
BASKETS = [NAMES[:2], NAMES[1:], NAMES[:1], NAMES[:3], NAMES[2:], NAMES[::2]] * 2
FLAGS = [[name in basket for name in NAMES] for basket in BASKETS]
PAIRS = [(order, item) for order, basket in enumerate(BASKETS) for item in basket]


def lines(rows, separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in rows)


def padded(width=3):
    return [basket + [""] * (width - len(basket)) for basket in BASKETS]


def contents(baskets):
    return [set(basket) for basket in baskets.to_series().to_list()]


def read(tmp_path, text, header_line=None, **layout):
    (tmp_path / "in").write_bytes(text if isinstance(text, bytes) else text.encode())
    return contents(read_file(Source(str(tmp_path / "in"), header_line=header_line), Layout(**layout))[0])


FILES = {
    "ragged": lines(BASKETS),
    "tabs and empty rows": lines(BASKETS, "\t", "\r\n\r\n"),
    "padded with spaces": lines(BASKETS, " ; "),
    "padded by a spreadsheet": lines(padded()),
    "utf-16": lines(BASKETS).encode("utf-16"),
    "gzip": gzip.compress(lines(BASKETS).encode()),
    "quoted": lines([f'"{item}"' for item in basket] for basket in BASKETS),
    "quoted whole": lines([f'"{",".join(basket)}"'] for basket in BASKETS),
    "repeats": lines(basket * 2 for basket in BASKETS),
    "title": "Sales in May\n\n" + lines(BASKETS),
    "code fence": f"```csv\n{lines(BASKETS)}```\n",
    "comment": "# sales, by day\n" + lines(BASKETS),
    "numbered columns": lines([("item1", "item2", "item3"), *BASKETS]),
    "numbered columns, with ids": lines(
        [("id", "Item 1", "Item 2", "Item 3"), *([n, *b] for n, b in enumerate(padded()))]
    ),
    "one name above": lines([["Items"], *BASKETS]),
    "ids before the items": lines([("TID", "Items"), *([f"T{n}", *basket] for n, basket in enumerate(BASKETS))]),
    "numbered lines": lines([n, *basket] for n, basket in enumerate(BASKETS, 1001)),
    "numbered lines, no names": lines([[""] * 4, *([n, *basket] for n, basket in enumerate(padded(), 1))]),
    "numbered lines, pandas' names": lines(
        [[f"Unnamed: {n}" for n in range(4)], *([n, *basket] for n, basket in enumerate(padded(), 1))]
    ),
    "title, then names": "Sales in May\n\n" + lines([("item1", "item2", "item3"), *BASKETS]),
    "pandas columns": lines([(0, 1, 2), *padded()]),
    "long": lines([("Order ID", "Product"), *PAIRS]),
    "long, titled": "Sales report\n\n" + lines([("day", " INVOICE_NO", "item"), *(("Mon", *p) for p in PAIRS)], ";"),
    "one-hot": lines([NAMES, *np.array(FLAGS, int)]),
    "one-hot, with ids": lines([("", *NAMES), *((n, *row) for n, row in enumerate(FLAGS))]),
    "cells": lines([("id", "items"), *((n, f'"{", ".join(basket)}"') for n, basket in enumerate(BASKETS))]),
    "cells of any name": lines([("id", "bought"), *((n, "|".join(basket)) for n, basket in enumerate(BASKETS))], "\t"),
    "JSON Lines": lines([json.dumps({"id": n, "items": basket})] for n, basket in enumerate(BASKETS)),
    "JSON arrays": lines([json.dumps(basket)] for basket in BASKETS),
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them(tmp_path, name):
    assert read(tmp_path, FILES[name]) == list(map(set, BASKETS))


@pytest.mark.parametrize("separator", [" ", "  ", ",", "\t"])
def test_rows_of_numbers_have_no_header(tmp_path, separator):
    rows = [[7, 8, 9], [1, 2, 3], [1, 2, 4]] * 3
    assert read(tmp_path, "Receipts, May\n" + lines(rows, separator)) == [set(map(str, row)) for row in rows]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines(PAIRS), "--layout long --header-line 0"),
        (lines([("member", "day", "item"), *((order, "Mon", item) for order, item in PAIRS)]), "--basket-column"),
        ('a,b\nc\nd,"e\nf\n', "line 4: a quote is unbalanced"),
        (lines((f"T{order}", item) for order, item in PAIRS), "--layout long --header-line 0"),
        (lines(("Mon", *pair) for pair in PAIRS), "--layout long --header-line 0"),
        (lines(np.array(FLAGS, int)), "--layout onehot --header-line 0"),
        (lines(["pxp", "exe", "pbp", "exx"]), "--layout table --header-line 0"),
        ('id,bought\n1,"101,205"\n2,310\n', "'101,205' in column 'bought' is a list of items or one value"),
        ('day,who,got\n1,a,"101,205"\n1,b,"205,310"\n2,a,"310,101"\n', "'101,205' in column 'got' is a list"),
        ("\n\n", "no baskets"),
        ("tea,milk\n", "no baskets under its header"),
        ("[[1,2],[3]]", "object"),
        ("order,item\n7,\n7,\n", "no items"),
    ],
)
def test_an_unclear_file_names_the_cause(tmp_path, text, message):
    with pytest.raises(DriftmillError, match=message):
        read(tmp_path, text)


TRIPLES = [[NAMES[(row + step * place) % 4] for place in range(3)] for row in range(4) for step in (1, 3)]
MANY = BASKETS * 10


@pytest.mark.parametrize("first", [["caviar", "gin", "tea"], NAMES[:3]])
def test_baskets_of_one_width_are_no_table(tmp_path, first):
    assert read(tmp_path, lines([first, *TRIPLES])) == list(map(set, [first, *TRIPLES]))


@pytest.mark.parametrize("body", [TRIPLES, padded()])
def test_a_first_line_that_may_be_a_header_or_a_basket_is_asked_about(tmp_path, body):
    rows = [["caviar", "gin", "truffle"], *body]
    with pytest.raises(DriftmillError, match="caviar, gin, truffle is a header or the first basket"):
        read(tmp_path, lines(rows))
    assert read(tmp_path, lines(rows), header_line=0) == [set(row) - {""} for row in rows]
    assert read(tmp_path, lines(rows), header_line=1, layout="lines") == [set(row) - {""} for row in body]
    assert "caviar=whole milk" in read(tmp_path, lines(rows), layout="table")[0]


@pytest.mark.parametrize(
    "rows",
    [
        [("sky", "wind"), ("sunny", "weak"), ("rain", "strong"), ("sunny", "strong")],
        [("taste", "price"), ("good", "good"), ("bad", "good"), ("bad", "bad")],
        [("from", "to", "km"), ("Rome", "Oslo", 7), ("Oslo", "Bern", 5), ("Bern", "Rome", 7)],
        [("town", "sky", "mm"), ('"Paris, Texas"', "sunny", '"1,5"'), *[('"Paris, France"', "rain", '"5,1"')] * 2],
    ],
)
def test_a_table_stays_one(tmp_path, rows):
    assert {item.partition("=")[0] for item in read(tmp_path, lines(rows))[0]} == set(rows[0])


@pytest.mark.parametrize(
    ("title", "baskets"), [("Sales in May", BASKETS), ("Sales", MANY), ("Shop: north\nSales, by day", MANY)]
)
def test_a_title_needs_no_gap_below_it(tmp_path, title, baskets):
    assert read(tmp_path, f"{title}\n{lines(baskets)}") == list(map(set, baskets))


@pytest.mark.parametrize(("first", "baskets"), [("sales", MANY), ("sales in may", BASKETS)])
def test_a_first_line_that_may_be_a_title_or_a_basket_is_asked_about(tmp_path, first, baskets):
    text = f"{first}\n{lines(baskets)}"
    with pytest.raises(DriftmillError, match=f"line 1: cannot tell if '{first}' is a title or a basket"):
        read(tmp_path, text)
    assert read(tmp_path, text, header_line=0) == [{first}, *map(set, baskets)]
    assert read(tmp_path, text, header_line=1) == list(map(set, baskets))


@pytest.mark.parametrize(
    "baskets", [[["caviar"], *BASKETS], [["caviar", "gin"], *MANY], [["item1", "item2"], ["item2"], ["item1", "item3"]]]
)
def test_an_odd_first_basket_is_kept(tmp_path, baskets):
    assert read(tmp_path, lines(baskets)) == list(map(set, baskets))


@pytest.mark.parametrize("above", [[], [["Sales in May"]], [["item1", "item2", "item3"]]])
def test_baskets_in_a_workbook(tmp_path, above):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([*above, *BASKETS]):
            sheet.write_row(number, 0, row)
    assert read(tmp_path, file.getvalue()) == list(map(set, BASKETS))


def test_baskets_of_numbers_in_a_workbook(tmp_path):
    rows = [[7, 8, 9], [1, 2, 3], [1, 2, 4]] * 3
    assert read(tmp_path, workbook({"S": rows})) == [set(map(str, row)) for row in rows]


@pytest.mark.parametrize(
    ("name", "options"), [("Items", {}), ("bought", {"item_column": "Bought"}), ("bought", {"layout": "lists"})]
)
def test_a_list_of_item_numbers_is_not_one_number(tmp_path, name, options):
    text = f'id,{name}\n1,"101,205,310"\n2,"101,205"\n3,310\n'
    assert read(tmp_path, text, **options) == [{"101", "205", "310"}, {"101", "205"}, {"310"}]


def test_amounts_with_separators_are_numbers_only_in_a_table(tmp_path):
    rows = [(n % 2, "tea", f'"{n},000.5"', f"{n} kg") for n in range(1, 41)]
    assert read(tmp_path, lines([("day", "what", "paid", "load"), *rows]))[0] >= {"paid<10000", "load<10"}
    assert read(tmp_path, 'order,item,paid\n1,"1,234","1,234"\n1,tea,5\n') == [{"1,234", "tea"}]


@pytest.mark.parametrize(
    "text",
    [
        lines(zip(NAMES)),
        "```\n# all we sell\n" + lines(zip(NAMES)).replace(" ", "\xa0") + "\n```\n",
        lines([f'"{name}"', ""] for name in ["Product", *NAMES]),
        lines([("price", "Item name"), *enumerate(NAMES)], ";"),
        "Price list;\n;\n" + lines([("price", "product"), *enumerate(NAMES)], ";"),
    ],
)
def test_catalogues_as_people_save_them(tmp_path, text):
    (tmp_path / "in").write_text(text)
    assert read_catalogue(Source(str(tmp_path / "in"))) == NAMES


@pytest.mark.parametrize("rest", [[], ["Cheese, blue", "rice", "Nuts, salted"]])
def test_an_item_with_a_comma_is_no_header_of_a_catalogue(tmp_path, rest):
    items = ["tea", "milk", "Gift, basket", *rest]
    (tmp_path / "in").write_text("\n".join(items))
    assert read_catalogue(Source(str(tmp_path / "in"))) == items


def test_a_basket_may_be_named_by_two_columns(tmp_path):
    text = lines([("member", "day", "what"), *((order % 2, order // 2, item) for order, item in PAIRS)])
    assert read(tmp_path, text, basket_column=["Member", "day"]) == list(map(set, BASKETS))


def test_numbers_are_binned_into_readable_ranges(tmp_path):
    rows = [(f"{n / 10:.1f}".replace(".", ","), n % 3, f"0{n % 20}", max(n - 700, 0)) for n in range(1000)]
    baskets = read(tmp_path, lines([("wind", "grade", "zip", "rain"), *rows, ("broken", "NA", "", "")], ";"))
    assert baskets[0] == {"wind<25", "grade=0", "zip=00", "rain<1"}
    assert baskets[250] == {"wind=25..50", "grade=1", "zip=010", "rain<1"}
    assert baskets[999] == {"wind>=75", "grade=0", "zip=019", "rain>=50"}
    assert baskets[1000] == {"wind=broken"}


@pytest.mark.parametrize(
    "data",
    [
        (iter(basket) for basket in BASKETS),
        dict(enumerate(map(frozenset, BASKETS))),
        pl.Series(BASKETS),
        pd.Series(BASKETS),
        pd.DataFrame({"bought": map(set, BASKETS)}),
        pd.DataFrame(FLAGS, columns=NAMES),
        pd.DataFrame(PAIRS, columns=["order", "item"]),
        pl.DataFrame(np.array(FLAGS, float), NAMES).lazy(),
    ],
)
def test_data_in_memory(data):
    assert contents(as_baskets(data, Layout())) == list(map(set, BASKETS))


def test_a_matrix_has_its_columns_as_items():
    stored_zero_and_repeat = scipy.sparse.csr_matrix(([1, 0, 2, 3], [2, 0, 1, 1], [0, 2, 4, 4]), shape=(3, 3))
    for matrix in (stored_zero_and_repeat, stored_zero_and_repeat.toarray() > 0):
        assert contents(as_baskets(matrix, Layout())) == [{2}, {1}, set()]
    with pytest.raises(DriftmillError, match="basket 1 is a str"):
        itemsets(["a b"], min_count=1)


@given(st.lists(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-200, 200), max_size=20), max_size=20))
def test_integers_stay_integers(baskets):
    assert contents(from_lists(baskets)) == list(map(set, baskets))


@given(st.lists(st.lists(st.text("abé", max_size=300) | st.integers() | st.none() | st.dates(), max_size=5)))
def test_other_items_become_text(baskets):
    baskets = [*baskets, ["NA", "x" * 70_000, *(f"{'long ' * 9}{n}" for n in range(1500))]]
    assert contents(from_lists(baskets)) == [{str(item) for item in b if item not in (None, "")} for b in baskets]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*'01ab ,,;\t"[]\n\n\n\r#\0é', "item", "order", "items", "NA", "1.5"])).map("".join))
def test_any_text_gives_baskets_or_an_error(tmp_path_factory, text):
    with suppress(DriftmillError):
        assert all(
            item == item.strip() != "" for basket in read(tmp_path_factory.getbasetemp(), text) for item in basket
        )


def test_the_commands_sort_small_results_and_stream_large_ones(cli, cli_error, tmp_path, monkeypatch):
    output, options = tmp_path / "out.jsonl", ("--min-count", 4, "--min-confidence", "2/3")
    summary = cli("rules", "-", *options, "-o", output, "--report", tmp_path / "r.html", stdin=lines(BASKETS))
    found = pl.read_ndjson(output)
    assert (summary["baskets"], summary["rules"], found["lift"].is_sorted(descending=True)) == (12, found.height, True)
    assert found.row(0)[:5] == (["007"], ["tea"], 4, 1 / 3, 1.0)
    assert "whole milk" in (tmp_path / "r.html").read_text()

    monkeypatch.setattr(result, "SORTED_ROWS", 100)
    monkeypatch.setattr(result, "check_memory", None)
    assert cli("itemsets", "-", "--min-count", 1, "-o", output, stdin=lines([range(12)], " "))["itemsets"] == 4095
    assert pl.read_ndjson(output)["items"].n_unique() == 4095
    assert "raise the minimum" in cli_error(
        "itemsets", "-", "--min-count", 1, "-o", output, stdin=lines([range(40)], " ")
    )
    assert "such as 0.05, 5%" in cli_error("itemsets", "-", "--min-support", 5, "-o", output, stdin="a")
