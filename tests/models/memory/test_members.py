"""How the boosted trees follow new rows, and how the members treat slow columns."""

import numpy as np
import pytest

from driftmill.models.memory import boosting, leaves, net, swings
from driftmill.models.memory.examples import Examples
from driftmill.models.serving.blend import BlendScorer
from driftmill.models.serving.members import BOOSTED, Blend, Interval


def examples_of(values, labels, weights=None):
    return Examples(values, labels * 1.0, np.ones(len(labels)) if weights is None else weights, np.arange(len(labels)))


def members(examples, classes):
    none, random = np.zeros(examples.values.shape[1], bool), np.random.default_rng(0)
    trainee = net.train(net.new_net(examples, none, classes, none, random), examples, classes, 2000, random)
    return *boosting.fit_boosted(examples, none, classes, none, 0), trainee.net


def votes(trees, trained, classes, values):
    interval = None if classes else Interval(*np.zeros((3, 1)))
    scorer = BlendScorer(Blend(np.full(classes or 1, 1e-9), np.ones(4), trees, trained, interval=interval))
    said = scorer.votes(scorer.questions(values))[:, :, -1]
    return np.exp(said) if classes else said


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_leaves_follow_a_change_where_it_happened(classes):
    random = np.random.default_rng(0)
    values = random.normal(size=(6000, 1))
    chance = np.where(values[:, 0] < 0, 0.1, np.where(np.arange(6000) < 3000, 0.9, 0.5))
    labels = np.where(
        random.random(6000) < chance, max(classes - 1, 1), random.integers(max(classes - 1, 1), size=6000)
    )
    examples = examples_of(values, labels)
    trees, evidence, trained = members(examples[:3000], classes)
    before = trees.leaves.copy(), evidence.copy()
    followed, _ = leaves.updated(trees, evidence, examples, classes, 3000)
    said = votes(followed, trained, classes, values)[:, BOOSTED]
    assert [said[values[:, 0] < 0].mean(), said[values[:, 0] > 0].mean()] == pytest.approx([0.1, 0.5], abs=0.06)
    assert (trees.leaves == before[0]).all() and (evidence == before[1]).all()


def test_leaves_stay_calibrated_on_a_thinned_class():
    random = np.random.default_rng(0)
    values, labels = random.normal(size=(6000, 1)), random.random(6000) < 0.5
    examples = examples_of(values, labels, np.where(labels, 1.0, 19.0))
    trees, evidence, trained = members(examples[:3000], 2)
    followed, _ = leaves.updated(trees, evidence, examples, 2, 3000)
    assert votes(followed, trained, 2, values)[:, BOOSTED].mean() == pytest.approx(0.05, abs=0.01)


def test_slowness_tells_a_daily_value_from_one_of_each_row():
    random = np.random.default_rng(0)
    daily, own = random.normal(size=8).repeat(1000), random.normal(size=8000)
    values = np.column_stack([daily, own, np.ones(8000), np.full(8000, np.nan), own * 1e300])
    slowness = swings.slowness(examples_of(values, own), np.arange(5))
    assert slowness[:4] == pytest.approx([1, 0, 0, 0], abs=0.03) and np.isfinite(slowness[4])


def test_a_slow_column_gets_shorter_steps_and_later_splits():
    random, none = np.random.default_rng(0), np.zeros(2, bool)
    values = np.column_stack([random.normal(size=20).repeat(1000), random.normal(size=20_000)])
    examples = examples_of(values, values @ [1.5, 1] + random.normal(size=20_000))
    slow, quick = np.diag(net.new_net(examples, none, 0, none, random).whitener)
    assert quick == pytest.approx(1, abs=0.1) and slow == pytest.approx(1 / 21, abs=0.01)
    assert boosting.fit_boosted(examples, none, 0, none, 0)[0].inputs[0, 0] // 2 == 1
