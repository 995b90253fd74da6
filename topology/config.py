"""The worker's TOML file. `${NAME}` in any text stands for that environment variable."""

import os
import re
import ssl
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from redis import Redis

from ..core.errors import DriftmillError
from ..core.redis import connect
from ..core.tls import client_context
from ..formats.messages.registry import RegistryConfig
from .jobs import KINDS, job_class
from .runtime.job import JOB_PATTERN, Job, JobSettings

T = TypeVar("T")

_INPUT_SETTINGS = ("record", "start", "start_from")  # They say how rows are found, not what is made of them.
_TOKEN_KEYS = {"OAUTHBEARER": ("token_url", "client_id", "client_secret"), "AWS_MSK_IAM": ("aws_region",)}
_FIXED_OPTIONS = {
    *("group.id", "enable.auto.commit", "auto.offset.reset", "enable.partition.eof", "partition.assignment.strategy"),
    *("enable.idempotence", "acks", "request.required.acks", "transactional.id"),
}


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class KafkaConfig(Section, frozen=True):
    bootstrap_servers: str = "127.0.0.1:9092"
    tls: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = "PLAIN"
    username: str | None = None
    password: str | None = None
    token_url: Annotated[str, msgspec.Meta(pattern=r"^https?://")] | None = None
    client_id: str | None = None
    client_secret: str | None = None
    scope: str | None = None
    aws_region: str | None = None
    group_prefix: str = "driftmill."
    options: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together")
        for mechanism, keys in _TOKEN_KEYS.items():
            if any((getattr(self, key) is None) == (self.sasl_mechanism == mechanism) for key in keys):
                raise ValueError(f'sasl_mechanism = "{mechanism}" and {", ".join(keys)} go together')
        if self.username and self.sasl_mechanism in _TOKEN_KEYS:
            raise ValueError(f"{self.sasl_mechanism} takes no username")
        if fixed := sorted(_FIXED_OPTIONS.intersection(self.passed_through)):
            raise ValueError(f"options: the delivery guarantees rest on {fixed[0]}, so it cannot be set")
        if (self.ca_file or self.cert_file or self.key_file) and not self.tls:
            raise ValueError("certificate files need tls = true")
        self.ssl_context()

    def ssl_context(self) -> ssl.SSLContext | None:
        return client_context(self.ca_file, self.cert_file, self.key_file) if self.tls else None

    def group(self, name: str) -> str:
        return self.group_prefix + name

    @property
    def passed_through(self) -> dict[str, str]:
        return dict(_dotted(self.options, ""))

    @property
    def logs_in(self) -> bool:
        return bool(self.username) or self.sasl_mechanism in _TOKEN_KEYS

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.logs_in else "") + ("SSL" if self.tls else "PLAINTEXT")


