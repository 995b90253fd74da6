"""A plain kafka-python producer: about 1,000 labelled events a second, whose rule changes every 30,000.

python examples/producer.py [EVENTS]
"""

import itertools
import json
import os
import random
import signal
import sys
import threading
import time

from kafka import KafkaProducer

producer = KafkaProducer(bootstrap_servers=os.environ.get("KAFKA_SERVERS", "127.0.0.1:9092"))

# A container's first process gets no default handler, so SIGTERM would be ignored.
stop = threading.Event()
for name in (signal.SIGTERM, signal.SIGINT):
    signal.signal(name, lambda *_: stop.set())

for number in range(int(sys.argv[1])) if sys.argv[1:] else itertools.count():
    if stop.is_set():
        break
    event = {"demand": random.random(), "supply": random.random(), "region": random.choice("NESW")}
    rising = event["demand"] > event["supply"] if number // 30_000 % 2 == 0 else event["region"] in "NE"
    producer.send("prices", json.dumps(event | {"direction": "up" if rising else "down"}).encode())
    if number % 10 == 0:
        producer.send("prices-unlabelled", json.dumps(event).encode(), key=str(number).encode())
        time.sleep(0.01)
producer.close()
