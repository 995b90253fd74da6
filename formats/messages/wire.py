"""Confluent's wire format: a zero, the id of the writer's schema in four bytes, and then the payload."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from ...core.errors import DriftmillError
from .parts import MAX_MESSAGE_BYTES, Unreadable
from .registry import CACHED_SCHEMAS, SchemaRegistry, WriterSchema

PayloadReader = Callable[[bytes], Any]
"""From a payload to the values that its JSON would hold."""

_PREFIX_BYTES = 5
_ASK_AGAIN_S = 10.0  # A topic full of one unknown id must not cost a request for each message.
_KINDS = {"AVRO": "Avro", "PROTOBUF": "Protobuf", "JSON": "JSON"}
_encode = msgspec.json.Encoder(decimal_format="number").encode


def _reader(schema: WriterSchema) -> PayloadReader:
    """Each library is imported when a topic first needs it."""
    if schema.kind == "AVRO":
        from .avro import avro_reader

        return avro_reader(schema)
    if schema.kind == "PROTOBUF":
        from .protobuf import ProtobufReader

        return ProtobufReader(schema)
    if schema.kind == "JSON":
        return msgspec.Raw
    raise DriftmillError(f"its type is {schema.kind}")


class WireFormat:
    """Turns messages into JSON, each by the schema that it was written with."""

    def __init__(self, registry: SchemaRegistry) -> None:
        self._registry = registry
        self._readers: dict[bytes, tuple[PayloadReader, str]] = {}
        self._refused: dict[bytes, tuple[float, str]] = {}

    def to_json(self, values: Sequence[bytes | None]) -> tuple[list[bytes | None], list[Unreadable]]:
        """The values with those in the wire format translated, and those for which that failed."""
        texts, failed = list(values), []
        for index, value in enumerate(values):
            if value and not value[0]:
                try:
                    texts[index] = self.one_to_json(value)
                except DriftmillError as error:
                    failed.append(Unreadable(index, 0, str(error), value))
        return texts, failed

    def one_to_json(self, value: bytes) -> bytes:
        if len(value) > MAX_MESSAGE_BYTES:
            raise DriftmillError(f"larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        prefix = value[:_PREFIX_BYTES]
        read, name = self._readers.get(prefix) or self._load(prefix)
        try:
            return _encode(read(value[_PREFIX_BYTES:]))
        except Exception as error:  # The libraries raise many kinds on corrupt bytes, and some quote them.
            cause = error if isinstance(error, DriftmillError) else type(error).__name__
            raise DriftmillError(f"not valid {name} ({cause})") from None

    def _load(self, prefix: bytes) -> tuple[PayloadReader, str]:
        if len(prefix) < _PREFIX_BYTES:
            raise DriftmillError("too short for Confluent's wire format")
        until, reason = self._refused.get(prefix, (0.0, ""))
        if time.monotonic() < until:
            raise DriftmillError(reason)
        if len(self._readers) + len(self._refused) >= CACHED_SCHEMAS:
            (self._refused or self._readers).clear()
        schema_id = int.from_bytes(prefix)
        try:
            schema = self._registry.schema(schema_id)
        except DriftmillError as error:
            reason = f"schema {schema_id} {error}"
        else:
            try:
                self._readers[prefix] = _reader(schema), f"{_KINDS[schema.kind]} of schema {schema_id}"
                return self._readers[prefix]
            except Exception as error:
                reason = f"schema {schema_id} cannot be used: {' '.join(str(error).split())[:200]}"
        self._refused[prefix] = time.monotonic() + _ASK_AGAIN_S, reason
        raise DriftmillError(reason)
