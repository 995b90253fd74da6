"""The scoring kernels against the plain NumPy that fits their weights, and that against finite differences."""

import math

import numpy as np
import pytest

from benchmarks import records
from benchmarks.dedupe_fit import descent, examples
from driftmill.batch.dedup.blocking.candidates import TokenIndex
from driftmill.batch.dedup.fields import normalise, tokens
from driftmill.batch.dedup.matcher import Matcher, plan_for
from driftmill.batch.dedup.options import Options
from driftmill.batch.dedup.scoring.network import fitted_networks
from driftmill.batch.dedup.scoring.odds import SURE_BITS, compare_pairs

TABLE = records.people(60, household=3, seed=2)


def fitted(table):
    matcher = Matcher(plan_for(table, Options()), Options())
    matcher.add_table(table, table.height)
    pairs = TokenIndex(matcher.records).new_pairs()
    return matcher, pairs, matcher.fit(pairs)


def plain_odds(pool, networks):
    pairs = np.arange(pool.sizes[0])
    return pool.odds(networks, np.zeros(1, int), pairs, np.zeros_like(pairs))


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(examples, "_MOST_PAIRS", 10**6)
    monkeypatch.setattr(examples, "_MOST_FIELDS", 10**7)
    return descent.Pool([examples.examples("people", TABLE, {})])


def test_the_kernels_give_the_odds_that_were_fitted(pool):
    matcher, pairs, scores = fitted(TABLE.drop("entity"))
    own = compare_pairs(matcher.judge(), pairs)["bits"]
    expected = plain_odds(pool, fitted_networks())[0] / math.log(2)
    assert len(expected) > 50 and scores[np.abs(own) < SURE_BITS] == pytest.approx(expected, abs=0.1)


def test_the_slopes_are_those_of_the_odds(pool):
    networks = [network._make(weight.astype(np.float64) for weight in network) for network in fitted_networks()]
    odds, _, backward = plain_odds(pool, networks)
    random, step = np.random.default_rng(0), 1e-7
    for network, slopes in zip(networks, backward(np.ones_like(odds), np.zeros_like(odds)), strict=True):
        for weight, slope in zip(network, slopes, strict=True):
            nudge = step * random.standard_normal(weight.shape)
            weight += nudge
            assert (plain_odds(pool, networks)[0] - odds).sum() == pytest.approx((slope * nudge).sum(), rel=0.01)
            weight -= nudge


def test_a_score_does_not_depend_on_the_order_of_the_rows_or_on_other_questions():
    matcher, pairs, scores = fitted(TABLE.drop("entity"))
    assert np.array_equal(matcher.score(pairs[:, ::-1].copy()), scores)
    assert np.array_equal(matcher.score(pairs[::3]), scores[::3])


def test_no_short_form_is_lost_to_another():
    assert np.count_nonzero(tokens._short_forms()[:, 0]) == len(normalise.SHORT_FORMS)
