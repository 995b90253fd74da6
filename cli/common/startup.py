"""Cuts the fixed cost of a command on a file, which for a small file is nearly all of it."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def _loading_without_the_compiler() -> Iterator[None]:
    """Before it loads a cached kernel, numba sets up its whole compiler, and imports scipy.linalg for that.

    A cached kernel needs only the runtime. If one must be compiled after all, the compiler sets itself up.
    """
    from numba.core.caching import Cache
    from numba.core.runtime.nrt import rtsys

    def load(self: Any, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    original = Cache.load_overload
    Cache.load_overload = load  # type: ignore[method-assign]
    try:
        yield
    finally:
        Cache.load_overload = original  # type: ignore[method-assign]


@contextmanager
def quick_start() -> Iterator[None]:
    """Enter this before numpy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, and no command has large matrices.
    # Numba's many objects make each garbage collection slow, the one at exit too, and a run leaves few cycles.
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        with _loading_without_the_compiler():
            yield
    finally:
        gc.freeze()
        gc.set_threshold(*thresholds)
