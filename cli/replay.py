"""`driftmill replay`: give a job its dead letters again."""

import time
import uuid
from typing import TYPE_CHECKING

import click

from ..core.errors import DriftmillError
from .common.config_option import config_argument, redis_of
from .common.summary import Summary, progress, summarised

if TYPE_CHECKING:
    from ..topology.config import Config

_PATIENCE_S = 30


@click.command("replay")
@config_argument
@click.argument("job")
@summarised
def command(config: "Config", job: str) -> Summary:
    """Give JOB its dead letters again, from their original offsets.

    Mend the cause first. A running worker does the work, between its live batches, and counts no row twice.
    """
    from ..models.serving.registry import job_key
    from ..topology.runtime.replay import ASKED, REPLAY, saved_replay

    config.job(job)
    key, token = job_key(job, REPLAY), uuid.uuid4().hex
    with redis_of(config, job) as client, progress("rows") as advance:
        state, deadline, shown = saved_replay(client, job), 0.0, 0
        try:
            while not (state.done and state.token == token):
                if time.monotonic() > deadline:  # At first, and again if the worker that took the request has died.
                    if not client.hset(key, ASKED, token) and deadline:
                        raise DriftmillError(f"no worker of {job} takes the request; `driftmill status` may say why")
                    deadline = time.monotonic() + _PATIENCE_S
                time.sleep(0.1)
                before, state = state, saved_replay(client, job)
                if state != before:
                    advance(state.replayed - shown)
                    deadline, shown = time.monotonic() + _PATIENCE_S, state.replayed
        finally:
            client.hdel(key, ASKED)
    counts = {"replayed": state.replayed, "dead_again": state.dead_again, "lost_to_retention": state.lost}
    return counts | ({"deleted_since": state.deleted} if state.deleted else {})
