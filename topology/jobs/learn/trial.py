"""Scores models side by side on the latest labelled rows."""

from collections import deque
from typing import NamedTuple

import numpy as np
import polars as pl

from ....core.packing import pack, unpack
from ....formats.values.cells import spelled
from ....models.serving.model import Model

Labelled = tuple[pl.DataFrame, pl.Series]


class Scores(NamedTuple):
    accuracy: float
    serving: float | None
    majority: float
    trial_rows: int


class Trial:
    """Keeps at least the last `size` rows."""

    def __init__(self, size: int) -> None:
        self.size, self.rows = size, 0
        self._batches: deque[Labelled] = deque()

    def add(self, table: pl.DataFrame, labels: pl.Series) -> None:
        self._batches.append((table, labels))
        self.rows += len(labels)
        while self.rows - len(self._batches[0][1]) >= self.size:
            self.rows -= len(self._batches.popleft()[1])

    def to_bytes(self) -> bytes:
        batches = self._latest(self.size)
        return pack([(table.write_ipc_stream(None).getvalue(), labels.to_list()) for table, labels in batches])

    def load(self, data: bytes) -> None:
        for arrow, labels in unpack(data, "the saved test rows"):
            table = pl.read_ipc_stream(arrow)
            self.add(table if table.width else pl.DataFrame(height=len(labels)), pl.Series(labels))

    def evaluate(self, candidate: Model, serving: Model | None, rows: int) -> Scores:
        """Score the two models, and the candidate's commonest class, on the last `rows` rows."""
        batches = self._latest(min(rows, self.size))
        labels = pl.concat(labels for _, labels in batches)

        def accuracy(model: Model) -> float:
            predictions = np.concatenate([model.predict_proba(table)[0].argmax(axis=1) for table, _ in batches])
            return float(np.mean(predictions == model.class_indices(labels)))

        majority = float(np.mean(candidate.class_indices(labels) == candidate.majority))
        return Scores(accuracy(candidate), accuracy(serving) if serving else None, majority, len(labels))

    def _latest(self, rows: int) -> list[Labelled]:
        """Neighbouring batches of one shape are joined, since each costs a call."""
        groups: list[tuple[list[pl.DataFrame], list[pl.Series]]] = []
        skip = max(self.rows - rows, 0)
        for table, labels in self._batches:
            if skip < len(labels):
                if not groups or groups[-1][0][0].schema != table.schema:
                    groups.append(([], []))
                groups[-1][0].append(table.slice(skip))
                groups[-1][1].append(spelled(labels.slice(skip)))
            skip = max(skip - len(labels), 0)
        return [(pl.concat(tables), pl.concat(labels)) for tables, labels in groups]
