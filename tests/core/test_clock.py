import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftmill.core.clock import NEVER, StreamClock

DAY = 86_400_000


@pytest.mark.parametrize("gap_ms", [1, 1000, DAY])
def test_a_steady_stream_of_any_pace_is_followed_exactly(gap_ms):
    times = np.random.default_rng(0).exponential(gap_ms, 5000).cumsum().astype(np.int64)
    assert (StreamClock().advance(times)[63:] == times[63:]).mean() > 0.999


@pytest.mark.parametrize("odd", [slice(0, 1), slice(1, 2), slice(500, 501), slice(500, 530), slice(9, None, 10)])
@pytest.mark.parametrize("shift", [DAY, -DAY, 1 << 62])
def test_odd_stamps_are_set_aside(odd, shift):
    true = 10 * DAY + 10 * np.arange(1001)
    times = true.copy()
    times[odd] += shift
    now = StreamClock().advance(times)
    assert (now <= true).all() and now[-1] == true[-1]


def test_a_real_jump_is_followed_once_most_witnesses_have_made_it():
    now = StreamClock().advance([0] * 100 + [DAY] * 100)
    assert now[0] == NEVER and np.flatnonzero(now == DAY)[0] == 131


@given(st.lists(st.lists(st.integers(0, 20_000), max_size=90), min_size=1, max_size=5))
def test_batch_cuts_and_restarts_change_nothing(batches):
    clock, times = StreamClock(), []
    for batch in batches:
        clock = StreamClock(clock.state())
        times += clock.advance(batch).tolist()
    assert times == StreamClock().advance([time for batch in batches for time in batch]).tolist() == sorted(times)
