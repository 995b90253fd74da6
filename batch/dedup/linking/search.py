"""For each row, the rows of the other table that are most like it, in time that grows with the number of rows.

Rows vote for those that share a key with them, and the cosine of their trigrams ranks the few with most votes. A key
is a trigram, a word, or two of the row's rarest words together. The commonest keys are left out, as many as it takes.
"""

from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, kernel, prefetch, signed, single, step
from .grams import GRAMS, MOST_ROW_WORDS, GramRows, Rarity

NEIGHBOURS = 6
_PAIRED_WORDS, _SHORT_ROW_WORDS = 6, 6
_FEWEST_VOTES, _VOTES_PER_ROW = 40_000_000, 50
_FEWEST_COSINES, _COSINES_PER_ROW, _MOST_COSINES_PER_ROW = 400_000, 10, 40
_LONG_CELL = 60  # In trigrams. A cell of this length counts half, for long text says much that is beside the point.
_WORD_VOTES = 3.0
_KEY = np.dtype([("key", np.int32), ("vote", np.float32)])


class Weighed(NamedTuple):
    """A table's rows as vectors."""

    rows: GramRows
    scales: Array  # By row and column: the factor on the cell's trigrams.
    norms: Array  # By row.


@step
def stamp(table: Weighed, row: int, rarity: Rarity, vector: Array) -> None:
    """Add the row's vector to `vector`."""
    rows, gram = table.rows, table.rows.starts[row].gram
    for word in rows.words[rows.starts[row].word : rows.starts[row + 1].word]:
        scale = table.scales[row, word.column]
        for at in rows.grams[gram : gram + word.grams]:
            vector[at] += scale * rarity.grams[at]
        gram += word.grams


@step
def wipe(table: Weighed, row: int, vector: Array) -> None:
    for at in table.rows.grams[table.rows.starts[row].gram : table.rows.starts[row + 1].gram]:
        vector[at] = 0


@step
def dot(table: Weighed, row: int, rarity: Rarity, vector: Array) -> float:
    rows, gram, total = table.rows, table.rows.starts[row].gram, 0.0
    for word in rows.words[rows.starts[row].word : rows.starts[row + 1].word]:
        part = np.float32(0)
        for at in rows.grams[gram : gram + word.grams]:
            part += vector[at] * rarity.grams[at]
        gram, total = gram + word.grams, total + part * table.scales[row, word.column]
    return total


@kernel
def _weigh(table: Weighed, weights: Array, rarity: Rarity, vector: Array) -> None:
    rows = table.rows
    for row in range(len(table.norms)):
        for word in rows.words[rows.starts[row].word : rows.starts[row + 1].word]:
            table.scales[row, word.column] += word.grams
        for column in range(len(weights)):
            if table.scales[row, column]:
                table.scales[row, column] = weights[column] / (1 + table.scales[row, column] / _LONG_CELL)
        stamp(table, row, rarity, vector)
        table.norms[row] = max(np.sqrt(dot(table, row, rarity, vector)), 1e-9)
        wipe(table, row, vector)


def weighed(rows: GramRows, weights: Array, rarity: Rarity) -> Weighed:
    """`weights` is by column. A blank cell's scale is 0."""
    count = len(rows.starts) - 1
    table = Weighed(rows, np.zeros((count, len(weights)), np.float32), np.zeros(count, np.float32))
    _weigh(table, weights.astype(np.float32), rarity, np.zeros(GRAMS, np.float32))
    return table


class _Keys(NamedTuple):
    found: Array  # Those of the last row.
    rarest: Array  # Its rarest words that both tables have.
    usable: Array  # By trigram.
    slots: int


@step
def _add_key(keys: _Keys, count: int, hashed: int, vote: float) -> int:
    item = keys.found[count]
    item.key, item.vote = GRAMS + ((hashed * 2654435761 >> 13) & (keys.slots - 1)), vote
    return count + 1


@step
def _keys_of(table: Weighed, row: int, rarity: Rarity, keys: _Keys) -> int:
    """Fill `keys.found`, and return how many there are."""
    rows, gram, count, rarest = table.rows, table.rows.starts[row].gram, 0, keys.rarest
    words = rows.words[rows.starts[row].word : rows.starts[row + 1].word]
    for place in range(len(rarest)):
        rarest[place].vote = 0
    for word in words:
        scale, slot, grams = table.scales[row, word.column], word.hash & (len(rarity.words) - 1), rows.grams[gram:]
        gram += word.grams
        if not scale:
            continue
        for at in grams[: word.grams]:
            keys.found[count].key, keys.found[count].vote = at, scale * rarity.grams[at]
            count += keys.usable[at]
        # A typo in a short row may leave no rare word to find it by, but it spares one end of the word.
        if len(words) <= _SHORT_ROW_WORDS and word.grams > 4:
            for end in (1, word.grams - 3):
                ends = signed(grams[end]) << 16 | grams[end + 1]
                count = _add_key(keys, count, ends, scale * rarity.words[slot] / 2)
        if rarity.shared[slot]:
            hashed, vote = signed(word.hash >> 1), single(scale * rarity.words[slot])
            count = _add_key(keys, count, hashed, _WORD_VOTES * vote)
            for place in range(len(rarest)):
                if hashed == rarest[place].key and rarest[place].vote:
                    break
                if vote > rarest[place].vote:
                    rarest[place].key, hashed = hashed, signed(rarest[place].key)
                    rarest[place].vote, vote = vote, rarest[place].vote
    for second in range(1, len(rarest)):
        for first in range(second if rarest[second].vote else 0):
            both = signed(rarest[first].key) + rarest[second].key
            count = _add_key(keys, count, both, rarest[first].vote + rarest[second].vote)
    return count


