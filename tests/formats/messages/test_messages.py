import io
import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftmill.core.errors import DriftmillError
from driftmill.core.packing import pack, unpack
from driftmill.formats.messages.decoder import MessageDecoder
from driftmill.formats.messages.parts import MAX_MESSAGE_BYTES
from driftmill.formats.source import Source
from driftmill.formats.values.cells import as_text
from driftmill.topology.backends.files import table_messages


def cells(values, decoder=None):
    """Each row's message, line and non-missing cells as text, and the unreadable ones' messages, lines and reasons."""
    parts, unreadable = (decoder or MessageDecoder()).decode(values)
    rows = []
    for table, messages, lines, _ in parts:
        columns = {column.name: as_text(column).to_list() for column in table}
        for row, place in enumerate(zip(messages.tolist(), lines.tolist(), strict=True)):
            rows.append((*place, {name: text[row] for name, text in columns.items() if text[row] is not None}))
    return rows, [item[:3] for item in unreadable]


def arrow(frame):
    return frame.write_ipc_stream(None).getvalue()


def test_the_three_kinds_of_message_mix_in_order():
    file = io.BytesIO()
    pl.DataFrame({"a": [6]}).write_ipc(file)
    values = [b'{\n "a": 1\n}', b'{"a": 2}\r\n\n{"a": 3}\n', arrow(pl.DataFrame({"a": [4.0, 5.0]})), file.getvalue()]
    places = [(0, 0), (1, 0), (1, 2), (2, 0), (2, 1), (3, 0)]
    assert cells(values) == ([(*place, {"a": str(n + 1)}) for n, place in enumerate(places)], [])


def test_nested_values_mean_the_same_in_json_and_arrow():
    event = {"user": {"age": 3}, "tags": ["a", "b"]}
    expected = ([(0, 0, {"user.age": "3", "tags": '["a","b"]'})], [])
    assert cells([json.dumps(event).encode()]) == cells([arrow(pl.DataFrame([event]))]) == expected


def test_a_fed_parquet_file_means_what_its_arrow_batch_does(tmp_path):
    moment = datetime(2024, 1, 2, 3, tzinfo=UTC)
    table = pl.DataFrame([{"at": moment, "took": timedelta(hours=1), "in": {"at": moment, "raw": [b"\xff"]}}])
    table.write_parquet(tmp_path / "t.parquet")
    fed = [value for value, _ in table_messages(Source(tmp_path / "t.parquet"), None, lambda _: False)]
    at = "2024-01-02 03:00:00+00:00"
    expected = {"at": at, "took": "PT1H", "in.at": at, "in.raw": '["ff"]'}
    assert cells(fed) == cells([arrow(table)]) == ([(0, 0, expected)], [])


def test_nan_and_infinity_are_missing_and_huge_integers_keep_their_digits():
    value = json.dumps({"a": float("nan"), "b": float("-inf"), "c": 2**70, "d": "NaN!"}).encode()
    assert cells([value]) == ([(0, 0, {"c": str(2**70), "d": "NaN!"})], [])


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b'{"a": ', "not a JSON object"),
        (b"[1]", "not a JSON object"),
        (b"", "not a JSON object"),
        (b'{"a": "\xff"}', "UTF-8"),
        (b'{"a": 1e999}', "not a JSON object"),
        (b'{"a":' * 40 + b"1" + b"}" * 40, "more than 32 levels"),
        (b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested too deeply"),
        (b'{"a": "' + b"x" * MAX_MESSAGE_BYTES + b'"}', "larger than the limit"),
        (json.dumps(dict.fromkeys(range(20_001), 1)).encode(), "20,001 fields are more than the limit"),
        (arrow(pl.DataFrame({"a": range(100)}))[:300], "not a usable Arrow batch"),
    ],
    ids=range(10),
)
def test_a_bad_message_spoils_only_itself(value, reason):
    rows, (bad,) = cells([b'{"a": "x"}', value, b'{"a": "y"}'])
    assert rows == [(0, 0, {"a": "x"}), (2, 0, {"a": "y"})]
    assert bad[:2] == (1, 0) and reason in bad[2]


