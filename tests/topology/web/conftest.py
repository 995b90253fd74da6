import asyncio
import os
import shutil
import threading
from concurrent.futures import Future
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from driftmill.topology.config import WebConfig
from driftmill.topology.runtime.app import faust_app, start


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
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open an address. The test fails on any console error, dialog, or request to another place."""
    faults = []

    def open_page(address, **options):
        page = context.new_page()
        page.set_viewport_size({"width": 1280, "height": 900} | options)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append("a dialog opened"), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto(address)
        return page

    with browser.new_context() as context:
        yield open_page
    assert not faults
