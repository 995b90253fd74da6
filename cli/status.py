"""`driftmill status`: what each job has saved."""

from typing import TYPE_CHECKING

import click

from .common.config_option import config_argument, redis_of
from .common.summary import Summary, summarised

if TYPE_CHECKING:
    from ..topology.config import Config


@click.command("status")
@config_argument
@summarised
def command(config: "Config") -> Summary:
    """Show what each job in CONFIG has saved."""
    from ..topology.monitoring.status import job_status

    jobs = {}
    for name, job in config.jobs.items():
        with redis_of(config, name) as client:
            jobs[name] = job_status(client, job)
    return {"jobs": jobs}
