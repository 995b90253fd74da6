"""Scoring as tasks that carry all they need, so that any worker can do any of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....core.jit.kernels import Array
from ..fields.columns import Field, Kind
from ..fields.tokens import ROW, TOKEN, Rows
from ..matcher import Matcher
from .compare import new_comparer
from .odds import Judge, Model, score_pairs

_FEWEST_PAIRS, _MOST_PAIRS = 200, 20_000  # In a task. A round trip costs more than scoring fewer.

Task = dict[str, Any]


def _gathered(starts: Array, items: Array, rows: Array) -> tuple[Array, Array]:
    lengths = starts[rows + 1] - starts[rows]
    ends = np.cumsum(lengths)
    taken = np.take(items, np.arange(ends[-1]) + np.repeat(starts[rows] - (ends - lengths), lengths))
    return np.append(0, ends), taken.view(np.uint8)


def _task(matcher: Matcher, pairs: Array) -> Task:
    rows, renumbered = np.unique(pairs, return_inverse=True)
    starts, tokens, letters = matcher.records.rows
    return {
        "kinds": [field.kind.value for field in matcher.fields],
        "model": list(matcher.model),
        "pairs": renumbered.reshape(-1, 2).astype(np.int32),
        "tokens": _gathered(starts["token"], tokens, rows),
        "letters": _gathered(starts["letter"], letters, rows),
    }


def score_task(task: Task) -> Array:
    """What a worker does with a task."""
    (token_starts, tokens), (letter_starts, letters) = task["tokens"], task["letters"]
    starts = np.empty(len(token_starts), ROW)
    starts["token"], starts["letter"] = token_starts, letter_starts
    comparer = new_comparer([Field("", Kind(kind)) for kind in task["kinds"]])
    return score_pairs(Judge(Rows(starts, tokens.view(TOKEN), letters), comparer, Model(*task["model"])), task["pairs"])


class Workers:
    """`scatter` has `score_task` run on each of a list of tasks, by `count` workers, and returns the results."""

    def __init__(self, count: int, scatter: Callable[[Sequence[Task]], Sequence[Array]]) -> None:
        self._count, self._scatter = count, scatter

    def score(self, matcher: Matcher, pairs: Array) -> Array:
        if len(pairs) < _FEWEST_PAIRS:
            return score_pairs(matcher.judge(), pairs)
        size = min(max(-(-len(pairs) // self._count), _FEWEST_PAIRS), _MOST_PAIRS)
        scores: list[Array] = []
        for first in range(0, len(pairs), size * self._count):
            share = pairs[first : first + size * self._count]
            scores += self._scatter([_task(matcher, share[at : at + size]) for at in range(0, len(share), size)])
        return np.concatenate(scores)
