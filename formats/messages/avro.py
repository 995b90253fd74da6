"""Avro payloads. fastavro reads any schema, one message at a time. Polars reads the usual kinds ten times as fast."""

import json
import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from io import BytesIO
from typing import Any

import polars as pl
from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.read import LOGICAL_READERS

from ...core.errors import DriftmillError
from .registry import WriterSchema

Spell = Callable[[pl.Expr], pl.Expr]
"""Gives a column the values that fastavro's would have in JSON. It raises where fastavro would."""

_MOST_TYPES = 1000  # A schema that refers to itself would unfold for ever.
_DAYS = -719_162, 2_932_896  # The years 1 to 9999, which Python has.
_MICROSECONDS = {"timestamp-millis": 1000, "timestamp-micros": 1}
_CHECKED = "_checked"


def _nanoseconds_since(epoch: datetime) -> Callable[..., datetime]:
    return lambda nanoseconds, *_: epoch + timedelta(microseconds=nanoseconds // 1000)


# Avro 1.12 added these two. This table is fastavro's way to take new logical types.
LOGICAL_READERS.setdefault("long-timestamp-nanos", _nanoseconds_since(datetime(1970, 1, 1, tzinfo=UTC)))
LOGICAL_READERS.setdefault("long-local-timestamp-nanos", _nanoseconds_since(datetime(1970, 1, 1)))


def _record(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def _encoded(schema: Any, value: Any) -> bytes:
    schemaless_writer(stream := BytesIO(), schema, value)
    return stream.getvalue()


def _within(cell: pl.Expr, low: int, high: int) -> pl.Expr:
    """The numbers, if all are in that range. Otherwise the cast raises."""
    return pl.when((cell < low) | (cell > high)).then(-1).otherwise(cell - low).cast(pl.UInt64).cast(pl.Int64) + low


def _time_text(cell: pl.Expr, unit: int, zone: str) -> pl.Expr:
    day = 86_400_000_000 // unit
    moment = (_within(cell, _DAYS[0] * day, (_DAYS[1] + 1) * day - 1) * unit).cast(pl.Datetime("us"))
    return moment.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.6f{zone}").str.replace(".000000", "", literal=True)


class _Unfolded:
    """A schema in the few types that polars reads well. Any other raises `NotImplementedError`."""

    def __init__(self, named: dict[str, Any]) -> None:
        self._named, self._count = named, 0

    def __call__(self, schema: Any) -> tuple[Any, Spell]:
        self._count += 1
        if self._count > _MOST_TYPES:
            raise NotImplementedError
        match schema:
            case ["null", inner] | [inner, "null"]:
                plain, spell = self(inner)
                return (["null", plain] if schema[0] == "null" else [plain, "null"]), spell
            case str() if schema in self._named:
                return self(self._named[schema])
            case "boolean" | "long" | "double" | "string":
                return schema, lambda cell: cell
            case "int":
                return "long", lambda cell: cell
            case "float":
                return schema, lambda cell: cell.cast(pl.Float64)
            case {"type": "record", "fields": [_, *_] as fields}:
                return self._struct({field["name"]: self(field["type"]) for field in fields})
            case {"type": "array", "items": items}:
                plain, spell = self(items)
                return {"type": "array", "items": plain}, lambda cell: cell.list.eval(spell(pl.element()))
            case {"type": "enum", "symbols": symbols}:
                return "long", lambda cell: pl.lit(pl.Series(symbols)).gather(_within(cell, 0, len(symbols) - 1))
            case {"type": "long", "logicalType": str(name)} if unit := _MICROSECONDS.get(name.removeprefix("local-")):
                return "long", lambda cell: _time_text(cell, unit, "" if name.startswith("local-") else "Z")
            case {"type": "int", "logicalType": "date"}:
                return "long", lambda cell: _within(cell, *_DAYS).cast(pl.Date)
            case {"type": "bytes", "logicalType": "decimal", "precision": precision} if precision <= 38:
                return schema, lambda cell: cell.cast(pl.String)
            case {"type": str(kind)} if "logicalType" not in schema:
                return self(kind)
        raise NotImplementedError

    def _struct(self, fields: dict[str, tuple[Any, Spell]]) -> tuple[Any, Spell]:
        def spell(cell: pl.Expr) -> pl.Expr:
            return cell.struct.with_fields(inner(pl.field(name)).alias(name) for name, (_, inner) in fields.items())

        self._count += 1
        return _record(f"R{self._count}", {name: plain for name, (plain, _) in fields.items()}), spell


class AvroReader:
    def __init__(self, schema: WriterSchema) -> None:
        named: dict[str, Any] = {}
        for text in schema.references.values():
            parse_schema(json.loads(text), named)
        # Only a record keeps the types that it refers to, and the schema may be a union. A wrapper takes no bytes.
        parsed: Any = parse_schema(_record("_Message", {"value": json.loads(schema.text)}), named)
        self._schema = parsed
        try:
            plain, self._spell = _Unfolded(named)(parsed["fields"][0]["type"])
            wrapper = json.dumps(_record("_Message", {"value": plain, _CHECKED: "long"})).encode()
            self._header = b"Obj\1" + _encoded({"type": "map", "values": "bytes"}, {"avro.schema": wrapper})
        except (NotImplementedError, RecursionError):
            self._header = b""

    def one(self, payload: bytes) -> Any:
        stream = BytesIO(payload)
        message: Any = schemaless_reader(stream, self._schema)
        if stream.read(1):
            raise DriftmillError("bytes are left over")
        return message["value"]

    def many(self, payloads: Sequence[bytes]) -> list[bytes] | None:
        """Each payload as JSON, or None if any of them needs `one`.

        They are read as the one block of an Avro file. A random number after each shows that it ended where it should.
        """
        if not self._header:
            return None
        mark, sync = secrets.randbits(48), bytes(16)
        block = _encoded("long", mark).join([*payloads, b""])
        sizes = _encoded("long", len(payloads)) + _encoded("long", len(block))
        try:
            table = pl.read_avro(BytesIO(b"".join((self._header, sync, sizes, block, sync))))
            if table.height != len(payloads) or not (table[_CHECKED] == mark).all():
                return None
            lines = table.select(self._spell(pl.col("value")).alias("v")).write_ndjson().encode()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            return None
        return lines[len('{"v":') : -len("}\n")].split(b'}\n{"v":')
