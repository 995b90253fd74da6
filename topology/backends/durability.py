"""What a job with binding outputs asks of Redis: that a save outlives a crash and a failover."""

import time
from typing import Any, NamedTuple

import redis

from ...core.errors import DriftmillError
from ...core.redis import fails_over
from ..config import RedisConfig

_DISK_WAIT_MS, _REPLICA_WAIT_MS = 30_000, 3000
_LOOK_EVERY_S = 5


class Wait(NamedTuple):
    """A command that follows a write, the least that it must answer, and what to say if it does not."""

    command: tuple[Any, ...]
    least: int
    complaint: str

    def confirm(self, reply: Any) -> None:
        if (reply if isinstance(reply, int) else reply[0]) < self.least:
            raise redis.TimeoutError(self.complaint)


class Durability:
    def __init__(self, config: RedisConfig, client: redis.Redis) -> None:
        self._config, self._client = config, client
        self._can_wait_for_disk = False
        self._replicated = fails_over(config.url)
        self._look_due = 0.0

    def check(self) -> None:
        """Refuse a Redis that may lose what it has confirmed."""
        if self._config.assume_durable:
            return
        info: Any = self._client.info()
        self._can_wait_for_disk = tuple(map(int, str(info["redis_version"]).split(".")[:2])) >= (7, 2)
        needs = {
            "maxmemory-policy noeviction": info.get("maxmemory_policy") == "noeviction",
            "appendonly yes": info.get("aof_enabled"),
        }
        try:
            found: Any = self._client.config_get("*appendfsync*")
        except redis.ResponseError:
            # WAITAOF answers only once the file is synced, whatever the settings are.
            needs["CONFIG GET allowed, so that appendfsync can be checked"] = self._can_wait_for_disk
        else:
            safe = ("always", "everysec") if self._can_wait_for_disk else ("always",)
            needs["appendfsync always (or everysec, from Redis 7.2)"] = found.get("appendfsync") in safe
            needs["no-appendfsync-on-rewrite no"] = found.get("no-appendfsync-on-rewrite") != "yes"
        if missing := [need for need, met in needs.items() if not met]:
            raise DriftmillError(
                f"what this job sends must survive a crash of Redis, so set {' and '.join(missing)}. "
                "If its provider makes every write durable, set redis.assume_durable = true"
            )

    def replicas(self) -> int:
        """How many replicas must have a save. One, wherever a replica may be promoted."""
        if self._config.replicas is not None or self._config.assume_durable:
            return self._config.replicas or 0
        if not self._replicated and time.monotonic() > self._look_due:
            self._look_due = time.monotonic() + _LOOK_EVERY_S
            info: Any = self._client.info("replication")
            self._replicated = bool(info.get("connected_slaves"))  # For good: one that is away may be promoted yet.
        return int(self._replicated)

    def waits(self) -> list[Wait]:
        waits = []
        if self._can_wait_for_disk:
            late = f"the append-only file was not synced within {_DISK_WAIT_MS // 1000} s"
            waits.append(Wait(("WAITAOF", 1, 0, _DISK_WAIT_MS), 1, late))
        if count := self.replicas():
            waits.append(Wait(("WAIT", count, _REPLICA_WAIT_MS), count, too_few_replicas(count)))
        return waits


def too_few_replicas(count: int) -> str:
    return (
        f"what this job sends must first be on {count} replica{'s' * (count > 1)}, or a failover could contradict it. "
        "Bring one up, or accept that by redis.replicas = 0"
    )
