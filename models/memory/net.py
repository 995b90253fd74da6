"""The small net: its inputs, and which rows it is trained on."""

from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from ...core.jit.kernels import Array
from ...core.jit.structs import zero_lanes
from ..serving.blend import in_lanes, net_arrays
from ..serving.kernels import CLIP
from ..serving.members import UNKNOWN, Lookup, Net
from .descent import HEAVIEST, Descent, descend
from .examples import Examples
from .swings import swings


class Recipe(NamedTuple):
    rate: float
    memory: int
    """What is served is the average of the weights over about so many steps."""
    replays: int
    """Steps on earlier rows, for each new one."""
    recent_replays: int
    """Those of them that are drawn from the last few thousand."""
    bins: int
    """For each number, beside its value. A number to predict repays the finer detail, and a class does not."""


FOR_CLASSES = Recipe(rate=0.01, memory=4000, replays=7, recent_replays=3, bins=0)
FOR_NUMBERS = Recipe(rate=0.02, memory=1500, replays=8, recent_replays=4, bins=32)
_UNITS = 128
_DECAY = 2e-4
_FIRST_SIZE = 0.4  # Of the random weights, relative to those that would keep the variance from layer to layer.
_MOST_STRETCH = 1.5
_RECENT = 5000
_FIRST_PASSES = 5
_FEWEST_FIRST_STEPS = 20_000
_SAMPLE = 2000
_MOST_CATEGORIES = 2048
_MOST_WHITENED = 128
_MOST_BINNED = 32
_HUGE = 1e150  # Its square would overflow.
_SLOW_DAMPING = 20.0


class Trainee(msgspec.Struct, frozen=True):
    """A net in training."""

    net: Net
    """The running average of the weights, which is what is served."""
    hidden: Array
    output: Array
    base: Array
    whitener: Array
    steps: int


def _recipe(classes: int) -> Recipe:
    return FOR_CLASSES if classes else FOR_NUMBERS


def _lookup(examples: Examples, nominal: Array, bins: dict[int, Array]) -> Lookup:
    """The given bins, and the commonest categories of all columns together."""
    coded = np.flatnonzero(nominal).tolist()
    counted = [np.unique(codes[np.isfinite(codes)], return_counts=True) for codes in examples.values.T[coded]]
    counts = np.sort(np.concatenate([[1], *(counts for _, counts in counted)]))
    too_few = counts[-_MOST_CATEGORIES] if len(counts) > _MOST_CATEGORIES else 1
    edges = [*bins.values(), *(codes[counts > too_few] for codes, counts in counted)]
    return Lookup.of([*bins, *coded], [False] * len(bins) + [True] * len(coded), edges)


def new_net(examples: Examples, nominal: Array, classes: int, unused: Array, random: np.random.Generator) -> Trainee:
    """An untrained net, scaled to these rows. With no classes, it predicts a number."""
    sample = examples.sample(_SAMPLE)
    sample[(np.abs(sample) > _HUGE) | unused[:, None]] = np.nan
    present = ~np.isnan(sample)
    filled, counts = np.where(present, sample, 0), np.maximum(present.sum(axis=1), 1)
    # A column that is mostly 0 or missing, such as a word, is not centred. So it costs nothing where it is absent.
    sparse = (np.count_nonzero(filled, axis=1) < sample.shape[1] / 4) | ((filled == 0) | (filled == 1)).all(axis=1)
    mean = np.where(sparse, 0, filled.sum(axis=1) / counts)
    centred = np.where(present, filled - mean[:, None], 0)
    spread = np.sqrt((centred**2).sum(axis=1) / np.maximum(np.count_nonzero(centred, axis=1), 1))
    scale = 1 / np.where(spread > 1e-12 * np.abs(mean) + 1 / _HUGE, spread, np.maximum(np.abs(mean), 1))
    scale[unused] = 0
    dense = np.flatnonzero(~nominal & ~sparse)
    numeric = np.concatenate([dense, np.flatnonzero(~nominal & sparse)])

    # Steps are taken as if the inputs were whitened, which finds small differences between columns that move together.
    # Slow swings count many times over there, so that the net is slow to learn from them.
    whitened = dense[:_MOST_WHITENED]
    standard = (centred * scale[:, None])[whitened].clip(-CLIP, CLIP)
    slow = swings(examples, whitened, mean[whitened], scale[whitened])
    variances, axes = np.linalg.eigh(standard @ standard.T / sample.shape[1] + _SLOW_DAMPING * slow.T @ slow)
    variances = variances + 1e-3 + len(standard) / sample.shape[1]

    quantiles, bins = np.linspace(0, 1, _recipe(classes).bins, endpoint=False)[1:], {}
    quantiles = quantiles if len(dense) <= _MOST_BINNED else quantiles[:0]
    for column in dense.tolist():
        if len(quantiles) or not present[column].all():  # Even a single bin tells a missing value from the mean.
            ordered = np.sort(sample[column, present[column]])
            bins[column] = np.append(np.unique(ordered[(quantiles * len(ordered)).astype(int)]), np.finfo(float).max)
    lookup, units = _lookup(examples, nominal, bins), _UNITS
    active = np.count_nonzero(centred[numeric]) / sample.shape[1] + len(lookup.columns) + 1
    hidden = random.standard_normal((len(numeric) + len(lookup.edges) + 1, units), np.float32) * np.float32(
        _FIRST_SIZE * active**-0.5
    )
    hidden[: len(standard)] = (axes / np.sqrt(variances)) @ axes.T @ hidden[: len(standard)]
    hidden[len(numeric) : -1] = 0
    output = random.standard_normal((max(classes, 1), units), np.float32) * np.float32(_FIRST_SIZE * units**-0.5)
    base = np.zeros(len(output), np.float32)
    if classes:
        base[:] = np.log(
            np.bincount(examples.labels.astype(np.intp), examples.weights, classes) / examples.weights.sum() + 1e-4
        )
    net = Net(numeric.astype(np.int32), mean[numeric], scale[numeric], lookup, hidden, output, base)
    return Trainee(net, hidden, output, base, (axes / variances) @ axes.T, steps=0)


