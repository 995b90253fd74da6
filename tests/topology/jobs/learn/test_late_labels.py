"""Labels on a topic of their own, and the history of keys, through the real agents with no servers."""

import tomllib

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

from driftmill.models.features.history import History
from driftmill.models.streams import drifting_stream, payment_stream
from driftmill.topology.backends.memory import LocalTopology
from driftmill.topology.runtime.progress import job_parts
from tests.conftest import ROOT
from tests.topology.jobs.learn.test_local import CLASSIFY, learning, lines, model_of, problems, saved_model, sent


def test_late_labels_join_in_either_order_and_score_what_was_served():
    stream = drifting_stream(4000).with_row_index("id")
    events, labels = lines(stream.drop("label")), lines(stream.select("id", "label"))
    late = {"topic": "labels", "predictions_topic": "c.predictions", "wait_s": 1e9}
    topology = learning(classify=CLASSIFY | {"topic": "events"}, labels=late)
    topology.produce("events", events[:2000])
    assert topology.run()["m"]["waiting"] == 2000
    topology.produce("labels", labels)
    assert topology.run()["m"]["labels_waiting"] == 2000
    topology.produce("events", events[2000:])
    topology.run()
    figures = topology.run()["m"]
    assert (figures["rows"], figures["waiting"], figures["labels_waiting"], figures["expired"]) == (4000, 0, 0, 0)
    assert saved_model(job_parts(topology.hashes["m", "checkpoint"])) == model_of(stream.drop("id"))
    served = {answer["id"]: answer["prediction"] for answer in sent(topology, "c.predictions")}
    right = sum(served[row_id] == label for row_id, label in stream.select("id", "label").iter_rows())
    assert (figures["served_rows"], figures["served_accuracy"]) == (4000, right / 4000)


def test_the_wait_for_labels_is_bounded_by_record_time_and_every_row_is_accounted_for():
    topology = learning(labels={"topic": "labels", "wait_s": 10})
    events = [b'{"id": 1, "x": 1}', b'{"id": 2, "x": 2}', b'{"id": 2, "x": 2}', b'{"x": 3}', b'{"id": 4, "x": 4}']
    topology.produce("events", events, timestamps_ms=[1000] * 5)
    topology.produce("events", [b'{"id": %d}' % n for n in range(5, 105)], timestamps_ms=[50_000] * 100)
    labels = [b'{"id": 1, "label": 0}', b'{"id": 4, "label": 0}', b'{"id": 2, "label": 1}']
    topology.produce("labels", labels, timestamps_ms=[11_000, 11_000, 11_001])
    figures = topology.run()["m"]
    counts = [figures[name] for name in ("rows_in", "rows", "waiting", "expired", "dead_letters", "labels_expired")]
    assert counts == [105, 2, 100, 1, 2, 1]


def in_step(topology, stream, labelled, delay_ms, start_ms=1_000_000):
    """An event a second, and the labels of some."""
    topology.produce("events", lines(stream.drop("label")), timestamps_ms=stream["id"] * 1000 + start_ms)
    times = labelled["id"] * 1000 + start_ms + delay_ms
    topology.produce("labels", lines(labelled.select("id", "label")), timestamps_ms=times)


def test_one_label_from_the_future_expires_nothing():
    stream, topology = (
        drifting_stream(3000).with_row_index("id"),
        learning(100, labels={"topic": "labels", "wait_s": 60}),
    )
    in_step(topology, stream.head(100), stream.head(100), 30_000)
    topology.produce("labels", [b'{"id": "odd", "label": "no"}'], timestamps_ms=[10**12])
    in_step(topology, stream.slice(100), stream.slice(100), 30_000)
    figures = topology.run()["m"]
    assert (figures["rows"], figures["expired"], figures["labels_waiting"]) == (3000, 0, 1)


def test_replayed_events_are_joined_and_scored_although_their_predictions_are_new():
    stream = drifting_stream(4000).with_row_index("id")
    late = {"topic": "labels", "predictions_topic": "c.predictions", "wait_s": 600}
    topology = learning(classify=CLASSIFY | {"topic": "events"}, labels=late)
    for start in range(0, 4000, 1000):
        in_step(topology, stream.slice(start, 1000), stream.slice(max(start - 500, 0), 1000 if start else 500), 500_000)
        figures = topology.run()["m"]
    figures = topology.run()["m"]
    assert (figures["rows"], figures["expired"], figures["served_rows"]) == (3500, 0, 3500)
    said = {answer["id"]: answer["probabilities"] for answer in sent(topology, "c.predictions")}
    chances = [said[row_id][label] for row_id, label in stream.head(3500).select("id", "label").iter_rows()]
    assert figures["served"]["log_loss"] == pytest.approx(-np.log(chances).mean(), abs=1e-4)


