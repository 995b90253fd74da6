"""The quality of what a classify job serves while labels come late, on real Kafka and Redis.

.venv/bin/python -m benchmarks.topology_served [flights] [flights-keys] [payments]

The rows before a date are a backlog, and the rest are replayed at an even pace. With keys, the learn job is killed
half-way. Record times run a thousand times faster than the events', so that retention leaves them alone.
"""

import sys
import time
from datetime import UTC, datetime, timedelta

import confluent_kafka
import numpy as np
import polars as pl
from sklearn import metrics

from benchmarks.harness import DATA, print_table
from benchmarks.topology import scratch_cluster
from tests.topology.jobs.learn.test_local import lines

MARCH, DAY_42 = datetime(2013, 3, 1, 8, tzinfo=UTC), datetime(2018, 5, 13, tzinfo=UTC)
CASES = {
    "flights": ("flights", "late", MARCH, [], 40),
    "flights-keys": ("flights", "late", MARCH, ["origin", "carrier", "dest"], 150),
    "payments": ("payments", "1", DAY_42, ["customer", "terminal"], 150),
}
TAKEOVER_S = 60


def read(name):
    table = pl.read_csv(DATA / f"events/{name}.csv.gz", infer_schema_length=None).with_row_index("id")
    at = pl.col("time").str.to_datetime(time_zone="UTC")
    known = pl.col("label_time").str.to_datetime(time_zone="UTC") if name == "flights" else at + timedelta(days=7)
    return table.with_columns(at=at, known=known).drop("label_time", strict=False)


def replay(cluster, name, positive, live_from, keys, seconds):
    table = read(name)
    learn, classify, events, labels, questions = map(cluster.name, ("learn", "classify", "e", "l", "q"))
    late = {"topic": labels, "wait_s": 10 * 86.4, "predictions_topic": f"{classify}.predictions"}
    jobs = {learn: {"kind": "learn", "topic": events, "label": "label", "time": "time", "keys": keys, "labels": late}}
    cluster.configure(jobs | {classify: {"kind": "classify", "topic": questions, "model": learn}})
    asked, end = table.filter(pl.col("at") >= live_from), table["at"].max()
    sides = {
        events: (table["at"], table.drop("at", "known", "label")),
        labels: (table["known"], table.select("id", "label")),
        questions: (asked["at"], asked.drop("at", "known", "label")),
    }
    frames = [
        pl.DataFrame({"at": at, "value": lines(rows)}).with_columns(topic=pl.lit(t)) for t, (at, rows) in sides.items()
    ]
    messages = pl.concat(frames).sort("at", maintain_order=True)
    messages = messages.with_columns(ms=(pl.col("at") - end).dt.total_seconds() + int(time.time() - 1000) * 1000)
    for topic in sides:
        cluster.create_topic(topic)
    producer = confluent_kafka.Producer({"bootstrap.servers": cluster.kafka, "queue.buffering.max.messages": 0})

    def send(some):
        for _, value, topic, ms in some.iter_rows():
            producer.produce(topic, value, timestamp=ms)
        producer.flush()

    send(messages.filter(pl.col("at") < live_from))
    cluster.start("--job", classify)
    owner = cluster.start("--job", learn)
    cluster.wait(lambda: cluster.status(learn).get("model"), "the first model", 600)
    live = messages.filter(pl.col("at").is_between(live_from, end))
    pieces, start = list(live.iter_slices(max(len(live) // (seconds * 20), 1))), time.monotonic()
    for number, piece in enumerate(pieces):
        time.sleep(max(start + number * seconds / len(pieces) - time.monotonic(), 0))
        send(piece)
        if keys and number == len(pieces) // 2:
            # The replay pauses: at its pace, the seconds of a takeover would be days without history.
            paused = time.monotonic()
            owner.kill()
            cluster.start("--job", learn)
            cluster.wait(lambda: "owner" in cluster.workers[-1].log, "the takeover", TAKEOVER_S)
            start += time.monotonic() - paused
    answers = {answer["id"]: answer for answer in reversed(cluster.read(f"{classify}.predictions", len(asked)))}
    send(messages.filter(pl.col("at") > end))
    status = cluster.wait(lambda: (s := cluster.status(learn))["served_rows"] >= len(asked) and s, "the scores")
    truth = (asked["label"].cast(pl.String) == positive).to_numpy()
    said = np.array([answers[row]["probabilities"][positive] for row in asked["id"]])
    served = status["served"]
    for count, rows in (("all that was served", len(said)), ("the rows that status covers", served["rows"])):
        measures = (metrics.log_loss, metrics.roc_auc_score, metrics.average_precision_score)
        yield count, rows, *(measure(truth[-rows:], said[-rows:]) for measure in measures)
    yield "status", served["rows"], served["log_loss"], served["auc"], served["average_precision"]


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        with scratch_cluster() as cluster:
            print_table([case, "Rows", "Log loss", "AUC", "Average precision"], replay(cluster, *CASES[case]))
