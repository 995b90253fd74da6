"""The learn and classify jobs through the real agents, with no servers."""

import json
import random

import polars as pl
import pytest

from driftmill.models.serving.model import Model
from driftmill.models.settings import LearnerSettings
from driftmill.models.streams import drifting_stream
from driftmill.models.tree.learner import Learner
from driftmill.topology.backends.memory import LocalTopology
from driftmill.topology.jobs.learn.gate import objection
from driftmill.topology.jobs.learn.trial import Scores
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
    learner = Learner(LearnerSettings(**settings))
    learner.predict_then_learn(learner.encode(table.drop("label"), table["label"])[0])
    return learner


def model_of(table, **settings):
    return learner_of(table, **settings).snapshot().to_bytes()


def saved_model(parts, **settings):
    return Learner.restore(LearnerSettings(**settings), parts).snapshot().to_bytes()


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
    drifts = learner_of(stream, trees=trees).drain_drifts()
    assert drifts and sent(topology, "m.drifts") == [{"id": f"m:{drift['row']}", **drift} for drift in drifts]


def test_bad_rows_are_dead_letters_and_leave_no_trace():
    stream = drifting_stream(2000)
    bad = {
        b'{"x0": 0.5': "not a JSON object",
        b'{"x0": "high", "label": "yes"}': "x0",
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
    assert (figures["rows_in"], figures["rows"], figures["dead_letters"]) == (2007, 2000, 7)
    assert saved_model(job_parts(topology.hashes["m", "checkpoint"])) == model_of(stream)
    letters = sorted(sent(topology, "m.dead-letters"), key=lambda letter: letter["offset"])
    for index, (letter, cause) in enumerate(zip(letters, bad.values(), strict=True)):
        assert letter["id"] == f"events:0:{100 + 200 * index}:0" and cause in letter["reason"]
    assert letters[1]["value"] == '{"x0": "high", "label": "yes"}' and letters[6]["value_base64"] == "//4="


def test_the_gate_publishes_the_snapshot_it_scored_on_rows_it_had_not_learned():
    stream, topology = drifting_stream(5000), learning()
    topology.produce("events", lines(stream))
    assert topology.run()["m"]["model"]["row"] == 4500
    model, figures = published(topology)
    assert model.to_bytes() == model_of(stream.head(4500))
    hits = [model.predict_one(row) == row["label"] for row in stream.tail(500).iter_rows(named=True)]
    assert figures["accuracy"] == sum(hits) / 500 > figures["majority"]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        (Scores(0.8, 0.8, 0.8, 500), None),
        (Scores(0.8, None, 0.5, 500), None),
        (Scores(0.8, 0.81, 0.5, 500), "accuracy 0.800 is below the serving model (0.810)"),
        (Scores(0.8, None, 0.9, 500), "accuracy 0.800 is below the majority class (0.900)"),
        (Scores(0.6, None, 0.5, 500), "accuracy 0.600 is below min_accuracy (0.700)"),
    ],
)
def test_what_the_gate_objects_to(scores, expected):
    assert objection(scores, 0.7) == expected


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
    assert model.to_bytes() == model_of(stream.head(3000)) and figures["trial_rows"] == 300
    topology.produce("events", lines(stream.head(100)))
    assert topology.run()["m"]["verdicts"][-1]["row"] == 3100  # The test rows outlive a restart.


def test_predictions_carry_an_id_probabilities_and_the_version():
    topology = learning(classify=CLASSIFY)
    topology.produce("events", lines(drifting_stream(3000)))
    questions = [b'{"id": "a", "x0": 0.1}', b'{"x0": 0.9}', b'{"x0": "high"}', b"{}", b"{}"]
    topology.produce("questions", questions, [b"k1", b"k2", b"k3", None, bytes(600_000)])
    topology.run()
    topology.run()
    model, figures = published(topology)
    answers = sent(topology, "c.predictions")
    assert [answer["id"] for answer in answers] == ["a", "k2", "questions:0:3:0"]
    assert [message.key() for message in topology.topics["c.predictions"].messages] == [b"k1", b"k2", None]
    for answer, event in zip(answers, [{"x0": 0.1}, {"x0": 0.9}, {}], strict=True):
        assert (answer["prediction"], answer["model_version"]) == (model.predict_one(event), figures["version"])
        assert answer["probabilities"] == pytest.approx(model.predict_proba_one(event), abs=1e-6)
    assert [letter["offset"] for letter in sent(topology, "c.dead-letters")] == [2, 4]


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
    events = [b'{"id": 1, "x": 1}', b'{"id": 2, "x": 2}', b'{"id": 2, "x": 2}', b'{"x": 3}', b'{"id": 4, "x": "a"}']
    topology.produce("events", [*events, b'{"id": 5, "x": 5}'], timestamps_ms=[1000] * 5 + [50_000])
    labels = [b'{"id": 1, "label": 0}', b'{"id": 4, "label": 0}', b'{"id": 2, "label": 1}']
    topology.produce("labels", labels, timestamps_ms=[11_000, 11_000, 11_001])
    figures = topology.run()["m"]
    counts = [figures[name] for name in ("rows_in", "rows", "waiting", "expired", "dead_letters", "labels_expired")]
    assert counts == [6, 1, 1, 1, 3, 1]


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


def test_a_column_of_numbers_that_starts_with_text_is_named():
    topology = learning()
    topology.produce("events", [b'{"size": "oops", "label": 0}', *(b'{"size": %d, "label": 1}' % n for n in range(50))])
    assert "'size' holds mostly numbers but starts with 'oops'" in topology.run()["m"]["warning"]


def test_a_label_in_another_letter_case_is_pointed_out():
    topology = learning()
    topology.produce("events", [b'{"a": 1, "Label": 0}'])
    topology.run()
    assert "no 'label', but there is a field 'Label'" in sent(topology, "m.dead-letters")[0]["reason"]
