"""A file, answered by one stored model."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ....formats.source import Source
from ....formats.tables.reader import join_batches
from ....formats.values.cells import column_key
from .answering import answer_columns
from .events import EventBatch, EventFile

if TYPE_CHECKING:
    from ...features.history import RedisHistory
    from ...serving.model import Model

_SCORED_CELLS = 1 << 21  # Rows times classes, at a time.


class FilePrediction:
    """The keys' history is `live`, or else the model's own, which goes on counting the file's events."""

    def __init__(
        self, source: Source, model: "Model", live: "RedisHistory | None", probabilities: bool, explain: bool
    ) -> None:
        self._model, self._live, self._probabilities, self._explain = model, live, probabilities, explain
        self._history = history = model.history and model.history.copy()
        self._rebuilt = history and history.emptied()
        self._learned_until = history.clock if history else -np.inf
        self.rows = self._without_history = 0
        added = history.sources() if history else live.sources() if live else {}
        self._columns = list(dict.fromkeys([*(name for name in model.columns if name not in added), *added.values()]))
        self._missing = {column_key(name): name for name in self._columns}
        used = set(self._missing)
        self._file = EventFile(source, lambda name: column_key(name) not in used, keeps_rows=True)
        present = set(map(column_key, self._file.sample.columns))
        if history and history.plan.time and column_key(history.plan.time) in present:
            self._file.day_first = history.plan.day_first
            self._file.order_by(self._file.column(history.plan.time))

    def written(self, count: Callable[[int], object]) -> Iterator[pl.DataFrame]:
        return self._file.with_answers(self._answers(count))

    def _answers(self, count: Callable[[int], object]) -> Iterator[pl.DataFrame]:
        length = _SCORED_CELLS // max(len(self._model.classes), 1)
        for batch in self._file.batches():
            for name in batch.table.columns if self._missing else ():
                self._missing.pop(column_key(name), None)
            table = self._with_history(batch)
            starts = range(0, len(table) or 1, length)
            yield pl.concat(self._answer(table[start : start + length], self.rows + start) for start in starts)
            self.rows += len(table)
            count(len(table))
        if self._columns and len(self._missing) == len(self._columns):
            raise self._file.source.error(f"it has none of the model's columns, such as {self._columns[0]!r}")

    def _with_history(self, batch: EventBatch) -> pl.DataFrame:
        if self._live:
            table, complete = self._live.read(batch.table)
            self._without_history += int(np.count_nonzero(~complete))
            return table
        if not self._history or not self._rebuilt:
            return batch.table
        if batch.times is None or not len(old := np.flatnonzero(batch.times < self._learned_until)):
            return self._history.enrich(batch.table, times=batch.times)
        # The model's history already holds these events, or later ones. They get one of the file's own rows.
        cut = int(old[-1]) + 1
        self._without_history += cut
        parts = ((self._rebuilt, slice(cut)), (self._history, slice(cut, None)))
        return join_batches(history.enrich(batch.table[rows], times=batch.times[rows]) for history, rows in parts)

    def _answer(self, table: pl.DataFrame, place: int) -> pl.DataFrame:
        scored = self._model.answer(table)
        for index, reason in scored.rejected:
            raise self._file.source.error(f"row {self._file.row(place + index):,}: {reason}")
        added = answer_columns(self._model, scored, self._probabilities)
        if self._explain:
            added = added.hstack(self._model.contributions(table).rename(lambda name: f"contribution_{name}"))
        return added

    def notes(self) -> list[str]:
        notes, missing = [], sorted(self._missing.values())
        if missing:
            notes.append(
                f"{len(missing):,} of the model's columns are not in it and count as missing, such as {missing[0]!r}"
            )
        if self._without_history:
            cause = (
                "were answered without their keys' history, which Redis did not have for their time"
                if self._live
                else "are older than the model, so their keys' history is of this file's events alone, without labels"
            )
            notes.append(f"{self._without_history:,} rows {cause}")
        return notes

    def summary(self) -> dict[str, Any]:
        name = "without_history" if self._live else "older_than_model"
        history = {name: self._without_history} if self._live or self._history else {}
        missing = sorted(self._missing.values())
        return {"rows": self.rows, "model_rows": self._model.rows, "missing_columns": missing, **history}
