"""The learn job through the real agents, with no servers."""

import itertools
import json
import random

import numpy as np
import polars as pl
import pytest

from driftmill.core.packing import pack
from driftmill.models.learner import StreamLearner
from driftmill.models.serving.model import Model
from driftmill.models.settings import LearnerSettings
from driftmill.models.streams import drifting_stream
from driftmill.topology.backends.memory import LocalTopology
from driftmill.topology.runtime.progress import job_parts

CLASSIFY = {"kind": "classify", "topic": "questions", "model": "m"}


def lines(table):
    return table.write_ndjson().encode().splitlines()


def learning(batch_messages=10_000, classify=None, **settings):
    jobs = {"m": {"kind": "learn", "topic": "events", "label": "label"} | settings}
    return LocalTopology(jobs | ({"c": classify} if classify else {}), batch_messages)


def sent(topology, topic):
    return [json.loads(message.value) for message in topology.topics[topic].messages]


def learner_of(table, **settings):
    learner = StreamLearner(LearnerSettings(**settings))
    learner.learn(learner.encode(table.drop("label"), table["label"])[0], fit=False)
    return learner


def state_of(learner):
    """The tree and the long window."""
    return learner.snapshot().to_bytes(), pack(learner.fit_request().examples)


def model_of(table, **settings):
    return state_of(learner_of(table, **settings))


def saved_model(parts, **settings):
    return state_of(StreamLearner.restore(LearnerSettings(**settings), parts))


def reconfigure(topology, **settings):
    topology.config = learning(classify=CLASSIFY if "c" in topology.config.jobs else None, **settings).config


def problems(topology):
    return json.loads(topology.hashes["m", "checkpoint"]["status"])["problems"]


def published(topology):
    models = topology.hashes["m", "models"]
    version = models["latest"].decode()
    return Model.from_bytes(models[f"model:{version}"]), json.loads(models[f"figures:{version}"])


@pytest.mark.parametrize(("batch_messages", "trees"), [(37, 1), (10_000, 1), (501, 3)])
def test_the_model_is_the_same_for_any_message_kinds_batch_cuts_and_restarts(batch_messages, trees):
    stream, rng = drifting_stream(12_000, drift_every=6000), random.Random(batch_messages)
    topology, at = learning(batch_messages, model={"trees": trees}), 0
    while at < len(stream):
        piece = stream.slice(at, rng.randint(1, 900))
        forms = [lines(piece), [piece.write_ndjson().encode()], [piece.write_ipc_stream(None).getvalue()]]
        topology.produce("events", rng.choice(forms))
        at += len(piece)
        if rng.random() < 0.15:
            topology.run()
    assert topology.run()["m"]["rows"] == len(stream)
    assert saved_model(job_parts(topology.hashes["m", "checkpoint"]), trees=trees) == model_of(stream, trees=trees)
    drifts = learner_of(stream, trees=trees).tree.drain_drifts()
    assert drifts and sent(topology, "m.drifts") == [{"id": f"m:{drift['row']}", **drift} for drift in drifts]


def test_bad_rows_are_dead_letters_and_leave_no_trace():
    stream = drifting_stream(2000)
    bad = {
        b'{"x0": 0.5': "not a JSON object",
        b'{"x0": 0.5}': "label",
        b'{"x0": 0.5, "label": NaN}': "label",
        None: "tombstone",
        b'{"x0":' + b"[" * 50 + b"]" * 50 + b', "label": "no"}': "nested",
        b"\xff\xfe": "JSON",
    }
    values = lines(stream)
    for index, value in enumerate(bad):
        values.insert(100 + 200 * index, value)
    topology = learning(300)
    topology.produce("events", values)
    figures = topology.run()["m"]
    assert (figures["rows_in"], figures["rows"], figures["dead_letters"]) == (2006, 2000, 6)
    assert saved_model(job_parts(topology.hashes["m", "checkpoint"])) == model_of(stream)
    letters = sorted(sent(topology, "m.dead-letters"), key=lambda letter: letter["offset"])
    for index, (letter, cause) in enumerate(zip(letters, bad.values(), strict=True)):
        assert letter["id"] == f"events:0:{100 + 200 * index}:0" and cause in letter["reason"]
    assert letters[1]["value"] == '{"x0": 0.5}' and letters[5]["value_base64"] == "//4="


