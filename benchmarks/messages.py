"""Learning from Avro, Protobuf and JSON Schema on real Kafka, beside Quix Streams doing nothing but decode them.

.venv/bin/python -m benchmarks.messages [learn] [junk]
"""

import subprocess
import sys

import msgspec
import polars as pl

from benchmarks.harness import DATA, cpu_seconds, print_table
from benchmarks.topology import cpu_s, scratch_cluster
from driftmill.formats.messages.decoder import MessageDecoder
from driftmill.formats.messages.registry import RegistryConfig, SchemaRegistry
from tests.cluster import ROOT
from tests.formats.messages.serializers import flat_writer
from tests.formats.messages.stand_in import StandInRegistry

COPIES, PEER_MESSAGES = 8, 40_000
PEERS = {"avro": ["avro"], "protobuf": ["protobuf", "protobuf-objects"], "json schema": []}


def electricity():
    return pl.read_csv(DATA / "streams/elec2.csv.gz", infer_schema_length=None).to_dicts()


def learn_rate(cluster, registry, topic, rows):
    """Rows per CPU-second of a worker, from the end of its start-up."""
    job = f"{topic}-job"
    cluster.configure({job: {"kind": "learn", "topic": topic, "label": "label"}}, schema_registry={"url": registry.url})
    worker = cluster.start()
    cluster.wait(lambda: f"{job}: standby" in worker.log or f"{job}: owner" in worker.log, timeout=600)
    before = cpu_s(worker)
    status = cluster.wait_rows(job, rows)
    spent = cpu_s(worker) - before
    worker.stop()
    assert status["dead_letters"] == 0
    return rows / spent


def quix_rate(cluster, registry, topic, name):
    command = [ROOT / ".venv-bench/bin/python", "-m", "benchmarks.messages_peers", name, cluster.kafka, topic]
    command += [registry.url, registry.schemas[-1]["schema"], str(PEER_MESSAGES)]
    return float(subprocess.check_output(command, timeout=300).split()[-1])


def learn():
    rows = electricity()
    with scratch_cluster() as cluster, StandInRegistry() as registry:
        for kind, peers in PEERS.items():
            topic, values = cluster.name(kind.replace(" ", "-")), list(map(flat_writer(kind, registry, rows[0]), rows))
            cluster.produce(topic, values * COPIES)
            decoder = MessageDecoder(SchemaRegistry(RegistryConfig(url=registry.url)))
            decoding = 5000 / cpu_seconds(lambda decoder=decoder, values=values: decoder.decode(values[:5000]))
            ours = learn_rate(cluster, registry, topic, COPIES * len(rows))
            rates = {name: quix_rate(cluster, registry, topic, name) for name in peers}
            yield kind, decoding, ours, ", ".join(f"{name} {r:,.0f} ({ours / r:.1f}x)" for name, r in rates.items())


def junk():
    rows = electricity()[:5000]
    wide = {f"junk{n}": n for n in range(9997)}
    batches = {
        "clean": rows,
        "one message of 9,997 fields": [*rows[:2500], wide, *rows[2501:]],
        "a map keyed by user id in every message": [row | {"seen": {f"user{n}": 1}} for n, row in enumerate(rows)],
    }
    clean = list(map(msgspec.json.encode, rows))
    for name, batch in batches.items():
        decoder, values = MessageDecoder(), list(map(msgspec.json.encode, batch))
        decoder.decode(clean)
        costs = [cpu_seconds(lambda d=decoder, v=each: d.decode(v), repeats=1) for each in (values, clean)]
        size = sum(part.table.estimated_size("mb") for part in decoder.decode(values)[0])
        yield name, *(1000 * cost for cost in costs), size


TABLES = {
    learn: ["Format", "Decoding, rows per CPU-second", "Learning", "Quix Streams, empty pipeline"],
    junk: ["Batch of 5,000", "CPU ms", "The next clean batch", "Tables, MB"],
}

if __name__ == "__main__":
    for benchmark, header in TABLES.items():
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print_table(header, benchmark())
