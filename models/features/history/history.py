"""The history of every key, as the one who learns keeps it."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ....core.packing import pack, unpack
from ....formats.values.cells import column_key, text_of
from ....formats.values.times import is_day_first
from ...settings import LearnerSettings
from . import published
from .entries import (
    blank_features,
    column_in,
    event_of,
    event_times,
    events_of,
    key_hashes,
    sound,
    with_features,
)
from .first_events import FIRST_EVENTS, EarlyBatch, candidates, chosen_plan
from .labels import ArrivedLabels, LateLabelRows, coded, label_values
from .plan import MAX_KEYS, HistoryPlan
from .sums import HEAD, Entries, RecordCopies, count_entries, read_features
from .table import UNPUBLISHED, KeyTable

_STATE = "keys"
_WHAT = "the keys' saved history"
_NO_EVENTS = pl.DataFrame()


class History:
    """Adds to each event what its keys did before it, and then counts it. How rows are batched makes no difference.

    `skip` names columns that are no amounts. `publishing` collects what `published` gives.
    """

    def __init__(
        self,
        keys: Sequence[str],
        time: str | None = None,
        *,
        skip: Sequence[str] = (),
        use: Sequence[str] = (),
        day_first: bool | None = None,
        memory_mb: int = 256,
        publishing: bool = False,
    ) -> None:
        unique = tuple({column_key(key): key for key in keys}.values())
        if not 1 <= len(unique) <= MAX_KEYS:
            raise DriftmillError(f"a history takes 1 to {MAX_KEYS} keys, not {len(unique)}")
        self._skip, self._use = {column_key(name) for name in (*skip, *keys, time or "")}, set(map(column_key, use))
        self._memory_mb, self._publishing = memory_mb, publishing
        self.plan = HistoryPlan(unique, time, day_first=day_first)
        self._sources, self._names = dict[str, str](), list[str]()
        self._table: KeyTable | None = None
        self._early: list[EarlyBatch] = []
        self._unpublished: dict[str, bytes | None] = {}
        self._unsaved = False
        self.events = self._untimed = 0

    @classmethod
    def of(cls, settings: LearnerSettings, skip: Sequence[str] = (), publishing: bool = False) -> Self | None:
        """The history that these settings ask for, if any. `skip` names the label's and the id's columns."""
        if not settings.keys:
            return None
        history = cls(
            settings.keys,
            settings.time,
            skip=(*skip, *settings.ignore, *settings.nominal, settings.weight or ""),
            use=settings.use,
            day_first=settings.day_first,
            memory_mb=settings.history_mb,
            publishing=publishing,
        )
        history.regression = settings.task == "regression"
        return history

    def _adopt(self, plan: HistoryPlan) -> None:
        if plan is not self.plan:
            self.plan, self._sources = plan, plan.names()
            self._names = list(self._sources)

    @property
    def regression(self) -> bool:
        return self.plan.regression

    @regression.setter
    def regression(self, regression: bool) -> None:
        if regression != self.plan.regression:
            self._adopt(replace(self.plan, regression=regression, classes=()))
            self._early = [each._replace(arrivals=[field[:0] for field in each.arrivals]) for each in self._early]
            if self._table is not None:
                self._table.keep_quantities(1 + 2 * len(self.plan.amounts), self.plan.quantities)

    @property
    def clock(self) -> float:
        """The time up to which events have been counted."""
        return -np.inf if self._table is None else self._table.clock

    def sources(self) -> dict[str, str]:
        """The key that each added column is about."""
        return self._sources

    def figures(self) -> dict[str, Any]:
        table = self._table
        return {
            "keys": len(table or ()),
            "forgotten": 0 if table is None else table.forgotten,
            "untimed": self._untimed,
            "half_lives": self.plan.spans(),
            "amounts": list(self.plan.amounts),
        }

    def enrich(
        self, frame: pl.DataFrame, labels: pl.Series | LateLabelRows | None = None, times: Array | None = None
    ) -> pl.DataFrame:
        """The events with their history. A label in a series counts right after its own event.

        `times` are in seconds. They are needed only if there is no time column, and else spare reading it again.
        """
        if not self.events and self.plan.time is None:
            self._adopt(replace(self.plan, by_rows=times is None))
        times = self.times_of(frame, times)
        events = events_of(self.plan, frame, times)
        if not isinstance(labels, LateLabelRows):
            rows = 0 if labels is None else len(labels)
            given = pl.Series([], dtype=pl.String) if labels is None else labels
            labels = LateLabelRows(events.hashes[:rows], times[:rows], given, np.arange(1, rows + 1))
        return self._enrich(frame, events, self._arrivals(labels))

    def take_labels(self, frame: pl.DataFrame, labels: pl.Series, times: Array | None = None) -> None:
        """Count, from now on, the labels of these earlier events."""
        times = np.zeros(len(frame)) if self.plan.by_rows and times is None else self.times_of(frame, times)
        late = LateLabelRows(key_hashes(frame, self.plan.keys), times, labels, np.zeros(len(frame), np.int64))
        self._enrich(_NO_EVENTS, events_of(self.plan, _NO_EVENTS, times[:0]), self._arrivals(late))

    def read(self, frame: pl.DataFrame, times: Array | None = None) -> pl.DataFrame:
        """The events with their history, and nothing counted. A key that has moved past an event gives it none."""
        if self._table is None:
            return frame
        unknown = np.full(len(frame), np.nan) if times is None else times
        times = sound(unknown if self.plan.time is None else event_times(self.plan, frame))
        return with_features(frame, self._names, self._read(self._table, events_of(self.plan, frame, times)))

    def read_row(self, event: Mapping[str, Any]) -> dict[str, float]:
        if self._table is None:
            return {}
        return self._row(self._read(self._table, event_of(self.plan, event, np.nan)))

    def enrich_row(self, event: Mapping[str, Any], label: Any = None) -> dict[str, float]:
        """The columns that `enrich` would add."""
        if self._table is None:
            cells = {name: [text_of(cell)] for name, cell in event.items()}
            frame = pl.DataFrame(cells, dict.fromkeys(cells, pl.String), height=1)
            self.enrich(frame, pl.Series([text_of(label)], dtype=pl.String))
            return {}
        entry = event_of(self.plan, event, self.events)
        return self._row(self._count(self._table, entry, self._arrival(entry, label, 1)))

    def take_label(self, event: Mapping[str, Any], label: Any) -> None:
        entry = event_of(self.plan, event, 0)
        self._enrich(_NO_EVENTS, events_of(self.plan, _NO_EVENTS, entry.times[:0]), self._arrival(entry, label, 0))

    def _arrival(self, entry: Entries, label: Any, before: int) -> ArrivedLabels:
        plan, (value,) = label_values(self.plan, [None if np.isnan(entry.times[0]) else label])
        self._adopt(plan)
        arrival = ArrivedLabels(entry.hashes, entry.times, np.array([value], np.float64), np.array([before]))
        return arrival.take(slice(0)) if np.isnan(value) else arrival

    def times_of(self, frame: pl.DataFrame, times: Array | None = None) -> Array:
        """The times of the events that come next."""
        if times is not None:
            return sound(times)
        if self.plan.time is None:
            return np.arange(self.events, self.events + len(frame), dtype=np.float64)
        if self.plan.day_first is None and (column := column_in(frame, self.plan.time)) is not None:
            self.plan = replace(self.plan, day_first=is_day_first(column))
        return sound(event_times(self.plan, frame))

    def _row(self, features: Array) -> dict[str, float]:
        return dict(zip(self._names, features.ravel().tolist(), strict=True))

    def _read(self, table: KeyTable, events: Entries) -> Array:
        times = np.where(np.isnan(events.times), table.now, events.times)[:, None].repeat(len(self.plan.keys), 1)
        features = blank_features(self.plan, len(times))
        read_features(table.store.records, table.slots(events.hashes), times, events.values, features)
        return features

    def _arrivals(self, late: LateLabelRows) -> ArrivedLabels:
        plan, arrivals = coded(self.plan, late)
        self._adopt(plan)
        return arrivals

    def _enrich(self, frame: pl.DataFrame, events: Entries, arrivals: ArrivedLabels) -> pl.DataFrame:
        if self._table is not None:
            return with_features(frame, self._names, self._count(self._table, events, arrivals))
        early, self._unsaved = min(FIRST_EVENTS - self.events, len(frame)), True
        numeric, waiting = candidates(frame[:early], self._skip, self._use), arrivals.before <= early
        self._early.append(EarlyBatch(events.times[:early], events.hashes[:early], numeric, arrivals.take(waiting)))
        self.events += early
        if self.events < FIRST_EVENTS:
            return frame
        table = self._start()
        later = events_of(self.plan, frame[early:], events.times[early:])
        features = blank_features(self.plan, len(frame))
        features[:, :, early:] = self._count(table, later, arrivals.take(~waiting, early))
        return with_features(frame, self._names, features)

    def _start(self) -> KeyTable:
        """Choose the plan, and count the events that waited for it."""
        batches, self._early, self.events = self._early, [], 0
        self._adopt(chosen_plan(self.plan, batches))
        first = replace(self.plan, classes=())
        self._table = KeyTable(first.rates(), first.quantities, self._memory_mb)
        for batch in batches:
            self._count(self._table, batch.events(self.plan), ArrivedLabels(*batch.arrivals))
        return self._table

    def _count(self, table: KeyTable, events: Entries, arrivals: ArrivedLabels) -> Array:
        plan, rows = self.plan, len(events.times)
        values = np.ones((len(arrivals.labels), 1 + plan.kinds))
        known = arrivals.labels[:, None]
        values[:, 1:] = known if plan.regression else known == np.arange(1, 1 + plan.kinds)
        labels = Entries(arrivals.times, arrivals.hashes, values)
        features, done = blank_features(plan, rows), np.zeros(2, np.int64)
        while done.tolist() != [rows, len(values)]:
            self._prepare(table, arrivals, done)
            size = (rows + len(values) - done.sum()) * len(plan.keys) if self._publishing else 0
            sums = np.empty((size, *table.store.records.sums.shape[1:]), np.float32)
            copies = RecordCopies(np.empty(size, HEAD), sums, np.empty(size), np.empty(size, np.int64))
            if copied := count_entries(
                table.store, table.room, events, labels, arrivals.before, done, copies, features
            ):
                self._unpublished |= published.copied_fields(copies, copied)
        self.events, self._untimed = self.events + rows, self._untimed + int(np.isnan(events.times).sum())
        self._unsaved = True
        return features

    def _prepare(self, table: KeyTable, arrivals: ArrivedLabels, done: Array) -> None:
        """Make room for the next entry. A class gets its sums only as it arrives, so no earlier row can tell of it."""
        row, label = done
        if not self.plan.regression and label < len(arrivals.labels) and arrivals.before[label] <= row:
            held, needed = table.store.records.sums.shape[1], 2 + 2 * len(self.plan.amounts) + arrivals.labels[label]
            if needed > held:
                table.keep_quantities(held, int(needed))
        forgotten = table.make_room(len(self.plan.keys))
        if self._publishing and len(forgotten):
            self._unpublished |= published.deleted_fields(forgotten)

    def published(self) -> dict[str, bytes | None]:
        """The changes, since the last call, to the hash that `RedisHistory` reads."""
        if self._table is None:
            return {}
        changes, self._unpublished = self._unpublished, {}
        records, slots = self._table.store.records, self._table.drain(UNPUBLISHED)
        if len(slots):
            changes |= published.fields(records.heads[slots], records.sums[slots])
            changes[published.PLAN] = msgspec.json.encode(self.plan)
            changes[published.NOW] = repr(self._table.now).encode()
        return changes

    def changes(self) -> dict[str, bytes | None]:
        """The parts of the checkpoint that have changed since the last call."""
        if not self._unsaved:
            return {}
        self._unsaved = False
        return {_STATE: pack(self._state())} | ({} if self._table is None else self._table.changes())

    def restore(self, saved: Mapping[str, bytes]) -> None:
        """Go on from all the parts that `changes` has given, if there are any."""
        if _STATE in saved:
            self._restore(unpack(saved[_STATE], _WHAT), saved)

    def _state(self) -> dict[str, Any]:
        table = None if self._table is None else self._table.state()
        return {
            "plan": self.plan,
            "events": self.events,
            "untimed": self._untimed,
            "early": self._early,
            "table": table,
        }

    def _restore(self, state: Mapping[str, Any], saved: Mapping[str, bytes]) -> None:
        self._adopt(msgspec.convert(state["plan"], HistoryPlan))
        self.events, self._untimed = state["events"], state["untimed"]
        self._early = [EarlyBatch(*batch) for batch in state["early"]]
        if state["table"]:
            self._table = KeyTable(self.plan.rates(), self.plan.quantities, self._memory_mb)
            self._table.restore(state["table"], saved)

    def to_bytes(self, most_mb: int | None = None) -> bytes:
        """Beyond `most_mb`, the keys that have been idle longest are left out."""
        records = None if self._table is None else self._table.records(self._table.newest(most_mb))
        options = {"skip": sorted(self._skip), "use": sorted(self._use), "memory_mb": self._memory_mb}
        return pack(self._state() | {"options": options, "records": records})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        state = unpack(data, _WHAT)
        try:
            history = cls(state["plan"]["keys"], state["plan"]["time"], **state["options"])
            history._restore(state, {})
            if history._table is not None:
                history._table.put(*state["records"])
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise DriftmillError(f"{_WHAT} is corrupt: {error}") from error
        return history

    def __reduce__(self) -> tuple[Any, ...]:
        return History.from_bytes, (self.to_bytes(),)

    def emptied(self) -> Self:
        """One with the same features that has counted nothing."""
        history = type(self)(self.plan.keys, memory_mb=self._memory_mb)
        history._adopt(self.plan)
        if self._table is not None:
            history._table = KeyTable(self.plan.rates(), self.plan.quantities, self._memory_mb)
        return history

    def copy(self) -> Self:
        return self.from_bytes(self.to_bytes())
