"""Predictions inside your own service, from the model that a job keeps in Redis."""

import logging
import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any, Self

import msgspec
import redis

from ...core.errors import DriftmillError
from ...core.redis import connect as redis_client
from ...formats.values.frames import is_pandas
from ..features.cells import Label
from ..features.frames import as_frame
from .job_predictor import JobPredictor
from .model import Model
from .registry import Follower, RedisModels

_POLL_S = 0.1
_TIMEOUT_S = 5
HISTORY_TIMEOUT_S = 0.5  # An answer waits no longer for its keys' history.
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
        self._follower = Follower(connect(url, job))
        try:
            self._follower.refresh()
        except redis.RedisError as error:
            raise DriftmillError(f"cannot read the models of job {job!r} from Redis: {error}") from error
        self._predictor = JobPredictor(self._follower, redis_client(url, job, timeout_s=HISTORY_TIMEOUT_S))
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
        """The current snapshot, for several predictions by one version. It has no history of keys."""
        return self._predictor.served.model

    def answer(self, x: Mapping[str, Any], contributions: bool = False) -> dict[str, Any]:
        """What a classify job would send, which also says what the event or its history lacks."""
        answer: dict[str, Any] = msgspec.to_builtins(self._predictor.one(x, contributions))
        return answer

    def predict_one(self, x: Mapping[str, Any]) -> Any:
        model, row = self._row(x)
        return model.predict_one(row)

    def predict_proba_one(self, x: Mapping[str, Any]) -> dict[Label, float]:
        model, row = self._row(x)
        return model.predict_proba_one(row)

    def predict_interval_one(self, x: Mapping[str, Any]) -> tuple[float, float]:
        model, row = self._row(x)
        return model.predict_interval_one(row)

    def predict_many(self, X: Any) -> Any:
        model, table = self._table(X)
        return model.predict_many(table)

    def predict_proba_many(self, X: Any) -> Any:
        model, table = self._table(X)
        return model.predict_proba_many(table)

    def predict_interval_many(self, X: Any) -> Any:
        model, table = self._table(X)
        return model.predict_interval_many(table)

    def _row(self, event: Mapping[str, Any]) -> tuple[Model, Mapping[str, Any]]:
        served = self._predictor.served
        return served.model, self._predictor.with_history(served, event)[0]

    def _table(self, table: Any) -> tuple[Model, Any]:
        """With its history, and still of its own library, in which the model answers."""
        served = self._predictor.served
        if not served.has_keys:
            return served.model, table
        frame = as_frame(table)
        known = self._predictor.frame_with_history(served, frame)[0]
        if not is_pandas(table):
            return served.model, known
        return served.model, table.assign(**{name: known[name].to_numpy() for name in known.columns[frame.width :]})
