"""Everything that learns from a stream: the feature pipeline, S-CVFDT, the long window, and the last fit on it."""

import bisect
import functools
import itertools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import polars as pl

from ..core.errors import DriftmillError
from ..core.jit.kernels import Array
from ..formats.values.cells import column_key
from .features.encoder import Encoder
from .features.pipeline import Encoded, Rejected
from .memory.assembly import assembled, decision, without_tree
from .memory.background import background
from .memory.examples import Examples
from .memory.fitted import FitRequest, Fitted
from .memory.fitting import fit
from .memory.long_window import LongWindow
from .serving.answerer import Answerer
from .serving.format import Document
from .serving.members import Background
from .serving.model import PROFILED_ROWS, Model
from .serving.predictor import Predictor
from .settings import LearnerSettings
from .tree.encoded_rows import EncodedRows
from .tree.learner import Detector, Learner

FIT_EVERY = 500
_YOUNG = 1000  # Up to so many rows, every fit starts from nothing. So of a batch's fits only the last is needed.
_EARLY_FITS = sorted({int(1.25**power) for power in range(31)} | {_YOUNG})
_FEWEST_ROWS = 20  # Until then the tree answers alone.
_FITTED_TAIL = 20_000  # Of a batch. Fits before that would be forgotten by its end.
_WINDOW_SHARE = 1 / 8  # Of the memory cap.
_BACKGROUND_ROWS = 4096


