"""Bringing reads to one strand and one region, by the 16-base words that they share with a longer read.

Taken from the longest down, each read either lies on an earlier reference or becomes one. The reads on a reference
form a family, so a set of several unrelated regions keeps a strand for each.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array, kernel, step
from .lattice import AMBIGUOUS, Codes, encode

_WORD = 16
_PROBES, _PROBES_TO_TRIM = 64, 1024  # words looked up for each read
_LEAST_HITS = 4  # Unrelated reads share next to none, and reads that differ in a tenth of their bases about 12.
_SHORTEST = _WORD + _LEAST_HITS  # A shorter read shows no strand.
_LARGEST_TABLE = 1 << 22
_COMPLEMENTS = bytes.maketrans(b"ACGTRYKMBDHV", b"TGCAYRMKVHDB")

_SLOT = np.dtype([("word", np.uint32), ("reference", np.int32), ("at", np.int32)])  # References count from 1.
_HIT = np.dtype([("vote", np.int32), ("at", np.int32), ("on_reference", np.int32)])
_REPEATED = -1


def other_strand(sequence: bytes) -> bytes:
    return sequence.translate(_COMPLEMENTS)[::-1]


@step
def _words(codes: Codes, at: int) -> tuple[int, int]:
    """The word at a position and its reverse complement, at two bits a base, or -1 if a base is ambiguous."""
    forward = backward = 0
    for offset in range(_WORD):
        code = codes[at + offset]
        if code >= AMBIGUOUS:
            return -1, -1
        base = (code >> 1) - (code >> 3)
        forward = forward << 2 | base
        backward |= 3 - base << 2 * offset
    return forward, backward


@step
def _slot(word: int, table: Array) -> int:
    return word * 0x4F1BBCDD >> 20 & len(table) - 1


@kernel
def _index(codes: Codes, reference: int, table: Array) -> None:
    """A slot keeps its first word. Losing a few words to collisions costs only their votes."""
    for at in range(len(codes) - _WORD + 1):
        word = _words(codes, at)[0]
        if word >= 0:
            slot = table[_slot(word, table)]
            if not slot["reference"]:
                slot["word"], slot["reference"], slot["at"] = word, reference, at
            elif slot["word"] == word and slot["reference"] == reference:
                slot["at"] = _REPEATED


@kernel
def _look_up(codes: Codes, table: Array, hits: Array) -> int:
    """Fill in the hits of evenly spaced words, and count them. A vote is a reference, negated for its other strand."""
    count, positions = 0, len(codes) - _WORD + 1
    probes = min(positions, len(hits))
    for probe in range(probes):
        at = probe * (positions - 1) // max(probes - 1, 1)
        forward, backward = _words(codes, at)
        for sign, word in ((1, forward), (-1, backward)):
            slot = table[_slot(word, table)]
            if slot["reference"] and slot["word"] == word and slot["at"] != _REPEATED:
                hit = hits[count]
                hit["vote"], hit["at"], hit["on_reference"] = sign * slot["reference"], at, slot["at"]
                count += 1
                break
    return count


class _Placed(NamedTuple):
    family: int
    turned: bool  # against the family's reference
    hits: Array


def _place(reads: Sequence[bytes], probes: int) -> Iterator[_Placed]:
    table = np.zeros(min(4 << sum(map(len, reads)).bit_length(), _LARGEST_TABLE), _SLOT)
    found, families = np.empty(probes, _HIT), 0
    for codes in map(encode, reads):
        hits = found[: _look_up(codes, table, found)]
        votes = Counter(hits["vote"].tolist())
        vote = max(votes, key=votes.__getitem__, default=0)
        if votes[vote] - 2 * votes[-vote] >= _LEAST_HITS:  # An inverted repeat votes for both strands.
            yield _Placed(abs(vote), vote < 0, hits[hits["vote"] == vote])
        else:
            families += 1
            _index(codes, families, table)
            yield _Placed(families, False, np.array([(families, 0, 0)], _HIT))


def _longest_first(reads: Iterable[bytes]) -> list[bytes]:
    return sorted(set(reads), key=lambda read: (-len(read), read))


def on_one_strand(sequences: Sequence[bytes], settled: Sequence[bytes] = ()) -> list[bytes]:
    """Each sequence on the strand of its relative among `settled`, or else on the strand of most of its family.

    Reads are placed in the lesser of their two spellings, so neither the input's order nor who was turned can show.
    """
    lesser = {sequence: min(sequence, other_strand(sequence)) for sequence in set(sequences)}
    reads = _longest_first(lesser.values())
    places = [place[:2] for place in _place([*settled, *reads], _PROBES)]
    place_of = dict(zip(reads, places[len(settled) :], strict=True))
    sides = [(place_of[lesser[each]][0], place_of[lesser[each]][1] != (each != lesser[each])) for each in sequences]
    people = Counter(sides) + Counter(dict.fromkeys(places[: len(settled)], len(sequences) + 1))
    return [
        other_strand(sequence)
        if turned != (people[family, True] > people[family, False]) and len(sequence) >= _SHORTEST
        else sequence
        for sequence, (family, turned) in zip(sequences, sides, strict=True)
    ]


def new_references(settled: Sequence[bytes], sequences: Iterable[bytes]) -> list[bytes]:
    """One sequence of each family that has none among `settled`."""
    reads, references, families = [*settled, *_longest_first(sequences)], [], set()
    for number, (read, place) in enumerate(zip(reads, _place(reads, _PROBES), strict=True)):
        if number >= len(settled) and place.family not in families and len(read) >= _SHORTEST:
            references.append(read)
        families.add(place.family)
    return references


def trimmed(sequences: Sequence[bytes]) -> list[bytes]:
    """Sequences of one strand, each cut to the region that all of its family cover."""
    reads, families = _longest_first(sequences), defaultdict(list)
    for read, place in zip(reads, _place(reads, _PROBES_TO_TRIM), strict=True):
        families[place.family].append((read, place.hits["on_reference"], place.hits["on_reference"] - place.hits["at"]))
    cut = {}
    for family in families.values():
        start = max(shifts[0] for _, _, shifts in family)
        stop = min(len(read) + shifts[-1] for read, _, shifts in family)
        for read, anchors, shifts in family:
            first, last = (max(end - shifts[np.abs(anchors - end).argmin()], 0) for end in (start, stop))
            if first >= min(last, len(read)):
                raise DriftmillError("the reads share no region to trim to; release each region's reads apart")
            cut[read] = read[first:last]
    return [cut[sequence] for sequence in sequences]
