"""The kinds of job. Each is the class `JOB` in the module of its name."""

import importlib
from typing import Any

from ..runtime.job import Job

KINDS = ("learn", "classify", "rules", "dedupe", "anonymize")


def job_class(kind: str) -> type[Job[Any]]:
    """Import only the kinds that a worker runs, since each loads its own kernels."""
    found: type[Job[Any]] = importlib.import_module(f".{kind}", __name__).JOB
    return found
