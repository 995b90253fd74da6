"""Questions to Kafka about topics, offsets and groups. Each names what it is about, so named rights are enough."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from typing import Any, Literal, TypeVar

from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from ....core.errors import DriftmillError
from ...config import KafkaConfig
from ..protocols import Offsets
from . import clients
from .logins import oidc_token

T = TypeVar("T")

_TIMEOUT_S = 4
_DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)
_NO_TOKEN = re.compile("OIDC|Failed to acquire")
_COORDINATOR_STARTS = (
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.NOT_COORDINATOR,
)
_BAD_CONFIG = (KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION, KafkaError.INVALID_REQUEST)
_PERMANENT = (*_BAD_CONFIG, KafkaError.INVALID_REPLICATION_FACTOR, KafkaError.TOPIC_EXCEPTION)


class KafkaAdmin:
    """Calls block. They raise ConnectionError for an outage, and DriftmillError for a refusal."""

    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._errors: deque[KafkaError] = deque(maxlen=20)
        self._consumers: dict[str, Any] = {}
        self.client: Any = clients.client(AdminClient, config, {"error_cb": self._errors.append})

    def _settle(self, replies: Mapping[Any, Future[Any]], what: str, *allowed: int) -> dict[Any, Any]:
        """Each reply's result, or its error if that is `allowed`."""
        self.client.poll(0)  # This also renews a token.
        wait(replies.values())
        results = {}
        for name, reply in replies.items():
            try:
                results[name] = reply.result()
            except KafkaException as failure:
                results[name] = error = failure.args[0]
                if error.code() not in allowed:
                    raise self._explain(error, what.format(name)) from failure
        self._errors.clear()
        return results

    def _explain(self, error: KafkaError, what: str) -> Exception:
        if error.code() in _DENIED:
            return DriftmillError(f"this login has no right to {what}; `driftmill check` lists those that are missing")
        if error.code() in _PERMANENT:
            return DriftmillError(f"cannot {what}: {error.str()}")
        if error.code() > 0:  # The broker's own answer.
            return ConnectionError(f"cannot {what}: {error.str()}")
        if self._config.token_url:
            oidc_token(self._config)  # librdkafka does not tell a provider that is away from one that refuses.
        self.client.poll(0)
        causes = list(self._errors)
        self._errors.clear()
        for cause in causes:
            refused = cause.code() == KafkaError._AUTHENTICATION and not _NO_TOKEN.search(cause.str())
            if refused or "certificate" in cause.str():
                return DriftmillError(f"cannot log in to Kafka: {cause.str()}")
        cause = causes[0] if causes else error
        return ConnectionError(f"no Kafka broker answers at {self._config.bootstrap_servers} ({cause.str()})")

    def describe(self, topics: Iterable[str]) -> dict[str, Any]:
        """librdkafka's description of each of the topics that exists."""
        replies = self.client.describe_topics(TopicCollection(list(topics)), request_timeout=_TIMEOUT_S)
        found = self._settle(replies, "use the topic {}", KafkaError.UNKNOWN_TOPIC_OR_PART)
        return {name: topic for name, topic in found.items() if not isinstance(topic, KafkaError)}

    def _existing(self, topics: Iterable[str]) -> dict[str, Any]:
        found = self.describe(topics := list(topics))
        if missing := [topic for topic in topics if topic not in found]:
            raise ConnectionError(f"there is no topic {missing[0]}")  # One just created takes a moment to appear.
        return found

    def partition_count(self, topic: str) -> int:
        return len(self._existing([topic])[topic].partitions)

    def create(self, topics: Mapping[str, Mapping[str, Any]], dry_run: bool = False) -> None:
        """Create the missing ones among `topics`, each given with its `num_partitions` and `configs`, if any.

        Managed clusters refuse many configs, so these are wishes: the last is given up until the broker agrees.
        """
        existing = self.describe(topics)
        wishes = {name: dict(topic.get("configs", {})) for name, topic in topics.items() if name not in existing}
        while wishes:
            new = [NewTopic(name, topics[name].get("num_partitions", -1), config=wishes[name]) for name in wishes]
            replies = self.client.create_topics(new, validate_only=dry_run, request_timeout=3 * _TIMEOUT_S)
            results = self._settle(replies, "create the topic {}", KafkaError.TOPIC_ALREADY_EXISTS, *_BAD_CONFIG)
            for name, error in results.items():
                if error is None or error.code() not in _BAD_CONFIG:
                    del wishes[name]
                elif wishes[name]:
                    wishes[name].popitem()
                else:
                    raise self._explain(error, f"create the topic {name}")

    def offsets(self, topics: Iterable[str], at: Literal["earliest", "latest"] | int) -> Offsets:
        """Every partition's offset at one of its ends, or at a time in milliseconds."""
        found = self._existing(topics)
        spec = OffsetSpec.for_timestamp(at) if isinstance(at, int) else getattr(OffsetSpec, at)()
        ends = self.offsets(found, "latest") if isinstance(at, int) else {}  # First, so that no message slips by.
        asked = {TopicPartition(name, part.id): spec for name, topic in found.items() for part in topic.partitions}
        offsets: Offsets = {name: {} for name in found}
        replies = self.client.list_offsets(asked, request_timeout=_TIMEOUT_S)
        for place, info in self._settle(replies, "read the offsets of {.topic}").items():
            topic, index = place.topic, place.partition
            offsets[topic][index] = info.offset if info.offset >= 0 else ends[topic].get(index, 0)
        return offsets

    def _as_consumer(self, job: str, call: Callable[[Any], T], *allowed: int) -> T | None:
        """librdkafka's admin calls for a group's offsets crash the process while its coordinator is starting."""
        if job not in self._consumers:
            self._consumers[job] = clients.consumer(self._config, job, {})
        try:
            self._consumers[job].poll(0)
            return call(self._consumers[job])
        except KafkaException as failure:
            if failure.args[0].code() in allowed:
                return None
            raise self._explain(failure.args[0], f"use the group {self._config.group(job)}") from failure

    def committed(self, job: str, partitions: Offsets) -> Offsets:
        """The offsets of the job's group, for those of the partitions that have one."""
        offsets: Offsets = {}
        for place in self._as_consumer(job, lambda it: it.committed(_places(partitions), timeout=_TIMEOUT_S)) or ():
            if place.offset >= 0:
                offsets.setdefault(place.topic, {})[place.partition] = place.offset
        return offsets

    def seed_group(self, job: str, offsets: Offsets) -> None:
        """Set where a job's new group starts. If it has members by now, the first of them has done so."""
        places = _places(offsets)
        self._as_consumer(job, lambda it: it.commit(offsets=places, asynchronous=False), KafkaError.UNKNOWN_MEMBER_ID)

    def delete_group(self, group: str) -> None:
        """Forget a consumer group's offsets."""
        replies = self.client.delete_consumer_groups([group], request_timeout=_TIMEOUT_S)
        allowed = KafkaError.GROUP_ID_NOT_FOUND, KafkaError.NON_EMPTY_GROUP
        error = self._settle(replies, "delete the group {}", *allowed)[group]
        if error is not None and error.code() == KafkaError.NON_EMPTY_GROUP:
            raise DriftmillError(f"Kafka keeps the offsets of {group}; stop the job's workers first")

    def topic_rights(self, topics: Iterable[str]) -> dict[str, set[str] | None]:
        """What this login may do with each topic, such as READ. None if there is no such topic."""
        asked = TopicCollection(list(topics))
        replies = self.client.describe_topics(asked, include_authorized_operations=True, request_timeout=_TIMEOUT_S)
        found = self._settle(replies, "use the topic {}", KafkaError.UNKNOWN_TOPIC_OR_PART, *_DENIED)
        return {name: _rights(topic) for name, topic in found.items()}

    def group_rights(self, groups: Iterable[str]) -> dict[str, set[str] | None]:
        """As `topic_rights`."""
        options = {"include_authorized_operations": True, "request_timeout": _TIMEOUT_S}
        replies = {group: self.client.describe_consumer_groups([group], **options)[group] for group in groups}
        found = self._settle(replies, "use the group {}", KafkaError.GROUP_ID_NOT_FOUND, *_DENIED, *_COORDINATOR_STARTS)
        return {name: _rights(group) for name, group in found.items()}


def _places(offsets: Offsets) -> list[TopicPartition]:
    return [TopicPartition(topic, *place) for topic in offsets for place in offsets[topic].items()]


def _rights(found: Any) -> set[str] | None:
    if isinstance(found, KafkaError):
        return set() if found.code() in _DENIED else None
    told = found.authorized_operations  # Not every broker tells.
    return {"READ", "WRITE"} if told is None else {operation.name for operation in told}
