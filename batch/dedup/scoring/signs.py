"""Describe a compared pair by numbers that mean the same in every table, and are mostly between 0 and 1.

There are three sets of these signs: of one field, of the whole rows, and of the rows' other neighbours. None depends
on the order of the two rows. The network's weights are fitted to them, so a change here needs a new fit.
"""

import enum

import numpy as np

from ....core.jit.kernels import Array, kernel, single, step
from ..arrays import Index, Item
from ..fields.rarity import STEPS_PER_BIT
from ..fields.tokens import TokenRows
from .compare import BLANK, CONTAINED, EQUAL, MISSPELT, MOSTLY, NO_WORD, Comparer, compare, prefetch_rows

SIGNS = 32  # Room for the longest set.
NEIGHBOURS = np.dtype([("closest", np.float32, 5), ("close", np.int32)])  # By row: similarities, and how many are high.

# A field's first signs mark its level. `LESS` and `MORE` are the lower and the higher of the two rows' values.
(
    *_LEVEL_SIGNS,
    LESS_REPEATED,  # How many rows have the rarest odd word. A typo occurs once, and another name recurs.
    MORE_REPEATED,
    LESS_COVERED,
    MORE_COVERED,
    MASS,
    SHARED,
    CROWD,  # How many rows have the rarest shared word.
    LESS_HELD,
    MORE_HELD,
    LESS_ALONE,
    MORE_ALONE,
    RAREST_ALONE,
    BOTH_NUMBERS,
    ONE_NUMBER,
    SHARED_NUMBERS,
    BOTH_INITIALS,
    HEADS,
    GRAMS,
    LOOSE_WORDS,
    LOOSE_NUMBERS,
    SHORTENED_WORDS,
    SHORT_LOOSE,
    CROSSED_WORDS,
    WORDS,
) = range(SIGNS)


class RowSign(enum.IntEnum):
    SIMILARITY = 0
    ALL_EQUAL = 1
    ONE_SIDED = 2  # The share of the words that stand in a field which the other row leaves blank.
    TYPOS = 3
    OMISSIONS = 4
    CONFLICTS = 5
    CLEAN_CONFLICTS = 6  # Fields in which each row has a word that recurs elsewhere.
    NUMBER_CONFLICTS = 7
    SHARED = 8
    SHARED_NAMING = 9
    SHARED_PLACE = 10
    CROWD = 11
    LESS_COVERED = 12
    MORE_COVERED = 13
    AGREEMENTS = 14
    ANY_CONFLICT = 15
    NAMING_SIMILARITY = 16
    ALONE = 17


_CLOSE = 0.6
_LONG_FIELD = 60 * STEPS_PER_BIT  # A field of this mass counts half in the similarity, so that no blurb drowns a name.
_PER_COUNT = 1 / (6 * STEPS_PER_BIT)


@step
def _size(rarity: float) -> float:
    """A sum of rarities, on a scale where 16 bits are 1."""
    return single(np.sqrt(single(rarity) * single(1 / (16 * STEPS_PER_BIT))))


@step
def _count(steps: int) -> float:
    """0 for a word that occurs once, and a jump for any that recurs."""
    return single(0 if steps == NO_WORD or steps == 0 else 0.25 + steps * _PER_COUNT)


@step
def _covered(tally: Item) -> float:
    return single(tally.mass - tally.alone + tally.grams) / single(tally.mass)


