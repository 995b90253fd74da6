"""A published model."""

import functools
from typing import Any, Self

import numpy as np
import polars as pl
from msgspec.structs import replace

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ..features.history import History
from ..features.monitor import Profile, outcomes
from ..tree.snapshot import build_scorer
from . import explain, format
from .answerer import Answerer, Event
from .predictor import Predictor

PROFILED_ROWS = 9600
_MEMBERS = ("shares", "tree", "boosted", "net")
_HISTORY_MB = 320  # As text, this still fits the format's limit.


def _predictor_of(document: format.Document) -> Predictor:
    tree = build_scorer(document) if document.trees else None
    return Predictor(tree, document.blend, len(document.columns), len(document.classes))


class Model(Answerer):
    """A snapshot of a learner. It never changes, and threads may share it."""

    def __init__(self, document: format.Document) -> None:
        super().__init__(
            format.encoder_of(document),
            document.classes,
            document.background,
            document.decision,
            functools.partial(_predictor_of, document),
        )
        self.document = document
        self.history = History.from_bytes(document.history) if document.history else None
        self.numeric = [column.name for column in self.encoder.columns if column.kind == "number"]
        self.rows = document.rows
        """How many rows had been learned."""
        self.majority = document.majority
        """The index of the commonest class among them."""
        self.profile = document.profile
        """What the training rows were like, if a job made the model."""

    @classmethod
    def from_bytes(cls, data: bytes, what: str = "the model") -> Self:
        """Errors call the data `what`."""
        return cls(format.decode(data, what))

    def to_bytes(self) -> bytes:
        return format.encode(self.document)

    def with_history(self, history: History | None) -> Self:
        """The model with a copy of its keys' history as it is now."""
        return type(self)(replace(self.document, history=history.to_bytes(_HISTORY_MB))) if history else self

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_bytes, (self.to_bytes(),)

    def profiled(self, values: Array) -> "Model":
        """With a profile of these training rows, for a job to compare served events with."""
        values = values[-PROFILED_ROWS:]
        said = self._predictor.said(values)
        profile = Profile.of(self.encoder, values, outcomes(self.encoder, said) if said.size else None)
        return Model(replace(self.document, profile=profile))

    @property
    def weights(self) -> dict[str, float]:
        """Each member's weight in the blend."""
        blend = self.document.blend
        return dict(zip(_MEMBERS, blend.weights.tolist(), strict=True)) if blend else {"tree": 1.0}

    def class_indices(self, labels: pl.Series) -> Array:
        """Each label's index in `classes`, or -1."""
        return self.encoder.read_labels(labels)

    def importance(self) -> dict[str, float]:
        """Each column's share, the largest first.

        In a blend it is of the size of the contributions to typical rows, and in a tree of what its splits gain.
        """
        if self.document.blend and (background := self.document.background):
            sizes = background.weights @ np.abs(self._credit_by_answer(background.values)).sum(axis=2)
        else:
            sizes = np.bincount(self.encoder.sources, explain.gains(self.document), len(self.columns))
        shares = sizes / (sizes.sum() or 1)
        return {self.columns[column]: float(shares[column]) for column in np.argsort(-shares, kind="stable")}

    def to_text(self, tree: int = 0) -> str:
        return explain.text(self._with_trees, tree)

    def to_graphviz(self, tree: int = 0) -> str:
        return explain.graphviz(self._with_trees, tree)

    def outline(self, max_depth: int, tree: int = 0) -> dict[str, Any]:
        """The top of a tree as nested `{name, rows, children}`."""
        return explain.outline(self._with_trees, tree, max_depth)

    def path(self, x: Event, tree: int = 0) -> list[str]:
        """The tests that lead a row to its leaf, and then what the leaf holds."""
        return explain.path(self._with_trees, tree, self._read(x))

    @property
    def _with_trees(self) -> format.Document:
        if not self.document.trees:
            raise DriftmillError("a model for regression has no S-CVFDT tree to show; see its contributions")
        return self.document
