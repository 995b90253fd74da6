"""Linear and nearest-centre models over standardised inputs."""

import math

from ....core.jit.kernels import Array, single, step
from ....core.jit.simd import WIDTH, add_product, every, exp, lane, larger, largest, log, only, total
from ....core.jit.structs import short_loops
from .arrays import FAST, NEAREST, SLOW, Experts, State

_FAST_RATE = 2.0
_CENTRE_PULL = 0.3
_NEAREST_FLOOR = 0.01
_CATEGORY_RATE = 0.6
_CATEGORY_MEMORY = 100  # Rows, after which a category's rate stops falling.
PROBES = 4
CODE_BITS = 32  # A category's key is its column plus one, and then its code.
_HEAVIEST_STEP = 4  # A row's weight lengthens a linear model's step up to so many times; more would overshoot.
_NEGLIGIBLE_ERROR = 0.01
_FEW_INPUTS = 16  # With no more, a step is quicker than deciding to skip it.


@step
def softmax(scores: Array, absent: Array, shares: Array, groups: int) -> None:
    short_loops()
    top = scores[0] + absent[0]
    for group in range(1, groups):
        top = larger(top, scores[group] + absent[group])
    peak, mass = largest(top), every(0)
    for group in range(groups):
        shares[group] = exp(scores[group] + absent[group] - peak)
        mass += shares[group]
    mass = every(total(mass))
    for group in range(groups):
        shares[group] /= mass


@step
def descend(weights: Array, inputs: Array, shares: Array, label: int, rate: float, groups: int) -> None:
    """One step of softmax regression, for a model that gave the classes these shares."""
    short_loops()
    for group in range(groups):
        errors = only(label - WIDTH * group) - shares[group]
        if len(inputs) <= _FEW_INPUTS or largest(errors * errors) > _NEGLIGIBLE_ERROR**2:
            change = errors * rate
            for column in range(len(inputs)):
                weights[group, column] = add_product(weights[group, column], change, inputs[column])


@step
def damped(length: float, inputs: Array) -> float:
    """What makes a rate mean the same for any number of inputs and for far-out rows."""
    return single(2) / (length + single(len(inputs) + 10))


@step
def stride(state: State, row: int) -> float:
    """How many times longer than usual a row makes a linear model's step."""
    return single(min(state.scratch.weights[row], single(_HEAVIEST_STEP)))


def home_slot(column: int, code: int, slots: int) -> int:
    return (code + 7919 * column) * PROBES & slots - 1


_home_slot = step(home_slot)


@step
def _slot(experts: Experts, column: int, code: float, learning: bool) -> int:
    """Where a category's weights are, or -1.

    A newcomer wears down the weakest of the slots it may use, and takes it when that is spent (Misra and Gries).
    It learns from its second row on, so unique ids add nothing to any score.
    """
    short_loops()
    if not code >= 0:
        return -1
    key = (int(column) + 1 << CODE_BITS) + int(code)
    keys, counts = experts.category_keys, experts.category_counts
    home = _home_slot(int(column), int(code), len(keys))
    weakest = home
    for slot in range(home, home + PROBES):
        if keys[slot] == key:
            return slot
        if counts[slot] < counts[weakest]:
            weakest = slot
    if learning:
        counts[weakest] -= 1
        if counts[weakest] <= 0:
            keys[weakest], counts[weakest] = key, 1
            for group in range(len(experts.absent)):
                experts.category_weights[weakest, group] = every(0)
    return -1


@step
def consult(state: State, values: Array, row: int, label: int, groups: int) -> None:
    """Write the shared experts' raw votes on a row and, given its label, let them learn it."""
    short_loops()
    experts, scratch = state.experts, state.scratch
    inputs, votes, slots = scratch.inputs[row], scratch.votes, scratch.slots
    for index in range(len(slots)):
        column = experts.nominal_columns[index]
        slots[index] = _slot(experts, column, values[column], label >= 0)
    length = single(0)
    for group in range(groups):
        slow, length = every(0), single(0)
        for index in range(len(slots)):
            if slots[index] >= 0:
                slow += experts.category_weights[slots[index], group]
        fast, distance = slow, every(_NEAREST_FLOOR)
        pull = only(label - WIDTH * group) * _CENTRE_PULL
        for column in range(len(inputs)):
            value = every(inputs[column])
            length += inputs[column] * inputs[column]
            slow += experts.linear[SLOW, group, column] * value
            fast += experts.linear[FAST, group, column] * value
            gap = value - experts.centres[group, column]
            distance += gap * gap
            experts.centres[group, column] = add_product(experts.centres[group, column], gap, pull)
        votes[SLOW, row, group], votes[FAST, row, group], votes[NEAREST, row, group] = slow, fast, distance
    shares = votes[SLOW, row]
    softmax(shares, experts.absent, shares, groups)
    if label < 0:
        return
    softmax(votes[FAST, row], experts.absent, scratch.shares, groups)
    # The slow model discounts a label by the chance that it is noise, so its boundary can become sharp.
    hit, damping = lane(shares, label), damped(length - single(1), inputs)  # The bias is no part of the length.
    damping *= stride(state, row)
    rate = hit * single(experts.slow_rate * damping) / (hit + single(experts.noise))
    descend(experts.linear[SLOW], inputs, shares, label, rate, groups)
    for index in range(len(slots)):
        slot = slots[index]
        if slot >= 0:
            experts.category_counts[slot] = min(experts.category_counts[slot] + 1, _CATEGORY_MEMORY)
            rate = stride(state, row) * _CATEGORY_RATE / math.sqrt(experts.category_counts[slot])
            for group in range(groups):
                experts.category_weights[slot, group] += (only(label - WIDTH * group) - shares[group]) * rate
    descend(experts.linear[FAST], inputs, scratch.shares, label, _FAST_RATE * damping, groups)


@step
def take_logs(state: State, row: int, groups: int) -> None:
    """Turn the slow model's shares and the distances to the centres into votes."""
    short_loops()
    votes = state.scratch.votes
    for group in range(groups):
        votes[SLOW, row, group] = log(votes[SLOW, row, group] + state.experts.noise)
        votes[NEAREST, row, group] = 0 - log(votes[NEAREST, row, group])