@step
def field_signs(a: Item, b: Item, level: int, signs: Array) -> None:
    """Fill `signs` for a field that is not blank."""
    for at in range(SIGNS):
        signs[at] = 0
    signs[level] = 1
    signs[MASS], signs[SHARED] = _size((a.mass + b.mass) / 2), _size((a.shared + b.shared) / 2)
    signs[CROWD] = _count(max(min(a.shared_repeats, b.shared_repeats), STEPS_PER_BIT))
    signs[SHARED_NUMBERS] = _size(min(a.shared_numbers, b.shared_numbers))
    signs[CROSSED_WORDS] = (a.crossed + b.crossed) / single(a.mass + b.mass)
    signs[WORDS] = np.sqrt(single(min(a.tokens, b.tokens) - 1)) / 2
    x, y = _covered(a), _covered(b)
    signs[LESS_COVERED], signs[MORE_COVERED] = min(x, y), max(x, y)
    if level == EQUAL:
        return
    x, y = _count(a.odd_repeats), _count(b.odd_repeats)
    signs[LESS_REPEATED], signs[MORE_REPEATED] = min(x, y), max(x, y)
    x, y = _count(a.odd_holders), _count(b.odd_holders)
    signs[LESS_HELD], signs[MORE_HELD] = min(x, y), max(x, y)
    signs[LESS_ALONE], signs[MORE_ALONE] = _size(min(a.alone, b.alone)), _size(max(a.alone, b.alone))
    signs[RAREST_ALONE] = _size(max(a.rarest_alone, b.rarest_alone))
    signs[BOTH_NUMBERS] = np.sqrt(single(min(a.numbers, b.numbers)))
    signs[ONE_NUMBER] = a.numbers + b.numbers > 0
    signs[BOTH_INITIALS] = min(a.initials, b.initials) > 0
    signs[HEADS] = (a.head + b.head) ** 2 / 4
    signs[GRAMS] = _size(max(a.grams, b.grams))
    signs[LOOSE_WORDS] = np.sqrt(single(min(a.loose, b.loose)))
    signs[LOOSE_NUMBERS], signs[SHORTENED_WORDS] = a.loose_numbers + b.loose_numbers > 0, a.shortened > 0
    signs[SHORT_LOOSE] = 0 if not a.loose else 3 / max(a.shortest_loose, b.shortest_loose, 2)


@step
def row_signs(comparer: Comparer, signs: Array) -> None:
    for at in range(SIGNS):
        signs[at] = 0
    mass_a = mass_b = covered_a = covered_b = one_sided = naming_mass = naming_covered = 0.0
    crowd, equal = NO_WORD, True
    for field in range(len(comparer.levels)):
        a, b, level = comparer.tallies[0, field], comparer.tallies[1, field], comparer.levels[field]
        about = comparer.fields[field]
        share_a, share_b = about.weight / single(_LONG_FIELD + a.mass), about.weight / single(_LONG_FIELD + b.mass)
        if level == BLANK:  # Its words may still be found in other fields.
            one_sided += a.alone * share_a + b.alone * share_b
        mass_a += (a.mass - a.alone * (level == BLANK)) * share_a
        mass_b += (b.mass - b.alone * (level == BLANK)) * share_b
        found_a = (a.mass - a.alone + a.grams * (level != BLANK)) * share_a
        found_b = (b.mass - b.alone + b.grams * (level != BLANK)) * share_b
        if level != EQUAL and a.loose:  # A loose match counts for less, so that an equal neighbour is closer.
            found_a, found_b = found_a * (1 - 0.2 * a.loose / a.tokens), found_b * (1 - 0.2 * a.loose / a.tokens)
        covered_a, covered_b = covered_a + found_a, covered_b + found_b
        shared = about.weight * (a.shared + b.shared) / 2
        signs[RowSign.SHARED.value] += shared
        signs[RowSign.SHARED_NAMING.value] += shared * about.naming
        signs[RowSign.SHARED_PLACE.value] += shared * about.place
        crowd = min(crowd, a.shared_repeats)
        if level == BLANK:
            continue
        if about.naming:
            naming_mass += a.mass * share_a + b.mass * share_b
            naming_covered += found_a + found_b
        equal &= level == EQUAL
        recurring = 0 < a.odd_repeats < NO_WORD and 0 < b.odd_repeats < NO_WORD
        signs[RowSign.AGREEMENTS.value] += about.weight * (level <= CONTAINED)
        signs[RowSign.TYPOS.value] += level == MISSPELT and not recurring and not a.loose_numbers
        signs[RowSign.OMISSIONS.value] += level == CONTAINED
        signs[RowSign.CONFLICTS.value] += about.weight * (level >= MOSTLY)
        signs[RowSign.CLEAN_CONFLICTS.value] += about.weight * recurring
        signs[RowSign.NUMBER_CONFLICTS.value] += about.weight * (min(a.numbers, b.numbers) + a.loose_numbers > 0)
        signs[RowSign.ALONE.value] += about.weight * min(a.alone, b.alone)
    for at in range(RowSign.TYPOS.value, RowSign.NUMBER_CONFLICTS.value + 1):
        signs[at] = np.sqrt(signs[at]) / 2
    for at in range(RowSign.SHARED.value, RowSign.SHARED_PLACE.value + 1):
        signs[at] = _size(signs[at]) / 2
    signs[RowSign.ALONE.value] = _size(signs[RowSign.ALONE.value]) / 2
    signs[RowSign.AGREEMENTS.value] = np.sqrt(signs[RowSign.AGREEMENTS.value]) / 3
    signs[RowSign.ANY_CONFLICT.value] = signs[RowSign.CONFLICTS.value] > 0
    signs[RowSign.ALL_EQUAL.value], signs[RowSign.CROWD.value] = equal, _count(max(crowd, STEPS_PER_BIT))
    mass = mass_a + mass_b + 1e-9
    signs[RowSign.SIMILARITY.value] = (covered_a + covered_b) / (mass + one_sided / 3)
    signs[RowSign.ONE_SIDED.value] = one_sided / (mass + one_sided)
    signs[RowSign.NAMING_SIMILARITY.value] = naming_covered / (naming_mass + 1e-9)
    x, y = covered_a / (mass_a + 1e-9), covered_b / (mass_b + 1e-9)
    signs[RowSign.LESS_COVERED.value], signs[RowSign.MORE_COVERED.value] = min(x, y), max(x, y)


