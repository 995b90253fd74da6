"""Rules over tumbling or sliding windows of a stream of baskets.

Every basket has a position: its row number, or its time in milliseconds. A window holds the baskets with
start <= position < end that arrived before it closed. A window of rows closes with its last row. A window of time
closes when the stream's clock is `lateness` or more past its end. So a late basket still counts in each of its
windows that is open, and is *too late* if none is. How the stream was cut into batches does not matter.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ....core.clock import StreamClock
from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ....core.packing import pack, unpack
from ....formats.baskets.item_lists import Baskets, ItemLists, flatten
from ..limits import TooLarge
from ..plan import Ranks, find_rules
from ..privacy import Randomised
from ..query import RuleQuery
from ..results.result import Result
from ..workers import Workers
from .basket_log import BasketLog
from .incremental import Slide, Tracker

MEMORY_MB = 512
# What each costs at its peak, with the copies that are mined, saved and sent.
_COPIES_OF_BASKETS, _ITEMSET_BYTES, _RULE_BYTES, _COPIES_OF_RULES = 4, 64, 3000, 10
MAX_OVERLAP = 10_000  # windows that one basket is in


@dataclass(frozen=True)
class Spans:
    """Windows `size` long, one every `slide`. They are of rows, unless there is a `lateness`."""

    size: int
    slide: int
    lateness: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.slide <= self.size <= MAX_OVERLAP * self.slide:
            raise DriftmillError(f"the slide must be at most the window, and at least 1/{MAX_OVERLAP:,} of it")

    def end_after(self, position: int) -> int:
        """The end of the first window that ends after `position`. Windows start at multiples of the slide."""
        return ((position - self.size) // self.slide + 1) * self.slide + self.size


class Timed(NamedTuple):
    """Baskets' times, and after each the time up to which windows are closed."""

    times_ms: Array
    reached_ms: Array


class Closed(NamedTuple):
    """A finished window: its rules or, if it cannot be mined, no table and the `problem`."""

    start: int
    end: int
    baskets: int
    rules: pl.DataFrame
    problem: str | None


def _text_bytes(rules: pl.DataFrame) -> int:
    """How long all the rules' items are when spelled out."""
    total = 0
    for side in ("antecedent", "consequent"):
        items = flatten(rules[side])[1]
        if isinstance(items.dtype, pl.Enum):
            total += int(items.dtype.categories.str.len_bytes().to_numpy().take(items.to_physical().to_numpy()).sum())
    return total


