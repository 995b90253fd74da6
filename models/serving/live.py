"""Predictions inside your own service, from the model that a job keeps in Redis."""

import logging
import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any, Self

import redis

from ...core.errors import DriftmillError
from ...core.redis import connect as redis_client
from ..features.cells import Label
from .model import Model
from .registry import Follower, RedisModels

_POLL_S = 0.1
_TIMEOUT_S = 5
_log = logging.getLogger(__name__)
_followed: weakref.WeakKeyDictionary[Follower, threading.Event] = weakref.WeakKeyDictionary()


def connect(url: str, job: str) -> RedisModels:
    return RedisModels(redis_client(url, job, timeout_s=_TIMEOUT_S), job)


def _poll(reference: "weakref.ref[Follower]", stopped: threading.Event) -> None:
    failing = False
    while not stopped.wait(_POLL_S) and (follower := reference()):
        try:
            follower.refresh()
            failing = False
        except (redis.RedisError, ValueError) as error:
            if not failing:
                _log.warning("still serving model %s, since no newer one can be read: %s", follower.version, str(error))
            failing = True
        del follower


def _start(follower: Follower) -> None:
    stopped = _followed[follower] = threading.Event()
    threading.Thread(target=_poll, args=(weakref.ref(follower), stopped), name="driftmill-live", daemon=True).start()


def _start_again() -> None:
    """Threads do not survive a fork, which servers such as gunicorn make after loading their app."""
    for follower in list(_followed):
        _start(follower)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_again)


def follow(follower: Follower) -> None:
    """Refresh the follower in a thread, until it is collected or given to `unfollow`."""
    if follower not in _followed:
        _start(follower)


def unfollow(follower: Follower) -> None:
    if stopped := _followed.pop(follower, None):
        stopped.set()


class LiveModel:
    """A job's current model. A thread follows new versions; while Redis is away, the last one keeps serving.

    >>> LiveModel("redis://127.0.0.1:6379/0", "prices").predict_one({"demand": 0.4})  # doctest: +SKIP
    """

    def __init__(self, url: str, job: str) -> None:
        self._job = job
        self._follower = Follower(connect(url, job))
        try:
            self._follower.refresh()
        except redis.RedisError as error:
            raise DriftmillError(f"cannot read the models of job {job!r} from Redis: {error}") from error
        follow(self._follower)

    def close(self) -> None:
        """Stop following."""
        unfollow(self._follower)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def version(self) -> int | None:
        """None until the job has published a model."""
        return self._follower.version

    @property
    def model(self) -> Model:
        """The current snapshot, for several predictions by one version."""
        model = self._follower.model
        if model is None:
            raise DriftmillError(f"job {self._job!r} has published no model yet; `driftmill status` says why")
        return model

    def predict_one(self, x: Mapping[str, Any]) -> Label | None:
        return self.model.predict_one(x)

    def predict_proba_one(self, x: Mapping[str, Any]) -> dict[Label, float]:
        return self.model.predict_proba_one(x)

    def predict_many(self, X: Any) -> Any:
        return self.model.predict_many(X)

    def predict_proba_many(self, X: Any) -> Any:
        return self.model.predict_proba_many(X)
