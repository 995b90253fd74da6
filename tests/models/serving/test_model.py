"""The model format, explanations and stores."""

import gzip
import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftmill.core.errors import DriftmillError
from driftmill.models import Learner, Model, drifting_stream, read_model, write_model
from driftmill.models.serving.registry import KEPT_VERSIONS, FolderModels, publication

from ...conftest import ROOT
from ..streams import learned, messy_stream

SAMPLE = Path(__file__).with_name("samples") / "model-1.model"
CONSUMER = runpy.run_path(str(ROOT / "examples" / "redis_consumer.py"))


@pytest.mark.parametrize("options", [{}, {"trees": 4}, {"leaves": "plain"}])
@pytest.mark.parametrize("classes", [3, 12])
def test_the_learner_its_stored_model_and_the_documented_arithmetic_agree(options, classes):
    frame, labels = messy_stream(3000, 0, classes)
    learner, fresh = learned(frame, labels, **options), messy_stream(200, 1)[0]
    data = learner.snapshot().to_bytes()
    model, documented = Model.from_bytes(data), CONSUMER["parse"](data)
    shares, rejected = model.predict_proba(fresh)
    assert not rejected and model.to_bytes() == data
    live = learner.engine.probabilities(learner.encoder.read(fresh)[0], len(learner.classes))
    assert shares == pytest.approx(live, abs=1e-5)
    for event, expected in zip(fresh.to_dicts(), shares, strict=True):
        assert CONSUMER["answer"](documented, event) == pytest.approx(expected, abs=1e-4)
        assert list(model.predict_proba_one(event).values()) == pytest.approx(expected)


def test_a_snapshot_never_changes():
    frame, labels = messy_stream(2000, 0)
    learner = learned(frame[:1000], labels[:1000])
    model = learner.snapshot()
    before = model.to_bytes(), model.predict_proba(frame)[0].tolist()
    learned(frame[1000:], labels[1000:], learner)
    assert (model.to_bytes(), model.predict_proba(frame)[0].tolist()) == before
    assert pickle.loads(pickle.dumps(model)).to_bytes() == before[0]


def test_text_in_a_numeric_column_and_absent_columns_are_missing():
    model = learned(*messy_stream(500, 0)).snapshot()
    shares, rejected = model.predict_proba(pl.DataFrame({"a": ["0.5", "tall"], "other": [1, 2]}))
    assert shares.sum(axis=1) == pytest.approx([1, 1]) and not rejected
    assert shares[1] == pytest.approx(list(model.predict_proba_one({}).values()))
    assert model.predict_proba(pl.DataFrame({"a": []}))[0].shape == (0, 3)


def test_a_model_of_no_rows_predicts_nothing():
    model = Model.from_bytes(Learner().snapshot().to_bytes())
    assert model.predict_one({"a": 1}) is None and model.to_text() == "all rows: no rows yet"


def test_a_model_of_the_first_release_still_opens():
    model = read_model(SAMPLE)
    assert model.classes == [1, 0]
    events, documented = [{"a": a, "colour": "shade 3"} for a in (0.1, 0.9)], CONSUMER["parse"](SAMPLE.read_bytes())
    assert list(map(model.predict_one, events)) == [CONSUMER["predict"](documented, each) for each in events] == [0, 1]


@given(st.data())
def test_cut_off_and_altered_bytes_are_refused(data):
    good = SAMPLE.read_bytes()
    at = data.draw(st.integers(10, len(good) - 1))
    for bad in (good[:at], good[:at] + bytes([good[at] ^ 0x10]) + good[at + 1 :], data.draw(st.binary())):
        with pytest.raises(DriftmillError, match=r"corrupt|not a driftmill model"):
            Model.from_bytes(bad)


@settings(max_examples=400)
@given(st.data())
def test_any_edit_of_the_document_is_refused_or_safe(data):
    document = parent = json.loads(gzip.decompress(SAMPLE.read_bytes()))
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not (isinstance(parent[key], dict | list) and parent[key] and data.draw(st.integers(0, 5))):
            break
        parent = parent[key]
    parent[key] = data.draw(
        st.sampled_from([0, 1, 2, 5, -1, 70_000, 10**30, 1e308, None, True, "", "AAAA", [], [9], {}])
    )
    try:
        model = Model.from_bytes(gzip.compress(json.dumps(document).encode()))
    except DriftmillError:
        return
    assert np.isfinite(model.predict_proba(messy_stream(20, 0)[0])[0]).all()
    assert model.to_text() and model.importance()


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(DriftmillError, match="upgrade"):
        Model.from_bytes(gzip.compress(b'{"format": "driftmill-model", "version": 3}'))


def test_explanations_show_the_rule():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"age": rng.integers(100, size=4000), "town": rng.choice(['"A"', "B", "C"], 4000)})
    frame = frame.with_columns(noise=rng.random(4000))
    model = learned(frame, (frame["age"] >= 30) & (frame["town"] == '"A"')).snapshot()
    *tests, verdict = model.path({"age": 50, "town": '"A"'})
    assert (
        'town = "A"' in tests and any(test.startswith("age > 2") for test in tests) and verdict.startswith("True (100%")
    )
    assert "age is missing" in model.path({"town": '"A"'})
    assert list(model.importance())[-1] == "noise" and sum(model.importance().values()) == pytest.approx(1)
    assert '  town = "A"' in model.to_text() and r'[label="town = \"A\""]' in model.to_graphviz()
    top = model.outline(1)
    assert top["rows"] == sum(child["rows"] for child in top["children"]) == 4000
    assert [child["children"] for child in top["children"]] == [[], []]


def test_a_folder_keeps_recent_versions(tmp_path):
    learner = Learner()
    for batch in drifting_stream(120).iter_slices(10):
        write_model(learned(batch.drop("label"), batch["label"], learner).snapshot(), tmp_path)
    assert FolderModels(tmp_path).versions() == list(range(3, 3 + KEPT_VERSIONS))
    assert (read_model(tmp_path).rows, FolderModels(tmp_path).load(3).rows) == (120, 30)


def test_publishing_drops_old_versions_but_not_the_pinned_one():
    changes = publication(13, b"model", {}, dict.fromkeys(range(1, 13), 0), pinned=2)
    assert [field for field, value in changes.items() if value is None] == [
        "model:1",
        "figures:1",
        "model:3",
        "figures:3",
    ]
