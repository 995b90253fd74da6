"""Quix Streams' empty pipeline with its own deserializers. It prints rows per CPU-second, from its first message on.

python -m benchmarks.messages_peers avro|protobuf|protobuf-objects BROKER TOPIC REGISTRY SCHEMA MESSAGES

`protobuf-objects` leaves each message as the library's object, and reads no field of it.
"""

import os
import sys
import tempfile
import time
from base64 import b64decode
from itertools import count

from google.protobuf import descriptor_pool, message_factory
from quixstreams import Application
from quixstreams.models import SchemaRegistryClientConfig
from quixstreams.models.serializers.avro import AvroDeserializer
from quixstreams.models.serializers.protobuf import ProtobufDeserializer

peer, broker, topic, url, schema, total = *sys.argv[1:6], int(sys.argv[6])
registry, seen, times = SchemaRegistryClientConfig(url=url), count(1), []


def tally(_event):
    if (number := next(seen)) in (1, total):
        times.append(time.process_time())
        if number == total:
            print(total / (times[1] - times[0]), flush=True)
            os._exit(0)


if peer == "avro":
    deserializer = AvroDeserializer(schema_registry_client_config=registry)
else:
    file = descriptor_pool.Default().AddSerializedFile(b64decode(schema))
    event = message_factory.GetMessageClass(file.message_types_by_name["Event"])
    deserializer = ProtobufDeserializer(event, to_dict=peer == "protobuf", schema_registry_client_config=registry)

options = {"auto_offset_reset": "earliest", "state_dir": tempfile.mkdtemp(), "loglevel": "ERROR"}
app = Application(broker, consumer_group=f"{topic}-{peer}", **options)
app.dataframe(app.topic(topic, value_deserializer=deserializer)).update(tally)
app.run()
