"""River's conventions, batch methods and accuracy."""

import doctest
import pickle
import runpy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks
from sklearn import metrics

from benchmarks.learner_streams import generate
from driftmill.core.errors import DriftmillError
from driftmill.models import SCVFDT, Forest, drifting_stream, estimators

from ..conftest import ROOT
from .streams import messy_stream

REAL = ("elec2", "weather", "airlines_2007", "covtype_20k", "gas_sensor", "spam_500", "outdoor")
# The best that MOA's adaptive tree, and any forest of MOA or River, reach on each.
ADAPTIVE_TREE = (0.833, 0.735, 0.594, 0.659, 0.689, 0.910, 0.573)
BEST_FOREST = (0.893, 0.789, 0.611, 0.832, 0.955, 0.943, 0.790)


def accuracy(model, frame, labels):
    model.learn_many(frame, labels)
    return model.scores()["accuracy"]


def public(data, name):
    frame = pl.read_csv(data / "streams" / f"{name}.csv.gz", infer_schema_length=None)
    return frame.drop("label"), frame["label"]


@pytest.mark.parametrize("model", [SCVFDT(), Forest(3)], ids=str)
def test_rivers_checks(model):
    checks.check_estimator(model)


def test_the_examples(capsys):
    assert doctest.testmod(estimators) == (0, 5)
    runpy.run_path(str(ROOT / "examples" / "river_pipeline.py"))
    assert float(capsys.readouterr().out.split()[1].rstrip("%")) > 87


def test_numpy_pandas_and_polars_give_the_same_and_answer_in_kind():
    stream = drifting_stream(1500)
    frame, labels = stream.drop("label"), stream["label"]
    expected = SCVFDT().predict_then_learn(frame, labels).to_list()
    index = range(7, 1507)
    by_pandas = SCVFDT().predict_then_learn(frame.to_pandas().set_axis(index), pd.Series(labels.to_list(), index))
    model = SCVFDT()
    assert model.predict_then_learn(frame.to_numpy(), labels.to_numpy()).tolist() == expected
    assert by_pandas.tolist()[1:] == expected[1:] and list(by_pandas.index) == list(index)
    shares = model.predict_proba_many(frame.to_numpy())
    assert shares[0] == pytest.approx(list(model.predict_proba_one(dict(enumerate(frame.row(0)))).values()))
    assert (np.array(model.classes)[shares.argmax(axis=1)] == model.predict_many(frame.to_numpy())).all()


def test_pandas_columns_of_any_type_and_labels_as_given():
    table = pd.DataFrame(
        {"mixed": ["a", 1, None], "count": pd.array([1, None, 2], "Int64"), 3: pd.Categorical(list("xyx"))}
    )
    model = SCVFDT()
    model.learn_many(table, ["1", 2.5, "1"])
    assert model.classes == ["1", 2.5] and model.predict_one({"mixed": 1, "count": pd.NA, 3: "y"}) in model.classes


def test_a_bad_row_spoils_no_state():
    frame, labels = messy_stream(600, 0)
    model = SCVFDT()
    model.learn_many(frame[:100], labels[:100])
    before = pickle.dumps(model)
    with pytest.raises(DriftmillError, match=r"row 499 .* label is missing"):
        model.learn_many(frame[100:], labels[100:].scatter(499, None))
    with pytest.raises(DriftmillError, match="weight"):
        model.learn_one({"a": 0.5, "new": 1}, "new", w=-1)
    assert pickle.dumps(model) == before


def test_a_pickled_model_goes_on_alike():
    frame, labels = messy_stream(2000, 0)
    model = Forest(3)
    model.learn_many(frame[:777], labels[:777])
    copy = pickle.loads(pickle.dumps(model))
    assert copy.predict_then_learn(frame[777:], labels[777:]).equals(
        model.predict_then_learn(frame[777:], labels[777:])
    )


def test_scores_are_those_of_scikit_learn():
    frame, labels = messy_stream(2000, 0, classes=5)
    model = SCVFDT()
    predicted, scores = model.predict_then_learn(frame, labels).fill_null(-1), model.scores()
    assert scores["accuracy"] == metrics.accuracy_score(labels, predicted)
    assert scores["kappa"] == pytest.approx(metrics.cohen_kappa_score(labels, predicted))
    assert scores["macro_f1"] == pytest.approx(
        metrics.f1_score(labels, predicted, labels=model.classes, average="macro")
    )
    assert scores["confusion"] == metrics.confusion_matrix(labels, predicted, labels=model.classes).tolist()
    assert scores["previous_label_accuracy"] == (labels == labels.shift()).sum() / 2000
    assert scores["majority_accuracy"] == pytest.approx(np.bincount(labels).max() / 2000, abs=0.05)


