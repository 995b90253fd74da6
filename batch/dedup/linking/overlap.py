"""What two rows share: how much of each cell is found anywhere in the other row, and what is left over."""

from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, kernel, prefetch, signed, step
from .grams import GRAMS, Rarity
from .search import Weighed, dot, stamp, wipe

BLANK, WHOLE = 255, 100
# Sums of words' rarities, over the words of one row. A code is a word of four letters or more with a digit.
TALLY = np.dtype(
    [
        (name, np.float32)
        for name in (
            "words",
            "equal",
            "found",
            "lost",
            "lost_short",
            "lost_codes",
            "found_code",
            "equal_code",
            "lost_rarest",
        )
    ]
)
_FOUND_SHARE = 0.4  # Of a word's trigrams. One typo in six letters leaves about this.
_CODE_LETTERS = 4


class Overlap(NamedTuple):
    """By pair, for the rows on one side."""

    cells: Array  # And by column: the percentage of the cell's trigrams that the other row has, or BLANK.
    tallies: Array


class _Scratch(NamedTuple):
    vector: Array
    words: Array  # By the low bits of the hash: the other row has it.
    cells: Array  # By column: the rarity of all trigrams, and of those found.
    partners: Array  # By column: the other table's columns that hold the same, padded with -1.
    answered: Array  # By column: the other row fills one of its partners, so what it lacks tells against the pair.


@step
def _mark_words(table: Weighed, row: int, words: Array, value: bool) -> None:
    for word in table.rows.words[table.rows.starts[row].word : table.rows.starts[row + 1].word]:
        words[word.hash & (len(words) - 1)] = value and table.scales[row, word.column] > 0


@step
def _look_up(table: Weighed, row: int, rarity: Rarity, scratch: _Scratch, overlap: Overlap, pair: int) -> None:
    rows, gram, tally = table.rows, table.rows.starts[row].gram, overlap.tallies[pair]
    for column in range(len(scratch.cells)):
        scratch.cells[column, 0] = scratch.cells[column, 1] = 0
    for word in rows.words[rows.starts[row].word : rows.starts[row + 1].word]:
        mass = found = np.float32(0)
        inner = 0
        for at in range(word.grams):
            here, nats = scratch.vector[rows.grams[gram + at]] > 0, rarity.grams[rows.grams[gram + at]]
            mass, found, inner = mass + nats, found + here * nats, inner + (here and 0 < at < word.grams - 1)
        gram += word.grams
        scratch.cells[word.column, 0] += mass
        scratch.cells[word.column, 1] += found
        weight = table.scales[row, word.column] * rarity.words[word.hash & (len(rarity.words) - 1)]
        equal, is_code = (
            scratch.words[word.hash & (len(scratch.words) - 1)],
            word.digits and word.grams >= _CODE_LETTERS,
        )
        tally.words += weight
        tally.equal += weight * equal
        tally.found += weight * found / mass
        if is_code and (equal or inner == word.grams - 2):
            tally.found_code = max(tally.found_code, weight)
            tally.equal_code = max(tally.equal_code, weight * equal)
        elif not scratch.answered[word.column]:
            continue
        elif is_code:
            tally.lost_codes += weight
        elif word.digits:
            tally.lost_short += weight * (not equal)
        elif found < _FOUND_SHARE * mass:
            tally.lost += weight
            tally.lost_rarest = max(tally.lost_rarest, weight)
    for column in range(len(scratch.cells)):
        mass, found = scratch.cells[column, 0], scratch.cells[column, 1]
        overlap.cells[pair, column] = WHOLE * found / mass + 0.001 if mass and scratch.answered[column] else BLANK


@kernel
def _compare(
    own: Weighed, other: Weighed, pairs: Array, rarity: Rarity, scratch: _Scratch, overlap: Overlap, cosines: Array
) -> None:
    for pair in range(len(pairs)):
        for side, table in enumerate((own, other)):
            prefetch(table.rows.starts, pairs[min(pair + 4, len(pairs) - 1), side])
            start = table.rows.starts[pairs[min(pair + 2, len(pairs) - 1), side]]
            prefetch(table.rows.words, start.word)
            prefetch(table.rows.grams, start.gram)
        row, partner = signed(pairs[pair, 0]), signed(pairs[pair, 1])
        stamp(other, partner, rarity, scratch.vector)
        _mark_words(other, partner, scratch.words, True)
        for column, partners in enumerate(scratch.partners):
            scratch.answered[column] = partners[0] < 0
            for at in partners:
                scratch.answered[column] |= at >= 0 and other.scales[partner, at] > 0
        _look_up(own, row, rarity, scratch, overlap, pair)
        if len(cosines):
            cosines[pair] = dot(own, row, rarity, scratch.vector) / (own.norms[row] * other.norms[partner])
        _mark_words(other, partner, scratch.words, False)
        wipe(other, partner, scratch.vector)


class Compared(NamedTuple):
    """By pair."""

    cosines: Array
    left: Overlap
    right: Overlap


def _partners(paired: Array) -> Array:
    order = np.argsort(~paired, axis=1, kind="stable")[:, : max(paired.sum(axis=1).max(), 1)]
    return np.where(np.take_along_axis(paired, order, axis=1), order, -1)


def compare_rows(left: Weighed, right: Weighed, pairs: Array, rarity: Rarity, paired: Array) -> Compared:
    """`paired` says, by left and right column, which hold the same."""
    cosines, sides = np.zeros(len(pairs), np.float32), []
    for own, other, ordered, partners, out in (
        (left, right, pairs, _partners(paired), cosines),
        (right, left, pairs[:, ::-1], _partners(paired.T), cosines[:0]),
    ):
        vector, words, columns = np.zeros(GRAMS, np.float32), np.zeros(1 << 17, np.bool_), len(partners)
        scratch = _Scratch(vector, words, np.zeros((columns, 2), np.float32), partners, np.zeros(columns, np.bool_))
        sides.append(Overlap(np.empty((len(pairs), columns), np.uint8), np.zeros(len(pairs), TALLY)))
        _compare(own, other, np.ascontiguousarray(ordered, np.int32), rarity, scratch, sides[-1], out)
    return Compared(cosines, *sides)