@step
def note_neighbour(row: Item, similarity: float) -> None:
    row.close += similarity > _CLOSE
    for at in range(len(row.closest)):
        row.closest[at], similarity = max(row.closest[at], similarity), min(row.closest[at], similarity)


@step
def _rival(row: Item, rank: int, similarity: float) -> float:
    """The similarity of the row's neighbour of this rank, when the pair's own is left out."""
    for at in range(rank + 1):
        if row.closest[at] == similarity:
            return single(row.closest[rank + 1])
    return single(row.closest[rank])


@step
def neighbour_signs(neighbours: Array, first: Index, second: Index, similarity: float, signs: Array) -> None:
    """Copies stand apart from all other rows. Things that are merely alike have more neighbours just as close."""
    a, b = neighbours[first], neighbours[second]
    for at in range(SIGNS):
        signs[at] = 0
    signs[0] = similarity
    signs[1], signs[2] = np.sqrt(np.sqrt(min(a.close, b.close))) / 2, np.sqrt(np.sqrt(max(a.close, b.close))) / 2
    for rank in range(len(a.closest) - 1):
        x, y = _rival(a, rank, similarity), _rival(b, rank, similarity)
        for at, rival in enumerate((min(x, y), max(x, y))):
            margin = similarity - rival
            signs[3 + 4 * rank + 2 * at] = rival
            signs[4 + 4 * rank + 2 * at] = margin / (abs(margin) + 0.1)


@kernel
def _signs_of_pairs(rows: TokenRows, pairs: Array, comparer: Comparer, signs: Array) -> None:
    for at in range(len(pairs)):
        prefetch_rows(rows, pairs, at)
        compare(rows, np.int64(pairs[at, 0]), np.int64(pairs[at, 1]), comparer)
        for field, level in enumerate(comparer.levels):
            if level != BLANK:
                field_signs(comparer.tallies[0, field], comparer.tallies[1, field], level, signs[at, field])
        row_signs(comparer, signs[at, len(comparer.levels)])


def signs_of_pairs(rows: TokenRows, pairs: Array, comparer: Comparer) -> Array:
    """By pair, field and sign, with the signs of the whole rows as the last field. A blank field's are all 0."""
    signs = np.zeros((len(pairs), len(comparer.levels) + 1, SIGNS), np.float32)
    _signs_of_pairs(rows, pairs, comparer, signs)
    return signs
