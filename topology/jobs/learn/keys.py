"""The keys' history, as a part of a learn job: saved with it, and published for those who serve."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from ....formats.values.cells import as_text
from ....models.features.history import HISTORY, History, LateLabelRows
from ....models.features.history.entries import key_hashes
from ....models.serving.registry import job_key
from ...runtime.context import Changes, Context
from ...runtime.rows import Rows
from .settings import LearnSettings

PARTS = ("keys",)

_PUBLISH_EVERY_S = 0.25  # Serving sees the history as it was last published.


class Keys:
    def __init__(self, settings: LearnSettings, context: Context, saved: Mapping[str, bytes]) -> None:
        history = History.of(settings.learner, skip=(settings.label,), publishing=True)
        assert history
        self.history, self._context = history, context
        self.history.restore(saved)
        self._published_at, self._wait_s = 0.0, settings.labels and settings.labels.wait_s
        none = np.empty(0, np.int64)
        self._undue = LateLabelRows(
            key_hashes(pl.DataFrame(), self.history.plan.keys), none, pl.Series(dtype=pl.String), none
        )

    @staticmethod
    def withdraw(context: Context) -> None:
        """Delete what a history of other keys has published."""
        fields = context.reader.client(context.name).hkeys(job_key(context.name, HISTORY))
        context.publish(HISTORY, dict.fromkeys(map(bytes.decode, fields)))

    def times(self, rows: Rows) -> Array:
        """In seconds: from the time column, or else the Kafka record's."""
        return self.history.times_of(rows.table, None if self.history.plan.time else rows.timestamps_ms() / 1000)

    def enrich(self, table: pl.DataFrame, labels: pl.Series, times: Array) -> pl.DataFrame:
        """For events that have their labels. In a job of late labels they come from a file of history, and each label
        is counted only when it would have arrived at the latest."""
        if self._wait_s is None:
            return self.history.enrich(table, labels, times)
        hashes, earlier = key_hashes(table, self.history.plan.keys), self._undue
        hashes, when = np.concatenate([earlier.hashes, hashes]), np.append(earlier.times, times)
        labels, reached = pl.concat([earlier.labels, as_text(labels)]), np.fmax.accumulate(np.nan_to_num(times))
        before = np.searchsorted(reached, np.fmax.accumulate(np.nan_to_num(when)) + self._wait_s, "right")
        due = int(np.searchsorted(before, len(table)))
        self._undue = LateLabelRows(hashes[due:], when[due:], labels[due:], np.zeros(len(when) - due, np.int64))
        return self.history.enrich(table, LateLabelRows(hashes[:due], when[:due], labels[:due], before[:due]), times)

    def figures(self) -> dict[str, Any]:
        figures = self.history.figures()
        return {"keys": figures["keys"], "keys_forgotten": figures["forgotten"], "untimed": figures["untimed"]}

    def late(self, events: pl.DataFrame, times: Array, labels: pl.Series, before: Array) -> LateLabelRows:
        return LateLabelRows(key_hashes(events, self.history.plan.keys), times, labels, before)

    def publish(self) -> None:
        """This also brings on a save."""
        if published := self.history.published():
            self._context.publish(HISTORY, published)
        self._published_at = time.monotonic()

    def keep_fresh(self) -> None:
        if time.monotonic() > self._published_at + _PUBLISH_EVERY_S:
            self.publish()

    def changes(self) -> Changes:
        self.publish()
        return self.history.changes()
