"""Running a forest's trees side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .jit.kernels import cores

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_WORTH_A_THREAD = 2000  # Rows times trees; less work than this is done before another thread has woken.


class Threads:
    """A pool of `count` threads, the caller's among them; 0 is one per core."""

    def __init__(self, count: int) -> None:
        self._count = count or cores()
        self._pool = ThreadPoolExecutor(max(self._count - 1, 1), "driftmill-tree")

    def map(self, work: Callable[[_Item], _Result], trees: Sequence[_Item], rows: int) -> list[_Result]:
        """The result for each tree, in order."""
        count = min(self._count, len(trees), rows * len(trees) // _WORTH_A_THREAD)
        if count < 2:
            return [work(tree) for tree in trees]
        shares = [trees[len(trees) * share // count : len(trees) * (share + 1) // count] for share in range(count)]
        others = [self._pool.submit(list, map(work, share)) for share in shares[1:]]
        return [*map(work, shares[0]), *(result for other in others for result in other.result())]
