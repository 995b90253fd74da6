"""Compare two records field by field. Every method, and the live index, compares through this module."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, inlined, kernel, prefetch, step
from ..arrays import Index, Item
from ..fields.columns import Field, Kind, of_kinds
from ..fields.normalise import NEAR_STEPS, STEP_DIGITS
from ..fields.rarity import STEPS_PER_BIT
from ..fields.spelling import abbreviates, is_misspelling, within_edits
from ..fields.tokens import DIGIT, IDEOGRAPH, LETTER, MAX_ROW_TOKENS, Rows

LEVELS = ("blank", "equal", "misspelt", "contained", "mostly shared", "partly shared", "other number", "different")
BLANK, EQUAL, MISSPELT, CONTAINED, MOSTLY, PARTLY, OTHER_NUMBER, DIFFERENT = range(len(LEVELS))

_UNMATCHED, _EXACT, _JOINED, _LOOSE, _BY_INITIAL = range(5)
_MATCH = np.dtype([("how", np.int32), ("rarity", np.int32)])
_TALLY = np.dtype(
    [
        ("tokens", np.int32),
        ("loose", np.int32),
        ("words", np.int32),  # Unmatched, and longer than a letter.
        ("numbers", np.int32),  # Unmatched.
        ("head", np.int32),  # 1 if the record's first word is unmatched, and is more than a "the".
        ("shared", np.int32),  # This and the rest are sums of rarities.
        ("alone", np.int32),
        ("by_initial", np.int32),
    ]
)
_MISSPELLING_STEPS = 3 * STEPS_PER_BIT  # A stranger is about eight times likelier to be near a word than on it.
_MOST_LOOSE_TRIES = 150
_SLOTS = 1024


class Comparer(NamedTuple):
    """The fields' families, working space, and the result of the last comparison."""

    family: Array  # By field. Misspelt words are sought within a family, so a swap of names does not hide them.
    amount: Array  # By field.
    slots: Array
    matches: Array  # By side and token.
    unmatched: Array
    tallies: Array  # By side and field.
    levels: Array  # By field: how the values relate.
    bits: Array  # By field: the rarity of what they share.


def new_comparer(fields: Sequence[Field]) -> Comparer:
    kinds = [field.kind for field in fields]
    return Comparer(
        family=np.array([kinds.index(k) if k is Kind.NAME else at for at, k in enumerate(kinds)], np.int32),
        amount=of_kinds(fields, Kind.AMOUNT, Kind.COORDINATE),
        slots=np.zeros(_SLOTS, np.uint8),
        matches=np.zeros((2, MAX_ROW_TOKENS), _MATCH),
        unmatched=np.zeros(MAX_ROW_TOKENS, np.int32),
        tallies=np.zeros((2, len(fields)), _TALLY),
        levels=np.zeros(len(fields), np.uint8),
        bits=np.zeros(len(fields), np.float32),
    )


class _Side(NamedTuple):
    tokens: Array
    letters: Array
    matches: Array


@step
def _side(rows: Rows, row: Index, matches: Array) -> _Side:
    tokens = rows.tokens[rows.starts[row].token : rows.starts[row + 1].token]
    for at in range(len(tokens)):
        matches[at].how = _UNMATCHED
    return _Side(tokens, rows.letters[rows.starts[row].letter :], matches)


@inlined
def _letters(side: _Side, first: int, last: int) -> Array:
    return side.letters[side.tokens[first].offset : side.tokens[last].offset + side.tokens[last].length]


@step
def _mark(side: _Side, first: int, last: int, how: int, rarity: int) -> None:
    for at in range(first, last + 1):
        side.matches[at].how, side.matches[at].rarity = how, max(rarity, 0) // (last + 1 - first)


