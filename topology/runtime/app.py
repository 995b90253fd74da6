"""The Faust app of a worker process, and its life from start to signal."""

import asyncio
import gc
import signal
import socket
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import faust
from faust.app.base import BootStrategy

from ..config import WebConfig
from ..monitoring.logs import log
from ..web.server import add_pages

if TYPE_CHECKING:
    from .runner import Runner

STOP_GRACE_S = 15


class _ChannelsOnly(BootStrategy):
    """A rebalance of Faust's own consumer clears channel queues, so it stays off where batches cross channels."""

    enable_kafka = False


class _OwnerApp(faust.App):
    BootStrategy = _ChannelsOnly


@asynccontextmanager
async def faust_app(name: str, web: WebConfig | None, kafka: dict[str, Any] | None = None) -> AsyncIterator[faust.App]:
    """An app, not yet started. With `kafka` options it consumes topics; without, it only has channels."""
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(256))  # Each job keeps a few threads blocked on Kafka.
    options: dict[str, Any] = {"web_bind": web.host, "web_host": web.host, "web_port": _free_port(web)} if web else {}
    with tempfile.TemporaryDirectory() as datadir:  # Faust wants one, for the tables that we do not use.
        app_class = faust.App if kafka else _OwnerApp
        app = app_class(name, loop=loop, datadir=datadir, web_enabled=bool(web), **options, **(kafka or {}))
        try:
            yield app
        finally:
            await app.stop()


async def start(
    app: faust.App,
    web: WebConfig | None,
    view: Callable[[], dict[str, Any]],
    jobs: Mapping[str, "Runner"] | None = None,
) -> None:
    if web:
        add_pages(app, view, web, jobs or {})
    await app.start()
    if isinstance(app, _OwnerApp):
        app.flow_control.resume()
    if web:
        log.info("dashboard on %s", dashboard_url(app))
    # Batches are many small objects that die young; full collections would find nothing.
    gc.freeze()
    gc.set_threshold(100_000)


def dashboard_url(app: faust.App) -> str:
    return f"http://{app.conf.web_host}:{app.conf.web_port}"


def _free_port(web: WebConfig) -> int:
    """Several workers with one config can share a machine: the later ones take any free port."""
    try:
        probe = socket.create_server((web.host, web.port))
    except OSError as error:
        log.warning("cannot serve the dashboard on port %d (%s); taking another", web.port, error.strerror)
        probe = socket.create_server((web.host, 0))
    with probe:
        return int(probe.getsockname()[1])


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def unless_stopped(work: Awaitable[Any], stop: asyncio.Event) -> bool:
    """Do work that has nothing to save, and say whether it was done before `stop` was set."""
    task, stopped = asyncio.ensure_future(work), asyncio.ensure_future(stop.wait())
    await asyncio.wait([task, stopped], return_when=asyncio.FIRST_COMPLETED)
    stopped.cancel()
    if task.cancel():
        return False
    task.result()
    return True


async def supervise(work: Iterable[Awaitable[Any]], stop: asyncio.Event) -> None:
    """Wait for `stop`, and give the work a moment to save. If all of it fails, raise the first error."""
    tasks = [asyncio.ensure_future(item) for item in work]
    await unless_stopped(asyncio.wait(tasks), stop)
    stop.set()
    done, late = await asyncio.wait(tasks, timeout=STOP_GRACE_S)
    if late:
        log.warning("stopping without a last save; the next owner reads those rows again")
        for task in late:
            task.cancel()
        await asyncio.wait(late, timeout=5)
    errors = [error for task in tasks if task in done and (error := task.exception())]
    if len(errors) == len(tasks):
        raise errors[0]
