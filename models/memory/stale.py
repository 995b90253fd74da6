"""Stale answers: what each member said of rows that it had not seen, as it stood one delay earlier.

That is how a served model is used. So the blend's weights, the threshold and the intervals are all fitted on them.
"""

from collections.abc import Callable

import msgspec
import numpy as np

from ...core.jit.kernels import Array, kernel, single
from ...core.jit.simd import add_product, every, total
from ...core.jit.structs import Bundle, array, lanes, short_loops
from ..serving.blend import MIXED_IN, in_lanes
from ..serving.kernels import softmax
from ..serving.members import MEMBERS, SHARES, TREE, UNKNOWN, Interval

PRIOR = np.array([0, 0, 0.6, 0.4])
NUMBER_PRIOR = np.array([0, 0, 0.5, 0.5])
# How many answers' worth of evidence the usual weights count for. Errors in numbers come in long runs, and prove less.
_RIDGE, _NUMBER_RIDGE = 30.0, 1000.0
_FIRST_FAITH, _FAITH_RIDGE = 0.9, 10.0
_FEWEST, _MOST = 6000, 16_000  # Answers that are kept. They fade over a third of that.
_TAIL = 0.088  # A little under a tenth, since the next errors are not quite like the last.
_MOST_VOTES = 200_000  # Answers times classes
_RARE_ANSWERS = 300  # More than the fewest are kept if it takes more to hold so many outside the commonest class.
_LOWEST = np.array([-1.0, 0, 0, 0])
_MOST_WEIGHT = 1.1  # For numbers. More would bet that a trend of the last rows goes on.
_LONGEST_STEP = 0.3
_ANSWERS_PER_BAND = 400
_REACH = 3


class Stale(msgspec.Struct, frozen=True):
    votes: Array  # f4 [answer, member, class]: log probabilities, or numbers
    labels: Array
    weights: Array
    numbers: Array  # The rows' places in the stream.

    @classmethod
    def none(cls, classes: int) -> "Stale":
        return cls(np.empty((0, MEMBERS, max(classes, 1)), np.float32), np.empty(0), np.empty(0), np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.labels)

    def since(self, number: int) -> "Stale":
        start = np.searchsorted(self.numbers, number)
        return Stale(*(array[start:] for array in msgspec.structs.astuple(self)))

    def joined(self, newer: "Stale", most: int) -> "Stale":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(newer), strict=True)
        return Stale(*(np.concatenate(pair)[-most:] for pair in pairs))

    def fading(self, most: int) -> Array:
        """Each answer's weight, with the older ones counting for less."""
        return np.asarray(self.weights / self.weights.mean() * np.exp(np.arange(-len(self), 0) / (most / 3)))


def answers_to_keep(labels: Array, classes: int) -> int:
    if not classes:
        return _MOST
    rare = 1 - np.bincount(labels.astype(np.intp)).max() / len(labels)
    return int(min(np.clip(_RARE_ANSWERS / (rare + 1e-9), _FEWEST, _MOST), _MOST_VOTES / classes))


class _Moments(Bundle):
    votes = lanes(3)  # [answer, member, group]
    absent = lanes()
    weights = array("f4")  # [member]
    counts = array("f8")  # [answer]
    shares = lanes()
    means = array("f4")
    first = array("f8")  # [member]: the votes' sum, as the blend expects it
    second = array("f8", 2)  # Their covariance.


@kernel
def _add_moments(moments: _Moments) -> None:
    short_loops()
    shares, means = moments.shares, moments.means
    for answer in range(len(moments.counts)):
        votes, count = moments.votes[answer], moments.counts[answer]
        for group in range(len(shares)):
            score = moments.absent[group]
            for member in range(MEMBERS):
                score = add_product(score, votes[member, group], moments.weights[member])
            shares[group] = score
        softmax(shares)
        for member in range(MEMBERS):
            mean = every(0)
            for group in range(len(shares)):
                mean = add_product(mean, shares[group], votes[member, group])
            means[member] = single(total(mean))
            moments.first[member] += count * means[member]
            for other in range(member + 1):
                product = every(0)
                for group in range(len(shares)):
                    deviations = (votes[member, group] - means[member]) * (votes[other, group] - means[other])
                    product = add_product(product, shares[group], deviations)
                moments.second[member, other] += count * total(product)


def _newton_step(weights: Array, slope: Array, curvature: Array, longest: float) -> Array:
    """Only the shares' weight may fall below 0. That takes back the prior, which every other member has in its vote."""
    free, step = (weights > _LOWEST) | (slope < 0), np.zeros(MEMBERS)
    step[free] = np.linalg.solve(curvature[free][:, free], slope[free])
    return np.asarray(np.maximum(weights - step * min(1, longest / (np.abs(step).max() + 1e-12)), _LOWEST))


def prior(with_tree: float) -> Array:
    """The usual weights, if the tree gave this share of the answers. After a fit from scratch it has given none."""
    weights = PRIOR * np.where(np.arange(MEMBERS) == TREE, with_tree, 1)
    return np.asarray(weights / weights.sum())


def usual_weights(stale: Stale) -> Array:
    return prior(with_tree=float(np.mean(stale.votes[:, TREE, 0] != 0)))


