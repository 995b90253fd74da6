import pickle

import pytest
from sklearn.metrics import average_precision_score

from driftmill.core.errors import DriftmillError
from driftmill.models import Classifier, Model, Regressor, payment_stream

OPTIONS = {"time": "paid_at", "keys": ["card", "shop"], "ignore": ["id"]}


def payments(rows):
    stream = payment_stream(rows, 3)
    return stream.drop("fraud", "known_at"), stream["fraud"]


def test_rows_and_frames_give_one_model_which_carries_its_history():
    (X, y), by_frame, by_row = payments(1501), Classifier(**OPTIONS), Classifier(**OPTIONS)
    by_frame.learn_many(X[:1500], y[:1500])
    for event, label in zip(X[:1500].to_dicts(), y, strict=False):
        by_row.learn_one(event, label)
    event, model = X.row(1500, named=True), Model.from_bytes(by_frame.snapshot().to_bytes())
    expected = by_frame.predict_proba_many(X[1500:])["True"].item()
    for each in (by_row, model, pickle.loads(pickle.dumps(by_frame))):
        assert each.predict_proba_one(event)[True] == pytest.approx(expected, rel=1e-4)
    assert "card" not in model.columns and model.lacking(event) == []
    assert "amount over this card's 2-day mean" in model.explain_one(event)


def test_observed_events_wait_for_their_labels():
    (X, y), model = payments(12_000), Classifier(**OPTIONS)
    X, y, waiting, said = X.to_pandas(), y.to_pandas(), [], []
    for start in range(0, 12_000, 1000):
        waiting.append(model.observe_many(X[start : start + 1000]))
        if start >= 8000:
            said += list(model.predict_proba_many(waiting[-1])[True])
        if len(waiting) > 1:
            rows = waiting.pop(0)
            model.learn_many(rows, y[rows.index])
    assert average_precision_score(y[8000:], said) > 0.5 > 10 * y.mean()
    assert model.snapshot().history.events == 12_000


def test_one_observed_event_is_counted_once_and_a_refused_batch_not_at_all():
    (X, _), model = payments(300), Regressor(**OPTIONS)
    y = X["amount"] * 2
    with pytest.raises(DriftmillError, match="row 299"):
        model.learn_many(X, y.clone().scatter(299, None))
    for event, label in zip(X.to_dicts(), y, strict=True):
        model.learn_one(model.observe_one(event), label)
    history = model.snapshot().history
    assert history.events == 300
    assert history.read_row({"card": X["card"][-1]})["this card's 16-day count of labels"] > 0.99