def test_a_bad_line_spoils_only_itself():
    rows, (bad,) = cells([b'{"a": 1}\nnonsense\n{"a": 2}'])
    assert [row[:2] for row in rows] == [(0, 0), (0, 2)] and bad[:2] == (0, 1)


def test_rows_with_no_fields_in_common_do_not_make_a_square_table():
    parts, _ = MessageDecoder().decode([b'{"field%d": 1}' % n for n in range(5000)])
    assert sum(len(part.table) for part in parts) == 5000
    assert max(part.table.width * len(part.table) for part in parts) <= 100_000


USUAL = [json.dumps({"id": n, "text": "x" * 400}).encode() for n in range(2000)]


@pytest.mark.parametrize("at", [0, 1000, 1999])
@pytest.mark.parametrize("nested", [False, True])
def test_a_message_of_junk_fields_costs_its_own_size_and_is_forgotten(at, nested):
    junk = json.dumps({f"junk{n}": {"a": n} if nested else n for n in range(5000)}).encode()
    decoder = MessageDecoder()
    parts, _ = decoder.decode([*USUAL[:at], junk, *USUAL[at:]])
    assert len(parts) <= 3 and sum(part.table.width * len(part.table) for part in parts) < 110_000
    assert list(decoder._json._reader.shape) == ["id", "text"]


def test_the_fields_of_a_burst_of_junk_do_not_stay():
    decoder = MessageDecoder()
    decoder.decode([json.dumps({"id": 1, "text": ""} | dict.fromkeys(map(str, range(99)), 1)).encode()] * 50)
    assert decoder.decode(USUAL)[0][0].table.columns == ["id", "text"]


def test_a_map_keyed_by_user_costs_the_same_for_each_row():
    def cost(rows):
        parts, _ = MessageDecoder().decode([b'{"x": 1, "seen": {"user%d": 1}}' % n for n in range(rows)])
        return sum(part.table.width * len(part.table) for part in parts)

    assert cost(4000) < 4.5 * cost(1000)


scalars = st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(allow_nan=False) | st.text(max_size=3)
keys = st.sampled_from(["a", "b", "a.b", "", "*", "^a.*$", 'q"\\'])
plain = scalars | st.lists(scalars, max_size=2)
events = st.dictionaries(
    keys, st.recursive(plain, lambda inner: st.dictionaries(keys, inner, max_size=2), max_leaves=3)
)


@given(st.lists(events, min_size=1, max_size=12), st.integers(1, 5))
def test_cells_do_not_depend_on_how_messages_are_batched(events, size):
    values, decoder = [json.dumps(event).encode() for event in events], MessageDecoder()
    batched = [row[2] for at in range(0, len(values), size) for row in cells(values[at : at + size], decoder)[0]]
    assert batched == [cells([value])[0][0][2] for value in values]


@given(
    st.lists(
        st.tuples(
            st.integers(0, 49),
            events | st.sampled_from([None, b"{", b'{"a": 1}\n{"b": 2}', arrow(pl.DataFrame({"a": [1, 2]}))]),
        ),
        max_size=4,
    )
)
def test_a_few_odd_messages_among_usual_ones_keep_their_places(odd):
    values, decoder = [b'{"a": %d.5, "b": "x"}' % n for n in range(50)], MessageDecoder()
    decoder.decode(values)
    for index, value in odd:
        values[index] = json.dumps(value).encode() if isinstance(value, dict) else value
    assert cells(values, decoder) == cells(values)