@step
def _match_equal(a: _Side, b: _Side, slots: Array) -> None:
    """Match equal words, in whichever fields they stand."""
    for j in range(len(b.tokens)):
        slot = b.tokens[j].word % _SLOTS
        while slots[slot]:
            slot = (slot + 1) % _SLOTS
        slots[slot], b.matches[j].rarity = j + 1, slot
    for i in range(len(a.tokens)):
        slot = a.tokens[i].word % _SLOTS
        while slots[slot] and b.tokens[slots[slot] - 1].word != a.tokens[i].word:
            slot = (slot + 1) % _SLOTS
        if slots[slot]:
            a.matches[i].how = b.matches[slots[slot] - 1].how = _EXACT
            a.matches[i].rarity = a.tokens[i].rarity
    for j in range(len(b.tokens)):
        slots[b.matches[j].rarity], b.matches[j].rarity = 0, b.tokens[j].rarity


@step
def _match_run(a: _Side, i: int, b: _Side, j: int) -> bool:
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
            _mark(a, i, i, _JOINED if joined else _LOOSE, rarity)
            _mark(b, j, last, _JOINED if joined else _LOOSE, rarity)
            return True
    return False


@step
def _is_alone(side: _Side, at: int) -> bool:
    field = side.tokens[at].field
    return bool(
        (at == 0 or side.tokens[at - 1].field != field)
        and (at + 1 == len(side.tokens) or side.tokens[at + 1].field != field)
    )


@step
def _match_loosely(a: _Side, i: int, b: _Side, j: int) -> bool:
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
        rarity -= STEPS_PER_BIT if long else _MISSPELLING_STEPS
    elif same_start and x.script == y.script == LETTER and abbreviates(_letters(a, i, i), _letters(b, j, j)):
        rarity = min(rarity, 2 * STEPS_PER_BIT * min(x.length, y.length) + STEPS_PER_BIT)
    else:
        return False
    _mark(a, i, i, _BY_INITIAL if y.length == 1 else _LOOSE, rarity)
    _mark(b, j, j, _BY_INITIAL if x.length == 1 else _LOOSE, rarity)
    return True


@step
def _match_amounts(a: _Side, i: int, b: _Side, j: int) -> bool:
    x, y, gap = _letters(a, i, i), _letters(b, j, j), np.int64(0)
    if len(x) != STEP_DIGITS or len(y) != STEP_DIGITS:
        return False
    for at in range(len(x)):
        gap = 10 * gap + np.int64(x[at]) - np.int64(y[at])
    if abs(gap) > NEAR_STEPS:
        return False
    _mark(a, i, i, _LOOSE, STEPS_PER_BIT)
    _mark(b, j, j, _LOOSE, STEPS_PER_BIT)
    return True


@step
def _match_rest(a: _Side, b: _Side, comparer: Comparer) -> None:
    count = 0
    for j in range(len(b.tokens)):
        comparer.unmatched[count] = j
        count += not b.matches[j].how
    first, tries, family = 0, _MOST_LOOSE_TRIES, comparer.family
    for i in range(len(a.tokens)):
        if a.matches[i].how or tries <= 0:
            continue
        own = family[a.tokens[i].field]
        while first < count and family[b.tokens[comparer.unmatched[first]].field] < own:
            first += 1
        for j in comparer.unmatched[first:count]:
            tries -= 1
            if family[b.tokens[j].field] != own:
                break
            if b.matches[j].how:
                continue
            if _match_amounts(a, i, b, j) if comparer.amount[own] else _match_loosely(a, i, b, j):
                break


@step
def _tally(side: _Side, tallies: Array, bits: Array) -> None:
    for tally in tallies:
        tally.tokens = tally.shared = tally.alone = tally.loose = tally.words = tally.numbers = tally.by_initial = (
            tally.head
        ) = 0
    after_match = False
    for at in range(len(side.tokens)):
        token, match = side.tokens[at], side.matches[at]
        tally = tallies[token.field]
        tally.tokens += 1
        if match.how:
            # A shared number, such as a model's, says more than a shared word of the same rarity.
            tally.shared += (token.rarity << (token.script == DIGIT)) if match.how == _EXACT else max(match.rarity, 1)
            tally.loose += match.how >= _LOOSE
            tally.by_initial += token.rarity * (match.how == _BY_INITIAL)
            bits[token.field] += min(match.rarity, token.rarity_after if after_match else 255) / (2 * STEPS_PER_BIT)
        else:
            tally.alone += token.rarity
            tally.head += at == 0 and token.length > 3
            tally.words += token.length > 1
            tally.numbers += token.script == DIGIT
        after_match = match.how != _UNMATCHED


