"""Dates, times and durations, in the spellings that people and programs use."""

import functools
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .cells import LONGEST_VALUE, distinct, number_of, text_of

Floats = NDArray[np.float64]

DAY = 86_400
_EPOCH = date(1970, 1, 1).toordinal()
_LAST_SECOND = 1e11  # A larger number counts thousandths, millionths or billionths of a second.
_FEW_CELLS = 16
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = "jan(?:uary)?|feb(?:ruary)?|march|april|june|july|august|sept(?:ember)?|october|(?:nov|dec)ember"
_ZONES = {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES |= {"cet": 1, "cest": 2, "bst": 1, "eet": 2, "eest": 3, "jst": 9}

_NAMED = rf"(?P<name>{_MONTH_NAME}|{'|'.join(_MONTHS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_CLOCK = (
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?|(?= ?[ap]))(?: ?(?P<half>[ap])\.?m\.?)?"
)
_ZONE = (
    rf" ?(?:(?P<zone>{'|'.join(_ZONES)})|(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)"
    r"(?: ?[\[(].*[\])]| [a-z]{3,4})?"
)
_DATES = (
    r"(?P<year>\d{4})(?:[-/.]|年)(?P<month>\d\d?)(?:[-/.]|月)(?P<day>\d\d?)日?",
    r"(?P<first>\d\d?)(?P<mark>[-/])(?P<other>\d\d?)(?P=mark)(?P<year>\d{4}|\d\d)",
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4}|(?<=\d\d\.\d\d\.)\d\d)",
    rf"{_DAY}[-/ ]?{_NAMED},?[-/ ]?(?P<year>\d{{4}}|\d\d)",
    rf"{_NAMED}[-/ ]{_DAY},?[-/ ](?P<year>\d{{4}})",
    rf"(?P<year>\d{{4}})[-/ ]{_NAMED}[-/ ]{_DAY}",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_SPELLINGS = (
    *(rf"{_WEEKDAY}{each}(?:(?:,? (?:at )?|[t:_]){_CLOCK}{_ZONE})?" for each in _DATES),
    rf"{_WEEKDAY}{_NAMED} {_DAY} {_CLOCK}{_ZONE} (?P<year>\d{{4}})",
    rf"(?P<year>\d{{4}})(?P<month>\d\d)(?P<day>\d\d)[t _-]?"
    rf"(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d(?:\.\d+)?){_ZONE}",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    rf"{_NAMED}[- ](?P<year>\d{{4}})",
)
# What polars reads by itself, and exactly as `moment_of` does.
_ISO = r"^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,6})?(Z|[+-][0-9]{2}:[0-9]{2})?)?$"

_UNITS = {
    name: seconds
    for names, seconds in {
        "w wk week weeks": 7 * DAY,
        "d day days": DAY,
        "h hr hrs hour hours": 3600,
        "m min mins minute minutes": 60,
        "s sec secs second seconds": 1,
        "ms": 1e-3,
        "us µs": 1e-6,
        "ns": 1e-9,
    }.items()
    for name in names.split()
}
_AMOUNT = r"(\d+(?:\.\d+)?) ?([a-zµ]+),? ?"
_PERIOD = r"p(?=.*\d)(\d+[wd])?(?:t((?:\d+(?:\.\d+)?[hms])+))?"
_SPAN = rf"(?P<minus>-)?(?P<amounts>(?:{_AMOUNT})*)(?:\+?(?P<clock>\d+:\d\d(?::\d\d(?:\.\d+)?)?))?"

_pattern = functools.cache(lambda text: re.compile(text, re.ASCII))  # Most runs need none of them.


class Moment(NamedTuple):
    seconds: float
    """Since 1970 began in UTC. A time without a zone is taken for UTC."""
    offset: float
    """How many seconds its clock is ahead of UTC."""


def _fields(text: str) -> dict[str, Any] | None:
    if len(text) > LONGEST_VALUE:
        return None
    text = " ".join(text.lower().split())
    match = next(filter(None, (_pattern(spelling).fullmatch(text) for spelling in _SPELLINGS)), None)
    return match and {name: value for name, value in match.groupdict().items() if value}


