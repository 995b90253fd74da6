"""Junk is forgotten: after a burst of it and 10,000 clean rows, a learner is as an undisturbed one."""

import functools
import pickle

import numpy as np
import polars as pl
import pytest

from driftmill.formats.messages.json_records import to_tables
from driftmill.models import SCVFDT, Learner, drifting_stream
from driftmill.models.features.target import UNEARNED

STREAM = drifting_stream(17_000).with_columns(label=pl.col("label") == "yes")
ROW = STREAM.row(0, named=True)
BURSTS = {
    "one wide message": [ROW | {f"junk {n}": n for n in range(9_989)}],
    "wide messages": [ROW | {f"junk {n}": n for n in range(300)}] * 100,
    "a map keyed by id": [ROW | {f"users.{n}": 1} for n in range(1000)],
    "junk labels": [ROW | {"label": f"junk {n}"} for n in range(1000)],
    "a long label": [ROW | {"label": "x" * 50_000}],
    "a label as text": [ROW | {"label": "True"}],
    "text among numbers": [dict.fromkeys(ROW, f"error {n}") | {"label": True} for n in range(300)],
    "pending": [dict.fromkeys(ROW, "pending") | {"label": True}],
}


def take(learner, table):
    rows, rejected = learner.encode(table.drop("label"), table["label"])
    learner.predict_then_learn(rows)
    return rejected


@functools.cache
def outcome(before, burst):
    learner, stored = Learner(), {}
    for table in STREAM[:before], *(to_tables(BURSTS[burst]) if burst else ()), STREAM[before : before + 10_000]:
        take(learner, table)
        stored = {name: part for name, part in (stored | learner.changes()).items() if part is not None}
    model, later = Learner.restore(learner.settings, stored).snapshot(), STREAM[-4000:]
    shares = model.predict_proba(later)[0][np.arange(4000), model.class_indices(later["label"])]
    shape = (sorted(learner.encoder.columns, key=str), sorted(model.classes), learner.engine.layout[:5])
    return shape, -np.log(shares).mean(), sum(map(len, stored.values()))


@pytest.mark.parametrize("before", [0, 3000])
@pytest.mark.parametrize("burst", BURSTS)
def test_a_burst_leaves_no_trace(before, burst):
    (shape, loss, size), (clean_shape, clean_loss, clean_size) = outcome(before, burst), outcome(before, None)
    assert shape == clean_shape and loss < 1.1 * clean_loss and size < 1.1 * clean_size


def test_real_columns_and_classes_are_earned_amid_junk():
    learner = Learner()
    take(learner, STREAM[:500])
    junk = [ROW | {f"users.{n}": 1, "label": f"junk {n}" if n % 2 else True} for n in range(3000)]
    real = [ROW | {"new": 1, "label": "refund"}] * 10
    reasons = {reason for table in to_tables(junk + real) for _, reason in take(learner, table)}
    assert reasons == {UNEARNED} and len(learner.encoder.columns) < 20 and len(learner.classes) < 70
    assert "new" in learner.encoder.by_name and "refund" in learner.classes


def test_a_rare_class_and_the_classes_of_a_sorted_file_stay():
    for labels in [1, *[0] * 30_000], np.arange(30_000) // 300:
        learner = Learner()
        take(learner, pl.DataFrame({"x": 0, "label": [f"class {label}" for label in labels]}))
        assert len(learner.classes) == len(set(labels))


def test_an_old_column_changes_its_kind_when_the_stream_does():
    codes = [str(10_000 + n % 50) for n in range(20_000)] + [f"SW{n % 50}A" for n in range(3000)]
    learner = Learner()
    take(learner, pl.DataFrame({"postcode": codes, "label": True}))
    assert learner.encoder.columns[0].kind == "category"


def test_what_was_learned_survives_the_loss_of_other_columns_and_classes():
    rng, learner = np.random.default_rng(0), Learner()
    colours, x = rng.integers(30, size=9000), rng.random(9000)
    table = pl.DataFrame({"b": [f"c{n}" for n in colours], "c": x, "label": (colours % 2 == 0) ^ (x > 0.9)})
    take(learner, pl.DataFrame({"a": ["u", "v"], "label": ["junk", "more junk"]}))
    rows = learner.encode(table.drop("label"), table["label"])[0]
    indices = learner.predict_then_learn(rows)
    predictions = np.array(rows.classes)[indices]
    last_change = rows.starts[-2]
    assert last_change > 4000 and len(learner.classes) == 2 and learner.encoder.names == ["b", "c"]
    assert (predictions == table["label"].cast(pl.String).to_numpy())[last_change : last_change + 100].mean() > 0.93


def test_features_that_are_only_ever_present_or_absent():
    model = SCVFDT()
    for key in np.random.default_rng(1).integers(50, size=2500).tolist():
        model.learn_one({f"has {key}": 1}, key < 25)
    assert [model.predict_one({f"has {key}": 1}) for key in range(50)] == [key < 25 for key in range(50)]


def test_a_growing_vocabulary_takes_little_room():
    model = SCVFDT()
    for row in range(1500):
        model.learn_one({f"word {row} {n}": 1 for n in range(8)} | {"good" if row % 2 else "bad": 1}, row % 2)
    assert (model.predict_one({"good": 1}), model.predict_one({"bad": 1})) == (1, 0)
    assert len(pickle.dumps(model)) < 1_000_000
