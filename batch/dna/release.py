"""From sequences to a verified release: group, generalise, check."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from ...core.errors import DriftmillError
from .alignment import generalise
from .distances import blocks
from .grouping import Grouping
from .lattice import Codes, covers, decode, encode, loss

MAX_K = 1000  # Two groups must fit in a block.


class Group(NamedTuple):
    sequence: bytes  # what is published, once for each member
    members: list[int]  # positions in the input: private
    loss: int  # summed over the members

    @property
    def ambiguous(self) -> int:
        """How many of the sequence's symbols are no plain base."""
        return len(self.sequence.translate(None, b"ACGT"))


class Ambiguity(msgspec.Struct):
    """How much of a release is no plain base, counted over people."""

    symbols: int = 0
    ambiguous: int = 0
    worst_share: float = 0.0

    def add(self, group: Group) -> None:
        self.symbols += len(group.sequence) * len(group.members)
        self.ambiguous += group.ambiguous * len(group.members)
        self.worst_share = max(self.worst_share, group.ambiguous / len(group.sequence))

    def figures(self) -> dict[str, float]:
        if not self.symbols:
            return {}
        return {"ambiguous_share": self.ambiguous / self.symbols, "worst_ambiguous_share": self.worst_share}


def check_k(k: int) -> None:
    if not isinstance(k, int | np.integer) or not 2 <= k <= MAX_K:
        raise DriftmillError(f"k must be a whole number from 2 to {MAX_K}, not {k!r}")


def _partition(codes: list[Codes], owners: list[list[int]], k: int, grouping: Grouping) -> Iterator[list[int]]:
    """Yield groups of people, where `owners[i]` are the people who have the distinct sequence `codes[i]`."""
    for block in blocks(codes):
        people: list[int] = []
        copies = []
        for same in (owners[i] for i in block):
            # Of a common sequence, one group and k - 1 copies to lend are all that the grouping can use.
            copies.append(len(same) if len(same) < 3 * k - 1 else 2 * k - 1)
            people += same[: copies[-1]]
            if rest := same[copies[-1] :]:
                yield rest
        labels = grouping([codes[i] for i in block], np.repeat(np.arange(len(block)), copies), k)
        groups = defaultdict(list)
        for person, label in zip(people, labels.tolist(), strict=True):
            groups[label].append(person)
        yield from groups.values()


def _generalised(members: list[Codes]) -> tuple[bytes, list[int]]:
    """The text to publish for these distinct sequences, checked against each, and the loss of each."""
    general, filled = generalise(members)
    text = decode(general)
    published = encode(text)
    if not all(covers(published, member, present) for member, present in zip(members, filled, strict=True)):
        raise RuntimeError("a generalisation does not cover its group, so nothing was released")
    return text, [loss(member, published) for member in members]


def form_groups(
    sequences: Sequence[bytes], k: int, grouping: Grouping, advance: Callable[[int], object] = int
) -> list[Group]:
    """Group at least k cleaned sequences. `advance` is told how many more are done.

    The work is done in the order of the sequences' text, and so is the result, so neither shows the input's order.
    """
    owners = defaultdict(list)
    for person, sequence in enumerate(sequences):
        owners[sequence].append(person)
    codes = {sequence: encode(sequence) for sequence in sorted(owners)}
    members: defaultdict[bytes, list[int]] = defaultdict(list)
    lost: defaultdict[bytes, int] = defaultdict(int)
    for people in _partition(list(codes.values()), [owners[sequence] for sequence in codes], k, grouping):
        # The longest goes first, so that later members seldom need new columns.
        distinct = sorted(dict.fromkeys(sequences[person] for person in people), key=len, reverse=True)
        text, losses = _generalised([codes[sequence] for sequence in distinct])
        loss_of = dict(zip(distinct, losses, strict=True))
        members[text] += people
        lost[text] += sum(loss_of[sequences[person]] for person in people)
        advance(len(people))
    everyone = sorted(person for people in members.values() for person in people)
    if everyone != list(range(len(sequences))) or min(map(len, members.values())) < k:
        raise RuntimeError(f"the groups do not hold everyone once, {k} or more together, so nothing was released")
    return [Group(text, members[text], lost[text]) for text in sorted(members)]


def loss_per_pair(total_loss: int, people: int) -> float:
    """The paper's measure, which is twice the mean loss of a person."""
    return 2 * total_loss / people
