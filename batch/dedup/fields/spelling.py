"""Whether two words are spellings of one. Words are arrays of bytes.

These run inside compiled loops, where a string library cannot be called.
"""

from ....core.jit.kernels import Array, kernel, step

_VOWELS = sum(1 << (ord(vowel) & 31) for vowel in "aeiou")
_EDITS = ((1, 1), (1, 0), (0, 1), (2, 2))  # How many letters of each word an edit uses; the last is a swap.


@step
def _common_start(a: Array, i: int, b: Array, j: int) -> int:
    count = 0
    while i + count < len(a) and j + count < len(b) and a[i + count] == b[j + count]:
        count += 1
    return count


@step
def _can_edit(a: Array, i: int, b: Array, j: int, edit: tuple[int, int]) -> bool:
    if i + edit[0] > len(a) or j + edit[1] > len(b):
        return False
    return bool(edit[0] < 2 or (a[i] == b[j + 1] and a[i + 1] == b[j]))


@kernel
def within_edits(a: Array, b: Array, edits: int) -> bool:
    """Whether the optimal string alignment distance is at most `edits`, which is 0, 1 or 2."""
    if abs(len(a) - len(b)) > edits:
        return False
    start = _common_start(a, 0, b, 0)
    if start == min(len(a), len(b)) or not edits:
        return start == min(len(a), len(b))
    for first in _EDITS:
        if _can_edit(a, start, b, start, first):
            same = _common_start(a, start + first[0], b, start + first[1])
            i, j = start + first[0] + same, start + first[1] + same
            if i == len(a) and j == len(b):
                return True
            for second in _EDITS:
                left = len(a) - i - second[0]
                fits = edits == 2 and left == len(b) - j - second[1] and _can_edit(a, i, b, j, second)
                if fits and _common_start(a, i + second[0], b, j + second[1]) == left:
                    return True
    return False


@kernel
def is_misspelling(a: Array, b: Array, digits: bool) -> bool:
    """One edit in a word of three letters or more, or two in a long one. Any digits make a number, so they get one."""
    longest = max(len(a), len(b))
    return longest > 2 and within_edits(a, b, 2 if longest > (11 if digits else 6) else 1)


@kernel
def abbreviates(a: Array, b: Array) -> bool:
    """Whether the shorter word starts the longer ("J", "Corp") or is some of its consonants ("Rd", "Ltd")."""
    short, long = (a, b) if len(a) < len(b) else (b, a)
    found = _common_start(short, 0, long, 0)
    if found == len(short) or not found or len(short) > 4:
        return found == len(short)
    for letter in long[found:]:
        if found < len(short) and letter == short[found] and not _VOWELS >> (letter & 31) & 1:
            found += 1
    return found == len(short)
