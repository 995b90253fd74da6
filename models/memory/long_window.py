"""The long window: the rows that the boosted trees and the net are fitted on. Drift alarms do not shorten it.

Where a class is rare, only a sample of the common ones is kept, each row standing for several. So the same room
reaches further back, and holds more of the rare class. Which rows are kept depends on the rows alone.
"""

from collections.abc import Mapping

import numpy as np

from ...core.jit.kernels import Array
from ...core.packing import pack, unpack
from .examples import GOLDEN, Examples

LONGEST = 50_000
_SHORTEST = 256
_SLACK = 1.25  # Rows are appended until this much room is used, and then the newest move to new arrays.
_EPOCH = 4096  # The sample's rates are set anew after so many rows.
_FADING = 0.9  # Of the class counts, from epoch to epoch.
_FEWEST_RARE = 20  # A class with a smaller count may be a typing error, and is not worth the room.
_COMMON_PER_RARE = 12
_LOWEST_RATE = 1 / 16
_PART_ROWS = 256  # A smaller last part of the checkpoint is written again, not followed by another.
_PART_BYTES = 1 << 20


def taken(values: Array, places: Array) -> Array:
    """The columns at these places, and NaN for a place of -1."""
    if not values.shape[1]:
        return np.full((len(values), len(places)), np.nan)
    chosen = values.take(places, axis=1)
    chosen[:, places < 0] = np.nan
    return chosen