class BasketWindows:
    def __init__(
        self,
        spans: Spans,
        query: RuleQuery,
        workers: Workers,
        saved: Mapping[str, bytes],
        match_case: bool = False,
        memory_mb: int = MEMORY_MB,
    ) -> None:
        self._spans, self._query, self._workers = spans, query, workers
        self.store = BasketLog(saved, match_case)
        self._memory_mb = memory_mb
        # The stream's time, the end of the last closed window, and whether that had baskets. Then the
        # first and last position of the baskets, if any, whose items were dropped for lack of memory.
        state: Any = unpack(saved["windows"], "the saved window") if saved else (-1, None, False)
        latest, self._mined, self._occupied, *self._dropped = state
        self._clock = StreamClock([latest, *(unpack(saved["clock"], "the saved window") if "clock" in saved else ())])
        self._tracker: Tracker | None = None
        self._tracked_arrivals = 0

    def changes(self) -> dict[str, bytes | None]:
        """The parts of the state that changed since the last call. None deletes a part."""
        latest, *witnesses = self._clock.state()
        windows = pack((latest, self._mined, self._occupied, *self._dropped))
        return self.store.changes() | {"windows": windows} | ({"clock": pack(witnesses)} if witnesses else {})

    def stamp(self, times_ms: Array) -> tuple[Timed, Array]:
        """Take the next baskets' times. Gives them for `add`, and a mask of those too late for all their windows."""
        spans = self._spans
        reached = self._clock.advance(times_ms) - (spans.lateness or 0)
        late = times_ms // spans.slide * spans.slide + spans.size <= reached
        return Timed(times_ms[~late], reached[~late]), late

    def add(self, baskets: Baskets | Randomised, timed: Timed | None = None) -> Iterator[Closed]:
        """Take baskets, `timed` if the windows are of time, and give the windows that they close, in order."""
        if not len(baskets):
            return
        spans, store, first_arrival = self._spans, self.store, self.store.arrived
        rows = first_arrival + np.arange(len(baskets))
        positions, reached = timed or (rows, rows + 1)
        self._store(baskets, positions)
        # The first window of rows is a full one, and the first of time is the earliest that holds a basket.
        first = spans.size - 1 if spans.lateness is None else int(store.positions.min())
        end = spans.end_after(first) if self._mined is None else self._mined + spans.slide
        while end <= reached[-1]:
            arrived = first_arrival + int(np.searchsorted(reached, end)) + 1
            inside = self._inside(end, arrived)
            if inside.any() or self._occupied:  # One empty window stands for all those of a gap in time.
                yield self._close(end, arrived, inside)
                self._occupied = bool(inside.any())
            if not inside.any():
                following = min(store.positions[store.positions >= end].min(), reached[-1])
                end, self._tracker = max(end, spans.end_after(int(following)) - spans.slide), None
            self._mined, end = end, end + spans.slide
        # The last window's baskets stay, since the tracker has yet to subtract some of them.
        if self._mined is not None and store.positions.min() < self._mined - spans.size:
            store.keep(store.positions >= self._mined - spans.size)
            self._tracker = None if store.forget_labels() else self._tracker
            self._dropped = self._dropped if self._dropped and self._dropped[1] >= self._mined - spans.size else []

    def _room(self) -> int:
        """The bytes that the baskets leave."""
        return (self._memory_mb << 20) - _COPIES_OF_BASKETS * self.store.size_bytes

    def _store(self, baskets: Baskets | Randomised, positions: Array) -> None:
        """Past the memory cap a basket keeps only its place, so that its windows still close, with a problem."""
        if self._room() < 0 and self.store.forget_labels(at_once=True):
            self._tracker = None
        if self._room() >= 0:
            self.store.add(self.store.encode(baskets), positions)
        else:
            self.store.add(ItemLists(np.zeros(len(baskets) + 1, np.int64), self.store.lists.items[:0]), positions)
            ends = [*self._dropped, int(positions.min()), int(positions.max())]
            self._dropped, self._tracker = [min(ends), max(ends)], None

    def _inside(self, end: int, arrived: int) -> Array:
        positions = self.store.positions
        inside: Array = (end - self._spans.size <= positions) & (positions < end) & (self.store.arrivals < arrived)
        return inside

    def _close(self, end: int, arrived: int, inside: Array) -> Closed:
        window, rules, problem = self.store.lists.where(inside), pl.DataFrame(), None
        cap = f"the memory cap of {self._memory_mb:,} MB (memory_mb)"
        if self._dropped and self._dropped[0] < end and self._dropped[1] >= end - self._spans.size:
            return Closed(end - self._spans.size, end, window.size, rules, f"its baskets do not fit {cap}")
        room = max(self._room(), self._memory_mb << 18)
        try:
            result = self._tracked(end, arrived, inside, window)
            result = result or find_rules(self.store.decode(window), self._query, self._workers, room // _ITEMSET_BYTES)
            found = result.table(room // _RULE_BYTES)
            if _RULE_BYTES * found.height + _COPIES_OF_RULES * _text_bytes(found) > room:
                raise TooLarge(f"its {found.height:,} rules are too long")
            rules = found
        except TooLarge as error:
            problem = str(TooLarge(f"{error.problem} for {cap}"))
        except DriftmillError as error:  # Baskets must not be able to end the worker.
            problem = str(error)
        return Closed(end - self._spans.size, end, window.size, rules, problem)

    def _tracked(self, end: int, arrived: int, inside: Array, window: ItemLists) -> Result | None:
        query, store = self._query, self.store
        if store.noise or self._workers.scatter or query.method != "eclat" or query.negative or query.required:
            return None
        self._tracker = self._tracker or Tracker(query.longest)
        before = self._inside(end - self._spans.slide, self._tracked_arrivals)
        self._tracked_arrivals = arrived
        added, removed = store.lists.where(inside & ~before), store.lists.where(before & ~inside)
        slide = Slide(window, added, removed, len(store.labels))
        if (found := self._tracker.frequent(slide, query.threshold(window.size))) is None:
            return None
        lattice, items = found
        ranks = Ranks(store.labels, items, window.size, self._workers)
        return Result(ranks.rules(lattice, query), query, self._workers)
