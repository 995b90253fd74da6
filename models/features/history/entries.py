"""Raw rows as the history counts them, and its features as columns."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from ....formats.values.cells import as_text, column_key, text_of
from ....formats.values.times import as_seconds, seconds_of
from ..cells import amount_of, numbers
from .plan import HistoryPlan
from .sums import NO_KEY, Entries, hash_texts

_LARGEST = 1e15  # Far inside float32, so that no sum overflows.


def _spelled_in(names: Any, name: str) -> Any:
    """The one among `names` that `name` means, if any."""
    if name in names:
        return name
    wanted = column_key(name)
    return next((each for each in names if column_key(str(each)) == wanted), None)


def column_in(frame: pl.DataFrame, name: str) -> pl.Series | None:
    found = _spelled_in(frame.columns, name)
    return None if found is None else frame.get_column(found)


def _hashes(key: str, text: str, lengths: Array) -> Array:
    hashes, salt = np.empty(len(lengths), np.uint64), zlib.crc32(column_key(key).encode())
    hash_texts(np.frombuffer(text.encode("utf-8", "replace"), np.uint8), lengths, salt, hashes)
    return hashes


def key_hashes(frame: pl.DataFrame, keys: Sequence[str]) -> Array:
    """`[row, key]`. The same text in two columns is two keys."""
    hashes = np.full((len(frame), len(keys)), NO_KEY, np.uint64)
    for place, key in enumerate(keys):
        if (column := column_in(frame, key)) is not None and len(column):
            texts = as_text(column)
            lengths = texts.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
            hashes[:, place] = _hashes(key, texts.str.join("").item(), lengths)
    return hashes


def event_times(plan: HistoryPlan, frame: pl.DataFrame) -> Array:
    """In seconds, NaN where the time column has none."""
    column = column_in(frame, plan.time or "")
    return np.full(len(frame), np.nan) if column is None else as_seconds(column, plan.day_first)


def sound(times: Array) -> Array:
    return np.where(abs(times) <= _LARGEST, times, np.nan).astype(np.float64, copy=False)


def event_values(amounts: Sequence[Array], rows: int) -> Array:
    """A refund counts by its size."""
    values = np.ones((rows, 1 + 2 * len(amounts)))
    for place, column in enumerate(amounts):
        known = values[:, 1 + 2 * place] = abs(column) <= _LARGEST
        values[:, 2 + 2 * place] = np.where(known, abs(column), 0)
    return values


def events_of(plan: HistoryPlan, frame: pl.DataFrame, times: Array) -> Entries:
    columns = [column_in(frame, name) for name in plan.amounts]
    amounts = [np.full(len(frame), np.nan) if column is None else numbers(column)[0] for column in columns]
    values = event_values([np.asarray(each, np.float64) for each in amounts], len(frame))
    return Entries(times, key_hashes(frame, plan.keys), values)


def event_of(plan: HistoryPlan, event: Mapping[str, Any], time: float) -> Entries:
    """As `events_of` for one row, without the cost of a frame. `time` serves if the plan has no time column."""
    cells = {name: event.get(_spelled_in(event, name)) for name in (*plan.keys, *plan.amounts)}
    if plan.time is not None:
        seconds = seconds_of(event.get(_spelled_in(event, plan.time)), plan.day_first)
        time = seconds if seconds is not None and abs(seconds) <= _LARGEST else np.nan
    hashes, values = np.empty((1, len(plan.keys)), np.uint64), [1.0]
    for place, key in enumerate(plan.keys):
        text = text_of(cells[key]) or ""
        hashes[0, place] = _hashes(key, text, np.array([len(text.encode("utf-8", "replace"))]))[0]
    for name in plan.amounts:
        number = None if (cell := text_of(cells[name])) is None else amount_of(cell)
        values += (1.0, abs(number)) if number is not None and abs(number) <= _LARGEST else (0.0, 0.0)
    return Entries(np.array([time], np.float64), hashes, np.array([values]))


def blank_features(plan: HistoryPlan, rows: int) -> Array:
    """`[feature, key, row]`"""
    features = 3 + 3 * len(plan.amounts) + len(plan.half_lives) * (1 + plan.kinds)
    return np.full((features, len(plan.keys), rows), np.nan, np.float32)


def with_features(frame: pl.DataFrame, names: Sequence[str], features: Array) -> pl.DataFrame:
    if not names:
        return frame
    added = pl.from_numpy(features.reshape(len(names), -1).T, list(names), orient="row")
    kept = frame.drop(names, strict=False) if not set(names).isdisjoint(frame.columns) else frame
    return kept.hstack(added) if kept.width else added
