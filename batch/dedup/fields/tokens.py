"""Records as runs of tokens in flat arrays, and the vocabulary that numbers words and pairs of adjacent words."""

import functools
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, kernel, prefetch, step
from ..arrays import Item, with_room
from .columns import Field, Kind, of_kinds
from .normalise import SHORT_FORMS

MAX_TOKEN_LETTERS = 40
MAX_FIELD_TOKENS = 48
MAX_ROW_TOKENS = 250
BLOCK_ROWS = 4000

TOKEN = np.dtype(
    [
        ("word", np.int32),
        ("link", np.int32),  # The pair of this word and the one before it. For a first word, the whole record.
        ("letter_set", np.uint32),
        ("offset", np.uint16),  # Into the record's letters.
        ("length", np.uint8),
        ("field", np.uint8),
        ("script", np.uint8),
        ("local", np.bool_),  # It means something only within its field, as "2" or "yes" does.
        ("rarity", np.uint8),  # See `rarity`.
        ("rarity_after", np.uint8),
        ("holders", np.uint8),  # The logarithms of how many entities and rows have the word.
        ("repeats", np.uint8),
    ]
)
ROW = np.dtype([("token", np.int64), ("letter", np.int64)])  # Where a record starts, and so where the last one ends.

_LOCAL_KINDS = (Kind.CATEGORY, Kind.SEX, Kind.NUMBER, Kind.YEAR, Kind.AMOUNT, Kind.COORDINATE, Kind.STAMP)
SPACE, LETTER, DIGIT, IDEOGRAPH, SILENT, CELL_END = range(6)
# Short words that number a person or a work, and so tell it from the next.
_ORDINALS = tuple(int.from_bytes(word) for word in (b"ii", b"iii", b"iv", b"vi", b"vii", b"jr", b"sr", b"jnr", b"snr"))
_SHORT_FORM_SLOTS = 1021  # No two of the words share one.
_FNV_START, _FNV_PRIME, _GOLDEN = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3), np.uint64(0x9E3779B97F4A7C15)


class TokenRows(NamedTuple):
    starts: Array
    tokens: Array
    letters: Array  # One byte a character: ASCII as it is, the rest hashed. Only spelling distances read them.


class Vocabulary(NamedTuple):
    slots: Array  # An open-addressing table of numbers; 0 is free.
    hashes: Array  # By number.


class _Text(NamedTuple):
    points: Array  # The normalised columns, one after another.
    cursors: Array  # By field.
    scripts: Array  # By code point.
    local: Array  # By field: all its tokens are local.
    whole: Array  # By field: do not split letters from digits.
    short_forms: Array  # By slot: the hash of a word, and that of its usual short form.


@functools.cache
def scripts() -> Array:
    """The class of each code point of the basic plane. Those above it count as ideographs."""
    by_category = {"L": LETTER, "M": LETTER, "N": DIGIT}
    classes = np.full(0x10000, LETTER, np.uint8)
    for first, last in ((0, 0x3040), (0xFE00, 0x10000)):
        classes[first:last] = [by_category.get(unicodedata.category(chr(c))[0], SPACE) for c in range(first, last)]
    classes[0x3040:0xA000] = classes[0xAC00:0xD7A4] = classes[0xF900:0xFB00] = IDEOGRAPH
    classes[[ord("'"), 0xAD, 0x200B, 0x200C, 0x200D, 0xFEFF]] = SILENT
    classes[0] = CELL_END
    return classes


@functools.cache
def _short_forms() -> Array:
    def hashed(word: str) -> int:
        return functools.reduce(lambda h, c: (h ^ c) * int(_FNV_PRIME) % 2**64, word.encode(), int(_FNV_START))

    table = np.zeros((_SHORT_FORM_SLOTS, 2), np.uint64)
    for word, short in SHORT_FORMS.items():
        table[hashed(word) % _SHORT_FORM_SLOTS] = hashed(word), hashed(short)
    return table


@step
def _mixed(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> np.uint64(32))) * _GOLDEN
    return value ^ (value >> np.uint64(29))


@step
def _home(vocabulary: Vocabulary, hashed: np.uint64) -> int:
    return int(np.int64(hashed >> np.uint64(8)) & (len(vocabulary.slots) - 1))


