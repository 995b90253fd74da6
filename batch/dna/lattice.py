"""The generalisation lattice of IUPAC codes.

A code is a set of bases, one bit each, and its level is the size of that set. A gap has level 3, and generalises
with any symbol to N. Codes above level 1 also carry the bit AMBIGUOUS, so that the aligner can skip eight plain
matches at a time.
"""

import numpy as np
from numpy.typing import NDArray

from ...core.jit.kernels import kernel
from ...formats.fasta import SYMBOLS

Codes = NDArray[np.uint8]

AMBIGUOUS = 16
N = 15 | AMBIGUOUS
GAP_LEVEL = 3
LEVEL = np.array([(code & 15).bit_count() for code in range(N + 1)], np.uint8)
# The code for a set of bases. Indexed by `a | b`, it is the least common generalisation of a and b.
JOIN = np.array([code | AMBIGUOUS if LEVEL[code] > 1 else code for code in range(N + 1)], np.uint8)

_TO_CODES = bytes.maketrans(SYMBOLS.encode(), JOIN[1:16].tobytes())
_TO_SYMBOLS = bytes.maketrans(JOIN[1:16].tobytes(), SYMBOLS.encode())


def encode(sequence: bytes) -> Codes:
    """The codes of upper-case IUPAC symbols."""
    return np.frombuffer(bytearray(sequence).translate(_TO_CODES), np.uint8)


def decode(codes: Codes) -> bytes:
    return codes.tobytes().translate(_TO_SYMBOLS)


@kernel
def vagueness(codes: Codes) -> int:
    """The levels by which a sequence stands above plain bases."""
    total = 0
    for code in codes:
        total += (code & 1) + (code >> 1 & 1) + (code >> 2 & 1) + (code >> 3 & 1) - 1  # Unlike LEVEL, this vectorises.
    return total


def loss(member: Codes, general: Codes) -> int:
    """The levels that `member` climbs to become `general`; the same for every alignment of the two."""
    return vagueness(general) - vagueness(member) - (GAP_LEVEL - 1) * (len(general) - len(member))


@kernel
def covers(general: Codes, member: Codes, present: NDArray[np.bool_]) -> bool:
    """Whether `general` allows the member's symbols in the columns marked `present`, and has N in all others."""
    placed = 0
    for column in range(len(general)):
        needed = N
        if present[column]:
            if placed == len(member):
                return False
            needed = member[placed]
            placed += 1
        if general[column] & needed != needed:
            return False
    return placed == len(member)
