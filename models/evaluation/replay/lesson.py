"""Learning a file: what its columns are for, when each label arrives, and what comes of it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ....formats.source import Source
from ....formats.tables.reader import join_batches
from ....formats.values.cells import as_text, column_key
from ....formats.values.times import duration_of, is_day_first
from ...features.history import History
from ...features.target import infer_task
from ...learner import StreamLearner
from ...settings import LearnerSettings
from .events import EventBatch, EventFile, cells_of, in_order
from .keys import holds_times, suggested_keys
from .sorted_rows import SortedRows
from .steps import Replay
from .waiting import WaitingEvents

if TYPE_CHECKING:
    from ...serving.model import Model

_SERVED_ROWS = 10_000  # Without a delay, only so many of the last rows are replayed through the gate.
_DATE_SAMPLE_ROWS = 50_000


class LabelDelay(NamedTuple):
    """When a label arrives: so many rows or seconds after its event, or at the time in a column."""

    rows: int = 0
    seconds: float | None = None
    column: str | None = None

    @classmethod
    def parse(cls, text: str) -> "LabelDelay":
        if (digits := text.strip().replace(",", "").replace("_", "")).isdecimal() and len(digits) < 16:
            return cls(rows=int(digits))
        if (seconds := duration_of(text)) is None or seconds < 0:
            raise DriftmillError(f"a delay is a number of rows, or a time such as 30m, 12h or 7d, not {text!r}")
        return cls(seconds=seconds)

    @property
    def is_timed(self) -> bool:
        return self.seconds is not None or self.column is not None


class FileLesson:
    """`writes` keeps the rows for `written`, and `charted` the points for a report."""

    def __init__(
        self,
        source: Source,
        label: str,
        settings: LearnerSettings,
        delay: LabelDelay | None = None,
        *,
        writes: bool = False,
        probabilities: bool = False,
        charted: bool = False,
    ) -> None:
        verbatim = set(map(column_key, (*settings.ignore, *settings.keys)))
        used = set(map(column_key, (*settings.use, label, settings.weight or ""))) if settings.use else None

        def is_verbatim(name: str) -> bool:
            return column_key(name) in verbatim or (used is not None and column_key(name) not in used)

        file = self.file = EventFile(source, is_verbatim, writes)
        if file.sample.is_empty():
            raise source.error("it has no rows")
        self.label = file.column(label)
        self.delay = delay._replace(column=file.column(delay.column)) if delay and delay.column else delay
        self._arrival = self.delay or LabelDelay()
        self.settings = self._settle(settings)
        self._weight = self.settings.weight or source.weight_column
        self._withheld = [name for name in (self.label, self._weight, self._arrival.column) if name]
        if taken := set(self._withheld) & {*self.settings.keys, self.settings.time}:
            raise DriftmillError(f"the column {min(taken)!r} is not known when its row is answered: no key or time")
        regression = self.settings.task == "regression"
        #: Whether every row is answered as it would have been served, and not by the tree just before it learns it.
        self.serves_all = delay is not None or (writes and (probabilities or regression))
        self.history = History.of(self.settings)
        self._waiting, self._latest = WaitingEvents(self.history), -np.inf
        self._sorted = None if self.settings.time or self.history else SortedRows(regression)
        self.replay = Replay(StreamLearner(self.settings), self._refusal, probabilities, charted)

    def _settle(self, settings: LearnerSettings) -> LearnerSettings:
        """With the file's spelling of each column, and with what the file can tell of itself."""
        file, changes = self.file, dict[str, Any]()
        for name in ("nominal", "numeric", "ignore", "use", "keys"):
            changes[name] = tuple(dict.fromkeys(map(file.column, getattr(settings, name))))
        changes["weight"] = settings.weight and file.column(settings.weight)
        time = changes["time"] = file.column(settings.time) if settings.time else self._only_time(settings)
        file.day_first = settings.day_first
        if time:
            file.order_by(time, [self._arrival.column] if self._arrival.column else [])
        if file.day_first is None:
            dates = (column for column in file.sample[:_DATE_SAMPLE_ROWS] if _may_be_dates(column))
            shown = {is_day_first(column) for column in dates} - {None}
            file.day_first = shown.pop() if len(shown) == 1 else None
        if settings.task == "auto" and as_text(labels := file.sample.get_column(self.label)[:100_000]).count():
            changes["task"] = infer_task(labels)
        return replace(settings, day_first=file.day_first, **changes)

    def _only_time(self, settings: LearnerSettings) -> str | None:
        if not self._arrival.is_timed:
            return None
        others = self.file.sample.drop(self.label, self._arrival.column or self.label)
        found = [column.name for column in others if holds_times(column)]
        if len(found) != 1:
            raise self.file.source.error("say with --time which column holds each event's time")
        self.file.source.note(f"took {found[0]!r} for each event's time")
        return found[0]

    def _refusal(self, place: int, reason: str) -> DriftmillError:
        return self.file.source.error(f"row {self.file.row(place):,}: {reason}")

    def written(self, count: Callable[[int], object]) -> Iterator[pl.DataFrame]:
        """Learn the file, and give its rows with their answers."""
        return self.file.with_answers(map(join_batches, self.answers(count)))

    def answers(self, count: Callable[[int], object]) -> Iterator[list[pl.DataFrame]]:
        """Learn the file, giving each batch's answers in pieces. `count` hears of the rows done."""
        batches, replay = self.file.batches(), self.replay
        for batch, serve_from in ((each, 0) for each in batches) if self.serves_all else _with_last_part(batches):
            labels = pl.DataFrame(self._labels(batch))
            table = batch.table.drop(self._withheld, strict=False)
            table = table if table.width else labels.select(pl.repeat(None, pl.len()))  # To keep its rows.
            if self._sorted:
                self._sorted.add(table, labels)
            table, arrived = self._waiting.take(table, labels, batch.places, batch.times, *self._moments(batch))
            served = replay.take(table, labels, arrived, serve_from)
            count(len(labels))
            yield served if self.serves_all else replay.tested()
        if rest := self._waiting.rest():
            replay.learn(rest, observed=False)
        if not replay.learner.rows:
            raise self.file.source.error(f"no row has a value in the column {self.label!r}")
        if reason := replay.learner.tree.pipeline.unsettled_dates():
            raise self.file.source.error(reason.replace("set day_first", "say --day-first or --month-first"))

    def _labels(self, batch: EventBatch) -> dict[str, pl.Series]:
        labels = {"label": cells_of(batch.table, self.label)}
        if self._weight:
            weights = cells_of(batch.table, self._weight)
            labels["weight"] = weights if self.settings.weight else weights.fill_null("1")  # ARFF leaves out a 1.
        return labels

    def _moments(self, batch: EventBatch) -> tuple[Array, Array]:
        """Each event's moment, and its label's."""
        delay, places = self._arrival, batch.places
        if batch.times is None or not delay.is_timed:
            return np.append(places, places[-1] + 1), places + 1 + delay.rows
        moments = in_order(batch.times, self._latest)
        self._latest = moments[-1]
        if delay.column is None:
            return moments, moments + (delay.seconds or 0)
        # A label without a time comes after all events, since any earlier guess might leak it.
        due, unlabelled = self.file.seconds(batch, delay.column), as_text(cells_of(batch.table, self.label)).is_null()
        if 2 * np.count_nonzero(due < moments) > np.count_nonzero(~np.isnan(due)):
            raise self.file.source.error(f"most times in {delay.column!r} are before their events, so no label's")
        return moments, np.where(unlabelled.to_numpy(), moments, np.where(np.isnan(due), np.inf, due))

    def final_model(self) -> "Model":
        """Fitted on all labels, whatever the gate would say."""
        learner = self.replay.learner
        if shuffled := self._sorted and self._sorted.shuffled(self.settings.seed):
            self.file.source.note(f"it is sorted by {self.label!r}, so the model is learned from its rows shuffled")
            table, labels = shuffled
            learner = StreamLearner(self.settings)
            learner.learn(
                learner.encode(table, labels.to_series(), labels.get_column("weight", default=None))[0], fit=False
            )
        learner.fit_now()
        return learner.snapshot().with_history(self.history)

    def suggested_keys(self) -> list[str]:
        return suggested_keys(self.file.sample, {*self._withheld, *self.settings.ignore, *self.settings.keys})


def _may_be_dates(column: pl.Series) -> bool:
    return column.dtype == pl.String and any(mark in str(column.first(ignore_nulls=True))[1:16] for mark in "/-")


def _with_last_part(batches: Iterable[EventBatch]) -> Iterator[tuple[EventBatch, int]]:
    """Each batch, with the place at which the file's last part starts, or one after the batch."""
    ahead: deque[EventBatch] = deque()
    events = 0
    for batch in batches:
        ahead.append(batch)
        events += len(batch.places)
        while ahead[0].places[-1] < events - _SERVED_ROWS:
            yield ahead.popleft(), events - _SERVED_ROWS
    yield from ((batch, events - _SERVED_ROWS) for batch in ahead)
