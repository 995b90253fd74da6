"""`Classifier` and `Regressor` as a user meets them."""

import doctest
import functools
import pickle
import sys
import threading

import numpy as np
import polars as pl
import pytest
from river import checks
from sklearn.datasets import load_iris

from benchmarks.learner_served import load, served_loss
from driftmill.core.errors import DriftmillError
from driftmill.models import SCVFDT, Classifier, Model, Regressor, blends

from .streams import messy_stream

each_classifier = pytest.mark.parametrize("make", [SCVFDT, Classifier])


def risks(rows, seed):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame({"amount": random.normal(size=rows), "age": random.normal(size=rows)})
    frame = frame.with_columns(town=random.choice(["Oslo", "Rome"], rows))
    return frame, random.random(rows) < 1 / (1 + np.exp(3 - 3 * frame["amount"].to_numpy()))


def prices(rows, seed):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame({"area": random.uniform(20, 200, rows), "town": random.choice(["Oslo", "Rome"], rows)})
    mean = frame["area"].to_numpy() * np.where(frame["town"] == "Oslo", 7, 4)
    return frame.with_columns(noise=random.random(rows)), mean * random.normal(1, 0.1, rows)


def trained(model, frame, labels):
    model.learn_many(frame, labels)
    return model


@pytest.mark.parametrize("model", [Classifier(), Regressor()], ids=str)
def test_rivers_checks(monkeypatch, model):
    monkeypatch.setattr("driftmill.models.learner._EARLY_FITS", [1, 30, 1000])  # The checks learn dozens of streams.
    checks.check_estimator(model)


def test_the_examples():
    failed, tried = doctest.testmod(blends)
    assert tried and not failed


@pytest.mark.parametrize(("name", "most"), [("weather", 0.43), ("mammography", 0.049), ("bikes", 81)])
def test_served_loss_on_real_streams(data, name, most):
    assert served_loss(*load(name))[0] < most


def test_rows_batches_a_pickle_and_a_snapshot_all_agree():
    frame, labels = messy_stream(2100, 0)
    batch, single = trained(Classifier(), frame, labels), trained(Classifier(), frame[:1300], labels[:1300])
    single = pickle.loads(pickle.dumps(single))
    for event, label in zip(frame[1300:].to_dicts(), labels[1300:], strict=True):
        single.predict_one(event)
        single.learn_one(event, label)
    assert single.snapshot().to_bytes() == batch.snapshot().to_bytes()
    fresh = messy_stream(100, 1)[0]
    expected = batch.snapshot().predict_proba_many(fresh).to_numpy()
    assert batch.predict_proba_many(fresh).to_numpy() == pytest.approx(expected, abs=1e-5)
    one_by_one = [list(single.predict_proba_one(event).values()) for event in fresh.to_dicts()]
    assert np.array(one_by_one) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("copies", [1, 20])
def test_a_table_sorted_by_class_teaches_every_class(copies):
    values, labels = (array.repeat(copies, axis=0) for array in load_iris(return_X_y=True))
    assert (trained(Classifier(), values, labels).predict_many(values) == labels).mean() > 0.94


def test_weights_move_the_probabilities():
    labels = np.resize(["rare", "common", "common"], 900)
    model = Classifier()
    model.learn_many(np.ones((900, 1)), labels, np.where(labels == "rare", 8, 1))
    assert model.predict_proba_one({0: 1.0})["rare"] == pytest.approx(0.8, abs=0.03)


def test_rows_without_weight_teach_nothing():
    model = Regressor()
    model.learn_many(np.ones((300, 1)), np.resize([5.5, 1000.0], 300), np.resize([1, 0], 300))
    assert model.predict_one({0: 1.0}) == pytest.approx(5.5, abs=0.1)


def test_features_that_are_only_present_or_absent():
    model = Classifier()
    for key in np.random.default_rng(0).integers(30, size=1500).tolist():
        model.learn_one({f"tag {key}": 1}, key % 2)
    assert [model.predict_one({f"tag {key}": 1}) for key in range(30)] == [0, 1] * 15
    assert model.predict_proba_one({"unheard of": 1})[0] == pytest.approx(0.5, abs=0.1)
    assert model.snapshot().knows({})


@each_classifier
def test_threads_may_share_an_estimator(make, request):
    model = make()

    def work(seed):
        for x in np.random.default_rng(seed).random(700).tolist():
            model.predict_one({"x": x})
            model.learn_one({"x": x}, x > 0.5)

    request.addfinalizer(functools.partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-5)
    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert model.scores()["rows"] == 2100 and model.predict_one({"x": 0.9}) is True


