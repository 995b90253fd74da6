"""What Redis says of each job, whether or not a worker is running."""

import time
from collections.abc import Mapping
from typing import Any

import msgspec

from ...models.serving.registry import job_key
from ..config import JobConfig
from ..runtime.progress import STATUS

#: The hash in which each worker that serves a job keeps a report, and its field for why the job last stopped.
WORKERS, STOPPED = "workers", "stopped"
REPORT_LIFE_S = 10
_FIRST = ("kind", "problem", "model", "served")
_COUNTS = ("rows_in", "rows", "dead_letters")


def status_figures(figures: Mapping[str, Any]) -> dict[str, Any]:
    """Lists and the tree are for the dashboard only."""
    return {name: value for name, value in figures.items() if not isinstance(value, list) and name != "tree"}


def job_status(client: Any, job: JobConfig) -> dict[str, Any]:
    now = time.time()
    reports = {name: msgspec.json.decode(text) for name, text in client.hgetall(job_key(job.name, WORKERS)).items()}
    stopped = reports.pop(STOPPED.encode(), {})
    live = sorted((report for report in reports.values() if now - report["at"] < REPORT_LIFE_S), key=lambda r: r["at"])
    status: dict[str, Any] = {"kind": job.kind} | dict.fromkeys(_COUNTS, 0)
    status |= _saved(client, job, live, now) if job.job_class.stateful else _shared(client, job, live)
    problems = status.pop("problems", {})
    for report in (*live, stopped):
        problems |= report.get("problems", {}) | ({"outage": report["trouble"]} if report.get("trouble") else {})
    if not live and not stopped and status["rows_in"] and status.get("saved_s_ago", REPORT_LIFE_S) >= REPORT_LIFE_S:
        problems["no_worker"] = "no worker runs this job"
    if problems:
        status |= {"problem": "; ".join(problems.values()), "problems": problems}
    return {name: status[name] for name in _FIRST if name in status} | status


def _saved(client: Any, job: JobConfig, live: list[dict[str, Any]], now: float) -> dict[str, Any]:
    saved = client.hget(job_key(job.name, "checkpoint"), STATUS)
    if saved is None:
        return {"note": "no worker has saved this job yet"}
    status: dict[str, Any] = msgspec.json.decode(saved)
    saved_at = status.pop("saved_at")
    status["saved_s_ago"] = max(now - saved_at, 0.0)
    if "age_s" in (status.get("model") or ()):
        status["model"]["age_s"] += status["saved_s_ago"]
    live[:] = [report for report in live if report["at"] > saved_at]  # The others say nothing newer.
    return status | ({"lag": live[-1]["lag"]} if live and live[-1]["stale"] else {})


def _shared(client: Any, job: JobConfig, live: list[dict[str, Any]]) -> dict[str, Any]:
    """The totals of all workers, and the figures of the last to report."""
    figures = {name: value for name, value in live[-1]["figures"].items() if name != "saved_at"} if live else {}
    counts = {name.decode(): int(count) for name, count in client.hgetall(job_key(job.name, "counts")).items()}
    known = [report for report in live if report["lag"] is not None]
    # A worker that reads knows the lag of its own partitions, and one that does not asks for the whole group's.
    whole = [report["lag"] for report in known if report["stale"]]
    lag = whole[-1] if whole else sum(report["lag"] for report in known) if known else None
    return figures | dict.fromkeys(_COUNTS, 0) | counts | {"lag": lag}
