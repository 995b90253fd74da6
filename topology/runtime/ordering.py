"""Merges partitions by record time, so that a backlog is read in the order in which it was written."""

import heapq
import math
from collections import deque
from collections.abc import Iterable
from operator import itemgetter
from typing import Generic, TypeVar

from .rows import Message

M = TypeVar("M", bound=Message)
Place = tuple[str, int]  # topic, partition

MAX_HELD = 20_000  # Messages of one partition, beyond which it should not be fetched from.


class TimeOrder(Generic[M]):
    """Holds a message back while a partition with unread messages has not reached its time."""

    def __init__(self) -> None:
        #: No message that has been written is unreleased and older than this, if each partition's times rise.
        self.watermark_ms = 0
        self._held: dict[Place, deque[tuple[int, M]]] = {}
        self._reached_ms: dict[Place, int] = {}
        self._at_end: set[Place] = set()

    def add(self, place: Place, messages: Iterable[M] = ()) -> None:
        """A partition counts from its first mention on."""
        held = self._held.setdefault(place, deque())
        new = [(message.timestamp()[1], message) for message in messages]
        so_far = self._reached_ms[place] if held else 0
        self._reached_ms[place] = max([so_far, *map(itemgetter(0), new)])
        held += new
        self._at_end.discard(place)

    def reached_end(self, place: Place) -> None:
        self._at_end.add(place)

    def holds(self, place: Place) -> bool:
        return bool(self._held.get(place))

    def full(self) -> set[Place]:
        return {place for place, held in self._held.items() if len(held) > MAX_HELD}

    def release(self) -> list[M]:
        behind = [time_ms for place, time_ms in self._reached_ms.items() if place not in self._at_end]
        horizon_ms = min(behind, default=math.inf)
        self.watermark_ms = min(behind) if behind else max(self._reached_ms.values(), default=0)
        runs: list[list[tuple[int, M]]] = []
        for held in self._held.values():
            runs.append(run := [])
            while held and held[0][0] <= horizon_ms:
                run.append(held.popleft())
        return [message for _, message in heapq.merge(*runs, key=itemgetter(0))]
