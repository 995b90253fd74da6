"""Fits: where they run, what they weigh, and how they meet change."""

import lightgbm
import numpy as np
import polars as pl
import pytest

from driftmill.models import Classifier, LearnerSettings, StreamLearner
from driftmill.models.memory import boosting, net
from driftmill.models.memory.examples import Examples
from driftmill.models.memory.fitted import FitRequest, Fitted
from driftmill.models.memory.fitting import fit
from driftmill.models.serving.blend import BlendScorer
from driftmill.models.serving.members import BOOSTED, Blend, Interval

from ..streams import messy_stream


def fed(learner, frame, labels, fit=False):
    learner.learn(learner.encode(frame, pl.Series(labels))[0], fit)
    return learner


def corners(rows, seed, flipped=False):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(random.random((rows, 3)), ["a", "b", "c"])
    return frame, ((frame["a"] > 0.5) ^ (frame["b"] > 0.3)).to_numpy() ^ (random.random(rows) < 0.05) ^ flipped


def accuracy(model, frame, labels):
    return (model.predict_many(frame).to_numpy() == labels).mean()


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("rows", [3, 200])
def test_our_scorer_runs_the_trees_as_lightgbm_does(monkeypatch, classes, rows):
    random, boosters, make = np.random.default_rng(0), [], lightgbm.Booster
    values = random.normal(size=(1500, 3)).round(2)
    values[::7, 1] = np.nan
    labels = np.isnan(values[:, 1]) + values[:, 0] + values[:, 2] ** 2
    labels = np.searchsorted(np.quantile(labels, [0.6, 0.8, 0.9][: classes - 1]), labels) * 1.0 if classes else labels
    examples, nominal = Examples(values, labels, np.ones(1500), np.arange(1500)), np.zeros(3, bool)
    monkeypatch.setattr(lightgbm, "Booster", lambda *given: boosters.append(make(*given)) or boosters[-1])
    trees, _ = boosting.fit_boosted(examples, nominal, classes, nominal, 0)
    values[1::5, 0] = np.nan  # A column that training never lacked.
    blend = Blend(
        *(np.full(classes or 1, 1e-9), np.ones(4), trees, net.new_net(examples, nominal, classes, nominal, random).net),
        interval=None if classes else Interval(*np.zeros((3, 1))),
    )
    scorer = BlendScorer(blend)
    ours = scorer.votes(scorer.questions(values[:rows]))[:, BOOSTED]
    theirs = boosters[0].predict(values[:rows].astype(np.float32), raw_score=True).reshape(rows, -1)
    theirs = (np.column_stack([np.zeros(rows), theirs]) if classes == 2 else theirs) + trees.base
    if classes:
        ours, theirs = np.exp(ours), np.exp(theirs) / np.exp(theirs).sum(axis=1, keepdims=True)
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_a_fit_gives_the_same_from_bytes_and_later():
    frame, labels = messy_stream(4000, 0)
    learner = fed(StreamLearner(), frame[:2300], labels[:2300], fit=True)
    request = learner.fit_request()
    here, sent = fit(request).to_bytes(), request.to_bytes()
    fed(learner, frame[2300:].drop("b").with_columns(new=pl.col("a")), labels[2300:] * 2)
    assert fit(FitRequest.from_bytes(sent)).to_bytes() == here == fit(request).to_bytes()
    fitted = Fitted.from_bytes(here)
    assert request.model(fitted).rows == 2300 and "new" not in request.model(fitted).columns
    learner.adopt(fitted)
    model = learner.snapshot()
    assert "new" in model.columns and model.predict_proba(frame)[0].sum(axis=1) == pytest.approx(1)
    assert type(model).from_bytes(model.to_bytes()).weights == model.weights


def test_one_fit_after_a_backlog_is_enough():
    learner = fed(StreamLearner(), *corners(8000, 0))
    learner.fit_now()
    frame, labels = corners(4000, 1)
    said = learner.snapshot().predict_proba_many(frame)["True"].to_numpy()
    assert -np.log(np.where(labels, said, 1 - said)).mean() < 0.23  # The noise alone costs 0.199.


def test_a_restart_answers_with_the_published_blend():
    learner = fed(StreamLearner(), *corners(2000, 0), fit=True)
    again = StreamLearner.restore(LearnerSettings(), learner.parts())
    again.resume(learner.snapshot())
    assert again.snapshot().to_bytes() == learner.snapshot().to_bytes()


def test_rows_from_before_a_break_are_left_out():
    learner = fed(StreamLearner(), *corners(9000, 0), fit=True)
    fed(learner, *corners(2000, 1, flipped=True), fit=True)
    assert 8900 < learner.fitted.workings.since < 9100
    assert accuracy(learner.snapshot(), *corners(2000, 2, flipped=True)) > 0.92


def test_they_come_back_if_the_break_was_an_accident():
    learner = fed(StreamLearner(), *corners(9000, 0), fit=True)
    fed(learner, *corners(500, 1, flipped=True), fit=True)
    assert learner.fitted.workings.since > 0
    fed(learner, *corners(3000, 2), fit=True)
    assert learner.fitted.workings.since == 0 and accuracy(learner.snapshot(), *corners(2000, 3)) > 0.93


def test_rare_events_get_calibrated_probabilities_that_hold_still():
    random, model, means = np.random.default_rng(0), Classifier(memory_mb=8), []
    values = random.normal(size=(70_000, 3))
    truth = 1 / (1 + np.exp(6 - 1.5 * values[:, 0]))
    labels = random.random(len(truth)) < truth
    model._learner.learn(
        model._learner.encode(pl.DataFrame(values[:60_000], list("012")), pl.Series(labels[:60_000]))[0], False
    )
    for start in range(60_000, 64_000, 1000):
        model.learn_many(values[start : start + 1000], labels[start : start + 1000])
        means.append(model.predict_proba_many(values[64_000:])[:, model.classes.index(True)].mean())
    assert means == pytest.approx([truth[64_000:].mean()] * 4, rel=0.25) and np.ptp(means) < 0.2 * np.mean(means)
