"""Compare two records field by field. Every method, and the live index, compares through this module."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, inner, kernel, prefetch, step
from ..arrays import Index, Item
from ..fields.columns import NAMING_KINDS, PLACE_KINDS, Field, Kind, of_kinds
from ..fields.tokens import DIGIT, MAX_ROW_TOKENS, TokenRows
from .alignment import (
    BY_INITIAL,
    CROSSED,
    JOINED,
    LOOSE,
    MATCH,
    SHORTENED,
    SLOTS,
    UNMATCHED,
    Side,
    match_equal,
    match_rest,
    matched_side,
    side_of,
)

LEVELS = ("blank", "equal", "misspelt", "contained", "mostly shared", "partly shared", "other number", "different")
BLANK, EQUAL, MISSPELT, CONTAINED, MOSTLY, PARTLY, OTHER_NUMBER, DIFFERENT = range(len(LEVELS))

NO_WORD = 255
_TALLY = np.dtype(
    [
        # Counts of words.
        ("tokens", np.uint8),
        ("loose", np.uint8),  # Misspelt or shortened.
        ("shortened", np.uint8),
        ("loose_numbers", np.uint8),
        ("words", np.uint8),  # Unmatched, and longer than a letter.
        ("initials", np.uint8),  # Unmatched.
        ("numbers", np.uint8),  # Unmatched.
        ("head", np.uint8),  # 1 if the field's first word is unmatched, and is more than a "the".
        # Extremes over words, or NO_WORD. A word is odd if the other record does not have it letter for letter.
        ("odd_holders", np.uint8),
        ("odd_repeats", np.uint8),
        ("shared_repeats", np.uint8),
        ("shortest_loose", np.uint8),
        ("rarest_alone", np.int16),
        # Sums of rarities.
        ("mass", np.int16),
        ("alone", np.int16),
        ("by_initial", np.int16),
        ("crossed", np.int16),
        ("shared", np.int16),  # Less what one word tells of the next, and what a loose match leaves open.
        ("shared_numbers", np.int16),
        ("grams", np.int16),  # Of unmatched words, as far as the other record has their trigrams.
    ]
)
FIELD_TRAITS = np.dtype(
    [("weight", np.float32), ("naming", np.bool_), ("place", np.bool_), ("common", np.bool_), ("model", np.bool_)],
    align=True,
)
_GRAM_SLOTS = 1 << 13


class Comparer(NamedTuple):
    """What is known of the fields, working space, and the result of the last comparison."""

    family: Array  # By field. Misspelt words are sought within a family, so a swap of names does not hide them.
    amount: Array  # By field.
    fields: Array
    slots: Array
    grams: Array
    matches: Array  # By side and token.
    unmatched: Array
    tallies: Array  # By side and field, with an empty one last.
    levels: Array  # By field: how the values relate.


def new_comparer(fields: Sequence[Field], weights: Mapping[str, float]) -> Comparer:
    kinds, traits = [field.kind for field in fields], np.zeros(len(fields), FIELD_TRAITS)
    traits["weight"] = [weights.get(field.name, 1) for field in fields]
    traits["naming"], traits["place"] = of_kinds(fields, *NAMING_KINDS), of_kinds(fields, *PLACE_KINDS)
    traits["common"] = [field.common for field in fields]
    traits["model"] = of_kinds(fields, Kind.MODEL) & (traits["weight"] > 0)
    family = np.array([kinds.index(k) if k is Kind.NAME else at for at, k in enumerate(kinds)], np.int32)
    return comparer_of(family, of_kinds(fields, Kind.AMOUNT, Kind.COORDINATE), traits)


def comparer_of(family: Array, amount: Array, fields: Array) -> Comparer:
    tallies = np.zeros((2, len(fields) + 1), _TALLY)
    tallies[["odd_holders", "odd_repeats", "shared_repeats", "shortest_loose"]] = NO_WORD
    return Comparer(
        family=family,
        amount=amount,
        fields=fields,
        slots=np.zeros(SLOTS, np.uint8),
        grams=np.zeros(_GRAM_SLOTS, np.uint8),
        matches=np.zeros((2, MAX_ROW_TOKENS), MATCH),
        unmatched=np.zeros(MAX_ROW_TOKENS, np.int32),
        tallies=tallies,
        levels=np.zeros(len(fields), np.uint8),
    )


@step
def _rolled(gram: int, letter: int) -> int:
    """A hash of the last three letters."""
    return (gram << 5 ^ letter * 37 & 0x1F ^ letter >> 5) & 0x7FFF


@step
def _gram_slot(gram: int) -> np.uint64:
    return np.uint64((gram ^ gram >> 13 << 3) & _GRAM_SLOTS - 1)


@step
def _mark_grams(letters: Array, grams: Array, mark: int) -> None:
    """Trigrams run across words, so that it does not matter where a model number or a compound was split."""
    gram = 0
    for letter in letters:
        gram = _rolled(gram, letter)
        grams[_gram_slot(gram)] = mark


@step
def _gram_share(word: Array, grams: Array) -> float:
    gram, found = _rolled(_rolled(0, word[0]), word[1]), 0
    for letter in word[2:]:
        gram = _rolled(gram, letter)
        found += grams[_gram_slot(gram)]
    return found / (len(word) - 2)


@step
def _tally(side: Side, other: Side, tallies: Array, grams: Array) -> None:
    for field in range(len(tallies) - 1):
        tallies[field] = tallies[len(tallies) - 1]
    after_match = marked = False
    for at in range(len(side.tokens)):
        token, how = side.tokens[at], side.matches[at].how
        tally = tallies[token.field]
        tally.tokens += 1
        tally.mass += token.rarity
        if how == UNMATCHED or how >= LOOSE:
            tally.odd_holders = min(tally.odd_holders, token.holders)
            tally.odd_repeats = min(tally.odd_repeats, token.repeats)
        if how == UNMATCHED:
            tally.alone += token.rarity
            tally.rarest_alone = max(tally.rarest_alone, token.rarity)
            tally.head += tally.tokens == 1 and token.length > 3
            tally.words += token.length > 1
            tally.initials += token.length == 1 and token.script != DIGIT
            tally.numbers += token.script == DIGIT
            if token.length > 2 and not token.local:
                if not marked:
                    _mark_grams(other.letters, grams, 1)
                    marked = True
                share = _gram_share(side.letters[token.offset : token.offset + token.length], grams)
                tally.grams += int(token.rarity * (share * share if token.script != DIGIT else share == 1))
        else:
            tally.shared += max(min(side.matches[at].rarity, token.rarity_after if after_match else 255), 1)
            if how <= JOINED:
                tally.shared_repeats = min(tally.shared_repeats, token.repeats)
                tally.shared_numbers += token.rarity * (token.script == DIGIT)
                tally.crossed += token.rarity * (how == CROSSED)
            else:
                tally.loose += 1
                tally.shortened += how >= SHORTENED
                tally.loose_numbers += token.script == DIGIT
                tally.by_initial += token.rarity * (how == BY_INITIAL)
                tally.shortest_loose = min(tally.shortest_loose, token.length)
        after_match = how != UNMATCHED
    if marked:
        _mark_grams(other.letters, grams, 0)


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
    shared = min(a.mass - a.alone - a.by_initial, b.mass - b.alone - b.by_initial)
    if not conflict:
        return CONTAINED
    if conflict > 2 * shared:
        return DIFFERENT
    if a.numbers and b.numbers:
        return OTHER_NUMBER
    return MOSTLY if 2 * conflict < shared else PARTLY


@kernel
def compare(rows: TokenRows, first: Index, second: Index, comparer: Comparer) -> None:
    """Fill the comparer's `tallies` and `levels`."""
    a = side_of(rows, max(first, second), comparer.matches[0])
    b = side_of(rows, min(first, second), comparer.matches[1])
    match_equal(a, b, comparer.slots)
    match_rest(a, b, comparer.family, comparer.amount, comparer.unmatched)
    for side in range(2):
        _tally(b if side else a, a if side else b, comparer.tallies[side], comparer.grams)
    for field in range(len(comparer.levels)):
        comparer.levels[field] = _level(comparer.tallies[0, field], comparer.tallies[1, field])


