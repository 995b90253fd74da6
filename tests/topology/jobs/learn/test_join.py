import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from driftmill.topology.jobs.learn.join import ID, LABEL, NOTHING, ROW, TEXT, Arrivals, Join
from driftmill.topology.jobs.learn.waiting import together

times = st.none() | st.integers(0, 40)


def arrivals(ids, times_ms, **fields):
    texts = pl.Series(list(map(str, ids)), dtype=pl.String)
    return Arrivals(pl.DataFrame({ID: texts, TEXT: texts} | fields), np.array(times_ms, np.int64))


def saving(join, saved):
    return {name: part for name, part in (saved | join.changes()).items() if part is not None}


def ids_of(join, numbers):
    return [row_id for _, table in together(join.rows.read(numbers)) for row_id in table[ID]]


@given(st.lists(st.tuples(times, times), max_size=20), st.booleans(), st.data())
def test_rows_pair_up_exactly_when_within_the_wait_whatever_the_order_and_restarts(pairs, hold, data):
    rows = [(n, time, side) for n, both in enumerate(pairs) for side, time in enumerate(both) if time is not None]
    rows = data.draw(st.permutations(rows))
    counts, saved, matched, lapsed = [sum(row[2] == side for row in rows) for side in (ROW, LABEL)], {}, [], []
    join = Join("j", 10, saved, hold)
    while rows:
        size = data.draw(st.integers(1, 6))
        batch, rows = rows[:size], rows[size:]
        sides = [[row for row in batch if row[2] == side] for side in (ROW, LABEL)]
        made, repeated = join.offer(*(arrivals([row[0] for row in side], [row[1] for row in side]) for side in sides))
        assert ids_of(join, made.numbers) == made.labels and repeated == [[], []]
        numbers, _, held = join.expire(min((time for _, time, _ in rows), default=100 * hold))
        if hold:
            for number, row_id in zip(numbers.tolist(), ids_of(join, numbers), strict=True):
                (matched if number in held else lapsed).append(held.get(number, row_id))
        else:
            matched += made.labels
        if data.draw(st.booleans()):
            join = Join("j", 10, saved := saving(join, saved), hold)
    expected = [str(n) for n, (a, b) in enumerate(pairs) if None not in (a, b) and abs(a - b) <= 10]
    assert sorted(matched) == sorted(expected)
    assert counts[ROW] == len(matched) + len(lapsed) + len(join.rows) + join.expired[ROW]
    assert counts[LABEL] == len(matched) + len(join.labels) + join.expired[LABEL]


def test_the_oldest_rows_go_beyond_the_cap_unless_they_are_held_for_a_default():
    for hold, kept in ((False, ["3", "4"]), (True, ["0", "1"])):
        join = Join("j", 1000, {}, hold)
        join.offer(arrivals(range(5), range(5)), NOTHING)
        assert join.shed(ROW, 2) == 3 and join.expired == [3, 0]
        assert ids_of(join, join.rows.numbers()) == kept


def test_a_second_row_with_a_waiting_id_is_refused():
    join = Join("j", 1000, {})
    made, repeated = join.offer(arrivals("aa", [0, 1], x=["first", "second"]), arrivals("a", [2]))
    assert repeated == [[1], []] and join.rows.read(made.numbers)[0][1]["x"].to_list() == ["first"]


def test_rows_that_come_one_by_one_are_saved_in_few_parts_which_go_when_they_do():
    join, saved = Join("j", 1000, {}), {}
    for n in range(300):
        wide = {f"junk {k}": [1] for k in range(500)} if n == 150 else {}
        join.offer(arrivals([n], [n], x=[n if n % 7 else "text"], **wide), NOTHING)
        saved = saving(join, saved)
    assert len(saved) < 30
    made, _ = join.offer(NOTHING, arrivals(range(299, -1, -1), [300] * 300))
    usual, odd = (table for _, table in together(join.rows.read(made.numbers)))
    assert (usual.width, len(odd)) == (3, 1) and usual["x"].head(3).to_list() == ["299", "298", "297"]
    assert saving(join, saved).keys() == {"j"}
