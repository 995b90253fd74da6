"""Training the net by stochastic gradient descent."""

from ...core.jit.kernels import Array, kernel, signed, single, step, unsigned
from ...core.jit.simd import above, add_product, every
from ...core.jit.structs import Bundle, array, inner, integer, lanes, real, short_loops
from ..serving.kernels import NetArrays, activate, net_score, softmax

_AVERAGE_EVERY = 512  # Steps
LARGEST_ERROR = 3.0
HEAVIEST = 10.0  # The most that one row's weight may lengthen a step.


class Descent(Bundle):
    net = inner(NetArrays)
    classifies = integer()
    rate = real()
    decay = real()
    memory = real()  # The average spans about so many steps.
    steps = integer()
    base = array("f4")
    shifts = array("f4")  # [class]: what the scores have on top while the weights are balanced
    whitener = lanes(2)  # [input, group]: the inverse covariance of the first inputs
    mean_hidden = lanes(2)
    mean_output = lanes(2)
    mean_base = array("f4")
    values = array("f8", 2)
    labels = array("f8")
    weights = array("f8")
    # Scratch. Each pair is the same memory.
    errors = array("f4")
    error_lanes = lanes()
    direction = array("f4")
    direction_lanes = lanes()
    slopes = lanes()


@step
def _errors(descent: Descent, label: float) -> None:
    short_loops()
    net, errors = descent.net, descent.errors
    for each in range(len(errors)):
        errors[each] = descent.shifts[each]
    for each in range(len(net.output)):
        errors[each] += descent.base[each] + net_score(net, each)
    if descent.classifies:
        softmax(descent.error_lanes)
        errors[unsigned(label)] -= single(1)
    else:
        errors[0] = min(max(errors[0] - label, -LARGEST_ERROR), LARGEST_ERROR)


@step
def _whiten(descent: Descent, count: int) -> tuple[int, float]:
    """Find the step's direction among the whitened inputs. Returns how many the row has, and its squared length."""
    short_loops()
    net, whitened, length = descent.net, 0, single(0)
    while net.places[unsigned(whitened)] < len(descent.whitener):
        whitened += 1
    for group in range(descent.whitener.shape[1]):
        direction = every(0)
        for index in range(whitened):
            direction = add_product(direction, descent.whitener[unsigned(net.places[index]), group], net.inputs[index])
        descent.direction_lanes[group] = direction
    for index in range(count):
        length += net.inputs[index] * (
            descent.direction[unsigned(net.places[index])] if index < whitened else net.inputs[index]
        )
    return whitened, length


@step
def _move(weights: Array, slopes: Array, factor: float) -> None:
    for part in range(len(slopes) // 4):
        for group in range(4):
            weights[4 * part + group] = add_product(weights[4 * part + group], slopes[4 * part + group], factor)


@step
def _average(weights: Array, mean: Array, kept: float, share: float) -> None:
    for row in range(len(weights)):
        for group in range(weights.shape[1]):
            weights[row, group] *= kept
            mean[row, group] = add_product(mean[row, group], weights[row, group] - mean[row, group], share)


@kernel
def descend(descent: Descent, rows: Array) -> None:
    """Take a step on each of these rows. Now and then the weights decay, and join their running average."""
    short_loops()
    net, slopes, errors = descent.net, descent.slopes, descent.errors
    usual = single(2 * len(net.places))
    for start in range(0, len(rows), _AVERAGE_EVERY):
        steps = min(_AVERAGE_EVERY, len(rows) - start)
        for at in range(start, start + steps):
            row = unsigned(rows[at])
            count = activate(net, descent.values[row])
            _errors(descent, descent.labels[row])
            whitened, length = _whiten(descent, count)
            # An outlier, or a row of very many inputs, would overshoot.
            rate = single(-descent.rate * descent.weights[row] * min(1, min(usual, 100) / length))
            for group in range(len(slopes)):
                unit, slope = net.units[group], every(0)
                for each in range(len(net.output)):
                    slope = add_product(slope, net.output[each, group], errors[each])
                    net.output[each, group] = add_product(net.output[each, group], unit, rate * errors[each])
                slopes[group] = slope * above(unit, 0) * rate
            for each in range(len(net.output)):
                descent.base[each] += rate * errors[each]
            for place in range(len(descent.whitener)):
                _move(net.hidden[place], slopes, descent.direction[place])
            for index in range(signed(whitened), count):
                _move(net.hidden[unsigned(net.places[index])], slopes, net.inputs[index])
        descent.steps += steps
        kept = single((1 - descent.rate * descent.decay) ** steps)
        share = single(min(steps / min(descent.memory, descent.steps / 4), 1))
        _average(net.hidden, descent.mean_hidden, kept, share)
        _average(net.output, descent.mean_output, kept, share)
        for each in range(len(net.output)):
            descent.mean_base[each] += (descent.base[each] - descent.mean_base[each]) * share
