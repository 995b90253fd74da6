"""A client for one job's keys, on a single Redis, behind Sentinel or in a Cluster.

All of a job's keys lie in one slot. So in every case the client is a plain one whose connections find the
slot's primary as they open, and close when it turns out to be the primary no more.
"""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.crc import key_slot
from redis.retry import Retry

from .errors import DriftmillError

Address = tuple[str, int]

_FORMS = (
    "url must look like redis://HOST:PORT/DB, redis+sentinel://HOST:PORT,HOST:PORT/SERVICE/DB or "
    "redis+cluster://HOST:PORT,HOST:PORT, with rediss for TLS"
)
_ASK_TIMEOUT_S = 2
# Before version 7, Redis wraps the refusal of a script's command in an error of its own.
_WRAPPED = re.compile(r"-(OOM|READONLY|MISCONF|NOREPLICAS) ")
_PASSING = ("BUSY", "MISCONF", "NOREPLICAS", "UNBLOCKED", "WAIT cannot be used", "WAITAOF cannot be used")
_ERRORS = redis.exceptions
_ELSEWHERE = (_ERRORS.ReadOnlyError, _ERRORS.AskError, _ERRORS.TryAgainError, _ERRORS.ClusterDownError)


def fails_over(url: str) -> bool:
    """Whether the URL names a deployment that promotes a replica by itself."""
    return "+" in urlsplit(url).scheme


def connect(
    url: str, job: str, *, password: str | None = None, ca_file: str | None = None, timeout_s: float = 60
) -> redis.Redis:
    """A client for the keys `driftmill:{job}:*`. It connects when first used, and again after a failover.

    Whatever passes by itself, such as a failover, raises `redis.ConnectionError` or `redis.TimeoutError`.
    """
    options: dict[str, Any] = {
        "password": password,
        "socket_connect_timeout": min(timeout_s, 3),
        "socket_timeout": timeout_s,
        "retry": Retry(NoBackoff(), 0),
        **({"ssl_ca_certs": ca_file} if ca_file else {}),
    }
    try:
        options, locate = (
            _deployment(urlsplit(url), job, options) if fails_over(url) else (options | parse_url(url), None)
        )
        base = options.pop("connection_class", redis.Connection)
        pool = redis.ConnectionPool(connection_class=_following(base, locate), **options)
        pool.make_connection()
    except (ValueError, TypeError):  # Its text may quote the URL, and so a password.
        raise DriftmillError(_FORMS) from None
    return redis.Redis.from_pool(pool)


def _deployment(url: SplitResult, job: str, options: dict[str, Any]) -> tuple[dict[str, Any], Callable[[], Address]]:
    scheme, _, kind = url.scheme.partition("+")
    login, at, hosts = url.netloc.rpartition("@")
    service, _, database = url.path.strip("/").partition("/")
    if (kind, bool(service)) not in (("sentinel", True), ("cluster", False)):
        raise ValueError(kind)
    options = options | parse_url(f"{scheme}://{login}{at}primary/{database}?{url.query}")
    sentinel_password = options.pop("sentinel_password", None)
    default_port = 26379 if service else 6379
    nodes = [
        (node.hostname or "", node.port or default_port) for node in (urlsplit(f"//{h}") for h in hosts.split(","))
    ]
    asking = options | {"db": 0, "socket_timeout": _ASK_TIMEOUT_S, "socket_connect_timeout": _ASK_TIMEOUT_S}
    if not service:
        return options, lambda: _ask_any(nodes, asking, lambda node: _slot_primary(node, job, nodes))
    asking |= {"username": None, "password": sentinel_password}
    return options, lambda: _ask_any(nodes, asking, lambda node: _service_primary(node, unquote(service)))


def _ask_any(nodes: list[Address], options: dict[str, Any], ask: Callable[[redis.Redis], Address]) -> Address:
    causes = []
    for host, port in nodes.copy():
        options = options | {"host": host, "port": port}
        try:
            with redis.Redis.from_pool(redis.ConnectionPool(**options)) as node:
                primary = ask(node)
        except redis.AuthenticationError:
            raise
        except redis.RedisError as error:
            causes.append(f"{host}:{port}: {error}")
        else:
            nodes.sort(key=(host, port).__ne__)  # Next time, ask it before those that did not answer.
            return primary
    raise redis.ConnectionError(f"no node names the primary ({'; '.join(causes)})")


def _service_primary(sentinel: redis.Redis, service: str) -> Address:
    found: Any = sentinel.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
    if not found:
        raise redis.ConnectionError(f"it watches no service {service!r}")
    return found[0].decode(), int(found[1])


def _slot_primary(node: redis.Redis, job: str, known: list[Address]) -> Address:
    ranges: Any = node.execute_command("CLUSTER", "SLOTS")
    asked = node.connection_pool.connection_kwargs["host"]
    for first, last, *holders in ranges:
        if first <= key_slot(job.encode()) <= last:
            addresses = [(host.decode() if host else asked, port) for host, port, *_ in holders]
            known += [address for address in addresses if address not in known]  # The URL's nodes may all die.
            return addresses[0]
    raise redis.ConnectionError("no node serves the job's slot")


def _following(base: Any, locate: Callable[[], Address] | None) -> Any:
    class PrimaryConnection(base):  # type: ignore[misc]
        def _connect(self) -> Any:
            if locate:
                self.host, self.port = locate()
            return super()._connect()

        def read_response(self, *arguments: Any, **options: Any) -> Any:
            try:
                return super().read_response(*arguments, **options)
            except redis.ResponseError as error:
                wrapped = _WRAPPED.search(str(error))
                if wrapped and wrapped[1] == "OOM":
                    raise _ERRORS.OutOfMemoryError(str(error)) from error
                if isinstance(error, _ERRORS.MovedError) and not locate:
                    raise redis.ResponseError("it is a Cluster, so the url must begin with redis+cluster://") from error
                if wrapped or isinstance(error, _ELSEWHERE) or str(error).startswith(_PASSING):
                    self.disconnect()  # The name, or the slot, may lead to another server by now.
                    raise redis.ConnectionError(f"{type(error).__name__}: {error}") from error
                raise

    return PrimaryConnection
