"""Protobuf payloads. Google's library parses them; its own way to a dict takes ten times as long as the one here."""

import re
from base64 import b64decode
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from operator import attrgetter
from typing import Any

import msgspec
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

from ...core.errors import DriftmillError
from .registry import WriterSchema

Convert = Callable[[Any], Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_TYPE: tuple[int, ...] = (0,)  # An empty path is short for it.
_DEEPEST_TYPE = 100
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
# The messages that stand for one value.
_VALUES: dict[str, Convert] = {
    **{f"google.protobuf.{kind}Value": attrgetter("value") for kind in _WRAPPED},
    **{f"google.protobuf.{kind}": json_format.MessageToDict for kind in ("Struct", "Value", "ListValue")},
    "google.protobuf.Timestamp": lambda m: _EPOCH + timedelta(0, m.seconds, m.nanos // 1000),
    "google.protobuf.Duration": lambda m: m.seconds + m.nanos / 1e9,
    "google.type.Date": lambda m: date(m.year, m.month, m.day) if m.year and m.month and m.day else None,
    "google.type.TimeOfDay": lambda m: time(m.hours % 24, m.minutes, m.seconds, m.nanos // 1000),
    "google.type.Decimal": attrgetter("value"),
    "google.type.Money": lambda m: {"currency_code": m.currency_code, "amount": m.units + Decimal(m.nanos).scaleb(-9)},
    "confluent.type.Decimal": lambda m: Decimal(f"{int.from_bytes(m.value, signed=True)}e{-m.scale}"),
}


def _built_in(name: str) -> FileDescriptorProto:
    """A file that schemas may import with no reference, because every registry knows it."""
    if re.fullmatch(r"google/(protobuf|type)/\w+\.proto", name):
        module = import_module(name.replace("/", ".").removesuffix(".proto") + "_pb2")
        return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    file = FileDescriptorProto(package="confluent.type", syntax="proto3")
    if re.fullmatch(r"confluent/types?/decimal\.proto", name):
        fields = file.message_type.add(name="Decimal").field
        fields.add(name="value", number=1, type=FieldDescriptorProto.TYPE_BYTES)
        fields.add(name="scale", number=3, type=FieldDescriptorProto.TYPE_INT32)
    elif name != "confluent/meta.proto":  # That one declares only options, which do not change the bytes.
        raise DriftmillError(f"it imports {name}, but has no reference to it")
    return file


def _varint(payload: bytes, at: int) -> tuple[int, int]:
    """A number in zigzag code that is not negative, and where it ends."""
    number = 0
    for shift in range(0, 35, 7):
        number |= (payload[at] & 0x7F) << shift
        at += 1
        if payload[at - 1] < 0x80:
            break
    return number >> 1, at


class ProtobufReader:
    """A payload starts with the path to its message type among those of the schema's file."""

    def __init__(self, schema: WriterSchema) -> None:
        self._pool, self._references = descriptor_pool.DescriptorPool(), schema.references
        self._added: set[str] = set()
        self._file = self._add("<schema>", schema.text)
        self._types: dict[tuple[int, ...], tuple[Convert, Convert]] = {}
        self._converters = dict(_VALUES)

    def many(self, payloads: Sequence[bytes]) -> list[bytes] | None:
        """Each payload as JSON, or None if any of them is broken."""
        try:
            return list(map(msgspec.json.Encoder().encode, map(self.one, payloads)))
        except Exception:  # `one` will say what is wrong.
            return None

    def one(self, payload: bytes) -> Any:
        path, at = _FIRST_TYPE, 1
        if payload[0]:
            (length, at), path = _varint(payload, 0), ()
            for _ in range(min(length, _DEEPEST_TYPE)):
                index, at = _varint(payload, at)
                path += (index,)
        parse, convert = self._types.get(path) or self._find_type(path)
        return convert(parse(payload[at:]))

    def _add(self, name: str, text: str | None) -> Any:
        self._added.add(name)
        try:
            file = _built_in(name) if text is None else FileDescriptorProto.FromString(b64decode(text, validate=True))
        except ValueError as error:
            old = DriftmillError("the registry does not serve Protobuf schemas with format=serialized")
            raise (error if text is None else old) from None
        file.name = name  # A registry calls every file "default".
        for needed in file.dependency:
            if needed not in self._added:
                self._add(needed, self._references.get(needed))
        self._pool.AddSerializedFile(file.SerializeToString())
        return file

    def _find_type(self, path: tuple[int, ...]) -> tuple[Convert, Convert]:
        name, types = self._file.package, self._file.message_type
        for index in path:
            if index >= len(types):
                raise DriftmillError("the schema has no such message type")
            name, types = f"{name}.{types[index].name}", types[index].nested_type
        descriptor = self._pool.FindMessageTypeByName(name.lstrip("."))
        self._types[path] = message_factory.GetMessageClass(descriptor).FromString, self._for_message(descriptor)
        return self._types[path]

    def _for_message(self, descriptor: Any) -> Convert:
        """A field that can be absent is null if it is. Any other has its default then, such as 0."""
        if descriptor.full_name in self._converters:
            return self._converters[descriptor.full_name]
        names = [field.name for field in descriptor.fields]
        # A struct is quicker to make and to encode than a dict. Its own names cannot clash with Python's words.
        renamed = {f"f{at}": name for at, name in enumerate(names)}
        make = msgspec.defstruct("Fields", list(renamed), rename=renamed, gc=False)
        get = attrgetter(*names) if len(names) > 1 else lambda message: [getattr(message, name) for name in names]
        special: list[tuple[int, str | None, Convert | None]] = []

        def convert(message: Any) -> Any:
            if not special:
                return make(*get(message))
            values = list(get(message))
            for at, optional, inner in special:
                if optional and not message.HasField(optional):
                    values[at] = None
                elif inner:
                    values[at] = inner(values[at])
            return make(*values)

        self._converters[descriptor.full_name] = convert  # Before its fields, which may be of this very type.
        for at, field in enumerate(descriptor.fields):
            if (inner := self._for_field(field)) or field.has_presence:
                special.append((at, field.name if field.has_presence else None, inner))
        return convert

    def _for_field(self, field: Any) -> Convert | None:
        """None if the value needs no change."""
        inner: Convert | None = None
        if field.message_type and field.message_type.GetOptions().map_entry:
            value = self._for_field(field.message_type.fields_by_name["value"]) or (lambda same: same)
            return lambda entries: {str(key): value(entries[key]) for key in sorted(entries)}
        if field.message_type:
            inner = self._for_message(field.message_type)
        elif field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            inner = lambda number: names.get(number, number)  # noqa: E731
        if field.default_value == []:  # It is repeated; releases of the library differ in any other way to ask.
            return (lambda values: list(map(inner, values))) if inner else list
        return inner
