"""What an open dashboard costs a learn job that runs flat out. Needs chromium and playwright."""

import asyncio
import json
import multiprocessing
import shutil
import socket
import statistics
import time
from urllib.request import urlopen

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.harness import print_table
from driftmill.models.streams import drifting_stream
from driftmill.topology.backends.memory import LocalTopology
from driftmill.topology.config import WebConfig

PAIRS = 15
PHASE_S = 3
REQUESTS = 500


def work(port, started, feeding):
    topology = LocalTopology({"job": {"kind": "learn", "topic": "in", "label": "label"}})
    messages = drifting_stream(100_000, 25_000).write_ndjson().encode().splitlines()

    async def feed():
        started.set()
        while True:
            topology.trim()
            if feeding.is_set() and len(topology.topics["in"].messages) < len(messages):
                topology.produce("in", messages)
            await asyncio.sleep(0.02)

    asyncio.run(topology.serve(feed, WebConfig(port=port)))


def cpu_s(*processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure(address, worker, feeding, page):
    def rows():
        with urlopen(f"{address}/state") as answer:
            return next((edge["rows"] for edge in json.load(answer)["jobs"]["job"]["edges"]), 0)

    def phase():
        """Rows per CPU-second of the worker, and the browser's share of a core."""
        browser = [process for process in psutil.Process().children(recursive=True) if "chrom" in process.name()]
        before = rows(), cpu_s(worker), cpu_s(*browser)
        time.sleep(PHASE_S)
        return (rows() - before[0]) / (cpu_s(worker) - before[1]), (cpu_s(*browser) - before[2]) / PHASE_S

    def toggle():
        page.evaluate("document.querySelector('button').click()")

    page.goto(address)
    page.wait_for_selector(".chart", timeout=600_000)
    pairs = []
    for _ in range(PAIRS):  # Alternating, so that the machine's other load falls on both alike.
        watched = phase()
        toggle()
        pairs.append((*watched, phase()[0]))
        toggle()
    watched, browser, paused = zip(*pairs, strict=True)
    losses = [100 * (1 - with_page / without) for with_page, without in zip(watched, paused, strict=True)]
    yield "Rows per CPU-second, dashboard paused", statistics.mean(paused)
    yield "Rows per CPU-second, dashboard open", statistics.mean(watched)
    yield "Loss, %", f"{statistics.mean(losses):.1f} ± {2 * statistics.stdev(losses) / PAIRS**0.5:.1f}"
    yield "The browser's share of a core, %", 100 * statistics.mean(browser)

    page.close()
    feeding.clear()
    time.sleep(2 * PHASE_S)
    before = cpu_s(worker)
    for _ in range(REQUESTS):
        rows()
    yield "Worker's CPU for one update, ms", 1000 * (cpu_s(worker) - before) / REQUESTS


def main():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    spawn = multiprocessing.get_context("spawn")
    started, feeding = spawn.Event(), spawn.Event()
    feeding.set()
    (worker := spawn.Process(target=work, args=(port, started, feeding), daemon=True)).start()
    assert started.wait(120), "the worker did not start"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        print_table(
            ["Measure", "Value"], measure(f"http://127.0.0.1:{port}", psutil.Process(worker.pid), feeding, page)
        )


if __name__ == "__main__":
    main()