def _dotted(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    """TOML reads `linger.ms = 5`, without quotes, as a table within a table."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield prefix + name, str(value).lower() if isinstance(value, bool) else str(value)


class RedisConfig(Section, frozen=True):
    url: str = "redis://127.0.0.1:6379/0"
    password: str | None = None
    ca_file: str | None = None
    replicas: Annotated[int, msgspec.Meta(ge=0)] | None = None
    assume_durable: bool = False

    def __post_init__(self) -> None:
        if self.ca_file and not self.url.startswith("rediss"):
            raise ValueError("ca_file needs a rediss:// url")
        self.client("")

    def client(self, job: str, timeout_s: float = 60) -> Redis:
        return connect(self.url, job, password=self.password, ca_file=self.ca_file, timeout_s=timeout_s)


class WebConfig(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 6066
    allowed_hosts: tuple[str, ...] = ()
    token: Annotated[str, msgspec.Meta(min_length=1)] | None = None


class _File(Section, frozen=True):
    jobs: dict[str, dict[str, Any]]
    kafka: KafkaConfig = KafkaConfig()
    redis: RedisConfig = RedisConfig()
    web: WebConfig = WebConfig()
    schema_registry: RegistryConfig | None = None


@dataclass(frozen=True)
class JobConfig:
    name: str
    kind: str
    settings: JobSettings

    @property
    def job_class(self) -> type[Job[Any]]:
        return job_class(self.kind)

    @property
    def inputs(self) -> dict[str, str]:
        return self.job_class.inputs(self.settings)

    @property
    def off_clock(self) -> set[str]:
        """The topics that are not merged by record time."""
        return {topic for role, topic in self.inputs.items() if role in self.job_class.off_clock}

    @property
    def shards(self) -> int:
        return getattr(self.settings, "shards", 0)

    def identity(self) -> dict[str, Any]:
        """Every setting as a plain value, by `key` or `table.key`."""
        return {"kind": self.kind} | {name: _plain(value) for name, value, _ in _settings(self.settings, "")}

    def defaults(self) -> dict[str, Any]:
        """As `identity`, for the settings that have a default."""
        settings = _settings(self.settings, "")
        return {name: _plain(default) for name, _, default in settings if default is not msgspec.NODEFAULT}

    def may_change(self, name: str) -> bool:
        """Whether the saved state holds whatever this setting is."""
        tunable = (*_INPUT_SETTINGS, *self.job_class.tunable)
        return (
            name in tunable
            or name.endswith(".record")
            or name.startswith(tuple(table for table in tunable if table.endswith(".")))
        )


def _settings(table: msgspec.Struct, prefix: str) -> Iterator[tuple[str, Any, Any]]:
    """Each setting's name, value and default."""
    for field in msgspec.structs.fields(table):
        value, make = getattr(table, field.name), field.default_factory
        yield prefix + field.name, value, field.default if make is msgspec.NODEFAULT else make()
        if isinstance(value, msgspec.Struct):
            yield from _settings(value, f"{prefix}{field.name}.")


def _plain(value: Any) -> Any:
    return "a table" if isinstance(value, msgspec.Struct) else msgspec.json.decode(msgspec.json.encode(value))


@dataclass(frozen=True)
class Config:
    kafka: KafkaConfig
    redis: RedisConfig
    web: WebConfig
    jobs: dict[str, JobConfig]
    schema_registry: RegistryConfig | None = None

    def job(self, name: str) -> JobConfig:
        if name not in self.jobs:
            raise DriftmillError(f"no job {name!r} in the config; its jobs are {', '.join(self.jobs)}")
        return self.jobs[name]


def load_config(path: str | Path) -> Config:
    try:
        return parse_config(_expand(tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))))
    except ValueError as error:
        raise DriftmillError(f"{path}: {error}") from error


def parse_config(tables: dict[str, Any]) -> Config:
    file = _convert(tables, _File, "")
    if not file.jobs:
        raise DriftmillError("there is no [jobs.NAME] table")
    jobs = {}
    for name, table in file.jobs.items():
        if not re.fullmatch(JOB_PATTERN, name):
            raise DriftmillError(f"the job name {name!r} must be letters, digits, _ and -, since it names topics")
        kind = table.get("kind")
        if kind not in KINDS:
            raise DriftmillError(f"jobs.{name}: kind must be one of {', '.join(KINDS)}")
        settings = {key: value for key, value in table.items() if key != "kind"}
        job = jobs[name] = JobConfig(name, kind, _convert(settings, job_class(kind).Settings, f"jobs.{name}"))
        if job.settings.start_from and not job.job_class.stateful:
            raise DriftmillError(f"jobs.{name}: start_from is for jobs that keep state")
        try:
            _ = job.settings.start_ms
        except ValueError:
            raise DriftmillError(f'jobs.{name}: start must be "earliest", "latest" or an ISO 8601 time') from None
        if len(set(job.inputs.values())) < len(job.inputs):
            raise DriftmillError(f"jobs.{name}: each of its inputs needs a topic of its own")
    return Config(file.kafka, file.redis, file.web, jobs, file.schema_registry)


def _convert(table: dict[str, Any], struct: type[T], place: str) -> T:
    try:
        # Lax, so that a number can come from an environment variable.
        return msgspec.convert(table, struct, strict=False)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        place = (place + path.rstrip("`")).lstrip(".")
        cause = cause.replace("Object contains unknown field", "unknown key")
        cause = cause.replace("Object missing required field", "missing key")
        raise DriftmillError(f"{place}: {cause}" if place else cause) from error


def _expand(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_expand, value))
    if isinstance(value, date):  # TOML's own dates and times.
        return value.isoformat()
    return re.sub(r"\$\{(\w+)\}", _variable, value) if isinstance(value, str) else value


def _variable(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise DriftmillError(f"the environment variable {match[1]} is not set")
    return os.environ[match[1]]
