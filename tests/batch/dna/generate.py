"""Seeded sets of sequences, for tests and benchmarks."""

import random


def unrelated(count, length, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices("ACGT", k=length)) for _ in range(count)]


def mutated(sequence, changes, rng):
    """Nine changes in ten are substitutions; the rest insert or delete up to three bases."""
    for _ in range(changes):
        at, luck = rng.randrange(len(sequence)), rng.random()
        cut, added = (1, 1) if luck < 0.9 else (0, rng.randint(1, 3)) if luck < 0.95 else (rng.randint(1, 3), 0)
        sequence = sequence[:at] + "".join(rng.choices("ACGT", k=added)) + sequence[at + cut :] or "A"
    return sequence


def family(count, length, seed=0):
    """A population in which each sequence descends from an earlier one, with up to six changes."""
    rng = random.Random(seed)
    sequences = unrelated(1, length, seed)
    while len(sequences) < count:
        sequences.append(mutated(rng.choice(sequences), rng.randint(0, 6), rng))
    rng.shuffle(sequences)
    return sequences


def fasta(sequences):
    return "".join(f">person{number}\n{sequence}\n" for number, sequence in enumerate(sequences))
