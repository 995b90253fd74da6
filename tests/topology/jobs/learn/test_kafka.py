"""The main job on real Kafka and Redis."""

import json
import time

import polars as pl
import pytest
from kafka import KafkaProducer

from driftmill.models import LiveModel
from driftmill.models.streams import drifting_stream
from examples import redis_consumer
from tests.cluster import MOCK_KAFKA
from tests.topology.jobs.learn.test_local import lines, model_of, saved_model
from tests.topology.runtime.test_runner import needs_real_kafka


class Jobs:
    def __init__(self, cluster, **settings):
        self.learn, self.classify = cluster.name("learn"), cluster.name("classify")
        self.events, self.questions = cluster.name("events"), cluster.name("questions")
        self.predictions = f"{self.classify}.predictions"
        cluster.configure(
            {
                self.learn: {"kind": "learn", "topic": self.events, "label": "label"} | settings,
                self.classify: {"kind": "classify", "topic": self.questions, "model": self.learn},
            }
        )


def test_elec2_from_a_plain_producer_through_a_restart_to_predictions(cluster, data, cli):
    file = data / "streams" / "elec2.csv.gz"
    rows = pl.read_csv(file, infer_schema_length=None).to_dicts()
    jobs = Jobs(cluster)
    producer = KafkaProducer(bootstrap_servers=cluster.kafka, **({"api_version": (2, 1)} if MOCK_KAFKA else {}))

    def send(some):
        for row in some:
            producer.send(jobs.events, json.dumps(row).encode(), key=b"one partition")
        producer.flush()

    worker = cluster.start()
    send(rows[:20_000])
    cluster.wait_rows(jobs.learn, 20_000)
    send(rows[20_000:25_000])
    worker.kill()
    send(rows[25_000:])
    producer.close()
    cluster.start("--job", jobs.learn)
    status = cluster.wait_rows(jobs.learn, len(rows))

    summary = cli("learn", file, "--label", "label")
    assert (status["rows"], status["dead_letters"], status["accuracy"]) == (len(rows), 0, summary["accuracy"])
    assert saved_model(cluster.saved_parts(jobs.learn)) == model_of(pl.DataFrame(rows))

    cluster.wait(lambda: cluster.status(jobs.learn)["model"], "a model")
    version = cli("pin", cluster.path, jobs.learn, "current")["pinned"]
    questions = [{name: value for name, value in row.items() if name != "label"} for row in rows[::100]]
    cluster.produce(jobs.questions, questions, keys=[str(n) for n in range(len(questions))])
    cluster.start("--job", jobs.classify)
    answers = sorted(cluster.read(jobs.predictions, len(questions)), key=lambda answer: int(answer["id"]))
    assert {answer["model_version"] for answer in answers} == {version}
    predictions = [answer["prediction"] for answer in answers]
    assert set(predictions) == {"UP", "DOWN"}
    model = redis_consumer.load(cluster.redis_url, jobs.learn)
    assert [redis_consumer.predict(model, question) for question in questions] == predictions
    with LiveModel(cluster.redis_url, jobs.learn) as live:
        assert [live.predict_one(question) for question in questions] == predictions
    assert cli("status", cluster.path)["jobs"][jobs.learn]["model"]["age_s"] > 0


@needs_real_kafka
def test_classify_workers_share_partitions_and_follow_pins_and_rollbacks(cluster, cli, cli_error):
    jobs, stream = Jobs(cluster), drifting_stream(20_000, drift_every=10_000)
    cluster.produce(jobs.questions, [{"id": 0, "x0": 0.5}], partitions=4)
    workers = [cluster.start(), cluster.start("--job", jobs.classify)]
    for half in stream.iter_slices(10_000):
        before = cli("pin", cluster.path, jobs.learn)["serving"]
        cluster.produce(jobs.events, lines(half))
        cluster.wait(lambda before=before: cli("pin", cluster.path, jobs.learn)["serving"] != before, "a new model")
    cluster.wait_rows(jobs.learn, len(stream))
    assert {answer["id"] for answer in cluster.read(jobs.predictions, 1)} == {0}

    def served(question_id):
        time.sleep(1)
        cluster.produce(jobs.questions, [{"id": question_id, "x0": 0.5}] * 4, partitions=4)

        def answers():
            found = [answer for answer in cluster.read(jobs.predictions) if answer["id"] == question_id]
            return len({answer["origin"] for answer in found}) == 4 and found

        return {answer["model_version"] for answer in cluster.wait(answers, "predictions")}

    current = cli("pin", cluster.path, jobs.learn, "current")["pinned"]
    assert served(1) == {current}
    assert cli("pin", cluster.path, jobs.learn, "previous")["serving"] == current - 1
    assert served(2) == {current - 1}
    assert "no model 99" in cli_error("pin", cluster.path, jobs.learn, 99)
    assert cli("pin", cluster.path, jobs.learn, "latest")["pinned"] is None
    assert min(served(3)) >= current
    assert "stop the job's workers" in cli_error("reset", cluster.path, jobs.classify, "--yes")
    for worker in workers:
        worker.stop()
    assert cli("status", cluster.path)["jobs"][jobs.classify]["rows"] >= 13
    assert cli("reset", cluster.path, jobs.classify, "--yes") == {"reset": jobs.classify}


