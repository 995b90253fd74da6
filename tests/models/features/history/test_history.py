import pickle
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from driftmill.models.features.history import History

from .reference import KEYS, START, events, recount, run

ROWS = 260
seeds, cuts = st.integers(0, 10_000), st.lists(st.integers(0, ROWS), max_size=5)
quick = settings(max_examples=15, deadline=None, derandomize=True)


def new(regression=False, **options):
    history = History(KEYS, "at", **options)
    history.regression = regression
    return history


def delays(seed, longest):
    return np.arange(1, ROWS + 1) + np.random.default_rng(seed).integers(longest + 1, size=ROWS)


def apply(saved, changes):
    return {name: part for name, part in (saved | changes).items() if part is not None}


@quick
@given(seeds, cuts, st.sampled_from([0, 5, 80]), st.sampled_from([1, 600, 20_000]), st.booleans())
def test_the_history_equals_a_recount(seed, cuts, longest, pace, regression):
    table, before, history = events(seed, pace=pace, regression=regression), delays(seed, longest), new(regression)
    got = run(history, table, before, cuts).select(*history.sources())
    assert history.plan.amounts == ("amount",) and got[:100].null_count().row(0) == (100,) * got.width
    for row in range(100, ROWS, 3):
        expected = recount(table, before, row, history.plan)
        for name, value in got.row(row, named=True).items():
            weight, wanted = expected[name] if isinstance(expected.get(name), tuple) else (1, expected.get(name))
            if weight > 1e-20:  # Below that, a mean has faded away.
                assert value == (wanted and pytest.approx(wanted, rel=1e-4, abs=1e-4)), (row, name)


@quick
@given(seeds, st.integers(101, ROWS - 1))
def test_later_events_and_labels_that_have_not_arrived_change_nothing(seed, row):
    table, before = events(seed), delays(seed, 40)
    later = events(seed + 1).with_columns(pl.col("at") - START + table["at"][row])[row + 1 :]
    changed = pl.concat([table[: row + 1], later])
    changed = changed.with_columns(changed["label"].scatter(np.flatnonzero(before > row), "stolen"))
    ours, theirs = (run(new(), each, before)[: row + 1] for each in (table, changed))
    known = [column.name for column in ours if column.null_count() < len(column)]
    assert known == [column.name for column in theirs if column.null_count() < len(column)]
    assert_frame_equal(ours[known], theirs[known], check_exact=True)


@quick
@given(seeds, cuts)
def test_batches_single_rows_and_restarts_give_the_same_bits(seed, cuts):
    table = events(seed)
    frame, labels = table.drop("label"), table["label"]
    whole = new().enrich(frame, labels).fill_nan(None)
    saved, pieces, edges = {}, [], [0, *sorted(cuts), ROWS]
    for start, stop in pairwise(edges):
        history = new()
        history.restore(saved)
        pieces.append(history.enrich(frame[start:stop], labels[start:stop]))
        saved = apply(saved, history.changes())
    assert_frame_equal(pl.concat(pieces, how="diagonal").fill_nan(None), whole, check_exact=True)
    history = new()
    for row, (event, label) in enumerate(zip(frame.to_dicts(), labels, strict=True)):
        history = pickle.loads(pickle.dumps(history)) if row in cuts else history
        read, added = history.read_row(event), history.enrich_row(event, label)
        known = whole[row].drop(frame.columns).row(0, named=True)
        assert {n: v for n, v in added.items() if v == v} == {n: v for n, v in known.items() if v is not None}
        assert {n: v for n, v in read.items() if v == v} == {n: v for n, v in added.items() if v == v}


def test_late_labels_can_come_between_batches():
    table, history = events(1), new()
    history.enrich(table[:150].drop("label"))
    history.take_labels(table[:120], table["label"][:120])
    expected = run(new(), table, np.where(np.arange(ROWS) < 120, 150, ROWS))[150:]
    assert_frame_equal(history.enrich(table[150:].drop("label")).fill_nan(None), expected, check_exact=True)


def visitors(start, rows):
    """Every hundredth event is the regular's, and all other cards are new."""
    numbers = np.arange(start, start + rows)
    return pl.DataFrame({"at": START + numbers, "card": np.where(numbers % 100, numbers, -1), "shop": None})


