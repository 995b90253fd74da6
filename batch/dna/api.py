"""k-anonymity for a set of sequences that is known in full."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from ...core.errors import DriftmillError
from ...formats.fasta import Record, clean_sequence, read_fasta
from ...formats.source import Source
from .grouping import GROUPINGS
from .lattice import encode
from .release import Ambiguity, Group, check_k, form_groups, loss_per_pair
from .strands import on_one_strand, trimmed

MAX_PEOPLE = 5_000_000
MAX_BASES = 2_000_000_000


class Release:
    """The result of `anonymize`. All of it may be published except `group_of`."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self._groups = {f"group{number}": group for number, group in enumerate(groups, 1)}

    def records(self) -> Iterator[Record]:
        """A FASTA record for each person, in the order of the released text."""
        for name, group in self._groups.items():
            for copy in range(1, len(group.members) + 1):
                yield Record(f"{name}_{copy}", group.sequence)

    @cached_property
    def sequences(self) -> list[str]:
        """A released sequence for each person, sorted."""
        return [text for group in self._groups.values() for text in [group.sequence.decode()] * len(group.members)]

    @cached_property
    def group_of(self) -> list[str]:
        """The name of each input sequence's group, in input order. This undoes the anonymity: keep it private."""
        names = {person: name for name, group in self._groups.items() for person in group.members}
        return [names[person] for person in range(len(names))]

    def newick(self) -> str:
        """The single-linkage tree of the groups. It is made from the released sequences, so it tells no more."""
        from .tree import newick

        return newick(list(self._groups), [encode(group.sequence) for group in self._groups.values()])

    def summary(self) -> dict[str, Any]:
        sizes = [len(group.members) for group in self._groups.values()]
        ambiguity = Ambiguity()
        for group in self._groups.values():
            ambiguity.add(group)
        return {
            "sequences": sum(sizes),
            "groups": len(sizes),
            "smallest_group": min(sizes),
            "largest_group": max(sizes),
            "loss_per_pair": loss_per_pair(sum(group.loss for group in self._groups.values()), sum(sizes)),
            **ambiguity.figures(),
        }

    def __repr__(self) -> str:
        return f"Release({', '.join(f'{name}={value:g}' for name, value in self.summary().items())})"


def read_people(source: Source) -> list[Record]:
    """Read a FASTA file that has one record for each person."""
    records: list[Record] = []
    numbers: dict[str, int] = {}
    bases = 0
    for number, record in enumerate(read_fasta(source), 1):
        if record.header and numbers.setdefault(record.header, number) != number:
            raise source.error(
                f"records {numbers[record.header]} and {number} have the same header, and one person must not count "
                "twice toward k; remove one, or give different people different headers"
            )
        bases += len(record.sequence)
        if number > MAX_PEOPLE or bases > MAX_BASES:
            raise source.error(f"over the limit of {MAX_PEOPLE:,} records or {MAX_BASES:,} bases; split the file")
        records.append(record)
    return records


def release(
    sequences: Sequence[bytes], k: int, method: str, trim: bool, advance: Callable[[int], object] = int
) -> Release:
    """`anonymize` for cleaned sequences. `advance` is told how many more are done."""
    check_k(k)
    if method not in GROUPINGS:
        raise DriftmillError(f"no method {method!r}; the methods are {', '.join(GROUPINGS)}")
    if len(sequences) < k:
        raise DriftmillError(f"k is {k}, so at least {k} sequences are needed; the input has {len(sequences)}")
    reads = on_one_strand(sequences)
    return Release(form_groups(trimmed(reads) if trim else reads, k, GROUPINGS[method], advance))


def anonymize(
    sequences: Iterable[str] | Mapping[Any, str] | str | os.PathLike[str],
    k: int,
    *,
    method: str = "matching",
    trim: bool = False,
) -> Release:
    """Generalise unaligned DNA, losing as little as possible, until each sequence equals at least k - 1 others.

    `sequences` has one sequence for each person: texts, a mapping to texts, or the path of a FASTA file.
    `method` is "matching", "greedy" or "spectral". Reads on the other strand are turned to the majority's. With
    `trim`, all are first cut to the region that they share.

    >>> anonymize(["ACGTAC", "TTGCA", "ACGTAT", "TTGA"], k=2).sequences
    ['ACGTAY', 'ACGTAY', 'TTGNA', 'TTGNA']
    """
    if isinstance(sequences, str | os.PathLike):
        return release([record.sequence for record in read_people(Source(os.fspath(sequences)))], k, method, trim)
    if hasattr(sequences, "columns"):  # Its column names, such as "dna", could pass for sequences.
        raise DriftmillError("give the table's column of sequences, not the whole table")
    texts = sequences.values() if isinstance(sequences, Mapping) else sequences
    return release(
        [clean_sequence(text, f"sequence {number}") for number, text in enumerate(texts, 1)], k, method, trim
    )
