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
@click.option("--keep-models", is_flag=True, help="Go on serving the published models while the job learns anew.")
@summarised
def command(config: "Config", job: str, yes: bool, keep_models: bool) -> Summary:
    """Delete what JOB has saved and published.

    It then starts again from its topics' earliest offsets, or as `start` says.
    """
    from ..topology.backends import redis
    from ..topology.backends.kafka.admin import KafkaAdmin

    kind = config.job(job).job_class
    if not yes:
        risk = " Outputs already sent may then be sent again, differently." if kind.binding else ""
        click.confirm(
            f"Delete all that {job} has saved{', but for its models' * keep_models}?{risk}", abort=True, err=True
        )
    if not kind.stateful:
        KafkaAdmin(config.kafka).delete_group(config.kafka.group(job))
    with redis_of(config, job) as client:
        redis.reset(client, job, keep=("models",) if keep_models else ())
    return {"reset": job}