@pytest.mark.parametrize(("target", "goal"), [("target_precision", 0.85), ("target_recall", 0.9)])
def test_a_threshold_meets_its_target_on_new_rows(target, goal):
    model = Model.from_bytes(trained(Classifier(**{target: goal}), *risks(7000, 0)).snapshot().to_bytes())
    frame, truth = risks(20_000, 1)
    flagged = model.predict_many(frame).to_numpy()
    reached = truth[flagged].mean() if target == "target_precision" else flagged[truth].mean()
    assert reached == pytest.approx(goal, abs=0.04) and model.positive is True
    assert [model.predict_one(event) for event in frame[:200].to_dicts()] == flagged[:200].tolist()


@pytest.mark.parametrize("serve", ["blend", "tree"])
def test_a_given_threshold(serve):
    model, (frame, _) = trained(Classifier(threshold=0.1, serve=serve), *risks(1000, 0)), risks(300, 1)
    expected = (model.predict_proba_many(frame)["True"] >= 0.1).to_list()
    assert model.predict_many(frame).to_list() == [model.predict_one(event) for event in frame.to_dicts()] == expected


def test_settings_that_cannot_hold_are_refused():
    for options in (
        {"threshold": 0.2, "target_recall": 0.9},
        {"threshold": 2},
        {"target_recall": 0.9, "serve": "tree"},
    ):
        with pytest.raises(DriftmillError, match="threshold"):
            Classifier(**options)
    with pytest.raises(DriftmillError, match="delay"):
        Regressor(delay="7d")


@each_classifier
def test_an_event_without_its_main_column_gets_the_class_shares(make):
    frame, labels = risks(3000, 0)
    estimator, renamed = trained(make(), frame, labels), {"sum": 3.0, "age": 0.1, "town": "Oslo"}
    model = estimator.snapshot()
    for answerer in (estimator, model):
        for event in (renamed, {}, {"payload": {"amount": 3.0}}):
            assert answerer.predict_proba_one(event)[True] == pytest.approx(labels.mean(), abs=0.05)
        assert answerer.predict_proba_one({"amount": 3.0, "town": "Oslo"})[True] > 0.9
    assert model.lacking(renamed) == ["amount"] and model.knows(renamed) and not model.knows({})
    scored = model.answer(pl.DataFrame([renamed, frame.row(0, named=True), {"sum": 1.0}]))
    assert scored.lacking_lists().to_list() == [["amount"], None, ["age", "amount", "town"]]
    assert scored.unknown.tolist() == [False, False, True]


def test_a_gap_that_training_knew_is_information():
    frame, labels = risks(2000, 0)
    frame = frame.with_columns(age=pl.when(~pl.Series(labels)).then("age"))
    model, event = trained(Classifier(), frame, labels).snapshot(), {"amount": 0.0, "town": "Oslo"}
    assert model.predict_proba_one(event)[True] > 0.9 and not model.lacking(event)


def test_contributions_add_up_and_find_the_cause():
    model = trained(Regressor(), *prices(2000, 0)).snapshot()
    frame = prices(50, 1)[0].with_columns(area=pl.col("area").shift())
    rest = model.predict_many(frame) - model.contributions(frame).sum_horizontal()
    assert np.ptp(rest.to_numpy()) < 0.01 and rest[0] == pytest.approx(605, rel=0.1)  # The mean price.
    why = model.explain_one({"area": 190, "town": "Rome", "noise": 0.5})
    assert list(why) == list(model.importance()) == ["area", "town", "noise"]
    assert why["area"] > 300 and why["town"] < -150 and abs(why["noise"]) < 20
    assert next(iter(trained(Classifier(), *risks(1000, 0)).explain_one({"amount": 3, "age": 2}))) == "amount"


def test_intervals_cover_four_in_five_and_widen_with_the_number():
    model, (frame, truth) = trained(Regressor(), *prices(5000, 0)), prices(5000, 1)
    low, high = model.predict_interval_many(frame).to_numpy().T
    for part in (truth < np.inf, low < 300, low > 900):
        assert 0.74 < ((low <= truth) & (truth <= high))[part].mean() < 0.88
    assert np.ptp(model.predict_interval_one({"town": "Oslo", "noise": 0.5})) > 3 * np.median(high - low)


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-9)])
def test_numbers_of_any_size_and_one_absurd_label(offset, scale):
    (frame, labels), (fresh, truth) = prices(2000, 0), prices(500, 1)
    labels[1500] = 1e12
    predicted = trained(Regressor(), frame, offset + labels * scale).predict_many(fresh).to_numpy()
    assert np.sqrt(np.mean(((predicted - offset) / scale - truth) ** 2)) < 120  # The noise alone is 70.


def test_a_regressor_reports_drift():
    frame, labels = prices(6000, 0)
    model = trained(Regressor(), frame, np.where(np.arange(6000) < 4000, labels, 1500 - labels))
    assert [round(drift["onset"], -2) for drift in model.drifts] == [4000]
