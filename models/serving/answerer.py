"""Answering raw events. A published model and an estimator do it with the same code, and so say the same."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ...formats.values.frames import is_pandas
from ..features.encoder import Encoder
from ..features.frames import as_row, frame_with, likeliest, predictions_like, probabilities_like
from ..features.history import History
from ..features.history.observing import row_to_answer, to_answer
from ..features.pipeline import Rejected, refuse, unreadable
from .contributions import contributions
from .members import Background, Decision
from .predictor import Predictor

Event = Mapping[Any, Any]
_ENDS = ["low", "high"]


class Scored(NamedTuple):
    said: Array
    """`[row, class]` probabilities, or `[row, (prediction, low, high)]`."""
    predicted: Array | None
    """Each row's class, with the threshold applied."""
    rejected: Rejected
    """The rows with a date that could be read in two ways."""
    lacking: dict[str, Array]
    """For each column that training always had and some row has not, which rows."""
    unknown: Array
    """Which rows have no known column at all, although training always had some."""
    values: Array
    """`[row, feature]`, as the model read them."""

    def lacking_lists(self) -> pl.Series:
        """The names of what each row lacks, or null."""
        if not self.lacking:
            return pl.repeat(None, len(self.said), dtype=pl.List(pl.String), eager=True).alias("missing")
        patterns, indices = np.unique(np.column_stack(list(self.lacking.values())), axis=0, return_inverse=True)
        names = np.array(list(self.lacking), object)
        lists = [names[pattern].tolist() or None for pattern in patterns]
        return pl.Series("missing", lists, pl.List(pl.String)).gather(indices.ravel())


