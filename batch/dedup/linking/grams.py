"""Rows as words and as the words' letter trigrams, whichever columns they stand in."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ....core.jit.kernels import Array, kernel, signed, step
from ....formats.values.cells import as_number
from ..arrays import with_room
from ..fields import normalise
from ..fields.columns import Field, Kind
from ..fields.tokens import BLOCK_ROWS, CELL_END, DIGIT, IDEOGRAPH, SILENT, SPACE, scripts

GRAMS = 1 << 16
_MOST_LETTERS, _MOST_CELL_WORDS = 40, 120
MOST_ROW_WORDS = 500
# `grams` is how many the word has, which is one for each letter.
WORD = np.dtype([("hash", np.uint32), ("column", np.uint8), ("grams", np.uint8), ("digits", np.uint8), ("_", np.uint8)])
_START = np.dtype([("word", np.int64), ("gram", np.int64)])
_RESPELT = (Kind.DATE, Kind.STAMP, Kind.PHONE, Kind.SEX)
_BINS_TO_E = (1, 2, 4, 8, 24)
_BIN_POINTS = 0xF0000  # Code points for private use, each of which is read as a word.


class GramRows(NamedTuple):
    starts: Array  # By row, and one more.
    words: Array
    grams: Array


class _Cells(NamedTuple):
    points: Array  # The normalised columns, one after another.
    cursors: Array  # By column.
    scripts: Array  # By code point.


@functools.cache
def _classes() -> Array:
    """Punctuation inside a word comes and goes, as in PS-LX350H or N.V., so it does not end one."""
    classes = scripts().copy()
    classes[list(map(ord, "-./"))] = SILENT
    return classes


@step
def _gram(first: int, second: int, third: int) -> int:
    return (((first * 1021 + second) * 1021 + third) * 2654435761 >> 15) & (GRAMS - 1)


@step
def _read_word(cells: _Cells, column: int, rows: GramRows, word: int, gram: int) -> int:
    """Read the cell's next word, and return its length, which is 0 at the end of the cell."""
    at, length, digits, hashed, before, last = cells.cursors[column], 0, 0, 0, 0, 0
    while True:
        point = signed(cells.points[at])
        script = cells.scripts[point] if point < len(cells.scripts) else IDEOGRAPH
        if script == CELL_END or (length and script in (SPACE, IDEOGRAPH)):
            break
        at += 1
        if script != SPACE and script != SILENT and length < _MOST_LETTERS:
            if length == 1 and last == ord("0") and script == DIGIT:  # Leading zeros come and go.
                length = digits = hashed = last = 0
            if length:
                rows.grams[gram + length - 1] = _gram(before, last, point)
            hashed = ((hashed ^ point) * 16777619) & 0xFFFFFFFF
            before, last, length, digits = last, point, length + 1, digits + (script == DIGIT)
            if script == IDEOGRAPH:
                break
    cells.cursors[column] = at
    if length:
        rows.grams[gram + length - 1] = _gram(before, last, 0)
    item = rows.words[word]
    item.hash, item.column, item.grams, item.digits = (hashed * 2654435761) >> 20, column, length, digits
    return length


@kernel
def _read_rows(cells: _Cells, rows: GramRows, first: int, count: int) -> None:
    word, gram = rows.starts[first].word, rows.starts[first].gram
    for row in range(first, first + count):
        for column in range(len(cells.cursors)):
            start, limit = word, min(word + _MOST_CELL_WORDS, rows.starts[row].word + MOST_ROW_WORDS)
            while True:
                length, repeated = _read_word(cells, column, rows, word, gram), False
                if not length:
                    break
                for other in range(start, word):
                    repeated |= rows.words[other].hash == rows.words[word].hash
                if word < limit and not repeated:
                    word, gram = word + 1, gram + length
            cells.cursors[column] += 1
        rows.starts[row + 1].word, rows.starts[row + 1].gram = word, gram


def _binned(amounts: pl.Series) -> str:
    """Each amount as the bins that hold it, from wide to narrow, so that near amounts share most of their words."""

    def bins(amount: float | None) -> str:
        if not amount or not math.isfinite(amount):
            return ""
        size = math.log(abs(amount)) + 40 * (amount < 0)
        return "".join(
            chr(_BIN_POINTS + int(at * 4096 + (size * n + 0.37 * at) % 4096)) for at, n in enumerate(_BINS_TO_E)
        )

    return normalise.END.join(("", *map(bins, as_number(amounts).to_list()), ""))


def _normalised(field: Field, cells: pl.Series) -> str:
    if field.kind in (Kind.AMOUNT, Kind.COORDINATE):
        return _binned(cells)
    text = cells.fill_null("").to_list()
    return field.normalised(text, str) if field.kind in _RESPELT else normalise.fold(text)


def read_grams(table: pl.DataFrame, fields: Sequence[Field]) -> GramRows:
    """The rows of a table of text. A word's `column` counts `fields`."""
    rows = GramRows(np.zeros(table.height + 1, _START), np.zeros(0, WORD), np.zeros(0, np.uint16))
    for first in range(0, table.height, BLOCK_ROWS):
        block = table.slice(first, BLOCK_ROWS)
        texts = [_normalised(field, block[field.name]) for field in fields]
        points = np.frombuffer("".join(texts).encode("utf-32-le", "replace"), np.uint32)
        cursors = np.array([1, *map(len, texts)], np.int64).cumsum()[:-1]
        words, grams = (used + len(points) + 1 for used in rows.starts[first].item())
        rows = GramRows(rows.starts, with_room(rows.words, words), with_room(rows.grams, grams))
        _read_rows(_Cells(points, cursors, _classes()), rows, first, block.height)
    words, grams = rows.starts[-1].item()
    return GramRows(rows.starts, rows.words[:words], rows.grams[:grams])


class Rarity(NamedTuple):
    """In nats, over the rows of both tables."""

    grams: Array
    words: Array  # By the low bits of the hash.
    shared: Array  # Likewise: the word is in both tables.
    most: float


@kernel
def _count(rows: GramRows, grams: Array, words: Array, last_row: Array) -> None:
    for row in range(len(rows.starts) - 1):
        for gram in rows.grams[rows.starts[row].gram : rows.starts[row + 1].gram]:
            grams[gram] += last_row[gram] != row
            last_row[gram] = row
    for word in rows.words:
        words[word.hash & (len(words) - 1)] += 1


def rarity_in(left: GramRows, right: GramRows) -> Rarity:
    slots = 1 << min(max((len(left.words) + len(right.words)).bit_length(), 18), 23)
    grams, words = np.zeros(GRAMS, np.int32), np.zeros((2, slots), np.int32)
    for rows, counts in zip((left, right), words, strict=True):
        _count(rows, grams, counts, np.full(GRAMS, -1, np.int32))
    total = len(left.starts) + len(right.starts)

    def nats(counts: Array) -> Array:
        return np.asarray(np.log(total / counts.clip(2, total - 1)), np.float32)

    return Rarity(nats(grams), nats(words.sum(axis=0)), words.min(axis=0) > 0, math.log(total / 2))
