from hypothesis import given
from hypothesis import strategies as st

from driftmill.topology.backends.memory import LocalMessage
from driftmill.topology.runtime.ordering import TimeOrder


@given(st.lists(st.lists(st.integers(1, 30), max_size=10), min_size=1, max_size=4), st.booleans(), st.data())
def test_any_fetch_order_gives_each_partitions_order_and_rising_times_if_they_rise(partitions, rising, data):
    unread = {
        ("topic", index): [LocalMessage(b"%d" % index, None, time) for time in (sorted(times) if rising else times)]
        for index, times in enumerate(partitions)
    }
    expected, order, released = {place: list(messages) for place, messages in unread.items()}, TimeOrder(), []
    for place in unread:
        order.add(place)
    while unread:
        place, count = data.draw(st.sampled_from(sorted(unread))), data.draw(st.integers(1, 5))
        if unread[place]:
            order.add(place, unread[place][:count])
            del unread[place][:count]
        else:
            order.reached_end(place)
            del unread[place]
        watermark_ms = order.watermark_ms
        new = order.release()
        assert not rising or all(message.timestamp()[1] >= watermark_ms for message in new)
        released += new
    for (_, index), messages in expected.items():
        assert [message for message in released if message.value == b"%d" % index] == messages
    times = [message.timestamp()[1] for message in released]
    assert not rising or times == sorted(times)
