"""Tries what a worker would do with a config, side by side, and changes nothing."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import redis

from ...core.errors import DriftmillError
from ...formats.messages.registry import SchemaRegistry
from ...models.serving.registry import RedisModels, job_key
from ..backends.durability import Durability, too_few_replicas
from ..backends.files import file_stamp
from ..backends.kafka import clients
from ..backends.kafka.admin import KafkaAdmin
from ..backends.kafka.broker import job_topics, output_topics
from ..backends.redis import refusal
from ..config import Config, JobConfig
from ..runtime.progress import OUTBOX, PROGRESS, open_checkpoint

Rights = dict[str, set[str]]

_REDIS_TIMEOUT_S = 3
_TRY_WRITING = "redis.call('TIME'); redis.call('HDEL', KEYS[1], 'no such field')"


def check_all(config: Config) -> dict[str, list[str]]:
    """One line for each fault, by the part of the config."""
    checks: dict[str, Callable[[], Iterator[str]]] = {"kafka": lambda: _kafka(config), "redis": lambda: _redis(config)}
    if config.schema_registry:
        checks["schema_registry"] = lambda: _registry(config)
    checks |= {f"jobs.{name}": functools.partial(_job, config, job) for name, job in config.jobs.items()}
    with ThreadPoolExecutor(len(checks)) as pool:
        faults = dict(zip(checks, pool.map(_lines, checks.values()), strict=True))
    # A job cannot be checked without Redis, whose fault has a line of its own.
    return {part: lines for part, lines in faults.items() if part == "redis" or not set(lines) & set(faults["redis"])}


def _lines(check: Callable[[], Iterator[str]]) -> list[str]:
    lines: list[str] = []
    try:
        lines.extend(check())
    except (DriftmillError, ConnectionError) as error:
        lines.append(str(error))
    except redis.RedisError as error:
        lines.append(str(refusal(error)).removeprefix("Redis: "))
    return [" ".join(line.split()) for line in dict.fromkeys(lines)]


def needed_rights(config: Config) -> tuple[Rights, Rights]:
    """What the workers must be allowed to do with each topic, and with each group."""
    topics: Rights = {}
    groups = []
    for job in config.jobs.values():
        own = {topic: {"WRITE"} for topic in output_topics(job)}
        own |= {f"{job.name}.{name}": {"READ", "WRITE"} for name in ("tasks", "replies")}
        for topic in job_topics(job):
            topics.setdefault(topic, set()).update(own.get(topic, {"READ"}))
        groups += [job.name, f"{job.name}.owner"] if job.job_class.stateful else [job.name]
    names = list(map(config.kafka.group, groups))
    if sharded := [name for name, job in config.jobs.items() if job.shards]:
        names.append(clients.shard_group(config.kafka, sharded))
    return topics, {name: {"READ"} for name in names}


def _kafka(config: Config) -> Iterator[str]:
    admin = KafkaAdmin(config.kafka)
    topics, groups = needed_rights(config)
    granted = admin.topic_rights(topics)
    for kind, needed, found in (("topic", topics, granted), ("group", groups, admin.group_rights(groups))):
        for name, rights in found.items():
            if rights is not None and (missing := needed[name] - rights):
                yield f"this login needs an ACL for {' and '.join(sorted(missing))} on the {kind} {name}"
    options = {topic: spec for job in config.jobs.values() for topic, spec in job_topics(job).items()}
    for topic in (topic for topic, rights in granted.items() if rights is None):
        try:
            admin.create({topic: options[topic]}, dry_run=True)
        except DriftmillError as error:
            yield f"there is no topic {topic}, and {str(error).partition(';')[0]}"


def _redis(config: Config) -> Iterator[str]:
    for name, job in config.jobs.items():
        with config.redis.client(name, _REDIS_TIMEOUT_S) as client:
            client.eval(_TRY_WRITING, 1, job_key(name, "checkpoint"))
            if job.job_class.binding:
                yield from _durability(config, name, client)
            elif job.job_class.stateful:
                with suppress(redis.ResponseError):  # These jobs need no right to INFO.
                    memory: Any = client.info("memory")
                    if memory.get("maxmemory") and (policy := memory["maxmemory_policy"]).startswith("allkeys"):
                        yield f"maxmemory-policy {policy} lets Redis delete checkpoints and models; set noeviction"


def _durability(config: Config, job: str, client: redis.Redis) -> Iterator[str]:
    durability = Durability(config.redis, client)
    try:
        durability.check()
    except DriftmillError as error:
        yield f"job {job}: {error}"
    if needed := durability.replicas():
        replication: Any = client.info("replication")
        if replication["connected_slaves"] < needed:
            yield f"job {job}: {too_few_replicas(needed)}"


def _registry(config: Config) -> Iterator[str]:
    if config.schema_registry:
        SchemaRegistry(config.schema_registry).check()
    yield from ()


def _job(config: Config, job: JobConfig) -> Iterator[str]:
    with config.redis.client(job.name, _REDIS_TIMEOUT_S) as client:
        values: Any = client.hmget(job_key(job.name, "checkpoint"), [PROGRESS, OUTBOX])
        fields = {name: value for name, value in zip((PROGRESS, OUTBOX), values, strict=True) if value is not None}
        open_checkpoint(fields, job, {})
        if job.settings.start_from and not fields:
            file_stamp(job.settings.start_from)
        model = getattr(job.settings, "model", None)
        if isinstance(model, str) and model not in config.jobs:
            with config.redis.client(model, _REDIS_TIMEOUT_S) as models:
                if RedisModels(models, model).current_version() is None:
                    yield f"model names {model!r}, which is no job of this config and has published no model"
