"""Memory for the columns of a result."""

from threading import Lock

import numpy as np
from numpy.typing import DTypeLike

from ....core.jit.kernels import Array

_LEAST_BYTES = 1 << 18
_BLOCK_BYTES = 1 << 26  # numpy asks the system for huge pages for these. Those never touched cost nothing.
_ALIGNMENT = 64


class Pages:
    """Cuts middle-sized arrays from large blocks.

    Each thread fills columns of its own, too short for huge pages. Taking and freeing their small pages would cost
    more than filling them, and the threads would wait for each other at it.
    """

    def __init__(self) -> None:
        self._free, self._lock = np.empty(0, np.uint8), Lock()

    def empty(self, size: int, dtype: DTypeLike) -> Array:
        length = size * np.dtype(dtype).itemsize
        if not _LEAST_BYTES <= length < _BLOCK_BYTES // 4:
            return np.empty(size, dtype)
        with self._lock:
            block = self._free if len(self._free) >= length else np.empty(_BLOCK_BYTES, np.uint8)
            self._free = block[length + -length % _ALIGNMENT :]
        return block[:length].view(dtype)
