"""Simulated annealing that moves people between groups.

Aligning every trial group would be far too slow. But related sequences lie on a tree, a group's ambiguous columns
are the changes on the branches that join it, and a shortest round trip through the group walks each such branch
twice. So a group's loss is close to its size times its round trip over 4, and exactly that for a pair.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.jit.kernels import kernel, signed, step
from .distances import Indices, Matrix, nearest

_NEIGHBOURS = 24
_RARE = 0.2  # the chance, for each group in each round, of a trial that changes the number of groups
_TRIES = 8
_PERSON = np.dtype([("sequence", "i8"), ("group", "i8"), ("before", "i8"), ("after", "i8")])
_GROUP = np.dtype([("size", "i8"), ("member", "i8"), ("trip", "f8")])
_MOVE = np.dtype([("person", "i8"), ("group", "i8"), ("before", "i8")])


class Rings(NamedTuple):
    """Each group as a ring of people, in the order of its round trip."""

    distance: Matrix  # between sequences
    people: NDArray[np.void]
    groups: NDArray[np.void]
    journal: NDArray[np.void]  # where the people of the current trial came from


class Nearby(NamedTuple):
    sequences: Indices  # for each sequence, the closest ones in order
    first: Indices  # the people with sequence s are those from first[s] up to first[s + 1]


@step
def _detour(rings: Rings, before: int, person: int, after: int) -> float:
    a, b, c = rings.people[before].sequence, rings.people[person].sequence, rings.people[after].sequence
    return float(rings.distance[b, a]) + float(rings.distance[b, c]) - float(rings.distance[a, c])


@step
def _resize(rings: Rings, person: int, change: int) -> float:
    """Count a linked person into (1) or out of (-1) their group. Returns the change in loss."""
    own = rings.people[person]
    group = rings.groups[own.group]
    old = group.size * group.trip
    group.size += change
    group.trip += change * _detour(rings, own.before, person, own.after)
    group.member = own.after
    return float(group.size * group.trip - old) / 4


@step
def _leave(rings: Rings, person: int) -> float:
    own = rings.people[person]
    rings.people[own.before].after, rings.people[own.after].before = own.after, own.before
    return _resize(rings, person, -1)


@step
def _enter(rings: Rings, person: int, group: int, before: int) -> float:
    own = rings.people[person]
    own.group, own.before, own.after = group, before, person if before == person else rings.people[before].after
    rings.people[own.before].after = rings.people[own.after].before = person
    return _resize(rings, person, 1)


@step
def _best_place(rings: Rings, person: int, group: int) -> tuple[int, float]:
    """Whom the person should follow in the group's ring, and the loss that would add."""
    size, member = rings.groups[group].size, rings.groups[group].member
    best, least = person, 0.0
    for _ in range(size):
        detour = _detour(rings, member, person, rings.people[member].after)
        if best == person or detour < least:
            best, least = member, detour
        member = rings.people[member].after
    return best, ((size + 1) * least + rings.groups[group].trip) / 4


@step
def _move(rings: Rings, person: int, group: int, moves: int) -> float:
    entry, own = rings.journal[moves], rings.people[person]
    entry.person, entry.group, entry.before = person, own.group, own.before
    return _leave(rings, person) + _enter(rings, person, group, _best_place(rings, person, group)[0])


@step
def _neighbour(rings: Rings, near: Nearby, person: int) -> int:
    """Someone with a sequence close to this person's; the closer, the likelier."""
    rank = int(np.random.random() ** 2 * near.sequences.shape[1])
    sequence = near.sequences[rings.people[person].sequence, rank]
    return int(near.first[sequence] + np.random.random() * (near.first[sequence + 1] - near.first[sequence]))


@kernel
def _anneal(rings: Rings, near: Nearby, vacant: Indices, k: int, trials: int, heat: float, usual_loss: float) -> None:
    """A trial dissolves a group, founds one, or moves or swaps a person. Each group ends empty or with k or more."""
    people, groups = rings.people, rings.groups
    np.random.seed(0)  # numba's own generator, one to a thread
    total, vacancies = 0.0, len(groups)  # `vacant` is a stack of the empty groups.
    for person in range(len(people)):
        group = people[person].group
        vacancies -= groups[group].size == 0
        total += _enter(rings, person, group, _best_place(rings, person, group)[0])
    for trial in range(trials):
        person = trial % len(people)
        own = people[person].group
        rare = np.random.random() * k < _RARE
        dissolves, founds = rare and groups[own].size == k, rare and groups[own].size > k
        moves, change, valid = signed(0), 0.0, True
        if dissolves:
            while valid and groups[own].size:
                member, best, least = groups[own].member, own, np.inf
                for _ in range(_TRIES):
                    theirs = people[_neighbour(rings, near, member)].group
                    added = _best_place(rings, member, theirs)[1]
                    if theirs != own and added < least:
                        best, least = theirs, added
                change += _move(rings, member, best, moves)
                moves, valid = moves + 1, best != own
        elif founds:
            member = person
            for _ in range(_TRIES * k):
                if moves < k and groups[people[member].group].size > k:
                    change += _move(rings, member, vacant[vacancies - 1], moves)
                    moves += 1
                member = _neighbour(rings, near, person)
            valid = moves == k
        else:
            other = _neighbour(rings, near, person)
            theirs, displaced = people[other].group, people[other].after
            if np.random.random() < 0.5:
                displaced = people[other].before
            swaps = theirs != own and (groups[own].size == k or np.random.random() < 0.5)
            change += _move(rings, person, theirs, moves)
            moves += 1
            if swaps:
                change += _move(rings, displaced, own, moves)
                moves += 1
        temperature = heat * min(total / len(people), usual_loss) * (1 - trial / trials)
        if valid and (change <= 0 or change < -temperature * np.log(np.random.random())):
            total += change
            if dissolves:
                vacant[vacancies] = own
            vacancies += dissolves - founds
        else:
            for undone in range(moves - 1, -1, -1):
                entry = rings.journal[undone]
                _leave(rings, entry.person)
                _enter(rings, entry.person, entry.group, entry.before)


def improve(distance: Matrix, sequence_of: Indices, group_of: Indices, k: int, rounds: int, heat: float) -> Indices:
    """Regroup people, given sorted by sequence, in `rounds` trials each. `heat` is a share of a person's loss."""
    people = np.zeros(len(sequence_of), _PERSON)
    people["sequence"], people["group"] = sequence_of, np.unique(group_of, return_inverse=True)[1]
    rings = Rings(distance, people, np.zeros(len(people) // k + 1, _GROUP), np.zeros(k, _MOVE))
    first = np.searchsorted(sequence_of, np.arange(len(distance) + 1))
    vacant = np.arange(len(rings.groups))[::-1].copy()
    near = nearest(distance, _NEIGHBOURS + 2 * k)
    # One outlier's loss would otherwise keep all groups too hot to settle.
    usual_loss = k * float(np.median(distance[np.arange(len(near)), near[:, min(k, near.shape[1] - 1)]]))
    _anneal(rings, Nearby(near, first), vacant, k, rounds * len(people), heat, usual_loss)
    return people["group"].copy()
