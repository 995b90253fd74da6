"""The learner as River estimators: what they all share, and S-CVFDT alone. Threads may share an estimator."""

import threading
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from river import base

from ..core.errors import DriftmillError
from ..core.jit.kernels import Array
from ..formats.values.frames import is_pandas
from .drift.events import Drift
from .features.frames import (
    GivenClasses,
    as_frame,
    as_row,
    as_series,
    frame_with,
    has_names,
    label_text,
    predictions_like,
)
from .features.history import History, observing
from .features.pipeline import Pipeline, checked_weight, with_gaps
from .learner import StreamLearner
from .memory.fitted import Fitted
from .serving.answerer import Answerer, Event
from .serving.model import Model
from .settings import COLUMN_LISTS, LearnerSettings, Leaves, Method, Splits
from .tree.learner import Detector
from .tree.one_row import SingleRows

Columns = Iterable[Hashable] | None
_DEFAULTS = LearnerSettings()
_STALEST = 500  # Rows, by which what a lone tree knows of its usual rows may lag when it answers a single one.


def _settings(parameters: Mapping[str, Any]) -> LearnerSettings:
    options: dict[str, Any] = {}
    for name, value in parameters.items():
        if name in COLUMN_LISTS and value is not None and not isinstance(value, str):
            options[name] = tuple(map(str, value))
        elif name in LearnerSettings.__struct_fields__ and value is not None:
            options[name] = (
                label_text(value) if name == "positive" else value.item() if isinstance(value, np.generic) else value
            )
    return LearnerSettings(**options)


