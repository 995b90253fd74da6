"""The kernels against slow, obvious twins."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy

from driftmill.models import Learner, LearnerSettings
from driftmill.models.tree.kernels.arrays import BINS, NOWHERE
from driftmill.models.tree.kernels.histograms import COLUMN, GAIN, SECOND_GAIN

from ..streams import in_stages, messy_stream


def rows_by_node(nodes, values, at, rows):
    yield at, rows
    node = nodes[at]
    if node["alternate"]:
        yield from rows_by_node(nodes, values, node["alternate"], rows)
    if node["left"]:
        cells = values[rows, node["column"]]
        left = (node["low"] <= cells) & (cells <= node["high"])
        yield from rows_by_node(nodes, values, node["left"], rows[left])
        yield from rows_by_node(nodes, values, node["left"] + 1, rows[~left])


def bins_of(cells, edges, nominal):
    found = np.searchsorted(edges[:-1], cells)
    return np.where(nominal & (edges[found] != cells), BINS - 1, found)


def best_gain(histogram, nominal):
    totals = histogram.sum(axis=0)
    lefts = (histogram if nominal else histogram.cumsum(axis=0))[:-1]
    lefts = lefts[(lefts.sum(axis=1) > 0) & (lefts.sum(axis=1) < totals.sum())]
    remaining = sum(side.sum(axis=1) * entropy(side, axis=1) for side in (lefts, totals - lefts))
    return max(totals.sum() * entropy(totals) - remaining, default=0)


def check_against_recount(learner, message, reply, values, labels, seen):
    window = learner.engine.state.window
    rows = np.arange(window.first, window.rows)
    for tree, kept, asked, answers in zip(
        learner.engine.trees,
        [counts.histograms for counts in learner.shard.counts],
        message.trees,
        reply.answers,
        strict=True,
    ):
        counted = rows[tree.leaves[0, rows & window.mask] != NOWHERE] if tree.number else rows
        for at, reaching in rows_by_node(tree.nodes, values, 0, counted):
            classes = np.bincount(labels[reaching], minlength=message.classes)
            assert (tree.counts[at].ravel()[: len(classes)] == classes).all()
            assert tree.nodes[at]["rows"] == len(reaching)
            if tree.nodes[at]["left"] and at not in asked.queries:
                continue
            recount = np.zeros_like(kept[at])
            for attribute, column in enumerate(tree.columns):
                bins = bins_of(values[reaching, column], window.edges[column], window.nominal[column])
                np.add.at(recount[attribute], (labels[reaching], bins), 1)
            assert (kept[at] == recount).all()
            seen.add(
                ("alternate" if tree.nodes[at]["layer"] else "main", "inner" if tree.nodes[at]["left"] else "leaf")
            )
            if at in asked.queries[:2]:
                gains = list(map(best_gain, recount.swapaxes(1, 2), window.nominal[tree.columns]))
                rounding = 3e-7 * len(reaching) * np.log(len(classes) + 1)  # Gains are summed in single precision.
                answer = answers[list(asked.queries).index(at)]
                assert [answer[SECOND_GAIN], answer[GAIN]] == pytest.approx(sorted(gains)[-2:], abs=rounding)
                if answer[GAIN] > 0:
                    assert gains[list(tree.columns).index(answer[COLUMN])] == pytest.approx(answer[GAIN], abs=rounding)


def recount_at_every_block(seed, classes, **options):
    frame, labels = messy_stream(3000, seed, classes)
    learner, seen = Learner(LearnerSettings(**options)), set()
    parts = Learner().encode(frame, labels)[0].parts
    values = np.vstack(
        [np.pad(part.values, ((0, 0), (0, 16 - part.values.shape[1])), constant_values=np.nan) for part in parts]
    )
    classes = np.concatenate([part.labels for part in parts])

    def gains(request):
        reply = learner.shard.gains(request.whole())
        check_against_recount(learner, request.whole(), reply, values, classes, seen)
        return reply

    in_stages(learner, frame, labels, gains)
    return learner, seen


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    classes=st.sampled_from([3, 12]),
    trees=st.sampled_from([1, 2]),
    max_window=st.integers(200, 2000),
    method=st.sampled_from(["scvfdt", "cvfdt", "vfdt"]),
)
def test_adding_and_forgetting_equal_a_recount_of_the_window(seed, classes, trees, max_window, method):
    recount_at_every_block(seed, classes, trees=trees, max_window=max_window, method=method)


def test_the_recount_meets_forgetting_rechecks_and_alternates():
    learner, seen = recount_at_every_block(0, 3, max_window=1000)
    assert {("main", "leaf"), ("main", "inner"), ("alternate", "leaf")} <= seen
    assert learner.window < 1300 and learner.drain_drifts()