@needs_real_kafka
@pytest.mark.parametrize(("shards", "workers"), [(1, 1), (2, 2), (4, 2)])
def test_the_model_is_identical_with_remote_shards(cluster, shards, workers):
    jobs, stream = Jobs(cluster, shards=shards), drifting_stream(20_000, drift_every=10_000, attributes=11)
    cluster.start("--job", jobs.learn)
    for _ in range(workers):
        cluster.start("--role", "shard")
    cluster.produce(jobs.events, lines(stream))
    cluster.wait_rows(jobs.learn, len(stream))
    assert saved_model(cluster.saved_parts(jobs.learn)) == model_of(stream)
    assert cluster.wait(lambda: cluster.status(jobs.learn).get("served"), "a model that a shard fitted")["auc"] > 0.8


@needs_real_kafka
def test_a_backlog_of_late_labels_is_joined_by_record_time(cluster):
    """Events are one a second and their labels 50 s late, so neither topic may run ahead."""
    labels, count, start_ms = cluster.name("labels"), 60_000, int(time.time() - 100_000) * 1000
    jobs, stream = Jobs(cluster, labels={"topic": labels, "wait_s": 60}), drifting_stream(count).with_row_index("id")
    times = range(start_ms, start_ms + count * 1000, 1000)
    cluster.produce(jobs.events, lines(stream.drop("label")), timestamps_ms=times, partitions=3)
    labelled = stream.select("id", "label").filter(pl.col("id") % 100 > 0)
    cluster.produce(labels, lines(labelled), timestamps_ms=[times[n] + 50_000 for n in labelled["id"]], partitions=2)
    cluster.start("--job", jobs.learn)
    status = cluster.wait(lambda: (s := cluster.status(jobs.learn)).get("expired") == 600 and s, "the join")
    status = cluster.wait(lambda: (s := cluster.status(jobs.learn))["rows"] == len(labelled) and s, "the join", 30)
    assert (status["rows_in"], status["waiting"], status["expired"], status["labels_expired"]) == (count, 0, 600, 0)


@needs_real_kafka
def test_every_event_is_answered_while_a_setting_changes_and_the_workers_restart_one_by_one(cluster):
    jobs, stream = Jobs(cluster), drifting_stream(400_000, drift_every=20_000)
    cluster.create_topic(jobs.questions, 2)
    pieces, sent = stream.iter_slices(500), []

    def going_on_until(condition, what):
        def step():
            sent.append(piece := next(pieces))
            cluster.produce(jobs.events, lines(piece))
            cluster.produce(jobs.questions, lines(piece.drop("label").head(10)), partitions=2)
            time.sleep(0.2)
            return condition()

        return cluster.wait(step, what)

    def served():
        return cluster.status(jobs.learn).get("model") or {}

    workers = [cluster.start(), cluster.start()]
    going_on_until(served, "a model")
    Jobs(cluster, model={"max_window": 5000})
    for worker in workers:
        worker.stop()
        cluster.start()
        going_on_until(lambda: f"{jobs.classify}: worker" in cluster.workers[-1].log and served(), "the restart")
    going_on_until(lambda: any("a new model learns" in worker.log for worker in cluster.workers), "the new setting")
    version = served()["version"]
    going_on_until(lambda: served()["version"] > version, "the new model to win")
    cluster.wait(lambda: len({a["origin"] for a in cluster.read(jobs.predictions)}) == 10 * len(sent), "every answer")
    assert cluster.wait_rows(jobs.learn, 500 * len(sent))["rows"] == 500 * len(sent)


@needs_real_kafka
def test_feed_sends_a_file_in_order_and_changes_no_value(cluster, cli, cli_error, tmp_path):
    file, topic = tmp_path / "rows.csv", cluster.name("fed")
    file.write_text("zip;price;count;name\n007;1,5;1;a\n010;2,25;;b\n")
    cluster.create_topic(topic, partitions=3)
    assert cli("feed", file, "--topic", topic, "--kafka", cluster.kafka)["rows"] == 2
    assert cluster.read(topic) == [
        {"zip": "007", "price": 1.5, "count": 1, "name": "a"},
        {"zip": "010", "price": 2.25, "count": None, "name": "b"},
    ]
    assert "no column 'id'" in cli_error("feed", file, "--topic", topic, "--kafka", cluster.kafka, "--key", "id")
