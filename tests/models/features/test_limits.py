"""Names, wild values and limits."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftmill.core.errors import DriftmillError
from driftmill.formats.values.cells import MISSING, as_text, text_of
from driftmill.models import SCVFDT, Learner, LearnerSettings, drifting_stream
from driftmill.models.features.cells import code_of
from driftmill.models.features.codes import codes_of

from ..streams import learned, outcome


def test_predictions_match_names_whatever_their_case_and_spacing():
    stream = drifting_stream(3000).rename({"x0": "unit price"})
    frame, model = stream.drop("label"), SCVFDT()
    model.learn_many(frame, stream["label"])
    frame, snapshot = frame[:50], model.snapshot()
    other = frame.rename(lambda name: f" {name.upper().replace(' ', '_')}")
    for predictor in model, snapshot:
        expected = list(map(predictor.predict_proba_one, frame.to_dicts()))
        assert list(map(predictor.predict_proba_one, other.to_dicts())) == expected
    both = pl.concat([frame[:20], other[20:]], how="diagonal")
    assert (snapshot.predict_proba(both)[0] == snapshot.predict_proba(frame)[0]).all()


def test_classes_keep_their_json_type():
    labels = pl.Series(["7", "7.0", "007", "true", "True", "1.5", "up"])
    assert learned(pl.DataFrame({"x": range(7)}), labels).classes == [7, "007", True, "1.5", "up"]


def test_ids_and_timestamps_do_not_hurt():
    stream = drifting_stream(20_000, drift_every=10_000)
    frame, row = stream.drop("label"), pl.int_range(20_000)
    plain = learned(frame, stream["label"])
    padded = learned(frame.with_columns(id="id" + row.cast(pl.String), time=row * 1000 + 1.7e12), stream["label"])
    assert padded.scores()["accuracy"] > plain.scores()["accuracy"] - 0.01
    assert len(padded.drain_drifts()) == 1
    assert len(padded.snapshot().to_bytes()) < 2 * len(plain.snapshot().to_bytes())


@pytest.mark.parametrize("wild", [np.inf, -np.inf, 1e308, -1e308, 1e140, 1e12, 5e-324])
@pytest.mark.parametrize("row", [0, 700])
def test_a_wild_value_does_not_spoil_its_column(wild, row):
    values = np.random.default_rng(0).normal(size=(6000, 4))
    labels = pl.Series(values.sum(axis=1) > 0)
    values[row, 0] = wild
    model = learned(pl.from_numpy(values), labels).snapshot()
    shares, _ = type(model).from_bytes(model.to_bytes()).predict_proba(pl.from_numpy(values))
    assert np.isfinite(shares).all()
    assert (shares.argmax(axis=1) == model.class_indices(labels)).mean() > 0.95


def test_a_thousand_classes_work_and_one_more_is_refused():
    labels = np.append(np.arange(5000) // 5, 1000)
    frame = pl.DataFrame({"x": labels % 32, "y": labels // 32})
    learner = Learner(LearnerSettings(task="classification"))
    rows, rejected = learner.encode(frame, pl.Series(labels))
    learner.predict_then_learn(rows)
    assert rejected == [(5000, "the label has more than the limit of 1,000 classes")]
    assert len(learner.classes) == 1000 and learner.snapshot().predict_proba(frame[:3])[0].shape == (3, 1000)


@pytest.mark.parametrize(
    ("columns", "options", "limit"), [(40_000, {}, "limit of 10,000"), (5000, {"memory_mb": 8}, "limit of 8 MB")]
)
def test_too_many_columns_are_refused_with_the_limit(columns, options, limit):
    model = SCVFDT(**options)
    with pytest.raises(DriftmillError, match=limit):
        model.learn_many(np.zeros((3, columns)), [0, 1, 0])
    assert outcome(model._learner.tree) == outcome(Learner())


@pytest.mark.parametrize(
    "options",
    [{"trees": 0}, {"method": "c45"}, {"memory_mb": 1}, {"ignore": "id"}, {"nominal": ("a",), "numeric": ("a",)}],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(DriftmillError, match=next(iter(options))):
        LearnerSettings(**options)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([1e-5, 1.5e-7, 0.25, 1e16, 2.5e22]),
        pl.Series([datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5, 6000), datetime(2024, 1, 2, 3, 4, 5, 6)]),
        pl.Series([datetime(2024, 1, 2, 3)]).dt.cast_time_unit("ns").dt.replace_time_zone("Asia/Tokyo"),
        pl.Series([timedelta(hours=1), timedelta(days=2, milliseconds=5)]),
        pl.Series([date(2024, 1, 2)]),
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_cell_is_spelled_as_its_column_is(column):
    assert list(map(text_of, column)) == as_text(column).to_list()


def test_infinities_are_missing_values():
    rng = np.random.default_rng(0)
    values, gaps = rng.random(3000), rng.choice([0, -np.inf, np.inf], 3000)
    frame, labels = pl.DataFrame({"a": values + gaps}), pl.Series((values > 0.5) | (gaps != 0))
    without = pl.DataFrame({"a": np.where(gaps == 0, values, np.nan)})
    model = learned(frame, labels).snapshot()
    assert model.to_bytes() == learned(without, labels).snapshot().to_bytes()
    assert (model.predict_proba(frame)[0] == model.predict_proba(without)[0]).all()
    assert model.path({"a": -np.inf}) == model.path({})


@given(st.lists(st.text(max_size=6) | st.text("01.- a\x1c") | st.sampled_from([None, *MISSING]), min_size=1))
def test_many_codes_at_once_are_those_of_single_cells(cells):
    for column in pl.Series(cells * 101, dtype=pl.String), pl.Series([*range(-100, 100, len(cells)), None] * 50):
        assert np.array_equal(codes_of(column), list(map(code_of, column)), equal_nan=True)
