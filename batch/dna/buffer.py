"""k-anonymity for a stream: the paper's online and hybrid methods, changed to publish each sequence once.

The paper regroups sequences that are already public. But two generalisations of one sequence can be intersected,
often down to the sequence itself. So sequences wait in a buffer for good partners, and a release is final.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from ...core.errors import DriftmillError
from ...core.packing import pack, unpack
from ...formats.fasta import clean_sequence
from .grouping import matching
from .release import check_k, form_groups, loss_per_pair

BUFFER_SIZES = {"online": 16, "hybrid": 256}
MAX_SIZE = 100_000
MAX_LENGTH = 400_000  # A generalisation, which can be longer than its members, must fit a Kafka message.
_DIGEST_BYTES = 16
_PAGE = 256  # people in one saved part
_SAVED = "the saved DNA buffer"


class Published(NamedTuple):
    group: int  # counts from 1
    size: int
    sequence: str


class _Held(NamedTuple):
    sequence: bytes
    since_s: float


class _Counts(msgspec.Struct):
    released: int = 0
    groups: int = 0
    loss: int = 0
    repeats: int = 0


def default_size(method: str, k: int) -> int:
    return max(BUFFER_SIZES[method], 4 * k)


def check_limits(k: int, size: int, max_delay_s: float) -> None:
    check_k(k)
    if not k <= size <= MAX_SIZE:
        raise DriftmillError(f"the buffer must hold from k ({k}) to {MAX_SIZE:,} sequences, not {size}")
    if not max_delay_s >= 0:
        raise DriftmillError(f"max_delay_s must be 0 or more, not {max_delay_s}")


class ReleaseBuffer:
    """Holds up to `size` sequences, each for up to `max_delay_s` provided that there are k to release.

    `saved` restores it from all the parts that `changes` has given. Save those before publishing what was returned.
    """

    def __init__(self, k: int, size: int, max_delay_s: float, saved: Mapping[str, bytes] | None = None) -> None:
        check_limits(k, size, max_delay_s)
        self._k, self._size, self._max_delay_s = k, size, max_delay_s
        self._counts = _Counts()
        self._people: list[bytes] = []  # a digest of everyone's key, in order of arrival
        self._held: dict[int, _Held] = {}  # by place in `_people`, so the oldest is first
        if saved:
            self._restore(saved)
        self._known = set(self._people)
        self._saved_counts, self._saved_people = pack(self._counts), len(self._people)
        self._saved_held = set(self._held)

    def add(self, person: str, sequence: str, now_s: float) -> list[Published]:
        """Take a person's first sequence, and count any later one as a repeat. Returns the groups to publish."""
        if not person.strip():
            raise DriftmillError("the person's key is empty")
        cleaned = clean_sequence(sequence, "the record")
        if len(cleaned) > MAX_LENGTH:
            raise DriftmillError(f"the record is longer than a stream's limit of {MAX_LENGTH:,} bases")
        digest = hashlib.blake2b(person.strip().encode(), digest_size=_DIGEST_BYTES).digest()
        if digest in self._known:
            self._counts.repeats += 1
            return []
        self._held[len(self._people)] = _Held(cleaned, now_s)
        self._people.append(digest)
        self._known.add(digest)
        # Only the closest groups go. The others may yet meet better partners.
        return self._release(keep=self._size // 2) if len(self._held) >= self._size else []

    def is_due(self, now_s: float) -> bool:
        """Whether it is time to `flush`."""
        return len(self._held) >= self._k and now_s - next(iter(self._held.values())).since_s >= self._max_delay_s

    def flush(self) -> list[Published]:
        """Release everyone, unless fewer than k wait. Releasing each at their own time would show when they came."""
        return self._release(keep=0) if len(self._held) >= self._k else []

    def _release(self, keep: int) -> list[Published]:
        places = list(self._held)
        groups = form_groups([held.sequence for held in self._held.values()], self._k, matching)
        chosen = []
        for group in sorted(groups, key=lambda group: group.loss / len(group.members)):
            if len(self._held) > keep:
                chosen.append(group)
                for member in group.members:
                    del self._held[places[member]]
        published = []
        for group in sorted(chosen):
            self._counts.groups += 1
            self._counts.released += len(group.members)
            self._counts.loss += group.loss
            published.append(Published(self._counts.groups, len(group.members), group.sequence.decode()))
        return published

    def figures(self) -> dict[str, Any]:
        counts = self._counts
        return {
            "released": counts.released,
            "groups": counts.groups,
            "held": len(self._held),
            "repeats": counts.repeats,
            "loss_per_pair": loss_per_pair(counts.loss, counts.released) if counts.released else None,
        }

    def changes(self) -> dict[str, bytes | None]:
        """The parts of the state that changed since the last call. None deletes a part."""
        counts = pack(self._counts)
        if counts == self._saved_counts and len(self._people) == self._saved_people:
            return {}
        parts: dict[str, bytes | None] = {"counts": counts}
        for page in {place // _PAGE for place in range(self._saved_people, len(self._people))}:
            parts[f"people/{page}"] = pack(self._people[page * _PAGE : (page + 1) * _PAGE])
        for place in self._held.keys() ^ self._saved_held:
            parts[f"held/{place}"] = pack(self._held[place]) if place in self._held else None
        self._saved_counts, self._saved_people, self._saved_held = counts, len(self._people), set(self._held)
        return parts

    def _restore(self, saved: Mapping[str, bytes]) -> None:
        def numbered(prefix: str, kind: Any) -> list[tuple[int, Any]]:
            numbers = sorted(int(name.removeprefix(prefix)) for name in saved if name.startswith(prefix))
            return [(number, msgspec.convert(unpack(saved[f"{prefix}{number}"], _SAVED), kind)) for number in numbers]

        try:
            self._counts = msgspec.convert(unpack(saved.get("counts", b""), _SAVED), _Counts)
            self._people = [digest for _, page in numbered("people/", list[bytes]) for digest in page]
            self._held = dict(numbered("held/", _Held))
        except msgspec.ValidationError as error:
            raise DriftmillError(f"{_SAVED} is corrupt: {error}") from error
        # Going on with people forgotten could publish someone twice.
        if len(self._people) != self._counts.released + len(self._held):
            raise DriftmillError(f"{_SAVED} has parts missing")