def _derivatives(stale: Stale, counts: Array) -> Callable[[Array], tuple[Array, Array]]:
    """A function from the blend's weights to the slope and the curvature of the log loss."""
    moments, classes = _Moments(), stale.votes.shape[2]
    moments.votes, moments.absent, moments.counts = in_lanes(stale.votes), in_lanes(np.zeros(classes), UNKNOWN), counts
    moments.shares, moments.means = moments.absent.copy(), np.zeros(MEMBERS, np.float32)
    observed = counts @ stale.votes[np.arange(len(stale)), :, stale.labels.astype(np.intp)]

    def at(weights: Array) -> tuple[Array, Array]:
        moments.weights = weights.astype(np.float32)
        moments.first, moments.second = np.zeros(MEMBERS), np.zeros((MEMBERS, MEMBERS))
        _add_moments(moments)
        return moments.first - observed, moments.second + np.tril(moments.second, -1).T

    return at


def class_weights(stale: Stale, counts: Array, weights: Array, steps: int) -> Array:
    """The weights with the least log loss, near the usual ones unless the answers say otherwise."""
    usual, derivatives = usual_weights(stale), _derivatives(stale, counts)
    for _ in range(steps):
        slope, curvature = derivatives(weights)
        slope, curvature = slope + _RIDGE * (weights - usual), curvature + _RIDGE * np.eye(MEMBERS)
        weights = _newton_step(weights, slope, curvature, _LONGEST_STEP)
    return weights


class Faith(msgspec.Struct, frozen=True):
    """How far to go from the usual weights towards the fitted ones.

    Those are stale too by the time they are served. Where a stream's good and bad days do not last, they only chase
    the last one. So the fitted weights are themselves judged on later answers.
    """

    gain: float = 0.0
    curvature: float = 0.0

    @property
    def share(self) -> float:
        return float(np.clip((self.gain + _FIRST_FAITH * _FAITH_RIDGE) / (self.curvature + _FAITH_RIDGE), 0, 1))

    def after(self, stale: Stale, counts: Array, weights: Array) -> "Faith":
        """Given answers, and the weights that had been fitted when the members gave them."""
        usual, kept = usual_weights(stale), np.exp(-len(stale) / _MOST)
        way = weights - usual
        slope, curvature = _derivatives(stale, counts)(usual + self.share * way)
        bend = way @ curvature @ way
        return Faith(float(kept * self.gain + bend * self.share - slope @ way), float(kept * self.curvature + bend))


def number_weights(stale: Stale, counts: Array) -> Array:
    """Least squares around the mean, which gets the weight that the others leave."""
    mean = stale.votes[:, SHARES, 0]
    votes, labels = (stale.votes[:, :, 0] - mean[:, None]).astype(np.float64), stale.labels - mean
    votes[:, TREE] = 0
    noise = counts @ (labels - votes @ NUMBER_PRIOR) ** 2 / counts.sum() + 1e-12
    curvature = (votes.T * counts) @ votes / noise + _NUMBER_RIDGE * np.eye(MEMBERS)
    pull, weights = (counts * labels) @ votes / noise + _NUMBER_RIDGE * NUMBER_PRIOR, NUMBER_PRIOR
    for _ in range(2):
        weights = _newton_step(weights, curvature @ weights - pull, curvature, np.inf)
    weights *= min(_MOST_WEIGHT / (weights.sum() + 1e-12), 1)
    weights[SHARES] = 1 - weights.sum()
    return weights


def interval(predictions: Array, labels: Array) -> Interval:
    """The errors' outer tenths, in a few bands of the prediction, since errors are often larger for larger numbers."""
    order = np.argsort(predictions)
    bands = np.array_split(order, np.clip(len(order) // _ANSWERS_PER_BAND, 1, 6))
    errors = [np.sort(labels[band] - predictions[band]) for band in bands]
    below, above = ([each[int(share * len(each))] for each in errors] for share in (_TAIL, 1 - _TAIL))
    at = np.array([predictions[band[len(band) // 2]] for band in bands], np.float64)
    # A number that grows leaves the last band behind, and its errors go on growing.
    widths = np.maximum(np.array([-np.array(below), above]), 0)
    widths = np.column_stack([widths, widths[:, -1] + _REACH * np.maximum(widths[:, -1] - widths[:, 0], 0)])
    return Interval(np.append(at, at[-1] + _REACH * (at[-1] - at[0])), widths[0].copy(), widths[1].copy())


def choose_threshold(
    stale: Stale, weights: Array, positive: int, precision: float | None, recall: float | None
) -> float | None:
    """The threshold that meets the one target given. If no precision is that high, the one with the highest."""
    scores = np.einsum("amc,m->ac", stale.votes, weights)
    shares = np.exp(scores - scores.max(axis=1, keepdims=True))
    said = (1 - MIXED_IN) * shares[:, positive] / shares.sum(axis=1) + MIXED_IN * np.exp(
        stale.votes[:, SHARES, positive]
    )
    order = np.argsort(-said, kind="stable")
    found, flagged = np.cumsum((stale.weights * (stale.labels == positive))[order]), np.cumsum(stale.weights[order])
    if not len(found) or not found[-1]:
        return None
    if recall is not None:
        return float(said[order[np.searchsorted(found, recall * found[-1])]])
    precisions = found / (flagged + stale.weights.min())  # One more mistake, so that a lucky few do not count as proof.
    return float(said[order[np.flatnonzero(precisions >= min(precision or 1, precisions.max()))[-1]]])
