"""Scoring as tasks that carry all they need, so that any worker can do any of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....core.jit.kernels import Array
from ..fields.tokens import ROW, TOKEN, TokenRows
from .compare import FIELD_TRAITS, comparer_of
from .network import new_model
from .odds import COMPARED, Judge, compare_pairs

_FEWEST_PAIRS, _MOST_PAIRS = 200, 20_000  # In a task. A round trip costs more than scoring fewer.

Task = dict[str, Any]


def _gathered(starts: Array, items: Array, rows: Array) -> tuple[Array, Array]:
    lengths = starts[rows + 1] - starts[rows]
    ends = np.cumsum(lengths)
    taken = np.take(items, np.arange(ends[-1]) + np.repeat(starts[rows] - (ends - lengths), lengths))
    return np.append(0, ends), taken.view(np.uint8)


def _task(judge: Judge, pairs: Array) -> Task:
    rows, renumbered = np.unique(pairs, return_inverse=True)
    starts, tokens, letters = judge.rows
    comparer = judge.comparer
    return {
        "fields": [comparer.family, comparer.amount, comparer.fields.view(np.uint8)],
        "model": judge.model.fields("inputs", "biases", "outputs", "prior", "merges_identical"),
        "pairs": renumbered.reshape(-1, 2).astype(np.int32),
        "tokens": _gathered(starts["token"], tokens, rows),
        "letters": _gathered(starts["letter"], letters, rows),
    }


def score_task(task: Task) -> Array:
    """What a worker does with a task."""
    (token_starts, tokens), (letter_starts, letters) = task["tokens"], task["letters"]
    starts = np.empty(len(token_starts), ROW)
    starts["token"], starts["letter"] = token_starts, letter_starts
    family, amount, fields = task["fields"]
    comparer = comparer_of(family, amount, fields.view(FIELD_TRAITS))
    judge = Judge(TokenRows(starts, tokens.view(TOKEN), letters), comparer, new_model(**task["model"]))
    return compare_pairs(judge, task["pairs"]).view(np.float32)


class ScoringWorkers:
    """`scatter` has `score_task` run on each of a list of tasks, by `count` workers, and returns the results."""

    def __init__(self, count: int, scatter: Callable[[Sequence[Task]], Sequence[Array]]) -> None:
        self._count, self._scatter = count, scatter

    def compare_pairs(self, judge: Judge, pairs: Array) -> Array:
        if len(pairs) < _FEWEST_PAIRS:
            return compare_pairs(judge, pairs)
        size = min(max(-(-len(pairs) // self._count), _FEWEST_PAIRS), _MOST_PAIRS)
        compared: list[Array] = []
        for first in range(0, len(pairs), size * self._count):
            share = pairs[first : first + size * self._count]
            compared += self._scatter([_task(judge, share[at : at + size]) for at in range(0, len(share), size)])
        return np.concatenate(compared).view(COMPARED)
