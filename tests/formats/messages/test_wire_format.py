"""What Confluent's serializers write means what its JSON does."""

import io
import json
import ssl
import uuid
from base64 import b64encode
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import fastavro
import msgspec
import pytest
import trustme
from confluent_kafka.schema_registry import SchemaReference
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import duration_pb2, struct_pb2, timestamp_pb2, wrappers_pb2
from google.type import date_pb2
from hypothesis import given
from hypothesis import strategies as st

from driftmill.formats.messages.avro import AvroReader
from driftmill.formats.messages.decoder import MessageDecoder
from driftmill.formats.messages.registry import RegistryConfig, RegistryOutageError, SchemaRegistry, WriterSchema
from tests.formats.messages.serializers import avro, flat_writer, message_class, protobuf, record
from tests.formats.messages.stand_in import StandInRegistry
from tests.formats.messages.test_messages import cells

KINDS = ["avro", "protobuf", "json schema"]
MOMENT = datetime(2024, 1, 2, 3, 4, 5, 6000, UTC)


@pytest.fixture(scope="module")
def registry():
    with StandInRegistry() as running:
        yield running


def decoder(url, record=None, **settings):
    return MessageDecoder(SchemaRegistry(RegistryConfig(url=url, **settings)), record)


def as_json(rows):
    return [json.dumps(row).encode() for row in rows]


@pytest.mark.parametrize("kind", KINDS)
def test_a_schema_that_changes_on_the_way(registry, kind):
    old = [{"x": n / 4, "label": "ab"[n % 2]} for n in range(120)]
    new = [row | {"shop": n} for n, row in enumerate(old)]
    writers = {len(rows[0]): flat_writer(kind, registry, rows[0]) for rows in (old, new)}
    rows = [*old, *new[:20], old[0], *new[20:]]
    values, reading = [writers[len(row)](row) for row in rows], decoder(registry.url)
    assert cells(values, reading) == cells(as_json(rows))
    asked = len(registry.requests)
    assert cells(values, reading) == cells(as_json(rows)) and len(registry.requests) == asked


def test_avro_references_unions_decimals_and_times(registry):
    registry.register("geo/point", json.dumps(record("geo.Point", x="double")))
    point = {"name": "geo.Point", "subject": "geo/point", "version": 1}
    registry.register("shop", json.dumps(record("geo.Shop", at="geo.Point")), references=[point])

    fields = {
        "shop": ("geo.Shop", {"at": {"x": 1.5}}, {"at": {"x": 1.5}}),
        "either": (["null", "long", "string"], "x", "x"),
        "absent": (["null", "geo.Shop"], None, None),
        "paid": (logical("decimal", "bytes", precision=9, scale=2), Decimal("-12.50"), "-12.50"),
        "long_id": (logical("decimal", "bytes", precision=38), Decimal(10**30 + 1), 10**30 + 1),
        "at": (logical("timestamp-millis", "long"), MOMENT, "2024-01-02T03:04:05.006000Z"),
        "local": (logical("local-timestamp-micros", "long"), datetime(2024, 1, 2), "2024-01-02T00:00:00"),
        "nanos": (logical("timestamp-nanos", "long"), 10**18, "2001-09-09T01:46:40Z"),
        "day": (logical("date", "int"), date(9999, 12, 31), "9999-12-31"),
        "clock": (logical("time-millis", "int"), time(3, 4), "03:04:00"),
        "uuid": (logical("uuid", "string"), uuid.UUID(int=7), str(uuid.UUID(int=7))),
        "colour": ({"type": "enum", "name": "Colour", "symbols": ["RED", "BLUE"]}, "BLUE", "BLUE"),
        "tags": ({"type": "array", "items": "string"}, ["a"], ["a"]),
        "counts": ({"type": "map", "values": "int"}, {"k": 2}, {"k": 2}),
        "raw": ("bytes", b"\xff", "/w=="),
        "nan": ("double", float("nan"), None),
    }
    schema, row, expected = ({name: field[n] for name, field in fields.items()} for n in range(3))
    value = avro(registry, record("Sale", **schema), [SchemaReference("geo.Shop", "shop", 1)])(row)
    assert cells([value], decoder(registry.url)) == cells(as_json([expected]))


