import json
from base64 import b64encode

import pytest

from driftmill.formats.messages.decoder import MessageDecoder
from tests.formats.messages.test_messages import cells

ROW = {"id": 7, "at": {"city": "Cork"}}
UPDATE = {"before": {"id": 7, "old": 1}, "after": ROW, "source": {"table": "people"}, "op": "u"}
DELETE = {"before": {"id": 7}, "after": None, "op": "d"}


def connect(payload):
    return {"schema": {"type": "struct", "fields": []}, "payload": payload}


@pytest.mark.parametrize(
    ("record", "envelope"),
    [
        ("after", UPDATE),
        ("after", connect(UPDATE)),
        ("payload.after", connect(UPDATE)),
        ("payload", connect(ROW)),
        ("after", UPDATE | {"after": json.dumps(ROW)}),
        ("after", UPDATE | {"lag": float("nan")}),
        ("data", {"specversion": "1.0", "id": "a", "data": ROW}),
        ("data", {"specversion": "1.0", "data_base64": b64encode(json.dumps(ROW).encode()).decode()}),
        ("data.after", {"specversion": "1.0", "data": connect(UPDATE)}),
    ],
)
@pytest.mark.parametrize("indent", [None, 1])
def test_the_row_is_taken_out(record, envelope, indent):
    decoder, values = MessageDecoder(record=record), [json.dumps(envelope, indent=indent).encode()] * 3
    assert cells(values, decoder) == cells(values, decoder) == cells([json.dumps(ROW).encode()] * 3)


def test_deletes_are_tombstones_and_every_row_keeps_its_place():
    lines = b"\n".join([json.dumps(UPDATE).encode(), b"junk", json.dumps(DELETE).encode(), b'{"after": [1]}'])
    others = [connect(DELETE), {"op": "d"}, connect(None), ROW]
    (part,), bad = MessageDecoder(record="after").decode([None, lines, *(json.dumps(e).encode() for e in others)])
    rows = zip(part.message, part.line, part.tombstone, part.table["id"], strict=True)
    expected = [(0, 0, 1, None), (1, 0, 0, 7), (1, 2, 1, 7), (2, 0, 1, 7), (3, 0, 1, None), (4, 0, 1, None)]
    assert list(rows) == expected
    assert [item[:2] for item in bad] == [(1, 1), (1, 3), (5, 0)] and "no object in 'after'" in bad[2].reason


def test_the_decimals_of_kafka_connect_are_numbers():
    paid = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    sides = [{"type": "struct", "field": side, "fields": [paid | {"field": "paid"}]} for side in ("before", "after")]
    rows = [{"paid": "+x4=", "rate": {"scale": 3, "value": "BNI="}}, {"paid": 1.5}, {"paid": None}]
    messages = [{"schema": {"fields": sides}, "payload": {"before": None, "after": row}} for row in rows]
    found, _ = cells([json.dumps(message).encode() for message in messages], MessageDecoder(record="after"))
    assert [row[2] for row in found] == [{"paid": "-12.50", "rate": "1.234"}, {"paid": "1.5"}, {}]


def test_a_key_gives_the_id_in_it():
    keys = [b'{"id": 7}', json.dumps(connect({"id": "a"})).encode(), b'{"a": 1, "b": 2}', b"{junk", b"007", None]
    assert MessageDecoder(record="after").key_texts(keys) == ["7", "a", '{"a":1,"b":2}', "{junk", "007", None]
    assert MessageDecoder().key_texts(keys[:1]) == ['{"id": 7}']
