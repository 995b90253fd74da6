"""The job `learn`."""

from .job import JOB

__all__ = ["JOB"]
