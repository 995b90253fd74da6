"""The small networks that turn signs into evidence, and the model of one table that they give.

There is one for a field, one for the whole rows and one for their neighbours. Each has a part that reads the context,
once for a table, and a part that reads a pair's signs. `benchmarks/dedupe_fit` fits the weights.
"""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array
from ....core.jit.simd import WIDTH
from ....core.jit.structs import Bundle, array, integer, lanes, real, zero_lanes
from .compare import BLANK, LEVELS
from .signs import SIGNS

RIVALS = WIDTH  # The explanations of a pair that a match must beat.
HIDDEN = 4 * WIDTH
FIELD, ROW, NEAR = ROLES = range(3)
WEIGHTS_FILE = Path(__file__).with_name("static") / "weights.npz"


class Network(NamedTuple):
    context_in: Array  # The last row is the bias, here and in the next.
    context_out: Array
    inputs: Array  # By sign and hidden unit.
    outputs: Array  # By hidden unit and rival.

    def read_context(self, context: Array) -> tuple[Array, Array, Array]:
        """The context's hidden layer, the bias that it gives each unit, and the factor on each rival's evidence."""
        hidden = np.maximum(context @ self.context_in[:-1] + self.context_in[-1], 0)
        out = hidden @ self.context_out[:-1] + self.context_out[-1]
        return hidden, out[:, :HIDDEN], 1 + np.tanh(out[:, HIDDEN:])


@functools.cache
def fitted_networks() -> Sequence[Network]:
    """By role."""
    with np.load(WEIGHTS_FILE) as saved:
        return [Network(*(saved[f"{name}_{role}"].astype(np.float32) for name in Network._fields)) for role in ROLES]


class PairModel(Bundle):
    """The networks under one context. Its parts are the fields, then the whole rows, then their neighbours."""

    inputs: Array = lanes(3)  # By role and sign.
    biases: Array = lanes(2)  # By part.
    outputs: Array = lanes(2)  # By part and hidden unit: the evidence against each rival, in nats.
    prior: float = real()
    shift: float = real()  # In bits, for the threshold.
    merges_identical: int = integer()
    signs: Array = array(np.float32)
    hidden: Array = lanes()


def new_model(inputs: Array, biases: Array, outputs: Array, prior: float = 0, merges_identical: int = 1) -> PairModel:
    model = PairModel()
    model.inputs, model.biases = (
        zero_lanes(len(ROLES), SIGNS, HIDDEN // WIDTH),
        zero_lanes(len(biases), HIDDEN // WIDTH),
    )
    model.outputs = zero_lanes(len(biases), HIDDEN)
    for kept, given in ((model.inputs, inputs), (model.biases, biases), (model.outputs, outputs)):
        kept[:] = given.reshape(kept.shape)
    model.prior, model.merges_identical = prior, merges_identical
    model.signs, model.hidden = np.zeros(SIGNS, np.float32), zero_lanes(HIDDEN // WIDTH)
    return model


def model_in_context(context: Array, weights: Array, merges_identical: bool) -> PairModel:
    """`context` and `weights` are by field. The first field's context also serves the rows and their neighbours."""
    networks, biases, outputs = fitted_networks(), [], []
    for network, described in zip(networks, (context, context[:1], context[:1]), strict=True):
        _, bias, factors = network.read_context(described)
        biases.append(bias)
        outputs.append(network.outputs * factors[:, None])
    outputs[FIELD] *= weights[:, None, None]
    inputs = np.stack([network.inputs for network in networks])
    return new_model(inputs, np.concatenate(biases), np.concatenate(outputs), 0, merges_identical)


def model_of_levels(bits: Array) -> PairModel:
    """A model that only adds up `bits`, which are by field and level."""
    nats, parts = bits * math.log(2), len(bits) + 2
    inputs, outputs = np.zeros((len(ROLES), SIGNS, HIDDEN)), np.zeros((parts, HIDDEN, RIVALS))
    inputs[FIELD, : len(LEVELS), : len(LEVELS)] = np.eye(len(LEVELS))
    outputs[: len(bits), : len(LEVELS)] = (nats - nats[:, [BLANK]])[..., None]
    # Equal rivals take log(RIVALS) off the odds, for the rows and again for their neighbours.
    return new_model(inputs, np.zeros((parts, HIDDEN)), outputs, nats[:, BLANK].sum() + 2 * math.log(RIVALS))
