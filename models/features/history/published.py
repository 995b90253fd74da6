"""The history in Redis: a field for each key, named by its hash, which a learn job writes and servers read."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from .entries import blank_features, event_of, event_times, events_of, sound, with_features
from .plan import HistoryPlan
from .sums import (
    COPY_PLACES,
    COPY_SPANS_S,
    HEAD,
    LATEST,
    NEVER,
    NO_KEY,
    UNSEEN,
    UNUSABLE,
    Entries,
    KeyRecords,
    RecordCopies,
    read_features,
)

HISTORY = "history"  # The name of a job's hash.
PLAN, NOW = "plan", "now"

_TIMES = ("latest", "settled", "seen", "turned", "turned_before")
_PAUSE_S = 1.0
_PAUSE_OVER_WAIT = 10  # So that a Redis that hangs takes a tenth of the time at most.
_log = logging.getLogger(__name__)


def _layout(quantities: int) -> np.dtype[Any]:
    """The sums come last, so that a record from before a class appeared only needs zeros at its end."""
    return np.dtype([*[(name, "<f8") for name in (*_TIMES, "until")], ("sums", "<f4", (quantities, LATEST + 1))])


def _names(hashes: Array, places: Array | int = -1) -> list[str]:
    """The fields of the records themselves, or of their copies in `places`."""
    return (hashes + np.asarray(places + 1, np.uint64)).astype(">u8").tobytes().hex(" ", 8).split()


def fields(heads: Array, sums: Array, until: Array | float = np.inf, places: Array | int = -1) -> dict[str, bytes]:
    records = np.empty(len(heads), _layout(sums.shape[1]))
    for name in _TIMES:
        records[name] = heads[name]
    records["until"], records["sums"] = until, sums
    return dict(zip(_names(heads["hash"], places), records.view(f"V{records.itemsize}").tolist(), strict=True))


def copied_fields(copies: RecordCopies, count: int) -> dict[str, bytes]:
    return fields(*(column[:count] for column in copies))


def deleted_fields(heads: Array) -> dict[str, None]:
    copied = heads["hash"][heads["copied"][:, 0] > NEVER]
    copies = [name for place in range(COPY_PLACES) for name in _names(copied, place)]
    return dict.fromkeys(_names(heads["hash"]) + copies)


class _Known(NamedTuple):
    written: bytes
    plan: HistoryPlan
    names: list[str]


class _PlanChangedError(Exception):
    pass


class RedisHistory:
    """Gives events their keys' history from before their own times, whether or not the learn job has counted them.

    It never raises for Redis's sake: events then get no history, and are marked as incomplete. Threads may share it.
    """

    def __init__(self, client: Any, key: str) -> None:
        self._client, self._key = client, key
        self._known: _Known | None = None
        self._retry_at = 0.0
        self.away = False
        """Whether the last attempt to reach Redis failed."""

    def read(self, frame: pl.DataFrame, times: Array | None = None) -> tuple[pl.DataFrame, Array]:
        """The frame with its history, and which rows have all of it. `times` serve if the job has no time column."""

        def events(plan: HistoryPlan) -> Entries:
            given = np.full(len(frame), time.time()) if times is None else times
            return events_of(plan, frame, sound(given if plan.time is None else event_times(plan, frame)))

        names, features, complete = self._features(events, len(frame))
        return with_features(frame, names, features), complete

    def sources(self) -> dict[str, str]:
        """The key that each added column is about. Empty if the job has published no history."""
        self.read_row({})
        return self._known.plan.names() if self._known else {}

    def read_row(self, event: Mapping[str, Any]) -> tuple[dict[str, float], bool]:
        names, features, complete = self._features(lambda plan: event_of(plan, event, time.time()), 1)
        return dict(zip(names, features.ravel().tolist(), strict=True)), bool(complete[0])

    def _features(self, events: Callable[[HistoryPlan], Entries], rows: int) -> tuple[list[str], Array, Array]:
        import redis

        if (started := time.monotonic()) >= self._retry_at:
            try:
                for _ in range(3):
                    try:
                        if known := self._known:
                            return known.names, *self._look_up(known, events(known.plan))
                        self._fetch(None, [])
                        break
                    except _PlanChangedError:
                        continue
            except redis.RedisError as error:
                if not self.away:
                    _log.warning("answering without the keys' history, since Redis is away: %s", error)
                self.away, now = True, time.monotonic()
                self._retry_at = now + max(_PAUSE_S, _PAUSE_OVER_WAIT * (now - started))
        if known := self._known:
            return known.names, blank_features(known.plan, rows), np.zeros(rows, bool)
        return [], np.empty(0), np.zeros(rows, bool)

    def _fetch(self, known: _Known | None, names: list[str]) -> tuple[bytes, list[bytes | None]]:
        """The plan comes with the records, so that they are known to belong together."""
        written, now, *values = self._client.hmget(self._key, [PLAN, NOW, *names])
        self.away = False
        if written != (known and known.written):
            plan = msgspec.json.decode(written, type=HistoryPlan) if written else None
            self._known = _Known(written, plan, list(plan.names())) if plan else None
            raise _PlanChangedError
        return now, values

    def _records(self, known: _Known, names: list[str]) -> tuple[float, Array, Array]:
        """The learn job's time, the records that exist, and each name's place among them."""
        now, values = self._fetch(known, names)
        layout = _layout(known.plan.quantities)
        size, present = layout.itemsize, np.array([value is not None for value in values], bool)
        found = list(filter(None, values))
        if set(map(len, found)) - {size}:
            found = [value[:size].ljust(size, b"\0") for value in found]
        return float(now), np.frombuffer(b"".join(found), layout), np.where(present, present.cumsum() - 1, UNSEEN)

    def _look_up(self, known: _Known, events: Entries) -> tuple[Array, Array]:
        hashes = events.hashes.ravel()
        distinct, places = np.unique(hashes, return_inverse=True)
        now, records, slots = self._records(known, _names(distinct))
        slots = np.where(hashes == NO_KEY, UNUSABLE, slots[places])
        times = np.where(np.isnan(events.times), now, events.times).repeat(len(known.plan.keys))
        complete = np.ones(len(hashes), bool)
        found = np.flatnonzero(slots >= 0)
        if len(passed := found[records["settled"][slots[found]] >= times[found]]):
            copies, chosen = self._copies(known, hashes[passed], times[passed])
            usable = complete[passed] = chosen >= 0
            slots[passed] = np.where(usable, len(records) + chosen, UNUSABLE)
            records, passed = np.concatenate([records, copies]), passed[usable]
            # A copy knows nothing after `until`, and fading it further would show a lull that never was.
            times[passed] = np.minimum(times[passed], records["until"][slots[passed]])
        heads, shape = np.zeros(len(records), HEAD), events.hashes.shape
        for name in _TIMES:
            heads[name] = records[name]
        features = blank_features(known.plan, shape[0])
        held = KeyRecords(heads, records["sums"].copy(), known.plan.rates())
        read_features(held, slots.reshape(shape), times.reshape(shape), events.values, features)
        return features, np.asarray(complete.reshape(shape).all(axis=1))

    def _copies(self, known: _Known, hashes: Array, times: Array) -> tuple[Array, Array]:
        """The keys' earlier records, and the newest one from before each time, or -1."""
        distinct, places = np.unique(hashes, return_inverse=True)
        names = _names(distinct[:, None], np.arange(COPY_PLACES))
        _, copies, slots = self._records(known, names)
        if not len(copies):
            return copies, np.full(len(hashes), -1)
        slots, times = slots.reshape(-1, COPY_PLACES)[places], times[:, None]
        settled, until = copies["settled"][slots], copies["until"][slots]
        usable = (slots >= 0) & (settled < times) & (times - until <= COPY_SPANS_S[-1])
        best = np.where(usable, until, -np.inf).argmax(axis=1)
        return copies, np.where(usable.any(axis=1), slots[np.arange(len(slots)), best], -1)
