"""A published model."""

import functools
import threading
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ..features.cells import Label
from ..features.frames import as_row, frame_with, likeliest, predictions_like, probabilities_like
from ..features.pipeline import Rejected, refuse, unreadable
from ..tree.kernels.arrays import Batch
from ..tree.snapshot import build_scorer
from . import explain, format
from .predict import Scorer, row_probabilities


class Model:
    """A snapshot of a learner. It never changes, and threads may share it."""

    def __init__(self, content: format.Document) -> None:
        self._document = content
        self._scratch_lock = threading.Lock()
        self.classes: list[Label] = content.classes
        self.encoder = format.encoder_of(content)
        self.columns = list(self.encoder.by_name)
        self.numeric = [column.name for column in self.encoder.columns if column.kind == "number"]
        self.rows = content.rows
        """How many rows had been learned."""
        self.majority = content.majority
        """The index of the commonest class among them."""

    @classmethod
    def from_bytes(cls, data: bytes, what: str = "the model") -> Self:
        """Errors call the data `what`."""
        return cls(format.decode(data, what))

    def to_bytes(self) -> bytes:
        return format.encode(self._document)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_bytes, (self.to_bytes(),)

    def predict_proba(self, frame: pl.DataFrame) -> tuple[Array, Rejected]:
        """Probabilities as `[row, class]`, and the rows with a date that could be read in two ways."""
        values, unsound = self.encoder.read(frame)
        with self._scratch_lock:
            return self._scorer.probabilities(values, len(self.classes)), unreadable(unsound)

    def predict_proba_one(self, x: Mapping[str, Any]) -> dict[Label, float]:
        values, unsound = self.encoder.read_row(as_row(x))
        for _, reason in unreadable(unsound) if unsound else ():
            raise DriftmillError(reason)
        with self._scratch_lock:
            self._row.values[0] = values
            self._scorer.score(self._row, 1)
            return dict(zip(self.classes, row_probabilities(self._row, len(self.classes)), strict=True))

    def predict_one(self, x: Mapping[str, Any]) -> Label | None:
        shares = self.predict_proba_one(x)
        return max(shares, key=shares.__getitem__, default=None)

    def predict_many(self, X: Any) -> Any:
        return predictions_like(X, likeliest(self._probabilities(X)), self.classes)

    def predict_proba_many(self, X: Any) -> Any:
        return probabilities_like(X, self._probabilities(X), self.classes)

    def class_indices(self, labels: pl.Series) -> Array:
        """Each label's index in `classes`, or -1."""
        return self.encoder.read_labels(labels)

    def to_text(self, tree: int = 0) -> str:
        return explain.text(self._document, tree)

    def to_graphviz(self, tree: int = 0) -> str:
        return explain.graphviz(self._document, tree)

    def outline(self, max_depth: int, tree: int = 0) -> dict[str, Any]:
        """The top of a tree as nested `{name, rows, children}`."""
        return explain.outline(self._document, tree, max_depth)

    def importance(self) -> dict[str, float]:
        """Each attribute's share of the information gained by all splits, the largest first."""
        return explain.importance(self._document)

    def path(self, x: Mapping[str, Any], tree: int = 0) -> list[str]:
        """The tests that lead a row to its leaf, and then what the leaf holds."""
        return explain.path(self._document, tree, self.encoder.read_row(as_row(x))[0])

    def _probabilities(self, table: Any) -> Array:
        shares, rejected = self.predict_proba(frame_with(table, self.columns))
        refuse(rejected)
        return shares

    @functools.cached_property
    def _scorer(self) -> Scorer:
        return build_scorer(self._document)

    @functools.cached_property
    def _row(self) -> Batch:
        return self._scorer.batch(np.empty((1, len(self.encoder.sources))))