@step
def are_identical(rows: TokenRows, first: Index, second: Index, comparer: Comparer) -> bool:
    """Whether the rows just compared have the same words in the same places, and fill the name and half the fields."""
    filled = 0
    for level in comparer.levels:
        filled += level != BLANK
    if not filled or 2 * filled < len(comparer.levels):
        return False
    x, y = rows.tokens[rows.starts[first].token], rows.tokens[rows.starts[second].token]
    return bool(x.link == y.link and comparer.family[x.field] == 0)


@step
def share_only_categories(comparer: Comparer) -> bool:
    """For the rows just compared. Such agreement identifies nothing."""
    for field in range(len(comparer.levels)):
        tally = comparer.tallies[0, field]
        if tally.shared + tally.grams and not comparer.fields[field].common:
            return False
    return True


@step
def _is_odd_in(side: Side, at: int, field: int) -> bool:
    how = side.matches[at].how
    return bool(side.tokens[at].field == field and (how == UNMATCHED or how >= LOOSE))


@step
def _differ_in_digits(a: Side, x: Item, b: Side, y: Item) -> bool:
    """Whether two unequal words are the same but for their digits."""
    if x.length != y.length:
        return False
    for at in range(x.length):
        p, q = a.letters[x.offset + at], b.letters[y.offset + at]
        if p != q and (min(p, q) < ord("0") or max(p, q) > ord("9")):
            return False
    return True


