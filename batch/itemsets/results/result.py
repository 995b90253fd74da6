"""A result that is produced as it is read, so that it can be streamed to a file whatever its size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

import polars as pl

from ..limits import MAX_ROWS, check_memory, check_rows
from ..query import Query, RuleQuery
from ..workers import Workers
from .selection import best_first, top, without_redundant
from .tables import with_names

Part = Iterator[pl.DataFrame]

SORTED_ROWS = 1_000_000


@dataclass
class Result:
    """`parts` are independent of each other, and their rows in turn are the result. It can be read once."""

    parts: list[Part]
    query: Query
    workers: Workers
    names: dict[str, str] = field(default_factory=dict)  # of products, by their codes
    _held: list[tuple[int, float]] = field(default_factory=list, init=False)  # rows and bytes of each batch in memory

    @property
    def _measure(self) -> str:
        return self.query.sort_by if isinstance(self.query, RuleQuery) else "count"

    @property
    def _prunes(self) -> bool:
        return isinstance(self.query, RuleQuery) and self.query.prune

    def _filtered(self, part: Iterable[pl.DataFrame]) -> Part:
        for batch in part:
            if isinstance(self.query, RuleQuery) and self.query.min_lift:
                batch = batch.filter(pl.col("lift") >= self.query.min_lift)
            yield without_redundant(batch) if self._prunes else batch

    def table(self, max_rows: int = MAX_ROWS) -> pl.DataFrame:
        """All rows in memory: in the order they were found or, with `top`, best first."""
        return with_names(self._table(max_rows), self.names)

    def batches(self) -> Part:
        """All rows, a bounded number at a time: best first if there are at most `SORTED_ROWS`."""
        return (with_names(batch, self.names) for batch in self._batches())

    def _table(self, max_rows: int = MAX_ROWS) -> pl.DataFrame:
        def gather(part: Part) -> list[pl.DataFrame]:
            batches = self._filtered(part)
            if self.query.top and not self._prunes:
                return top(batches, self._measure, self.query.top)
            gathered = []
            for batch in batches:
                gathered.append(batch)
                self._held.append((batch.height, batch.estimated_size()))
                rows, size = map(sum, zip(*self._held, strict=True))
                check_rows(rows, max_rows)
                check_memory(size, "held as a table (the commands stream it to a file), the result")
            return gathered

        batches = list(chain.from_iterable(self.workers.map(gather, self.parts, brief=True)))
        table = pl.concat(batches) if len(batches) > 1 else batches[0]
        if self._prunes and len(batches) > 1:
            table = without_redundant(table)
        return top([table], self._measure, self.query.top)[0] if self.query.top else table

    def _batches(self) -> Part:
        whole = self.query.top or self._prunes
        waiting, rows = [], 0
        for batch in [self._table()] if whole else self._filtered(chain.from_iterable(self.parts)):
            waiting.append(batch)
            check_rows(rows := rows + batch.height)
            if rows > SORTED_ROWS:
                yield from waiting
                waiting.clear()
        if waiting:
            yield best_first(pl.concat(waiting), self._measure)
