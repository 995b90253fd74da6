"""The jobs' figures in Prometheus's terms, read when they are scraped."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import Metric
from prometheus_client.registry import Collector

#: A job's figure, and its metric's name, type and help.
_FIXED = {
    "healthy": ("healthy", "gauge", "1 while the job makes progress or stands by."),
    "rows_in": ("rows_in", "counter", "Rows read from the job's main topic."),
    "rows": ("rows", "counter", "Rows that the job has used."),
    "dead_letters": ("dead_letters", "counter", "Rows sent to the dead-letter topic."),
    "lag": ("lag_messages", "gauge", "Messages that wait in the job's topics."),
    "saved_at": ("saved_timestamp_seconds", "gauge", "When the job last saved its state."),
    "ready": ("ready", "gauge", "1 once the job can do its work, or stands by."),
}
_NESTED = ("model", "served", "served_constant")


def _numbers(figures: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Each number by name, as `accuracy` or `model_age_s`. Other nested keys may be users' text, and unbounded."""
    for name, value in figures.items():
        if isinstance(value, int | float):
            yield prefix + name, value
        elif prefix + name in _NESTED and isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}_")


class JobMetrics(Collector):
    """The metrics of one view of the jobs."""

    def __init__(self, jobs: Mapping[str, Mapping[str, Any]]) -> None:
        self._jobs = jobs

    def collect(self) -> Iterator[Metric]:
        metrics: dict[str, Metric] = {}

        def add(name: str, kind: str, help_text: str, value: float, labels: dict[str, str]) -> None:
            metric = metrics.setdefault(name, Metric(f"driftmill_{name}", help_text, kind))
            metric.add_sample(metric.name + "_total" * (kind == "counter"), labels, value)

        for name, job in self._jobs.items():
            # Prometheus sets the label `job` itself.
            labels = {"name": name, "kind": job["kind"]}
            add("role", "gauge", "1 for this worker's role in the job.", 1, labels | {"role": job["role"]})
            for figure, value in _numbers(job):
                add(*_FIXED.get(figure, (figure, "gauge", f"The job's figure {figure}.")), value, labels)
            problems = job.get("problems", {})
            add("problems", "gauge", "Faults of data or config, which a restart will not mend.", len(problems), labels)
            for cause in problems:
                add("problem", "gauge", "1 for each such fault.", 1, labels | {"cause": cause})
            for column, change in (job.get("input_drift") or {}).items():
                drift = labels | {"column": column, "change": change}
                add("input_drift", "gauge", "1 for each served column that is unlike the training window's.", 1, drift)
            for edge in job["edges"]:
                ends = labels | {"from": edge["from"], "to": edge["to"]}
                add("edge_rows", "counter", "Rows that have crossed from one agent to the next.", edge["rows"], ends)
                add("edge_waiting_rows", "gauge", "Rows that are crossing now.", edge["waiting"], ends)
        yield from metrics.values()
