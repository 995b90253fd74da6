"""The one Kafka configuration, as librdkafka and Faust each want it."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException

from ....core.errors import DriftmillError
from ...config import KafkaConfig
from .logins import msk_token, oidc_token

C = TypeVar("C")

# librdkafka logs every failed reconnection; `Health` reports an outage once.
_quiet = logging.getLogger("driftmill.librdkafka")
_quiet.setLevel(logging.CRITICAL + 1)
_SESSION_TIMEOUT_MS = 6000  # A member that dies is replaced after this long. Brokers allow no less by default.
_REFUSALS = (
    *(KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.INVALID_GROUP_ID),
    *(KafkaError.INVALID_SESSION_TIMEOUT, KafkaError.INCONSISTENT_GROUP_PROTOCOL, KafkaError.GROUP_MAX_SIZE_REACHED),
)


def _renewing(config: KafkaConfig) -> Callable[[str], tuple[str, float]]:
    last = msk_token(config)  # A client would wait ten seconds, and then not say why it has no token.

    def renew(_options: str) -> tuple[str, float]:
        nonlocal last
        with suppress(DriftmillError):  # While AWS is away, the old token must do. It is asked again soon.
            last = msk_token(config)
        return last[0], max(last[1], time.time() + 30)

    return renew


def _login(config: KafkaConfig) -> dict[str, Any]:
    if config.sasl_mechanism == "AWS_MSK_IAM":
        return {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": _renewing(config)}
    return {
        "sasl.mechanism": config.sasl_mechanism if config.logs_in else None,
        "sasl.username": config.username,
        "sasl.password": config.password,
        "sasl.oauthbearer.method": config.token_url and "oidc",
        "sasl.oauthbearer.token.endpoint.url": config.token_url,
        "sasl.oauthbearer.client.id": config.client_id,
        "sasl.oauthbearer.client.secret": config.client_secret,
        "sasl.oauthbearer.scope": config.scope,
    }


def client(kind: Callable[[dict[str, Any]], C], config: KafkaConfig, options: Mapping[str, Any]) -> C:
    """A librdkafka client. The user's `kafka.options` have the last word."""
    shared = {
        "bootstrap.servers": config.bootstrap_servers,
        "client.id": "driftmill",
        "security.protocol": config.protocol,
        "ssl.ca.location": config.ca_file,
        "ssl.certificate.location": config.cert_file,
        "ssl.key.location": config.key_file,
        "reconnect.backoff.max.ms": 1000,
        "logger": _quiet,
    }
    given = {name: value for name, value in (shared | _login(config)).items() if value is not None}
    try:
        return kind({**given, **options, **config.passed_through})
    except KafkaException as error:
        raise DriftmillError(f"kafka.options: {error.args[0].str()}") from None


def shard_group(config: KafkaConfig, jobs: Iterable[str]) -> str:
    """Shard workers that serve the same jobs form one group."""
    return config.group("shards." + hashlib.sha256(" ".join(sorted(jobs)).encode()).hexdigest()[:12])


def consumer(config: KafkaConfig, name: str, options: Mapping[str, Any]) -> confluent_kafka.Consumer:
    shared = {
        "group.id": config.group(name),
        "enable.auto.commit": False,
        "session.timeout.ms": _SESSION_TIMEOUT_MS,
        "heartbeat.interval.ms": 500,
        "partition.assignment.strategy": "cooperative-sticky",  # A newcomer takes no partition that it need not.
    }
    return client(confluent_kafka.Consumer, config, shared | dict(options))


def raise_refusal(error: KafkaError, group: str) -> None:
    """Raise for a consumer's error that no retry will mend, though librdkafka would retry for ever."""
    if error.fatal() or error.code() in _REFUSALS:
        advice = "`driftmill check` lists the rights that are missing" if "AUTHORIZATION" in error.name() else ""
        if error.code() == KafkaError.INVALID_SESSION_TIMEOUT:
            advice = 'set "session.timeout.ms" under [kafka.options] to a value that the broker allows'
        raise DriftmillError("; ".join(filter(None, (f"Kafka refuses the group {group}: {error.str()}", advice))))


def faust_options(config: KafkaConfig) -> dict[str, Any]:
    session_s = int(config.passed_through.get("session.timeout.ms", _SESSION_TIMEOUT_MS)) / 1000
    return {
        "broker": [f"kafka://{server.strip()}" for server in config.bootstrap_servers.split(",")],
        "broker_credentials": _faust_credentials(config),
        "broker_session_timeout": session_s,
        "broker_request_timeout": session_s + 90,  # It must be the longer.
        "broker_heartbeat_interval": 0.5,
    }


def _faust_credentials(config: KafkaConfig) -> Any:
    from aiokafka.abc import AbstractTokenProvider
    from faust.auth import OAuthCredentials, SASLCredentials, SSLCredentials

    class BearerTokens(AbstractTokenProvider):  # type: ignore[misc]
        async def token(self) -> str:
            return await asyncio.to_thread(lambda: oidc_token(config) if config.token_url else msk_token(config)[0])

        def extensions(self) -> dict[str, str]:
            pairs = config.passed_through.get("sasl.oauthbearer.extensions", "").split(",")
            return {name: value for name, _, value in (pair.partition("=") for pair in pairs) if name}

    context = config.ssl_context()
    if config.username:
        return SASLCredentials(
            username=config.username, password=config.password, ssl_context=context, mechanism=config.sasl_mechanism
        )
    if config.logs_in:
        return OAuthCredentials(oauth_cb=BearerTokens(), ssl_context=context)
    return SSLCredentials(context) if context else None
