"""The one Kafka configuration, as each of the three client libraries wants it."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from ....core.errors import DriftmillError
from ...config import KafkaConfig

# librdkafka logs every failed reconnection; `Health` reports an outage once.
_quiet = logging.getLogger("driftmill.librdkafka")
_quiet.setLevel(logging.CRITICAL + 1)


def confluent_options(config: KafkaConfig, on_error: Callable[[KafkaError], None] | None = None) -> dict[str, Any]:
    options = {
        "bootstrap.servers": config.bootstrap_servers,
        "client.id": "driftmill",
        "security.protocol": config.protocol,
        "ssl.ca.location": config.ca_file,
        "ssl.certificate.location": config.cert_file,
        "ssl.key.location": config.key_file,
        "sasl.mechanism": config.sasl_mechanism if config.username else None,
        "sasl.username": config.username,
        "sasl.password": config.password,
        "reconnect.backoff.max.ms": 1000,
        "logger": _quiet,
        "error_cb": on_error,
    }
    return {name: value for name, value in options.items() if value is not None}


def group_name(name: str) -> str:
    return f"driftmill.{name}"


def consumer(config: KafkaConfig, name: str, options: Mapping[str, Any]) -> confluent_kafka.Consumer:
    shared = {
        "group.id": group_name(name),
        "enable.auto.commit": False,
        # A member that dies is replaced after this long. A newcomer takes no partition that it need not.
        "session.timeout.ms": 6000,
        "heartbeat.interval.ms": 500,
        "partition.assignment.strategy": "cooperative-sticky",
    }
    return confluent_kafka.Consumer(confluent_options(config) | shared | dict(options))


def faust_options(config: KafkaConfig) -> dict[str, Any]:
    from faust.auth import SASLCredentials, SSLCredentials

    options: dict[str, Any] = {
        "broker": [f"kafka://{server.strip()}" for server in config.bootstrap_servers.split(",")]
    }
    if config.username:
        options["broker_credentials"] = SASLCredentials(
            username=config.username,
            password=config.password,
            ssl_context=config.ssl_context(),
            mechanism=config.sasl_mechanism,
        )
    elif config.tls:
        options["broker_credentials"] = SSLCredentials(config.ssl_context())
    return options


@contextmanager
def admin(config: KafkaConfig) -> Iterator[Any]:
    from kafka import KafkaAdminClient

    client = KafkaAdminClient(
        bootstrap_servers=config.bootstrap_servers,
        bootstrap_timeout_ms=10_000,
        security_protocol=config.protocol,
        ssl_context=config.ssl_context(),
        sasl_mechanism=config.sasl_mechanism if config.username else None,
        sasl_plain_username=config.username,
        sasl_plain_password=config.password,
    )
    with closing(client):
        yield client


def partition_counts(config: KafkaConfig) -> dict[str, int]:
    """Every topic's number of partitions. Raises ConnectionError if no broker answers."""
    errors: list[KafkaError] = []
    client = confluent_kafka.Producer(confluent_options(config, errors.append))
    try:
        return {name: len(topic.partitions) for name, topic in client.list_topics(timeout=4).topics.items()}
    except KafkaException as failure:
        client.poll(0)
        for error in errors:
            if error.code() == KafkaError._AUTHENTICATION or "certificate verify failed" in error.str():
                raise DriftmillError(f"cannot log in to Kafka: {error.str()}") from failure
        cause = (errors[0] if errors else failure.args[0]).str()
        raise ConnectionError(f"no Kafka broker answers at {config.bootstrap_servers} ({cause})") from failure


def topic_ids(config: KafkaConfig, topics: Iterable[str]) -> dict[str, str]:
    """A topic that is deleted and created again has another id."""
    client = AdminClient(confluent_options(config))
    try:
        replies = client.describe_topics(confluent_kafka.TopicCollection(list(topics)), request_timeout=5)
        return {topic: str(reply.result().topic_id) for topic, reply in replies.items()}
    except KafkaException as error:
        raise ConnectionError(error.args[0].str()) from error


def has_messages(config: KafkaConfig, topics: Iterable[str]) -> bool:
    """Whether anything was ever written to one of the topics."""
    counts = partition_counts(config)
    places = [confluent_kafka.TopicPartition(topic, index) for topic in topics for index in range(counts.get(topic, 0))]
    with closing(consumer(config, "probe", {})) as client:
        try:
            return any(client.get_watermark_offsets(place, timeout=5)[1] for place in places)
        except KafkaException as error:
            raise ConnectionError(error.args[0].str()) from error


def create_topics(config: KafkaConfig, topics: Mapping[str, Mapping[str, Any]]) -> None:
    """Create the missing ones among `topics`, given with their kafka-python options."""
    existing = partition_counts(config)
    if not (missing := [topic for topic in topics if topic not in existing]):
        return
    from kafka import errors

    try:
        with admin(config) as client:
            reply = client.create_topics({topic: dict(topics[topic]) for topic in missing}, raise_errors=False)
    except errors.KafkaError as error:
        raise ConnectionError(f"cannot create topics: {error}") from error
    for result in reply["topics"]:
        error_class = errors.for_code(result["error_code"])
        if error_class not in (errors.NoError, errors.TopicAlreadyExistsError):
            failure = ConnectionError if issubclass(error_class, errors.RetriableError) else DriftmillError
            raise failure(f"cannot create the topic {result['name']}: {result['error_message']}")


def delete_group(config: KafkaConfig, name: str) -> None:
    """Forget a consumer group's offsets."""
    from kafka import errors

    group = group_name(name)
    try:
        with admin(config) as client:
            outcome = client.delete_groups([group])[group]
    except errors.KafkaError as error:
        raise DriftmillError(f"Kafka: {error}") from error
    if outcome not in ("OK", errors.GroupIdNotFoundError.__name__):
        raise DriftmillError(f"Kafka keeps the offsets of {group} ({outcome}); stop the job's workers first")