@inner
def are_sister_models(rows: TokenRows, first: Index, second: Index, comparer: Comparer, field: int) -> bool:
    """Whether the rows just compared each have their own model number of one series, as LX410B and LX420B are."""
    a = matched_side(rows, max(first, second), comparer.matches[0])
    b = matched_side(rows, min(first, second), comparer.matches[1])
    for i in range(len(a.tokens)):
        if _is_odd_in(a, i, field):
            for j in range(len(b.tokens)):
                if _is_odd_in(b, j, field) and _differ_in_digits(a, a.tokens[i], b, b.tokens[j]):
                    return True
    return False


@step
def prefetch_rows(rows: TokenRows, pairs: Array, at: int) -> None:
    """Start to load the rows of the pairs that follow `at`."""
    for side in range(2):
        prefetch(rows.starts, pairs[min(at + 4, len(pairs) - 1), side])
        row = pairs[min(at + 2, len(pairs) - 1), side]
        prefetch(rows.letters, rows.starts[row].letter)
        for token in range(rows.starts[row].token, rows.starts[row + 1].token, 2):
            prefetch(rows.tokens, token)


@kernel
def _overlaps(rows: TokenRows, pairs: Array, comparer: Comparer, shares: Array) -> None:
    for at in range(len(pairs)):
        prefetch_rows(rows, pairs, at)
        a = side_of(rows, np.int64(pairs[at, 0]), comparer.matches[0])
        b = side_of(rows, np.int64(pairs[at, 1]), comparer.matches[1])
        match_equal(a, b, comparer.slots)
        shared, mass = 0, 1
        for side in (a, b):
            for token in range(len(side.tokens)):
                mass += side.tokens[token].rarity
                shared += side.tokens[token].rarity * (side.matches[token].how != UNMATCHED)
        shares[at] = shared / mass


def overlaps(rows: TokenRows, pairs: Array, comparer: Comparer) -> Array:
    """By pair: the share of its words, weighted by rarity, that both rows have letter for letter."""
    shares = np.empty(len(pairs), np.float32)
    _overlaps(rows, pairs, comparer, shares)
    return shares
