"""Comparing served events with the training rows, without labels.

Events are tallied in runs of a few hundred. Real streams wander, so a column is reported only when a run is far
beyond what chance gives, and also beyond every run of the training rows.
"""

import math
from typing import Any, Self

import msgspec
import numpy as np

from ...core.jit.kernels import Array, kernel, unsigned
from ...core.jit.simd import EDGES, rank
from .encoder import Encoder

PREDICTION = "prediction"
_RUN = 480  # Events. A change fills a whole run within twice so many.
_PROFILED_ROWS = 20 * _RUN
_ALWAYS = 0.999  # A junk row among a thousand does not make a column optional.
_NO_EDGE = float(np.finfo(np.float64).max)
_DEVIATIONS = 6
_SMALLEST_SHIFT = 0.25  # Of the share of values below some point.
_SHIFT_OVER_TRAINING = 1.5
_SIZE_RATIO = 5
_FEWEST_VALUES = 30
_CALM_RUNS = 4  # After which a problem is over.
_OTHER, _NONZERO, _LOG_SIZE = EDGES - 1, EDGES, EDGES + 1  # A tally has the values in each bin, and these two sums.


@kernel
def _tally(values: Array, edges: Array, nominal: Array, done: int, tallies: Array) -> None:
    """Add `values[column, row]` to `tallies[run, column]`, whose first run has `done` rows already."""
    for column in range(len(values)):
        limits = edges[column]
        for run in range(len(tallies)):
            tally, nonzero, log_size, product = tallies[run, column], 0, 0.0, 1.0
            for row in range(max(run * _RUN - done, 0), min((run + 1) * _RUN - done, values.shape[1])):
                value = values[column, unsigned(row)]
                if abs(value) < _NO_EDGE:
                    found = rank(limits, value)
                    tally[unsigned(_OTHER) if nominal[column] and limits[found] != value else found] += 1
                    nonzero += value != 0
                    product *= min(max(abs(value), 1e-100), 1e100) if value else 1.0
                    if not 1e-150 < product < 1e150:  # One logarithm serves many values.
                        log_size, product = log_size + math.log(product), 1.0
            tally[_NONZERO] += nonzero
            tally[_LOG_SIZE] += log_size + math.log(product)


