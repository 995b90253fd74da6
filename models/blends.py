"""The default estimators: what a job would serve, as River estimators."""

from typing import Any

from river import base

from .estimators import Columns, StreamClassifier, StreamEstimator
from .serving.answerer import Event
from .settings import LearnerSettings, Serve

_DEFAULTS = LearnerSettings()


class Classifier(StreamClassifier):
    """A blend of S-CVFDT, boosted trees, a small net and the class shares, for labels that come late.

    Each member is weighed by how well it does on rows that are newer than any it has learned. The blend is fitted
    again every 500 rows, so the same calls always give the same model.

    Parameters
    ----------
    delay
        How many rows a model is behind the events that it answers. With 0, it learns each before the next comes.
    threshold
        Predict the positive class from this probability on, and not only when it is the likeliest.
    target_precision
        Choose the threshold so that this share of the positive predictions is right.
    target_recall
        Choose the threshold so that this share of the positive rows is found.
    positive
        The class that a threshold is for. By default it is `True` or 1, or else the rarest.
    serve
        `tree` answers with S-CVFDT alone.
    memory_mb
        The cap on the windows, the tree and a fit together.
    nominal
        Columns that hold categories, although they look like numbers.
    numeric
        Columns of numbers, however much text they hold. The text counts as missing.
    ignore
        Columns to leave out.
    use
        The only columns to learn from.
    seed
        Decides the net's first weights and the order of its steps.
    time
        The column that says when an event happened.
    keys
        Columns of ids, such as cards. Each event gets the history of its keys as further columns.
    history_mb
        The cap on that history. Beyond it, the keys that have been idle longest are forgotten.

    Examples
    --------
    >>> from driftmill.models import Classifier, drifting_stream
    >>> stream = drifting_stream(4000, drift_every=10_000)
    >>> X, y = stream.drop("label"), stream["label"]
    >>> model = Classifier()
    >>> model.learn_many(X[:3000], y[:3000])
    >>> (model.predict_many(X[3000:]) == y[3000:]).mean() > 0.9
    True

    """

    def __init__(
        self,
        delay: int = 1000,
        threshold: float | None = None,
        target_precision: float | None = None,
        target_recall: float | None = None,
        positive: Any = None,
        serve: Serve = _DEFAULTS.serve,
        memory_mb: int = _DEFAULTS.memory_mb,
        nominal: Columns = None,
        numeric: Columns = None,
        ignore: Columns = None,
        use: Columns = None,
        seed: int | None = _DEFAULTS.seed,
        time: str | None = None,
        keys: Columns = None,
        history_mb: int = _DEFAULTS.history_mb,
    ) -> None:
        super().__init__(locals(), task="classification")


class Regressor(StreamEstimator, base.Regressor):
    """A blend of boosted trees, a small net and the mean, with an 80% interval for each prediction.

    The parameters are those of `Classifier`. S-CVFDT learns which quarter the number falls in, to report drifts.

    Examples
    --------
    >>> import numpy as np
    >>> from driftmill.models import Regressor
    >>> random = np.random.default_rng(0)
    >>> X = random.random((3000, 2))
    >>> model = Regressor()
    >>> model.learn_many(X, 100 * X[:, 0] + random.normal(size=3000))
    >>> low, high = model.predict_interval_one({0: 0.5, 1: 0.9})
    >>> 45 < low < model.predict_one({0: 0.5, 1: 0.9}) < high < 55
    True

    """

    def __init__(
        self,
        delay: int = 1000,
        memory_mb: int = _DEFAULTS.memory_mb,
        nominal: Columns = None,
        numeric: Columns = None,
        ignore: Columns = None,
        use: Columns = None,
        seed: int | None = _DEFAULTS.seed,
        time: str | None = None,
        keys: Columns = None,
        history_mb: int = _DEFAULTS.history_mb,
    ) -> None:
        super().__init__(locals(), task="regression")

    def predict_one(self, x: Event) -> float:
        """0 until a row has been learned."""
        with self._lock:
            return float(self._answerer().predict_one(x))

    def predict_interval_one(self, x: Event) -> tuple[float, float]:
        """The range that holds the true number 80% of the time."""
        with self._lock:
            return self._answerer().predict_interval_one(x)

    def predict_interval_many(self, X: Any) -> Any:
        """The columns `low` and `high`."""
        with self._lock:
            return self._answerer(fresh=True).predict_interval_many(X)
