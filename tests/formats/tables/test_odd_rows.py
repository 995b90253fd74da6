"""A row of units or totals is left out where that is certain, and is asked about where it is only likely."""

import pytest

from driftmill.core.errors import DriftmillError
from driftmill.formats.source import Source
from driftmill.formats.tables import delimited
from driftmill.formats.tables.reader import read_table
from tests.formats.tables.test_tables import workbook

HEADER = "shop;load;paid\n"
BODY = "".join(f"{shop};{n};1.00{n},5\n" for n, shop in enumerate(["Esso", "Shell", "Aral", "Jet"], 1))


@pytest.fixture
def rows(tmp_path):
    def count(content, **options):
        (path := tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(Source(str(path), **options)).height

    return count


@pytest.mark.parametrize(
    "body",
    [
        ";kg;€\n" + BODY,
        "text;[per day];km/h\n" + BODY,
        "-;kg;\n" + BODY,
        "---;-;-\n" + BODY,
        BODY + "Total;10;4.012\n",
        BODY + "\nGrand total:;;4.012,00 €\n\n",
        BODY + ";10;4012\n",
    ],
)
def test_left_out_where_certain(rows, body, caplog):
    assert rows(HEADER + body) == 4 and "left out" in caplog.text
    assert rows(HEADER + body, odd_rows="keep") == 5


@pytest.mark.parametrize("body", ["name;gross;net\n" + BODY, BODY + "Total;7;1.001,5\n"])
def test_asked_about_where_likely(rows, body):
    with pytest.raises(DriftmillError, match=r"cannot tell if the .* \((gross, net|Total)\) .* --odd-rows"):
        rows(HEADER + body)
    assert (rows(HEADER + body, odd_rows="skip"), rows(HEADER + body, odd_rows="keep")) == (4, 5)


@pytest.mark.parametrize(
    "body",
    [
        "Agip;NA;-\n" + BODY,
        "Agip;pending;\n" + BODY,
        "Agip;$5;5%\n" + BODY,
        BODY + "Total;closed;3\n",
        BODY + ";10;3\n",
        BODY.replace("Esso", "Total") + "Total;7;3\n",
    ],
)
def test_data_stays(rows, body, caplog):
    assert rows(HEADER + body) == 5 and not caplog.text


def test_lines_around_a_narrow_table(rows):
    body = "".join(f"{n},tea,2\n" for n in range(5))
    assert rows("sep=,\norder,item,count\n" + body) == rows("Sale,,Amount\norder,item,count\n" + body) == 5
    assert rows(f"order,item,count\n{body}# May\n{body}\nExported on 1 May 2024\n") == 10


def test_totals_of_many_batches(rows, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 500)
    assert rows(HEADER + BODY * 100 + "Total;1000;\n") == 400
    with pytest.raises(DriftmillError, match="totals or data"):
        rows(HEADER + BODY * 100 + "Total;4;\n")


def test_in_a_workbook(rows):
    assert rows(workbook({"S": [["a", "b"], ["kg", "m"], *([n, 2] for n in range(5)), ["Sum", 10]]})) == 5
