"""ARFF as Weka defines it, and the types of Arrow and Parquet that polars lacks."""

import io
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from driftmill.core.errors import DriftmillError
from driftmill.formats.source import Source
from driftmill.formats.tables.reader import read_table
from tests.formats.messages.test_messages import cells

HEAD = "@relation r % why\n@attribute a numeric {0.5} % {x}\n@attribute class {A, 'B b'} {2} % {y}\n@data % go\n"
MOMENT = datetime(2024, 1, 2, 3, tzinfo=UTC)


@pytest.fixture
def read(tmp_path):
    def rows(content):
        (path := tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(Source(str(path))).rows()

    return rows


@pytest.mark.parametrize(
    "body",
    ["1 A\n2 'B b'\n", '1\tA\n2\t"B b" % it\'s\n', "1 , A,\n  % none\n\n2,B b\n", "{0 1}\n{0 2,1 'B\\u0020b'} % x\n"],
)
def test_arff_values(read, body):
    assert read(HEAD + body) == [("1", "A"), ("2", "B b")]


def test_arff_weights(read):
    rows = read(HEAD + "1,A,{2}\n2 A {0.5} % half\n{0 3}, {4}\n{},{5}\n4,A\n")
    assert [(row[0], row[2]) for row in rows] == [("1", "2"), ("2", "0.5"), ("3", "4"), ("0", "5"), ("4", None)]


def test_arff_dates_and_bags(read):
    head = """@relation r\n@attribute at date "dd/MM/yyyy 'at' HH:mm"\n@attribute day date M/d/yy\n@attribute iso date
        @attribute bag relational\n@attribute x numeric\n@end bag\n@attribute n numeric\n@data\n"""
    rows = read(head + '"01/02/2024 at 03:04",1/2/24,2024-01-02T03:04:05,"1\\n2",7\n?,soon,?,?,8\n')
    first = ("2024-02-01T03:04:00", "2024-01-02T00:00:00", "2024-01-02T03:04:05", "1\n2", "7")
    assert rows == [first, (None, "soon", None, None, "8")]


@pytest.mark.parametrize(
    ("body", "message"),
    [("1\n", "1 values for 2"), ("1,A,3\n", "3 values for 2"), ("1,{2}\n", "1 values"), ("1,'A\n", "a quote")],
)
def test_a_broken_arff_row_is_named(read, body, message):
    with pytest.raises(DriftmillError, match=f"line 6: {message}"):
        read(HEAD + "1,A\n" + body)


def parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def test_offsets_and_long_decimals(read):
    india, huge = pa.timestamp("us", "+05:30"), Decimal(f"{10**45}.25")
    table = pa.table(
        {
            "at": pa.array([MOMENT], india),
            "in": pa.array([{"all": [MOMENT]}], pa.struct({"all": pa.list_(india)})),
            "paid": pa.array([Decimal("1.5")], pa.decimal256(10, 2)),
            "huge": pa.array([huge], pa.decimal256(50, 2)),
        }
    )
    assert read(parquet(table)) == [(MOMENT, {"all": [MOMENT]}, Decimal("1.5"), str(huge))]
    with pa.ipc.new_stream(batch := io.BytesIO(), table.schema) as stream:
        stream.write(table)
    at = "2024-01-02 03:00:00+00:00"
    assert cells([batch.getvalue()]) == (
        [(0, 0, {"at": at, "in.all": f'["{at}"]', "paid": "1.50", "huge": str(huge)})],
        [],
    )


def test_the_far_dates_of_spark(read):
    days = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 1, 2, 3, 4, 5, 6)]
    content = parquet(pa.table({"until": days}), use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(content) == list(zip(days))
