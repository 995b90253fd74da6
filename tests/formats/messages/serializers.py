"""Messages as Confluent's own serializers write them."""

import json

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

_TYPES = {float: ("double", "number"), str: ("string", "string"), int: ("long", "integer")}


def _writer(make, registry):
    client = SchemaRegistryClient({"url": registry.url})
    serializer = make(client, {"subject.name.strategy": topic_subject_name_strategy})
    context = SerializationContext("events", MessageField.VALUE)
    return lambda value: serializer(value, context)


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def avro(registry, schema, references=()):
    schema = Schema(json.dumps(schema), "AVRO", list(references))
    return _writer(lambda client, conf: AvroSerializer(client, schema, conf=conf), registry)


def json_schema(registry, schema):
    return _writer(lambda client, conf: JSONSerializer(json.dumps(schema), client, conf=conf), registry)


def protobuf(registry, message_class):
    write = _writer(lambda client, conf: ProtobufSerializer(message_class, client, conf), registry)
    return lambda fields: write(message_class(**fields))


def message_class(name, *files, imports=()):
    """The class `name` of `files`, which are descriptors in Protobuf's text format. `imports` are compiled modules."""
    pool = descriptor_pool.DescriptorPool()
    for module in imports:
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for file in files:
        pool.AddSerializedFile(text_format.Parse(file, FileDescriptorProto()).SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def flat_writer(kind, registry, sample):
    """Writes rows like `sample`, which holds floats, integers and texts, in "avro", "protobuf" or "json schema"."""
    types = {name: _TYPES[type(value)] for name, value in sample.items()}
    if kind == "avro":
        return avro(registry, record("Event", **{name: pair[0] for name, pair in types.items()}))
    if kind == "json schema":
        properties = {name: {"type": pair[1]} for name, pair in types.items()}
        return json_schema(registry, {"title": "Event", "type": "object", "properties": properties})
    fields = " ".join(
        f"field {{name: '{name}' number: {number} type: TYPE_{pair[0].replace('long', 'int64').upper()}}}"
        for number, (name, pair) in enumerate(types.items(), 1)
    )
    file = f"name: 'event.proto' syntax: 'proto3' message_type {{name: 'Event' {fields}}}"
    return protobuf(registry, message_class("Event", file))
