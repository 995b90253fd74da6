"""Find, for each record, the earlier records that share its rarest words and pairs of adjacent words."""

from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, kernel, popcount, prefetch, step
from ..arrays import Item, with_room
from ..fields.columns import PLACE_KINDS, of_kinds
from ..fields.tokens import BLOCK_ROWS, LETTER, MAX_ROW_TOKENS, Records, TokenRows

# Each key has a linked list of the rows that hold it, newest first. Its head is stored with its count.
_HEAD = np.dtype([("row", np.int32), ("older", np.int32), ("count", np.int32)])
_POSTING = np.dtype([("row", np.int32), ("older", np.int32)])
_WALK = np.dtype([("row", "i4"), ("older", "i4"), ("count", "i4"), ("steps", "i4"), ("vote", "f4")])
# A row's ballot fills one cache line. Its sketch is two Bloom filters of pairs of letters, one for the address and one
# for the rest. They rank the rows that keys have found, and unlike keys they see through typos.
_SKETCH_WORDS = 3
_SKETCH_LETTERS = 60  # More would fill the filter, and all long records would look alike.
_BALLOT = np.dtype(
    [
        ("sketch", np.uint64, 2 * _SKETCH_WORDS),
        ("ones", np.int32, 2),  # In each filter.
        ("votes", np.float32),
        ("gone_from", np.int32),  # The first row that must not find this one, or 0.
    ]
)

# The search is deep while the table is small and time is no concern, and then costs the same for every row.
_MOST_STEPS, _FEWEST_STEPS, _DEEP_ROWS = 1000, 32, 1500
_MOST_CANDIDATES, _FEWEST_CANDIDATES = 20, 3
_SHARE_OF_BEST = 0.3
_OVERCOUNT = 2.4  # How far the rough count of shared bits, below, overstates them.
_SHORT_ROW_TOKENS, _ENDS_WEIGHT = 6, 0.3
_ENDS_KEYS = 1 << 18  # These come first, and the keys of words and links after them.
# Neighbours share much of an address, so it counts for less than the rest.
_PLACE_WEIGHT = 0.7
# A rough count of the bits that two rows share. Keys overlap, so their votes are discounted.
_VOTE_BITS, _GRAM_BITS, _PLACE_GRAM_BITS = 0.6, 2.0, 0.8


class _Lists(NamedTuple):
    heads: Array
    postings: Array
    sizes: Array  # Of `postings`.
    weights: Array  # By field.
    ballots: Array  # By row. Votes are zero between searches.
    voted: Array
    totals: Array
    walks: Array
    order: Array  # Of the walks, cheapest first: the cost above 16 bits of index.
    posting: bool  # Or else rows are only looked up.


@step
def _post_key(lists: _Lists, key: int, weight: float, row: int, count: int) -> int:
    """Put the row at the head of the key's list. The earlier head joins the `count` walks, which stay rarest first."""
    head = lists.heads[key]
    if head.count and head.row != row:
        at, cost = count, np.int64(head.count) << (weight < 1)
        while at and lists.order[at - 1] >> 16 > cost:
            lists.order[at] = lists.order[at - 1]
            at -= 1
        lists.order[at] = cost << 16 | count
        walk, posting = lists.walks[count], lists.postings[lists.sizes[0]]
        walk.row = posting.row = head.row
        walk.older = posting.older = head.older
        walk.count, walk.vote = head.count, weight
        if lists.posting:
            head.older = lists.sizes[0]
            lists.sizes[0] += 1
        count += 1
        prefetch(lists.ballots, walk.row)
        prefetch(lists.postings, walk.older)
    elif head.count:
        return count
    if lists.posting:
        head.row = row
        head.count += 1
    return count


@step
def _ends_key(word: Array, leading: int) -> int:
    """The key of a word's `leading` first letters, with enough of its last ones to make four."""
    key = leading
    for at in range(4):
        key = key << 8 | word[at if at < leading else len(word) - 4 + at]
    return int((key * 2654435761 >> 20) % _ENDS_KEYS)