def _next_fit(rows: int) -> int:
    """After how many rows the next fit is due."""
    return _EARLY_FITS[bisect.bisect(_EARLY_FITS, rows)] if rows < _YOUNG else (rows // FIT_EVERY + 1) * FIT_EVERY


class StreamLearner:
    """The tree and the long window depend on the rows alone. Fits are derived from them, at any time."""

    def __init__(self, settings: LearnerSettings | None = None, detector: Detector | None = None) -> None:
        self.settings = settings or LearnerSettings()
        self.tree = Learner(self.settings, detector)
        self.delay = 1000
        """By how many labelled rows a served model is out of date."""
        self._window = LongWindow(int(self.settings.memory_mb * 2**20 * _WINDOW_SHARE))
        self._encoder = self.tree.encoder  # That of the window and the fit.
        self._fitted: Fitted | None = None
        self._single_rows: list[tuple[bytes, float, float]] = []  # They join the window together, which is quicker.
        self._described: Document | None = None
        self._due = _next_fit(0)

    @property
    def rows(self) -> int:
        return self.tree.rows

    @property
    def fitted(self) -> Fitted | None:
        return self._fitted

    @property
    def fit_due(self) -> bool:
        return self._blends and self.rows >= self._due

    def encode(
        self, frame: pl.DataFrame, labels: pl.Series, weights: Any = None, strict: bool = False
    ) -> tuple[EncodedRows, Rejected]:
        """The usable rows, and each other row's index and reason. Without weights, those of the weight column count."""
        if weights is None and (name := self.settings.weight):
            found = [column for column in frame.columns if column_key(column) == column_key(name)]
            weights = frame[found[0]] if found else pl.repeat(None, len(labels), dtype=pl.Float64, eager=True)
        return self.tree.encode(frame, labels, weights, strict)

    def remember(self, rows: EncodedRows) -> None:
        """Add rows that the tree has learned to the long window."""
        for part in rows.parts:
            self._remember(part)

    def learn(self, rows: EncodedRows, fit: bool = True) -> Array:
        """Learn the rows and make the fits that fall due. Returns the tree's test-then-train predictions."""
        first, last = self.rows, self.rows + len(rows)
        fits, due = list[int](), _next_fit(max(first, last - _FITTED_TAIL))
        while fit and due <= last:
            fits = [*(fits if due > _YOUNG else []), due]
            due = _next_fit(due)
        for number, part in enumerate(rows.parts):
            start = self.rows
            ends = [due - start for due in fits if start < due < start + len(part)]
            for span in itertools.starmap(slice, itertools.pairwise([0, *ends, len(part)])):
                piece = EncodedRows([_rows_of(part, span)])
                rows.batches[number].predictions[span] = self.tree.predict_then_learn(piece)
                self.remember(piece)
                if self.rows in fits:
                    self._fit()
            rows.finish(number)
        return rows.predictions

    def remember_one(self, row: Encoded) -> None:
        """As `remember` for a single row, and make the fit if one falls due."""
        if row.encoder is not self._encoder:
            self._follow(row.encoder)
        if self._blends:
            label = (row.labels if row.targets is None else row.targets).item()
            self._single_rows.append((row.values.tobytes(), label, 1.0 if row.weights is None else row.weights.item()))
            if self.rows >= self._due:
                self._fit()

    def fit_now(self) -> None:
        """Bring every member up to date, as at the end of a file."""
        self._fit(final=True)

    def fit_request(self, final: bool = False) -> FitRequest:
        """All that a fit needs, as of this row. Later rows do not change it."""
        encoder, settings, examples = self._encoder, self.settings, self._examples()
        if not len(examples):  # No row had any weight.
            examples = Examples(
                np.full((1, len(encoder.sources)), np.nan), np.zeros(1), np.ones(1), np.zeros(1, np.int64)
            )
        self._due, document = _next_fit(self.rows), self._document()
        return FitRequest(
            encoder=encoder.saved(),
            rows=self.rows,
            examples=examples,
            nominal=encoder.nominal,
            classes=len(document.classes),
            document=document,
            settings=settings,
            delay=self.delay,
            previous=self._fitted if self.rows > _YOUNG else None,
            final=final,
        )

    def adopt(self, fitted: Fitted) -> None:
        """Take on a fit, which may have been asked for many rows ago."""
        old = Encoder.restore(fitted.encoder)
        same = (old.columns, old.classes) == (self._encoder.columns, self._encoder.classes)
        if old.task == self._encoder.task and fitted.rows <= self.rows:
            self._fitted = fitted if same else fitted.following(self._encoder.saved(), *self._encoder.places(old))

    def resume(self, model: Model) -> None:
        """After a restart, answer with the published model's blend until the next fit."""
        blend, typical = model.document.blend, model.document.background
        if blend and typical and self._blends:
            self.adopt(Fitted(model.encoder.saved(), model.rows, blend, typical, model.threshold))

    def snapshot(self, profiled: bool = True) -> Model:
        """The tree as it is now, with the last fit. A job gets a blend's profile from `FitRequest.model`."""
        if self._fitted:
            return Model(assembled(self._document(), self.settings, self._fitted))
        model = Model(assembled(self._document(), self.settings, None, self._tree_background()))
        return model.profiled(self._tree_rows(PROFILED_ROWS).values) if profiled and not self._blends else model

    def answerer(self, classes: list[Any]) -> Answerer:
        """It answers as `snapshot()` would, with no copy of the tree. Make another after a fit or a new encoder."""
        fitted, encoder = self._fitted, self.tree.encoder
        typical = fitted.background if fitted else self._tree_background()
        tree = None if encoder.task == "regression" else self.tree.engine
        make = functools.partial(Predictor, tree, fitted.blend if fitted else None, len(encoder.sources), len(classes))
        return Answerer(encoder, classes, typical, decision(self.settings, encoder, typical, fitted), make)

    def changes(self) -> dict[str, bytes | None]:
        """The parts of the checkpoint that changed since the last call; None deletes a part. Fits are no part of it."""
        self._examples()
        return self.tree.changes() | (self._window.changes() if self._blends else {})

    def parts(self) -> dict[str, bytes]:
        """A whole checkpoint. It has no effect on `changes`."""
        self._examples()
        return self.tree.parts() | (self._window.parts() if self._blends else {})

    @classmethod
    def restore(cls, settings: LearnerSettings, parts: Mapping[str, bytes], detector: Detector | None = None) -> Self:
        """A checkpoint without a long window gets one with the rows of the tree's."""
        learner = cls(settings, detector)
        tree = learner.tree = Learner.restore(settings, parts, detector)
        learner._follow(tree.encoder)
        try:
            if "long" in parts:
                learner._window.restore(parts)
        except (LookupError, TypeError, ValueError) as error:
            raise DriftmillError(f"the learner's checkpoint is incomplete or corrupt ({error!r})") from error
        if learner._blends and learner._window.seen != tree.rows:
            rows = learner._tree_rows(tree.window)
            learner._window.start_over(tree.rows - len(rows), len(tree.encoder.sources), len(tree.encoder.classes))
            learner._window.add(rows.values, rows.labels.astype(np.intp), None)
        learner._due = _next_fit(tree.rows)
        return learner

    @property
    def _blends(self) -> bool:
        return self.settings.blends

    def _fit(self, final: bool = False) -> None:
        self._due = _next_fit(self.rows)
        if self._blends and self.rows >= (1 if self._encoder.task == "regression" else _FEWEST_ROWS):
            self._fitted = fit(self.fit_request(final))

    def _follow(self, encoder: Encoder) -> None:
        self._examples()
        old, self._encoder = self._encoder, encoder
        classes = 0 if encoder.task == "regression" else len(encoder.classes)
        if encoder.task != old.task or not self._window.seen or not self._blends:
            self._window.start_over(self._window.seen, len(encoder.sources), classes)
            self._fitted, self._due = None, 0 if self._fitted else self._due
            return
        columns, places = encoder.places(old)
        self._window.follow(columns, places[:classes])
        self._fitted = self._fitted and self._fitted.following(encoder.saved(), columns, places[:classes])

    def _remember(self, part: Encoded) -> None:
        if part.encoder is not self._encoder:
            self._follow(part.encoder)
        if self._blends:
            self._examples()
            self._window.add(part.values, part.labels if part.targets is None else part.targets, part.weights)

    def _examples(self) -> Examples:
        if self._single_rows:
            cells, labels, weights = zip(*self._single_rows, strict=True)
            values = np.frombuffer(b"".join(cells)).reshape(len(labels), len(self._encoder.sources))
            self._window.add(values, np.array(labels), np.array(weights))
            self._single_rows = []
        return self._window.examples

    def _document(self) -> Document:
        if self.tree.encoder.task == "regression":
            return without_tree(self.tree.encoder, self.rows)
        if not self._described or self._described.rows != self.rows:
            self._described = self.tree.snapshot().document
        return self._described

    def _tree_rows(self, most: int) -> Examples:
        """The newest of the tree's window."""
        window = self.tree.engine.state.window
        numbers = np.arange(max(window.first, window.rows - most), window.rows)
        values = window.values[numbers & window.mask, : len(self.tree.encoder.sources)]
        return Examples(values, window.labels[numbers & window.mask].astype(np.float64), np.ones(len(numbers)), numbers)

    def _tree_background(self) -> Background | None:
        if not self.rows or self.tree.encoder.task == "regression":
            return None
        rows = self._tree_rows(_BACKGROUND_ROWS)
        return background(rows, len(self.tree.encoder.classes)) if len(rows) else None


def _rows_of(part: Encoded, span: slice) -> Encoded:
    targets, weights = (None if each is None else each[span] for each in (part.targets, part.weights))
    return Encoded(part.encoder, part.values[span], part.labels[span], targets, weights)
