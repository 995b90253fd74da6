"""Labels that come after their events, on a topic of their own."""

import functools
from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from ....core.packing import pack, unpack
from ....formats.values.cells import as_text, column_key, text_of
from ....models.features.history import LateLabelRows
from ....models.features.pipeline import Rejected
from ...runtime.context import Context
from ...runtime.job import EVENTS
from ...runtime.rows import Origin, Rows, all_but
from .join import ID, LABEL, NOTHING, ORIGIN, OWN, ROW, TEXT, Arrivals, Join, Pairs
from .keys import Keys
from .messages import Lesson, Poll
from .served import ServedModel, said_columns
from .settings import LateLabelSettings, LearnSettings
from .upgrade import upgrade_joins
from .waiting import only, together

LABELS, PREDICTIONS = "labels", "predictions"
PARTS = ("unjoined", "unscored", "served")

_TIME = f"{OWN}time"
_ANY_TIME_MS = 1 << 62
_SPARE_UNSCORED = 100_000
_FIRST_WAIT = "keys, first wait"  # It is dropped with the history.
_DELAY_ROWS = 2000
_NO_PAIRS = Pairs(np.empty(0, np.int64), [], np.empty(0, np.int64))
_ID_BYTES = 250  # What Python needs to find a waiting row by its id.


