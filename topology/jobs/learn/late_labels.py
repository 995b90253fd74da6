"""Labels that come after their events, on a topic of their own."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple

import msgspec
import polars as pl

from ....core.packing import pack, unpack
from ....formats.messages.decoder import MessageDecoder
from ....formats.values.cells import text_of
from ...runtime.context import Context
from ...runtime.job import EVENTS, TopicName
from ...runtime.rows import Origin, Rows
from .join import LEFT, RIGHT, AlreadyWaitingError, Entry, Join

LABELS, PREDICTIONS = "labels", "predictions"


class LateLabelSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    topic: TopicName
    id: str = "id"
    predictions_topic: TopicName | None = None
    wait_s: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = 3600
    max_waiting: Annotated[int, msgspec.Meta(ge=1)] = 1_000_000

    @property
    def wait_ms(self) -> int:
        return int(self.wait_s * 1000)


class Joined(NamedTuple):
    """Events that now have their labels."""

    table: pl.DataFrame
    labels: pl.Series
    sources: list[tuple[Origin, bytes]]


class LateLabels:
    """Joins labels to events, to learn from, and to the predictions that were served, to score them.

    The two joins are separate because the first events are learned before any model can serve a prediction.
    """

    def __init__(self, settings: LateLabelSettings, label: str, context: Context, saved: Mapping[str, bytes]) -> None:
        self._settings, self._label, self._context = settings, label, context
        self._events = Join("unjoined", settings.wait_ms, settings.max_waiting, saved)
        self._served = Join("unscored", settings.wait_ms, settings.max_waiting, saved)
        self._scored = self._right = 0
        if "served" in saved:
            self._scored, self._right = unpack(saved["served"], "the served score")
        self._decoder = MessageDecoder()

    def take(self, rows: Rows) -> list[Joined]:
        if rows.role == PREDICTIONS:
            predictions = list(map(text_of, rows.column("prediction")))
            for _, row_id, entry in self._entries(rows, "id", LEFT, predictions):
                self._score(row_id, entry)
            return []
        payloads: list[Any]
        if rows.role == EVENTS:
            features = rows.without(self._settings.id, self._label)
            texts = features.write_ndjson().encode().splitlines() if features.width else [b"{}"] * len(rows)
            side, payloads = LEFT, [(rows.origin(row), text) for row, text in enumerate(texts)]
        else:
            side, payloads = RIGHT, list(map(text_of, rows.column(self._label)))
        pairs = []
        for row, row_id, entry in self._entries(rows, self._settings.id, side, payloads):
            try:
                partner = self._events.offer(row_id, entry)
            except AlreadyWaitingError:
                self._context.reject(rows, [(row, "another row with this id is already waiting")])
                continue
            if side == RIGHT and self._settings.predictions_topic:
                self._score(row_id, entry)
            if partner:
                pairs.append((entry.payload, partner.payload) if side == LEFT else (partner.payload, entry.payload))
        return self._tables(pairs)

    def _entries(self, rows: Rows, field: str, side: int, payloads: list[Any]) -> Iterator[tuple[int, str, Entry]]:
        columns = zip(rows.ids(field).to_list(), rows.timestamps_ms().tolist(), payloads, strict=True)
        for row, (row_id, time_ms, payload) in enumerate(columns):
            if row_id is None:
                self._context.reject(rows, [(row, f"no field {field!r} and no key to join by")])
            elif payload is None:
                self._context.reject(rows, [(row, f"no {'prediction' if side == LEFT else repr(self._label)}")])
            else:
                yield row, row_id, Entry(time_ms, side, payload)

    def _score(self, row_id: str, entry: Entry) -> None:
        try:
            partner = self._served.offer(row_id, entry)
        except AlreadyWaitingError:
            return  # Predictions are sent at least once, and the first one counts.
        if partner:
            self._scored += 1
            self._right += partner.payload == entry.payload

    def _tables(self, pairs: list[tuple[Any, str]]) -> list[Joined]:
        if not pairs:
            return []
        sources = [(Origin(*origin), text) for (origin, text), _ in pairs]
        labels = pl.Series(self._label, [label for _, label in pairs])
        parts, unreadable = self._decoder.decode([text for _, text in sources])
        for index, _, reason, text in unreadable:
            self._context.dead_letter(sources[index][0], reason, text)
        return [Joined(part.table, labels.gather(part.message), [sources[i] for i in part.message]) for part in parts]

    def expire(self) -> None:
        self._events.expire(self._context.watermark_ms)
        self._served.expire(self._context.watermark_ms)

    def changes(self) -> dict[str, bytes | None]:
        return self._events.changes() | self._served.changes() | {"served": pack((self._scored, self._right))}

    def figures(self) -> dict[str, Any]:
        events = self._events
        return {
            "waiting": events.waiting[LEFT],
            "expired": events.expired[LEFT],
            "labels_waiting": events.waiting[RIGHT],
            "labels_expired": events.expired[RIGHT],
            "served_rows": self._scored,
            "served_accuracy": self._right / self._scored if self._scored else None,
        }
