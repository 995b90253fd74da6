"""A job's checkpoint in Redis: one hash, changed by one script that checks who is writing."""

import asyncio
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any, TypeVar

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from ...core.errors import DriftmillError
from ...models.serving.registry import RedisModels, job_key
from ..config import JobConfig, RedisConfig
from ..monitoring.health import Health
from ..runtime.context import Changes
from ..runtime.progress import RESET
from .protocols import SupersededError

T = TypeVar("T")

# Starting from the clock keeps epochs rising even if Redis has lost the last one.
_RAISE_EPOCH = """
local now = redis.call('TIME')
local last = tonumber(redis.call('HGET', KEYS[1], 'epoch')) or 0
local epoch = string.format('%.0f', math.max(last + 1, now[1] * 1000 + math.floor(now[2] / 1000)))
"""
_CLAIM = (
    _RAISE_EPOCH
    + """
redis.call('HSET', KEYS[1], 'epoch', epoch, 'sequence', 0)
return epoch
"""
)
_RESET = (
    _RAISE_EPOCH
    + """
redis.call('UNLINK', unpack(KEYS))
redis.call('HSET', KEYS[1], 'epoch', epoch, ARGV[1], 1)
"""
)
# ARGV: epoch, sequence, then for each key the numbers of fields to set and to delete, and those fields.
# Changes only make sense on top of the save before, which a restarted Redis may have lost. The same sequence
# number again is a retry whose reply was lost, and harmless.
_SAVE = """
local saved = redis.call('HMGET', KEYS[1], 'epoch', 'sequence')
if saved[1] ~= ARGV[1] then return 'another worker took over, or the job was reset' end
local step = ARGV[2] - saved[2]
if step ~= 0 and step ~= 1 then return 'Redis lost its latest writes' end
redis.call('HSET', KEYS[1], 'sequence', ARGV[2])
local at = 3
for _, key in ipairs(KEYS) do
    local sets, deletes = ARGV[at], ARGV[at + 1]
    at = at + 2
    for _ = 1, sets do redis.call('HSET', key, ARGV[at], ARGV[at + 1]); at = at + 2 end
    for _ = 1, deletes do redis.call('HDEL', key, ARGV[at]); at = at + 1 end
end
"""
OUTAGES = (
    redis.ConnectionError,
    redis.TimeoutError,
    redis.ReadOnlyError,
    redis.exceptions.OutOfMemoryError,
)


def connect(config: RedisConfig) -> redis.Redis:
    options: dict[str, Any] = {"ssl_ca_certs": config.ca_file} if config.ca_file else {}
    return redis.Redis.from_url(
        config.url,
        password=config.password,
        socket_connect_timeout=3,
        socket_timeout=60,
        retry=Retry(NoBackoff(), 0),
        **options,
    )


def reset(client: redis.Redis, job: str) -> None:
    """Delete all that a job saved and published, and fence off its owner."""
    keys = [job_key(job, "checkpoint"), *client.scan_iter(job_key(job, "*"), count=10_000)]
    client.eval(_RESET, len(keys), *keys, RESET)


class RedisStore:
    def __init__(self, config: RedisConfig, job: JobConfig, health: Health) -> None:
        self._config, self._client, self._job, self._health = config, config.client(job.name), job, health
        self._key = job_key(job.name, "checkpoint")
        self._epoch = self._sequence = 0
        self._wait_for_disk = False

    async def claim(self) -> tuple[int, dict[str, bytes]]:
        fields = await self.patiently(self._claim)
        if int(fields.get("epoch", 0)) != self._epoch:
            raise SupersededError("another worker took over")
        return self._epoch, fields

    def _claim(self) -> dict[str, bytes]:
        if self._job.job_class.binding:
            self._check_durable()
        self._epoch, self._sequence = int(self._write(_CLAIM, [self._key])), 0
        fields: Any = self._client.hgetall(self._key)
        return {name.decode(): value for name, value in fields.items()}

    async def save(self, checkpoint: Changes, published: Mapping[str, Changes]) -> None:
        self._sequence += 1
        arguments: list[Any] = [self._epoch, self._sequence]
        for changes in (checkpoint, *published.values()):
            sets = [item for item in changes.items() if item[1] is not None]
            deletes = [name for name, value in changes.items() if value is None]
            arguments += (len(sets), len(deletes), *chain.from_iterable(sets), *deletes)
        keys = [self._key, *(job_key(self._job.name, name) for name in published)]
        if refusal := await self.patiently(lambda: self._write(_SAVE, keys, *arguments)):
            raise SupersededError(refusal.decode())

    async def count(self, counts: Mapping[str, int]) -> bool:
        pipeline = self._client.pipeline()
        for name, count in counts.items():
            pipeline.hincrby(job_key(self._job.name, "counts"), name, count)
        try:
            await asyncio.to_thread(pipeline.execute)
        except redis.RedisError:
            return False  # Predictions go on while Redis is away.
        return True

    def client(self, job: str, timeout_s: float = 60) -> redis.Redis:
        return self._config.client(job, timeout_s)

    def models(self, job: str) -> RedisModels:
        return RedisModels(self.client(job), job)

    def _write(self, script: str, keys: list[str], *arguments: Any) -> Any:
        pipeline = self._client.pipeline(transaction=False)  # WAITAOF covers the writes of its own connection.
        pipeline.eval(script, len(keys), *keys, *arguments)
        if self._wait_for_disk:
            pipeline.execute_command("WAITAOF", 1, 0, 30_000)
        replies = pipeline.execute(raise_on_error=False)  # Raising would quote the command, users' data included.
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        if self._wait_for_disk and not replies[1][0]:
            raise redis.TimeoutError("the append-only file was not synced within 30 s")
        return replies[0]

    def _check_durable(self) -> None:
        info: Any = self._client.info()
        self._wait_for_disk = tuple(map(int, str(info["redis_version"]).split(".")[:2])) >= (7, 2)
        needs = {
            "maxmemory-policy noeviction": info["maxmemory_policy"] == "noeviction",
            "appendonly yes": info["aof_enabled"],
            "appendfsync always (or Redis 7.2)": self._wait_for_disk
            or self._client.config_get("appendfsync") == {"appendfsync": "always"},
        }
        if missing := [need for need, met in needs.items() if not met]:
            raise DriftmillError(f"what this job sends must survive a crash of Redis, so set {' and '.join(missing)}")

    async def patiently(self, call: Callable[[], T]) -> T:
        def checked() -> T:
            try:
                return call()
            except (redis.AuthenticationError, redis.exceptions.NoPermissionError) as error:
                raise DriftmillError(f"Redis refused the login: {error}") from error
            except redis.ResponseError as error:
                if str(error).startswith(("BUSY", "MISCONF", "NOREPLICAS")):
                    raise redis.ConnectionError(error) from error
                if isinstance(error, OUTAGES):
                    raise
                raise DriftmillError(f"Redis: {error}") from error

        return await self._health.wait_out("Redis", OUTAGES, checked)
