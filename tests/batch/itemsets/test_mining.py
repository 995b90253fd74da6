"""Every search against its naive twin."""

import doctest
from threading import Event

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftmill.batch import itemsets, rules
from driftmill.batch.itemsets import api, limits, plan, workers
from driftmill.batch.itemsets.limits import TooLarge
from driftmill.batch.itemsets.plan import find_itemsets
from driftmill.batch.itemsets.query import ItemsetQuery
from driftmill.batch.itemsets.results import from_trie, pages
from driftmill.batch.itemsets.search import eclat
from driftmill.batch.itemsets.tasks import serve
from driftmill.batch.itemsets.workers import Workers
from driftmill.core.errors import DriftmillError
from driftmill.formats.baskets.python_lists import from_lists
from tests.batch.itemsets import reference
from tests.batch.itemsets.reference import as_itemsets, as_rules

BASKETS = st.lists(st.lists(st.integers(0, 6), max_size=8), max_size=25)
COUNTS = st.integers(1, 5)
CONFIDENCES = st.sampled_from([0, 0.2, 0.5, 0.6, 0.75, 1])
LENGTHS = st.none() | st.integers(2, 4)
REMOTE = Workers(scatter=lambda payloads: list(map(serve, payloads)), slots=3)


def shop(seed, rows, items, length):
    """Sparse baskets with skewed items, some of which bring others along."""
    random = np.random.default_rng(seed)
    weights = 1 / np.arange(3, items + 3) ** 0.7
    picks = (random.choice(items, random.poisson(length), p=weights / weights.sum()).tolist() for _ in range(rows))
    return [basket + [item + 1 for item in basket if item % 7 == 0] for basket in picks]


def expected_itemsets(frequent, kind, max_length):
    chosen = getattr(reference, kind)(frequent) if kind else frequent
    return {s: count for s, count in chosen.items() if len(s) <= (max_length or len(s))}


@pytest.mark.parametrize("kind", [None, "closed", "maximal"])
@given(BASKETS, COUNTS, LENGTHS)
def test_itemsets_agree_with_brute_force(kind, baskets, min_count, max_length):
    found = itemsets(baskets, min_count=min_count, max_length=max_length, **({kind: True} if kind else {}))
    assert as_itemsets(found) == expected_itemsets(reference.brute_force(baskets, min_count), kind, max_length)


@pytest.mark.parametrize("workers", [Workers(1), Workers(3), REMOTE], ids=["one", "threads", "remote"])
@pytest.mark.parametrize(
    ("rows", "items", "length", "min_count"), [(3000, 400, 5, 3), (700, 14, 9, 30), (1500, 3000, 1, 1)]
)
def test_sparse_and_dense_searches_agree_with_plain_eclat(workers, rows, items, length, min_count):
    baskets = [[*basket, -1] for basket in shop(rows, rows, items, length)]
    frequent = reference.eclat(baskets, min_count)
    for kind, max_length in [(None, None), (None, 3), ("closed", None), ("closed", 3), ("maximal", None)]:
        query = ItemsetQuery(min_count=min_count, max_length=max_length, **({kind: True} if kind else {}))
        found = find_itemsets(from_lists(baskets), query, workers).table()
        assert as_itemsets(found) == expected_itemsets(frequent, kind, max_length)


@pytest.mark.parametrize("method", ["apriori", "cepnr"])
def test_remote_workers_give_the_local_result(method):
    baskets, query = from_lists(shop(1, 9000, 40, 5)), ItemsetQuery(min_count=40, method=method, max_length=4)
    local = find_itemsets(baskets, query, Workers(1)).table()
    assert local.height > 1000
    assert find_itemsets(baskets, query, REMOTE).table().equals(local)
    assert find_itemsets(baskets, query, Workers(2)).table().equals(local)


@given(BASKETS, COUNTS, LENGTHS)
def test_apriori_agrees_with_brute_force(baskets, min_count, max_length):
    found = itemsets(baskets, min_count=min_count, max_length=max_length, method="apriori")
    assert as_itemsets(found) == expected_itemsets(reference.brute_force(baskets, min_count), None, max_length)