def logical(name, kind, **more):
    return {"type": kind, "logicalType": name, **more}


PLACE = record("Place", x="float", kind={"type": "enum", "name": "Kind", "symbols": ["A", "B"]})
USUAL_TYPES = {
    "n": (["null", "int"], st.none() | st.integers(-(2**31), 2**31 - 1)),
    "id": (["long", "null"], st.none() | st.integers(-(2**63), 2**63 - 1)),
    "x": ("double", st.floats()),
    "ok": ("boolean", st.booleans()),
    "s": ({"type": "string", "avro.java.string": "String"}, st.text('a"}\n{v:é\0')),
    "place": (["null", PLACE], st.none() | st.just({"x": 0.1, "kind": "B"})),
    "places": ({"type": "array", "items": "Place"}, st.lists(st.just({"x": 2.0, "kind": "A"}), max_size=2)),
    "at": (["null", logical("timestamp-millis", "long")], st.none() | st.integers(-(10**13), 10**14)),
    "local": (logical("local-timestamp-micros", "long"), st.integers(0, 10**17)),
    "day": (logical("date", "int"), st.dates()),
    "paid": (logical("decimal", "bytes", precision=20, scale=2), st.decimals(-(10**17), 10**17, places=2)),
}


USUAL = record("Usual", **{name: kind for name, (kind, _) in USUAL_TYPES.items()})
ROWS = st.fixed_dictionaries({name: values for name, (_, values) in USUAL_TYPES.items()})


@given(
    st.lists(ROWS, min_size=1, max_size=4), st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=2)
)
def test_an_avro_batch_reads_as_its_messages_do(rows, damage):
    reader, payloads = AvroReader(WriterSchema("AVRO", json.dumps(USUAL), {})), []
    for row in rows:
        fastavro.schemaless_writer(stream := io.BytesIO(), USUAL, row)
        payloads.append(bytearray(stream.getvalue()))
    for at, byte in damage:
        payloads[0][at % len(payloads[0])] = byte
    together = reader.many(payloads := list(map(bytes, payloads)))
    if damage:  # The first message may be refused or misread, but never another.
        together, payloads = (together[1:], payloads[1:]) if together else ([], [])
    assert cells(together) == cells([msgspec.json.encode(reader.one(payload)) for payload in payloads])


def test_an_avro_union_of_event_types(registry):
    for name in "AB":
        registry.register(name, json.dumps(record(name, **{name.lower(): "int"})))
    references = [{"name": name, "subject": name, "version": 1} for name in "AB"]
    prefix = registry.register("events", '["A", "B"]', references=references).to_bytes(5)
    assert cells([prefix + b"\0\2", prefix + b"\2\4"], decoder(registry.url)) == cells(as_json([{"a": 1}, {"b": 2}]))


