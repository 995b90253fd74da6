"""One row at a time. A row like the last one goes straight to the kernel, in about a microsecond."""

import operator
import struct
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ...core.jit.structs import zero_lanes
from ..features.cells import code_of
from ..features.frames import as_row
from ..features.schema import Addition
from ..serving.predict import direct_run, row_probabilities
from .kernels.predict_learn import LEARN, PREDICT
from .learner import Learner, Rows

Event = Mapping[Any, Any]
_UNUSUAL = (KeyError, TypeError, OverflowError, struct.error)


class SingleRows:
    """Reads rows whose keys are the learner's columns. Make another when the learner has more columns or classes."""

    def __init__(self, learner: Learner, keys: Mapping[str, Hashable]) -> None:
        """`keys` gives the key of each column whose name is not its key."""
        schema, engine = learner.schema, learner.engine
        self._learner, self._state, self._window = learner, engine.state, engine.state.window
        self._width, self._classes = len(schema.names), len(schema.classes)
        self._nominal = [(schema.columns[name], name) for name in schema.categories]
        row = self._row = Rows(np.empty((1, self._width)), np.zeros(1, np.int32))
        row.scores = zero_lanes(1, engine.layout.groups)
        self._values, self._label = row.values[0].view(np.uint8).data, row.labels.data
        self._prediction, self._pack = row.predictions.data, struct.Struct(f"{self._width}d").pack
        wanted = [keys.get(name, name) for name in schema.names]
        self._cells: Callable[[Event], Any] = (
            operator.itemgetter(*wanted) if len(wanted) > 1 else lambda x: [x[key] for key in wanted]
        )
        self._predict: Callable[[], object] = partial(engine.score, row, 1)
        self._learn: Callable[[], object] = partial(learner.advance, row, 0)
        if learner.runs_in_one_call:
            self._predict = partial(direct_run(), engine.state, engine.trees[0], row, 0, 1, PREDICT)
            self._learn = partial(direct_run(), engine.state, engine.trees[0], row, 0, 1, PREDICT | LEARN)

    def predict(self, x: Event) -> int:
        """The index of the likeliest class, or -1."""
        try:
            self._values[:] = self._pack(*(self._coded(x) if self._nominal else self._cells(x)))
        except _UNUSUAL:
            self._row.values[0] = self._learner.schema.read_row(as_row(x))
        self._predict()
        return self._prediction[0]

    def probabilities(self, x: Event) -> list[float]:
        self.predict(x)
        return row_probabilities(self._row, self._classes)

    def learn_usual(self, x: Event, label: int) -> bool:
        """Learn a row if it has just the known columns, with numbers in the numeric ones, and say whether it has."""
        if len(x) != self._width:
            return False
        try:
            values = self._coded(x) if self._nominal else self._cells(x)
            self._values[:] = self._pack(*values)
        except _UNUSUAL:
            return False
        if self._nominal:
            cells = self._cells(x)
            for column, name in self._nominal:
                self._learner.schema.name_category(name, cells[column], values[column])
        self._label[0] = label
        self._learn()
        if self._window.rows == self._state.block_end:
            self._learner.finish_block()
        return True

    def _coded(self, x: Event) -> list[Any]:
        cells = list(self._cells(x))
        for column, _ in self._nominal:
            cells[column] = code_of(cells[column])
        return cells


def learn_any(learner: Learner, x: Event, y: Any) -> int:
    """Learn a row of any kind, and return its class's index."""
    schema = learner.schema
    before = (len(schema.names), len(schema.classes))
    values, label = schema.learn_row(as_row(x), y, learner.settings, learner.limit)
    after = (len(schema.names), len(schema.classes))
    additions = [Addition(0, *after)] if after != before else []
    learner.predict_then_learn(Rows(np.array([values], np.float64), np.array([label], np.int32), additions))
    return label
