"""The detector alone and in the learner."""

import doctest
import pickle

import numpy as np
import polars as pl
import pytest
from river import drift

from driftmill.models import SCVFDT, ParallelWindows, drifting_stream
from driftmill.models.drift import detector

from ..streams import learned


def alarms(values, watcher=None):
    watcher, found = watcher or ParallelWindows(), []
    for row, value in enumerate(np.asarray(values).tolist()):
        watcher.update(value)
        found += [row] * watcher.drift_detected
    return found


def test_the_example_in_the_docstring():
    assert doctest.testmod(detector) == (0, 2)


@pytest.mark.parametrize(("before", "after"), [(0.1, 0.3), (0.4, 0.15), (0.01, 0.1)])
def test_one_change_of_rate_gives_one_prompt_alarm(before, after):
    found = alarms(np.random.default_rng(0).random(20_000) < np.repeat([before, after], 10_000))
    assert len(found) == 1 and 10_000 <= found[0] < 10_250


def test_numbers_of_any_scale_are_watched():
    values = 1e6 + 0.01 * np.random.default_rng(0).normal(np.repeat([0, 2, -1], 2000))
    assert [row // 100 for row in alarms(values)] == [20, 40]
    assert [row // 100 for row in alarms(values, ParallelWindows(rises_only=True))] == [20]


def test_a_pickled_detector_goes_on_alike():
    values, watcher = np.random.default_rng(0).random(2000) < np.repeat([0.1, 0.5], 1000), ParallelWindows()
    alarms(values[:1010], watcher)
    copy = pickle.loads(pickle.dumps(watcher))
    assert alarms(values[1010:], copy) == alarms(values[1010:], watcher) != []


def test_label_noise_raises_no_alarm():
    stream = drifting_stream(300_000, noise=0.1)
    learner = learned(stream.drop("label"), stream["label"])
    assert learner.drain_drifts() == [] and learner.window >= learner.settings.max_window


def switching(share_of_new_rule, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.random((len(share_of_new_rule), 6))
    new = rng.random(len(values)) < share_of_new_rule
    labels = (np.where(new, values[:, 3], values[:, 1]) > 0.5) ^ (rng.random(len(values)) < 0.05)
    return pl.from_numpy(values, list("abcdef")), pl.Series(labels)


@pytest.mark.parametrize("seed", range(3))
def test_an_abrupt_drift_is_one_event_that_says_when_and_what(seed):
    (event,) = learned(*switching(np.arange(20_000) >= 10_000, seed)).drain_drifts()
    assert 10_000 < event["row"] < 10_060 and abs(event["onset"] - 10_000) < 50
    assert (event["kind"], event["signal"], sorted(event["attributes"])) == ("abrupt", "errors", ["b", "d"])
    assert event["window"] < 700


@pytest.mark.parametrize("seed", range(3))
def test_a_gradual_drift_is_one_event(seed):
    (event,) = learned(*switching(np.interp(np.arange(30_000), [10_000, 15_000], [0, 1]), seed)).drain_drifts()
    assert event["kind"] == "gradual" and 10_000 < event["row"] < 12_000


def test_a_column_that_jumps_is_reported_although_the_errors_stay():
    frame, labels = switching(np.zeros(20_000))
    learner = learned(frame.with_columns(pl.col("e") + 3 * (pl.int_range(20_000) >= 12_000)), labels)
    (event,) = learner.drain_drifts()
    assert (event["signal"], event["attributes"], learner.window) == ("data", ["e"], 20_000)
    assert abs(event["onset"] - 12_000) < 50


def test_a_detector_of_river_can_take_its_place():
    model = SCVFDT(drift_detector=drift.binary.DDM(warm_start=2000))
    model.learn_many(*switching(np.arange(12_000) >= 10_000))
    assert 10_000 < model.drifts[-1]["row"] < 10_500 and model.window < 2500
    silent = SCVFDT(drift_detector=drift.NoDrift())
    silent.learn_many(*switching(np.arange(12_000) >= 10_000))
    assert silent.drifts == []


def test_the_drift_windows_speed_recovery_and_rechecks_allow_it():
    stream = drifting_stream(36_000, drift_every=30_000)
    accuracy = {}
    for method in ("scvfdt", "cvfdt", "vfdt"):
        predictions = SCVFDT(method, "plain", max_window=5000).predict_then_learn(stream.drop("label"), stream["label"])
        accuracy[method] = (predictions == stream["label"])[30_000:].mean()
    assert accuracy["scvfdt"] > accuracy["cvfdt"] + 0.05 > accuracy["vfdt"] + 0.05


def test_a_tree_that_has_used_all_its_nodes_still_follows_drift():
    values = np.random.default_rng(0).random((46_000, 3))
    waves = np.sin(25 * values[:, 0]) + np.sin(25 * values[:, 1]) > 0
    labels = pl.Series(np.where(np.arange(46_000) < 40_000, waves, values[:, 2] > 0.5))
    frame, options = pl.from_numpy(values), {"leaves": "plain", "max_window": 16_000}
    learner = learned(frame[:40_000], labels[:40_000], **options)
    assert learner.snapshot().to_text().count("\n") > 0.7 * learner.engine.layout.nodes
    rows = learner.encode(frame[40_000:], labels[40_000:])[0]
    assert (learner.predict_then_learn(rows) == np.concatenate([part.labels for part in rows.parts]))[
        1000:
    ].mean() > 0.97
