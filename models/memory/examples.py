"""Labelled rows to fit on."""

import msgspec
import numpy as np

from ...core.jit.kernels import Array

GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread evenly between 0 and 1, and no cycle in the rows is in tune with them.


class Examples(msgspec.Struct, frozen=True):
    values: Array  # f8 [row, column]: NaN if missing, and a category's code
    labels: Array  # f8: a class's index, or the number
    weights: Array  # f8: how many rows of the stream it stands for, times the user's weight
    numbers: Array  # i8: its place in the stream

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Array) -> "Examples":
        return Examples(self.values[rows], self.labels[rows], self.weights[rows], self.numbers[rows])

    def since(self, number: int) -> "Examples":
        return self[int(np.searchsorted(self.numbers, number)) :]

    def before(self, number: int) -> "Examples":
        return self[: int(np.searchsorted(self.numbers, number))]

    def sample(self, most: int) -> Array:
        """The values of evenly spread rows, as `[column, row]`."""
        rows = (np.arange(most) * GOLDEN % 1 * len(self)).astype(int) if len(self) > most else slice(None)
        values = np.ascontiguousarray(self.values[rows].T)
        return np.where(np.isinf(values), np.nan, values)

    def balanced(self, classes: int) -> tuple[Array, Array]:
        """Weights whose mean in each class is 1, and the log of what each class's were divided by.

        A fit on those, with the logs added to its scores, is calibrated as if on the true weights. It is steadier,
        since a thinned class no longer has a few rows that count for many.
        """
        labels = self.labels.astype(np.intp) if classes else np.zeros(len(self), np.intp)
        counts = np.bincount(labels, minlength=classes)
        means = np.where(counts, np.bincount(labels, self.weights, classes), self.weights.mean()) / np.maximum(
            counts, 1
        )
        return self.weights / means[labels], np.log(means / self.weights.mean())
