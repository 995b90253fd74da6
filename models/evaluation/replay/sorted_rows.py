"""A table that is sorted by its label is no stream: its last rows would give a model of the last class alone."""

import numpy as np
import polars as pl

from ....formats.tables.reader import join_batches
from ....formats.values.cells import as_text
from ...features.cells import ANY_UNIT, numbers

_MOST_ROWS = 200_000
_MOST_CELLS = 20_000_000
_FEWEST_PER_RUN = 5


class SortedRows:
    """Keeps an even sample of the rows for as long as their labels may be sorted."""

    def __init__(self, regression: bool) -> None:
        self._regression = regression
        self._sample: list[tuple[pl.DataFrame, pl.DataFrame]] | None = []
        self._runs = pl.Series(dtype=pl.Float64 if regression else pl.String)
        self._rows, self._stride = 0, 1

    def add(self, table: pl.DataFrame, labels: pl.DataFrame) -> None:
        if self._sample is None or not self._stays_sorted(labels.to_series()):
            self._sample = None
            return
        skip = -self._rows % self._stride
        self._sample.append((table[skip :: self._stride], labels[skip :: self._stride]))
        self._rows += len(labels)
        while self._rows // self._stride > min(_MOST_ROWS, _MOST_CELLS // (table.width + 1)):
            tables, given = map(join_batches, zip(*self._sample, strict=True))
            self._sample, self._stride = [(tables[::2], given[::2])], 2 * self._stride

    def shuffled(self, seed: int) -> tuple[pl.DataFrame, pl.DataFrame] | None:
        """The sample and its labels, if all rows were sorted."""
        if not self._sample or len(self._runs) < 2 or self._rows < _FEWEST_PER_RUN * len(self._runs):
            return None
        table, labels = map(join_batches, zip(*self._sample, strict=True))
        order = np.random.default_rng(seed).permutation(len(labels))
        return table[order], labels[order]

    def _stays_sorted(self, labels: pl.Series) -> bool:
        cells = (
            pl.Series(numbers(labels, ANY_UNIT)[0], dtype=pl.Float64).drop_nans()
            if self._regression
            else as_text(labels)
        )
        runs = pl.concat([self._runs, cells.drop_nulls()]).rle().struct.field("value")
        if self._regression:
            self._runs = runs.gather([0, -1]) if len(runs) > 1 else runs
            return runs.is_sorted() or runs.is_sorted(descending=True)
        self._runs = runs
        return len(runs) <= _MOST_ROWS and runs.n_unique() == len(runs)
