"""Where tasks run: on threads of this process or, packed, wherever `scatter` sends them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, TypeVar

import numpy as np

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ...core.packing import pack, unpack
from ...core.threads import cores, map_on_threads
from .limits import TooLarge

Result = TypeVar("Result")
# Head items differ widely in cost. More tasks even that out, but each holds the interpreter for a while.
_TASKS_PER_THREAD, _MORE_TASKS = 4, 6
_CELLS_PER_THREAD = 1_000_000
_TASKS_PER_SLOT = 2  # A remote task carries its own baskets, so fewer are better.


@dataclass(frozen=True)
class Workers:
    """`scatter` has `tasks.serve` called on each payload by one of `slots` workers, and gives the replies in order."""

    threads: int = 1
    scatter: Callable[[list[bytes]], list[bytes]] | None = None
    slots: int = 1

    def __post_init__(self) -> None:
        if self.threads < 1:
            raise DriftmillError(f"threads must be 1 or more, not {self.threads}")

    @classmethod
    def local(cls, threads: int | None) -> "Workers":
        """That many threads, or one for each core."""
        return cls(cores() if threads is None else threads)

    @property
    def tasks(self) -> int:
        """Into how many tasks to split a piece of work."""
        if self.scatter:
            return _TASKS_PER_SLOT * self.slots
        return 1 if self.threads == 1 else _TASKS_PER_THREAD * self.threads + _MORE_TASKS

    def shares(self, size: int, cells: int) -> list[range]:
        """`range(size)` in equal runs for the threads, or whole if one pass over `cells` is too quick to share."""
        threads = min(self.threads, cells // _CELLS_PER_THREAD + 1)
        return [range(size * thread // threads, size * (thread + 1) // threads) for thread in range(threads)]

    def map(self, function: Callable[[Any], Result], arguments: list[Any], brief: bool = False) -> list[Result]:
        return map_on_threads(function, arguments, self.threads, brief)

    def run(self, task: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """Call one of `tasks.TASKS` on each tuple of packable values, with a bounded number in flight."""
        arguments = iter(arguments)
        while wave := list(islice(arguments, self.tasks if self.scatter else self.threads)):
            if not self.scatter:
                yield from self.map(lambda values: task(*values), wave)
                continue
            for reply in self.scatter([pack((task.__name__, values)) for values in wave]):
                result, refusal = unpack(reply, "a worker's reply")
                if refusal:
                    raise TooLarge(refusal)
                yield result


ONE_THREAD = Workers()


def head_ranges(counts: Array, tasks: int) -> list[range]:
    """Cut the head items into at most `tasks` runs that have about as many baskets each."""
    if tasks == 1 or not len(counts):
        return [range(len(counts))]
    total = np.cumsum(counts, dtype=np.int64)
    cuts = np.searchsorted(total, np.arange(1, tasks) * total[-1] / tasks)
    return [range(start, stop) for start, stop in pairwise(sorted({0, *cuts.tolist(), len(counts)}))]
