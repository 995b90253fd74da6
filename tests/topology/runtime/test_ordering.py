import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftmill.topology.runtime import ordering
from driftmill.topology.runtime.ordering import TimeOrder
from driftmill.topology.runtime.rows import LocalMessage


def merged(partitions, next_fetch):
    """All that is released while `next_fetch` picks a partition that has not ended, and a number of messages."""
    lanes = {
        ("topic", index): [LocalMessage(b"%d" % index, None, time) for time in times]
        for index, times in enumerate(partitions)
    }
    unread, order, released = {place: list(messages) for place, messages in lanes.items()}, TimeOrder(), []
    for place in unread:
        order.set_ended(place, False)
    while unread:
        place, count = next_fetch(sorted(unread))
        if unread[place]:
            order.add(place, unread[place][:count])
            del unread[place][:count]
        else:
            order.set_ended(place, True)
            del unread[place]
        released += order.release()
    for (_, index), messages in lanes.items():
        assert [message for message in released if message.value == b"%d" % index] == messages
    return [message.timestamp()[1] for message in released]


@given(st.lists(st.lists(st.integers(1, 30), max_size=10), min_size=1, max_size=4), st.booleans(), st.data())
def test_any_fetch_order_gives_each_partitions_order_and_rising_times_if_they_rise(partitions, rising, data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ordering, "_LOOK_AHEAD", 3)
        times = merged(
            [sorted(times) if rising else times for times in partitions],
            lambda places: (data.draw(st.sampled_from(places)), data.draw(st.integers(1, 5))),
        )
    assert not rising or times == sorted(times)


@pytest.mark.parametrize("stamp", [0, 10**12])
@pytest.mark.parametrize("at", [0, 99, 500])
@pytest.mark.parametrize("first", [0, -1])
def test_an_odd_stamp_disturbs_no_other_message(stamp, at, first):
    partitions = [list(range(start, 3000, 3)) for start in (1, 2, 3)]
    partitions[0][at] = stamp
    times = merged(partitions, lambda places: (places[first], 100))
    times.remove(stamp)
    assert max(abs(time - expected) for time, expected in zip(times, sorted(times), strict=True)) <= 100


def test_a_partition_that_has_caught_up_holds_nothing_back():
    order, messages = TimeOrder(), [LocalMessage(b"", None, time) for time in range(1000)]
    order.set_ended(("topic", 0), False)
    order.add(("topic", 1), messages)
    assert not order.release()
    order.set_ended(("topic", 0), True)
    assert order.release() == messages[:-63]


def test_large_messages_fill_a_partitions_room_and_still_flow():
    order, messages = TimeOrder(), [LocalMessage(b"", None, time) for time in range(10)]
    order.add(("topic", 0), messages, 1 << 30)
    assert order.full() == {("topic", 0)}
    assert order.release() == messages and not order.full()