def _clock_seconds(fields: dict[str, Any]) -> float | None:
    hour, minute = int(fields.get("hour") or 0), int(fields.get("minute") or 0)
    second = float((fields.get("second") or "0").replace(",", "."))
    if hour > (12 if fields.get("half") else 24) or minute > 59 or second >= 61:
        return None
    if fields.get("half"):
        hour = hour % 12 + 12 * (fields["half"] == "p")
    return 3600 * hour + 60 * minute + second


def _midnight(year: int, month: int, day: int) -> int | None:
    try:
        return (date(year, month, day).toordinal() - _EPOCH) * DAY
    except ValueError:
        return None


def _from_fields(fields: dict[str, Any], day_first: bool | None) -> Moment | None:
    if "first" in fields:
        first, other = int(fields["first"]), int(fields["other"])
        if first != other and max(first, other) <= 12 and day_first is None:
            return None
        day, month = (first, other) if first > 12 or (day_first and other <= 12) else (other, first)
    else:
        day, month = int(fields.get("day", 1)), int(fields.get("month") or _MONTHS.index(fields["name"][:3]) + 1)
    year = int(fields["year"])
    if len(fields["year"]) == 2:
        year += 1900 if year >= 69 else 2000
    midnight, clock = _midnight(year, month, day), _clock_seconds(fields)
    if midnight is None or clock is None:
        return None
    offset = 3600 * (int(fields.get("hours", 0)) + _ZONES.get(fields.get("zone", ""), 0))
    offset = (offset + 60 * int(fields.get("minutes", 0))) * (-1 if fields.get("sign") == "-" else 1)
    return Moment(((midnight - offset) * 1_000_000 + round(clock * 1e6)) / 1e6, offset)


