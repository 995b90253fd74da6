"""Arrays that grow, and names for what kernels take out of them."""

from typing import Any

import numpy as np

from ...core.jit.kernels import Array

Item = Any  # Of a structured array. In a kernel, its fields are attributes.
Index = int | np.int64


def with_room(array: Array, size: int) -> Array:
    """`array`, or a longer copy padded with zeros, so that it holds at least `size` items."""
    if len(array) >= size:
        return array
    longer = np.zeros((max(size, 2 * len(array)), *array.shape[1:]), array.dtype)  # Untouched pages cost no memory.
    longer[: len(array)].view(np.uint8)[:] = array.view(np.uint8)  # As bytes, for structured items copy slowly.
    return longer