@step
def _slot(vocabulary: Vocabulary, hashed: np.uint64) -> int:
    slot = _home(vocabulary, hashed)
    while vocabulary.slots[slot] and vocabulary.hashes[vocabulary.slots[slot]] != hashed:
        slot = (slot + 1) & (len(vocabulary.slots) - 1)
    return int(slot)


@kernel
def _refill(vocabulary: Vocabulary, size: int) -> None:
    for number in range(1, size):
        vocabulary.slots[_slot(vocabulary, vocabulary.hashes[number])] = number


@kernel
def _forget_words(vocabulary: Vocabulary, first: int, size: int) -> None:
    for number in range(size - 1, first - 1, -1):  # Newest first, so that no search meets a gap.
        vocabulary.slots[_slot(vocabulary, vocabulary.hashes[number])] = 0


@kernel
def _number_tokens(tokens: Array, hashes: Array, vocabulary: Vocabulary, size: int) -> int:
    """Look up each token's word and link, add those that are new, and return the vocabulary's size."""
    for at in range(2 * len(tokens)):
        far, near = hashes[min(at + 32, 2 * len(tokens) - 1)], hashes[min(at + 16, 2 * len(tokens) - 1)]
        prefetch(vocabulary.slots, _home(vocabulary, far))
        prefetch(vocabulary.hashes, vocabulary.slots[_home(vocabulary, near)])
        slot = _slot(vocabulary, hashes[at])
        if not vocabulary.slots[slot]:
            vocabulary.slots[slot] = size
            vocabulary.hashes[size] = hashes[at]
            size += 1
        number = vocabulary.slots[slot]
        if at & 1:
            tokens[at >> 1].link = number
        else:
            tokens[at >> 1].word = number
    return size


@step
def _is_ordinal(word: Array) -> bool:
    packed = 0
    for letter in word:
        packed = packed << 8 | letter
    return packed in _ORDINALS


@step
def _read_token(text: _Text, field: int, token: Item, letters: Array) -> np.uint64:
    """Read the next token of the field's cell, and return its hash. At the end of the cell its length is 0."""
    at, length, script, letter_set, hashed = text.cursors[field], 0, SPACE, 0, _FNV_START
    while True:
        point = text.points[at]
        found = text.scripts[point] if point < len(text.scripts) else IDEOGRAPH
        if found == CELL_END or (length and found == SPACE):
            break
        if found != SPACE and found != SILENT:
            if length and not text.whole[field] and (found != script or found == IDEOGRAPH):
                break
            # Leading zeros come and go, except after a decimal point.
            if length == 1 and script == DIGIT and letters[0] == ord("0") and text.points[at - 2] != ord("."):
                length, letter_set, hashed = 0, 0, _FNV_START
            script = found if not length or found == script else DIGIT
            hashed = (hashed ^ np.uint64(point)) * _FNV_PRIME
            if length < MAX_TOKEN_LETTERS:
                letters[length] = point if point < 128 else 128 + point % 127
                letter_set |= 1 << (letters[length] & 31)
                length += 1
        at += 1
    text.cursors[field] = at
    slot = hashed % np.uint64(_SHORT_FORM_SLOTS)
    if text.short_forms[slot, 0] == hashed:
        hashed = text.short_forms[slot, 1]
    if script == LETTER and 2 <= length <= 3 and _is_ordinal(letters[:length]):
        script = DIGIT
    token.length, token.script, token.letter_set, token.field = length, script, letter_set, field
    token.local = text.local[field] or length <= (2 if script == DIGIT else 1)
    return _mixed(hashed + np.uint64(field + 1 if token.local else 0))