def test_memory_is_capped_by_forgetting_the_keys_idle_longest():
    history, saved = new(memory_mb=1), {}
    for start in range(0, 60_000, 1000):
        history.enrich(visitors(start, 1000))
        changes = history.changes()
        saved = apply(saved, changes)
        assert sum(len(part or b"") for part in changes.values()) < 1 << 20
    figures = history.figures()
    assert figures["keys"] + figures["forgotten"] == 59_401 and len(history.to_bytes()) < 1 << 20
    assert sum(map(len, saved.values())) < 2 << 20
    restored, whole = new(memory_mb=1), new(memory_mb=1)
    restored.restore(saved)
    whole.enrich(visitors(0, 60_000))
    asked = pl.DataFrame({"at": START + 60_000, "card": [-1, 59_001, 1]})
    for each in (history, restored, whole):
        assert each.figures() == figures
        assert each.read(asked)["this card's 16-day count of events"].round().to_list() == [591, 1, 0]


@pytest.mark.parametrize("wild", [0, 4_000_000_000, None])
@pytest.mark.parametrize("row", [0, 50, 130])
def test_one_wild_time_spoils_no_other_row(wild, row):
    table = events(2, pace=60).with_columns(at=START + 300 * pl.int_range(ROWS))
    clean = new().enrich(
        table.drop("label").filter(pl.int_range(ROWS) != row), table["label"].gather(np.delete(np.arange(ROWS), row))
    )
    table = table.with_columns(table["at"].scatter(row, wild), table["label"].scatter(row, None))
    spoilt = new().enrich(table.drop("label"), table["label"])
    names = [name for name in clean.columns if "count" in name or "mean" in name]
    assert_frame_equal(spoilt[-120:][names], clean[-120:][names], rel_tol=1e-3, abs_tol=1e-4)


def test_a_stream_recovers_from_a_run_of_wild_times():
    times = START + 60 * np.arange(3000)
    times[200:250] += 10**9
    frame = pl.DataFrame({"at": times, "card": "c"})
    history = new()
    got = history.enrich(frame, pl.Series(["ok"] * 3000))[-1]
    assert got["seconds since this card's last event"].item() == 60
    assert got["this card's 2-hour count of events"].item() == pytest.approx(172.6, abs=0.5)
    assert got["this card's 16-day count of labels"].item() > 1500


def test_an_event_far_out_of_order_sees_nothing_later():
    history = new()
    history.enrich(pl.DataFrame({"at": START + 100 * np.arange(200), "card": "c"}))
    late = history.enrich(pl.DataFrame({"at": [START + 19_790, START + 5000], "card": "c"}))
    assert late["this card's 16-day count of events"].round().fill_nan(None).to_list() == [198, None]


def test_a_busy_keys_count_goes_on_beyond_what_float32_can_add():
    history = History(["card"])
    history.enrich(pl.DataFrame({"card": ["c"] * 100}), times=START + np.arange(100) / 10)
    history._table.store.records.sums[0, 0, :3] = 1e9
    times = START + 10 + np.arange(200_000) / 1000
    got = history.enrich(pl.DataFrame({"card": ["c"] * 200_000}), times=times)["this card's 16-day count of events"]
    assert got[-1] == pytest.approx(1e9 * 2 ** (-200.2 / 16 / 86_400) + 200_000, abs=30_000)


@pytest.mark.parametrize(
    ("gap", "spans"),
    [(0.001, "1-minute 1-hour 4-day"), (9, "2-hour 2-day 16-day"), (86_400, "16-day 128-day 1024-day")],
)
def test_half_lives_suit_the_pace(gap, spans):
    history = History(["card"])
    history.enrich(pl.DataFrame({"card": range(100)}), times=START + gap * np.arange(100))
    assert history.figures()["half_lives"] == spans.split()


def test_keys_and_columns_mean_the_same_in_any_spelling():
    history = History(["Card No"], "at")
    history.enrich(pl.DataFrame({"at": ["2024-01-01 10:00:00"] * 100, "card_no": [7.0] * 100}))
    read = history.read_row({"AT": "1 Jan 2024 10:01", "card no": " 7"})
    assert read["seconds since this Card No's last event"] == 60
    assert history.read(pl.DataFrame({"card_no": [7]}))["this Card No's 4-day count of events"].round().item() == 100
