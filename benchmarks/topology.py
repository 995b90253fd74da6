"""The worker on real Kafka and Redis (`scripts/services up`), beside the peers in .venv-bench (`make peers`).

.venv/bin/python -m benchmarks.topology [throughput] [keys] [latency] [keys_latency] [shards]
"""

import gc
import io
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, redirect_stdout
from itertools import cycle, islice
from pathlib import Path

import confluent_kafka
import msgspec
import numpy as np
import polars as pl
import psutil

from benchmarks.harness import DATA, print_table
from driftmill.models.streams import drifting_stream, payment_stream
from tests.cluster import ROOT, Cluster
from tests.topology.jobs.learn.test_local import lines

MESSAGES = 1_000_000


def arrow(table, rows=1000):
    return [batch.write_ipc_stream(None).getvalue() for batch in table.iter_slices(rows)]


@contextmanager
def scratch_cluster():
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder))
        try:
            yield cluster
        finally:
            with redirect_stdout(io.StringIO()):
                cluster.close()


def cpu_s(worker):
    return sum(psutil.Process(worker.process.pid).cpu_times()[:2])


def work_off(cluster, job, settings, rows, shard_workers=0):
    """Work off a backlog. Gives each process's CPU seconds after its start-up, and the worker's memory in MB."""
    cluster.configure({job: settings})
    shards = [cluster.start("--role", "shard") for _ in range(shard_workers)]
    cluster.wait(lambda: all(": shard" in shard.log for shard in shards))
    time.sleep(10 if shards else 0)  # For the group to settle.
    worker = cluster.start()
    while not any(f"{job}: {role}" in worker.log for role in ("standby", "worker")):
        time.sleep(0.005)
    before = [cpu_s(process) for process in (worker, *shards)]
    served = "model" if settings["kind"] == "learn" else "rows"  # A backlog is not done until its model is out.
    cluster.wait(lambda: (status := cluster.status(job))["rows_in"] >= rows and status.get(served), timeout=600)
    spent = [cpu_s(process) - start for process, start in zip((worker, *shards), before, strict=True)]
    memory_mb = psutil.Process(worker.process.pid).memory_info().rss / 2**20
    for process in (worker, *shards):
        process.stop()
    return spent, memory_mb


def peer(cluster, name, topic, messages):
    command = [ROOT / ".venv-bench/bin/python", "-m", "benchmarks.topology_peers", name, cluster.kafka, topic]
    return float(subprocess.check_output([*command, str(messages)], timeout=600).split()[-1])