def test_nested_objects_of_the_usual_shape_are_read_by_it():
    values = [b'{"a": {"b": %d, "c": {"d": "x"}}, "e.f": [1]}' % n for n in range(50)]
    values[7:10] = b'{"a": null}', b'{"a": {"c": {}}}', b'{"a": {"new": 1}}'
    decoder = MessageDecoder()
    decoder.decode(values[:9])
    assert decoder._json._reader.read(values, most_misfits=1)[1] == [9]
    assert cells(values, decoder) == cells(values)


def test_json_lines_of_the_usual_shape_keep_their_places():
    values, decoder = [b'{"a": 1}\r\n{"a": 2}\n', b'{"a": 3}', b'{"a": 4}\n{}'], MessageDecoder()
    assert cells(values, decoder) == cells(values, decoder)


def test_one_odd_message_changes_nothing_for_later_ones():
    decoder = MessageDecoder()
    decoder.decode([json.dumps(dict.fromkeys(map(str, range(3000)), 1) | {"id": 1.5}).encode()])
    assert decoder.decode([b'{"id": 1.5}'] * 100)[0][0].table.width == 1
    rows, _ = cells([b'{"id": 1234567890123456789}', b'{"id": 1.5}'], decoder)
    assert [row[2]["id"] for row in rows] == ["1234567890123456789", "1.5"]


def test_arrow_rows_that_take_no_bytes():
    assert cells([arrow(pl.DataFrame({"a": [{}, {}]}))]) == ([(0, 0, {}), (0, 1, {})], [])
    rows, (bad,) = cells([arrow(pl.select(pl.repeat(None, 100_000)))])
    assert not rows and "limits" in bad[2]


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
@pytest.mark.parametrize("write", [pl.DataFrame.write_ipc_stream, pl.DataFrame.write_ipc])
def test_a_compressed_batch_is_measured_before_it_is_unpacked(write, codec, monkeypatch):
    monkeypatch.setattr("driftmill.formats.messages.arrow.MAX_UNPACKED_MIB", 1)
    small, large = (write(pl.DataFrame({"a": ["x" * size]}), None, compression=codec) for size in (9, 2 << 20))
    rows, (bad,) = cells([large.getvalue(), small.getvalue()])
    assert rows == [(1, 0, {"a": "x" * 9})] and "1 MiB when unpacked" in bad[2]


@pytest.mark.parametrize("start", [0x184D2204, 0xFD2FB528])
def test_ids_that_look_like_compressed_frames_are_read(start):
    ids = [1 << 40, *range(start, start + 200)]
    assert cells([arrow(pl.DataFrame({"a": ids}))]) == ([(0, n, {"a": str(each)}) for n, each in enumerate(ids)], [])


def test_lists_of_the_usual_shape_read_as_any_list_does():
    values, decoder = [b'{"items": ["a", 1.50, null]}', b'{"items": []}', b'{"items": null}'], MessageDecoder()
    expected = [(0, 0, {"items": '["a",1.5,null]'}), (1, 0, {"items": "[]"}), (2, 0, {})], []
    assert cells(values, decoder) == cells(values, decoder) == expected


SAMPLES = [arrow(pl.DataFrame({"a": [1.0, None], "s": ["x", "y" * 30]})), b'{"a": [1, {"b": 2.5}]}\n{"s": "x"}']


@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), max_size=4))
def test_corrupt_messages_never_raise(sample, damage):
    value = bytearray(sample)
    for at, byte in damage:
        value[at % len(value)] = byte
    rows, _ = cells([bytes(value), b'{"last": 1}'])
    assert rows[-1] == (1, 0, {"last": "1"})


@given(st.integers(0, 10_000), st.integers(1, 255), st.booleans())
def test_damaged_state_is_refused(at, flip, cut):
    data = bytearray(pack({"counts": pl.Series(range(50)).to_numpy(), "name": "x"}))
    at %= len(data)
    data[at] ^= flip
    with pytest.raises(DriftmillError, match="the checkpoint"):
        unpack(bytes(data[:at] if cut else data), "the checkpoint")