class ColumnProfile(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Shares and sizes are the extremes among the training rows' runs."""

    name: str
    nominal: bool
    edges: list[float]  # Quantiles, or the commonest categories.
    below: list[float]  # The share of all values up to each quantile.
    values: int
    filled: float
    common: float  # The share of the values that are among those categories.
    shift: float  # How far `below` moved. 1 if that says nothing, as for times.
    smallest: float  # The mean logarithm of the size of the values other than 0.
    largest: float


def outcomes(encoder: Encoder, said: Array) -> Array:
    """What is watched of a model's answers: the number, or the likeliest class.

    Probabilities would raise false alarms: a model is surer of its training rows, and each version differs a little.
    """
    return said[:, 0] if encoder.task == "regression" else said.argmax(axis=1).astype(np.float64)


def _watched(encoder: Encoder, values: Array, predictions: Array | None) -> Array:
    """`[column, row]`: each source column's first feature, and then the predictions."""
    watched = np.empty((len(encoder.columns) + (predictions is not None), len(values)))
    watched[: len(encoder.columns)] = values.T if len(encoder.columns) == values.shape[1] else values.T[encoder.starts]
    watched[len(encoder.columns) :] = predictions
    return watched


def _padded(edges: list[list[float]], fill: float = _NO_EDGE) -> Array:
    return np.array([each + [fill] * (EDGES - len(each)) for each in edges], np.float64).reshape(-1, EDGES)


def _edges(column: Array, nominal: bool) -> list[float]:
    present = np.sort(column[np.abs(column) < _NO_EDGE])
    if nominal:
        codes, counts = np.unique(present, return_counts=True)
        return sorted(codes[np.argsort(-counts, kind="stable")[:_OTHER]].tolist())
    if len(few := np.unique(present)) < EDGES:  # Quantiles would leave out a rare one.
        return sorted(few.tolist())
    return sorted(set(present[np.arange(1, EDGES) * len(present) // EDGES].tolist()))


class _Runs:
    """Figures as `[run, column]`."""

    def __init__(self, tallies: Array) -> None:
        cumulative = tallies[..., :EDGES].cumsum(axis=-1)
        self.values, self.common, self.nonzero = cumulative[..., -1], cumulative[..., -2], tallies[..., _NONZERO]
        self.below = cumulative / np.maximum(self.values, 1)[..., None]
        self.size = tallies[..., _LOG_SIZE] / np.maximum(self.nonzero, 1)

    def shift(self, below: Array) -> Array:
        shift: Array = np.abs(self.below - below).max(axis=-1) * (self.values >= _FEWEST_VALUES)
        return shift


class Profile(msgspec.Struct, frozen=True):
    """What a model's training rows were like."""

    always: list[str]
    """The columns that they all had."""
    never_empty: bool
    """Whether an event with no known column is unlike them all. Among sparse events it is nothing special."""
    columns: list[ColumnProfile]

    @classmethod
    def of(cls, encoder: Encoder, values: Array, predictions: Array | None = None) -> Self:
        """From the newest rows, in order, and perhaps one number that was predicted for each."""
        recent = slice(-_PROFILED_ROWS, None)
        watched = _watched(encoder, values[recent], None if predictions is None else predictions[recent])
        present, rows = np.isfinite(watched[: len(encoder.columns)]), watched.shape[1]
        if not present.size:
            return cls([], False, [])
        shares = present.mean(axis=1)
        always = [name for name, share in zip(encoder.by_name, shares, strict=True) if share >= _ALWAYS]
        never_empty = bool(always) or bool(shares.mean() > 0.25 and present.any(axis=0).mean() >= _ALWAYS)
        names, kinds = [*encoder.by_name, PREDICTION], [*(column.kind for column in encoder.columns), "number"]
        nominal = np.array(kinds[: len(watched)]) == "category"
        edges = list(map(_edges, watched[:, :: rows // 2000 + 1 | 1], nominal))
        length = min(rows, _RUN)
        tallies = np.zeros((rows // length, len(watched), _LOG_SIZE + 1))
        _tally(np.ascontiguousarray(watched[:, rows % length :]), _padded(edges), nominal, 0, tallies)
        runs, whole = _Runs(tallies), _Runs(tallies.sum(axis=0))
        measured = np.isin(kinds[: len(watched)], ("number", "duration"))
        sizes = np.where(runs.nonzero >= _FEWEST_VALUES, runs.size, whole.size)
        sized = measured & (whole.nonzero >= _FEWEST_VALUES) & (np.arange(len(watched)) < len(encoder.columns))
        figures = (
            whole.values.astype(int),
            (runs.values.min(axis=0) / length).round(4),
            ((runs.common / np.maximum(runs.values, 1)).min(axis=0) * nominal).round(4),
            np.where(measured, runs.shift(whole.below).max(axis=0), 1).round(4),
            np.where(sized, sizes.min(axis=0), -1e3).round(4),
            np.where(sized, sizes.max(axis=0), 1e3).round(4),
        )
        below = [shares[: len(each)] for shares, each in zip(whole.below.round(4).tolist(), edges, strict=True)]
        columns = map(ColumnProfile, names, nominal.tolist(), edges, below, *(each.tolist() for each in figures))
        return cls(always, never_empty, list(columns))

    def lacking(self, encoder: Encoder, values: Array) -> Array:
        """`[row, column of always]`."""
        starts = dict(zip(encoder.by_name, encoder.starts.tolist(), strict=True))
        return ~np.isfinite(values[:, [starts[name] for name in self.always]])

    def empty(self, encoder: Encoder, values: Array) -> Array:
        """Whether each row has no known column."""
        empty: Array = np.logical_not(np.isfinite(values[:, encoder.starts]).any(axis=1))
        return empty


def _dwindled(count: Array, among: Any, share: Array, basis: Array) -> Array:
    """Whether a count is under half of its usual share, which was measured on `basis` values."""
    expected = among * share
    spread = np.sqrt((expected * (1 - share) + 1) * (1 + among / np.maximum(basis, 1)))
    dwindled: Array = (2 * count < expected) & (expected - count > _DEVIATIONS * spread)
    return dwindled


class _Yardstick:
    """A profile as arrays."""

    def __init__(self, profile: Profile, encoder: Encoder) -> None:
        self.profile, self.encoder, columns = profile, encoder, profile.columns
        self.edges, self._below = (
            _padded([each.edges for each in columns]),
            _padded([each.below for each in columns], 1),
        )
        self.nominal = np.array([each.nominal for each in columns], bool)
        figures = np.array([msgspec.structs.astuple(each)[4:] for each in columns], np.float64)
        self._values, self._filled, self._common, self._shift, self._smallest, self._largest = figures.T

    def judge(self, tallies: Array) -> list[tuple[int, str, str]]:
        """The run, the column and the cause of each problem."""
        runs, ratio = _Runs(tallies), math.log(_SIZE_RATIO)
        chance = _DEVIATIONS / 2 * np.sqrt(1 / np.maximum(runs.values, 1) + 1 / np.maximum(self._values, 1))
        sized, usual = runs.nonzero >= _FEWEST_VALUES, np.maximum(_SHIFT_OVER_TRAINING * self._shift, _SMALLEST_SHIFT)
        tests = {
            "it is missing or unreadable in most events that used to have it": (
                _dwindled(runs.values, _RUN, self._filled, self._values)
            ),
            "its values are many times larger than in training": sized & (runs.size > self._largest + ratio),
            "its values are many times smaller than in training": sized & (runs.size < self._smallest - ratio),
            "its usual categories have given way to others": (
                _dwindled(runs.common, runs.values, self._common, self._values)
            ),
            "its values have moved away from those of training": runs.shift(self._below) > np.maximum(chance, usual),
        }
        failed, causes = np.array(list(tests.values())), list(tests)
        return [
            (run, self.profile.columns[column].name, causes[failed[:, run, column].argmax()])
            for run, column in np.argwhere(failed.any(axis=0)).tolist()
        ]


class InputMonitor:
    def __init__(self) -> None:
        self.problems: dict[str, str] = {}
        """The cause for each column that is unlike its training rows now."""
        self._last_failed: dict[str, int] = {}
        self._yardstick: _Yardstick | None = None
        self._runs = self._done = 0

    def observe(
        self, profile: Profile, encoder: Encoder, values: Array, predictions: Array | None = None
    ) -> list[dict[str, Any]]:
        """Take the next served events, with their predictions if the profile was given any.

        Returns an event for each column that has begun to differ.
        """
        if not profile.columns or not len(values):
            return []
        predictions = predictions if len(profile.columns) > len(encoder.columns) else None
        watched, events, old = _watched(encoder, values, predictions), [], self._yardstick
        if old is None or old.profile is not profile:
            # Models may come faster than runs end, so a run that has begun is finished by the old profile.
            if old and self._done and (old.encoder.columns, len(old.edges)) == (encoder.columns, len(watched)):
                watched, head = watched[:, _RUN - self._done :].copy(), watched[:, : _RUN - self._done].copy()
                events = self._take(old, head)
                if self._done:
                    return events
            self._yardstick, self._done = _Yardstick(profile, encoder), 0
        assert self._yardstick
        return events + self._take(self._yardstick, watched)

    def _take(self, yardstick: _Yardstick, watched: Array) -> list[dict[str, Any]]:
        ended, left = divmod(self._done + watched.shape[1], _RUN)
        tallies = np.zeros((ended + 1, len(watched), _LOG_SIZE + 1))
        if self._done:
            tallies[0] = self._begun
        _tally(watched, yardstick.edges, yardstick.nominal, self._done, tallies)
        self._begun: Array = tallies[-1]
        self._done, events = left, []
        if not ended:
            return []
        for run, column, cause in yardstick.judge(tallies[:-1]):
            if self._runs + run - self._last_failed.get(column, -_CALM_RUNS - 1) > _CALM_RUNS:
                events.append({"kind": "input", "column": column, "cause": cause})
            self._last_failed[column], self.problems[column] = self._runs + run, cause
        self._runs += ended
        for column in [column for column, run in self._last_failed.items() if self._runs - run > _CALM_RUNS]:
            del self._last_failed[column], self.problems[column]
        return events
