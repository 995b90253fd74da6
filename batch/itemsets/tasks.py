"""What a shard worker runs. A task is a function's name and its arguments, all plain packable values."""

from collections.abc import Callable
from typing import Any

from ...core.packing import pack, unpack
from .limits import TooLarge
from .search.cepnr import sign_heads
from .search.counting import count_block
from .search.eclat import mine_heads

TASKS: dict[str, Callable[..., Any]] = {task.__name__: task for task in (mine_heads, sign_heads, count_block)}


def serve(payload: bytes) -> bytes:
    """Run one task. It keeps no state, so a lost task can be sent again to any worker."""
    name, arguments = unpack(payload, "a mining task")
    try:
        return pack((TASKS[name](*arguments), None))
    except TooLarge as error:
        return pack((None, error.problem))