def _from_number(number: float) -> Moment | None:
    if number.is_integer() and 19_000_101 <= number <= 21_001_231:
        midnight = _midnight(int(number) // 10_000, int(number) // 100 % 100, int(number) % 100)
        if midnight is not None:
            return Moment(float(midnight), 0)
    scale = next((scale for scale in (1, 1e3, 1e6, 1e9) if abs(number) < scale * _LAST_SECOND), None)
    return Moment(number / scale, 0) if scale else None


@functools.lru_cache(maxsize=1 << 12)
def written_moment(text: str, day_first: bool | None = None) -> Moment | None:
    """The time that a text from `text_of` spells out. `01/02/2024` is none until `day_first` says how to read it."""
    if _pattern(_ISO).match(text):  # The usual spelling, which Python reads ten times faster than the patterns do.
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            return Moment(moment.timestamp(), (moment.utcoffset() or timedelta()).total_seconds())
    fields = _fields(text)
    return _from_fields(fields, day_first) if fields else None


def moment_of(cell: Any, day_first: bool | None = None) -> Moment | None:
    """As `written_moment`, for any cell. A number is a date such as 20240102, or counts from 1970."""
    text = text_of(cell)
    if text is None or len(text) > LONGEST_VALUE:
        return None
    if moment := written_moment(text, day_first):
        return moment
    number = number_of(text)
    return None if number is None or not text[-1].isdigit() else _from_number(number)


def seconds_of(cell: Any, day_first: bool | None = None) -> float | None:
    moment = moment_of(cell, day_first)
    return moment.seconds if moment else None


def is_ambiguous(text: str) -> bool:
    """Whether it is a date whose day and month could change places."""
    return not written_moment(text) and bool(written_moment(text, True))


def why_no_time(cell: Any) -> str:
    text = text_of(cell) or ""
    if is_ambiguous(text):
        return f"{text!r} may have its day or its month first, and no other date tells; set day_first"
    return f"{text[:80]!r} is no date or time" if text else "the time is missing"


def day_first_among(texts: Iterable[str]) -> bool | None:
    """What most of the dates that can be read in only one way say, if there are any."""
    dates = (fields for fields in map(_fields, texts) if fields and "first" in fields)
    lead = sum((int(fields["first"]) > 12) - (int(fields["other"]) > 12) for fields in dates)
    return lead > 0 if lead else None


def is_day_first(column: pl.Series) -> bool | None:
    if column.dtype != pl.String:
        return None
    dates = column.str.extract(r"^(?:\s*[A-Za-z]+,?\s)?\s*([0-9]{1,2}[-/][0-9]{1,2}[-/][0-9]{2,4})\b")
    return day_first_among(dates.drop_nulls().unique().to_list())


def _iso_moments(column: pl.Series, first: str) -> tuple[Floats, Floats]:
    """For the cells that are spelled like the first."""
    zone = match[0] if (match := _pattern(r"Z$|[+-]\d\d:\d\d$").search(first)) else ""
    form = "%Y-%m-%d" + (first[10] + "%H:%M:%S%.f" if len(first) > 10 else "")
    clocks = column.str.to_datetime(form + zone, time_unit="us", strict=False, cache=False)
    micros = clocks.to_physical().set(~column.str.contains(_ISO).fill_null(False), None)
    offset = moment.offset if (moment := written_moment(first)) else math.nan
    return (micros.to_numpy() - offset * 1e6) / 1e6, np.full(len(column), float(offset))


def as_moments(column: pl.Series, day_first: bool | None = None) -> tuple[Floats, Floats]:
    """Each cell's `Moment`, as seconds that are NaN where there is none, and offsets."""
    seconds, offsets = np.full(len(column), np.nan), np.zeros(len(column))
    if column.dtype == pl.Date or column.dtype == pl.Datetime:
        column = column.cast(pl.Datetime("us")) if column.dtype == pl.Date else column
        micros = column.dt.epoch("us").to_numpy()
        return micros / 1e6, (column.dt.replace_time_zone(None).dt.epoch("us").to_numpy() - micros) / 1e6
    if column.dtype == pl.String and len(column) > max(column.null_count(), _FEW_CELLS):
        first = column[0] or column.drop_nulls()[0]
        if _pattern(_ISO).match(first):
            seconds, offsets = _iso_moments(column, first)
        elif first.isdigit() and (whole := column.cast(pl.Int64, strict=False)).null_count() == column.null_count():
            column = whole
    if column.dtype.is_numeric():
        numbers = column.cast(pl.Float64).to_numpy()
        sizes = np.abs(numbers)
        scales = np.select([sizes < scale * _LAST_SECOND for scale in (1, 1e3, 1e6, 1e9)], [1, 1e3, 1e6, 1e9], np.nan)
        seconds = np.where((numbers >= 19_000_101) & (numbers <= 21_001_231), np.nan, numbers / scales)
    if len(rest := np.flatnonzero(np.isnan(seconds))):
        cells, indices = distinct(column.gather(rest))
        found = np.array([moment_of(cell, day_first) or (np.nan, 0) for cell in cells], np.float64)
        seconds[rest], offsets[rest] = found[indices].T
    return seconds, offsets


def as_seconds(column: pl.Series, day_first: bool | None = None) -> Floats:
    return as_moments(column, day_first)[0]


def duration_of(cell: Any) -> float | None:
    """The seconds in `7d`, `1h 30m`, `PT5M` or `2 days 01:30:00`, or from midnight to `1:30 PM`."""
    text = (text_of(cell) or "").lower()
    if not 0 < len(text) <= LONGEST_VALUE:
        return None
    if (clock := _pattern(_CLOCK).fullmatch(text)) and clock["half"]:
        return _clock_seconds(clock.groupdict())
    if period := _pattern(f"(-?){_PERIOD}").fullmatch(text):
        text = "".join(period.groups(""))
    span = _pattern(_SPAN).fullmatch(text)
    if not span or not (span["amounts"] or span["clock"]):
        return None
    amounts = _pattern(_AMOUNT).findall(span["amounts"])
    if any(unit not in _UNITS for _, unit in amounts):
        return None
    whole = sum(float(amount) * _UNITS[unit] for amount, unit in amounts)
    rest = sum(float(part) * unit for part, unit in zip((span["clock"] or "0").split(":"), (3600, 60, 1), strict=False))
    # In `-1 days +23:00:00`, as Python and pandas write it, only the days are negative.
    return round((rest - whole if whole else -rest) if span["minus"] else whole + rest, 6)
