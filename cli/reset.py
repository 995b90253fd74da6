"""`driftmill reset`: start a job afresh."""

from typing import TYPE_CHECKING

import click

from .common.config_option import config_argument, redis_of
from .common.summary import Summary, summarised

if TYPE_CHECKING:
    from ..topology.config import Config


@click.command("reset")
@config_argument
@click.argument("job")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@summarised
def command(config: "Config", job: str, yes: bool) -> Summary:
    """Delete what JOB has saved and published.

    It then starts again from its topics' earliest offsets.
    """
    from ..topology.backends import redis
    from ..topology.backends.kafka import clients

    kind = config.job(job).job_class
    if not yes:
        risk = " Outputs already sent may then be sent again, differently." if kind.binding else ""
        click.confirm(f"Delete all that {job} has saved?{risk}", abort=True, err=True)
    if not kind.stateful:
        clients.delete_group(config.kafka, job)
    with redis_of(config) as client:
        redis.reset(client, job)
    return {"reset": job}
