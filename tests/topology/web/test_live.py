"""The dashboard of real jobs, watched in a browser while a drift passes."""

import asyncio
import socket
import threading

import polars as pl
import pytest
from playwright.sync_api import expect

from driftmill.models.streams import drifting_stream
from driftmill.topology.backends.memory import LocalTopology
from driftmill.topology.config import WebConfig
from tests.topology.web.figures import MARKUP
from tests.topology.web.test_pages import panel

DRIFT_AT = 10_000
JOBS = {
    "prices": {"kind": "learn", "topic": "prices", "label": "label"},
    "shop": {"kind": "rules", "topic": "shop", "window": 100, "min_support": 0.1, "min_confidence": 0.6},
}


@pytest.fixture
def running():
    """A topology in a thread: its address, and a function that sends it a table's rows."""
    topology, started, stop = LocalTopology(JOBS, batch_messages=500), threading.Event(), threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    async def drive():
        started.set()
        await asyncio.to_thread(stop.wait)

    def send(topic, table):
        topology.produce(topic, table.write_ndjson().encode().splitlines())

    thread = threading.Thread(target=lambda: asyncio.run(topology.serve(drive, WebConfig(port=port))))
    thread.start()
    assert started.wait(120)
    yield f"http://127.0.0.1:{port}", send
    stop.set()
    thread.join()


def trace(page, name):
    return page.evaluate("name => document.querySelector('.chart').data.find(trace => trace.name === name)", name)


def test_a_drift_passes_and_markup_stays_text(running, visit):
    address, send = running
    stream = drifting_stream(2 * DRIFT_AT, DRIFT_AT).with_columns(pl.col("label").replace("yes", MARKUP))
    page = visit(address)
    rows = page.locator("[data-figure=rows] dd")

    send("prices", stream[:DRIFT_AT])
    expect(rows).to_have_text("10,000", timeout=400_000)  # The kernels may have to be compiled.
    expect(panel(page, "Tree")).to_contain_text(MARKUP)
    expect(panel(page, "Model versions")).to_contain_text("Serving version")
    assert trace(page, "Accuracy")["y"][-1] > 0.85
    tree = panel(page, "Tree").text_content()

    send("prices", stream[DRIFT_AT:])
    send("prices", pl.DataFrame({"x0": 0.5}))
    expect(rows).to_have_text("20,000")
    expect(panel(page, "Dead letters")).to_contain_text("label")
    assert any(DRIFT_AT <= row < DRIFT_AT + 1000 for row in filter(None, trace(page, "Drift")["x"]))
    accuracy = trace(page, "Accuracy")
    after = [share for row, share in zip(accuracy["x"], accuracy["y"], strict=True) if row > DRIFT_AT]
    assert min(after) < 0.8 < after[-1]
    assert panel(page, "Tree").text_content() != tree
    expect(panel(page, "Topology")).to_contain_text("choose-max")
    assert page.locator("main img, main b").count() == 0

    send("shop", pl.DataFrame({"items": [[MARKUP, "milk"], ["tea"]] * 101}))
    page.get_by_role("link", name="shop").click()
    expect(panel(page, "Top rules")).to_contain_text(MARKUP, timeout=200_000)
    assert page.locator("main img, main b").count() == 0
    page.close()
