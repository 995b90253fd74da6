"""Numbering a column's different cells, several times faster than a polars query does."""

import numpy as np

from ...core.jit.kernels import Array, kernel


@kernel
def number_cells(hashes: Array, table: Array, numbers: Array, first_rows: Array) -> int:
    """Number the 64-bit hashes in order of appearance, and return how many there are.

    `table` is zeroed scratch, a power of two long and longer than the column.
    """
    count, mask = 0, len(table) - 1
    for row in range(len(hashes)):
        slot = np.int64(hashes[row] * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask
        while table[slot] and hashes[first_rows[table[slot] - 1]] != hashes[row]:
            slot = slot + 1 & mask
        if not table[slot]:
            first_rows[count] = row
            count = table[slot] = count + 1
        numbers[row] = table[slot] - 1
    return count