class _Postings(NamedTuple):
    starts: Array  # By key.
    holders: Array
    votes: Array


@kernel
def _count_keys(table: Weighed, rarity: Rarity, keys: _Keys, counts: Array) -> None:
    for row in range(len(table.norms)):
        for item in keys.found[: _keys_of(table, row, rarity, keys)]:
            counts[item.key] += 1


@kernel
def _post(table: Weighed, rarity: Rarity, keys: _Keys, kept: Array, postings: _Postings) -> None:
    """`postings.starts` comes with the end of each key's list, and the lists are filled backwards."""
    for row in range(len(table.norms)):
        found = keys.found[: _keys_of(table, row, rarity, keys)]
        for item in found:
            prefetch(postings.starts, item.key)
        for item in found:
            if kept[item.key]:
                postings.starts[item.key] -= 1
                postings.holders[postings.starts[item.key]] = row
                postings.votes[postings.starts[item.key]] = item.vote / table.norms[row]


class NearRows(NamedTuple):
    """By row and rank. Where there are too few, the row is -1 and the cosine 0."""

    rows: Array
    cosines: Array


class _Ballot(NamedTuple):
    votes: Array  # By row of the other table; zero between searches.
    voted: Array
    short: NearRows  # One row, with votes for cosines.
    vector: Array


@step
def _rank(best: NearRows, row: int, other: int, score: float) -> None:
    at = best.rows.shape[1] - 1
    if score > best.cosines[row, at]:
        while at and best.cosines[row, at - 1] < score:
            best.rows[row, at], best.cosines[row, at] = best.rows[row, at - 1], best.cosines[row, at - 1]
            at -= 1
        best.rows[row, at], best.cosines[row, at] = other, score


@kernel
def _search(
    own: Weighed, other: Weighed, rarity: Rarity, keys: _Keys, postings: _Postings, ballot: _Ballot, best: NearRows
) -> None:
    short = ballot.short
    for row in range(len(own.norms)):
        found, voted = keys.found[: _keys_of(own, row, rarity, keys)], 0
        for item in found:
            prefetch(postings.starts, item.key)
        for item in found:
            prefetch(postings.holders, postings.starts[item.key])
            prefetch(postings.votes, postings.starts[item.key])
        for item in found:
            for at in range(postings.starts[item.key], postings.starts[item.key + 1]):
                holder = postings.holders[at]
                ballot.voted[voted] = holder
                voted += ballot.votes[holder] == 0
                ballot.votes[holder] += item.vote * postings.votes[at]
        for at in range(short.rows.shape[1]):
            short.rows[0, at], short.cosines[0, at] = -1, 0
        for holder in ballot.voted[:voted]:
            _rank(short, 0, holder, ballot.votes[holder])
            ballot.votes[holder] = 0
        listed = short.rows[0, : min(voted, short.rows.shape[1])]
        for holder in listed:
            start = other.rows.starts[holder]
            prefetch(other.rows.words, start.word)
            prefetch(other.rows.grams, start.gram)
            prefetch(other.rows.grams, start.gram + 32)
        stamp(own, row, rarity, ballot.vector)
        for holder in listed:
            _rank(best, row, holder, dot(other, holder, rarity, ballot.vector) / (own.norms[row] * other.norms[holder]))
        wipe(own, row, ballot.vector)


def _affordable(counts: Array, votes: int) -> Array:
    """By key: whether it is among the rarest, which together cast no more than `votes`."""
    shared = np.flatnonzero(counts.all(axis=0))
    left, right = counts[:, shared]
    holders = np.maximum(left, right)
    limit = np.searchsorted(np.bincount(holders, left * right.astype(np.float64)).cumsum(), votes, side="right")
    kept = np.zeros(counts.shape[1], np.bool_)
    kept[shared[holders < max(limit, NEIGHBOURS)]] = True
    return kept


def neighbours(left: Weighed, right: Weighed, rarity: Rarity) -> list[NearRows]:
    """Those of the left rows among the right ones, and the other way round."""
    rows, slots = len(left.norms) + len(right.norms), 2 * len(rarity.words)
    keys = _Keys(np.zeros(44 * MOST_ROW_WORDS, _KEY), np.zeros(_PAIRED_WORDS, _KEY), np.ones(GRAMS, np.uint8), slots)
    counts = np.zeros((2, GRAMS + slots), np.int32)
    for table, held in zip((left, right), counts, strict=True):
        _count_keys(table, rarity, keys, held)
    kept = _affordable(counts, max(_FEWEST_VOTES, _VOTES_PER_ROW * rows))
    keys.usable[:] = kept[:GRAMS]
    listed, found = min(max(_FEWEST_COSINES // rows, _COSINES_PER_ROW), _MOST_COSINES_PER_ROW), []
    for own, other, held in ((left, right, counts[1]), (right, left, counts[0])):
        ends = np.append(held * kept, np.int32(0)).cumsum(dtype=np.int32)
        postings = _Postings(ends, np.empty(ends[-1], np.int32), np.empty(ends[-1], np.float32))
        _post(other, rarity, keys, kept, postings)
        votes, voted = np.zeros(len(other.norms), np.float32), np.zeros(len(other.norms) + 1, np.int32)
        found.append(_no_neighbours(len(own.norms), NEIGHBOURS))
        ballot = _Ballot(votes, voted, _no_neighbours(1, listed), np.zeros(GRAMS, np.float32))
        _search(own, other, rarity, keys, postings, ballot, found[-1])
    return found


def _no_neighbours(rows: int, ranks: int) -> NearRows:
    return NearRows(np.full((rows, ranks), -1, np.int32), np.zeros((rows, ranks), np.float32))
