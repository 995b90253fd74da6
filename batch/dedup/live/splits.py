"""Records that were split from each other, and so may never be one entity again."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec
import numpy as np

from ....core.jit.kernels import Array
from ....core.packing import pack, unpack
from ..clustering.clusters import Clusters, with_apart

PREFIX = "split:"
_Sides = tuple[set[str], set[str]]


class Splits:
    """Each is two sets of keys, under the id that the moved records got. It ends when either set is all deleted."""

    def __init__(self, saved: Mapping[str, bytes], what: str) -> None:
        self._sides: dict[int, _Sides] = {}
        self._of_key: dict[str, set[int]] = defaultdict(set)
        self._unsaved: set[int] = set()
        #: Those whose records have other rows or clusters than when they were last enforced.
        self.stale: set[int] = set()
        for name, data in saved.items():
            if name.startswith(PREFIX):
                self.add(int(name.removeprefix(PREFIX)), *msgspec.convert(unpack(data, what), _Sides))
        self._unsaved.clear()

    def add(self, number: int, moved: set[str], rest: set[str]) -> None:
        self._sides[number] = moved, rest
        self._unsaved.add(number)
        for key in (*moved, *rest):
            self._of_key[key].add(number)
            self.touch(key)

    def touch(self, key: str) -> None:
        if key in self._of_key:
            self.stale |= self._of_key[key]

    def touch_all(self) -> None:
        self.stale = set(self._sides)

    def forget(self, key: str) -> None:
        self.touch(key)
        for number in self._of_key.pop(key, ()):
            self._unsaved.add(number)
            for side in self._sides[number]:
                side.discard(key)
            if not all(self._sides[number]):
                for other in set.union(*self._sides.pop(number)):
                    self._of_key[other].discard(number)
                    if not self._of_key[other]:
                        del self._of_key[other]

    def enforced(self, clusters: Clusters, row_of: Mapping[str, int]) -> Clusters:
        """Keep the sides of the stale splits apart. One row stands for all of its side that share its cluster."""
        if not self.stale:
            return clusters

        def standing_for(keys: Iterable[str]) -> Array:
            rows = np.array(sorted(row_of[key] for key in keys if key in row_of), np.int64)
            return np.asarray(rows[np.unique(clusters.nodes["cluster"][rows], return_index=True)[1]])

        sides = [list(map(standing_for, self._sides[number])) for number in self.stale if number in self._sides]
        self.stale = set()
        pairs = [(row, foe) for moved, rest in sides for row in moved for foe in rest]
        return with_apart(clusters, np.array(pairs, np.int64).reshape(-1, 2))

    def changes(self) -> dict[str, bytes | None]:
        unsaved, self._unsaved = self._unsaved, set()
        return {
            f"{PREFIX}{number}": pack(list(map(sorted, self._sides[number]))) if number in self._sides else None
            for number in unsaved
        }
