"""A batch on its way through the tree."""

import itertools
from collections.abc import Sequence

import numpy as np

from ...core.jit.kernels import Array
from ..features.pipeline import Encoded
from .kernels.arrays import Batch

_UNWEIGHTED = np.empty(0)


def batch_of(part: Encoded, predictions: Array) -> Batch:
    batch = Batch()
    batch.values, batch.labels, batch.predictions = part.values, part.labels, predictions
    batch.weights = _UNWEIGHTED if part.weights is None else part.weights
    return batch


class EncodedRows:
    """`predictions` fills as the rows are learned: indices into `classes`, or -1 while no class is known."""

    def __init__(self, parts: Sequence[Encoded]) -> None:
        self.parts, self.starts = parts, [0, *itertools.accumulate(map(len, parts))]
        self.predictions = np.full(self.starts[-1], -1, np.int32)
        spans = itertools.pairwise(self.starts)
        self.batches = [batch_of(part, self.predictions[slice(*span)]) for part, span in zip(parts, spans, strict=True)]
        self.classes = list(parts[-1].encoder.classes if parts else ())
        """Those at the last row, and then any that were predicted and have been dropped since."""

    def __len__(self) -> int:
        return self.starts[-1]

    def finish(self, number: int) -> None:
        """Translate a part's predictions from its own classes."""
        own, predictions = self.parts[number].encoder.classes, self.batches[number].predictions
        if own != self.parts[-1].encoder.classes[: len(own)]:
            self.classes += [
                own[index] for index in np.unique(predictions) if index >= 0 and own[index] not in self.classes
            ]
            places = {text: index for index, text in enumerate(self.classes)}
            predictions[:] = np.array([*(places.get(text, -1) for text in own), -1])[predictions]
