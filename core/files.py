"""Writing a file so that a failed run leaves the old one, or none."""

import os
import signal
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import DriftmillError


def check_writable(path: str | Path) -> None:
    """Refuse a path that cannot be written. Call it before the work, so that none is lost."""
    if path == "-":
        raise DriftmillError("cannot write to standard output, which is for the summary; name a file")
    target = Path(path).resolve()
    if target.is_dir():
        raise DriftmillError(f"cannot write {path}: it is a folder")
    if str(path).endswith(os.sep):
        raise DriftmillError(f"cannot write {path}: there is no such folder")
    if not target.parent.is_dir():
        raise DriftmillError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise DriftmillError(f"cannot write {path}: it is not a regular file")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise DriftmillError(f"cannot write {path}: permission denied")


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Let SIGTERM and SIGHUP run `finally` blocks, as Ctrl-C does, unless the program handles them itself."""
    on_main = threading.current_thread() is threading.main_thread()
    fatal = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP") and signal.getsignal(s) == signal.SIG_DFL]
    for number in fatal if on_main else ():
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in fatal if on_main else ():
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def atomic_file(path: str | Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only if the block ends well."""
    check_writable(path)
    target = Path(path).resolve()
    if target.exists():
        mode &= stat.S_IMODE(target.stat().st_mode)  # A private file stays private.
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    with _unwinding_on_signals():
        try:
            with open(os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), "r+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        except OSError as error:
            if error.filename not in (None, str(partial)):
                raise  # It is about an input that was being read meanwhile.
            raise DriftmillError(f"cannot write {path}: {error.strerror or error}") from error
        finally:
            partial.unlink(missing_ok=True)
