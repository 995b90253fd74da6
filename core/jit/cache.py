"""Keys each kernel's compiled code to all the source that it can reach.

Numba's own cache watches only the kernel's file, so it would go on running a callee's old code after an upgrade.
"""

import functools
import hashlib
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching, config

_RELATIVE_IMPORT = re.compile(r"^from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _source(file: Path) -> tuple[bytes, list[Path]]:
    """A file's digest, and the files of ours that it imports at its top level."""
    text = file.read_text(encoding="utf-8")

    def candidates() -> Iterator[Path]:
        for dots, module, names in _RELATIVE_IMPORT.findall(text):
            place = file.parents[len(dots) - 1].joinpath(*module.split("."))
            yield from (place.with_suffix(".py"), place / "__init__.py") if module else ()
            yield from (place / f"{name}.py" for name in re.findall(r"\w+", names) if place.is_dir())

    return hashlib.sha256(text.encode()).digest(), [path for path in candidates() if path.is_file()]


@functools.cache
def _fingerprint(file: Path) -> str:
    reached = [file]
    for each in reached:
        reached.extend(path for path in dict.fromkeys(_source(each)[1]) if path not in reached)
    digests = b"".join(_source(each)[0] for each in reached)
    return hashlib.sha256(digests + bytes([bool(config.BOUNDSCHECK)])).hexdigest()[:12]  # type: ignore[attr-defined]


class _Files(caching.CompileResultCacheImpl):
    """The fingerprint is part of the file's name, so that an index which names vanished types is never opened."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._fingerprint = _fingerprint(Path(inspect.getfile(function)))
        super().__init__(function)  # type: ignore[no-untyped-call]

    def get_filename_base(self, fullname: str, abiflags: str) -> Any:
        return super().get_filename_base(f"{fullname}.{self._fingerprint}", abiflags)  # type: ignore[no-untyped-call]


class _Cache(caching.FunctionCache):
    _impl_class = _Files


def cached(dispatcher: Any) -> Any:
    """Keep a compiled function on disk. Where no folder can be written, each process compiles it for itself."""
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher
