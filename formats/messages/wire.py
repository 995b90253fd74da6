"""Confluent's wire format: a zero, the id of the writer's schema in four bytes, and then the payload."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Protocol

import msgspec

from ...core.errors import DriftmillError
from .parts import MAX_MESSAGE_BYTES, Unreadable
from .registry import CACHED_SCHEMAS, SchemaRegistry, WriterSchema

_PREFIX_BYTES = 5
_ASK_AGAIN_S = 10.0  # A topic full of one unknown id must not cost a request for each message.
_KINDS = {"AVRO": "Avro", "PROTOBUF": "Protobuf", "JSON": "JSON"}
_encode = msgspec.json.Encoder().encode
_MANY = 100  # Fewer messages are read sooner one by one.


class PayloadReader(Protocol):
    def one(self, payload: bytes) -> Any:
        """The values that the payload's JSON would hold. It may raise anything."""

    def many(self, payloads: Sequence[bytes]) -> list[bytes] | None:
        """Each payload as JSON, or None if they must be read one by one."""


class _JsonReader:
    def one(self, payload: bytes) -> Any:
        return msgspec.Raw(payload)

    def many(self, payloads: Sequence[bytes]) -> list[bytes]:
        return list(payloads)


def _reader(schema: WriterSchema) -> PayloadReader:
    """Each library is imported when a topic first needs it."""
    if schema.kind == "AVRO":
        from .avro import AvroReader

        return AvroReader(schema)
    if schema.kind == "PROTOBUF":
        from .protobuf import ProtobufReader

        return ProtobufReader(schema)
    if schema.kind == "JSON":
        return _JsonReader()
    raise DriftmillError(f"its type is {schema.kind}")


class WireFormat:
    """Turns messages into JSON, each by the schema that it was written with."""

    def __init__(self, registry: SchemaRegistry) -> None:
        self._registry = registry
        self._readers: dict[bytes, tuple[PayloadReader, str]] = {}
        self._refused: dict[bytes, tuple[float, str]] = {}
        self._had_failures: set[bytes] = set()

    def to_json(self, values: Sequence[bytes | None]) -> tuple[list[bytes | None], list[Unreadable]]:
        """The values with those in the wire format translated, and those for which that failed."""
        texts, failed = list(values), []
        groups: dict[bytes, list[int]] = defaultdict(list)
        for index, value in enumerate(values):
            if value and not value[0]:
                groups[value[:_PREFIX_BYTES]].append(index)
        had_failures, self._had_failures = self._had_failures, set()  # There, reading all at once would fail again.
        for prefix, indices in groups.items():
            group = [values[index] or b"" for index in indices]
            if len(group) >= _MANY and prefix not in had_failures and (translated := self._many_to_json(prefix, group)):
                for index, text in zip(indices, translated, strict=True):
                    texts[index] = text
                continue
            for index, value in zip(indices, group, strict=True):
                try:
                    texts[index] = self.one_to_json(value)
                except DriftmillError as error:
                    failed.append(Unreadable(index, 0, str(error), value))
                    self._had_failures.add(prefix)
        return texts, failed

    def _many_to_json(self, prefix: bytes, values: list[bytes]) -> list[bytes] | None:
        try:
            reader, _ = self._readers.get(prefix) or self._load(prefix)
        except DriftmillError:
            return None
        is_small = max(map(len, values)) <= MAX_MESSAGE_BYTES
        return reader.many([value[_PREFIX_BYTES:] for value in values]) if is_small else None

    def one_to_json(self, value: bytes) -> bytes:
        if len(value) > MAX_MESSAGE_BYTES:
            raise DriftmillError(f"larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        prefix = value[:_PREFIX_BYTES]
        reader, name = self._readers.get(prefix) or self._load(prefix)
        try:
            return _encode(reader.one(value[_PREFIX_BYTES:]))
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