class LongWindow:
    def __init__(self, memory_bytes: int) -> None:
        self._memory_bytes = memory_bytes
        self.seen = 0
        """How many rows of the stream it has been given."""
        self._counts, self._fresh_counts, self._rates = np.zeros(0), np.zeros(0), np.ones(0)
        self._kept = 0  # Over all time. Checkpoint parts are named by it.
        self._saved, self._starts, self._outdated = 0, list[int](), list[int]()
        self._hold(_empty(0, 0))

    @property
    def examples(self) -> Examples:
        """A view, which later rows do not change."""
        return self._arrays[max(self._stop - self._capacity, 0) : self._stop]

    def add(self, values: Array, labels: Array, weights: Array | None) -> None:
        """Labels are class indices, or floats for regression."""
        start = 0
        while start < len(labels):
            stop = min(start + _EPOCH - self.seen % _EPOCH, len(labels))
            self._add(values[start:stop], labels[start:stop], None if weights is None else weights[start:stop])
            start = stop

    def follow(self, columns: Array, classes: Array) -> None:
        """Take on other columns and classes, given the present index of each or -1. A lost class's rows go."""
        old = self.examples
        rows = Examples(taken(old.values, columns), old.labels, old.weights, old.numbers)
        same_classes = only_grown(classes, len(self._counts))
        if not same_classes:
            indices = np.full(len(self._counts), -1.0)
            indices[classes[classes >= 0]] = np.flatnonzero(classes >= 0)
            labels = indices[old.labels.astype(np.intp)]
            rows = Examples(rows.values, labels, rows.weights, rows.numbers)[labels >= 0]
        if not (same_classes and only_grown(columns, old.values.shape[1])):
            self._outdated, self._starts, self._saved = self._outdated + self._starts, [], 0
        self._counts, self._fresh_counts = (np.append(each, 0)[classes] for each in (self._counts, self._fresh_counts))
        self._rates = np.append(self._rates, 1)[classes]
        self._hold(rows)

    def start_over(self, seen: int, columns: int, classes: int) -> None:
        """Forget every row. There are no classes for regression."""
        self.seen, self._kept = seen, 0
        self._counts, self._fresh_counts, self._rates = np.zeros(classes), np.zeros(classes), np.ones(classes)
        self._outdated, self._starts, self._saved = self._outdated + self._starts, [], 0
        self._hold(_empty(0, columns))

    def changes(self) -> dict[str, bytes | None]:
        """The parts of the checkpoint that changed since the last call; None deletes a part."""
        first, starts = self._kept - len(self.examples), self._starts
        start = max(self._saved, first)
        if start < self._kept and starts and starts[-1] >= max(first, start - min(_PART_ROWS, self._part_rows // 2)):
            start = starts.pop()
        fresh = self._parts(start)
        starts += fresh
        while len(starts) > 1 and starts[1] <= first:
            self._outdated.append(starts.pop(0))
        parts = dict.fromkeys(self._outdated) | fresh
        self._saved, self._outdated = self._kept, []
        return {f"long:{start}": part for start, part in parts.items()} | {"long": self._header()}

    def parts(self) -> dict[str, bytes]:
        """A whole checkpoint. It has no effect on `changes`."""
        rows = self._parts(self._kept - len(self.examples))
        return {f"long:{start}": part for start, part in rows.items()} | {"long": self._header()}

    def restore(self, parts: Mapping[str, bytes]) -> None:
        saved = unpack(parts["long"], "the long window")
        self.seen, self._kept, self._saved, width = saved["seen"], saved["kept"], saved["kept"], saved["width"]
        self._counts, self._fresh_counts, self._rates = saved["classes"]
        self._starts = sorted(int(name.removeprefix("long:")) for name in parts if name.startswith("long:"))
        rows, reached = _empty(saved["rows"], width), self._kept - saved["rows"]
        for start in self._starts:
            if start <= reached:
                part = Examples(**unpack(parts[f"long:{start}"], "the long window"))[reached - start :]
                _put(rows, reached - self._kept + len(rows), part)
                reached += len(part)
        if reached != self._kept:
            raise ValueError(f"the long window's rows from {reached:,} on are missing")
        self._hold(rows)

    def _add(self, values: Array, labels: Array, weights: Array | None) -> None:
        """Rows of one epoch."""
        numbers = np.arange(self.seen, self.seen + len(labels))
        self.seen += len(labels)
        weights = np.ones(len(labels)) if weights is None else weights
        wanted = weights > 0
        if len(self._counts):
            self._fresh_counts += np.bincount(labels, minlength=len(self._counts))
            if self._rates.min() < 1:
                rates = self._rates[labels]
                wanted, weights = wanted & (numbers * GOLDEN % 1 < rates), weights / rates
        rows = Examples(values, labels, weights, numbers)
        rows = rows if wanted.all() else rows[wanted]
        self._kept += len(rows)
        rows = rows[-self._capacity :]
        if self._stop + len(rows) > len(self._arrays):
            self._hold(self.examples, len(rows))
        _put(self._arrays, self._stop, rows)
        self._stop += len(rows)
        if self.seen % _EPOCH == 0:
            self._set_rates()

    def _set_rates(self) -> None:
        self._counts, self._fresh_counts = self._counts * _FADING + self._fresh_counts, np.zeros(len(self._counts))
        if self._kept >= self._capacity:
            rarest = self._counts.min(initial=np.inf, where=self._counts >= _FEWEST_RARE)
            self._rates = np.clip(_COMMON_PER_RARE * rarest / np.maximum(self._counts, 1), _LOWEST_RATE, 1)

    def _hold(self, rows: Examples, coming: int = 0) -> None:
        """Start new arrays with the newest of these rows. The old ones stay as they are, for a fit may be reading."""
        width = rows.values.shape[1]
        self._capacity = int(np.clip(self._memory_bytes / _SLACK / (8 * width + 24), _SHORTEST, LONGEST))
        self._part_rows = max(_PART_BYTES // (8 * width + 24), 1)
        rows = rows[max(len(rows) + coming - self._capacity, 0) :]
        self._arrays, self._stop = _empty(min(int(self._capacity * _SLACK), 2 * (len(rows) + coming)), width), len(rows)
        _put(self._arrays, 0, rows)

    def _parts(self, start: int) -> dict[int, bytes]:
        rows = self.examples
        rows = rows[len(rows) - (self._kept - start) :]
        return {start + at: pack(rows[at : at + self._part_rows]) for at in range(0, len(rows), self._part_rows)}

    def _header(self) -> bytes:
        rows, classes = self.examples, (self._counts, self._fresh_counts, self._rates)
        shape = {"rows": len(rows), "width": rows.values.shape[1]}
        return pack({"seen": self.seen, "kept": self._kept, "classes": classes} | shape)


def only_grown(places: Array, count: int) -> bool:
    """Whether all `count` old indices are where they were."""
    return np.array_equal(places[:count], np.arange(count))


def _empty(rows: int, width: int) -> Examples:
    return Examples(np.empty((rows, width)), np.empty(rows), np.empty(rows), np.empty(rows, np.int64))


def _put(arrays: Examples, start: int, rows: Examples) -> None:
    """Rows that were saved before the last columns came lack those."""
    at, width = slice(start, start + len(rows)), rows.values.shape[1]
    arrays.values[at, :width], arrays.values[at, width:] = rows.values, np.nan
    arrays.labels[at], arrays.weights[at], arrays.numbers[at] = rows.labels, rows.weights, rows.numbers