def inheriting(heir: Trainee, trainee: Trainee) -> Trainee:
    """A new net that goes on from a trained one, whose scales, bins and categories the stream may have outgrown."""
    new, old = heir.net, trainee.net
    known = {column: row for row, column in enumerate(old.numeric.tolist()) if old.scale[row]}
    inputs = np.array([known.get(column, -1) for column in new.numeric.tolist()], np.intp)
    scale, mean = np.append(old.scale, 0)[inputs], np.append(old.mean, 0)[inputs]
    # A slope that was learned on a narrow range is not carried over the whole of a much wider one.
    stretch = np.minimum(scale / np.where(new.scale, new.scale, np.inf), _MOST_STRETCH)
    shift = ((new.mean - mean) * new.scale).clip(-CLIP, CLIP)
    entries, rows = {column: entry for entry, column in enumerate(old.lookup.columns.tolist())}, [inputs]
    for column, start, stop in zip(new.lookup.columns.tolist(), new.lookup.starts, new.lookup.starts[1:], strict=False):
        edges, found = new.lookup.edges[start:stop], np.full(stop - start, -1)
        if (entry := entries.get(column)) is not None:
            first, other = old.lookup.starts[entry], old.lookup.starts[entry + 1] - 1
            places = first + np.searchsorted(old.lookup.edges[first:other], edges)
            found = len(old.numeric) + np.where(
                old.lookup.exact[entry] & (old.lookup.edges[places] != edges), other, places
            )
        rows.append(found)
    sources = np.concatenate([*rows, [len(old.hidden) - 1]])

    def carried(hidden: Array) -> Array:
        weights: Array = hidden[sources] * (sources >= 0)[:, None]
        weights[: len(inputs)] *= stretch[:, None]
        weights[-1] += shift @ weights[: len(inputs)]
        return weights

    net = replace(new, hidden=carried(old.hidden), output=old.output, base=old.base)
    return replace(trainee, net=net, hidden=carried(trainee.hidden), whitener=heir.whitener)


def _schedule(rows: int, fresh: int, recipe: Recipe, random: np.random.Generator) -> Array:
    """The rows to step on: each of the last `fresh` ones in turn, and between them rows drawn from those before."""
    ends, turns = np.arange(rows - fresh, rows)[:, None] + 1, np.arange(recipe.replays + 1)
    reach = np.where(turns <= recipe.recent_replays, np.minimum(ends, _RECENT), ends) * (turns > 0)
    return np.ravel(ends - 1 - (random.random(reach.shape) * reach).astype(np.int64))


def train(trainee: Trainee, examples: Examples, classes: int, fresh: int, random: np.random.Generator) -> Trainee:
    """Learn the last `fresh` rows. An untrained net goes over all of them first."""
    recipe, rows = _recipe(classes), len(examples)
    first = 0 if trainee.steps else max(_FIRST_PASSES * rows, min(_FEWEST_FIRST_STEPS, 40 * rows))
    steps = np.concatenate([random.integers(rows, size=first), _schedule(rows, min(fresh, rows), recipe, random)])
    net, descent = trainee.net, Descent()
    more = max(classes, 1) - len(net.base)  # A new class starts out unlikely.
    output, mean_output = (np.vstack([each, np.zeros((more, each.shape[1]))]) for each in (trainee.output, net.output))
    descent.base, descent.mean_base = (
        np.append(each, np.full(more, each.min() - 1)) for each in (trainee.base, net.base)
    )
    descent.net = net_arrays(replace(net, hidden=trainee.hidden, output=output))
    descent.mean_hidden, descent.mean_output = in_lanes(net.hidden), in_lanes(mean_output)
    descent.classifies, descent.steps = classes > 0, trainee.steps
    descent.rate, descent.decay, descent.memory = recipe.rate, _DECAY, recipe.memory
    weights, shifts = examples.balanced(classes)
    descent.values, descent.labels, descent.weights = examples.values, examples.labels, np.minimum(weights, HEAVIEST)
    descent.shifts, descent.whitener = in_lanes(-shifts, UNKNOWN).ravel(), in_lanes(trainee.whitener)
    descent.error_lanes, descent.direction_lanes = in_lanes(shifts), zero_lanes(descent.whitener.shape[1])
    descent.errors, descent.direction = descent.error_lanes.ravel(), descent.direction_lanes.ravel()
    descent.slopes = zero_lanes(len(descent.net.units))
    descend(descent, steps)
    tables = (descent.mean_hidden, descent.mean_output, descent.net.hidden, descent.net.output)
    mean_hidden, mean_output, hidden, output = (table.reshape(len(table), -1) for table in tables)
    net = replace(net, hidden=mean_hidden, output=mean_output, base=descent.mean_base)
    return Trainee(net, hidden, output, descent.base, trainee.whitener, descent.steps)
