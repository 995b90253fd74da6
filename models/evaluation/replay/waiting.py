"""Events whose labels have not arrived yet."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from ....formats.tables.reader import join_batches
from ...features.history import History, LateLabelRows
from ...features.history.entries import key_hashes


class Labelling(NamedTuple):
    """All of some events but their cells."""

    labels: pl.DataFrame
    """The label and, if there is one, the weight."""
    places: Array
    """How many events came before each."""
    due: Array
    """Each label comes ahead of the first later event whose moment is at least this."""
    times: Array
    hashes: Array

    def take(self, rows: slice | Array) -> Self:
        return type(self)(self.labels[rows], self.places[rows], self.due[rows], self.times[rows], self.hashes[rows])

    def joined(self, later: Self) -> Self:
        arrays = (np.concatenate(pair) for pair in zip(self[1:], later[1:], strict=True))
        return type(self)(join_batches([self.labels, later.labels]), *arrays)


class Arrived(NamedTuple):
    """Events as they were answered, in the order in which their labels came."""

    table: pl.DataFrame
    labels: pl.DataFrame
    places: Array
    before: Array
    """The event of the batch that each label came ahead of."""

    def take(self, rows: slice) -> Self:
        return type(self)(self.table[rows], self.labels[rows], self.places[rows], self.before[rows])


class WaitingEvents:
    def __init__(self, history: History | None) -> None:
        self._history = history
        self._table = pl.DataFrame()
        self._held: Labelling | None = None

    def take(
        self, table: pl.DataFrame, labels: pl.DataFrame, places: Array, times: Array | None, moments: Array, due: Array
    ) -> tuple[pl.DataFrame, Arrived]:
        """The events with their history, and the labels that arrive among them.

        `moments` are the events' times or numbers in rising order, and the next event's if that is known.
        """
        history, count = self._history, len(places)
        known = history.times_of(table, times) if history else due
        hashes = key_hashes(table, history.plan.keys) if history else np.empty((count, 0), np.uint64)
        held = Labelling(labels, places, due, known, hashes)
        held = self._held.joined(held) if self._held and len(self._held.places) else held
        earlier = len(held.places) - count
        before = np.maximum(np.searchsorted(moments, held.due), np.arange(1 - earlier, 1 + count))
        come, stay = _split(before, len(moments))
        arrived = held.take(come)
        if history:
            late = LateLabelRows(arrived.hashes, arrived.times, arrived.labels.to_series(), before[come])
            table = history.enrich(table, late, times)
        tables = join_batches([self._table, table]) if earlier else table
        self._table, self._held = tables[stay], held.take(stay)
        return table, Arrived(tables[come], arrived.labels, arrived.places, before[come])

    def rest(self) -> Arrived | None:
        """The labels that come after the last event."""
        if not self._held:
            return None
        order = np.argsort(self._held.due, kind="stable")
        held, none = self._held.take(order), np.zeros(len(order), np.int64)
        if self._history:
            self._history.enrich(pl.DataFrame(), LateLabelRows(held.hashes, held.times, held.labels.to_series(), none))
        return Arrived(self._table[order], held.labels, held.places, none)


def _split(before: Array, events: int) -> tuple[slice | Array, slice | Array]:
    """Which labels come among the events, in that order, and which stay. A fixed delay needs no copy."""
    count = int(np.count_nonzero(before < events))
    if (np.diff(before) >= 0).all():
        return slice(count), slice(count, None)
    return np.argsort(before, kind="stable")[:count], np.flatnonzero(before >= events)