@pytest.mark.parametrize(("make", "peers", "mean"), [(SCVFDT, ADAPTIVE_TREE, 0.83), (Forest, BEST_FOREST, 0.85)])
def test_accuracy_on_real_streams(data, make, peers, mean):
    ours = [accuracy(make(), *public(data, name)) for name in REAL]
    assert np.mean(ours) >= mean and (np.array(ours) >= peers).all(), ours


@pytest.mark.parametrize(
    ("name", "floor"), [("hyperplane_10k", 0.88), ("sea_abrupt_100k", 0.88), ("agrawal_abrupt_100k", 0.91)]
)
def test_accuracy_on_the_usual_synthetic_streams(data, name, floor):
    assert accuracy(SCVFDT(), *public(data, name)) >= floor


@pytest.mark.parametrize(
    ("name", "floor"), [("circles", 0.91), ("checkerboard", 0.85), ("moving_blobs", 0.75), ("many_categories", 0.73)]
)
def test_accuracy_on_generated_streams(name, floor):
    assert accuracy(SCVFDT(), *generate(name)) >= floor


def test_shuffled_labels_score_chance(data):
    frame, labels = public(data, "elec2")
    model = SCVFDT()
    model.learn_many(frame, labels.shuffle(seed=0))
    assert abs(model.scores()["kappa"]) < 0.015


def test_a_table_with_none_of_the_learned_columns_is_refused():
    stream, model = drifting_stream(300), SCVFDT()
    model.learn_many(stream.drop("label"), stream["label"])
    with pytest.raises(DriftmillError, match="none of the columns"):
        model.predict_many(stream.drop("label").to_numpy())


@pytest.mark.parametrize(
    "spell",
    [
        lambda k: pd.to_datetime(np.where(k, k, np.nan), unit="D"),
        lambda k: pd.to_timedelta(k, unit="h"),
        lambda k: [[each, 2] for each in k.tolist()],
        lambda k: [{"inner": {"k": each}} for each in k.tolist()],
        lambda k: pd.cut(k, 3),
        lambda k: pd.to_datetime(k, unit="D").to_period("D"),
    ],
    ids=["times", "durations", "lists", "objects", "intervals", "periods"],
)
def test_any_kind_of_cell_means_the_same_in_a_frame_and_in_a_dict(spell):
    labels = np.random.default_rng(0).integers(3, size=1200)
    frame, batch, single = pd.DataFrame({"c": spell(labels)}), SCVFDT(), SCVFDT()
    batch.learn_many(frame, labels)
    events = frame.to_dict("records")
    for event, label in zip(events, labels.tolist(), strict=True):
        single.learn_one(event, label)
    assert single.snapshot().to_bytes() == batch.snapshot().to_bytes()
    for model in (batch, batch.snapshot()):
        assert [model.predict_one(event) for event in events[:20]] == labels[:20].tolist()
        assert model.predict_many(frame[:20].rename(columns=str.upper)).tolist() == labels[:20].tolist()


def test_tables_keep_their_names_and_an_array_cannot_add_to_them():
    stream, model = drifting_stream(300), SCVFDT(max_window=np.int64(1000))
    frame = stream.drop("label")
    model.learn_many(frame.to_arrow(), stream["label"])
    assert model.snapshot().columns == frame.columns
    with pytest.raises(DriftmillError, match="none of the columns"):
        model.learn_many(frame.to_numpy(), stream["label"])
    with pytest.raises(DriftmillError, match="several columns named 'x0'"):
        model.learn_many(frame.to_pandas()[["x0", "x0"]], stream["label"])
    with pytest.raises(DriftmillError, match="one label for each row"):
        model.learn_many(frame, stream.to_pandas()[["label"]])


def test_settings_name_columns_in_any_letter_case():
    frame = pl.DataFrame({"user_id": [1, 2], "zip": [10, 20], "level": ["off", "3"]})
    options = {"ignore": ["User ID"], "nominal": ["ZIP"], "numeric": ["Level"]}
    batch, single = SCVFDT(**options), SCVFDT(**options)
    batch.learn_many(frame, ["a", "b"])
    for event, label in zip(frame.to_dicts(), "ab", strict=True):
        single.learn_one(event, label)
    for model in (batch.snapshot(), single.snapshot()):
        assert (sorted(model.columns), model.numeric) == (["level", "zip"], ["level"])
        assert model.predict_one({"level": "off"}) in "ab"


def test_a_cut_between_times_is_shown_in_full():
    model, seconds = SCVFDT(), 1_700_000_000 + np.random.default_rng(0).permutation(2000)
    model.learn_many(pl.DataFrame({"time": seconds}), seconds > 1_700_001_000)
    assert "time <= 170000" in model.snapshot().to_text()
