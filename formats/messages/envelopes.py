"""The row inside an envelope, as Debezium, Kafka Connect and CloudEvents send it."""

import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec

from ...core.errors import DriftmillError
from .json_messages import parse_message, parse_object
from .parts import MAX_MESSAGE_BYTES, Unreadable

Opened = tuple[int, int, bool, bytes | None]  # message, line, whether it is a tombstone, and the row as JSON

_NULL, _DELETE = msgspec.Raw(b"null"), msgspec.Raw(b'"d"')
_CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_OWN_SCALE = re.compile(rb'\{"scale": ?(\d{1,4}), ?"value": ?"([\w+/=]+)"\}')  # Debezium's NUMERIC of no fixed scale.
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode  # It skips over the values, and builds none.


class Envelope:
    """`record` is the name of the row's field, or a dotted path to it."""

    def __init__(self, record: str) -> None:
        self._record, self._path = record, record.split(".")

    def open_all(self, messages: Iterable[tuple[int, bytes | None]]) -> tuple[list[Opened], list[Unreadable]]:
        rows: list[Opened] = []
        unreadable: list[Unreadable] = []
        for index, value in messages:
            if value is None:
                rows.append((index, 0, True, None))
                continue
            if len(value) <= MAX_MESSAGE_BYTES:
                try:
                    rows.append((index, 0, *self._open(value)))
                    continue
                except (ValueError, RecursionError):
                    pass  # The slow way takes JSON Lines and NaN, or finds the reason.
            lines, bad = parse_message(index, value)
            unreadable += bad
            for envelope, _, line, text in lines:
                try:
                    rows.append((index, line, *self._open(msgspec.json.encode(envelope))))
                except (ValueError, RecursionError):
                    reason = f"the envelope has no object in {self._record!r}, which `record` names"
                    unreadable.append(Unreadable(index, line, reason, text))
        return rows, unreadable

    def _open(self, text: bytes) -> tuple[bool, bytes | None]:
        for name in self._path:
            fields = _split(text)
            if len(fields) == 2 and fields.keys() == {"schema", "payload"}:  # Kafka Connect's JSON, with a schema.
                if fields["payload"] == _NULL:
                    return True, None
                payload = _with_decimals(bytes(fields["schema"]), fields["payload"])
                fields = {name: payload} if name == "payload" else _split(payload)
            if (inner := fields.get(name, _NULL)) != _NULL:
                text = bytes(inner)
            elif fields.get("op") == _DELETE or fields.get("before", _NULL) != _NULL:
                before = bytes(fields.get("before", _NULL))  # It has the deleted row's id, if the key does not.
                return True, before if before.startswith(b"{") else None
            else:
                text = b64decode(msgspec.json.decode(fields.get(f"{name}_base64", _NULL), type=str))
            if text.startswith(b'"'):  # JSON in a string, as Debezium sends MongoDB's documents.
                text = msgspec.json.decode(text, type=str).encode()
        if not text.lstrip().startswith(b"{"):
            raise DriftmillError("no object")
        if self._path[-1] == "after" and b'"scale"' in text:
            text = _OWN_SCALE.sub(lambda number: _decimal(number[2], number[1]), text)
        return False, text


def _decimal(digits: str | bytes, scale: str | bytes) -> bytes:
    """Kafka Connect sends a decimal as the bytes of an integer, and JSON has those in base64."""
    return msgspec.json.encode(Decimal(f"{int.from_bytes(b64decode(digits), signed=True)}e{-int(scale)}"))


class _ConnectSchema(msgspec.Struct):
    field: str = ""
    name: str | None = None
    parameters: dict[str, str] | None = None
    fields: "list[_ConnectSchema]" = []


@lru_cache(16)
def _scales(schema: bytes) -> list[tuple[list[str], str]]:
    """The path and the scale of each decimal in a schema of Kafka Connect."""

    def find(node: _ConnectSchema, path: list[str]) -> Iterator[tuple[list[str], str]]:
        if path and node.name == _CONNECT_DECIMAL:
            yield path, (node.parameters or {}).get("scale", "0")
        for inner in node.fields:
            yield from find(inner, [*path, inner.field])

    if _CONNECT_DECIMAL.encode() not in schema:
        return []
    return list(find(msgspec.json.decode(schema, type=_ConnectSchema), []))


def _with_decimals(schema: bytes, payload: msgspec.Raw) -> msgspec.Raw:
    if not (scales := _scales(schema)):
        return payload
    whole = parse_object(bytes(payload))
    for (*parents, name), scale in scales:
        inside: Any = whole
        for parent in parents:
            inside = inside.get(parent) if isinstance(inside, dict) else None
        if isinstance(inside, dict) and isinstance(inside.get(name), str):
            inside[name] = msgspec.Raw(_decimal(inside[name], scale))
    return msgspec.Raw(msgspec.json.encode(whole))


def key_text(text: bytes) -> str:
    """The id in a key that is JSON: `7` for `{"id": 7}`, as the row's own field would give it."""
    key: Any = parse_object(b'{"key":%s}' % text)
    while isinstance(key, dict) and (len(key) == 1 or key.keys() == {"schema", "payload"}):
        key = key.get("payload", next(iter(key.values())))
    return key if isinstance(key, str) else msgspec.json.encode(key).decode()
