"""Pair the words of two records: equal ones in any field, then misspelt, abbreviated and joined ones."""

from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, inlined, step
from ..arrays import Index
from ..fields.normalise import NEAR_STEPS, STEP_DIGITS
from ..fields.rarity import STEPS_PER_BIT
from ..fields.spelling import abbreviates, is_misspelling, within_edits
from ..fields.tokens import DIGIT, IDEOGRAPH, LETTER, TokenRows

UNMATCHED, EXACT, CROSSED, JOINED, LOOSE, SHORTENED, BY_INITIAL = range(7)  # CROSSED is exact, but in another field.
MATCH = np.dtype([("how", np.int32), ("rarity", np.int32)])
SLOTS = 1024
_MISSPELLING_STEPS = 3 * STEPS_PER_BIT  # A stranger is about eight times likelier to be near a word than on it.
_MOST_LOOSE_TRIES = 150


class Side(NamedTuple):
    """One record of a pair."""

    tokens: Array
    letters: Array
    matches: Array  # By token.


@step
def matched_side(rows: TokenRows, row: Index, matches: Array) -> Side:
    tokens = rows.tokens[rows.starts[row].token : rows.starts[row + 1].token]
    return Side(tokens, rows.letters[rows.starts[row].letter : rows.starts[row + 1].letter], matches)


@step
def side_of(rows: TokenRows, row: Index, matches: Array) -> Side:
    """The row with nothing matched yet."""
    side = matched_side(rows, row, matches)
    for at in range(len(side.tokens)):
        matches[at].how = UNMATCHED
    return side


@inlined
def _letters(side: Side, first: int, last: int) -> Array:
    return side.letters[side.tokens[first].offset : side.tokens[last].offset + side.tokens[last].length]


@step
def _mark(side: Side, first: int, last: int, how: int, rarity: int) -> None:
    for at in range(first, last + 1):
        side.matches[at].how, side.matches[at].rarity = how, max(rarity, 0) // (last + 1 - first)


@step
def match_equal(a: Side, b: Side, slots: Array) -> None:
    """Match equal words, in whichever fields they stand."""
    for j in range(len(b.tokens)):
        slot = b.tokens[j].word % SLOTS
        while slots[slot]:
            slot = (slot + 1) % SLOTS
        slots[slot], b.matches[j].rarity = j + 1, slot
    for i in range(len(a.tokens)):
        slot = a.tokens[i].word % SLOTS
        while slots[slot] and b.tokens[slots[slot] - 1].word != a.tokens[i].word:
            slot = (slot + 1) % SLOTS
        if slots[slot]:
            j = slots[slot] - 1
            a.matches[i].how = b.matches[j].how = EXACT if a.tokens[i].field == b.tokens[j].field else CROSSED
            a.matches[i].rarity = a.tokens[i].rarity
    for j in range(len(b.tokens)):
        slots[b.matches[j].rarity], b.matches[j].rarity = 0, b.tokens[j].rarity


@step
def _match_run(a: Side, i: int, b: Side, j: int) -> bool:
    """Match a's word with several of b's from `j` on, if it is they written together or their initials."""
    word, last, rarity = _letters(a, i, i), j, b.tokens[j].rarity
    initials, misspelt = a.tokens[i].script == LETTER, len(word) > max(7, b.tokens[j].length + 1)
    while last + 1 < len(b.tokens) and b.tokens[last + 1].field == b.tokens[j].field:
        last += 1
        rarity += b.tokens[last].rarity
        run = _letters(b, j, last)
        initials = initials and last - j < len(word) and word[last - j] == b.letters[b.tokens[last].offset]
        if b.matches[last].how or (len(run) > len(word) + 1 and not initials):
            break
        joined = within_edits(word, run, 0)
        if joined or (initials and last - j + 1 == len(word)) or (misspelt and within_edits(word, run, 1)):
            rarity = min(rarity, a.tokens[i].rarity) - (0 if joined else _MISSPELLING_STEPS)
            _mark(a, i, i, JOINED if joined else LOOSE, rarity)
            _mark(b, j, last, JOINED if joined else LOOSE, rarity)
            return True
    return False


@step
def _is_alone(side: Side, at: int) -> bool:
    field = side.tokens[at].field
    return bool(
        (at == 0 or side.tokens[at - 1].field != field)
        and (at + 1 == len(side.tokens) or side.tokens[at + 1].field != field)
    )


@step
def _match_loosely(a: Side, i: int, b: Side, j: int) -> bool:
    """Match two words if one is the other misspelt, abbreviated or joined to its neighbours."""
    x, y = a.tokens[i], b.tokens[j]
    if x.script == IDEOGRAPH or y.script == IDEOGRAPH:
        return False
    same_start = a.letters[x.offset] == b.letters[y.offset]
    if same_start and (_match_run(a, i, b, j) or _match_run(b, j, a, i)):
        return True
    rarity = min(x.rarity, y.rarity)
    strays = np.int64(x.letter_set ^ y.letter_set)
    for _ in range(4):  # Two edits change at most four members of the set of letters.
        strays &= strays - 1
    # In running text a short number is a size or a model, and a changed digit makes it another one.
    comparable = x.script == y.script == LETTER or min(x.length, y.length) > 4 or (_is_alone(a, i) and _is_alone(b, j))
    if comparable and not strays and is_misspelling(_letters(a, i, i), _letters(b, j, j), x.script == DIGIT):
        long = x.script == LETTER and min(x.length, y.length) > 6  # Long words have few neighbours.
        rarity, how = rarity - (STEPS_PER_BIT if long else _MISSPELLING_STEPS), LOOSE
    elif same_start and x.script == y.script == LETTER and abbreviates(_letters(a, i, i), _letters(b, j, j)):
        rarity, how = min(rarity, 2 * STEPS_PER_BIT * min(x.length, y.length) + STEPS_PER_BIT), SHORTENED
    else:
        return False
    _mark(a, i, i, BY_INITIAL if y.length == 1 else how, rarity)
    _mark(b, j, j, BY_INITIAL if x.length == 1 else how, rarity)
    return True


@step
def _match_amounts(a: Side, i: int, b: Side, j: int) -> bool:
    x, y, gap = _letters(a, i, i), _letters(b, j, j), np.int64(0)
    if len(x) != STEP_DIGITS or len(y) != STEP_DIGITS:
        return False
    for at in range(len(x)):
        gap = 10 * gap + np.int64(x[at]) - np.int64(y[at])
    if abs(gap) > NEAR_STEPS:
        return False
    _mark(a, i, i, LOOSE, STEPS_PER_BIT)
    _mark(b, j, j, LOOSE, STEPS_PER_BIT)
    return True


@step
def match_rest(a: Side, b: Side, family: Array, amount: Array, unmatched: Array) -> None:
    """`family` and `amount` are by field, and `unmatched` is working space."""
    count = 0
    for j in range(len(b.tokens)):
        unmatched[count] = j
        count += not b.matches[j].how
    first, tries = 0, _MOST_LOOSE_TRIES
    for i in range(len(a.tokens)):
        if a.matches[i].how or tries <= 0:
            continue
        own = family[a.tokens[i].field]
        while first < count and family[b.tokens[unmatched[first]].field] < own:
            first += 1
        for j in unmatched[first:count]:
            tries -= 1
            if family[b.tokens[j].field] != own:
                break
            if b.matches[j].how:
                continue
            if _match_amounts(a, i, b, j) if amount[own] else _match_loosely(a, i, b, j):
                break
