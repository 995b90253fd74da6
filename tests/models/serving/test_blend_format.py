"""A stored blend, read by us and by the example that follows the specification."""

import base64
import functools
import gzip
import json
import runpy

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftmill.core.errors import DriftmillError
from driftmill.models import Classifier, Model, Regressor

from ...conftest import ROOT

CONSUMER = runpy.run_path(str(ROOT / "examples" / "redis_consumer.py"))


def events(rows, seed):
    random = np.random.default_rng(seed)
    seconds = 1_700_000_000 + np.sort(random.integers(3e6, size=rows))
    frame = pl.DataFrame(
        {
            "amount": random.normal(size=rows),
            "gap": np.where(random.random(rows) < 0.2, np.nan, random.random(rows)),
            "code": random.choice(["007", "1.50", "9E3525", "7", "é x", *(f"c{n}" for n in range(60))], rows),
            "at": pl.from_epoch(pl.Series(seconds)).dt.to_string("%Y-%m-%dT%H:%M:%S+02:00"),
            "note": [
                " ".join(words) for words in random.choice(["Refund", "my", "late", "parcel", "ok", "now"], (rows, 6))
            ],
        }
    ).fill_nan(None)
    signal = frame["amount"] + (frame["code"] < "c3") + frame["gap"].is_null() + frame["note"].str.contains("Refund")
    return frame, signal.to_numpy() + seconds % 86_400 / 86_400


@functools.cache
def stored(kind):
    frame, signal = events(1500, 0)
    model = Regressor() if kind == "numbers" else Classifier(threshold=0.3)
    model.learn_many(frame, {"numbers": signal, "two": signal > 2.5, "many": (2 * signal).astype(int)}[kind])
    if kind == "many":  # A class that the members have not met.
        model.learn_many(frame[:3], [99] * 3)
    return model.snapshot().to_bytes()


@pytest.mark.parametrize("kind", ["two", "many", "numbers"])
def test_a_reader_written_from_the_specification_agrees(kind):
    model, documented, rows = (
        Model.from_bytes(stored(kind)),
        CONSUMER["parse"](stored(kind)),
        events(60, 1)[0].to_dicts(),
    )
    rows[0]["amount"], rows[1]["code"], rows[2]["at"], rows[3]["amount"], rows[4] = None, "new", None, 1e300, {}
    rows[0]["gap"] = None
    scored = model.answer(pl.DataFrame(rows))
    assert model.to_bytes() == stored(kind) and list(scored.lacking) == ["amount", "at", "code", "note"]
    for event, said, predicted in zip(rows, scored.said, model.predict_many(pl.DataFrame(rows)), strict=True):
        assert CONSUMER["answer"](documented, event) == pytest.approx(said, abs=2e-4)
        assert CONSUMER["predict"](documented, event) == pytest.approx(predicted, abs=2e-4)
        assert model.predict_one(event) == pytest.approx(predicted, abs=2e-4)


@settings(max_examples=120, deadline=None)
@given(st.sampled_from(["two", "numbers"]), st.data())
def test_any_edit_of_a_blend_is_refused_or_safe(kind, data):
    document = json.loads(gzip.decompress(stored(kind)))
    parent, key = document, data.draw(st.sampled_from(["blend"] * 6 + ["background", "decision", "task", "classes"]))
    while isinstance(parent[key], dict) and data.draw(st.integers(0, 9)):
        parent, key = parent[key], data.draw(st.sampled_from(list(parent[key])))
    if key == "data" and parent[key]:
        raw = bytearray(base64.b64decode(parent[key]))
        raw[data.draw(st.integers(0, len(raw) - 1))] = data.draw(st.sampled_from([0, 1, 0x7F, 0xFF]))
        parent[key] = base64.b64encode(raw).decode()
    else:
        flat = [int(np.prod(parent[key]))] if key == "shape" else "regression"
        parent[key] = data.draw(st.sampled_from([flat, -1, 70, 1e308, None, "", "int32", "float32", [], [0], {}]))
    try:
        model = Model.from_bytes(gzip.compress(json.dumps(document).encode(), 1))
    except DriftmillError:
        return
    assert np.isfinite(model.answer(events(12, 0)[0].drop("amount")).said).all()
