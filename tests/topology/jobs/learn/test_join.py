import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftmill.topology.jobs.learn.join import LEFT, RIGHT, AlreadyWaitingError, Entry, Join

times = st.none() | st.integers(0, 40)


@given(st.lists(st.tuples(times, times), max_size=20), st.data())
def test_rows_pair_up_exactly_when_within_the_wait_whatever_the_order_and_restarts(pairs, data):
    rows = [
        (str(n), Entry(time, side, n))
        for n, both in enumerate(pairs)
        for side, time in enumerate(both)
        if time is not None
    ]
    rows = data.draw(st.permutations(rows))
    saved, matched = {}, set()
    join = Join("j", 10, 1000, saved)
    for index, (row_id, entry) in enumerate(rows):
        if partner := join.offer(row_id, entry):
            matched.add(partner.payload)
        join.expire(min((later.time_ms for _, later in rows[index + 1 :]), default=0))
        if data.draw(st.booleans()):
            saved = {name: part for name, part in (saved | join.changes()).items() if part is not None}
            join = Join("j", 10, 1000, saved)
    assert matched == {n for n, (a, b) in enumerate(pairs) if None not in (a, b) and abs(a - b) <= 10}
    for side in (LEFT, RIGHT):
        assert sum(entry.side == side for _, entry in rows) == len(matched) + join.waiting[side] + join.expired[side]


def test_the_oldest_rows_expire_beyond_the_cap():
    join = Join("j", 1000, 2, {})
    for time in range(5):
        join.offer(str(time), Entry(time, LEFT, None))
    join.expire(0)
    assert (join.waiting, join.expired) == ([2, 0], [3, 0])
    assert join.changes().keys() == {"j", "j:3", "j:4"}


def test_a_second_row_with_a_waiting_id_is_refused():
    join = Join("j", 1000, 10, {})
    join.offer("a", Entry(0, LEFT, "first"))
    with pytest.raises(AlreadyWaitingError):
        join.offer("a", Entry(1, LEFT, "second"))
    assert join.offer("a", Entry(2, RIGHT, "label")).payload == "first"
