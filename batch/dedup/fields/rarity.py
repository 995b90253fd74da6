"""How surprising it would be for two strangers to share a token.

Entities are counted, not rows: a firm with 900 rows does not make its own name common.
"""

from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, kernel, step
from ..arrays import Index
from .tokens import Records, TokenRows

STEPS_PER_BIT = 8  # A token stores its rarity in one byte.
# A handful of rows cannot show that any word is rare, so they are taken as part of a larger table.
UNSEEN_ENTITIES = 50
_RAREST_SINGLETON = 1 / 32


class Frequencies(NamedTuple):
    holders: Array  # By word or link: the entities that have it.
    repeats: Array  # The same for rows.
    filled: Array  # By field: the entities that have a value.
    singleton: Array  # By field: how many other entities to expect with a word that has been seen in one.
    entities: int


@kernel
def _count(rows: TokenRows, order: Array, entity: Array, counts: Array, filled: Array) -> None:
    """Count in column 0 of `counts` and `filled`. Column 1 holds the last entity counted, plus one."""
    for row in order:
        mark = entity[row] + 1
        for token in rows.tokens[rows.starts[row].token : rows.starts[row + 1].token]:
            for tally in (counts[token.word], counts[token.link], filled[token.field]):
                tally[0] += tally[1] != mark
                tally[1] = mark


@kernel
def _count_rare_words(tokens: Array, holders: Array, rare: Array) -> None:
    newest = 0  # Words are numbered as they first appear, so each is met once.
    for token in tokens:
        if token.word > newest:
            newest = token.word
            rare[token.field, min(holders[newest], 3)] += 1


def count_frequencies(records: Records, entity: Array, repeats: Array | None = None) -> Frequencies:
    """Count over the rows whose entity is not negative. Without `repeats`, the entities are taken to be the rows."""
    order = np.argsort(entity, kind="stable")[np.count_nonzero(entity < 0) :]
    counts, filled = np.zeros((records.vocabulary_size, 2), np.int32), np.zeros((len(records.fields), 2), np.int32)
    _count(records.rows, order, entity, counts, filled)
    holders, rare = counts[:, 0].copy(), np.zeros((len(records.fields), 4))
    _count_rare_words(records.rows.tokens[: records.rows.starts[records.count]["token"]], holders, rare)
    good_turing = np.clip(2 * (rare[:, 2] + 0.5) / (rare[:, 1] + 1), _RAREST_SINGLETON, 1)
    entities = np.count_nonzero(np.diff(entity[order], prepend=-1))
    return Frequencies(
        holders, holders if repeats is None else repeats, filled[:, 0].copy(), good_turing, int(entities)
    )


@step
def _steps(chance: float) -> int:
    return int(min(max(-np.log2(np.float32(chance)) * STEPS_PER_BIT, 1), 255))


@step
def _count_steps(count: Index) -> int:
    return int(np.log2(np.float32(count)) * STEPS_PER_BIT) if count > 1 else 0


@kernel
def weigh(rows: TokenRows, first: int, last: int, frequencies: Frequencies, counted: bool) -> None:
    """Set each token's rarity on its own, and its rarity once the token before it is known to be shared.

    The second is what discounts the rest of a stock phrase, or a postcode that follows from its town. `counted` says
    whether the frequencies include these rows.
    """
    holders = frequencies.holders
    for row in range(first, last):
        before = 1
        for token in rows.tokens[rows.starts[row].token : rows.starts[row + 1].token]:
            count = max(holders[token.word], 1) if token.word < len(holders) else 1
            repeats = frequencies.repeats[token.word] if token.word < len(holders) else 0
            token.holders, token.repeats = _count_steps(np.int64(count)), _count_steps(repeats + (not counted))
            among = frequencies.filled[token.field] if token.local else frequencies.entities
            chance = (count - 1 + frequencies.singleton[token.field]) / (among + UNSEEN_ENTITIES)
            token.rarity = token.rarity_after = _steps(chance)
            if min(count, before) > 2 and token.link < len(holders):
                # Two of the holders may be the very records that are being compared.
                follows = (holders[token.link] - 2) / (before - 1)
                if follows > chance:
                    token.rarity_after = _steps(follows)
            before = count