def test_protobuf_references_presence_decimals_and_times(registry):
    shop = "name: 'geo/shop.proto' package: 'geo' message_type {name: 'Shop' field {name: 'x' number: 1 type: 1}}"
    fields = {
        "zero": ("type: TYPE_INT64", 0, 0),
        "big": ("type: TYPE_UINT64", 2**64 - 1, 2**64 - 1),
        "colour": ("type_name: 'Colour'", "BLUE", "BLUE"),
        "tags": ("type: TYPE_STRING label: LABEL_REPEATED", ["a"], ["a"]),
        "shops": ("type_name: 'geo.Shop' label: LABEL_REPEATED", [{"x": 1}], [{"x": 1.0}]),
        "counts": ("type_name: 'CountsEntry' label: LABEL_REPEATED", {7: 2}, {"7": 2}),
        "shop": ("type_name: 'geo.Shop'", {"x": 1.5}, {"x": 1.5}),
        "parent": ("type_name: 'Sale'", None, None),
        "at": ("type_name: 'google.protobuf.Timestamp'", MOMENT, "2024-01-02T03:04:05.006000Z"),
        "took": ("type_name: 'google.protobuf.Duration'", timedelta(seconds=1.5), 1.5),
        "wrapped": ("type_name: 'google.protobuf.Int32Value'", {"value": 0}, 0),
        "any": ("type_name: 'google.protobuf.Value'", {"string_value": "v"}, "v"),
        "day": ("type_name: 'google.type.Date'", {"year": 2024, "month": 1, "day": 2}, "2024-01-02"),
        "paid": ("type_name: 'confluent.type.Decimal'", {"value": b"\xfb\x1e", "precision": 4, "scale": 2}, "-12.50"),
        "chosen": ("type: TYPE_INT32 oneof_index: 0", 0, 0),
        "other": ("type: TYPE_INT32 oneof_index: 0", None, None),
    }
    imports = [timestamp_pb2, duration_pb2, wrappers_pb2, struct_pb2, date_pb2, decimal_pb2]
    declared = " ".join(f"field {{name: '{k}' number: {n} {f[0]}}}" for n, (k, f) in enumerate(fields.items(), 1))
    sale = f"""name: 'sale.proto' syntax: 'proto3' dependency: 'geo/shop.proto'
        dependency: {[module.DESCRIPTOR.name for module in imports]}
        enum_type {{name: 'Colour' value {{name: 'RED' number: 0}} value {{name: 'BLUE' number: 1}}}}
        message_type {{name: 'First'}}
        message_type {{name: 'Outer' nested_type {{name: 'Sale' {declared} oneof_decl {{name: 'choice'}}
            nested_type {{name: 'CountsEntry' options {{map_entry: true}}
                field {{name: 'key' number: 1 type: 5}} field {{name: 'value' number: 2 type: 5}}}}}}}}"""
    row, expected = ({name: field[n] for name, field in fields.items()} for n in (1, 2))
    value = protobuf(registry, message_class("Outer.Sale", shop, sale, imports=imports))(row)
    assert cells([value], decoder(registry.url)) == cells(as_json([expected]))


@pytest.mark.parametrize("kind", KINDS)
def test_a_broken_message_spoils_only_itself(registry, kind):
    good = flat_writer(kind, registry, {"x": 1.5, "s": ""})({"x": 1.5, "s": "secret"})
    values = [good, good[:-2], good + b"\xff", b"\0\0\1\0\0" + good[5:], b"\0\0", None, b'{"x": 2}', *[good] * 200]
    parts, unreadable = decoder(registry.url).decode(values)
    (part,) = parts
    assert (part.message.tolist(), part.message[part.tombstone].tolist()) == ([0, *range(5, 207)], [5])
    assert [(bad.message, bad.value) for bad in unreadable] == list(enumerate(values))[1:5]
    cut, long, unknown, short = (bad.reason for bad in unreadable)
    assert kind.split()[0] in cut.lower() and "secret" not in cut + long
    assert "schema 65536 is not in the schema registry" in unknown and "too short" in short


@pytest.fixture(scope="module")
def samples(registry):
    row = {"x": 1.5, "n": 300, "s": "text"}
    return decoder(registry.url), [flat_writer(kind, registry, row)(row) for kind in KINDS]


@given(st.integers(0, 2), st.lists(st.tuples(st.integers(0, 99), st.integers(0, 255)), max_size=4))
def test_corrupt_payloads_never_raise(samples, kind, damage):
    reading, values = samples
    value = bytearray(values[kind])
    for at, byte in damage:
        value[5 + at % (len(value) - 5)] = byte
    rows, bad = cells([bytes(value), values[kind]], reading)
    assert rows[-1] == (1, 0, {"x": "1.5", "n": "300", "s": "text"}) and len(rows) + len(bad) == 2


def test_an_unusable_or_unknown_schema_is_asked_for_once(registry):
    broken = registry.register("broken", '{"type": "nonsense"}').to_bytes(5)
    asked = len(registry.requests)
    _, bad = cells([broken, b"\0\0\1\0\0"] * 50, decoder(registry.url))
    assert len(bad) == 100 and "cannot be used" in bad[0][2] and len(registry.requests) == asked + 2


