"""A client of Confluent's Schema Registry that only reads."""

import ssl
from base64 import b64encode
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import msgspec

from ...core.errors import DriftmillError
from ...core.tls import client_context

TIMEOUT_S = 5.0
CACHED_SCHEMAS = 1000
_MAX_ANSWER_BYTES = 16 << 20
_NOT_THERE = (40401, 40402, 40403)  # The registry's own codes for a subject, version or id. A proxy's 404 has none.


class RegistryOutageError(ConnectionError):
    """The registry gave no answer about a schema. The messages are not at fault, so they must wait."""


class RegistryConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`[schema_registry]`. `url` may list several servers, with commas between."""

    url: str
    username: str | None = None
    password: str | None = None
    token: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    def __post_init__(self) -> None:
        if not all(map(_is_plain_url, self.urls)):  # The message must not quote it, in case it holds a password.
            raise ValueError("url must look like https://HOST:PORT; a login goes in username and password")
        if (self.username is None) != (self.password is None) or (self.username and self.token):
            raise ValueError("give username and password together, or else a token")
        if self.token and not (self.token.isascii() and self.token.strip().isprintable()):
            raise ValueError("the token has characters that HTTP cannot carry")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if (self.ca_file or self.cert_file) and not all(url.startswith("https://") for url in self.urls):
            raise ValueError("certificate files need an https:// url")
        self.ssl_context()

    def __repr__(self) -> str:
        return f"RegistryConfig(url={self.url!r})"

    @property
    def urls(self) -> list[str]:
        return [url.strip().rstrip("/") for url in self.url.split(",")]

    def ssl_context(self) -> ssl.SSLContext:
        return client_context(self.ca_file, self.cert_file, self.key_file)

    def authorization(self) -> str | None:
        if self.username is not None:
            return "Basic " + b64encode(f"{self.username}:{self.password}".encode()).decode()
        return f"Bearer {self.token.strip()}" if self.token else None


def _is_plain_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and "@" not in url
    except ValueError:
        return False


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[_Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int


class WriterSchema(NamedTuple):
    """A schema's kind and text, and the texts that it refers to by name, each after those that it needs."""

    kind: str
    text: str
    references: dict[str, str]


class SchemaRegistry:
    """Threads may share it. A schema never changes, so each is fetched once."""

    def __init__(self, config: RegistryConfig) -> None:
        self._urls, self._authorization, self._tls = config.urls, config.authorization(), config.ssl_context()
        self.schema = lru_cache(CACHED_SCHEMAS)(self._fetch)

    def check(self) -> None:
        """Raise `RegistryOutageError` unless a registry answers, and takes the login."""
        self._get("schemas/types", list[str])

    def _fetch(self, schema_id: int) -> WriterSchema:
        answer: _Answer = self._get(f"schemas/ids/{schema_id}", _Answer)
        kind, query = answer.schema_type, ""
        if kind == "PROTOBUF":  # As a compiled descriptor, which spares a parser of .proto files.
            query = "format=serialized"
            answer = self._get(f"schemas/ids/{schema_id}?{query}", _Answer)
        references: dict[str, str] = {}
        seen: set[str] = set()

        def add_references(of: _Answer) -> None:
            for reference in of.references or ():
                if reference.name not in seen:
                    seen.add(reference.name)
                    path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
                    add_references(found := self._get(f"{path}?deleted=true&{query}".rstrip("&"), _Answer))
                    references[reference.name] = found.schema

        if kind != "JSON":  # JSON is read without its schema.
            add_references(answer)
        return WriterSchema(kind, answer.schema, references)

    def _get(self, path: str, answer_type: Any) -> Any:
        problems = []
        for url in self._urls:
            try:
                return self._ask(f"{url}/{path}", answer_type)
            except RegistryOutageError as error:
                problems.append(f"the schema registry at {url} {error}")
        raise RegistryOutageError("; ".join(problems))

    def _ask(self, url: str, answer_type: Any) -> Any:
        from http.client import HTTPException  # Slow to import, and files have no use for these.
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        request = Request(url, headers={"Accept": "application/vnd.schemaregistry.v1+json, application/json"})
        if self._authorization:
            request.add_unredirected_header("Authorization", self._authorization)  # For this server alone.
        try:
            try:
                with urlopen(request, timeout=TIMEOUT_S, context=self._tls) as response:
                    return msgspec.json.decode(response.read(_MAX_ANSWER_BYTES), type=answer_type)
            except HTTPError as error:
                with error:
                    status, body = error.code, error.read(_MAX_ANSWER_BYTES)
            if status == 404 and msgspec.json.decode(body, type=_Refusal).error_code in _NOT_THERE:
                raise DriftmillError("is not in the schema registry, or a schema that it refers to is not")
        except msgspec.DecodeError:
            raise RegistryOutageError("does not answer as a registry does; check the url") from None
        except (OSError, HTTPException) as error:
            raise RegistryOutageError(f"cannot be reached ({getattr(error, 'reason', None) or error})") from None
        problem = "refuses the login" if status in (401, 403) else "cannot answer"
        raise RegistryOutageError(f"{problem} (HTTP {status})")
