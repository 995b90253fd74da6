"""Where published models are kept: in Redis or in a folder. Both keep recent versions."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ...core.errors import DriftmillError
from ...core.files import atomic_file

if TYPE_CHECKING:
    from .model import Model

KEPT_VERSIONS = 10
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_THINNING = ((10 * _MINUTE, _MINUTE), (2 * _HOUR, 15 * _MINUTE), (_DAY, 3 * _HOUR), (30 * _DAY, _DAY))  # age, period
_SUFFIX = ".model"


def job_key(job: str, name: str) -> str:
    """One of a job's Redis hashes. The braces put all of them in one slot of a cluster, as a script needs."""
    return f"driftmill:{{{job}}}:{name}"


def _expired(published_s: Mapping[int, float], pinned: int | None) -> list[int]:
    """All but the last ten, the pinned one, and the last of each period that `_THINNING` names."""
    versions = sorted(published_s)
    now_s, last_of = published_s[versions[-1]], {}
    for version in versions:
        for age_s, period_s in _THINNING:
            if now_s - published_s[version] <= age_s:
                last_of[period_s, published_s[version] // period_s] = version
    return sorted(set(versions[:-KEPT_VERSIONS]) - {pinned, *last_of.values()})


def publication(
    version: int, model: bytes, figures: Mapping[str, Any], existing: Mapping[int, float], pinned: int | None
) -> dict[str, bytes | None]:
    """The changes to the hash's fields that publish a model; None deletes a field. Apply them atomically.

    `existing` says when each kept version was published, as `figures["time"]` does for this one.
    """
    expired = _expired(dict(existing) | {version: figures.get("time", 0)}, pinned)
    return {
        **{f"{kind}:{old}": None for old in expired for kind in ("model", "figures")},
        f"model:{version}": model,
        f"figures:{version}": json.dumps(figures).encode(),
        "latest": str(version).encode(),
    }


def _parse(data: bytes, what: str) -> "Model":
    from .model import Model  # Commands that only list or pin versions need not wait for numba.

    return Model.from_bytes(data, what)


def read_model(path: str | Path) -> "Model":
    """The model in a file, or the newest in a folder."""
    return FolderModels(path).load() if Path(path).is_dir() else _parse(Path(path).read_bytes(), f"the model {path}")


def write_model(model: "Model", path: str | Path) -> None:
    """Replace a file atomically, or add a version to a folder."""
    if Path(path).is_dir():
        FolderModels(path).publish(model)
    else:
        with atomic_file(path) as file:
            file.write(model.to_bytes())


class FolderModels:
    """The files `1.model`, `2.model`, ... of a folder."""

    def __init__(self, folder: str | Path) -> None:
        self._folder = Path(folder)

    def versions(self) -> list[int]:
        return sorted(int(path.stem) for path in self._folder.glob(f"*{_SUFFIX}") if path.stem.isdecimal())

    def load(self, version: int | None = None) -> "Model":
        """A version, by default the newest."""
        version = version or max(self.versions(), default=None)
        if version is None:
            raise DriftmillError(f"the folder {self._folder} holds no model")
        return read_model(self._path(version))

    def publish(self, model: "Model") -> int:
        """Add a version and return its number."""
        self._folder.mkdir(parents=True, exist_ok=True)
        version = max(self.versions(), default=0) + 1
        write_model(model, self._path(version))
        for old in self.versions()[:-KEPT_VERSIONS]:
            self._path(old).unlink(missing_ok=True)
        return version

    def _path(self, version: int) -> Path:
        return self._folder / f"{version}{_SUFFIX}"


class RedisModels:
    """A job's models, through a `redis.Redis` client that returns bytes."""

    def __init__(self, client: Any, job: str) -> None:
        self.job = job
        self._client, self._key = client, job_key(job, "models")

    def current_version(self) -> int | None:
        """The pinned version, or else the latest, if any has been published."""
        pinned, latest = self._client.hmget(self._key, ["pinned", "latest"])
        return int(pinned or latest) if pinned or latest else None

    def latest_version(self) -> int | None:
        latest = self._client.hget(self._key, "latest")
        return int(latest) if latest else None

    def pinned_version(self) -> int | None:
        pinned = self._client.hget(self._key, "pinned")
        return int(pinned) if pinned else None

    def versions(self) -> list[int]:
        fields = self._client.hkeys(self._key)
        return sorted(int(field.removeprefix(b"model:")) for field in fields if field.startswith(b"model:"))

    def published_s(self) -> dict[int, float]:
        """When each kept version was published."""
        versions = self.versions()
        figures = self._client.hmget(self._key, [f"figures:{version}" for version in versions]) if versions else []
        return {v: json.loads(text).get("time", 0) for v, text in zip(versions, figures, strict=True) if text}

    def load(self, version: int) -> "Model":
        return _parse(self._field("model", version), f"model {version} of job {self.job!r}")

    def figures(self, version: int) -> dict[str, Any]:
        """What the gate measured when it passed the model."""
        figures: dict[str, Any] = json.loads(self._field("figures", version))
        return figures

    def pin(self, version: int | None) -> None:
        """Serve this version whatever is published later; None follows the latest again."""
        if version is None:
            self._client.hdel(self._key, "pinned")
        else:
            self._field("figures", version)
            self._client.hset(self._key, "pinned", str(version))

    def _field(self, kind: str, version: int) -> bytes:
        value: bytes | None = self._client.hget(self._key, f"{kind}:{version}")
        if value is None:
            kept = ", ".join(map(str, self.versions())) or "none"
            raise DriftmillError(f"job {self.job!r} has no model {version}; the versions kept are: {kept}")
        return value


class Served(NamedTuple):
    version: int
    model: "Model"
    figures: dict[str, Any]

    @property
    def has_keys(self) -> bool:
        """Whether the model reads the history that its job publishes."""
        return bool(self.figures.get("keys"))


class Follower:
    """Holds a job's current model. `current` is replaced whole, so other threads may read it at any time."""

    def __init__(self, models: RedisModels) -> None:
        self._models, self.job = models, models.job
        self.current: Served | None = None

    @property
    def version(self) -> int | None:
        return self.current.version if self.current else None

    def refresh(self) -> bool:
        """Load the current version if it is another, and say whether it was. A model stays until one replaces it."""
        version = self._models.current_version()
        if version is None:
            return False
        # A job that was reset counts from 1 again, so the number alone does not identify a model.
        figures = self._models.figures(version)
        if self.current and (version, figures) == (self.current.version, self.current.figures):
            return False
        model = self._models.load(version)
        model.predict_one({})  # A model sets itself up at its first answer, which no event should wait for.
        self.current = Served(version, model, figures)
        return True
