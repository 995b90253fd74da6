"""Merges partitions by record time, so that a backlog is read in the order in which it was written."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from ...core.clock import NEVER, Times
from .rows import Message

M = TypeVar("M", bound=Message)
Place = tuple[str, int]  # topic, partition

_HELD_BYTES, _LEAST_LANE_BYTES = 128 << 20, 2 << 20  # Beyond its share, a partition should not be fetched from.
_OVERHEAD_BYTES = 400  # What a message takes in memory beside its value.
_LOOK_AHEAD = 63
_NONE: Times = np.empty(0, np.int64)


def record_times(messages: Sequence[Message]) -> Times:
    stamps = map(type(messages[0]).timestamp, messages) if messages else ()  # Twice as quick as a method call each.
    return np.fromiter(map(itemgetter(1), stamps), np.int64, len(messages))


class _Lane(Generic[M]):
    """One partition's held messages. The first of them have a turn: the time at which each is released.

    A turn is the message's stamp, or less if most that follow it are older. So a stamp in the future does not hold
    its partition back until all others have ended.
    """

    def __init__(self) -> None:
        self.messages: list[M] = []
        self.bytes = 0
        self.turns = self.stamps = _NONE  # `stamps` are of the messages that have no turn yet.
        self.reached_ms = NEVER
        self.at_end = False

    def give_turns(self, to_all: bool) -> None:
        stamps, count = self.stamps, len(self.stamps) - (0 if to_all else _LOOK_AHEAD)
        if count <= 0:
            return
        self.stamps = stamps[count:]
        if (stamps[1:] < stamps[:-1]).any():
            following = pl.Series(stamps[::-1]).rolling_quantile(0.5, "lower", _LOOK_AHEAD, min_samples=1)
            stamps = np.minimum(stamps, following.cast(pl.Int64).to_numpy()[::-1])
        self.turns = np.maximum.accumulate(np.append(self.turns, stamps[:count]))
        self.reached_ms = int(self.turns[-1])

    def take(self, horizon_ms: int) -> tuple[list[M], Times]:
        count = int(self.turns.searchsorted(horizon_ms, "right"))
        taken, turns, self.turns = self.messages[:count], self.turns[:count], self.turns[count:]
        if count:
            self.bytes -= self.bytes * count // len(self.messages)
            del self.messages[:count]
        return taken, turns


class TimeOrder(Generic[M]):
    """Holds a message back while a partition with unread messages has not reached its time."""

    def __init__(self) -> None:
        self._lanes: dict[Place, _Lane[M]] = defaultdict(_Lane)

    def add(self, place: Place, messages: Sequence[M], value_bytes: int = 0) -> None:
        lane = self._lanes[place]
        lane.messages += messages
        lane.stamps = np.append(lane.stamps, record_times(messages))
        lane.bytes += value_bytes + _OVERHEAD_BYTES * len(messages)

    def set_ended(self, place: Place, ended: bool) -> None:
        """Say whether all of a partition has been added. It counts from its first mention on."""
        self._lanes[place].at_end = ended

    def holds(self, place: Place) -> bool:
        return place in self._lanes and bool(self._lanes[place].messages)

    def full(self, share: float = 1) -> set[Place]:
        """The partitions that hold more than this share of their room."""
        room = share * max(_HELD_BYTES // max(len(self._lanes), 1), _LEAST_LANE_BYTES)
        return {place for place, lane in self._lanes.items() if lane.bytes > room}

    def release(self) -> list[M]:
        crowded = self.full(0.5)  # Nothing more may come to look ahead at.
        for place, lane in self._lanes.items():
            lane.give_turns(lane.at_end or place in crowded)
        behind = [lane.reached_ms for lane in self._lanes.values() if not lane.at_end]
        horizon_ms = min(behind, default=np.iinfo(np.int64).max)
        runs = [lane.take(horizon_ms) for _, lane in sorted(self._lanes.items()) if len(lane.turns)]
        if len(runs) < 2:
            return runs[0][0] if runs else []
        messages = list(chain.from_iterable(run for run, _ in runs))
        order = np.concatenate([turns for _, turns in runs]).argsort(kind="stable")
        return list(map(messages.__getitem__, order.tolist()))
