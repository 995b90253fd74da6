"""The keys' records: their memory, the forgetting of idle ones, and their checkpoint."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ....core.packing import pack, unpack
from .sums import HEAD, LATEST, NEVER, STREAM, UNSEEN, KeyRecords, KeyStore, enter_slots, find_slots

UNSAVED, UNPUBLISHED = 1, 2

_PART = "keys:"
_PART_KEYS = 1 << 15
_MOST_PARTS = 1024
_FIRST_SLOTS = 1 << 10
_FORGOTTEN_SHARE = 16  # One key in so many goes at a time.
_INDEX_BYTES = 21  # For each key: up to four places, its part and its flags.


class KeyTable:
    """The checkpoint is a log. Each save adds the changed records, and carries on those of the oldest parts."""

    def __init__(self, rates: Array, quantities: int, memory_mb: int) -> None:
        stream = np.zeros(1, STREAM)
        stream["clock"] = stream["previous"] = NEVER
        records = KeyRecords(np.zeros(0, HEAD), np.zeros((0, quantities, LATEST + 1), np.float32), rates)
        self.store = KeyStore(records, np.zeros(1, np.int32), np.zeros(0, np.uint8), stream)
        self.forgotten = 0
        self._memory_mb = memory_mb
        self._parts = np.zeros(0, np.int32)  # The part that holds each record.
        self._part_sizes: dict[int, int] = {}
        self._next_part = 0
        self._horizon = 0  # Records that were last touched before this are forgotten.
        self._resize(_FIRST_SLOTS)

    def __len__(self) -> int:
        return int(self.store.stream["keys"][0])

    @property
    def capacity(self) -> int:
        key_bytes = HEAD.itemsize + self.store.records.sums[0].nbytes + _INDEX_BYTES
        return min((self._memory_mb << 20) // int(key_bytes), 1 << 30)

    @property
    def room(self) -> int:
        return min(len(self._parts), self.capacity)

    @property
    def now(self) -> float:
        """A moment after all that has been counted."""
        newest = float(self.store.stream["previous"][0])
        return (newest if 0 < newest - self.clock < 1 / self.store.records.rates[1] else self.clock) + 1

    @property
    def clock(self) -> float:
        return float(self.store.stream["clock"][0])

    def slots(self, hashes: Array) -> Array:
        slots = np.empty(hashes.shape, np.int64)
        find_slots(self.store, hashes.reshape(-1), slots.reshape(-1))
        return slots

    def make_room(self, keys: int) -> Array:
        """Grow or, at the cap, forget the keys that have been idle longest. Returns the heads of those."""
        if len(self) + keys > self.capacity:
            return self._forget(len(self) - self.capacity + max(self.capacity // _FORGOTTEN_SHARE, keys))
        if len(self) + keys > self.room:
            self._resize(min(2 * len(self._parts), self.capacity))
        return np.zeros(0, HEAD)

    def keep_quantities(self, kept: int, quantities: int) -> None:
        """Keep the first sums, and start the others from zero."""
        old = self.store.records.sums
        sums = np.zeros((len(old), quantities, LATEST + 1), np.float32)
        sums[: len(self), :kept] = old[: len(self), :kept]
        self.store = self.store._replace(records=self.store.records._replace(sums=sums))
        if kept < old.shape[1]:
            self.store.changed[: len(self)] = UNSAVED | UNPUBLISHED

    def drain(self, flag: int) -> Array:
        """The slots that have changed since the last call with this flag."""
        slots = np.flatnonzero((self.store.changed[: len(self)] & flag).astype(bool))
        self.store.changed[slots] &= 0xFF ^ flag
        return slots

    def _columns(self) -> list[Array]:
        return [self.store.records.heads, self.store.records.sums, self.store.changed, self._parts]

    def _resize(self, slots: int) -> None:
        for column in self._columns():
            column.resize((slots, *column.shape[1:]), refcheck=False)  # In place, since a copy would pass the cap.
        self._index()

    def _index(self) -> None:
        self.store = self.store._replace(places=np.zeros(2 << (len(self._parts) - 1).bit_length(), np.int32))
        enter_slots(self.store, 0, len(self))

    def _forget(self, count: int) -> Array:
        touched = self.store.records.heads["touched"][: len(self)].copy()
        self._horizon = int(np.partition(touched, count)[count])
        gone, left = np.flatnonzero(touched < self._horizon), len(self) - count
        heads: Array = self.store.records.heads[gone]
        moved = left + np.flatnonzero(touched[left:] >= self._horizon)
        for column in self._columns():
            column[gone[: len(moved)]] = column[moved]
        self.store.stream["keys"] = left
        self.forgotten += count
        self._index()
        return heads

    def changes(self) -> dict[str, bytes | None]:
        slots, sizes = self.drain(UNSAVED), self._part_sizes
        self._parts[slots] = self._next_part
        changes: dict[str, bytes | None] = {}
        carried, logged = [slots], sum(sizes.values()) + len(slots)
        while sizes and (logged > 2 * len(self) or len(sizes) >= _MOST_PARTS):
            oldest = next(iter(sizes))
            carried.append(np.flatnonzero(self._parts[: len(self)] == oldest))
            logged += len(carried[-1]) - sizes.pop(oldest)
            changes[f"{_PART}{oldest}"] = None
        slots = np.concatenate(carried)
        for start in range(0, len(slots), _PART_KEYS):
            some = slots[start : start + _PART_KEYS]
            self._parts[some], sizes[self._next_part] = self._next_part, len(some)
            changes[f"{_PART}{self._next_part}"] = pack(self.records(some))
            self._next_part += 1
        return changes

    def newest(self, most_mb: int | None) -> Array | slice:
        if most_mb is None or (most := self.capacity * most_mb // self._memory_mb) >= len(self):
            return slice(len(self))
        return np.argsort(self.store.records.heads["touched"][: len(self)])[-most:]

    def records(self, slots: Array | slice) -> tuple[Array, Array]:
        """In a form that can be packed."""
        return self.store.records.heads[slots].view(np.uint8), self.store.records.sums[slots]

    def state(self) -> dict[str, Any]:
        return {"stream": self.store.stream.view(np.uint8), "horizon": self._horizon, "forgotten": self.forgotten}

    def restore(self, state: Mapping[str, Any], saved: Mapping[str, bytes]) -> None:
        self.store.stream[:] = state["stream"].view(STREAM)
        self.store.stream["keys"] = 0
        self._horizon, self.forgotten = state["horizon"], state["forgotten"]
        for part in sorted(int(name.removeprefix(_PART)) for name in saved if name.startswith(_PART)):
            heads, sums = unpack(saved[f"{_PART}{part}"], "the keys' saved history")
            slots = self.put(heads, sums)
            self._parts[slots], self.store.changed[slots] = part, 0
            self._part_sizes[part], self._next_part = len(sums), part + 1

    def put(self, packed_heads: Array, sums: Array) -> Array:
        """Add or replace records, even beyond the cap, and return their slots."""
        if packed_heads.nbytes != len(sums) * HEAD.itemsize or sums.shape[2:] != (LATEST + 1,):
            raise DriftmillError("the keys' saved history is corrupt")
        heads = packed_heads.view(HEAD)
        alive = heads["touched"] >= self._horizon
        heads, sums = (heads, sums) if alive.all() else (heads[alive], sums[alive])
        slots, start = self.slots(heads["hash"].copy()), len(self)
        new = np.flatnonzero(slots <= UNSEEN)
        if (stop := start + len(new)) > len(self._parts):
            self._resize(max(stop, min(2 * start, self.capacity)))
        slots[new] = np.arange(start, stop)
        records, width = self.store.records, min(sums.shape[1], self.store.records.sums.shape[1])
        records.heads[slots], records.sums[slots, :width], records.sums[slots, width:] = heads, sums[:, :width], 0
        self.store.changed[slots] = UNSAVED | UNPUBLISHED
        self.store.stream["keys"] = stop
        enter_slots(self.store, start, stop)
        return slots