@pytest.mark.parametrize("bad_rows", [0, 1, 700])
def test_a_backlog_ends_with_a_model_that_was_scored_on_rows_it_had_not_learned(bad_rows):
    stream, topology = drifting_stream(5000), learning()
    topology.produce("events", [*lines(stream), *[b'{"x0": 0.5}'] * bad_rows])
    status = topology.run()["m"]
    model, figures = published(topology)
    assert model.rows == status["model"]["row"] == 4500
    chances = [model.predict_proba_one(row)[row["label"]] for row in stream.tail(500).iter_rows(named=True)]
    assert figures["accuracy"] == np.mean(np.array(chances) > 0.5) > figures["majority"]
    assert figures["loss"] == pytest.approx(-np.log(chances).mean(), abs=1e-5) == status["served"]["log_loss"]


def test_every_block_crosses_every_agent_under_a_backlog():
    topology = learning()
    topology.produce("events", lines(drifting_stream(30_000)))
    edges = {(edge["from"], edge["to"]): edge["rows"] for edge in topology.run()["m"]["edges"]}
    path = ["tree", "drift windows", "attributes", "gain 0", "choose-max", "tree"]
    assert len(crossed := {edges[step] for step in itertools.pairwise(path)}) == 1 and crossed.pop() > 20_000
    assert edges["decode", "tree"] == 30_000 and edges["evaluate", "gate"] >= 500


@pytest.mark.parametrize("held_by", ["pin", "min_accuracy"])
def test_status_shows_how_the_model_that_is_really_served_does_now(held_by):
    stream, topology = drifting_stream(9000), learning(min_accuracy=0.8 * (held_by != "pin"))
    topology.produce("events", lines(stream.head(6000)))
    version = topology.run()["m"]["model"]["version"]
    model = published(topology)[0]
    later = stream.tail(3000).with_columns(label=pl.col("label").reverse())
    if held_by == "pin":
        topology.hashes["m", "models"]["pinned"] = b"%d" % version
    topology.produce("events", lines(later))
    status = topology.run()["m"]
    assert (status["model"]["version"], status["model"]["pinned"]) == (version, held_by == "pin")
    assert (status["model"]["latest"] > version) == (held_by == "pin") == ("held_back" not in status)
    outside = (model.predict_many(later) == later["label"]).mean()
    assert (status["served"]["rows"], status["served"]["accuracy"]) == (3000, pytest.approx(outside, abs=1e-6))
    assert status["served"]["log_loss"] > status["served"]["constant"]["log_loss"]
    assert topology.run()["m"]["served"] == status["served"]


def test_a_broken_labeller_publishes_nothing_and_is_reported():
    stream, topology = drifting_stream(9000), learning(1000)
    topology.produce("events", lines(stream.head(3000)))
    topology.run()
    topology.produce("events", lines(stream.tail(6000).with_columns(label=pl.lit("no"))))
    status = topology.run()["m"]
    assert status["model"]["row"] <= 3000 and "commonest class" in problems(topology)["gate"]


def test_a_changed_setting_starts_a_new_model_and_the_old_one_serves_until_it_loses():
    stream, topology = drifting_stream(14_000, drift_every=7000), learning()
    topology.produce("events", lines(stream.head(6000)))
    version = topology.run()["m"]["model"]["version"]
    reconfigure(topology, model={"max_window": 5000})
    topology.produce("events", lines(stream.slice(6000, 300)))
    status = topology.run()["m"]
    assert (status["model"]["version"], status["rows"]) == (version, 6300) and "served model's" in status["held_back"]
    topology.produce("events", lines(stream.slice(6300)))
    assert topology.run()["m"]["model"]["version"] > version
    parts = job_parts(topology.hashes["m", "checkpoint"])
    assert saved_model(parts, max_window=5000) == model_of(stream.slice(6000), max_window=5000)


def test_a_model_that_leans_on_a_column_that_is_now_ignored_loses_at_once():
    stream, topology = drifting_stream(6000).with_columns(twin="label"), learning()
    topology.produce("events", lines(stream.head(3000)))
    topology.run()
    reconfigure(topology, model={"ignore": ["twin"]})
    topology.produce("events", lines(stream.tail(3000)))
    topology.run()
    assert "twin" not in published(topology)[0].columns


def test_a_number_is_predicted_with_an_interval():
    stream = drifting_stream(4000).with_columns(label=10 * pl.col("x0") + pl.col("x1") * pl.col("x2").reverse())
    topology = learning(classify=CLASSIFY)
    for half in stream.head(3000), stream.tail(1000):
        topology.produce("events", lines(half))
        served = topology.run()["m"]["served"]
    assert served["rmse"] < served["constant"]["rmse"] / 5 and 0.65 < served["coverage"] < 0.95
    topology.produce("questions", lines(stream.head(1).drop("label")))
    topology.run()
    (answer,) = sent(topology, "c.predictions")
    assert answer["low"] < answer["prediction"] < answer["high"] < stream["label"][0] + 2


