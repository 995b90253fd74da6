"""Minimise the log loss of the networks by Adam. A step takes a few pairs from each of many tables."""

import numpy as np
from scipy import sparse

from driftmill.batch.dedup.scoring.network import HIDDEN, RIVALS, ROLES, Network
from driftmill.batch.dedup.scoring.signs import SIGNS

_CONTEXT_UNITS = 32
_STEP_TABLES, _STEP_PAIRS = 96, 12
_RATE, _DECAY = 0.006, 0.14
_STAKE_PER_ROW = 0.08
_CONTEXT_NOISE = 0.12  # It keeps the networks from knowing a table by its context.


def _new_network(random, context_size):
    def drawn(rows, columns, scale):
        return (random.standard_normal((rows, columns)) * scale / np.sqrt(rows)).astype(np.float32)

    context = drawn(context_size + 1, _CONTEXT_UNITS, 1), drawn(_CONTEXT_UNITS + 1, HIDDEN + RIVALS, 0.3)
    return Network(*context, drawn(SIGNS, HIDDEN, 1.5), drawn(HIDDEN, RIVALS, 0.3))


def _summing(groups, count):
    """A matrix that adds up the rows of each group."""
    return sparse.csc_array(
        (np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1)), (count, len(groups))
    )


def _with_ones(values):
    return np.column_stack([values, np.ones(len(values), np.float32)])


def _forward(network, context, context_of, signs):
    """The evidence, and a function from the loss's slope in it to its slopes in the weights."""
    read, biases, factors = network.read_context(context)
    hidden = np.maximum(signs @ network.inputs + biases[context_of], 0)
    plain, factor = hidden @ network.outputs, factors[context_of]

    def backward(slope):
        to_plain = slope * factor
        to_hidden = (to_plain @ network.outputs.T) * (hidden > 0)
        by_context = _summing(context_of, len(context))
        to_out = np.hstack([by_context @ to_hidden, (by_context @ (slope * plain)) * factors * (2 - factors)])
        to_read = (to_out @ network.context_out[:-1].T) * (read > 0)
        return _with_ones(context).T @ to_read, _with_ones(read).T @ to_out, signs.T @ to_hidden, hidden.T @ to_plain

    return plain * factor, backward


def _against_all(evidence):
    """The odds in nats, and each rival's share of the doubt."""
    least = evidence.min(axis=1, keepdims=True)
    rivals = np.exp(np.maximum(least - evidence, -30))
    total = rivals.sum(axis=1, keepdims=True)
    return (least - np.log(total))[:, 0], rivals / total


def _runs(starts, counts):
    return np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)


def _weights(table):
    """A wrong merge counts more where there are few right ones. Large tables and crowds count less than their size."""
    stake = table.weights[table.is_match].sum() + _STAKE_PER_ROW * table.rows + 3
    crowd = (2 * table.near_signs[:, 2].astype(np.float32)) ** 4
    return table.weights / stake**0.85 / np.sqrt(np.maximum(crowd / 6, 1))


class Pool:
    """The examples of all tables, end to end."""

    def __init__(self, tables):
        def joined(name):
            return np.concatenate([getattr(table, name) for table in tables])

        self.context, self.field_signs, self.field_of = joined("context"), joined("field_signs"), joined("field_of")
        self.row_signs, self.near_signs = joined("row_signs"), joined("near_signs")
        self.is_match, self.weights = joined("is_match"), np.concatenate(list(map(_weights, tables)))
        self.widths, self.sizes = np.array([(len(table.context), len(table.weights)) for table in tables]).T
        self.filled = np.concatenate([np.bincount(table.pair_of, minlength=len(table.weights)) for table in tables])
        counts = self.widths, self.sizes, self.filled
        self.first_context, self.first_pair, self.first_filled = (np.cumsum(each) - each for each in counts)

    def odds(self, networks, tables, pairs, table_of, noise=lambda context: context):
        """`table_of` indexes `tables`. Returns the odds in nats, and the way back to the weights."""
        widths, filled = self.widths[tables], self.filled[pairs]
        context, firsts = noise(self.context[_runs(self.first_context[tables], widths)]), np.cumsum(widths) - widths
        fields, pair_of = _runs(self.first_filled[pairs], filled), np.repeat(np.arange(len(pairs)), filled)
        inputs = (
            (context, firsts[table_of][pair_of] + self.field_of[fields], self.field_signs[fields]),
            (context[firsts], table_of, self.row_signs[pairs]),
            (context[firsts], table_of, self.near_signs[pairs]),
        )
        (by_field, by_row, near), backs = zip(
            *(_forward(n, c, of, signs.astype(np.float32)) for n, (c, of, signs) in zip(networks, inputs, strict=True)),
            strict=True,
        )
        alone, shares = _against_all(_summing(pair_of, len(pairs)) @ by_field + by_row)
        correction, near_shares = _against_all(near)

        def backward(slope, slope_alone):
            both = (slope + slope_alone)[:, None] * shares
            return backs[0](both[pair_of]), backs[1](both), backs[2](slope[:, None] * near_shares)

        return alone + correction, alone, backward


def _chance(nats):
    return 1 / (1 + np.exp(-nats.clip(-30, 30)))


def fit(tables, steps, seed=0):
    pool, random = Pool(tables), np.random.default_rng(seed)
    networks = [_new_network(random, pool.context.shape[1]) for _ in ROLES]
    weights = [weight for network in networks for weight in network]
    means, squares = ([np.zeros_like(weight) for weight in weights] for _ in range(2))

    def noise(context):
        return context + _CONTEXT_NOISE * random.standard_normal(context.shape, np.float32)

    for step in range(1, steps + 1):
        chosen = random.integers(len(tables), size=_STEP_TABLES)
        taken = np.minimum(pool.sizes[chosen], _STEP_PAIRS)
        table_of = np.repeat(np.arange(_STEP_TABLES), taken)
        sizes = pool.sizes[chosen][table_of]
        pairs = pool.first_pair[chosen][table_of] + random.integers(sizes)
        odds, alone, backward = pool.odds(networks, chosen, pairs, table_of, noise)
        say, is_match = (pool.weights[pairs] * sizes / taken[table_of]).astype(np.float32), pool.is_match[pairs]
        # The odds of the rows alone are used to check clusters, so they should be about right too.
        slopes = backward(say * (_chance(odds) - is_match), 0.2 * say * (_chance(alone) - is_match))
        rate = _RATE * min(step / 100, 1 - step / (steps + 1))
        for weight, slope, mean, square in zip(weights, sum(slopes, ()), means, squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += max(0.01, 1 / step) * (slope * slope - square)
            weight -= rate * (mean / (np.sqrt(square) + 1e-6) + _DECAY * weight)
    return networks


def save(networks, path):
    named = {f"{name}_{role}": weight for role in ROLES for name, weight in networks[role]._asdict().items()}
    np.savez_compressed(path, **{name: weight.astype(np.float16) for name, weight in named.items()})
