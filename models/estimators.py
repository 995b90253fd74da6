"""The learner as River classifiers."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from river import base

from ..core.jit.kernels import Array
from .drift.events import Drift
from .features.frames import (
    GivenClasses,
    as_frame,
    as_series,
    frame_with,
    has_names,
    likeliest,
    predictions_like,
    probabilities_like,
)
from .features.pipeline import refuse, unreadable, with_gaps
from .serving.model import Model
from .settings import LearnerSettings, Leaves, Method, Splits
from .tree.learner import Detector, Learner
from .tree.one_row import Event, SingleRows

Columns = Iterable[Hashable] | None
_DEFAULTS = LearnerSettings()


class _Estimator(base.Classifier):
    def __init__(self, drift_detector: Detector | None, **options: Any) -> None:
        vars(self).update(options, drift_detector=drift_detector)  # River reads the parameters back by name.
        options = {name: value.item() if isinstance(value, np.generic) else value for name, value in options.items()}
        for kind in ("nominal", "numeric", "ignore"):
            names = options[kind]
            options[kind] = names if isinstance(names, str) else tuple(map(str, () if names is None else names))
        self._learner = Learner(LearnerSettings(serve="tree", task="classification", **options), drift_detector)
        self._given, self._single = GivenClasses(), SingleRows(self._learner)
        self._drifts: list[Drift] = []
        self._adapt()

    @property
    def classes(self) -> list[Any]:
        return list(self._classes)

    @property
    def window(self) -> int:
        """How many rows the training window holds."""
        return self._learner.window

    @property
    def drifts(self) -> list[Drift]:
        """The drifts found so far."""
        self._drifts += self._learner.drain_drifts()
        return list(self._drifts)

    def scores(self) -> dict[str, Any]:
        """Accuracy, kappa, macro-F1, the confusion matrix and two baselines, over every row before it was learned."""
        return self._learner.scores()

    def snapshot(self) -> Model:
        """The model as it is now, to store or to explain."""
        return self._learner.snapshot()

    def debug_one(self, x: Event) -> str:
        """The first tree's path for a row."""
        return "\n".join(self.snapshot().path(x))

    def learn_one(self, x: Event, y: Any, w: float = 1.0) -> None:
        self._single.learn(x, y, w)
        if self._encoder is not self._learner.encoder:
            self._given.note(self._learner.encoder.classes, [y])
            self._adapt()

    def predict_one(self, x: Event) -> Any:  # type: ignore[override]
        return self._answers[self._single.predict(x)]

    def predict_proba_one(self, x: Event, **_: Any) -> dict[Any, float]:
        return dict(zip(self._classes, self._single.probabilities(x), strict=True))

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows of a numpy array or a pandas or polars frame. If one is unusable, none is learned."""
        self._learn_many(X, y, w)

    def predict_then_learn(self, X: Any, y: Any) -> Any:
        """As `learn_many`, and return each row's prediction from before it was learned."""
        predictions, classes = self._learn_many(X, y, None)
        return predictions_like(X, predictions, self._given.of(classes))

    def predict_many(self, X: Any) -> Any:
        return predictions_like(X, likeliest(self._probabilities(X)), self._classes)

    def predict_proba_many(self, X: Any) -> Any:
        return probabilities_like(X, self._probabilities(X), self._classes)

    @property
    def _multiclass(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if name not in ("_single", "_encoder")}
        return plain | {"_learner": (self._learner.settings, self._learner.parts())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        settings, parts = state["_learner"]
        vars(self).update(state, _learner=Learner.restore(settings, parts, state["drift_detector"]))
        self._single = SingleRows(self._learner)
        self._adapt()

    def _learn_many(self, table: Any, labels: Any, weights: Any) -> tuple[Array, list[str]]:
        learner, cells = self._learner, as_series(labels)
        frame = as_frame(table) if has_names(table) else frame_with(table, list(learner.encoder.by_name))
        rows, skipped = learner.encode(frame, cells, None if weights is None else as_series(weights), strict=True)
        predictions = with_gaps(learner.predict_then_learn(rows), skipped, -1)
        self._given.note(learner.encoder.classes, labels, cells)
        self._adapt()
        return predictions, rows.classes

    def _probabilities(self, table: Any) -> Array:
        encoder = self._learner.encoder
        values, unsound = encoder.read(frame_with(table, list(encoder.by_name)))
        refuse(unreadable(unsound))
        return self._learner.engine.probabilities(values, len(self._classes))

    def _adapt(self) -> None:
        self._encoder = self._learner.encoder
        self._classes = self._given.of(self._encoder.classes)
        self._answers = [*self._classes, None]


class SCVFDT(_Estimator):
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
        rules = {"method": method, "leaves": leaves, "splits": splits, "max_window": max_window, "memory_mb": memory_mb}
        super().__init__(drift_detector, nominal=nominal, numeric=numeric, ignore=ignore, **rules)


class Forest(_Estimator):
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
        rules = {"method": method, "leaves": leaves, "splits": splits, "max_window": max_window, "memory_mb": memory_mb}
        forest = {"trees": trees, "seed": seed or 0, "threads": threads}
        super().__init__(drift_detector, nominal=nominal, numeric=numeric, ignore=ignore, **rules, **forest)