class Answerer:
    def __init__(
        self,
        encoder: Encoder,
        classes: list[Any],
        background: Background | None,
        decision: Decision | None,
        make_predictor: Callable[[], Predictor],
    ) -> None:
        self.encoder, self.classes, self._make_predictor = encoder, classes, make_predictor
        self._background, self._decision = background, decision
        self.columns = list(encoder.by_name)
        self.history: History | None = None
        """It is added to raw events. `answer` and `predict_proba` take frames that have it already."""
        self.task = "regression" if encoder.task == "regression" and not classes else "classification"
        self.positive = classes[decision.positive] if decision else None
        self.threshold = decision.threshold if decision else None
        """The positive class is predicted from this probability on. With none, the likeliest class is."""

    def answer(self, frame: pl.DataFrame) -> Scored:
        values, unsound = self.encoder.read(frame)
        said, lacking, unknown = self._said(values)
        predicted = None if self.task == "regression" else self._decide(said)
        return Scored(said, predicted, unreadable(unsound), lacking, unknown, values)

    def predict_proba(self, frame: pl.DataFrame) -> tuple[Array, Rejected]:
        """Probabilities as `[row, class]`, and the rows with a date that could be read in two ways."""
        self._require("classification", "probabilities")
        values, unsound = self.encoder.read(frame)
        return self._said(values)[0], unreadable(unsound)

    def predict_one(self, x: Event) -> Any:
        said = self._said_of_one(x)
        if self.task == "regression":
            return said[0]
        if decision := self._decision:
            said[decision.positive] = 2 if said[decision.positive] >= decision.threshold else -1
        return self.classes[said.index(max(said))] if said else None

    def predict_proba_one(self, x: Event) -> dict[Any, float]:
        self._require("classification", "probabilities")
        return dict(zip(self.classes, self._said_of_one(x), strict=True))

    def predict_interval_one(self, x: Event) -> tuple[float, float]:
        """The range that holds the true number 80% of the time."""
        self._require("regression", "intervals")
        _, low, high = self._said(np.array([self._read(x)]))[0][0].tolist()
        return low, high

    def predict_many(self, X: Any) -> Any:
        said = self._said(self._read_table(X))[0]
        if self.task == "regression":
            return _like(X, said[:, 0], "prediction")
        return predictions_like(X, self._decide(said), self.classes)

    def predict_proba_many(self, X: Any) -> Any:
        self._require("classification", "probabilities")
        return probabilities_like(X, self._said(self._read_table(X))[0], self.classes)

    def predict_interval_many(self, X: Any) -> Any:
        """The columns `low` and `high`."""
        self._require("regression", "intervals")
        return probabilities_like(X, self._said(self._read_table(X))[0][:, 1:], _ENDS)

    def lacking(self, x: Event) -> list[str]:
        """The columns that training always had and this event has not. Its answer is averaged over them."""
        values = self._read(x)
        return [self.columns[column] for column, start in self._expected if not abs(values[start]) < np.inf]

    def knows(self, x: Event) -> bool:
        """False for an event with none of the model's columns, if training always had some."""
        return not self._expected or any(abs(value) < np.inf for value in self._read(x))

    def contributions(self, X: Any) -> Any:
        """What each column adds to the probability of the predicted class, or to the predicted number.

        A row's contributions sum to that less its mean over typical rows.
        """
        return probabilities_like(X, self._credit(self._read_table(X)), self.columns)

    def explain_one(self, x: Event) -> dict[str, float]:
        """An event's `contributions`, the largest in size first."""
        credit = self._credit(np.array([self._read(x)]))[0]
        return {self.columns[column]: float(credit[column]) for column in np.argsort(-abs(credit), kind="stable")}

    @functools.cached_property
    def _predictor(self) -> Predictor:
        """A snapshot that is only stored needs none."""
        return self._make_predictor()

    @functools.cached_property
    def _expected(self) -> list[tuple[int, int]]:
        """The columns that training always had, and the first feature of each."""
        starts = self.encoder.starts
        columns = np.flatnonzero(self._background.always[starts]).tolist() if self._background else []
        return [(column, int(starts[column])) for column in columns]

    def _require(self, task: str, what: str) -> None:
        if self.task != task:
            raise DriftmillError(f"a model for {self.task} gives no {what}")

    def _read(self, x: Event) -> list[float]:
        row = as_row(x)
        values, unsound = self.encoder.read_row(row_to_answer(self.history, row) if self.history else row)
        for _, reason in unreadable(unsound) if unsound else ():
            raise DriftmillError(reason)
        return values

    def _read_table(self, table: Any) -> Array:
        history = self.history
        frame = frame_with(table, [*self.columns, *(history.plan.keys if history else ())])
        values, unsound = self.encoder.read(to_answer(history, frame) if history else frame)
        refuse(unreadable(unsound))
        return values

    @functools.cached_property
    def _usual_values(self) -> Callable[[Event], Sequence[float]]:
        return self.encoder.usual_reader(self.columns)

    def _said_of_one(self, x: Event) -> list[float]:
        try:
            usual = not self.history and type(x) is dict and math.isfinite(sum(cells := self._usual_values(x), 0.0))
        except (KeyError, TypeError, OverflowError):
            usual = False
        if usual:
            return self._predictor.said_of_one(cells)
        values = self._read(x)
        if self._background and not abs(sum(values)) < np.inf:
            lacks = any(not abs(values[start]) < np.inf for _, start in self._expected)
            if lacks or not any(abs(value) < np.inf for value in values):
                return list(self._said(np.array([values]))[0][0].tolist())
        return self._predictor.said_of_one(values)

    def _said(self, values: Array) -> tuple[Array, dict[str, Array], Array]:
        said, background, nothing = self._predictor.said(values), self._background, np.zeros(len(values), bool)
        if not background or not values.size or (present := np.isfinite(values)).all():
            return said, {}, nothing
        empty = np.count_nonzero(present, axis=1) == 0
        lacking = {column: rows for column, start in self._expected if (rows := ~present[:, start]).any()}
        if len(rows := np.flatnonzero(np.logical_or.reduce([nothing, *lacking.values()]) & ~empty)):
            # Its other gaps may have the same cause, as when a key's whole history is away, and then say nothing.
            said[rows] = self._predictor.averaged(values[rows], ~present[rows], background)
        said[empty] = background.blank
        return said, {self.columns[column]: rows for column, rows in lacking.items()}, empty & bool(self._expected)

    def _decide(self, shares: Array) -> Array:
        if decision := self._decision:
            shares = shares.copy()
            shares[:, decision.positive] = np.where(shares[:, decision.positive] >= decision.threshold, 2, -1)
        return likeliest(shares)

    def _credit_by_answer(self, values: Array) -> Array:
        """`[row, column, class]`. A column that the answer is averaged over gets none."""
        width = len(self.encoder.sources)
        typical, weights, kept = np.full((1, width), np.nan), np.ones(1), np.zeros(values.shape, bool)
        if background := self._background:
            typical, weights, gaps = background.values, background.weights, ~np.isfinite(values)
            kept = gaps & (gaps & background.always).any(axis=1, keepdims=True)
        answers = 1 if self.task == "regression" else len(self.classes)

        def score(rows: Array) -> Array:
            return self._predictor.said(rows)[:, :answers]

        return contributions(score, values, kept, self.encoder.sources, typical, weights)

    def _credit(self, values: Array) -> Array:
        if self.task != "regression" and not self.classes:
            return np.zeros((len(values), len(self.columns)))
        chosen = 0 if self.task == "regression" else self._decide(self._said(values)[0])
        return self._credit_by_answer(values)[np.arange(len(values)), :, chosen]


def _like(table: Any, numbers: Array, name: str) -> Any:
    """A series of the table's library, or the array itself."""
    if is_pandas(table):
        import pandas as pd

        return pd.Series(numbers, table.index, name=name)
    return pl.Series(name, numbers) if isinstance(table, pl.DataFrame) else numbers