def test_labels_of_one_class_publish_nothing_until_there_is_a_default():
    stream = drifting_stream(3000).with_row_index("id")
    for default in (None, "no"):
        topology = learning(300, labels={"topic": "labels", "wait_s": 99.5, "default": default})
        in_step(topology, stream, stream.filter(label="yes"), 20_000)
        figures = topology.run()["m"]
        if default is None:
            assert not figures["model"] and "labels.default" in figures["no_model"] and "gate" in problems(topology)
    assert figures["model"] and figures["expired"] == 0 and 80 <= figures["waiting"] == 3000 - figures["rows"] <= 101
    assert saved_model(job_parts(topology.hashes["m", "checkpoint"])) == model_of(
        stream.drop("id").head(figures["rows"])
    )


def test_a_full_buffer_is_reported():
    stream, topology = (
        drifting_stream(300).with_row_index("id"),
        learning(labels={"topic": "labels", "max_waiting": 100}),
    )
    in_step(topology, stream, stream.clear(), 0)
    figures = topology.run()["m"]
    assert (figures["waiting"], figures["expired"]) == (100, 200) and "max_waiting" in problems(topology)["waiting"]


def test_each_event_learns_the_history_of_its_own_time_whatever_the_batches_and_restarts():
    stream = payment_stream(1500).drop("known_at").rename({"fraud": "label"})
    settings = {"time": "paid_at", "keys": ["card", "shop"]}
    topology = learning(labels={"topic": "labels"}, **settings)
    for start in range(0, 1500, 500):
        in_step(topology, stream.slice(start, 500), stream.slice(max(start - 50, 0), 500 if start else 450), 49_500)
        topology.run()
    history, events, enriched = History(settings["keys"], "paid_at"), stream.drop("id", "label"), []
    for row in range(1450):
        if row >= 50:
            history.take_labels(events[row - 50], stream["label"][row - 50 : row - 49])
        enriched.append(history.enrich(events[row]))
    expected = pl.concat(enriched, how="diagonal").with_columns(stream["label"].head(1450))
    settings["keys"] = tuple(settings["keys"])
    assert saved_model(job_parts(topology.hashes["m", "checkpoint"]), **settings) == model_of(expected, **settings)


def test_the_example_takes_raw_payments_and_chargebacks_to_fraud_scores():
    config = (ROOT / "examples/fraud.toml").read_text()
    assert len(config.splitlines()) < 20
    topology, stream = LocalTopology(tomllib.loads(config)["jobs"]), payment_stream(31_500)
    times = stream.select(pl.col("paid_at", "known_at").str.to_datetime(time_zone="UTC").dt.epoch("ms"))
    stream, since = stream.with_columns(at=times["paid_at"], known=times["known_at"]), 0
    for until in times["paid_at"][29_999::300]:
        paid = stream.filter(pl.col("at").is_between(since, until, "right"))
        known = stream.filter("fraud", pl.col("known").is_between(since, until, "right")).sort("known")
        topology.produce("payments", lines(paid.select("id", "paid_at", "card", "shop", "amount")), None, paid["at"])
        topology.produce("chargebacks", lines(known.select("id", "fraud")), None, known["known"])
        topology.run()
        since = until
    answers = sent(topology, "screen.predictions")[30_000:]
    assert not [drift for drift in sent(topology, "fraud.drifts") if drift["kind"] == "input"]
    scores = [answer["probabilities"]["true"] for answer in answers]
    assert average_precision_score(stream["fraud"][30_000:], scores) > 0.5
    flagged = [answer["prediction"] for answer in sent(topology, "screen.predictions") if "history" in answer]
    assert np.mean(flagged) <= stream["fraud"].mean()  # Of those that had to do without their history.
    assert np.mean(scores) == pytest.approx(stream["fraud"][30_000:].mean(), abs=0.02)


def test_a_young_history_does_not_teach_that_any_label_means_fraud():
    """The model learns from the first wait, in which only chargebacks come, and answers after it."""
    stream = payment_stream(4000).drop("known_at").rename({"fraud": "label"})
    late = {"topic": "labels", "wait_s": 2000, "default": False}
    topology = learning(classify=CLASSIFY, labels=late, time="paid_at", keys=["card", "shop"])
    in_step(topology, stream.head(3900), stream.head(3700).filter("label"), 200_000)
    topology.run()
    topology.produce("questions", lines(stream.tail(100).drop("label")))
    topology.run()
    assert np.mean([answer["probabilities"]["true"] for answer in sent(topology, "c.predictions")]) < 0.12
