"""Level-wise mining (Agrawal and Srikant 1994), on exact baskets or on randomised ones (Xiong and Sang 2015).

Randomised response keeps a present item with probability p and adds an absent one with probability q. With
z = the product over an itemset of (bit - q) / (p - q), the sum of z over the baskets is an unbiased count, and the
sum of z^2 - z an unbiased estimate of its variance. Multiplied out, both are weighted sums of the raw counts of the
itemset's subsets, so the workers count raw bits exactly as they count plain baskets.
"""

from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, kernel
from ..limits import check_memory, check_rows
from ..workers import Workers
from . import trie
from .counting import Countable, count
from .eclat_families import Goal
from .trie import ABSENT, Lattice, child

_BYTES_PER_CANDIDATE_ITEM = 40


class Noise(NamedTuple):
    p: float
    q: float

    def estimate(self, subset_sums: Array) -> tuple[Array, Array]:
        """Counts and standard errors. `subset_sums[i, j]` adds the raw counts of itemset i's subsets of j items."""
        present = np.arange(subset_sums.shape[1])
        one, zero = (1 - self.q) / (self.p - self.q), -self.q / (self.p - self.q)
        counts = subset_sums @ ((one - zero) ** present * zero ** present[::-1])
        squares = subset_sums @ ((one**2 - zero**2) ** present * zero ** (2 * present[::-1]))
        return counts, np.sqrt(np.maximum(squares - counts, 0))


EXACT = Noise(1.0, 0.0)


@kernel
def _join(plain: Array, start: int, subsets: Array, candidates: Array, items: Array) -> int:
    """Join each itemset of the last level with its later siblings, if all other subsets of the union are frequent.

    `subsets[i, j]` is the node of itemset `start + i` without its item j; `candidates` gets the same for the unions.
    """
    found, length = 0, subsets.shape[1]
    for node in range(start, len(plain)):
        for sibling in range(node + 1, plain[subsets[node - start, length - 1]]["stop"]):
            items[found], position = plain[sibling]["item"], 0
            while position < length - 1:
                candidates[found, position] = child(plain, subsets[node - start, position], items[found])
                if candidates[found, position] == ABSENT:
                    break
                position += 1
            candidates[found, length - 1], candidates[found, length] = sibling, node
            found += position == length - 1
    return found


def _candidates(plain: Array, start: int, subsets: Array) -> tuple[Array, Array]:
    length = subsets.shape[1] + 1
    most = int((plain["stop"].take(subsets[:, -1]) - np.arange(start + 1, len(plain) + 1)).sum())
    check_memory(most * length * _BYTES_PER_CANDIDATE_ITEM, f"the {most:,} candidates of {length} items")
    candidates, items = np.empty((most, length), np.int32), np.empty(most, np.int32)
    found = _join(plain, start, subsets, candidates, items)
    return candidates[:found], items[:found]


def mine_levels(baskets: Countable, order: Array, goal: Goal, noise: Noise, workers: Workers) -> tuple[Lattice, Array]:
    """The itemsets whose estimated count, and that of all their subsets, is enough; and each node's standard error."""
    plain, errors, start = trie.root(len(baskets)), [np.zeros(1)], 0
    subsets, items = np.zeros((len(order), 1), np.int32), np.arange(len(order))
    sums = np.array([[float(len(baskets))]])
    while len(items):
        length, known = subsets.shape[1], len(plain)
        plain = trie.add_level(plain, subsets[:, -1], items)
        counts = raw = count(plain, order, baskets, workers)[known:]
        error = np.zeros(len(raw))
        if noise != EXACT:
            # A subset of j items is in length - j of the subsets that lack one item.
            shorter = sum(sums[subsets[:, position] - start] for position in range(length)) / np.arange(length, 0, -1)
            sums = np.column_stack((shorter, raw))
            counts, error = noise.estimate(sums)
            sums = sums[counts >= goal.min_count]
        frequent = counts >= goal.min_count
        plain["count"][known:] = np.rint(counts.clip(0, np.iinfo(np.int32).max))
        plain, start = trie.select(plain, np.concatenate((np.ones(known, bool), frequent))), known
        errors.append(error[frequent])
        check_rows(len(plain) - 1, goal.max_itemsets)
        if length == goal.max_length:
            break
        subsets, items = _candidates(plain, start, subsets[frequent])
    return Lattice(plain, len(plain) - 1), np.concatenate(errors)
