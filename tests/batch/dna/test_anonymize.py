import doctest
import re
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage

from driftmill.batch import anonymize
from driftmill.batch.dna import api, distances, release
from driftmill.batch.dna.grouping import GROUPINGS
from driftmill.core.errors import DriftmillError
from tests.batch.dna import reference
from tests.batch.dna.generate import family, unrelated

cohorts = st.lists(st.tuples(reference.texts, st.sampled_from([1, 1, 1, 2, 3, 9, 20])), min_size=1, max_size=15).map(
    lambda counts: [text for text, copies in counts for _ in range(copies)]
)


def check(sequences, result, k):
    assert len(result.sequences) == len(sequences)
    assert min(Counter(result.sequences).values()) >= k
    records = [(header.rpartition("_")[0], text.decode()) for header, text in result.records()]
    assert [text for _, text in records] == result.sequences == sorted(result.sequences)
    assert Counter(name for name, _ in records) == Counter(result.group_of)
    released = dict(records)
    pairs = [(text, released[name]) for text, name in zip(sequences, result.group_of, strict=True)]
    assert all(reference.covers(general, text) for text, general in set(pairs))
    assert result.summary()["loss_per_pair"] == 2 * sum(reference.loss(*pair) for pair in pairs) / len(pairs)


def loss(sequences, k, method="matching"):
    return anonymize(sequences, k, method=method).summary()["loss_per_pair"]


@settings(max_examples=300)
@given(cohorts, st.integers(2, 7), st.sampled_from(list(GROUPINGS)))
def test_every_output_occurs_k_times_and_covers_its_inputs(sequences, k, method):
    sequences += ["ACGT"] * (k - len(sequences))
    check(sequences, anonymize(sequences, k, method=method), k)


@pytest.mark.parametrize("method", GROUPINGS)
@pytest.mark.parametrize("k", [2, 3, 10, 150])
def test_so_it_is_for_larger_sets_with_outliers(method, k):
    sequences = family(301, 60) + family(100, 90, seed=1) + unrelated(4, 40, seed=2)
    check(sequences, anonymize(sequences, k, method=method), k)


@given(cohorts, st.integers(2, 4), st.randoms(use_true_random=False))
def test_the_release_does_not_depend_on_the_order_of_the_input(sequences, k, rng):
    sequences += ["ACGT"] * (k - len(sequences))
    assert [*anonymize(sequences, k).records()] == [*anonymize(rng.sample(sequences, len(sequences)), k).records()]


@pytest.mark.parametrize("seed", range(40))
def test_matching_is_no_worse_than_the_best_pairs(seed):
    sequences = family(12, 40, seed)
    assert loss(sequences, 2) <= reference.cheapest_pairs(sequences) / 6


def test_identical_sequences_share_a_group_and_lend_a_spare():
    sequences = ["AAAA"] * 3 + ["CCCC"] * 5 + ["CCCT"]
    assert Counter(anonymize(sequences, 2).sequences) == {"AAAA": 3, "CCCC": 4, "CCCY": 2}


def test_splitting_into_blocks_costs_little(monkeypatch):
    sequences = family(1500, 300)
    whole = loss(sequences, 2)
    monkeypatch.setattr(distances, "BLOCK", 400)
    check(sequences, result := anonymize(sequences, 2), 2)
    assert result.summary()["loss_per_pair"] < 1.06 * whole
    assert len(re.findall("group", result.newick())) == result.summary()["groups"]


@pytest.mark.parametrize(
    ("name", "limits"),
    [
        ("hvs1_schlebusch2013", {2: 1.66, 3: 3.3, 5: 6.3}),
        ("control_region_tishkoff2007", {2: 12.8, 3: 22.5, 5: 42}),
        ("mitogenomes_1000g", {2: 20.0}),
    ],
)
def test_loss_on_real_sequences(data, name, limits):
    for k, limit in limits.items():
        path = data / "dna" / f"{name}.fasta.gz"
        assert loss(path, k) <= limit < loss(path, k, "greedy")


def test_the_tree_is_single_linkage_of_the_released_sequences():
    result = anonymize(family(40, 80), 2)
    texts = sorted(set(result.sequences))
    expected = linkage([reference.distance(x, y) for i, x in enumerate(texts) for y in texts[i + 1 :]], "single")
    tree, joins = re.sub(r"group\d+", "0", result.newick()), []

    def join(match):
        left, up_left, right, up_right = map(float, match.groups())
        assert left + up_left == right + up_right
        joins.append(2 * (left + up_left))
        return str(left + up_left)

    for _ in texts:
        tree = re.sub(r"\(([\d.]+):([\d.]+),([\d.]+):([\d.]+)\)", join, tree)
    assert sorted(joins) == list(expected[:, 2])
    assert anonymize(["AC", "AG"], 2).newick() == "group1;"


def test_a_faulty_grouping_or_alignment_releases_nothing(monkeypatch):
    sequences = ["AAAA", "AAAC", "GGGG", "GGGT"]
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="nothing was released"):
        patch.setitem(GROUPINGS, "matching", lambda *_: np.array([0, 0, 0, 1]))
        anonymize(sequences, 2)
    monkeypatch.setattr(release, "generalise", lambda members: (members[0], [np.ones(4, bool)] * len(members)))
    with pytest.raises(RuntimeError, match="nothing was released"):
        anonymize(sequences, 2)


def test_mappings_and_generators_are_taken_and_the_example_runs():
    assert anonymize({"ann": "acgu", "bo": "AC-GA"}, 2).sequences == ["ACGW"] * 2
    assert anonymize(("A" for _ in range(3)), 3).sequences == ["A"] * 3
    assert doctest.testmod(api) == (0, 1)


@pytest.mark.parametrize(
    ("sequences", "k", "method", "message"),
    [
        (["A", "C"], 1, "matching", "k must be a whole number from 2"),
        (["A", "C"], 2.5, "matching", "k must be a whole number from 2"),
        (["A", "C"], 3, "matching", "at least 3 sequences are needed; the input has 2"),
        (["A", "C"], 2, "best", "no method 'best'"),
        (["A", "ACXT"], 2, "matching", "sequence 2, position 3: 'X'"),
        (["A", "--"], 2, "matching", "sequence 2 has no bases"),
        (["A", None], 2, "matching", "sequence 2 is a NoneType, not text"),
    ],
)
def test_bad_input_is_named(sequences, k, method, message):
    with pytest.raises(DriftmillError, match=message):
        anonymize(sequences, k, method=method)


def test_a_table_is_not_taken_for_its_column_names():
    with pytest.raises(DriftmillError, match="column of sequences"):
        anonymize(pl.DataFrame({"tag": ["AC", "AT"], "dna": ["AC", "AT"]}), 2)
