"""`driftmill pin`: choose which model version is served."""

from typing import TYPE_CHECKING

import click

from ..core.errors import DriftmillError
from .common.config_option import config_argument, redis_of
from .common.summary import Summary, summarised

if TYPE_CHECKING:
    from ..topology.config import Config


@click.command("pin")
@config_argument
@click.argument("job")
@click.argument("version", required=False)
@summarised
def command(config: "Config", job: str, version: str | None) -> Summary:
    """Pin, roll back or list a learn JOB's models.

    VERSION is a number, `current`, `previous` (roll back one version), or `latest` (follow new models again).
    Without it, nothing changes.
    """
    from ..models.serving.registry import RedisModels

    if config.job(job).kind != "learn":
        raise DriftmillError(f"{job} is no learn job, so it has no models")
    with redis_of(config, job) as client:
        models = RedisModels(client, job)
        current = models.current_version()
        if version == "latest":
            models.pin(None)
        elif version:
            earlier = [kept for kept in models.versions() if current and kept < current]
            named = {"current": current, "previous": max(earlier, default=None)}
            number = int(version) if version.isdecimal() else named.get(version)
            if number is None:
                raise DriftmillError(f"job {job!r} has no {version} version; it keeps {models.versions()}")
            models.pin(number)
        return {"serving": models.current_version(), "pinned": models.pinned_version(), "versions": models.versions()}