def test_events_wait_until_a_model_passes_and_the_reason_is_shown():
    stream, topology = drifting_stream(3000), learning(classify=CLASSIFY, min_accuracy=0.999)
    topology.produce("events", lines(stream))
    topology.produce("questions", lines(stream.head(3).drop("label")))
    figures = topology.run()
    assert "below min_accuracy" in figures["m"]["no_model"]
    assert figures["c"]["rows_in"] == 0 and "events wait" in figures["c"]["no_model"]


def test_a_test_topic_judges_the_newest_snapshot_and_is_not_learned():
    stream, topology = drifting_stream(3300), learning(test_topic="tests")
    topology.produce("events", lines(stream.head(3000)))
    assert "test topic" in topology.run()["m"]["no_model"]
    topology.produce("tests", [*lines(stream.tail(300)), b'{"x0": 1}'])
    assert topology.run()["m"]["inputs"]["test"] == {"rows_in": 301, "dead_letters": 1}
    model, figures = published(topology)
    assert model.rows == 3000 and figures["trial_rows"] == 300
    topology.produce("events", lines(stream.head(100)))
    assert topology.run()["m"]["verdicts"][-1]["row"] == 3100  # The test rows outlive a restart.


def odd_messages(rng, count):
    """Messages that are valid JSON or Arrow, but that no one planned for."""
    names = ["x0", "x1", "label", "id", "", "*", "^x.*$", "a.b", "a", "名", "origin"]
    cells = [None, True, 0, -1, 2**63, 10**400, 0.5, 1e308, -1e308, 5e-324, float("inf"), "", " ", "NA", "1", "1e999"]
    cells += ["*", "^y$", "yes", "a\nb\r\u2028", "\x00", "x" * 5000, [], [1, "a"], {}, {"b": 1}]
    columns = [
        pl.Series([2**62]).cast(pl.Datetime("ms")),
        pl.Series([1]).cast(pl.Date),
        pl.Series([1]).cast(pl.Duration),
        pl.Series([float("inf")], dtype=pl.Float32),
        pl.Series([2**64 - 1], dtype=pl.UInt64),
        pl.Series(["a"], dtype=pl.Categorical),
        pl.Series(["1.5"]).cast(pl.Decimal(5, 2)),
        *map(pl.Series, ([None], [b"\xff"], [[1]], [{"b": 1}], [True], ["yes"])),
    ]
    for _ in range(count):
        chosen = rng.sample(names, rng.randint(1, 5))
        if rng.random() < 0.8:
            yield json.dumps({name: rng.choice(cells) for name in chosen}).encode()
        else:
            yield pl.DataFrame({name: rng.choice(columns) for name in chosen}).write_ipc_stream(None).getvalue()


@pytest.mark.parametrize("late", [False, True])
def test_odd_messages_stop_no_job_and_are_all_accounted_for(late):
    rng, stream = random.Random(1), drifting_stream(1000).with_row_index("id")
    topology = learning(7, CLASSIFY, **({"labels": {"topic": "labels"}} if late else {"model": {"ignore": ["id"]}}))
    for topic in ("events", "labels", "questions"):
        topology.produce(topic, [stream.write_ndjson().encode(), *odd_messages(rng, 1000)])
    topology.run()
    learn, classify = topology.run().values()
    dead = learn["inputs"]["events"]["dead_letters"] if late else learn["dead_letters"]
    assert learn["rows_in"] == 2000 == learn["rows"] + learn.get("waiting", 0) + dead
    assert len(sent(topology, "m.dead-letters")) == learn["dead_letters"]
    answers = sent(topology, "c.predictions")
    assert len(answers) + len(sent(topology, "c.dead-letters")) == 2000 and classify["healthy"]
    assert all(sum(answer["probabilities"].values()) == pytest.approx(1, abs=1e-3) for answer in answers)


def test_a_label_in_another_letter_case_is_pointed_out():
    topology = learning()
    topology.produce("events", [b'{"a": 1, "Label": 0}'])
    topology.run()
    assert "no 'label', but there is a field 'Label'" in sent(topology, "m.dead-letters")[0]["reason"]
