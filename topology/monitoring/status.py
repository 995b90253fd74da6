"""What Redis says of each job, whether or not a worker is running."""

import time
from typing import Any

import msgspec
import redis

from ...models.serving.registry import job_key
from ..config import JobConfig
from ..runtime.progress import STATUS


def job_status(client: redis.Redis, job: JobConfig) -> dict[str, Any]:
    status: dict[str, Any] = {"kind": job.kind, "rows_in": 0, "rows": 0, "dead_letters": 0}
    if not job.job_class.stateful:
        counts: Any = client.hgetall(job_key(job.name, "counts"))
        return status | {name.decode(): int(count) for name, count in counts.items()}
    saved: Any = client.hget(job_key(job.name, "checkpoint"), STATUS)
    if saved is None:
        return status | {"note": "no worker has saved this job yet"}
    status |= msgspec.json.decode(saved)
    status["saved_s_ago"] = max(time.time() - status.pop("saved_at"), 0.0)
    if status.get("model"):
        status["model"]["age_s"] += status["saved_s_ago"]
    return status