@step
def _level(a: Item, b: Item) -> int:
    if not a.tokens or not b.tokens:
        return BLANK
    if not a.alone and not b.alone:
        return MISSPELT if a.loose or b.loose else EQUAL
    # An initial stands for a word only if it comes with no other word: the N of "Akzo N.V." is not "Nokia".
    conflict = min(a.alone + a.by_initial * (b.words > 0), b.alone + b.by_initial * (a.words > 0))
    if a.head and b.head:  # A firm's or a product's own name comes first, and the rest may be stock words.
        conflict *= 4
    shared = (a.shared + b.shared) / 2
    if not conflict:
        return CONTAINED
    if conflict > 2 * shared:
        return DIFFERENT
    if a.numbers and b.numbers:
        return OTHER_NUMBER
    return MOSTLY if 2 * conflict < shared else PARTLY


@kernel
def compare(rows: Rows, first: Index, second: Index, comparer: Comparer) -> None:
    """Fill the comparer's `levels` and `bits`."""
    a, b = _side(rows, max(first, second), comparer.matches[0]), _side(rows, min(first, second), comparer.matches[1])
    _match_equal(a, b, comparer.slots)
    _match_rest(a, b, comparer)
    for field in range(len(comparer.bits)):
        comparer.bits[field] = 0
    _tally(a, comparer.tallies[0], comparer.bits)
    _tally(b, comparer.tallies[1], comparer.bits)
    for field in range(len(comparer.levels)):
        comparer.levels[field] = _level(comparer.tallies[0, field], comparer.tallies[1, field])


@step
def are_identical(rows: Rows, first: Index, second: Index, comparer: Comparer) -> bool:
    """Whether the rows just compared have the same words in the same places, and fill the name and half the fields."""
    filled = 0
    for level in comparer.levels:
        filled += level != BLANK
    if 2 * filled < len(comparer.levels):
        return False
    x, y = rows.tokens[rows.starts[first].token], rows.tokens[rows.starts[second].token]
    return bool(x.link == y.link and comparer.family[x.field] == 0)


@step
def prefetch_rows(rows: Rows, pairs: Array, at: int) -> None:
    """Start to load the rows of the pairs that follow `at`."""
    for side in range(2):
        prefetch(rows.starts, pairs[min(at + 4, len(pairs) - 1), side])
        row = pairs[min(at + 2, len(pairs) - 1), side]
        prefetch(rows.letters, rows.starts[row].letter)
        for token in range(rows.starts[row].token, rows.starts[row + 1].token, 3):
            prefetch(rows.tokens, token)


@kernel
def _compare_pairs(rows: Rows, pairs: Array, comparer: Comparer, levels: Array, bits: Array) -> None:
    for at in range(len(pairs)):
        prefetch_rows(rows, pairs, at)
        compare(rows, np.int64(pairs[at, 0]), np.int64(pairs[at, 1]), comparer)
        for field in range(len(comparer.levels)):
            levels[at, field], bits[at, field] = comparer.levels[field], comparer.bits[field]


def compare_pairs(rows: Rows, pairs: Array, comparer: Comparer) -> tuple[Array, Array]:
    """The levels and the shared bits, each of shape (pairs, fields)."""
    shape = len(pairs), len(comparer.levels)
    levels, bits = np.empty(shape, np.uint8), np.empty(shape, np.float32)
    _compare_pairs(rows, pairs, comparer, levels, bits)
    return levels, bits
