"""Every kind of job on generated streams, with no servers, and the story of one drift in the terminal."""

import asyncio
import multiprocessing
import random
from collections.abc import Callable
from itertools import islice
from typing import Any

from ...models.streams import CHARGEBACK_WAIT_S
from ..backends.memory import LocalTopology
from ..config import JobConfig, WebConfig
from ..runtime.app import stop_on_signals
from ..runtime.runner import Runner
from . import streams

JOBS: dict[str, dict[str, Any]] = {
    "prices": {"kind": "learn", "topic": "prices", "label": "label"},
    "forecast": {"kind": "classify", "topic": "questions", "model": "prices"},
    "fraud": {
        "kind": "learn",
        "topic": "payments",
        "label": "fraud",
        "time": "paid_at",
        "keys": ["card", "shop"],
        "labels": {"topic": "chargebacks", "wait_s": CHARGEBACK_WAIT_S, "default": False},
    },
    "screen": {"kind": "classify", "topic": "payments", "model": "fraud"},
    "shop": {
        "kind": "rules",
        "topic": "baskets",
        "window": 1000,
        "slide": 200,
        "min_support": 0.1,
        "min_confidence": 0.6,
    },
    "companies": {"kind": "dedupe", "topic": "companies"},
    "genomes": {"kind": "anonymize", "topic": "sequences", "k": 3, "buffer": 30},
}
_STORY, _STORY_ROWS = "prices", 14_000
_STEP_S = 0.1
_PAYMENTS_A_STEP = 250
_ENOUGH_ROWS = {
    _STORY: _STORY_ROWS,
    "forecast": 1000,
    "fraud": 30_000,
    "screen": 20_000,
    "shop": 2000,
    "companies": 2000,
    "genomes": 200,
}


def _warm_up(job: JobConfig) -> None:
    job.job_class.warm_up(job.settings)


class Demo:
    def __init__(self, say: Callable[[str], None], show: Callable[[str], object], stay: bool) -> None:
        self._say, self._show, self._stay = say, show, stay
        self._topology = LocalTopology(JOBS)
        rng = random.Random(0)
        self._sources = {  # Each job's messages, and how many a step.
            "prices": (islice(streams.events(), None if stay else _STORY_ROWS), 100),
            "forecast": (streams.questions(rng), 20),
            "shop": (streams.baskets(rng), 20),
            "companies": (streams.companies(rng), 20),
            "genomes": (streams.sequences(rng), 2),
        }
        self._payments = streams.payments()
        self._told_row = 0

    async def run(self, port: int) -> dict[str, Any]:
        self._say("Loading kernels. A first run compiles them, which takes about a minute.")
        view = await self._topology.serve(self._drive, WebConfig(port=port), stop_on_signals(), self._run_job)
        jobs, story = view["jobs"], view["jobs"][_STORY]
        self._tell_served(jobs["fraud"])
        return {
            "rows": story["rows"],
            "accuracy": story.get("accuracy"),
            "served": {name: job.get("served") for name, job in jobs.items() if job["kind"] == "learn"},
            "drifts": [drift["row"] for drift in story.get("drifts", ())],
            "jobs": {name: {key: job[key] for key in ("kind", "rows", "dead_letters")} for name, job in jobs.items()},
        }

    async def _run_job(self, runner: Runner, stop: asyncio.Event) -> None:
        """Compile the other kinds in processes of their own, so that the story need not wait for them."""
        if runner.job.kind not in ("learn", "classify"):
            process = multiprocessing.get_context("spawn").Process(target=_warm_up, args=(runner.job,), daemon=True)
            process.start()
            while process.is_alive() and not stop.is_set():
                await asyncio.sleep(_STEP_S)
            process.kill()
        if not stop.is_set():
            await runner.run(stop)

    async def _drive(self) -> None:
        topology = self._topology
        self._say(f"Dashboard: {topology.url}")
        self._show(str(topology.url))
        while self._stay or not self._over():
            for name, (messages, count) in self._sources.items():
                runner = topology.runners[name]
                if self._wants(name) and not runner.held:
                    topology.produce(runner.job.settings.topic, islice(messages, count))
            if self._wants("fraud"):
                for topic, message, time_ms in islice(self._payments, _PAYMENTS_A_STEP):
                    topology.produce(topic, [message], timestamps_ms=[time_ms])
            topology.trim()
            self._tell(topology.runners[_STORY].figures)
            await asyncio.sleep(_STEP_S)

    def _has_enough(self, name: str) -> bool:
        return bool(self._topology.runners[name].figures.get("rows", 0) >= _ENOUGH_ROWS[name])

    def _wants(self, name: str) -> bool:
        """A job that has shown its work leaves the cores to those that are still compiling."""
        return self._topology.runners[name].role != "starting" and (self._stay or not self._has_enough(name))

    def _over(self) -> bool:
        failed = any(runner.failure for runner in self._topology.runners.values())
        return failed or all(map(self._has_enough, JOBS))

    def _tell_served(self, figures: dict[str, Any]) -> None:
        if not (served := figures.get("served")):
            return
        self._say(
            f"\nPayments, with chargebacks hours late. The served model on its last {served['rows']:,} answers:\n"
        )
        for measure in ("log_loss", "average_precision"):
            if served[measure] is not None:
                name, constant = measure.replace("_", " "), served["constant"][measure]
                self._say(f"  {name:<18} {served[measure]:.3f}, where a constant has {constant:.3f}")
        self._say(f"\nIt keeps a history for {figures['keys']:,} cards and shops, and leans most on:\n")
        for column in figures.get("importance", ())[:3]:
            self._say(f"  {column['share']:>4.0%}  {column['column']}")
        self._say("")

    def _tell(self, figures: dict[str, Any]) -> None:
        for point in figures.get("history", ()):
            if point["row"] <= self._told_row:
                continue
            if not self._told_row:
                self._say(f"\nThe rule behind the labels changes at row {streams.DRIFT_EVERY:,}.\n")
                self._say(f"{'row':>9}  {'accuracy':<37}  window")
            for drift in figures["drifts"]:
                if self._told_row < drift["row"] <= point["row"]:
                    moved = ", ".join(drift["attributes"]) or "no attribute in particular"
                    alarm = f"ALARM: {drift['kind']} drift in {moved}; window cut to {drift['window']:,}"
                    self._say(f"{drift['row']:>9,}  {alarm}")
            bar = "#" * round(60 * (point["accuracy"] - 0.5))
            self._say(f"{point['row']:>9,}  {point['accuracy']:>6.1%} {bar:<30}  {point['window']:>6,}")
            self._told_row = point["row"]