@kernel
def _tokenise(text: _Text, rows: TokenRows, first: int, count: int, hashes: Array) -> None:
    """Append `count` records. `hashes` receives the hash of each new token's word and link."""
    base = rows.starts[first].token
    for row in range(first, first + count):
        start = end = rows.starts[row].token
        letters, offset = rows.letters[rows.starts[row].letter :], 0
        previous = seen = whole = np.uint64(0)
        for field in range(len(text.cursors)):
            limit = min(end + MAX_FIELD_TOKENS, start + MAX_ROW_TOKENS)
            while True:
                token = rows.tokens[end]
                hashed = _read_token(text, field, token, letters[offset:])
                if not token.length:
                    break
                whole = _mixed(whole + hashed) + np.uint64(field)
                # A word counts once in a record, so columns that repeat each other are not evidence twice.
                bit, repeated = np.uint64(1) << (hashed & np.uint64(63)), False
                if seen & bit:
                    for other in range(start, end):
                        repeated |= hashes[2 * (other - base)] == hashed
                if end < limit and not repeated:
                    token.offset = offset
                    hashes[2 * (end - base)] = hashed
                    hashes[2 * (end - base) + 1] = _mixed(hashed + previous)
                    previous, seen, offset, end = hashed, seen | bit, offset + token.length, end + 1
            text.cursors[field] += 1
        if end > start:
            hashes[2 * (start - base) + 1] = whole
        rows.starts[row + 1].token = end
        rows.starts[row + 1].letter = rows.starts[row].letter + offset


class Records:
    """A growing set of tokenised records."""

    def __init__(self, fields: Sequence[Field], replace_synonyms: Callable[[str], str]) -> None:
        self.fields = list(fields)
        self.rows = TokenRows(np.zeros(1, ROW), np.zeros(0, TOKEN), np.zeros(0, np.uint8))
        self.count = 0
        self.vocabulary_size = 1
        self._vocabulary = Vocabulary(np.zeros(2, np.int32), np.zeros(1, np.uint64))
        self.replace_synonyms = replace_synonyms
        self._local = of_kinds(fields, *_LOCAL_KINDS)
        self._whole = of_kinds(fields, Kind.CODE, Kind.MODEL)

    def add(self, columns: Sequence[Sequence[str]], count: int) -> None:
        """Append `count` records, given as one list of cells for each field. A blank is the empty string."""
        texts = [f.normalised(cells, self.replace_synonyms) for f, cells in zip(self.fields, columns, strict=True)]
        points = np.frombuffer("".join(texts).encode("utf-32-le", "replace"), np.uint32)
        cursors = np.array([1, *map(len, texts)], np.int64).cumsum()[:-1]
        first_token, first_letter = self.rows.starts[self.count].item()
        most_tokens = min(len(points), count * MAX_ROW_TOKENS) + 1
        self.rows = TokenRows(
            with_room(self.rows.starts, self.count + count + 1),
            with_room(self.rows.tokens, first_token + most_tokens),
            with_room(self.rows.letters, first_letter + len(points)),
        )
        hashes = np.empty(2 * most_tokens, np.uint64)
        _tokenise(
            _Text(points, cursors, scripts(), self._local, self._whole, _short_forms()),
            self.rows,
            self.count,
            count,
            hashes,
        )
        self.count += count
        tokens = self.rows.tokens[first_token : self.rows.starts[self.count]["token"]]
        self._reserve(self.vocabulary_size + 2 * len(tokens))
        self.vocabulary_size = _number_tokens(tokens, hashes, self._vocabulary, self.vocabulary_size)

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """Records that are added meanwhile are forgotten afterwards, and so are their words."""
        count, size = self.count, self.vocabulary_size
        try:
            yield
        finally:
            _forget_words(self._vocabulary, size, self.vocabulary_size)
            self.count, self.vocabulary_size = count, size

    def expect(self, count: int) -> None:
        """Make room for `count` records like those so far, since growing copies them all."""
        tokens, letters = (int(1.25 * used * count / self.count) for used in self.rows.starts[self.count].item())
        starts, *items = self.rows
        self.rows = TokenRows(with_room(starts, count + 1), *map(with_room, items, (tokens + len(items[0]), letters)))

    def close(self) -> None:
        """Free what only `add` needs."""
        del self._vocabulary

    def _reserve(self, size: int) -> None:
        if size > len(self._vocabulary.hashes):
            hashes = with_room(self._vocabulary.hashes, 1 << size.bit_length())
            self._vocabulary = Vocabulary(np.zeros(2 * len(hashes), np.int32), hashes)
            _refill(self._vocabulary, self.vocabulary_size)
