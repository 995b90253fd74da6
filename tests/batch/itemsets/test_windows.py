"""Every window equals mining it alone, however the stream is cut and wherever it is restarted."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftmill.batch import randomize, rules
from driftmill.batch.itemsets.query import RuleQuery
from driftmill.batch.itemsets.streaming import basket_log, incremental
from driftmill.batch.itemsets.streaming.events import admit, times_ms
from driftmill.batch.itemsets.streaming.rule_changes import Board
from driftmill.batch.itemsets.streaming.windows import BasketWindows, Spans
from driftmill.batch.itemsets.workers import Workers
from driftmill.core.packing import unpack
from driftmill.formats.baskets.python_lists import from_lists
from tests.batch.itemsets.reference import as_rules
from tests.batch.itemsets.test_mining import shop

OPTIONS = {"min_support": 0.2, "min_confidence": 0.5}
BASKET = st.lists(st.sampled_from("abcde"), max_size=4)
SAMPLE = Path(__file__).with_name("window.checkpoint")


def save(saved, changes):
    return {name: part for name, part in (saved | changes).items() if part is not None}


def run(spans, baskets, times=None, cuts=(), restarts=(), options=OPTIONS):
    """The closed windows, the rows that came too late and the checkpoint."""
    closed, late, saved, windows = [], [], {}, None
    for start, stop in pairwise(sorted({0, *(cut for cut in (*cuts, *restarts) if cut < len(baskets)), len(baskets)})):
        if windows is None or start in restarts:
            windows = BasketWindows(spans, RuleQuery(**options), Workers(), saved)
        table = pl.DataFrame({"items": list(map(json.dumps, baskets[start:stop]))})
        time = None if times is None else pl.Series(times[start:stop]).cast(pl.Datetime("ms"))
        admitted = admit(windows, table, "items", time, now_ms=0)
        late += [start + row for row, _ in admitted.rejected]
        closed += windows.add(admitted.baskets, admitted.timed)
        saved = save(saved, windows.changes())
    return closed, late, saved


def alone(baskets, options=OPTIONS):
    return as_rules(rules([list(map(str, basket)) for basket in baskets], **options))


@given(st.lists(BASKET, max_size=30), st.integers(1, 8), st.integers(1, 8), st.sets(st.integers(0, 30)), st.booleans())
def test_windows_of_rows(baskets, size, slide, cuts, negative):
    slide, options = min(slide, size), OPTIONS | {"negative": negative}
    closed, _, _ = run(Spans(size, slide), baskets, cuts=cuts, restarts=sorted(cuts)[::2], options=options)
    assert [window.end for window in closed] == list(range(size, len(baskets) + 1, slide))
    assert all(as_rules(window.rules) == alone(baskets[window.start : window.end], options) for window in closed)


def by_the_stated_rule(spans, times):
    """{end: rows} for each closed window that has rows, and the rows that are in none."""
    members, late, latest = {}, [], -1
    for row, time in enumerate(times):
        latest = max(latest, time) if row else -1  # A first stamp has no witness.
        starts = [start for start in range(time - spans.size + 1, time + 1) if start % spans.slide == 0]
        ends = [start + spans.size for start in starts if start + spans.size > latest - spans.lateness]
        late += [] if ends else [row]
        for end in ends:
            members.setdefault(end, []).append(row)
    return {end: rows for end, rows in sorted(members.items()) if end <= latest - spans.lateness}, late


@given(
    st.lists(st.tuples(BASKET, st.integers(-6, 6) | st.integers(-30, 60)), max_size=25),
    st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(0, 12)),
    st.sets(st.integers(0, 25)),
)
def test_windows_of_time(events, lengths, cuts):
    spans = Spans(max(lengths[:2]), min(lengths[:2]), lengths[2])
    baskets, times = [basket for basket, _ in events], (1000 + np.cumsum([step for _, step in events])).tolist()
    closed, late, _ = run(spans, baskets, times, cuts, restarts=sorted(cuts)[::2])
    members, expected_late = by_the_stated_rule(spans, times)
    assert late == expected_late
    assert [window.end for window in closed if window.baskets] == list(members)
    assert all(as_rules(w.rules) == alone([baskets[row] for row in members.get(w.end, [])]) for w in closed)
    assert [window[:3] for window in closed] == [window[:3] for window in run(spans, baskets, times)[0]]


@pytest.mark.parametrize("timed", [False, True])
def test_the_tracker_stays_exact_through_drift(monkeypatch, timed):
    followed, follow = [], incremental.Tracker._follow
    monkeypatch.setattr(incremental.Tracker, "_follow", lambda *arguments: followed.append(1) or follow(*arguments))
    monkeypatch.setattr(basket_log, "_SPARE_LABELS", -21_000)
    baskets = shop(3, 4000, 300, 3) + [[item + 150 for item in basket] for basket in shop(4, 2000, 300, 3)]
    baskets[3500:3560] = [[1, 2, 900, 901]] * 60
    random, options = np.random.default_rng(5), {"min_support": 0.006, "min_confidence": 0.3, "max_consequent": 2}
    times = (np.cumsum(random.integers(0, 3, len(baskets))) + random.integers(0, 90, len(baskets))).tolist()
    spans = Spans(3000, 50, 20 if timed else None)
    closed, _, _ = run(spans, baskets, times if timed else None, range(0, 6000, 170), [4421], options)
    members = by_the_stated_rule(spans, times)[0] if timed else {w.end: range(w.start, w.end) for w in closed}
    for window in closed[-60:]:
        assert as_rules(window.rules) == alone([baskets[row] for row in members[window.end]], options)
    assert len(followed) > 30


def test_a_checkpoint_holds_one_window_and_a_change_costs_what_came():
    baskets = [[f"item {row}", "common"] for row in range(30_000)]
    _, _, saved = run(Spans(2000, 2000), baskets, cuts=range(0, 30_000, 300))
    assert len(saved) <= 10
    windows = BasketWindows(Spans(2000, 2000), RuleQuery(**OPTIONS), Workers(), saved)
    list(windows.add(from_lists(baskets[:10])))
    assert sum(map(len, windows.changes().values())) < sum(map(len, saved.values())) / 50
    for start in range(0, 30_000, 1000):
        list(windows.add(from_lists([[f"new {row}"] for row in range(start, start + 1000)])))
    assert len(windows.store.labels) < 20_000


def test_a_window_with_too_many_rules_says_so_and_the_next_is_mined():
    closed, _, _ = run(Spans(1, 1), [list(range(100)), ["a", "b"]])
    assert "raise the minimum support" in closed[0].problem
    assert (closed[1].problem, closed[1].rules.height) == (None, 2)


def test_randomised_baskets_are_corrected_and_plain_ones_among_them_refused():
    noisy, spans, saved, closed = randomize(shop(6, 900, 9, 3), range(10), 3), Spans(600, 300), {}, []
    rows = pl.concat([noisy[:400], pl.DataFrame({"items": ['["1"]']}), noisy[400:]], how="diagonal")
    for batch in rows.iter_slices(250):
        windows = BasketWindows(spans, RuleQuery(**OPTIONS), Workers(), saved)
        admitted = admit(windows, batch, "items", None, 0)
        assert len(admitted.rejected) == batch["items"].count()
        closed += windows.add(admitted.baskets)
        saved = save(saved, windows.changes())
    last = noisy[300:].with_columns(catalogue=pl.lit(noisy["catalogue"][0]))
    assert as_rules(closed[1].rules) == as_rules(rules(last, **OPTIONS)) != {}


def test_times_in_their_usual_spellings():
    spellings = ["2024-05-01T12:00:00Z", "2024-05-01 14:00:00+02:00", "2024-05-01T12:00", "1714564800", "1714564800000"]
    assert times_ms(pl.Series(spellings)).tolist() == [1714564800000] * 5
    assert np.isnan(times_ms(pl.Series(["01/05/2024", None, "soon"]))).all()


def test_a_stored_checkpoint_still_opens():
    saved = unpack(SAMPLE.read_bytes())
    windows = BasketWindows(Spans(4, 2), RuleQuery(**OPTIONS), Workers(), saved)
    (window,) = windows.add(from_lists([["b", "c"]]))
    assert as_rules(window.rules) == alone(["ab", "abc", "c", "bc"])
    changes = [json.loads(message) for _, message in Board("lift", saved).post(window)]
    assert [(event["change"], event["rule"]["antecedent"], event["rule"]["consequent"]) for event in changes] == [
        ("vanished", ["c"], ["a"]),
        ("appeared", ["a"], ["c"]),
        ("appeared", ["b"], ["c"]),
    ]


def test_a_stream_s_items_keep_their_first_spelling():
    baskets = [["Milk", "tea"], ["milk", "MILK", "Tea"], ["milk", "tea"], ["MILK", "tea"]]
    closed, _, _ = run(Spans(2, 1), baskets, cuts=[1, 2], restarts=[3])
    assert [as_rules(window.rules) for window in closed] == [alone([["Milk", "tea"]] * 2)] * 3


@pytest.mark.parametrize("basket", [list(range(16)), [f"{n}" * 50_000 for n in range(9)]])
def test_a_window_whose_rules_would_pass_the_memory_cap_is_refused(basket):
    closed, _, _ = run(Spans(2, 2), [basket] * 2 + [["a", "b"]] * 2)
    assert "memory cap of 512 MB" in closed[0].problem and not closed[0].rules.height
    assert (closed[1].problem, closed[1].rules.height) == (None, 2)


def test_baskets_past_the_memory_cap_spoil_only_their_own_windows():
    windows, closed, largest, saved = BasketWindows(Spans(40, 20), RuleQuery(**OPTIONS), Workers(), {}), [], 0, {}
    for row in range(200):
        if row % 50 == 0:
            windows = BasketWindows(Spans(40, 20), RuleQuery(**OPTIONS), Workers(), saved, memory_mb=1)
        closed += windows.add(from_lists([["a", "b", *[f"{row}-{n}" for n in range(500 * (40 <= row < 80))]]]))
        saved, largest = save(saved, windows.changes()), max(largest, windows.store.size_bytes)
    assert largest < 300_000 and "do not fit" in closed[2].problem
    assert all(w.problem or as_rules(w.rules) == alone([["a", "b"]] * 40) for w in closed)
    assert not any(window.problem for window in closed[-2:])


@pytest.mark.parametrize("at", [0, 1, 150])
def test_a_basket_from_the_future_closes_no_window(at):
    baskets, times = shop(1, 600, 8, 3), list(range(10_000, 70_000, 100))
    control, _, _ = run(Spans(5000, 5000, 500), baskets, times, cuts=range(0, 600, 70))
    baskets.insert(at, [1])
    times.insert(at, 23 * 3600 * 1000)
    closed, late, saved = run(Spans(5000, 5000, 500), baskets, times, cuts=range(0, 600, 70), restarts=[200])
    assert not late and [(*w[:3], as_rules(w.rules)) for w in closed] == [(*w[:3], as_rules(w.rules)) for w in control]
    assert len(BasketWindows(Spans(1, 1), RuleQuery(**OPTIONS), Workers(), saved).store.positions) < 150