@given(BASKETS, COUNTS, CONFIDENCES, st.integers(1, 5))
def test_signed_itemsets_agree_with_the_reference(baskets, min_count, confidence, max_length):
    found = itemsets(baskets, min_count=min_count, min_confidence=confidence, max_length=max_length, method="cepnr")
    assert as_itemsets(found) == reference.signed(baskets, min_count, confidence, max_length)


def test_the_papers_worked_example():
    baskets = ["ABC", "ABC", "ABC", "ABCD", "ABCD", "AD"]
    options = {"min_count": 2, "min_confidence": 0.2, "method": "cepnr"}
    found = itemsets(map(list, baskets), min_length=3, **options)
    assert {" ".join(items): count for items, count, _ in found.rows()} == {
        "A B C": 5,
        "A B not D": 3,
        "A C not D": 3,
        "B C not D": 3,
        "A B C not D": 3,
    }
    against = rules(map(list, baskets), consequent="not D", antecedent=["A", "B"], **options)
    assert sorted(against.select("antecedent", "confidence", "lift").rows()) == [
        (["A", "B"], 0.6, 1.2),
        (["A", "B", "C"], 0.6, 1.2),
    ]


@pytest.mark.parametrize("negative", [False, True])
@given(BASKETS, COUNTS, CONFIDENCES, st.integers(1, 3), LENGTHS, st.sampled_from(["eclat", "apriori"]))
def test_rules_and_their_measures_follow_the_definitions(negative, baskets, count, confidence, most, length, method):
    options = {"max_consequent": most, "negative": negative}
    found = rules(baskets, min_count=count, min_confidence=confidence, max_length=length, method=method, **options)
    expected = reference.rules(baskets, count, confidence, **options)
    assert as_rules(found) == {rule: m for rule, m in expected.items() if len(rule[0] | rule[1]) <= (length or 9)}


@given(BASKETS, COUNTS, CONFIDENCES, st.integers(1, 2), st.sets(st.integers(0, 2), max_size=2), st.booleans())
def test_required_items_only_filter(baskets, count, confidence, most, left, any_of):
    baskets = [*baskets, [0, 1, 2, 3, 33]]
    right = {3, 33} if any_of else {3}
    options = {"min_count": count, "min_confidence": confidence, "max_consequent": most, "negative": True}
    found = rules(baskets, antecedent=left, consequent="3*" if any_of else 3, max_antecedent=2, **options)
    everything = as_rules(rules(baskets, **options))
    assert as_rules(found) == {r: m for r, m in everything.items() if left <= r[0] and len(r[0]) < 3 and right & r[1]}
    for kind in ({}, {"closed": True}, {"maximal": True}):
        expected = {s: n for s, n in as_itemsets(itemsets(baskets, min_count=count, **kind)).items() if left <= s}
        assert as_itemsets(itemsets(baskets, min_count=count, contains=left, **kind)) == expected


@given(BASKETS, COUNTS, CONFIDENCES, st.integers(1, 2))
def test_pruning_drops_exactly_the_redundant_rules(baskets, count, confidence, most):
    found = rules(baskets, min_count=count, min_confidence=confidence, max_consequent=most, negative=True, prune=True)
    assert as_rules(found) == reference.without_redundant(reference.rules(baskets, count, confidence, most, True))


@given(BASKETS, st.integers(1, 30))
def test_top_needs_no_threshold_and_keeps_the_best(baskets, top):
    counts = sorted(reference.brute_force(baskets, 1).values(), reverse=True)
    assert itemsets(baskets, top=top)["count"].to_list() == counts[:top]
    lifts = sorted((m[3] for m in reference.rules(baskets, 2, 0.2).values() if m[3] >= 1), reverse=True)
    assert rules(baskets, min_count=2, min_confidence=0.2, min_lift=1, top=top)["lift"].to_list() == lifts[:top]


def test_top_finds_its_threshold_where_a_low_one_would_explode():
    baskets = [list(range(60))] * 10 + [[0, 1], [0], [1, 2]] * 3
    assert itemsets(baskets, top=3).select("items", "count").rows() == [([0], 16), ([1], 16), ([2], 13)]