class LateLabels:
    """Joins labels to events, to learn from, and then to the predictions that were served, to score them.

    The second join knows no time, since a replayed event is answered long after its record time.
    """

    def __init__(
        self,
        settings: LearnSettings,
        context: Context,
        saved: Mapping[str, bytes],
        served: ServedModel,
        keys: Keys | None,
    ) -> None:
        assert settings.labels
        self._settings: LateLabelSettings = settings.labels
        self._job, self._context, self._served, self._keys = settings, context, served, keys
        self._default = text_of(self._settings.default)
        self._events = Join("unjoined", self._settings.wait_ms, saved, hold=self._default is not None)
        self._predictions = Join("unscored", _ANY_TIME_MS, saved)
        counts: list[int] = unpack(saved["served"], "the served score") if "served" in saved else [0, 0]
        self._scored, self._right = counts
        self._obsolete = upgrade_joins(self._events, self._predictions, saved)
        #: When the history's first wait ends, and the number of the first event after that.
        self._first_wait: list[int] = (
            unpack(saved[_FIRST_WAIT], "the first wait") if _FIRST_WAIT in saved else [_ANY_TIME_MS] * 2
        )
        self._overflowed_at = -_ANY_TIME_MS
        self.delay = 0.0
        """How many events come between one and its label, lately."""

    def take(self, poll: Poll) -> list[Lesson]:
        events, labels = [], []
        for rows in poll.parts:
            if rows.role == EVENTS:
                events.append(self._with_ids(rows, self._settings.id))
            elif rows.role == LABELS:
                labels.append(self._with_ids(rows, self._settings.id, self._job.label))
            else:
                rows, ids = self._with_ids(rows, "id", "prediction")
                self._score(Arrivals(said_columns(rows).with_columns(ids), np.zeros(len(rows), np.int64)), NOTHING)
        unjoined, lessons, joined = self._labels(labels), list[Lesson](), 0
        events = [(rows, ids) for rows, ids in events if len(rows)]
        reached_ms = np.maximum.accumulate(unjoined.times_ms)
        for place, part in enumerate(events or [None], 1):
            arrivals, last = self._events_of(*part) if part else NOTHING, place >= len(events)
            stop = len(reached_ms) if last else max(joined, int(np.searchsorted(reached_ms, arrivals.times_ms[-1])))
            pairs, repeated = self._events.offer(arrivals, unjoined.part(slice(joined, stop)))
            self._refuse([part[0]] if part else [], repeated[ROW])
            self._refuse([rows for rows, _ in labels], [joined + row for row in repeated[LABEL]])
            due = self._expire(poll.watermark_ms, arrivals) if last else _NO_PAIRS
            if part or len(pairs.numbers) or len(due.numbers):
                self._complete(arrivals, repeated[ROW], pairs, due)
            lessons += self._lessons(pairs if self._default is None else due)
            joined = stop
        self._shed(poll.watermark_ms)
        return lessons

    def _with_ids(self, rows: Rows, field: str, needed: str | None = None) -> tuple[Rows, pl.Series]:
        """The rows that have an id and the field `needed`, and their ids."""
        ids = rows.ids(field).alias(ID)
        reasons = dict.fromkeys(as_text(rows.column(needed)).is_null().arg_true(), f"no {needed!r}") if needed else {}
        reasons |= dict.fromkeys(ids.is_null().arg_true(), f"no field {field!r} and no key to join by")
        if not reasons:
            return rows, ids
        self._context.reject(rows, sorted(reasons.items()))
        usable = all_but(reasons.items(), len(rows))
        return rows.filter(usable), ids.filter(usable)

    def _labels(self, parts: list[tuple[Rows, pl.Series]]) -> Arrivals:
        if not parts:
            return NOTHING
        tables = [pl.DataFrame([ids, as_text(rows.column(self._job.label)).alias(TEXT)]) for rows, ids in parts]
        return Arrivals(pl.concat(tables), np.concatenate([rows.timestamps_ms() for rows, _ in parts]))

    def _events_of(self, rows: Rows, ids: pl.Series) -> Arrivals:
        places = np.array(rows.batch.partitions)[rows.message], np.array(rows.batch.offsets)[rows.message], rows.line
        own = [ids, *map(pl.Series, ORIGIN, places)]
        if self._keys:
            own.append(pl.Series(_TIME, self._keys.times(rows)))
        fields = rows.without(self._settings.id, self._job.label, *_own_columns(rows.table))
        return Arrivals(pl.DataFrame([*fields, *own]), rows.timestamps_ms())

    def _refuse(self, parts: list[Rows], repeated: list[int]) -> None:
        start = 0
        for rows in parts if repeated else ():
            ours = [row - start for row in repeated if 0 <= row - start < len(rows)]
            self._context.reject(rows, [(row, "another row with this id is already waiting") for row in ours])
            start += len(rows)

    def _expire(self, watermark_ms: int, arrivals: Arrivals) -> Pairs:
        """With a default label: the events whose time is out, each with its place among the arrivals.

        Those that got a label leave only now too. Learned on arrival, they would make the latest events all one class.
        """
        numbers, times_ms, held = self._events.expire(watermark_ms)
        if self._default is None or not len(numbers):
            return _NO_PAIRS
        before = np.searchsorted(np.maximum.accumulate(arrivals.times_ms), times_ms + self._settings.wait_ms, "right")
        before = np.maximum(before, numbers + 1 - (self._events.rows.next_number - len(arrivals.table)))
        return Pairs(numbers, [held.get(number) for number in numbers.tolist()], before)

    def _complete(self, arrivals: Arrivals, repeated: list[int], pairs: Pairs, due: Pairs) -> None:
        """Give the new events their keys' history, and what the served model says of them now."""
        table, keep = arrivals.table, all_but(((row, "") for row in repeated), len(arrivals.table))
        if self._keys:
            self._watch_first_wait(arrivals.times_ms)
            counted, kept = _fields(table.filter(keep)), np.append(0, keep.cumsum())
            times = table[_TIME].to_numpy()[keep] if len(table) else np.empty(0)
            known = self._keys.history.enrich(counted, self._late_rows(pairs, due, kept), times)
            if len(known):
                known = known[np.maximum(kept[1:] - 1, 0)] if repeated else known
                table = pl.DataFrame([*known, *(table[name] for name in _own_columns(table))])
        if len(table):
            said = None if self._settings.predictions_topic else self._served.ask(table)
            self._events.rows.replace_last(table if said is None else table.hstack(said))

    def _watch_first_wait(self, times_ms: Array) -> None:
        """Until the first defaults fall due, a history would hold only the labels that were sent.

        A model would learn that any label at all means that class. So those events' labels count with their defaults.
        """
        ends_ms, first_later = self._first_wait
        if first_later == _ANY_TIME_MS and len(times_ms):
            if ends_ms == _ANY_TIME_MS:
                ends_ms = int(times_ms.min()) + self._settings.wait_ms
            if times_ms[-1] >= ends_ms:
                first_later = self._events.rows.next_number - int((times_ms >= ends_ms).sum())
            self._first_wait = [ends_ms, first_later]

    def _late_rows(self, pairs: Pairs, due: Pairs, kept: Array) -> LateLabelRows | None:
        """The labels that have arrived and the defaults that have fallen due, in the order in which they did."""
        assert self._keys
        first_later = self._first_wait[1] if self._default is not None else 0
        prompt = pairs.numbers >= first_later
        lapsed = np.array([label is None for label in due.labels], bool) | (due.numbers < first_later)
        before = np.append(pairs.before[prompt], due.before[lapsed]).astype(np.int64)
        if not len(before):
            return None
        order = np.argsort(before, kind="stable")
        numbers = np.append(pairs.numbers[prompt], due.numbers[lapsed])[order]
        texts = [*compress(pairs.labels, prompt), *(label or self._default for label in compress(due.labels, lapsed))]
        labels = pl.Series(texts, dtype=pl.String)[order]
        wanted = {column_key(name) for name in (*self._keys.history.plan.keys, _TIME, ID)}
        pieces = self._events.rows.read(numbers, lambda name: column_key(name) in wanted)
        ((_, events),) = together(pieces)
        # Events that were waiting before the job had keys have no time, and so were never counted.
        times = events[_TIME].to_numpy() if _TIME in events.columns else np.full(len(events), np.nan)
        return self._keys.late(events, times, labels, kept[before[order]])

    def _lessons(self, pairs: Pairs) -> Iterator[Lesson]:
        if not len(pairs.numbers):
            return
        labels = pl.Series(self._job.label, pairs.labels, pl.String)
        labels = labels if self._default is None else labels.fill_null(self._default)
        lateness = self._events.rows.next_number - float(pairs.numbers.mean())
        self.delay += (lateness - self.delay) * min(len(labels) / _DELAY_ROWS, 1)
        for places, table in together(self._events.rows.read(pairs.numbers)):
            theirs = labels if len(places) == len(labels) else labels[places]
            if self._settings.predictions_topic:
                table_of_labels = pl.DataFrame([table[ID], theirs.alias(TEXT)])
                self._score(NOTHING, Arrivals(table_of_labels, np.zeros(len(table), np.int64)))
            else:
                self._served.add_said(table, theirs)
            yield Lesson(_fields(table), theirs, functools.partial(self._reject, table))

    def _reject(self, table: pl.DataFrame, rejected: Rejected) -> None:
        added = self._keys.history.sources() if self._keys else {}
        for row, reason in rejected:
            cells = table.row(row, named=True)
            fields = {name: cell for name, cell in cells.items() if name[:1] != OWN and name not in added}
            text = msgspec.json.encode({name: cell for name, cell in fields.items() if cell is not None})
            self._context.dead_letter(Origin(self._job.topic, *(cells[name] for name in ORIGIN)), reason, text)

    def _score(self, predictions: Arrivals, labels: Arrivals) -> None:
        """Predictions are sent at least once, and the first one counts."""
        pairs, _ = self._predictions.offer(predictions, labels)
        for places, table in together(self._predictions.rows.read(pairs.numbers)):
            truth = pl.Series(pairs.labels, dtype=pl.String)[places]
            self._scored += len(truth)
            self._right += int(
                (as_text(table[f"{OWN}prediction"]).str.to_lowercase() == truth.str.to_lowercase()).sum()
            )
            self._served.add_said(table, truth)

    def _shed(self, watermark_ms: int) -> None:
        """Keep within the caps, at the cost of the side that has the most waiting."""
        events, settings = self._events, self._settings
        counts = len(events.rows), len(events.labels)
        size = events.rows.size_bytes + events.labels.size_bytes + _ID_BYTES * sum(counts)
        room = min(settings.max_waiting, int(sum(counts) * (settings.memory_mb << 20) / max(size, 1)))
        larger = ROW if counts[ROW] >= counts[LABEL] else LABEL
        if events.shed(larger, max(room - counts[1 - larger], room // 2)) + events.shed(1 - larger, room // 2):
            self._overflowed_at = watermark_ms
        full = f"rows are dropped unjoined, since more than {room:,} wait; raise labels.max_waiting or labels.memory_mb"
        if watermark_ms == self._overflowed_at or watermark_ms - self._overflowed_at > settings.wait_ms:
            self._context.problem("waiting", full if watermark_ms == self._overflowed_at else None)
        if settings.predictions_topic:
            self._predictions.shed(ROW, len(events.rows) + _SPARE_UNSCORED)
            self._predictions.shed(LABEL, _SPARE_UNSCORED)

    def changes(self) -> dict[str, bytes | None]:
        obsolete, self._obsolete = dict.fromkeys(self._obsolete), []
        counts = {"served": pack((self._scored, self._right))}
        counts |= {_FIRST_WAIT: pack(self._first_wait)} if self._keys else {}
        return obsolete | self._events.changes() | self._predictions.changes() | counts

    def figures(self) -> dict[str, Any]:
        events = self._events
        return {
            "waiting": len(events.rows),
            "expired": events.expired[ROW],
            "labels_waiting": len(events.labels),
            "labels_expired": events.expired[LABEL],
            "served_rows": self._scored,
            "served_accuracy": self._right / self._scored if self._scored else None,
        }


def _own_columns(table: pl.DataFrame) -> list[str]:
    return [name for name in table.columns if name.startswith(OWN)]


def _fields(table: pl.DataFrame) -> pl.DataFrame:
    return only(table, lambda name: not name.startswith(OWN))
