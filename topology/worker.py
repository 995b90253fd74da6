"""A worker process on Kafka and Redis, in either role."""

import asyncio
from typing import Any

from ..core.errors import DriftmillError
from ..formats.messages.registry import SchemaRegistry
from .backends.kafka import clients
from .backends.kafka.broker import KafkaBroker
from .backends.kafka.shards import ShardAgent
from .backends.redis import RedisStore
from .config import Config
from .monitoring.health import Health
from .monitoring.logs import log
from .runtime.app import faust_app, start, stop_on_signals, supervise, unless_stopped
from .runtime.runner import Runner, job_view

JOIN_WITHIN_S = 90.0  # A group waits up to a minute for its other members.


async def run_worker(config: Config) -> dict[str, Any]:
    """Own or stand by for each stateful job, and take a share of each stateless one, until a signal comes."""
    stop = stop_on_signals()
    async with faust_app("driftmill", config.web) as app:
        runners, registry = {}, SchemaRegistry(config.schema_registry) if config.schema_registry else None
        for name, job in config.jobs.items():
            health = Health(name)
            broker, store = KafkaBroker(config.kafka, job, health), RedisStore(config.redis, job, health)
            runners[name] = Runner(app, job, broker, store, health, registry)

        def view() -> dict[str, Any]:
            return {"jobs": {name: runner.view() for name, runner in runners.items()}}

        await start(app, config.web, view, runners)
        await supervise((runner.run(stop) for runner in runners.values()), stop)
        return view()


async def run_shard(config: Config) -> dict[str, Any]:
    """Serve the tasks of every job that has `shards`, until a signal comes."""
    jobs = {name: job for name, job in config.jobs.items() if job.shards}
    if not jobs:
        raise DriftmillError("no job in the config sets `shards`, so a shard worker has nothing to do")
    stop = stop_on_signals()
    options = clients.faust_options(config.kafka) | {
        "topic_allow_declare": False,
        "topic_disable_leader": True,
        "table_standby_replicas": 0,  # Gives round-robin assignment.
        "consumer_auto_offset_reset": "latest",  # An owner asks again for what it still needs.
        "stream_buffer_maxsize": 64,
    }
    async with faust_app(clients.shard_group(config.kafka, jobs), config.web, options) as app:
        healths = {name: Health(name) for name in jobs}
        brokers = {name: KafkaBroker(config.kafka, job, healths[name]) for name, job in jobs.items()}
        agents = {name: ShardAgent(app, config.kafka, job, healths[name]) for name, job in jobs.items()}

        def view() -> dict[str, Any]:
            views = {name: job_view(job, "shard", healths[name]) for name, job in jobs.items()}
            return {"jobs": {name: views[name] | {"tasks": agents[name].tasks_done} for name in jobs}}

        async def serve() -> None:
            for name, job in jobs.items():
                await brokers[name].prepare()
                await asyncio.to_thread(job.job_class.warm_up, job.settings)
            try:
                await asyncio.wait_for(start(app, config.web, view), JOIN_WITHIN_S)
            except TimeoutError:  # Faust neither raises for a refused join nor tries again.
                raise DriftmillError(
                    f"Kafka has not let this worker into the group {app.conf.id}; run `driftmill check`, and set "
                    '"session.timeout.ms" under [kafka.options] if the broker asks for over 6 s'
                ) from None
            log.info("%s: shard", ", ".join(jobs))
            while True:
                if app.crashed:
                    raise RuntimeError("Faust's consumer failed") from app.crash_reason
                for name, agent in agents.items():
                    await brokers[name].prepare()  # Also notices an outage.
                    healths[name].beat()
                    if agent.failure:
                        raise agent.failure
                await asyncio.sleep(5)

        await unless_stopped(serve(), stop)
        return view()
