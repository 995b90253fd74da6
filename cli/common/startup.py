"""Cuts the fixed cost of a command on a file, which for a small file is nearly all of it."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_start() -> Iterator[None]:
    """Enter this before numpy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, and no command has large matrices.
    # Numba's many objects make each garbage collection slow, the one at exit too, and a run leaves few cycles.
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(*thresholds)
