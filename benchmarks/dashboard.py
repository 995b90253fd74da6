"""The speed of the pages. Needs chromium and playwright.

`report`: how soon a report of 100,000 rules opens and answers. `live`: what an open dashboard costs a busy learn job.
"""

import argparse
import asyncio
import json
import multiprocessing
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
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
OPENINGS = 3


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
        page.evaluate("document.querySelector('header button').click()")

    page.goto(f"{address}/#job")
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


def live(browser):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    spawn = multiprocessing.get_context("spawn")
    started, feeding = spawn.Event(), spawn.Event()
    feeding.set()
    (worker := spawn.Process(target=work, args=(port, started, feeding), daemon=True)).start()
    assert started.wait(120), "the worker did not start"
    yield from measure(f"http://127.0.0.1:{port}", psutil.Process(worker.pid), feeding, browser.new_page())


def time_report(page, path):
    """The seconds of each step, until its result is on the page."""
    steps = {
        "Open, to the first rules": (lambda: page.goto(path.as_uri()), "tbody tr"),
        "Search": (lambda: page.get_by_label("Search").fill("product17"), ".count:has-text('found in')"),
        "Clear the search": (lambda: page.get_by_label("Search").fill(""), ".count:has-text('of 100,000')"),
        "Sort": (lambda: page.locator("th:has-text('Confidence') button").dispatch_event("click"), "[aria-sort]"),
    }
    for name, (act, result) in steps.items():
        started = time.perf_counter()
        act()
        page.wait_for_selector(result)
        yield name, time.perf_counter() - started
        page.wait_for_timeout(1000)  # The chart follows the table.


def report(browser):
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        source, path = Path(folder, "baskets.txt"), Path(folder, "rules.html")
        source.write_text("\n".join(" ".join(f"product{n}" for n in rng.sample(range(40), 12)) for _ in range(2000)))
        options = ["--min-count", "10", "--min-confidence", "0.1", "-o", Path(folder, "rules.parquet")]
        command = [Path(sys.executable).with_name("driftmill"), "rules", source, *options, "--report", path]
        subprocess.run(command, check=True, capture_output=True)
        yield "Size, MB", path.stat().st_size / 1e6
        runs = []
        for _ in range(OPENINGS):
            with browser.new_page() as page:
                runs.append(dict(time_report(page, path)))
        yield from ((f"{step}, s", statistics.median(run[step] for run in runs)) for step in runs[0])


def main():
    parts = {"report": report, "live": live}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        print_table(["Measure", "Value"], part(browser))


if __name__ == "__main__":
    main()
