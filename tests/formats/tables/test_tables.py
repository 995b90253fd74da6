"""Files as people save them read like the clean one, or are refused with the cause."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import sys
import tempfile
import tracemalloc
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from driftmill.core.errors import DriftmillError
from driftmill.formats import source
from driftmill.formats.source import Source
from driftmill.formats.tables import delimited
from driftmill.formats.tables.reader import find_column, read_batches, read_pairs, read_table, read_values
from driftmill.formats.values.cells import as_number, as_text
from driftmill.formats.values.numerals import PlainNumbers, Units

NAMES = ["id", "name", "city", "price"]
PEOPLE = [("José Müller", "Zürich"), ('Ann "Nan" O\'Neil', "Cork, Ireland"), ("François", "two\nlines"), ("Bo", None)]
ROWS = [(f"{n:05}", *PEOPLE[n % 4], str(n * 1.25)) for n in range(300)]
CHINESE = [(f"{n:05}", ["张伟", "王芳", "李秀英"][n % 3], ["北京市", "上海市"][n % 2], "1.5") for n in range(50)]


def as_csv(rows=ROWS, names=NAMES, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([names, *rows])
    return text.getvalue()


def workbook(sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(line, 0, row)
    return file.getvalue()


def parquet():
    pl.DataFrame(ROWS, NAMES, orient="row").write_parquet(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture(autouse=True, scope="module", params=["one block", "many blocks"])
def blocks(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "many blocks":
            patch.setattr(delimited, "BLOCK_BYTES", 200)
            patch.setattr(source, "_BLOCK_BYTES", 3001)
        yield


@pytest.fixture
def saved(tmp_path):
    def save(content, **options):
        (path := tmp_path / "input [1]").write_bytes(content.encode() if isinstance(content, str) else content)
        return Source(str(path), **options)

    return save


CLEAN = as_csv()
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
FORMS = {
    "clean": CLEAN,
    "semicolons": as_csv(delimiter=";"),
    "tabs": as_csv(delimiter="\t"),
    "bars": as_csv(delimiter="|"),
    "crlf": as_csv(lineterminator="\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": as_csv(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "title with another separator": "Prices, May\n" + as_csv(delimiter=";"),
    "sep line and comment": "sep=,\n" + as_csv(ROWS[:150]) + "# May\n" + as_csv(ROWS[151:], ROWS[150]),
    "joined files": as_csv(ROWS[:150]) + as_csv(ROWS[150:]),
    "totals": as_csv([*ROWS, ["Total", "", "", "56062.5"]]),
    "windows-1252": CLEAN.encode("cp1252"),
    "title": "Prices, by customer\n\n" + CLEAN,
    "title from a spreadsheet": "Prices;;;\n;;;\nExported;2024-01-31;;\n" + as_csv(delimiter=";"),
    "comments": "# one, two, three, four, five\n# six\n" + CLEAN,
    "sep line": "sep=;\n" + as_csv(delimiter=";"),
    "empty rows": "\n" + as_csv([*ROWS[:5], [], *ROWS[5:200], [""] * 4, [" "], *ROWS[200:], [], [""] * 4]),
    "padded header": as_csv(names=[f" {name} " for name in NAMES]),
    "trailing separator": as_csv([(*row, "") for row in ROWS], [*NAMES, ""]),
    "space after separator": as_csv(delimiter="|", quoting=csv.QUOTE_ALL).replace("|", ", "),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN[:999].encode()) + gzip.compress(CLEAN[999:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode("utf-16")),
    "json lines": "\n\n".join(map(json.dumps, RECORDS)),
    "json array": json.dumps(RECORDS, indent=2),
    "parquet": parquet(),
    "gzipped parquet": gzip.compress(parquet()),
    "xlsx": workbook({"Blank": [], "Prices": [["Our prices"], [], NAMES, *ROWS]}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("piped", [False, True])
def test_every_form_gives_the_clean_table(form, piped, saved, monkeypatch):
    file = saved(FORMS[form])
    if piped:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(file.path).read_bytes())))
        file = Source("-")
    table = read_table(file)
    assert (table.columns, table.rows()) == (NAMES, ROWS)


def test_a_code_page_is_found_however_late_it_shows(saved, caplog):
    rows = [("1", "a", "b", "2")] * 3000 + CHINESE
    assert read_table(saved(as_csv(rows).encode("gbk"))).rows() == rows
    assert "read as GB18030" in caplog.text


def test_options_override_what_is_detected(saved):
    content = 'a b\nc d\n"x ¤\n'.encode("iso8859-15", "replace").replace(b"?", b"\xa4")
    file = saved(content, encoding="iso8859-15", separator=" ", quote="", header_line=2)
    assert read_table(file).to_dicts() == [{"c": '"x', "d": "€"}]
    assert read_table(saved("1,2\n3,4\n", header_line=0)).to_dict(as_series=False) == {
        "column_1": ["1", "3"],
        "column_2": ["2", "4"],
    }


@pytest.mark.parametrize("separator", "\t;|")
@pytest.mark.parametrize("title", ["", "Prices, by customer\n\n"])
def test_commas_in_every_row_do_not_hide_the_separator(saved, separator, title):
    rows = [("Lee, A", "12 Main St, Apt 4, Cork")] * 3
    assert read_table(saved(title + as_csv(rows, ["a", "b"], delimiter=separator))).rows() == rows


@pytest.mark.parametrize("text", ["£5", "5€", "5°C", "Müller", "O’Neil"])
def test_one_character_saved_by_windows(saved, text):
    assert read_table(saved(f"name,city\n{text},Oslo\nAnn,Rome\n".encode("cp1252")))[0, 0] == text


@pytest.mark.parametrize(("text", "encoding"), [("山田太郎", "cp932"), ("김민수", "cp949"), ("陳大文臺北市", "big5")])
def test_east_asian_code_pages(saved, text, encoding):
    assert read_table(saved(f"name,age\n{text},3\n".encode(encoding)))[0, 0] == text


@pytest.mark.parametrize(
    "lines",
    [
        ['"Acme, Inc."', '"Orelix, Ltd."', "Bolt Works; Leeds; UK", '"Acme, Inc"'],
        ["Lee, Ann", "Roe, Bo", "Poe, Cy"],
        ["Bolt", "Zed", "Acme,Inc", "Orelix,Ltd", "Elm,Co", "Oak,Co", "Fir"],
        ["1,5", "2,25"],
        ["Bolt"] * 200 + ["Acme, Inc"],
    ],
    ids=range(5),
)
@pytest.mark.parametrize("title", ["", "# ours\n", "All our firms\n\n"])
def test_a_header_with_no_separator_means_one_column(saved, title, lines):
    table = read_table(saved(title + "\n".join(["firm", *lines])))
    assert table.to_dict(as_series=False) == {"firm": [line.strip('"') for line in lines]}


@pytest.mark.parametrize("names", ["0,1,2", "shop,2023,2024", "shop,1,2,3,4,5,6", "101,205"])
def test_numbers_that_are_names(saved, names):
    row = ",".join("x" if name == "shop" else "1" for name in names.split(","))
    assert read_table(saved(f"{names}\n{row}\n{row}\n")).columns == names.split(",")


def test_line_ends_in_a_cell_stay(saved):
    assert read_table(saved('a,b\r\n"x\r\ny",z\r\n'))[0, 0] == "x\r\ny"


def test_stray_quotes_swallow_no_rows(saved):
    rows = [(str(n), '5" disk' if n % 70 == 0 else "x") for n in range(500)]
    assert read_table(saved("a,b\n" + "".join(f"{a},{b}\n" for a, b in rows))).rows() == rows


def test_names_are_made_distinct(saved):
    assert read_table(saved(",a,a,b\n1,2,3,4\n")).columns == ["column_1", "a", "a_3", "b"]


@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_names_that_polars_takes_for_patterns(saved, form):
    pl.DataFrame({"*": ["1,5"], "^a$": ["[x"]}).write_parquet(file := io.BytesIO())
    content = {"csv": "*;^a$\n1,5;[x\n", "json": '{"*":"1,5","^a$":"[x"}', "parquet": file.getvalue()}[form]
    written, values = next(read_pairs(saved(content)))
    assert written.columns == values.columns == ["\\*", "\\^a$"]
    assert values.rows() == [("1.5", "[x")]


def test_a_header_alone_gives_one_empty_batch(saved):
    assert [(batch.columns, batch.height) for batch in read_batches(saved("a,b\n"))] == [(["a", "b"], 0)]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("a,b,c\n" + "1,2,3\n" * 200 + "1,2", "line 202 has 2 of 3 cells"),
        ("a,b\n" + "1,2\n" * 200 + ",\n1,2\n", "empty rows, the first on line 202"),
        ("Title\na,b\n1,2\n", "took line 2 as the header"),
        ("5.1,iris\n4.9,iris\n", "it has no header"),
        ('{"a":{"b":[1,"x"]}}\n', "all written as text"),
        ("a,b\nkg,m\n" + "1,2\n" * 9, "holds units"),
        ("a,b\nx,1\nTotal,1\n", "holds totals"),
        ('{"a":1}\n{"a":"x"}\n', "'a' holds values of several types"),
        ('{"b":1000000}\n' * 15 + '{"b":"x"}\n', "'b' holds values of several types"),
    ],
    ids=lambda value: value[:20],
)
def test_nothing_is_skipped_or_retyped_in_silence(saved, caplog, content, note):
    read_table(saved(content))
    assert note in caplog.text


def test_a_clean_file_gets_no_note(saved, caplog):
    read_table(saved(CLEAN))
    assert not caplog.text


REFUSED = {
    "the file is empty": "\n \n",
    "line 202: 3 cells under a header of 2": "a,b\n" + "1,2\n" * 200 + "1,2,3\n",
    "line 2: 3 cells under a header of 2": "a,b\n" + "x,y,z\n" * 9,
    "line 152: .* quote is unbalanced": "a,b\n" + "1,2\n" * 150 + '1,"2\n' + "1,2\n" * 9,
    "cut off or corrupt": gzip.compress(CLEAN.encode())[:-30],
    "Parquet file is cut off": parquet()[:-30],
    "not a readable workbook": FORMS["xlsx"][:-99],
    "reaches to ALL1000000": workbook({"S": {0: ["a"], 999_999: [None] * 999 + ["x"]}}),
    "this is not text": bytes(range(256)) * 9,
    "line 1: cannot tell if this is a header .* --header-line 0": "1,2\n3,4\n",
    "line 2: cannot tell if this is a header": "\nann,31\nbob,45\n",
    "line 3: not a JSON object": '{"a":1}\n\n{"a":\n',
    "line 1: give one object a line": json.dumps({"rows": RECORDS}, indent=1),
    "line 1: nested": '{"a":' + "[" * 100_000 + "]" * 100_000 + "}",
    "longer than the limit": gzip.compress(b"a,b\n" + b"x" * (40 << 20), 1),
    "more than the limit of 20,000": ",".join(f"c{n}" for n in range(20_001)),
    "then @data": "@relation r\n@attribute a real\n",
    "line 4: a sparse row": "@relation r\n@attribute a real\n@data\n{1 2}\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_files_are_refused_with_the_cause(saved, message):
    with pytest.raises(DriftmillError, match=message):
        read_table(saved(REFUSED[message]))


def test_a_wrong_encoding_is_refused(saved):
    with pytest.raises(DriftmillError, match="not utf-8 text"):
        read_table(saved(CLEAN.encode("cp1252"), encoding="utf-8"))


def test_a_pipe_is_not_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    piped = Source("-")
    assert (piped.kind, piped.delimiter, piped.open_text().read()) == ("text", ",", CLEAN)
    with pytest.raises(DriftmillError, match="only once"):
        read_table(piped)


def test_sheets_and_typed_cells(saved):
    content = workbook({"A": [["x"], [1]], "B": [["n", "ok", "day"], [3.0, True, datetime.date(2024, 1, 31)]]})
    assert read_table(saved(content, sheet="B")).rows() == [("3", "true", "2024-01-31")]
    with pytest.raises(DriftmillError, match="the sheets are 'A', 'B'"):
        read_table(saved(content, sheet="C"))


def test_arff_dense_and_sparse(saved):
    head = "% hi\n@RELATION r\n@attribute 'a b' numeric\n@ATTRIBUTE s string\n@attribute c{'no, no',yes}\n\n@data\n"
    body = "1.5, 'it\\'s, ok', yes % why\n% skip\n?,\"7 up\",'no, no'\n{0 2, 2 yes}\n{}\n" + "1,?,yes,\r\n" * 99
    table = read_table(saved(head + body))
    assert table.columns == ["a b", "s", "c"]
    first = [("1.5", "it's, ok", "yes"), (None, "7 up", "no, no"), ("2", "0", "yes"), ("0", "0", "no, no")]
    assert table.rows() == first + [("1", None, "yes")] * 99


def test_a_run_of_nulls_keeps_a_column_numeric(saved):
    assert read_table(saved('{"a":null}\n' * 99 + '{"a":1}\n'))["a"].to_list() == [None] * 99 + [1]


def test_json_keeps_types_and_nesting_and_late_columns(saved):
    records = [{"n": n, "tags": ["a"], "at": {"x": 1.5}} for n in range(200)]
    file = saved("\n".join(map(json.dumps, [*records, records[0] | {"late": "007"}])))
    assert read_table(file).to_dicts() == [*(r | {"late": None} for r in records), records[0] | {"late": "007"}]
    assert next(read_values(file)).row(0, named=True).items() >= {"n": 0, "tags": '["a"]', "at.x": 1.5}.items()


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;b\n5,118;x\n0,25;y\n1.234,5;z\nNA;w\n", {}, [5.118, 0.25, 1234.5, None]),
        ("a;b\n1.234;0,5\n987;1\n", {}, [1234, 987]),
        ("a;b\n1.25;0,5\n1.234;1\n", {}, [1.25, 1.234]),
        ('a,b\n"1,234",0.5\n987,1\n', {}, [1234, 987]),
        ('a,b\n"1,234,567",x\n"1,234",y\n"12,34,567",z\n', {}, [1234567, 1234, 1234567]),
        ("a;b\n1 234,5;x\n-1,5E+03;y\n", {}, [1234.5, -1500]),
        ('a,b\n"$1,234.50",x\n"($2,000)",y\n-$3,z\n', {}, [1234.5, -2000, -3]),
        ("a;b\n1.234,5 €;x\n2,5-;y\n12,5 %;z\n", {}, [1234.5, -2.5, 12.5]),
        ('a,b\n"250,000",0.5\n"101,205",1\n', {}, [250_000, 101_205]),
        ("a;b\n101,205;x\n", {"decimal": ","}, [101.205]),
        ("a;b\n1,234;x\n", {"decimal": ","}, [1.234]),
        ("a;b\n1,234;x\n", {"decimal": "."}, [1234]),
        ("a;b\n1.234;x\n", {"decimal": ","}, [1234]),
        ("a;b\n" + "1;x\n" * 300 + "2,5;y\n", {}, [1] * 300 + [2.5]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_decimal_commas_and_thousands(saved, content, options, expected):
    written, values = map(pl.concat, zip(*read_pairs(file := saved(content, **options)), strict=True))
    assert as_number(values["a"]).to_list() == expected
    assert written.equals(read_table(file))


def test_an_ambiguous_number_is_not_guessed(saved):
    with pytest.raises(DriftmillError, match=r"'1,234' in column 'a' .* --decimal"):
        list(read_values(saved("a;b\n1,234;x\n5;y\n")))


@pytest.mark.parametrize("rows", ["1,2;x\n1,2,3;y\n4,5,6,7;z\n", "101,205;0.5\n101,205,307;1\n307;2\n"])
def test_lists_of_numbers_are_not_numbers(saved, rows):
    file = saved("a;b\n" + rows * 9)
    assert next(read_values(file)).equals(read_table(file))


def test_only_a_unit_that_the_whole_column_shares_is_taken_off(saved):
    file = saved("a;b\n1,5 kg;1 kg\nNA;2 g\n20kg;3 g\n")
    assert PlainNumbers(file)(Units(file)(read_table(file))).rows() == [("1.5", "1 kg"), ("NA", "2 g"), ("20", "3 g")]


def test_parquet_structs_are_flat_as_json_objects_are(saved):
    pl.DataFrame([{"n": 1, "at": {"x": 1.5, "in": {"y": "a"}}}]).write_parquet(file := io.BytesIO())
    assert next(read_values(saved(file.getvalue()))).to_dicts() == [{"n": 1, "at.x": 1.5, "at.in.y": "a"}]


@pytest.mark.parametrize(
    ("cell", "number"),
    {
        **{"$4.5": 4.5, "-$4": -4, "$-4": -4, "($4)": -4, "4-": -4, "4 €": 4, "EUR 1 200": 1200, "4.5%": 4.5},
        **dict.fromkeys(["$", "4$5", "(-4)", "4-5", "$4-$5", "4+", "%4", "(415) 555", "2024-01-31"]),
    }.items(),
)
def test_money_and_percentages(cell, number):
    assert as_number(pl.Series([cell] * 300))[0] == as_number(pl.Series([cell]))[0] == number


def test_a_huge_cell_is_examined_in_little_memory():
    column = pl.Series(["$" * 3_000_000 + "z"])
    tracemalloc.start()
    missing = as_number(column).null_count()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert missing == 1 and peak < 20_000_000


def test_cells():
    cells = pl.Series([" 1.5 ", "１２", "−3", "1 234", "1e3", "n/a", "#DIV/0!", "Nan ", "e\u0301", "007", None, "-"])
    assert as_number(cells).fill_nan(None).to_list() == [1.5, 12, -3, 1234, 1000, None, None, None, None, 7, None, None]
    assert as_text(cells).to_list() == ["1.5", "１２", "−3", "1 234", "1e3", None, None, "Nan", "é", "007", None, "-"]
    assert as_text(pl.Series([3.0, 2.5, float("nan"), None])).to_list() == ["3", "2.5", None, None]
    assert as_text(pl.Series([[1, 2], None])).to_list() == ["[1,2]", None]


def test_find_column():
    assert find_column(["Given Name", "a", "A"], "given_name") == "Given Name"
    assert find_column(["a", "A"], "A") == "A"
    with pytest.raises(DriftmillError, match="could be any"):
        find_column(["Ab", "aB"], "ab")
    with pytest.raises(DriftmillError, match="the columns are a, b"):
        find_column(["a", "b"], "c")


def read_bytes(content, **options):
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        return read_table(Source(file.name, **options))


@given(
    st.lists(st.tuples(*[st.text('ab ,;"\n\té', max_size=5)] * 3), max_size=40),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_cells_come_back_as_written(rows, separator, line_end):
    rows = [("x", "y", "z")] * 110 + rows
    table = read_bytes(as_csv(rows, ["a", "b", "c"], delimiter=separator, lineterminator=line_end).encode())
    assert table.rows() == [tuple(cell or None for cell in row) for row in rows if "".join(row).strip()]


STARTS = [b"", b"a,b\n" + b"1,2\n" * 110, b"@relation r\n@attribute a real\n@data\n", b'{"a":1}\n', b'[{"', b"PAR1\0"]
PIECES = [*(bytes([byte]) for byte in b"a1,;\t\"'\n\r {}[]:%\\\0\xe9\xff"), b"@attribute ", b'{"a":', b"\xef\xbb\xbf"]


@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_bytes_give_a_table_or_a_clear_error(start, pieces):
    try:
        table = read_bytes(start + b"".join(pieces))
    except DriftmillError as error:
        assert "\n" not in str(error)
    else:
        assert table.width
