"""A job's checkpoint in Redis: one hash, changed by one script that checks who is writing."""

import asyncio
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar

import msgspec
import redis

from ...core.errors import DriftmillError
from ...models.serving.registry import RedisModels, job_key
from ..config import JobConfig, RedisConfig
from ..monitoring.health import Health
from ..monitoring.status import REPORT_LIFE_S, STOPPED, WORKERS
from ..runtime.context import Changes
from ..runtime.progress import RESET
from ..runtime.replay import ASKED, REPLAY
from .durability import Durability
from .protocols import StoreFullError, SupersededError

T = TypeVar("T")

# A Redis that is at its maxmemory refuses a script only if the script's first write could add to it. These scripts
# begin by deleting, so that a job can be claimed, can say what is wrong, and can drain.
#
# Starting from the clock keeps epochs rising even if Redis has lost the last one.
_RAISE_EPOCH = """
local now = redis.call('TIME')
local last = tonumber(redis.call('HGET', KEYS[1], 'epoch')) or 0
local epoch = string.format('%.0f', math.max(last + 1, now[1] * 1000 + math.floor(now[2] / 1000)))
"""
_CLAIM = (
    _RAISE_EPOCH
    + """
redis.call('HDEL', KEYS[1], 'sequence')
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
local function each(change)
    local at = 3
    for _, key in ipairs(KEYS) do
        local sets, deletes = ARGV[at], ARGV[at + 1]
        at = at + 2
        for _ = 1, sets do change(key, ARGV[at], ARGV[at + 1]); at = at + 2 end
        for _ = 1, deletes do change(key, ARGV[at]); at = at + 1 end
    end
end
local first = redis.pcall('HSET', KEYS[1], 'sequence', ARGV[2])
if type(first) == 'table' then
    if not string.find(first.err, 'OOM') then return first end
    local growth = 0
    each(function(key, name, value)
        local before = redis.call('HSTRLEN', key, name)
        growth = growth + (value and #name + #value or 0) - (before > 0 and #name + before or 0)
    end)
    if growth > 0 then return first end
    redis.call('HDEL', KEYS[1], 'sequence')
    redis.call('HSET', KEYS[1], 'sequence', ARGV[2])
end
each(function(key, name, value)
    if value then redis.call('HSET', key, name, value) else redis.call('HDEL', key, name) end
end)
"""
# ARGV: the field, its report, the time before which reports are stale, and the field that never is.
_REPORT = """
redis.call('HDEL', KEYS[1], ARGV[1])
local reports = redis.call('HGETALL', KEYS[1])
for at = 1, #reports, 2 do
    if reports[at] ~= ARGV[4] and tonumber(string.match(reports[at + 1], '[%d.]+')) < tonumber(ARGV[3]) then
        redis.call('HDEL', KEYS[1], reports[at])
    end
end
if ARGV[2] ~= '' then redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]) end
"""
_TAKE = """
local value = redis.call('HGET', KEYS[1], ARGV[1])
if value then redis.call('HDEL', KEYS[1], ARGV[1]) end
return value
"""
_OUTAGES = (redis.ConnectionError, redis.TimeoutError, redis.exceptions.OutOfMemoryError)
_ASIDE_TIMEOUT_S = 3  # For what no row waits for.


def reset(client: redis.Redis, job: str, keep: tuple[str, ...] = ()) -> None:
    """Delete all that a job saved and published, but for the hashes named in `keep`, and fence off its owner."""
    kept = {job_key(job, name).encode() for name in keep}
    keys = [job_key(job, "checkpoint"), *set(client.scan_iter(job_key(job, "*"), count=10_000)) - kept]
    client.eval(_RESET, len(keys), *keys, RESET)


def refusal(error: redis.RedisError) -> DriftmillError:
    login = isinstance(error, redis.AuthenticationError | redis.exceptions.NoPermissionError)
    return DriftmillError(f"Redis refused the login: {error}" if login else f"Redis: {error}")


class RedisStore:
    def __init__(self, config: RedisConfig, job: JobConfig, health: Health) -> None:
        self._config, self._job, self._health = config, job, health
        self._client, self._aside = config.client(job.name), config.client(job.name, _ASIDE_TIMEOUT_S)
        self._key = job_key(job.name, "checkpoint")
        self._epoch = self._sequence = 0
        self._durability = Durability(config, self._client) if job.job_class.binding else None
        self._worker = uuid.uuid4().hex

    async def claim(self) -> tuple[int, dict[str, bytes]]:
        fields = await self.patiently(self._claim)
        if int(fields.get("epoch", 0)) != self._epoch:
            raise SupersededError("another worker took over")
        return self._epoch, fields

    def _claim(self) -> dict[str, bytes]:
        if self._durability:
            self._durability.check()
        self._epoch, self._sequence = int(self._write(_CLAIM, [self._key])), 0
        fields: Any = self._client.hgetall(self._key)
        return {name.decode(): value for name, value in fields.items()}

    async def save(self, checkpoint: Changes, published: Mapping[str, Changes]) -> None:
        arguments: list[Any] = [self._epoch, self._sequence + 1]
        for changes in (checkpoint, *published.values()):
            sets = [item for item in changes.items() if item[1] is not None]
            deletes = [name for name, value in changes.items() if value is None]
            arguments += (len(sets), len(deletes), *chain.from_iterable(sets), *deletes)
        keys = [self._key, *(job_key(self._job.name, name) for name in published)]

        def write() -> Any:
            try:
                return self._write(_SAVE, keys, *arguments)
            except redis.exceptions.OutOfMemoryError as error:
                raise StoreFullError from error

        if objection := await self.patiently(write):
            raise SupersededError(objection.decode())
        self._sequence += 1

    async def publish(self, name: str, fields: Mapping[str, bytes]) -> None:
        items: list[Any] = list(chain.from_iterable(fields.items()))
        await self.patiently(lambda: self._client.hset(job_key(self._job.name, name), items=items))

    async def count(self, counts: Mapping[str, int]) -> bool:
        pipeline = self._aside.pipeline()
        for name, count in counts.items():
            pipeline.hincrby(job_key(self._job.name, "counts"), name, count)
        try:
            await asyncio.to_thread(pipeline.execute)
        except redis.RedisError:
            return False  # Predictions go on while Redis is away.
        return True

    async def report(self, report: Mapping[str, Any] | None, stopped: bool = False) -> None:
        now = time.time()
        text = msgspec.json.encode({"at": now, **report}) if report else b""  # The script reads the first number.
        await self._try(_REPORT, WORKERS, STOPPED if stopped else self._worker, text, now - REPORT_LIFE_S, STOPPED)

    async def replay_request(self) -> str | None:
        token = await self._try(_TAKE, REPLAY, ASKED)
        return token.decode() if token else None

    async def _try(self, script: str, name: str, *arguments: Any) -> Any:
        with suppress(redis.RedisError):
            return await asyncio.to_thread(self._aside.eval, script, 1, job_key(self._job.name, name), *arguments)

    def client(self, job: str, timeout_s: float = 60) -> redis.Redis:
        return self._config.client(job, timeout_s)

    def models(self, job: str) -> RedisModels:
        return RedisModels(self.client(job), job)

    def _write(self, script: str, keys: list[str], *arguments: Any) -> Any:
        waits = self._durability.waits() if self._durability else []
        pipeline = self._client.pipeline(transaction=False)  # A wait covers the writes of its own connection.
        pipeline.eval(script, len(keys), *keys, *arguments)
        for wait in waits:
            pipeline.execute_command(*wait.command)
        result, *replies = pipeline.execute(raise_on_error=False)  # Raising would quote users' data.
        for reply in (result, *replies):
            if isinstance(reply, Exception):
                raise reply
        for wait, reply in zip(waits, replies, strict=True):
            wait.confirm(reply)
        return result

    async def patiently(self, call: Callable[[], T]) -> T:
        def checked() -> T:
            try:
                return call()
            except (redis.AuthenticationError, redis.ResponseError) as error:
                if isinstance(error, redis.exceptions.OutOfMemoryError):
                    raise
                raise refusal(error) from error

        return await self._health.wait_out("Redis", _OUTAGES, checked)
