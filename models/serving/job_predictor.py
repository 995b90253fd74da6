"""A job's answer to an event, the same on Kafka, over HTTP and from `LiveModel`."""

import functools
from collections.abc import Mapping
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ...formats.values.cells import text_of
from ..features.frames import as_row
from ..features.history import HISTORY, RedisHistory
from .answerer import Scored
from .model import Model
from .registry import Follower, Served, job_key

_DIGITS = 6
_MOST_NAMED = 20  # Columns in one answer.


class Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    id: Any = None
    prediction: Any = None
    probabilities: Any = None
    low: float | None = None
    high: float | None = None
    model_version: int = 0
    origin: str | None = None
    missing: list[str] | None = None
    """Columns that training always had, and that this event lacks."""
    history: bool = True
    """Whether the event's keys' history could be had."""
    contributions: dict[str, float] | None = None


class Predictions(NamedTuple):
    answers: list[Prediction]
    model: Model
    scored: Scored
    added: set[str]
    """The columns that the history gave."""
    complete: Array
    """Which rows have all of those."""

    def refused(self) -> dict[int, str]:
        """The rows whose answers must not be given, with the reasons."""
        unknown = np.flatnonzero(self.scored.unknown).tolist()
        return dict(self.scored.rejected) | dict.fromkeys(unknown, unknown_reason(self.model) if unknown else "")


def unknown_reason(model: Model) -> str:
    return f"the event has none of the columns that the model learned, such as {model.columns[0]!r}"


@functools.lru_cache(maxsize=8)
def _probabilities_type(names: tuple[str, ...]) -> type[msgspec.Struct]:
    """A struct is made and written in a third of a dict's time. Its names cannot hold what JSON must escape."""
    fields = {f"class_{place}": name for place, name in enumerate(names)}
    return msgspec.defstruct("Probabilities", list(fields), rename=fields, gc=False)


def _by_class(model: Model, said: Array) -> Any:
    names, rounded = tuple(str(text_of(label)) for label in model.classes), said.astype(np.float64).round(_DIGITS)
    try:
        return map(_probabilities_type(names), *rounded.T.tolist())
    except ValueError:
        return (dict(zip(names, row, strict=True)) for row in rounded.tolist())


def _largest(contributions: Mapping[str, float]) -> dict[str, float]:
    names = sorted(contributions, key=lambda name: -abs(contributions[name]))[:_MOST_NAMED]
    return {name: round(contributions[name], _DIGITS) for name in names}


class JobPredictor:
    """Answers with the follower's model and, if that has keys, their history in Redis. Threads may share it."""

    def __init__(self, follower: Follower, history_client: Any) -> None:
        self.follower = follower
        self._history = RedisHistory(history_client, job_key(follower.job, HISTORY))

    @property
    def served(self) -> Served:
        if not (served := self.follower.current):
            raise DriftmillError(f"job {self.follower.job!r} has published no model yet; `driftmill status` says why")
        return served

    def with_history(
        self, served: Served, event: Mapping[Any, Any]
    ) -> tuple[Mapping[str, Any], dict[str, float], bool]:
        """The event as the model reads it, what the history added, and whether that is all of it."""
        row = as_row(event)
        if not served.model.knows(row):
            raise DriftmillError(unknown_reason(served.model))
        if not served.has_keys:
            return row, {}, True
        added, complete = self._history.read_row(row)
        return {**row, **added}, added, complete

    def frame_with_history(
        self, served: Served, frame: pl.DataFrame, times: Array | None = None
    ) -> tuple[pl.DataFrame, Array]:
        return self._history.read(frame, times) if served.has_keys else (frame, np.ones(len(frame), bool))

    def one(self, event: Mapping[Any, Any], contributions: bool = False) -> Prediction:
        served = self.served
        model, (row, added, complete) = served.model, self.with_history(served, event)
        answer = Prediction(prediction=model.predict_one(row), model_version=served.version, history=complete)
        if model.task == "regression":
            answer.low, answer.high = model.predict_interval_one(row)
        else:
            shares = model.predict_proba_one(row).items()
            answer.probabilities = {text_of(label): round(share, _DIGITS) for label, share in shares}
        answer.missing = [name for name in model.lacking(row) if name not in added][:_MOST_NAMED] or None
        answer.contributions = _largest(model.explain_one(row)) if contributions else None
        return answer

    def many(
        self,
        frame: pl.DataFrame,
        ids: list[Any],
        origins: list[str] | None = None,
        times: Array | None = None,
        contributions: bool = False,
    ) -> Predictions:
        """`times` serve if the job has no time column."""
        served = self.served
        model, (table, complete) = served.model, self.frame_with_history(served, frame, times)
        scored, added = model.answer(table), set(table.columns).difference(frame.columns)
        if scored.predicted is None:
            numbers, lows, highs = scored.said.T.tolist()
            said = [numbers, repeat(None), lows, highs]
        else:
            classes = map(model.classes.__getitem__, scored.predicted.tolist())
            said = [classes, _by_class(model, scored.said), repeat(None), repeat(None)]
        answers = list(map(Prediction, ids, *said, repeat(served.version), origins or repeat(None)))
        for name, lacks in scored.lacking.items():
            for row in () if name in added else np.flatnonzero(lacks).tolist():
                answers[row].missing = [*(answers[row].missing or ()), name][:_MOST_NAMED]
        for row in np.flatnonzero(~complete).tolist():
            answers[row].history = False
        if contributions:
            for answer, parts in zip(answers, model.contributions(table).iter_rows(named=True), strict=True):
                answer.contributions = _largest(parts)
        return Predictions(answers, model, scored, added, complete)
