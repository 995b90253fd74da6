"""Noticing that a kernel is compiled, and not loaded from the cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event


class CompileWatch(event.Listener):
    def __init__(self, on_first: Callable[[], object]) -> None:
        self._on_first, self.compiled = on_first, False

    def on_start(self, _event: event.Event) -> None:
        if not self.compiled:
            self._on_first()
        self.compiled = True

    def on_end(self, _event: event.Event) -> None:
        pass


@contextmanager
def watch_compiling(on_first: Callable[[], object]) -> Iterator[CompileWatch]:
    """Calls `on_first` before the first kernel that the block compiles."""
    with event.install_listener("numba:compile", watch := CompileWatch(on_first)):
        yield watch
