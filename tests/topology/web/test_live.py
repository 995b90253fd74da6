"""The dashboard of real jobs, held to counts that are made outside them."""

import asyncio
import threading
from concurrent.futures import Future
from urllib.request import urlopen

import polars as pl
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from sklearn.metrics import log_loss

from driftmill.models.streams import drifting_stream
from driftmill.topology.backends.memory import LocalTopology
from driftmill.topology.config import WebConfig
from tests.topology.web.conftest import panel, rows_of, tile, traces
from tests.topology.web.figures import MARKUP

LEARN = {"kind": "learn", "label": "label"}
RULES = {"kind": "rules", "min_support": 0.1, "min_confidence": 0.6}
BEFORE, AFTER = 3000, 12_000


class Running:
    """A topology in a thread."""

    def __init__(self, jobs):
        self.topology = LocalTopology({name: job | {"topic": name} for name, job in jobs.items()})
        self._loop, self._stop = Future(), threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self.topology.serve(self._drive, WebConfig(port=0))))

    async def _drive(self):
        self._loop.set_result(asyncio.get_running_loop())
        await asyncio.to_thread(self._stop.wait)

    def __enter__(self):
        self._thread.start()
        self._loop.result(300)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def send(self, topic, table):
        async def send():
            self.topology.produce(topic, table.write_ndjson().encode().splitlines())
            await self.topology.drained()

        asyncio.run_coroutine_threadsafe(send(), self._loop.result()).result(500)

    def metric(self, name):
        with urlopen(f"{self.topology.url.rstrip('/')}/metrics") as answer:
            families = text_string_to_metric_families(answer.read().decode())
        return next(family.samples[0].value for family in families if family.name == f"driftmill_{name}")


@pytest.mark.parametrize("trouble", ["pin", "gate"])
def test_the_served_model_is_scored_on_the_present_stream(trouble, visit):
    first = drifting_stream(BEFORE, noise=0)
    second = drifting_stream(BEFORE + AFTER, seed=1, noise=0.2 if trouble == "gate" else 0)[BEFORE:]
    with Running({"job": LEARN | ({"min_accuracy": 0.9} if trouble == "gate" else {})}) as running:
        running.send("job", first)
        models = running.topology.runners["job"].instance.context.reader.models("job")
        version = models.latest_version()
        if trouble == "pin":
            running.topology.hashes["job", "models"]["pinned"] = b"%d" % version
        running.send("job", second)
        page = visit(running.topology.url)
        expect(rows_of(page)).to_contain_text("Needs attention")
        page.get_by_role("navigation").get_by_role("link", name="job").click()
        expect(tile(page, "rows")).to_have_text(f"{BEFORE + AFTER:,}")
        expect(tile(page, "model")).to_have_text(f"{version} (pinned)" if trouble == "pin" else str(version))
        assert (models.latest_version() > version) == (trouble == "pin")

        model = models.load(version)
        expect(panel(page, "Served model")).to_contain_text("The last 10,000 answers")
        recent = second.tail(10_000)
        accuracy = (pl.Series(model.predict_many(recent)) == recent["label"]).mean()
        loss = log_loss(recent["label"] == model.classes[1], model.predict_proba(recent)[0][:, 1])
        assert accuracy < 0.7 < 0.9 < models.figures(version)["accuracy"]
        assert float(tile(page, "accuracy").inner_text()[:-1]) == pytest.approx(100 * accuracy, abs=0.051)
        assert float(tile(page, "log_loss").inner_text()) == pytest.approx(loss, rel=0.006)
        assert running.metric("served_accuracy") == pytest.approx(accuracy)
        assert running.metric("model_version") == version

        served, constant, *_ = traces(panel(page, "Quality over time"))
        assert served["y"][-1] > constant["y"][-1]
        assert panel(page, "Tree").locator(".name").nth(1).inner_text() == model.outline(5)["children"][0]["name"]
        expect(panel(page, "Importance").locator("[data-title=Column]")).to_have_text(list(model.importance()))
        if trouble == "gate":
            expect(panel(page, "Served model")).to_contain_text("The newest model was held back")


def test_windows_have_clock_times_and_one_that_is_not_mined_says_so(visit):
    def baskets(minute, items):
        return pl.DataFrame({"items": [items] * 100, "at": f"2024-01-01T00:{minute:02}:30Z"})

    with Running({"shop": RULES | {"window_s": 60, "time": "at", "memory_mb": 1}}) as running:
        running.send("shop", pl.concat([baskets(0, [MARKUP, "milk"]), baskets(1, list("abcdefghijklmnopqrst"))]))
        running.send("shop", pl.DataFrame({"items": [["tea"]], "at": "yesterday"}))
        page = visit(running.topology.url)
        page.get_by_role("navigation").get_by_role("link", name="shop").click()
        expect(panel(page, "Last window")).to_contain_text("From 2024-01-01 09:00:00 to 2024-01-01 09:01:00")
        expect(tile(page, "rules")).to_have_text("2")
        expect(panel(page, "Rules")).to_contain_text(MARKUP)
        expect(panel(page, "Dead letters").locator("[data-title=Line]")).to_have_text("0")

        running.send("shop", baskets(2, ["tea"]))
        expect(tile(page, "rules")).to_have_text("not mined")
        expect(page.locator("h1")).to_contain_text("Needs attention")
        expect(page.get_by_role("alert")).to_contain_text("could not be mined")
        with urlopen(f"{running.topology.url.rstrip('/')}/health") as answer:
            assert answer.status == 200
