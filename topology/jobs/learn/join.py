"""Pairs the rows of two streams by id, in either order of arrival, within a bound on record time."""

import heapq
from collections.abc import Mapping
from typing import Any, NamedTuple

from ....core.packing import pack, unpack

LEFT, RIGHT = 0, 1


class Entry(NamedTuple):
    time_ms: int
    side: int
    payload: Any


class AlreadyWaitingError(Exception):
    """Two rows of one side have the same id, so a partner could belong to either."""


class Join:
    """Rows pair up if their times are at most `wait_ms` apart. Each waiting row is one saved part under `prefix`."""

    def __init__(self, prefix: str, wait_ms: int, max_waiting: int, saved: Mapping[str, bytes]) -> None:
        self._prefix, self._wait_ms, self._max_waiting = prefix, wait_ms, max_waiting
        self._rows = {
            name.removeprefix(f"{prefix}:"): Entry(*unpack(part, "a waiting row"))
            for name, part in saved.items()
            if name.startswith(f"{prefix}:")
        }
        self._was_saved: dict[str, bool] = {}  # For each id touched since the last save.
        self._rebuild_heap()
        right = sum(entry.side for entry in self._rows.values())
        #: By side.
        self.waiting = [len(self._rows) - right, right]
        self.expired: list[int] = unpack(saved[prefix], "the join's counts") if prefix in saved else [0, 0]

    def offer(self, row_id: str, entry: Entry) -> Entry | None:
        """Give the row's partner if that is waiting. Otherwise the row waits."""
        if other := self._rows.get(row_id):
            if other.time_ms - entry.time_ms > self._wait_ms:
                self.expired[entry.side] += 1
                return None
            if entry.time_ms - other.time_ms > self._wait_ms:
                self.expired[self._remove(row_id).side] += 1
            elif other.side == entry.side:
                raise AlreadyWaitingError
            else:
                return self._remove(row_id)
        self._was_saved.setdefault(row_id, False)
        self._rows[row_id] = entry
        self.waiting[entry.side] += 1
        heapq.heappush(self._oldest, (entry.time_ms, row_id))
        return None

    def expire(self, watermark_ms: int) -> None:
        """Give up the rows whose partners would have been read by now, and the oldest of any beyond the cap."""
        oldest = self._oldest
        while oldest and (oldest[0][0] < watermark_ms - self._wait_ms or len(self._rows) > self._max_waiting):
            time_ms, row_id = heapq.heappop(oldest)
            if (entry := self._rows.get(row_id)) and entry.time_ms == time_ms:
                self.expired[self._remove(row_id).side] += 1
        if len(oldest) > 2 * len(self._rows) + 1000:  # Mostly rows that have found their partners.
            self._rebuild_heap()

    def _rebuild_heap(self) -> None:
        self._oldest = [(entry.time_ms, row_id) for row_id, entry in self._rows.items()]
        heapq.heapify(self._oldest)

    def _remove(self, row_id: str) -> Entry:
        self._was_saved.setdefault(row_id, True)
        entry = self._rows.pop(row_id)
        self.waiting[entry.side] -= 1
        return entry

    def changes(self) -> dict[str, bytes | None]:
        """A row that came and went between two saves costs nothing."""
        touched, self._was_saved = self._was_saved, {}
        rows = {
            f"{self._prefix}:{row_id}": pack(self._rows[row_id]) if row_id in self._rows else None
            for row_id, was_saved in touched.items()
            if was_saved or row_id in self._rows
        }
        return {self._prefix: pack(self.expired), **rows}
