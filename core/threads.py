"""Running kernels side by side, on one pool of threads for the whole process.

Ctrl-C must not wait for a long kernel, which rules out `ThreadPoolExecutor`.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_idle: list[SimpleQueue[Callable[[], object]]] = []  # The inbox of each thread that has nothing to do.
os.register_at_fork(after_in_child=_idle.clear)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _serve(inbox: SimpleQueue[Callable[[], object]]) -> None:
    while True:
        inbox.get()()
        _idle.append(inbox)


def _start(work: Callable[[], object]) -> None:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        Thread(target=_serve, args=(inbox,), name="driftmill-pool", daemon=True).start()
    inbox.put(work)


def map_on_threads(
    function: Callable[[_Item], _Result], items: Sequence[_Item], threads: int, brief: bool = False
) -> list[_Result]:
    """The result for each item, in order. Each thread takes the next item as it becomes free.

    If the calls are `brief`, the calling thread is one of the threads. Otherwise it waits, and so can be interrupted.
    """
    if threads < 2 or len(items) < 2:
        return list(map(function, items))
    futures = [Future[_Result]() for _ in items]
    waiting = zip(futures, list(items), strict=True)

    def work() -> BaseException | None:
        for future, item in waiting:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(item))
                except BaseException as error:
                    future.set_exception(error)
                    return error
        return None

    try:
        for _ in range(min(threads, len(items)) - brief):
            _start(work)
        if brief and (error := work()):
            raise error
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()
