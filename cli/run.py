"""`driftmill run`: a worker."""

import click

from .common.config_option import CONFIG_FILE
from .common.summary import Summary, summarised


@click.command("run")
@click.argument("path", metavar="CONFIG", type=CONFIG_FILE)
@click.option("--role", type=click.Choice(["worker", "shard"]), default="worker", help="A shard does owners' tasks.")
@click.option("--job", "only", multiple=True, metavar="NAME", help="Run only this job of the config. Repeatable.")
@click.option("--json-logs", is_flag=True, help="Log one JSON object a line.")
@summarised
def command(path: str, role: str, only: tuple[str, ...], json_logs: bool) -> Summary:
    """Run the jobs in CONFIG until stopped.

    Start more workers for capacity or as standbys.
    """
    import asyncio
    import dataclasses
    import os

    # A batch is too small to gain from polars' threads, and waking them costs more than the work.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")

    from ..topology.config import load_config
    from ..topology.monitoring.logs import configure_logging
    from ..topology.worker import run_shard, run_worker

    configure_logging(json_logs)
    config = load_config(path)
    if only:
        config = dataclasses.replace(config, jobs={name: config.job(name) for name in only})
    jobs = asyncio.run(run_shard(config) if role == "shard" else run_worker(config))["jobs"]
    return {"jobs": {name: {key: job[key] for key in ("role", "rows", "dead_letters")} for name, job in jobs.items()}}
