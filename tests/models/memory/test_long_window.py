"""The long window and its checkpoint."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftmill.models import LearnerSettings, StreamLearner
from driftmill.models.memory.long_window import LongWindow

from ..streams import learned, messy_stream


def window_of(rows, columns=2, classes=2):
    window = LongWindow(int(rows * 1.25 * (8 * columns + 24)))
    window.start_over(0, columns, classes)
    return window


def content(window):
    return [array.tobytes() for array in msgspec.structs.astuple(window.examples)]


def rare_stream(rows, share):
    random = np.random.default_rng(0)
    return random.random((rows, 2)), (random.random(rows) < share).astype(np.int32)


def test_balanced_classes_keep_just_the_newest_rows():
    window, (values, labels) = window_of(1000), rare_stream(20_000, 0.3)
    window.add(values, labels, None)
    assert np.array_equal(window.examples.values, values[-1000:]) and (window.examples.weights == 1).all()


def test_a_rare_class_is_kept_longer_and_the_weights_keep_its_share():
    window, (values, labels) = window_of(4000), rare_stream(100_000, 0.01)
    window.add(values, labels, None)
    rows = window.examples
    assert len(rows) == 4000 and rows.labels.sum() == labels[rows.numbers[0] :].sum() > 250
    assert np.average(rows.labels, weights=rows.weights) == pytest.approx(labels[rows.numbers[0] :].mean(), rel=0.03)


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 6000), st.sampled_from(["", "restart", "add", "drop"])), max_size=8))
def test_batches_and_restarts_change_nothing(steps):
    (values, labels), saved, start = rare_stream(48_000, 0.02), {}, 0
    window, control, width = window_of(600), window_of(600), 2
    for size, event in steps:
        rows = slice(start, start := start + size)
        cells = np.resize(values[rows].T, (width, size)).T
        window.add(cells, labels[rows], None)
        for part in np.array_split(np.arange(size), 3):
            control.add(cells[part], labels[rows][part], None)
        if event in ("add", "drop"):
            columns = np.append(np.arange(width), -1) if event == "add" else np.arange(width)[width > 1 :]
            width = len(columns)
            for each in (window, control):
                each.follow(columns, np.arange(2))
        saved = {name: part for name, part in (saved | window.changes()).items() if part}
        if event == "restart":
            window = window_of(600)
            window.restore(saved)
        assert content(window) == content(control)
        assert sum(map(len, saved.values())) < 3 * sum(map(len, content(window))) + 30_000


def test_a_view_outlives_later_rows():
    window, (values, labels) = window_of(500), rare_stream(3000, 0.5)
    window.add(values[:500], labels[:500], None)
    rows = window.examples
    for start in range(500, 3000, 50):
        window.add(values[start : start + 50], labels[start : start + 50], None)
    assert np.array_equal(rows.values, values[:500])


def test_a_class_that_is_dropped_takes_its_rows():
    window = window_of(500, classes=3)
    window.add(np.arange(12.0).reshape(6, 2), np.array([0, 1, 2, 0, 1, 2]), None)
    window.follow(np.array([1, -1]), np.array([2, 0]))
    assert window.examples.labels.tolist() == [1, 0, 1, 0]
    assert np.array_equal(window.examples.values, [[1, np.nan], [5, np.nan], [7, np.nan], [11, np.nan]], equal_nan=True)


def test_a_checkpoint_of_the_tree_alone_fills_the_window():
    tree = learned(*messy_stream(2000, 0))
    learner = StreamLearner.restore(LearnerSettings(), tree.parts())
    rows = learner.fit_request().examples
    assert len(rows) == tree.window and rows.numbers[-1] == 1999
    assert StreamLearner.restore(LearnerSettings(), learner.parts()).parts() == learner.parts()