class StreamEstimator:
    def __init__(self, arguments: Mapping[str, Any], **fixed: str) -> None:
        """`arguments` are the locals of a subclass's constructor."""
        parameters = {name: value for name, value in arguments.items() if name not in ("self", "__class__")}
        if not isinstance(delay := parameters.get("delay", 0), int | np.integer) or delay < 0:
            raise DriftmillError(f"delay must be a number of rows, not {delay!r}")
        vars(self).update(parameters)  # River reads them back by name.
        self._given, self._drifts = GivenClasses(), list[Drift]()
        settings = _settings(parameters | fixed)
        self._history = History.of(settings)
        self._start(StreamLearner(settings, parameters.get("drift_detector")))

    @property
    def window(self) -> int:
        """How many rows the tree's training window holds."""
        return self._tree.window

    @property
    def drifts(self) -> list[Drift]:
        """The drifts found so far."""
        with self._lock:
            self._drifts += self._tree.drain_drifts()
            return list(self._drifts)

    def snapshot(self) -> Model:
        """The model as it is now, to store or to explain."""
        with self._lock:
            return self._learner.snapshot(profiled=False).with_history(self._history)

    def observe_one(self, x: Event) -> Event:
        """Count an event whose label comes later. Predict from what this returns, and learn that with the label."""
        with self._lock:
            return observing.observed_row(self._history, as_row(x)) if self._history else x

    def observe_many(self, X: Any) -> Any:
        if not self._history:
            return X
        with self._lock:
            frame = observing.observed(self._history, as_frame(X))
        return frame.to_pandas().set_axis(X.index) if is_pandas(X) else frame

    def learn_one(self, x: Event, y: Any, w: float = 1.0) -> None:
        with self._lock:
            if self._history and label_text(y) is not None:
                checked_weight(w)
                x = observing.row_to_learn(self._history, as_row(x), y)
            row = self._single.learn(x, y, w)
            if self._encoder is not self._tree.encoder:
                self._given.note(self._tree.encoder.classes, [y])
                self._adapt()
            if row is not None and self._blends:
                self._learner.remember_one(row)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows of a numpy array or a pandas or polars frame. If one is unusable, none is learned."""
        with self._lock:
            self._learn_many(X, y, w)

    def predict_many(self, X: Any) -> Any:
        with self._lock:
            return self._answerer(fresh=True).predict_many(X)

    def contributions(self, X: Any) -> Any:
        """What each column adds to the probability of the predicted class, or to the predicted number."""
        with self._lock:
            return self._answerer(fresh=True).contributions(X)

    def explain_one(self, x: Event) -> dict[str, float]:
        """An event's contributions, the largest in size first."""
        with self._lock:
            return self._answerer(fresh=True).explain_one(x)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            learner, passing = self._learner, ("_lock", "_tree", "_single", "_encoder", "_live")
            plain = {name: value for name, value in vars(self).items() if name not in passing}
            fitted = learner.fitted and learner.fitted.to_bytes()
            return plain | {"_learner": (learner.settings, learner.parts(), fitted)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        settings, parts, fitted = state["_learner"]
        vars(self).update(state)
        self._start(StreamLearner.restore(settings, parts, state.get("drift_detector")))
        if fitted:
            self._learner.adopt(Fitted.from_bytes(fitted))

    def _start(self, learner: StreamLearner) -> None:
        self._learner, self._tree, self._single = learner, learner.tree, SingleRows(learner.tree)
        self._lock, self._blends = threading.RLock(), learner.settings.blends
        learner.delay = int(getattr(self, "delay", 0))
        self._adapt()

    def _adapt(self) -> None:
        self._encoder = self._tree.encoder
        self._classes = [] if self._encoder.task == "regression" else self._given.of(self._encoder.classes)
        self._answers = [*self._classes, None]
        self._live: tuple[Answerer, Fitted | None, int] | None = None

    def _answerer(self, fresh: bool = False) -> Answerer:
        fitted = self._learner.fitted
        if live := self._live:
            age = 0 if fitted else self._tree.rows - live[2]
            if live[1] is fitted and age <= (0 if fresh else min(live[2] // 8, _STALEST)):
                return live[0]
        self._live = self._learner.answerer(self._classes), fitted, self._tree.rows
        self._live[0].history = self._history
        return self._live[0]

    def _learn_many(self, table: Any, labels: Any, weights: Any) -> tuple[Array, list[str]]:
        learner, cells = self._learner, as_series(labels)
        frame = as_frame(table) if has_names(table) else frame_with(table, list(self._encoder.by_name))
        weights = None if weights is None else as_series(weights)
        if self._history and len(frame) == len(cells):
            # A history cannot take back what it has counted, so another pipeline first tries the labels and weights.
            Pipeline(learner.settings, lambda *_: None).learn(frame.select(), cells, weights, strict=True)
            frame = observing.to_learn(self._history, frame, cells)
        rows, skipped = learner.encode(frame, cells, weights, strict=True)
        predictions = with_gaps(learner.learn(rows), skipped, -1)
        if self._tree.encoder.task != "regression":
            self._given.note(self._tree.encoder.classes, labels, cells)
        self._adapt()
        return predictions, rows.classes


class StreamClassifier(StreamEstimator, base.Classifier):
    @property
    def classes(self) -> list[Any]:
        return list(self._classes)

    def scores(self) -> dict[str, Any]:
        """The tree's accuracy, kappa, macro-F1, confusion matrix and two baselines, on rows before it learned them."""
        with self._lock:
            return self._tree.scores()

    def debug_one(self, x: Event) -> str:
        """The first tree's path for a row."""
        return "\n".join(self.snapshot().path(x))

    def predict_one(self, x: Event) -> Any:  # type: ignore[override]
        with self._lock:
            if not self._blends and not self._history and not self._learner.settings.threshold:
                index = self._single.predict(x)
                if not self._single.had_gaps:
                    return self._answers[index]
            return self._answerer().predict_one(x)

    def predict_proba_one(self, x: Event, **_: Any) -> dict[Any, float]:
        with self._lock:
            if not self._blends and not self._history:
                shares = self._single.probabilities(x)
                if not self._single.had_gaps:
                    return dict(zip(self._classes, shares, strict=True))
            return self._answerer().predict_proba_one(x)

    def predict_proba_many(self, X: Any) -> Any:
        with self._lock:
            return self._answerer(fresh=True).predict_proba_many(X)

    def predict_then_learn(self, X: Any, y: Any) -> Any:
        """As `learn_many`, and return the tree's prediction for each row from before it was learned."""
        with self._lock:
            predictions, classes = self._learn_many(X, y, None)
            return predictions_like(X, predictions, self._given.of(classes))

    @property
    def _multiclass(self) -> bool:
        return True


class SCVFDT(StreamClassifier):
    """A decision tree that follows concept drift (S-CVFDT; Lu, Zhang, Tan and Ji 2016).

    The tree is kept true to a window of recent rows, which shrinks at a drift and grows in calm. A split that
    goes out of date is replaced by an alternate subtree. Predictions weigh the leaf's class frequencies with
    linear and nearest-centre models, by how well each has done of late.

    Parameters
    ----------
    method
        `cvfdt` has no drift windows, and `vfdt` never rechecks a split either.
    leaves
        `plain` predicts a leaf's majority class, as the paper does.
    splits
        `hoeffding` waits until the best attribute beats the second best, as the paper does.
    max_window
        The most rows that the training window holds.
    memory_mb
        The cap on the window, the tree and its histograms together.
    nominal
        Columns that hold categories, although they look like numbers.
    numeric
        Columns of numbers, however much text they hold. The text counts as missing.
    ignore
        Columns to leave out.
    drift_detector
        A River drift detector, to watch the errors in place of the parallel windows.

    Examples
    --------
    >>> from driftmill.models import SCVFDT, drifting_stream
    >>> stream = drifting_stream(20_000, drift_every=10_000)
    >>> model = SCVFDT()
    >>> predictions = model.predict_then_learn(stream.drop("label"), stream["label"])
    >>> (predictions == stream["label"]).mean() > 0.9, len(model.drifts)
    (True, 1)

    """

    def __init__(
        self,
        method: Method = _DEFAULTS.method,
        leaves: Leaves = _DEFAULTS.leaves,
        splits: Splits = _DEFAULTS.splits,
        max_window: int = _DEFAULTS.max_window,
        memory_mb: int = _DEFAULTS.memory_mb,
        nominal: Columns = None,
        numeric: Columns = None,
        ignore: Columns = None,
        drift_detector: Detector | None = None,
    ) -> None:
        super().__init__(locals(), serve="tree", task="classification")


class Forest(StreamClassifier):
    """S-CVFDT trees that vote, each weighed by how well it has done of late.

    The first tree sees everything, and each other one a sample of the rows and columns. At a drift, the least
    trusted tree is replaced.

    Parameters
    ----------
    trees
        How many trees.
    seed
        Decides which rows and columns each tree sees.
    threads
        0 is one per core. The result does not depend on it.
    method
        This and the parameters after it are those of `SCVFDT`. The memory cap is for all trees together.

    """

    def __init__(
        self,
        trees: int = 10,
        seed: int | None = _DEFAULTS.seed,
        threads: int = _DEFAULTS.threads,
        method: Method = _DEFAULTS.method,
        leaves: Leaves = _DEFAULTS.leaves,
        splits: Splits = _DEFAULTS.splits,
        max_window: int = _DEFAULTS.max_window,
        memory_mb: int = _DEFAULTS.memory_mb,
        nominal: Columns = None,
        numeric: Columns = None,
        ignore: Columns = None,
        drift_detector: Detector | None = None,
    ) -> None:
        super().__init__(locals(), serve="tree", task="classification")
