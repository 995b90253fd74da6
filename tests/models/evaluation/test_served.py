import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from driftmill.models.evaluation.answers import class_answers, number_answers
from driftmill.models.evaluation.recent import RecentAnswers
from driftmill.models.evaluation.served import served_figures


def two_classes(chance, labels, weights=None):
    return class_answers([False, True], np.column_stack([1 - chance, chance]), pl.Series(labels), None, weights)


@given(st.integers(0, 1000))
def test_the_figures_equal_scikit_learns_with_ties_weights_and_classes_in_any_order(seed):
    rng = np.random.default_rng(seed)
    chance, weights = rng.integers(1, 8, 300) / 16, rng.integers(1, 4, 300)
    truth = rng.random(300) < chance
    labels = pl.Series(truth[100:]).cast(pl.String)
    turned = class_answers([True, False], np.column_stack([chance, 1 - chance])[100:], labels, None, weights[100:])
    figures = served_figures([two_classes(chance[:100], truth[:100], weights[:100]), turned])
    measures = {"log_loss": metrics.log_loss, "auc": metrics.roc_auc_score}
    for name, measure in (measures | {"average_precision": metrics.average_precision_score}).items():
        assert figures[name] == pytest.approx(measure(truth, chance, sample_weight=weights), abs=1e-5)
        constant = np.full(300, np.average(truth, weights=weights))
        assert figures["constant"][name] == pytest.approx(measure(truth, constant, sample_weight=weights), abs=1e-5)
    assert figures["accuracy"] == pytest.approx(np.average(~truth, weights=weights))
    assert figures["positive_class"] == "true"


def test_calibration_is_the_gap_between_what_was_said_and_what_happened():
    figures = served_figures([two_classes(np.repeat([0.05, 0.95], 100), np.arange(200) % 4 == 0)])
    assert figures["calibration_error"] == pytest.approx((0.2 + 0.7) / 2)


def test_a_class_that_the_model_does_not_know_is_a_confident_mistake():
    figures = served_figures([class_answers(["a"], np.ones((3, 1)), pl.Series(["a", "b", None]))])
    assert (figures["rows"], figures["accuracy"]) == (2, 0.5)
    assert figures["log_loss"] == pytest.approx(-np.log(1e-4) / 2)


def test_numbers_have_an_error_and_a_coverage():
    figures = served_figures([number_answers(np.array([[1.0, 0, 2]] * 3), pl.Series(["2", "8", "many"]))])
    assert figures == {"rows": 2, "rmse": 5, "mae": 4, "coverage": 0.5, "constant": {"rmse": 3, "mae": 3}}


def recent_after(*spells):
    """Each spell is a number of rows and the share of them that a confident model gets right."""
    rng, recent, saved = np.random.default_rng(0), RecentAnswers(), {}
    for rows, right in spells:
        for _ in range(rows // 700):
            said = rng.random(700) < 0.5
            recent.add(two_classes(np.where(said, 0.94, 0.06), said ^ (rng.random(700) > right)))
            saved = {name: part for name, part in (saved | recent.changes()).items() if part}
    assert RecentAnswers(saved).figures() == recent.figures()
    return recent.figures()


def test_recent_figures_cover_about_ten_thousand_rows_or_those_since_a_break():
    assert 10_000 <= recent_after((21_000, 0.94))["rows"] <= 11_000
    broken = recent_after((14_000, 0.94), (1400, 0.49))
    assert broken["rows"] == pytest.approx(1400, abs=50) and broken["accuracy"] == pytest.approx(0.49, abs=0.04)


def test_a_rare_class_lengthens_the_recent_rows():
    recent = RecentAnswers()
    recent.add(two_classes(np.full(80_000, 0.01), np.arange(80_000) % 100 == 0))
    assert recent.figures()["rows"] == 20_000


def test_junk_labels_and_a_former_task_leave_nothing_behind():
    recent = RecentAnswers()
    recent.add(number_answers(np.ones((5, 3)), pl.Series([1.5] * 5)))
    for batch in range(50):
        recent.add(two_classes(np.full(20, 0.5), [f"junk {batch} {row}" for row in range(20)]))
        recent.changes()
    recent.add(two_classes(np.full(12_000, 0.5), np.arange(12_000) % 2 == 0))
    saved = recent.changes()
    assert (
        recent.figures()["log_loss"] == pytest.approx(np.log(2))
        and max(map(len, filter(None, saved.values()))) < 20_000
    )