def test_small_batches_and_small_work_arrays_change_nothing(monkeypatch):
    baskets, options = shop(2, 400, 12, 8), {"min_count": 20, "min_confidence": 0.5, "max_consequent": 3, "threads": 1}
    expected = itemsets(baskets, min_count=20), rules(baskets, **options), rules(baskets, prune=True, **options)
    monkeypatch.setattr(from_trie, "BATCH_ROWS", 50)
    monkeypatch.setattr(eclat, "_FIRST_NODES", 16)
    found = itemsets(baskets, min_count=20), rules(baskets, **options), rules(baskets, prune=True, **options)
    assert all(a.equals(b) and a.height > 20 for a, b in zip(found, expected, strict=True))


@pytest.mark.parametrize("items", [12, 300], ids=["dense", "sparse"])
@pytest.mark.parametrize("kind", [{}, {"closed": True}, {"maximal": True}, {"min_confidence": 0.3}])
def test_threads_that_share_every_step_change_nothing(monkeypatch, items, kind):
    baskets, find = shop(5, 900, items, 5), rules if "min_confidence" in kind else itemsets
    expected = find(baskets, min_count=4, threads=1, **kind)
    for module, name, value in [
        (workers, "_CELLS_PER_THREAD", 100),
        (eclat, "_FEW_STEPS", 0),
        (eclat, "_FIRST_NODES", 16),
        (plan, "_ROWS_PER_PART", 10),
        (pages, "_LEAST_BYTES", 1),
        (pages, "_BLOCK_BYTES", 1 << 14),
    ]:
        monkeypatch.setattr(module, name, value)
    assert expected.height > 100
    assert find(baskets, min_count=4, threads=3, **kind).equals(expected)


def test_a_failed_task_cancels_those_that_wait():
    started, failed = [], Event()

    def task(number):
        started.append(number)
        return failed.wait() if number else 1 / number

    with pytest.raises(ZeroDivisionError):
        Workers(2).map(task, list(range(50)))
    failed.set()
    assert set(started) <= {0, 1, 2}


@pytest.mark.parametrize(
    ("support", "rows", "count"), [(0.07, 100, 7), (0.071, 100, 8), (1 / 3, 9, 3), (0, 5, 1), (1, 5, 5)]
)
def test_a_fraction_is_an_exact_and_inclusive_threshold(support, rows, count):
    assert ItemsetQuery(min_support=support).threshold(rows) == count


def test_there_is_no_length_cap():
    baskets = [list(range(length)) for length in range(1, 301)]
    assert sorted(itemsets(baskets, min_count=1, closed=True)["items"].list.len()) == list(range(1, 301))
    assert itemsets(baskets, min_count=2, maximal=True)["items"].list.len().to_list() == [299]


def test_a_result_that_cannot_fit_is_refused_with_advice(monkeypatch):
    with pytest.raises(TooLarge, match="raise the minimum support"):
        itemsets([list(range(200))], min_count=1)
    with pytest.raises(TooLarge, match="more than 1,000,000,000 results"):
        find_itemsets(from_lists([list(range(200))]), ItemsetQuery(min_count=1), REMOTE)
    assert itemsets([list(range(200))], min_count=1, max_length=2).height == 200 + 200 * 199 // 2
    monkeypatch.setattr(limits, "memory_budget", lambda: 1 << 20)
    with pytest.raises(TooLarge, match="the commands stream it"):
        rules([list(range(14))], min_count=1, min_confidence=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give a minimum support"),
        ({"min_support": 5}, "fraction from 0 to 1"),
        ({"min_support": float("nan")}, "fraction from 0 to 1"),
        ({"min_count": 0.5}, "whole number"),
        ({"min_count": 1, "closed": True, "maximal": True}, "not both"),
        ({"min_count": 1, "method": "fpgrowth"}, "method must be one of"),
        ({"min_count": 1, "contains": "mlik"}, "similar are milk"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(DriftmillError, match=message):
        itemsets([["milk"]], **options)


def test_the_docstrings_examples_run():
    assert doctest.testmod(api) == (0, 3)