def throughput(cluster):
    elec2 = pl.read_csv(DATA / "streams/elec2.csv.gz", infer_schema_length=None)
    events = list(islice(cycle(lines(elec2)), MESSAGES))
    json, dirty, batches = map(cluster.name, ("json", "dirty", "arrow"))
    cluster.produce(json, events)
    bad = [b'{"date": ', b'{"date": "x", "label": "UP"}', b'{"date": 1}', None, b'{"date": NaN}']
    cluster.produce(dirty, [event if n % 100 else bad[n // 100 % 5] for n, event in enumerate(events, 1)])
    cluster.produce(batches, arrow(elec2) * 100)
    river = peer(cluster, "faust-river", json, 30_000)
    empty, copy = peer(cluster, "quix-empty", json, MESSAGES), peer(cluster, "quix-copy", json, MESSAGES // 2)
    yield from (("Faust agent with River's adaptive tree", river), ("Quix Streams, empty pipeline", empty))
    yield "Quix Streams, pass-through", copy

    learn = {"kind": "learn", "label": "label"}
    classify = {"kind": "classify", "topic": json, "model": cluster.name("job-0")}
    cases = [
        ("learn, one JSON event a message", learn | {"topic": json}, MESSAGES, {"Faust": river, "Quix empty": empty}),
        ("learn, one bad row in 100", learn | {"topic": dirty}, MESSAGES, {}),
        ("learn, Arrow batches of 1,000", learn | {"topic": batches}, 100 * len(elec2), {}),
        ("classify, one message in and out", classify, MESSAGES, {"Quix pass-through": copy}),
    ]
    for number, (case, settings, rows, peers) in enumerate(cases):
        (spent,), memory_mb = work_off(cluster, cluster.name(f"job-{number}"), settings, rows)
        ratios = ", ".join(f"{rows / spent / rate:.1f}x {name}" for name, rate in peers.items())
        yield case, rows / spent, ratios, round(memory_mb)


def keyed_stream(rows):
    """Payments among a million cards and shops."""
    rng = np.random.default_rng(0)
    ids = {"card": rng.permutation(max(rows, 950_000))[:rows] % 950_000, "shop": rng.integers(50_000, size=rows)}
    keys = {name: name[0] + pl.Series(values).cast(pl.String) for name, values in ids.items()}
    return payment_stream(rows).drop("known_at").with_columns(**keys).rename({"fraud": "label"})


def keys(cluster):
    stream, (inline, events, labels) = keyed_stream(MESSAGES), map(cluster.name, ("inline", "events", "labels"))
    times = range(start := int(time.time() * 1000) - 2 * MESSAGES, start + MESSAGES)
    cluster.produce(inline, lines(stream.drop("id")))
    later = stream.drop("label").with_columns(paid_at=pl.lit(stream["paid_at"][-1].replace("20", "21", 1)))
    cluster.produce(f"{inline}-later", lines(later))
    cluster.produce(events, lines(stream.drop("label")), timestamps_ms=times)
    cluster.produce(labels, lines(stream.select("id", "label")), timestamps_ms=[ms + 100_000 for ms in times])
    empty = peer(cluster, "quix-empty", inline, MESSAGES // 2)
    yield "Quix Streams, empty pipeline", empty
    learn = {"kind": "learn", "label": "label", "time": "paid_at", "keys": ["card", "shop"]}
    cases = {
        "learn, two keys": learn | {"topic": inline},
        "learn, two keys, each label a later message": learn | {"topic": events, "labels": {"topic": labels}},
        "classify, two keys": {"kind": "classify", "topic": f"{inline}-later", "model": cluster.name("job-0")},
    }
    for number, (case, settings) in enumerate(cases.items()):
        (spent,), memory_mb = work_off(cluster, cluster.name(f"job-{number}"), settings, MESSAGES)
        yield case, MESSAGES / spent, f"{MESSAGES / spent / empty:.2f}x Quix empty", round(memory_mb)


def keys_latency(cluster):
    return latency(cluster, keyed_stream, {"keys": ["card", "shop"], "time": "paid_at"})


def latency(cluster, stream=None, settings=None, rate=10_000, seconds=15):
    """One worker learns and classifies the same paced stream."""
    learn, classify, topic = map(cluster.name, ("live", "answer", "paced"))
    cluster.configure(
        {
            learn: {"kind": "learn", "topic": topic, "label": "label", "model": {"ignore": ["id"]}} | (settings or {}),
            classify: {"kind": "classify", "topic": topic, "model": learn},
        }
    )
    rows = rate * seconds
    events = lines(stream(rows) if stream else drifting_stream(rows, drift_every=40_000).with_row_index("id"))
    cluster.produce(topic, events[:2000])
    worker = cluster.start()
    cluster.read(f"{classify}.predictions", 2000)
    consumer = confluent_kafka.Consumer({"bootstrap.servers": cluster.kafka, "group.id": topic})
    consumer.assign([confluent_kafka.TopicPartition(f"{classify}.predictions", 0, 2000)])
    consumer.poll(1)
    sent_at, delays, first_use = np.zeros(len(events)), [], {}

    def produce():
        producer, start = confluent_kafka.Producer({"bootstrap.servers": cluster.kafka, "linger.ms": 1}), time.time()
        for first in range(2000, len(events), 20):
            time.sleep(max(start + (first - 2000) / rate - time.time(), 0))
            sent_at[first : first + 20] = time.time()
            for event in events[first : first + 20]:
                producer.produce(topic, event)
            producer.poll(0)
        producer.flush()

    gc.freeze()  # A collection in this process would count as the worker's delay.
    threading.Thread(target=produce).start()
    while len(delays) < len(events) - 2000:
        messages, now = consumer.consume(5000, 0.002), time.time()
        for answer in map(msgspec.json.decode, (message.value() for message in messages)):
            delays.append(now - sent_at[answer["id"]])
            first_use.setdefault(answer["model_version"], now)
    consumer.close()
    worker.stop()
    published = cluster.redis.hgetall(f"driftmill:{{{learn}}}:models")
    swaps = [
        used_at - msgspec.json.decode(published[field])["time"]
        for version, used_at in list(first_use.items())[1:]
        if (field := b"figures:%d" % version) in published
    ]
    yield *(1000 * np.percentile(delays, [50, 99, 100])), 1000 * max(swaps)


def wide_stream(rows, attributes, classes):
    """With more than two classes, each of the two is divided further by two attributes."""
    stream = drifting_stream(rows, drift_every=rows // 2, attributes=attributes)
    part = ((pl.col("x0") + pl.col("x1")) % 1 * (classes // 2)).cast(pl.Int32).cast(pl.String)
    return stream.with_columns(label=pl.col("label") + part)


def shards(cluster):
    for attributes, classes, rows in ((100, 2, 400_000), (2000, 2, 60_000), (2000, 24, 60_000)):
        topic, stream = cluster.name(f"wide-{attributes}-{classes}"), wide_stream(rows, attributes, classes)
        cluster.produce(topic, arrow(stream.cast({pl.Float64: pl.Float32}), 2_000_000 // attributes))
        settings = {"kind": "learn", "topic": topic, "label": "label"}
        (alone,), _ = work_off(cluster, f"{topic}-alone", settings, rows)
        (owner, *others), _ = work_off(cluster, f"{topic}-sharded", settings | {"shards": 4}, rows, 4)
        yield attributes, classes, *(1e6 * s / rows for s in (alone, owner, max(others))), alone / max(owner, *others)


TABLES = {
    throughput: ["Path", "Rows per CPU-second", "Ratio", "MB"],
    keys: ["Path", "Rows per CPU-second", "Ratio", "MB"],
    keys_latency: ["Median ms", "p99 ms", "Slowest ms", "Gate to first use, slowest ms"],
    latency: ["Median ms", "p99 ms", "Slowest ms", "Gate to first use, slowest ms"],
    shards: ["Attributes", "Classes", "One process, CPU us a row", "Owner of 4 shards", "Busiest shard", "Gain"],
}

if __name__ == "__main__":
    for benchmark, header in TABLES.items():
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with scratch_cluster() as cluster:
                print_table(header, benchmark(cluster))
