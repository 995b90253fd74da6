"""What happens to each row: it is predicted and then, if it has a label, learned."""

import math

import numpy as np

from ....core.jit.kernels import Array, kernel, signed, single, step, unsigned
from ....core.jit.simd import WIDTH, Lanes, every, first_equal, lane, largest, log, only, total
from ....core.jit.structs import short_loops
from ...drift.parallel_windows import RISE, observe
from .arrays import ALTERNATE, MAIN, NOWHERE, TREE_VOTES, Batch, Scoreboard, State, Tree
from .linear_models import consult, damped, descend, softmax, stride, take_logs
from .reading import read
from .routing import route

# The stages. A forest runs them apart, so that its trees can run on threads.
SHARED, TREE, JOIN, LEARN = 1, 2, 4, 8
PREDICT = SHARED | TREE | JOIN
_TRUST_EVERY = 16
_HEFT_MEMORY = 200  # Rows of a class in a leaf.
FLOOR = 0.02  # Added to each class count, so that no class is impossible.


@step
def sampled(tree: Tree, row: int) -> bool:
    """Whether the tree counts this row."""
    if tree.number == 0:
        return True
    mixed = np.uint64(row + tree.salt) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return bool(signed(mixed >> np.uint64(40)) < tree.share * 2**24)


@step
def tally(tree: Tree, leaf: int, label: int, change: int) -> None:
    tree.counts[leaf, label // WIDTH] += only(label % WIDTH) * change
    tree.nodes[leaf].rows += change


@step
def _miss(tree: Tree, leaf: int, label: int, groups: int) -> Lanes:
    """The squared errors of a leaf's class frequencies."""
    short_loops()
    squares = every(0)
    for group in range(groups):
        shares = (tree.counts[leaf, group] + tree.priors[leaf, group]) / (tree.nodes[leaf].rows + 1)
        errors = only(label - WIDTH * group) - shares
        squares += errors * errors
    return squares


@step
def _vote_linear(state: State, tree: Tree, row: int, label: int, groups: int) -> None:
    """Write the vote of the leaf's linear model on a row and, given its label, let the model learn it."""
    short_loops()
    inputs, weights, length = tree.inputs, tree.weights[tree.reached[MAIN, row]], single(0)
    vote = state.scratch.votes[unsigned(TREE_VOTES + 2 * tree.number + 1), row]
    for group in range(groups):
        score, length = weights[group, unsigned(len(tree.columns))], single(0)
        for attribute in range(len(tree.columns)):
            value = inputs[attribute] = state.scratch.inputs[row, tree.columns[attribute]]
            score += weights[group, attribute] * value
            length += value * value
        vote[group] = score
    if label >= 0:
        softmax(vote, state.experts.absent, tree.shares, groups)
        descend(weights, inputs, tree.shares, label, tree.rate * (damped(length, inputs) * stride(state, row)), groups)


@step
def _weigh_leaf(tree: Tree, leaf: int, label: int, weight: float) -> None:
    """Splits are chosen by numbers of rows, so weights need no place in the window or the histograms."""
    rate = max(1 / (lane(tree.counts[leaf], label) + 1), 1 / _HEFT_MEMORY)
    tree.hefts[leaf, label // WIDTH] += only(label % WIDTH) * (rate * (weight - lane(tree.hefts[leaf], label)))


@step
def _vote_counts(state: State, tree: Tree, row: int, label: int, groups: int) -> None:
    """Write the vote of the leaf's class counts on a row and, given its label, count it."""
    short_loops()
    nodes, vote = tree.nodes, state.scratch.votes[unsigned(TREE_VOTES + 2 * tree.number), row]
    leaf, host = signed(tree.reached[MAIN, row]), signed(tree.hosts[row])
    for group in range(groups):
        vote[group] = log((tree.counts[leaf, group] + tree.priors[leaf, group]) * tree.hefts[leaf, group] + FLOOR)
    if label < 0:
        return
    if state.weighted:
        _weigh_leaf(tree, leaf, label, state.scratch.weights[row])
    number = state.window.rows + row
    place, counted = unsigned(number & state.window.mask), sampled(tree, number)
    tree.leaves[MAIN, place], tree.leaves[ALTERNATE, place] = leaf if counted else NOWHERE, NOWHERE
    if host != NOWHERE:
        rival = signed(tree.reached[ALTERNATE, row])
        lead = total(_miss(tree, leaf, label, groups) - _miss(tree, rival, label, groups))
        nodes[host].tested += 1
        nodes[host].lead += lead
        nodes[host].lead_squares += lead * lead
        if counted:
            tree.leaves[ALTERNATE, place] = rival
            tally(tree, rival, label, 1)
            nodes[rival].arrived += 1
    tally(tree, leaf, label, 1 * counted)
    nodes[leaf].arrived += counted


@step
def _score(board: Scoreboard, label: int, prediction: int) -> None:
    if prediction >= 0:
        board.confusion[label, prediction] += 1
        board.majority_hits += label == board.majority
        board.previous_hits += label == board.previous
    board.previous = label
    board.support[label] += 1
    if board.support[label] > board.support[board.majority]:
        board.majority = label


@step
def _weigh(state: State, row: int, label: int, shares: Array, groups: int) -> None:
    """Join the votes on a row into scores and shares. Given the label, learn whom to trust."""
    short_loops()
    experts, votes, scores = state.experts, state.scratch.votes, state.scratch.scores[row]
    for group in range(groups):
        score = every(0)
        for vote in range(len(votes)):
            score += votes[vote, row, group] * experts.trust[vote]
        scores[group] = score
    softmax(scores, experts.absent, shares, groups)
    if label >= 0 and state.mixed:
        for group in range(groups):
            errors = (only(label - WIDTH * group) - shares[group]) * state.scratch.weights[row]
            for vote in range(len(votes)):
                experts.slopes[vote] += votes[vote, row, group] * errors
        if (state.window.rows + row) % _TRUST_EVERY == 0:
            for vote in range(len(votes)):
                slope, experts.slopes[vote] = total(experts.slopes[vote]), every(0)
                experts.energy[vote] += (slope * slope - experts.energy[vote]) * 0.05
                change = experts.trust_rates[vote] * slope / math.sqrt(experts.energy[vote] + 0.1)
                experts.trust[vote] = max(experts.trust[vote] + change, 0.0)


@step
def _predict(state: State, row: int, groups: int, barred: int) -> int:
    """The class with the highest score, other than the barred one."""
    short_loops()
    prediction, best = -1, single(-1e20)
    for group in range(groups):
        scores = state.scratch.scores[row, group] + (state.experts.absent[group] - only(barred - WIDTH * group) * 1e30)
        if largest(scores) > best:
            best = largest(scores)
            prediction = WIDTH * group + first_equal(scores, best)
    return prediction


@step
def _judge(state: State, batch: Batch, index: int, row: int, groups: int) -> None:
    """Score the prediction for the batch's row `index`, which is the given row of this tick, and watch for drift."""
    label, window = signed(batch.labels[index]), state.window
    if state.scoreboard.support[unsigned(label)] == 0:  # A class cannot be predicted for the very row that brings it.
        batch.predictions[index] = _predict(state, row, groups, label)
    prediction = signed(batch.predictions[index])
    _score(state.scoreboard, label, prediction)
    if state.watching and observe(state.windows, 1.0 * (prediction != label)) == RISE:
        state.alarm = window.rows + row + 1
        state.onset = state.alarm - state.windows.length
        state.block_end = min(state.block_end, (window.rows | state.tick - 1) + 1)


@step
def _label(batch: Batch, index: int, stages: int) -> int:
    return signed(batch.labels[unsigned(index)]) if stages & LEARN else -1


@step
def _take(state: State, tree: Tree, batch: Batch, start: int, count: int, stages: int, groups: int) -> None:
    """Take so many rows from `start` on, which are those of a tick, through the stages.

    Each step has a loop of its own, short enough for the processor to work on several rows at once.
    """
    short_loops()
    if stages & SHARED and state.mixed:
        for row in range(count):
            consult(state, batch.values[unsigned(start + row)], row, _label(batch, start + row, stages), groups)
        for row in range(count):
            take_logs(state, row, groups)
    if stages & TREE:
        for row in range(count if state.mixed else 0):
            _vote_linear(state, tree, row, _label(batch, start + row, stages), groups)
        for row in range(count):
            _vote_counts(state, tree, row, _label(batch, start + row, stages), groups)
    if stages & JOIN:
        for row in range(count):
            shares = state.scratch.shares if stages & LEARN else batch.scores[unsigned(start + row)]
            _weigh(state, row, _label(batch, start + row, stages), shares, groups)
        for row in range(count):
            batch.predictions[unsigned(start + row)] = _predict(state, row, groups, signed(-1))
        for row in range(count if stages & LEARN else 0):
            _judge(state, batch, unsigned(start + row), row, groups)


@kernel
def run(state: State, tree: Tree, batch: Batch, start: int, stop: int, stages: int) -> int:
    """Take rows through the given stages, and return the first row not taken.

    Learning stops at the end of the block. Unless every stage is given, the rows must lie within one tick.
    """
    short_loops()
    window, learning, groups = state.window, stages & LEARN, len(tree.shares)
    while start < stop and not (learning and window.rows == state.block_end):
        count = min(stop - start, state.tick)
        if learning:
            count = min(count, state.block_end - window.rows, state.tick - (window.rows & state.tick - 1))
        if stages & SHARED:
            read(state, batch, start, count, learning != 0)
        if stages & TREE:
            route(tree, batch.values, start, count, learning != 0)
        if groups == 1:  # The compiler makes a copy with no loops over groups.
            _take(state, tree, batch, start, count, stages, signed(1))
        else:
            _take(state, tree, batch, start, count, stages, groups)
        start += count
        if learning and stages & JOIN:
            window.rows += count
    return start
