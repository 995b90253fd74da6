"""One row at a time. A row like the last one goes straight to the kernel, in about a microsecond."""

import struct
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ...core.jit.structs import zero_lanes
from ..features.encoder import Encoder
from ..features.frames import as_row, label_text
from ..features.pipeline import Encoded, checked_weight
from ..serving.predict import direct_run, row_probabilities
from .encoded_rows import EncodedRows
from .kernels.predict_learn import LEARN, PREDICT
from .learner import Learner

Event = Mapping[Any, Any]
_UNUSUAL = (KeyError, TypeError, OverflowError, struct.error)


class SingleRows:
    def __init__(self, learner: Learner) -> None:
        self._learner, self._pipeline = learner, learner.pipeline
        self._keys: dict[str, Hashable] = {}  # The key of each column whose name is not its key.
        self._encoder: Encoder | None = None
        self.had_gaps = False
        """Whether the row last predicted lacked a value."""

    def predict(self, x: Event) -> int:
        """The index of the likeliest class, or -1."""
        if self._encoder is not self._learner.encoder:
            self._adapt()
        try:
            self._values[:] = self._pack(*(values := self._cells(x)))
        except _UNUSUAL:
            self._values[:] = self._pack(*(values := self._learner.encoder.read_row(self._as_row(x))[0]))
        self.had_gaps = sum(values) * 0 != 0
        self._predict()
        return self._prediction[0]

    def probabilities(self, x: Event) -> list[float]:
        self.predict(x)
        return row_probabilities(self._batch, len(self._learner.encoder.classes))

    def learn(self, x: Event, y: Any, w: Any = 1.0) -> Encoded | None:
        """Returns the row as it was learned, in arrays that the next call reuses. None if its class is not earned."""
        pipeline = self._pipeline
        if len(pipeline.passed) >= pipeline.calm or self._encoder is not self._learner.encoder or len(x) != self._width:
            return self._learn_any(x, y, w)
        try:
            kind, label, text = self._labels[y]
            values = self._cells(x)
            self._values[:] = self._pack(*values)
            total = sum(values)
        except _UNUSUAL:
            return self._learn_any(x, y, w)
        if total != total or kind is not type(y):
            return self._learn_any(x, y, w)
        self._label[0], self._weight[0] = label, w if w.__class__ is float and w == 1.0 else checked_weight(w)
        for name, key, place, named in self._categories:
            if values[place] not in named:
                pipeline.name_category(name, x[key], values[place])
        pipeline.passed.append(text)
        self._learn()
        if self._window.rows == self._state.block_end:
            self._learner.finish_block()
        return self._row

    def _learn_any(self, x: Event, y: Any, w: Any) -> Encoded | None:
        learner, pipeline, text = self._learner, self._pipeline, label_text(y)
        if (learned := pipeline.learn_row(self._as_row(x), text, w)) is None:
            return None
        learner.follow(pipeline.encoder)
        if self._encoder is not learner.encoder:
            self._adapt()
        values, self._label[0], number = learned
        self._values[:], self._weight[0] = self._pack(*values), checked_weight(w)
        self._learn()
        if learner.block_ended:
            learner.finish_block()
        if self._row.targets is not None:
            self._row.targets[0] = number
        elif len(x) == self._width and text and pipeline.knows_label(text) and isinstance(y, Hashable):
            self._labels[y] = (type(y), learned[1], text)
            pipeline.look_ahead()
        return self._row

    def _as_row(self, x: Event) -> Mapping[str, Any]:
        row = as_row(x)
        if row is not x:
            known = self._learner.encoder.by_name
            if keys := {name: key for key in x if (name := str(key)) in known and key != self._keys.get(name, name)}:
                self._keys |= keys
                self._choose_cells()
        return row

    def _adapt(self) -> None:
        learner, engine = self._learner, self._learner.engine
        encoder = self._encoder = learner.encoder
        self._state, self._window = engine.state, engine.state.window
        self._labels: dict[Any, tuple[type, int, str]] = {}
        targets, features = np.zeros(1) if encoder.task == "regression" else None, len(encoder.sources)
        row = self._row = Encoded(encoder, np.empty((1, features)), np.zeros(1, np.int32), targets, np.ones(1))
        rows = EncodedRows([row])
        batch = self._batch = rows.batches[0]
        batch.scores = zero_lanes(1, engine.layout.groups)
        self._values, self._pack = row.values[0].view(np.uint8).data, struct.Struct(f"{features}d").pack
        self._label, self._prediction = batch.labels.data, batch.predictions.data
        self._weight: Any = batch.weights.data
        self._predict: Callable[[], object] = partial(engine.score, batch, 1)
        self._learn: Callable[[], object] = partial(learner.advance, rows, 0)
        if learner.runs_in_one_call:
            self._predict = partial(direct_run(), engine.state, engine.trees[0], batch, 0, 1, PREDICT)
            self._learn = partial(direct_run(), engine.state, engine.trees[0], batch, 0, 1, PREDICT | LEARN)
        self._choose_cells()

    def _choose_cells(self) -> None:
        """Make `_cells` give a usual row's values, and raise for any other."""
        columns, named = self._learner.encoder.columns, self._pipeline.category_names
        keys = [self._keys.get(column.name, column.name) for column in columns]
        self._categories = [
            (name, keys[at], at, named[name]) for at, name in enumerate(self._learner.encoder.by_name) if name in named
        ]
        plain = all(column.kind in ("number", "category") for column in columns)
        self._cells = self._learner.encoder.usual_reader(keys)
        self._width = len(columns) if plain else -1
