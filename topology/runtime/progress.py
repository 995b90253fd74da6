"""The runner's own part of a checkpoint, and the names of the checkpoint's fields."""

from collections.abc import Mapping
from typing import Any

import msgspec

from ...core.errors import DriftmillError
from ...core.packing import unpack
from ..backends.protocols import Offsets
from ..config import JobConfig
from .context import Output

PROGRESS, OUTBOX, STATUS, RESET = "progress", "outbox", "status", "reset"
PART = "part:"  # Prefixes the names of the job's own parts.
_AFRESH = "`driftmill reset` starts the job afresh"
RECREATED = "the topic {} was recreated, so the job's offsets mean nothing; " + _AFRESH


class JobProgress(msgspec.Struct):
    identity: dict[str, Any]  # The job's settings.
    topic_ids: dict[str, str]
    offsets: Offsets = {}
    rows_in: dict[str, int] = {}  # by topic
    dead_letters: dict[str, int] = {}  # by topic
    recent_dead_letters: list[dict[str, Any]] = []
    replayed: dict[str, int] = {}  # by topic
    round: int = 0  # See `replay`.
    start_file: str = ""


class Checkpoint(msgspec.Struct):
    progress: JobProgress
    outbox: list[Output] = []  # Outputs that were saved and may not have been sent.
    parts: dict[str, bytes] = {}
    saved_settings: dict[str, Any] = {}  # Empty if nothing was saved.


def job_parts(fields: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name.removeprefix(PART): value for name, value in fields.items() if name.startswith(PART)}


def is_unknown(fields: Mapping[str, bytes]) -> bool:
    """Whether the job was never saved, and never reset either."""
    return PROGRESS not in fields and RESET not in fields


def open_checkpoint(fields: Mapping[str, bytes], job: JobConfig, topic_ids: dict[str, str]) -> Checkpoint:
    """Read a checkpoint's fields, refusing them if they were saved under other settings or from other topics."""
    parts, identity = job_parts(fields), job.identity()
    if PROGRESS not in fields and not parts:
        return Checkpoint(JobProgress(identity, topic_ids))
    try:
        progress = msgspec.convert(unpack(fields[PROGRESS], "the checkpoint"), JobProgress)
        outbox = msgspec.convert(unpack(fields[OUTBOX], "the checkpoint"), list[Output])
    except (KeyError, msgspec.ValidationError) as error:
        raise DriftmillError(f"the checkpoint is corrupt ({error}); {_AFRESH}") from error
    saved_settings = progress.identity
    # A setting that is newer than the checkpoint had its default then.
    for name, before in (job.defaults() | saved_settings).items():
        if (after := identity.get(name, before)) != before and not job.may_change(name):
            raise DriftmillError(f"{name} changed from {before!r} to {after!r} since its state was saved; {_AFRESH}")
    for topic, before in progress.topic_ids.items():
        if topic_ids.get(topic, before) != before:
            raise DriftmillError(RECREATED.format(topic))
    if RESET in fields and not progress.round:
        progress.round = 1  # Its letters have no round, so those of rows that were read again cannot be told apart.
    progress.identity, progress.topic_ids = identity, progress.topic_ids | topic_ids
    return Checkpoint(progress, outbox, parts, saved_settings)
