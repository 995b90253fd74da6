"""Send the last twelve days of generated payments and chargebacks, for examples/fraud.toml.

python examples/send_payments.py
"""

import json
import os
from datetime import UTC, datetime, timedelta

from confluent_kafka import Producer

from driftmill.models import payment_stream

now = datetime.now(UTC)
messages = []
for payment in payment_stream(25_000, start=now - timedelta(days=12)).iter_rows(named=True):
    is_fraud, known_at = payment.pop("fraud"), payment.pop("known_at")
    messages.append((datetime.fromisoformat(payment["paid_at"]), "payments", payment))
    if is_fraud:
        messages.append((datetime.fromisoformat(known_at), "chargebacks", {"id": payment["id"], "fraud": True}))
messages = sorted((message for message in messages if message[0] <= now), key=lambda message: message[0])

producer = Producer({"bootstrap.servers": os.environ.get("KAFKA_SERVERS", "127.0.0.1:9092")})
for time, topic, value in messages:
    # The job waits for a label by record time, so old events must be sent with the times that they had.
    producer.produce(topic, json.dumps(value), partition=0, timestamp=int(time.timestamp() * 1000))
if unsent := producer.flush(60):
    raise SystemExit(f"{unsent:,} messages were not sent; is Kafka running?")
print(f"Sent {len(messages):,} messages")
