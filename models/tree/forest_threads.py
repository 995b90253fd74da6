"""A forest's share of the thread pool."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ...core.threads import cores, map_on_threads

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_WORTH_A_THREAD = 2000  # Rows times trees; less work than this is done before another thread has woken.


class ForestThreads:
    def __init__(self, count: int) -> None:
        """0 is one thread per core."""
        self._count = count or cores()

    def map(self, work: Callable[[_Item], _Result], trees: Sequence[_Item], rows: int) -> list[_Result]:
        """The result for each tree, in order."""
        return map_on_threads(work, trees, min(self._count, rows * len(trees) // _WORTH_A_THREAD), brief=True)
