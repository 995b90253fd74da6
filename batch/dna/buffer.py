"""k-anonymity for a stream: the paper's online and hybrid methods, changed to publish each sequence once.

The paper regroups sequences that are already public. But two generalisations of one sequence can be intersected,
often down to the sequence itself. So sequences wait in a buffer for good partners, and a release is final.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...core.errors import DriftmillError
from ...core.packing import pack, unpack
from ...formats.fasta import clean_sequence
from .grouping import matching
from .release import Ambiguity, check_k, form_groups, loss_per_pair
from .strands import new_references, on_one_strand

BUFFER_SIZES = {"online": 16, "hybrid": 256}
MAX_SIZE = 100_000
MAX_LENGTH = 400_000  # A generalisation, which can be longer than its members, must fit a Kafka message.
_DIGEST_BYTES = 16
MEMORY_MB = 1024
_BYTES_PER_PERSON = 120  # Everyone ever seen is remembered.
_BYTES_PER_BASE = 12  # while the buffer is grouped
_MAX_STRAND_BASES = 1 << 19
_ALIKE = 1.5  # the ratio of two lengths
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
    ambiguity: Ambiguity = msgspec.field(default_factory=Ambiguity)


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

    def __init__(
        self,
        k: int,
        size: int,
        max_delay_s: float,
        saved: Mapping[str, bytes] | None = None,
        memory_mb: int = MEMORY_MB,
    ) -> None:
        check_limits(k, size, max_delay_s)
        self._k, self._size, self._max_delay_s = k, size, max_delay_s
        self._memory_mb = memory_mb
        self._counts = _Counts()
        self._strand: list[bytes] = []  # A published sequence of each region, which later reads are turned to.
        self._people: list[bytes] = []  # a digest of everyone's key, in order of arrival
        self._held: dict[int, _Held] = {}  # by place in `_people`, so the oldest is first
        if saved:
            self._restore(saved)
        self._known = set(self._people)
        self._saved_counts, self._saved_people = pack(self._counts), len(self._people)
        self._saved_held, self._saved_strand = set(self._held), len(self._strand)
        self._held_bases = sum(len(held.sequence) for held in self._held.values())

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
        if len(self._held) < self._k and self._excess(len(cleaned)) > 0:
            raise DriftmillError(f"the job has reached its memory cap of {self._memory_mb:,} MB; raise memory_mb")
        self._held[len(self._people)] = _Held(cleaned, now_s)
        self._held_bases += len(cleaned)
        self._people.append(digest)
        self._known.add(digest)
        # Only the closest groups go. The others may yet meet better partners.
        if len(self._held) >= self._size:
            return self._release(keep=self._size // 2)
        return self.flush() if self._excess(len(cleaned)) > 0 else []

    def _excess(self, bases: int) -> int:
        """By how many bytes one more person with so many bases would pass the memory cap."""
        needed = _BYTES_PER_PERSON * (len(self._people) + 1) + _BYTES_PER_BASE * (self._held_bases + bases)
        return needed - (self._memory_mb << 20)

    def is_due(self, now_s: float) -> bool:
        """Whether it is time to `flush`."""
        return len(self._held) >= self._k and now_s - next(iter(self._held.values())).since_s >= self._max_delay_s

    def flush(self) -> list[Published]:
        """Release everyone, unless fewer than k wait. Releasing each at their own time would show when they came."""
        return self._release(keep=0) if len(self._held) >= self._k else []

    def _with_their_like(self) -> list[int]:
        """Those who have k - 1 others of about their length. The rest would spoil a group, so they wait for theirs."""
        lengths = np.array([len(held.sequence) for held in self._held.values()])
        first, last = np.searchsorted(np.sort(lengths), [lengths / _ALIKE, lengths * _ALIKE])
        places = np.array(list(self._held))[last - first >= self._k].tolist()
        return places if len(places) >= max(self._k, len(self._held) // 2) else list(self._held)

    def _release(self, keep: int) -> list[Published]:
        places = self._with_their_like() if keep else list(self._held)
        reads = on_one_strand([self._held[place].sequence for place in places], self._strand)
        groups = form_groups(reads, self._k, matching)
        chosen = []
        for group in sorted(groups, key=lambda group: group.loss / len(group.members)):
            if len(self._held) > keep:
                chosen.append(group)
                for member in group.members:
                    self._held_bases -= len(self._held.pop(places[member]).sequence)
        published = []
        for group in sorted(chosen):
            self._counts.groups += 1
            self._counts.released += len(group.members)
            self._counts.loss += group.loss
            self._counts.ambiguity.add(group)
            published.append(Published(self._counts.groups, len(group.members), group.sequence.decode()))
        # A generalisation of unrelated sequences is mostly blurred, and shows no region's strand.
        clear = (group.sequence for group in chosen if 2 * group.ambiguous < len(group.sequence))
        for reference in new_references(self._strand, clear):
            if sum(map(len, self._strand)) < _MAX_STRAND_BASES:
                self._strand.append(reference)
        return published

    def figures(self) -> dict[str, Any]:
        counts = self._counts
        return {
            "released": counts.released,
            "groups": counts.groups,
            "held": len(self._held),
            "repeats": counts.repeats,
            "loss_per_pair": loss_per_pair(counts.loss, counts.released) if counts.released else None,
            **counts.ambiguity.figures(),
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
        if len(self._strand) > self._saved_strand:
            parts["strand"], self._saved_strand = pack(self._strand), len(self._strand)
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
            if "strand" in saved:
                self._strand = msgspec.convert(unpack(saved["strand"], _SAVED), list[bytes])
        except msgspec.ValidationError as error:
            raise DriftmillError(f"{_SAVED} is corrupt: {error}") from error
        # Going on with people forgotten could publish someone twice.
        if len(self._people) != self._counts.released + len(self._held):
            raise DriftmillError(f"{_SAVED} has parts missing")
