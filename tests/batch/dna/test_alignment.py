import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftmill.batch.dna import lattice
from driftmill.batch.dna.alignment import BOTH, EXACT_CELLS, ONLY_X, ONLY_Y, align, generalise, new_waves
from driftmill.batch.dna.lattice import decode, encode
from tests.batch.dna import reference
from tests.batch.dna.generate import mutated, unrelated


def aligned(x, y, cells=EXACT_CELLS):
    """The distance that the aligner reports, the distance of the columns that it gives, and its work."""
    codes = encode(x.encode()), encode(y.encode())
    columns = np.empty(len(x) + len(y), np.uint8)
    cost, work, count = align(*codes, new_waves(cells), cells, columns)
    assert align(*codes, new_waves(cells), cells, columns[:0])[0] == cost
    columns = columns[:count]
    assert ((columns != ONLY_Y).sum(), (columns != ONLY_X).sum()) == (len(x), len(y))
    xs, ys = iter(x), iter(y)
    rows = [(next(xs) if c in (BOTH, ONLY_X) else "-", next(ys) if c in (BOTH, ONLY_Y) else "-") for c in columns]
    return 2 * cost - sum(map(lattice.vagueness, codes)), sum(reference.column_distance(*row) for row in rows), work


@settings(max_examples=1000)
@given(reference.texts, reference.texts)
def test_the_aligner_equals_plain_dynamic_programming(x, y):
    assert aligned(x, y)[:2] == (reference.distance(x, y),) * 2


@given(st.integers(0, 10**6), st.integers(0, 40), st.integers(0, 60), st.integers(0, 20))
def test_it_does_so_for_relatives_with_long_gaps_and_runs_of_n(seed, changes, cut, unknown):
    rng = random.Random(seed)
    (x,) = unrelated(1, 150, seed)
    y = mutated(x, changes, rng)
    at = rng.randrange(len(y))
    x, y = x[:at] + "N" * unknown + x[at + unknown :], y[: at // 2 + 1] + y[at // 2 + 1 + cut :]
    assert aligned(x, y)[:2] == aligned(y, x)[:2] == (reference.distance(x, y),) * 2


@given(st.integers(0, 10**6), st.integers(1, 400), st.integers(1, 400))
def test_a_full_table_still_gives_a_valid_alignment(seed, n, m):
    x, y = *unrelated(1, n, seed), *unrelated(1, m, seed + 1)
    reported, traced, _ = aligned(x, y, cells=0)
    assert aligned(x, y)[0] <= traced <= reported


@pytest.mark.parametrize("kind", ["divergent", "unknown run", "unrelated"])
def test_past_the_exact_limit_it_stays_close(kind):
    x, other = unrelated(2, 9000)
    y = {"divergent": mutated(x, 7000, random.Random(0)), "unknown run": x[:3000] + "N" * 2000 + x[5000:]}
    _, traced, work = aligned(x, y.get(kind, other))
    exact, _, exact_work = aligned(x, y.get(kind, other), cells=1 << 25)
    assert EXACT_CELLS < work < exact_work < 1 << 25
    assert exact <= traced <= 1.01 * exact


def test_a_long_deletion_is_exact_and_unrelated_sequences_take_linear_work():
    x, y = unrelated(2, 100_000)
    assert aligned(x[:16_000], x[:5000] + x[10_000:16_000])[:2] == (4 * 5000,) * 2
    assert aligned(x, y)[2] < EXACT_CELLS + 100 * len(x)
    assert aligned(x, y[:40_000])[2] < EXACT_CELLS + 500 * len(x)


@settings(max_examples=200)
@given(st.lists(reference.texts, min_size=1, max_size=6))
def test_a_generalisation_covers_each_member(texts):
    members = [encode(text.encode()) for text in texts]
    general, filled = generalise(members)
    for text, member, present in zip(texts, members, filled, strict=True):
        assert reference.covers(decode(general).decode(), text)
        assert lattice.covers(general, member, present)
        assert lattice.loss(member, general) == reference.loss(text, decode(general).decode())


@pytest.mark.parametrize(
    ("general", "member", "present"),
    [("AY", "AG", "11"), ("ARC", "AC", "101"), ("AN", "ACG", "11"), ("ANN", "AC", "111"), ("AR", "AN", "11")],
)
def test_the_check_refuses_what_is_not_covered(general, member, present):
    assert not lattice.covers(encode(general.encode()), encode(member.encode()), np.array([p == "1" for p in present]))
