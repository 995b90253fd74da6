"""Avro payloads, read by fastavro."""

import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from ...core.errors import DriftmillError
from .registry import WriterSchema


def _nanoseconds_since(epoch: datetime) -> Callable[..., datetime]:
    return lambda nanoseconds, *_: epoch + timedelta(microseconds=nanoseconds // 1000)


# Avro 1.12 added these two. This table is fastavro's way to take new logical types.
LOGICAL_READERS.setdefault("long-timestamp-nanos", _nanoseconds_since(datetime(1970, 1, 1, tzinfo=UTC)))
LOGICAL_READERS.setdefault("long-local-timestamp-nanos", _nanoseconds_since(datetime(1970, 1, 1)))


def avro_reader(schema: WriterSchema) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    for text in schema.references.values():
        parse_schema(json.loads(text), named)
    # Only a record keeps the types that it refers to, and the schema may be a union. A wrapper takes no bytes.
    wrapper = {"type": "record", "name": "_Message", "fields": [{"name": "value", "type": json.loads(schema.text)}]}
    parsed = parse_schema(wrapper, named)

    def read(payload: bytes) -> Any:
        stream = BytesIO(payload)
        message: Any = schemaless_reader(stream, parsed)
        if stream.read(1):
            raise DriftmillError("bytes are left over")
        return message["value"]

    return read
