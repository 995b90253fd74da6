import asyncio
import shutil
import threading
from concurrent.futures import Future
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from driftmill.topology.config import WebConfig
from driftmill.topology.runtime.app import faust_app, start
from driftmill.topology.web.report import write_report
from tests.conftest import unavailable

expect.set_options(timeout=30_000)

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 375, "height": 700}


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


def tile(scope, figure):
    return scope.locator(f"[data-figure={figure}] .value")


def rows_of(scope):
    return scope.locator("tbody tr")


def traces(scope):
    expect(scope.locator(".chart .trace").first).to_be_attached()
    return scope.locator(".chart").first.evaluate("chart => chart.data")


@contextmanager
def serving(view):
    """A Faust app that shows `view()`, in a thread of its own. Yields its address."""
    address, stop, web = Future(), threading.Event(), WebConfig(port=0, allowed_hosts=("mill.example",))

    async def serve():
        async with faust_app("test", web) as app:
            await start(app, web, view)
            address.set_result(f"http://127.0.0.1:{app.conf.web_port}")
            await asyncio.to_thread(stop.wait)

    (thread := threading.Thread(target=lambda: asyncio.run(serve()))).start()
    try:
        yield address.result(60)
    finally:
        stop.set()
        thread.join()


# Not for the whole session: while Playwright runs, its event loop keeps other tests from starting theirs.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        unavailable("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    """Open an address. The test fails on any script error, dialog, or request to another place."""
    faults, contexts = [], []

    def logged(message):
        if message.type == "error" and "net::ERR_" not in message.text:  # Tests take the worker away.
            faults.append(message.text)

    def open_page(address, viewport=DESKTOP, **options):
        contexts.append(browser.new_context(viewport=viewport, timezone_id="Asia/Tokyo", **options))
        page = contexts[-1].new_page()
        page.on("console", logged)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append("a dialog opened"), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def report(visit, tmp_path):
    """Write a report of some figures, and open it."""

    def open_report(kind, figures, title="input.csv", **options):
        write_report(path := tmp_path / f"{kind}.html", kind, title, figures)
        return visit(path.as_uri(), **options)

    return open_report
