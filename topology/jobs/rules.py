"""The job `rules`: association rules over windows of a topic's baskets.

decode -> windows (-> head items to shards, and back) -> Redis hash `rules`, topic `<job>.changes`
"""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from typing import Annotated, Any

import msgspec
import polars as pl

from ...batch.itemsets.query import Measure, Method, RuleQuery
from ...batch.itemsets.streaming.events import admit
from ...batch.itemsets.streaming.rule_changes import Board
from ...batch.itemsets.streaming.windows import MEMORY_MB, BasketWindows, Closed, Spans
from ...batch.itemsets.tasks import serve
from ...batch.itemsets.workers import Workers
from ...core.errors import DriftmillError
from ...formats.baskets.python_lists import from_lists
from ..runtime.context import Changes, Context
from ..runtime.job import Job, JobSettings, ShardCount
from ..runtime.rows import Rows

CHANGES = "changes"
_QUERY = tuple(field.name for field in fields(RuleQuery))

Baskets = Annotated[int, msgspec.Meta(ge=1, le=10_000_000)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Items = str | int | tuple[str | int, ...]


class RulesSettings(JobSettings, frozen=True, kw_only=True):
    items: str = "items"
    match_case: bool = False
    window: Baskets | None = None
    slide: Baskets | None = None
    window_s: Seconds | None = None
    slide_s: Seconds | None = None
    lateness_s: Seconds | None = None
    time: str | None = None

    min_confidence: float
    min_support: float | None = None
    min_count: int | None = None
    min_lift: float | None = None
    negative: bool = False
    antecedent: Items = ()
    consequent: Items = ()
    max_length: int | None = None
    max_antecedent: int | None = None
    max_consequent: int = 1
    prune: bool = False
    top: int | None = None
    sort_by: Measure = "lift"
    method: Method = "eclat"

    memory_mb: Annotated[int, msgspec.Meta(ge=1)] = MEMORY_MB
    threads: Annotated[int, msgspec.Meta(ge=1, le=1024)] | None = None
    shards: ShardCount = 0

    def __post_init__(self) -> None:
        self.spans()
        self.query()

    def query(self) -> RuleQuery:
        return RuleQuery(**{name: getattr(self, name) for name in _QUERY})

    def spans(self) -> Spans:
        if self.window and (self.window_s, self.slide_s, self.lateness_s, self.time) == (None,) * 4:
            return Spans(self.window, self.slide or self.window)
        if self.window_s and (self.window, self.slide) == (None, None):
            slide_s = self.window_s if self.slide_s is None else self.slide_s
            lateness_s = slide_s / 10 if self.lateness_s is None else self.lateness_s
            return Spans(round(1000 * self.window_s), round(1000 * slide_s), round(1000 * lateness_s))
        raise DriftmillError("set window (in baskets) with slide, or window_s with slide_s, lateness_s and time")


class RulesJob(Job[RulesSettings]):
    Settings = RulesSettings
    outputs = (CHANGES,)
    tunable = ("shards", "threads", "memory_mb", *_QUERY)  # The saved baskets do not depend on what is asked of them.

    def __init__(self, settings: RulesSettings, context: Context, saved: Mapping[str, bytes]) -> None:
        super().__init__(settings, context, saved)
        workers, shards = Workers.local(settings.threads), context.shards
        workers = Workers(workers.threads, shards.scatter, shards.slots) if shards else workers
        self._windows = BasketWindows(
            settings.spans(), settings.query(), workers, saved, settings.match_case, settings.memory_mb
        )
        self._board = Board(settings.sort_by, saved)
        self._mine = context.agent("windows", self._close_all, in_thread=True)

    @classmethod
    def shard(cls, settings: RulesSettings) -> Callable[[Any], Any]:
        return serve

    @classmethod
    def warm_up(cls, settings: RulesSettings) -> None:
        windows = BasketWindows(Spans(2000, 50), settings.query(), Workers(), {})
        list(windows.add(from_lists([row % 251, row % 503, row // 100] for row in range(2200))))

    def _times(self, rows: Rows) -> pl.Series | None:
        if self.settings.time:
            return rows.column(self.settings.time)
        return pl.Series(rows.timestamps_ms()).cast(pl.Datetime("ms")) if self.settings.window_s else None

    async def take(self, rows: Rows) -> None:
        now_ms = int(1000 * time.time())
        baskets, timed, rejected = admit(self._windows, rows.table, self.settings.items, self._times(rows), now_ms)
        self.context.reject(rows, rejected)
        events = await self._mine(self._windows.add(baskets, timed), rows=len(baskets))
        self.context.send(CHANGES, [value for _, value in events], [key for key, _ in events])
        self.context.count("windows", CHANGES, len(events))
        if current := self._board.news():
            self.context.publish("rules", current)

    def _close_all(self, windows: Iterator[Closed]) -> list[tuple[bytes, bytes]]:
        return [event for window in windows for event in self._board.post(window)]

    def changes(self) -> Changes:
        return self._windows.changes() | self._board.changes()

    def figures(self) -> dict[str, Any]:
        noise = self._windows.store.noise
        figures = (noise._asdict() if noise else {}) | self._board.figures
        problem = figures.pop("problem", None)
        self.context.problem("window", problem and f"the last window could not be mined: {problem}")
        if self.settings.window_s and "window_end" in figures:
            figures |= {f"window_{edge}_at": figures[f"window_{edge}"] / 1000 for edge in ("start", "end")}
        return figures | {"sort_by": self.settings.sort_by}


JOB = RulesJob
