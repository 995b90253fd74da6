"""Dates, times and durations in every spelling, one cell or a column at a time."""

from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftmill.formats.values.times import as_moments, duration_of, is_day_first, moment_of, seconds_of, why_no_time

AFTERNOON = datetime(2024, 3, 25, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-25T14:30:00Z", "2024-03-25 14:30", "2024/3/25 2:30 PM", "2024-03-25T16:30:00.000+02:00"),
        *("25/03/2024 14:30", "3/25/24 2:30:00 pm", "25.03.2024, 14:30", "25-Mar-2024 14:30", "2024年3月25日 14:30"),
        *("March 25th, 2024 at 2:30 p.m.", "Mon, 25 Mar 2024 14:30:00 GMT", "25/Mar/2024:09:30:00 -0500"),
        *("Mon Mar 25 10:30:00 EDT 2024", "20240325T143000Z", "20240325143000", "2024-03-25 15:30:00+01"),
        *("2024-03-25T15:30+01:00[Europe/Paris]", "2024-03-25 14:30:00 +0000 UTC", "1711377000", 1711377000000),
        *(1711377000e6, 1711377000 * 10**9, AFTERNOON, np.datetime64("2024-03-25T14:30", "ns")),
        pd.Timestamp(AFTERNOON).tz_convert("Asia/Tokyo"),
    ],
    ids=str,
)
def test_spellings_of_one_moment(cell):
    assert seconds_of(cell) == AFTERNOON.timestamp()


@pytest.mark.parametrize("cell", [date(2024, 3, 1), 20240301, "1 March 2024", "Mar 2024", "2024-03", "01.03.24"])
def test_dates_are_midnights(cell):
    assert seconds_of(cell) == datetime(2024, 3, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("cell", ["2024-02-30", "13/13/2024", "1.2.34", "2024-01-01 25:00", "soon", None, True, 1e300])
def test_what_is_no_time(cell):
    assert seconds_of(cell) is None


def test_day_and_month_are_settled_by_other_dates_or_refused():
    assert seconds_of("01/02/2024") is None and "day_first" in why_no_time("01/02/2024")
    assert is_day_first(pl.Series(["01/02/2024", "03/03/2024"])) is None
    assert is_day_first(pl.Series(["01/02/2024 10:00", None, "13/02/2024 09:00"])) is True
    assert is_day_first(pl.Series(["01/02/2024", "02/13/2024"])) is False
    assert seconds_of("01/02/2024", True) == seconds_of("02/01/2024", False) == seconds_of("2024-02-01")


moments = st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1))
zones = st.sampled_from([None, UTC, timezone(timedelta(hours=5, minutes=30)), timezone(timedelta(hours=-8))])
texts = st.builds(
    lambda moment, zone, mark: moment.replace(tzinfo=zone).isoformat(mark), moments, zones, st.sampled_from("T ")
)
junk = st.sampled_from([None, "NA", "2024-1-2", "2024-01-02", "2024-01-02T03:04:05Z", "2024-02-31T00:00:00", "12", "x"])


@given(
    st.lists(texts | junk, min_size=1, max_size=6).map(lambda cells: pl.Series(cells, dtype=pl.String))
    | st.lists(st.integers(-(10**18), 10**18) | st.integers(20240101, 20241231), min_size=1).map(pl.Series)
    | st.lists(moments, min_size=1).map(lambda cells: pl.Series(cells).dt.replace_time_zone("Etc/GMT-9"))
    | st.lists(moments.map(datetime.date), min_size=1).map(pl.Series)
)
def test_a_column_means_what_its_cells_do(column):
    column = pl.concat([column] * 20)
    seconds, offsets = as_moments(column)
    found = [None if np.isnan(second) else (second, offset) for second, offset in zip(seconds, offsets, strict=True)]
    assert found == list(map(moment_of, column))


@pytest.mark.parametrize(
    "cell",
    [
        "1h 30m",
        "90 min",
        "1.5h",
        "PT1H30M",
        "01:30",
        "1:30:00",
        "0 days 01:30:00",
        "1 hour, 30 minutes",
        "1:30 AM",
        timedelta(minutes=90),
        pd.Timedelta("90min"),
        np.timedelta64(90, "m"),
        time(1, 30),
    ],
    ids=str,
)
def test_spellings_of_one_duration(cell):
    assert duration_of(cell) == 5400


def test_other_durations():
    cells = ["7d", "P1W", "-1 days +23:00:00", "-PT1H", "-01:00", "250ms", "12 kg", "5", "pt", "", None]
    assert list(map(duration_of, cells)) == [604800, 604800, -3600, -3600, -3600, 0.25, *[None] * 5]