def test_with_no_registry_the_reason_says_so(samples):
    for record_field in (None, "after"):
        rows, bad = cells(samples[1], MessageDecoder(record=record_field))
        assert not rows and ["[schema_registry]" in reason for *_, reason in bad] == [True] * 3


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 503, 200])
def test_an_outage_makes_no_dead_letter(registry, samples, status, monkeypatch):
    reading = decoder(registry.url)
    monkeypatch.setattr(registry, "down", status)
    with pytest.raises(RegistryOutageError, match=registry.url):
        reading.decode(samples[1])
    with pytest.raises(RegistryOutageError):
        reading.key_texts(samples[1])
    registry.down = False
    assert cells(samples[1], reading) == cells(samples[1], samples[0])
    registry.down = True
    assert len(cells(samples[1], reading)[0]) == 3


def test_the_next_server_answers_for_one_that_is_down(registry, samples):
    with StandInRegistry() as gone:
        pass
    assert len(cells(samples[1], decoder(f"{gone.url}, {registry.url}/"))[0]) == 3
    with pytest.raises(RegistryOutageError, match="cannot be reached"):
        decoder(gone.url).decode(samples[1])


@pytest.mark.parametrize(
    ("login", "header"),
    [
        ({"username": "ann", "password": "hunter2"}, "Basic " + b64encode(b"ann:hunter2").decode()),
        ({"token": "hunter2"}, "Bearer hunter2"),
    ],
)
def test_login_and_tls(tmp_path, login, header):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    files = {"ca_file": str(tmp_path / "ca"), "cert_file": str(tmp_path / "client")}
    authority.cert_pem.write_to_path(files["ca_file"])
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(files["cert_file"])
    with StandInRegistry(header, tls) as secured:
        SchemaRegistry(config := RegistryConfig(url=secured.url, **files, **login)).check()
        assert "hunter2" not in repr(config)
        wrong = {name: "x" + value for name, value in login.items()}
        for settings, cause in ((files | wrong, "refuses the login"), (login, "CERTIFICATE_VERIFY_FAILED")):
            with pytest.raises(RegistryOutageError, match=cause) as raised:
                SchemaRegistry(RegistryConfig(url=secured.url, **settings)).check()
            assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("url", ["127.0.0.1:8081", "http://ann:hunter2@127.0.0.1", "http://127.0.0.1:hunter2", ""])
def test_a_bad_url_is_refused_and_not_shown(url):
    with pytest.raises(ValueError, match="url must look like") as raised:
        RegistryConfig(url=url)
    assert "hunter2" not in str(raised.value)


def test_keys(registry):
    keys = [flat_writer(kind, registry, {"id": 7})({"id": 7}) for kind in KINDS]
    keys += [
        avro(registry, {"type": "string"})("ann"),
        flat_writer("avro", registry, {"a": 1, "b": ""})({"a": 1, "b": "x"}),
    ]
    plain = [b"plain", b'{"id": 7}', (9).to_bytes(8), None]
    expected = ["7", "7", "7", "ann", '{"a":1,"b":"x"}', "plain", '{"id": 7}', "\0" * 7 + "\t", None]
    assert decoder(registry.url).key_texts(keys + plain) == expected


def test_debezium_in_avro(registry):
    row = record("Value", id="int", name="string")
    write = avro(registry, record("Envelope", before=["null", row], after=["null", "Value"], op="string"))
    ann = {"id": 7, "name": "Ann"}
    changes = [(None, ann, "c"), (ann, None, "d"), (None, None, "t")]
    values = [write(dict(zip(("before", "after", "op"), change, strict=True))) for change in changes]
    (part,), (bad,) = decoder(registry.url, "after").decode(values)
    assert (part.table.to_dicts(), part.tombstone.tolist(), bad.value) == ([ann, ann], [False, True], values[2])
