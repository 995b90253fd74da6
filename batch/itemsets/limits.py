"""How large a result may grow before it is refused."""

import functools
import os
import resource
from pathlib import Path

from ...core.errors import DriftmillError

MAX_ROWS = 1_000_000_000
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


class TooLarge(DriftmillError):
    """The question has too many answers."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        super().__init__(
            f"{problem}; raise the minimum support, set a maximum length, require an item, "
            "or ask for closed or maximal itemsets"
        )


@functools.cache
def memory_budget() -> int:
    """The bytes that one large structure may take: a quarter of what the machine, container or ulimit allows."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    texts = (path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists())
    limits += [int(text) for text in texts if text.isdigit()]
    return min(limit for limit in limits if limit > 0) // 4


def check_memory(size: float, what: str) -> None:
    if size > memory_budget():
        raise TooLarge(f"{what} would need more than {memory_budget() >> 20:,} MB of memory")


def check_rows(rows: float, most: int = MAX_ROWS) -> None:
    if rows > most:
        raise TooLarge(f"there are more than {most:,} results")
