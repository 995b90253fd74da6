"""What a model said about rows whose labels are known."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import polars as pl

from ...core.jit.kernels import Array
from ...formats.values.cells import distinct, text_of
from ..features.cells import ANY_UNIT, Label, class_key, numbers

if TYPE_CHECKING:
    from ..serving.model import Model

LEAST_PROBABILITY = 1e-4  # Keeps the log loss of one confident mistake finite.
_MOST_UNKNOWN, _LONGEST_NAME = 3, 200


class Answers(NamedTuple):
    classes: list[str]
    """Empty for regression."""
    said: Array
    """Probabilities as `[row, class]`, or each row's prediction and the two ends of its interval."""
    truth: Array
    """Indices into `classes`, or numbers."""
    predicted: Array
    weights: Array

    @property
    def rows(self) -> int:
        return len(self.truth)

    def take(self, rows: slice | Array) -> Self:
        return type(self)(self.classes, self.said[rows], self.truth[rows], self.predicted[rows], self.weights[rows])

    def pruned(self) -> Self:
        """Without the classes that these rows have nothing to do with."""
        used = np.asarray(self.said.any(axis=0))
        if not self.classes or used.all():
            return self
        used[self.truth] = used[self.predicted] = True
        places = (used.cumsum() - 1).astype(np.int16)
        classes = [name for name, keep in zip(self.classes, used, strict=True) if keep]
        return type(self)(classes, self.said[:, used], places[self.truth], places[self.predicted], self.weights)

    def losses(self) -> Array:
        """Each row's log loss or squared error."""
        return self._losses(self.said[np.arange(self.rows), self.truth] if self.classes else self.predicted)

    def constant_losses(self) -> Array:
        """The losses of the best answer that is the same for every row: the class shares, or the mean."""
        return self._losses(self.shares()[self.truth] if self.classes else self.mean(self.truth))

    def _losses(self, said: Array | float) -> Array:
        """From the probability that was given to the true class, or from the number that was predicted."""
        said = np.asarray(said, np.float64)
        losses: Array = -np.log(said.clip(LEAST_PROBABILITY)) if self.classes else np.square(said - self.truth)
        return losses

    def shares(self) -> Array:
        return np.bincount(self.truth, self.weights, len(self.classes)) / float(self.weights.sum() or 1)

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights)) if self.rows else np.nan


def _weights(weights: Array | None, rows: int) -> Array:
    return np.ones(rows, np.float32) if weights is None else np.asarray(weights, np.float32)


def class_answers(
    classes: Sequence[Label],
    probabilities: Array,
    labels: pl.Series,
    predicted: Array | None = None,
    weights: Array | None = None,
) -> Answers:
    """A label that is none of `classes` was given no probability. Rows with no label or no weight are left out."""
    names = [str(text_of(label)) for label in classes]
    places = {class_key(name): place for place, name in enumerate(names)} | {name: at for at, name in enumerate(names)}

    def place_of(text: str) -> int:
        if (place := places.get(text, places.get(class_key(text)))) is None:
            # A flood of junk labels shares one class, so that it costs no memory.
            if len(names) < len(classes) + _MOST_UNKNOWN:
                names.append(text[:_LONGEST_NAME])
            place = places[class_key(text)] = len(names) - 1
        return place

    cells, indices = distinct(labels)
    truth = np.array([-1 if text is None else place_of(text) for text in map(text_of, cells)], np.int16)[indices]
    said = np.zeros((len(labels), len(names)), np.float32)
    said[:, : len(classes)] = probabilities
    if predicted is None:
        predicted = said.argmax(axis=1) if names else truth
    answers = Answers(names, said, truth, predicted.astype(np.int16), _weights(weights, len(labels)))
    return answers.take((truth >= 0) & (answers.weights > 0))


def number_answers(said: Array, labels: pl.Series, weights: Array | None = None) -> Answers:
    """`said` holds each row's prediction and the two ends of its interval."""
    truth = np.asarray(numbers(labels, ANY_UNIT)[0], np.float64)
    answers = Answers([], said, truth, said[:, 0], _weights(weights, len(labels)))
    return answers.take(np.isfinite(truth) & (answers.weights > 0))


def answers_of(model: "Model", table: pl.DataFrame, labels: pl.Series, weights: Array | None = None) -> Answers:
    scored = model.answer(table)
    if scored.predicted is None:
        return number_answers(scored.said, labels, weights)
    return class_answers(model.classes, scored.said, labels, scored.predicted, weights)


def joined(blocks: Sequence[Answers]) -> Answers:
    """The rows of all blocks, whose classes may differ."""
    classes = list(dict.fromkeys(name for block in blocks for name in block.classes))
    aligned = [block if block.classes == classes else _with_classes(block, classes) for block in blocks]
    return Answers(classes, *(np.concatenate(field) for field in list(zip(*aligned, strict=True))[1:]))


def _with_classes(block: Answers, classes: list[str]) -> Answers:
    place_of = {name: place for place, name in enumerate(classes)}
    places = np.array([place_of[name] for name in block.classes], np.int16)
    said = np.zeros((block.rows, len(classes)), np.float32)
    said[:, places] = block.said
    return Answers(classes, said, places[block.truth], places[block.predicted], block.weights)