@step
def _post(lists: _Lists, rows: TokenRows, row: int) -> int:
    """Post the row under all its keys, and return the number of walks."""
    tokens, count = rows.tokens[rows.starts[row].token : rows.starts[row + 1].token], 0
    for token in tokens:
        weight = lists.weights[token.field]
        for key in (token.word, token.link):
            count = _post_key(lists, _ENDS_KEYS + key, weight, row, count)
        # A typo in a short record may leave no rare word to find it by, but one of these three keys outlasts it.
        if len(tokens) <= _SHORT_ROW_TOKENS and token.script == LETTER and token.length > 4 and not token.local:
            word = rows.letters[rows.starts[row].letter + token.offset :][: token.length]
            for leading in (4, 2, 0):
                count = _post_key(lists, _ends_key(word, leading), _ENDS_WEIGHT, row, count)
    return count


@step
def _vote(lists: _Lists, keys: int, row: int, budget: int) -> int:
    """Let the rarest keys vote for their newest rows, and return how many rows are in `voted`."""
    used = voted = longest = 0
    while used < keys and budget:
        walk = lists.walks[lists.order[used] & 0xFFFF]
        walk.steps = min(walk.count, (budget + 2) // 3)
        walk.vote *= np.log2(np.float32((row + 1) / walk.count))
        budget, used, longest = budget - walk.steps, used + 1, max(longest, walk.steps)
    for taken in range(longest):  # All lists advance together, so that their cache misses overlap.
        for at in range(used):
            walk = lists.walks[lists.order[at] & 0xFFFF]
            if taken < walk.steps:
                lists.voted[voted] = walk.row
                voted += lists.ballots[walk.row].votes == 0
                lists.ballots[walk.row].votes += walk.vote
                walk.row, walk.older = lists.postings[walk.older].row, lists.postings[walk.older].older
                prefetch(lists.ballots, walk.row)
                prefetch(lists.postings, walk.older)
    return voted


@step
def _sketch(lists: _Lists, rows: TokenRows, row: int) -> None:
    ballot, letters = lists.ballots[row], rows.letters[rows.starts[row].letter :]
    for token in rows.tokens[rows.starts[row].token : rows.starts[row + 1].token]:
        if token.offset > _SKETCH_LETTERS and lists.weights[token.field] == 1:
            continue
        part, gram = int(lists.weights[token.field] < 1), 0
        for letter in letters[token.offset : token.offset + token.length]:
            gram = (gram << 8 | letter) & 0xFFFF
            bit = (gram * 2654435761 & 0xFFFFFFFF) * (64 * _SKETCH_WORDS) >> 32
            word, mask = part * _SKETCH_WORDS + (bit >> 6), np.uint64(1) << np.uint64(bit & 63)
            ballot.sketch[word] |= mask
    for word in range(2 * _SKETCH_WORDS):
        ballot.ones[word // _SKETCH_WORDS] += popcount(ballot.sketch[word])


@step
def _shared_grams(a: Item, b: Item, part: int) -> float:
    """How many more bits two sketches share than they would by chance."""
    both = 0
    for word in range(part * _SKETCH_WORDS, (part + 1) * _SKETCH_WORDS):
        both += popcount(a.sketch[word] & b.sketch[word])
    return float(both - a.ones[part] * (b.ones[part] * (1 / (64 * _SKETCH_WORDS))))


@kernel
def _search(lists: _Lists, rows: TokenRows, first: int, last: int, pairs: Array) -> int:
    found = 0
    for row in range(first, last):
        for token in rows.tokens[rows.starts[row + 1].token : rows.starts[min(row + 2, last)].token]:
            prefetch(lists.heads, _ENDS_KEYS + token.word)
            prefetch(lists.heads, _ENDS_KEYS + token.link)
        keys = _post(lists, rows, row)
        _sketch(lists, rows, row)  # Meanwhile, what `_post` asked for arrives.
        place = row if lists.posting else first  # Each is looked up as if it came next.
        depth = min(_DEEP_ROWS / (place + 1), 1)
        voted = _vote(lists, keys, place, max(int(_MOST_STEPS * depth), _FEWEST_STEPS))
        own = lists.ballots[row]
        for at in range(voted):
            ballot = lists.ballots[lists.voted[at]]
            overlap = _shared_grams(own, ballot, 0) + _PLACE_GRAM_BITS / _GRAM_BITS * _shared_grams(own, ballot, 1)
            lists.totals[at], ballot.votes = _VOTE_BITS * ballot.votes + _GRAM_BITS * overlap, 0
            if 0 < ballot.gone_from <= row:
                lists.totals[at] = 0
        # Less than it takes to pick out one row is not worth comparing, unless the record has little more to share.
        needed = _OVERCOUNT * np.log2(place + 1) * (1 - depth)
        least = min(needed, (_GRAM_BITS * own.ones[0] + _PLACE_GRAM_BITS * own.ones[1]) / 2)
        for _ in range(max(int(_MOST_CANDIDATES * np.sqrt(depth)), _FEWEST_CANDIDATES)):
            best, most = -1, least
            for at in range(voted):
                if lists.totals[at] > most:
                    best, most = at, lists.totals[at]
            if best < 0:
                break
            pairs[found, 0], pairs[found, 1] = row, lists.voted[best]
            lists.totals[best], least, found = 0, max(least, most * _SHARE_OF_BEST), found + 1
    return found


class TokenIndex:
    """An inverted index that follows a growing set of records."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._count = 0
        self._lists = _Lists(
            heads=np.zeros(0, _HEAD),
            postings=np.zeros(1, _POSTING),
            sizes=np.ones(1, np.int64),
            weights=np.where(of_kinds(records.fields, *PLACE_KINDS), _PLACE_WEIGHT, 1).astype(np.float32),
            ballots=np.zeros(0, _BALLOT),
            totals=np.zeros(_MOST_STEPS, np.float32),
            voted=np.zeros(_MOST_STEPS + 1, np.int32),
            order=np.zeros(2 * MAX_ROW_TOKENS, np.int64),
            walks=np.zeros(2 * MAX_ROW_TOKENS, _WALK),
            posting=True,
        )

    def remove(self, rows: Array, gone_from: Array) -> None:
        """Hide each of `rows` from the search of its `gone_from` row and of all later ones."""
        self._lists = self._lists._replace(ballots=with_room(self._lists.ballots, self._records.count))
        self._lists.ballots["gone_from"][rows] = gone_from

    def is_removed(self, row: int, seen_from: int) -> bool:
        return bool(0 < self._lists.ballots[row]["gone_from"] <= seen_from)

    def new_pairs(self) -> Array:
        """Index the records added since the last call. Return (row, earlier row) pairs, by row and best first."""
        pairs = self._pairs(posting=True)
        self._count = self._records.count
        return pairs

    def look_up(self) -> Array:
        """As `new_pairs`, but the records are not indexed, and do not find each other."""
        pairs = self._pairs(posting=False)
        self._lists.ballots[self._count : self._records.count] = 0
        return pairs

    def _pairs(self, posting: bool) -> Array:
        records, lists = self._records, self._lists
        most_postings = 2 * int(records.rows.starts[records.count]["token"]) + 3 * _SHORT_ROW_TOKENS * records.count + 1
        self._lists = lists._replace(
            heads=with_room(lists.heads, _ENDS_KEYS + records.vocabulary_size),
            postings=with_room(lists.postings, most_postings),
            ballots=with_room(lists.ballots, records.count),
            posting=posting,
        )
        blocks = [np.zeros((0, 2), np.int32)]
        for first in range(self._count, records.count, BLOCK_ROWS):
            last = min(first + BLOCK_ROWS, records.count)
            pairs = np.empty(((last - first) * _MOST_CANDIDATES, 2), np.int32)
            blocks.append(pairs[: _search(self._lists, records.rows, first, last, pairs)].copy())
        return np.concatenate(blocks)
