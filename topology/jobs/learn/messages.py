"""What the agents of a learn job send each other, beside the gain shards' questions and replies."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from ....models.evaluation.answers import Answers
from ....models.evaluation.gate import Hearing, Verdict
from ....models.features.pipeline import Rejected
from ....models.memory.fitted import FitRequest, Fitted
from ....models.serving.model import Model
from ...runtime.rows import Rows


class Lesson(NamedTuple):
    """Events with their labels."""

    table: pl.DataFrame
    labels: pl.Series
    reject: Callable[[Rejected], None]
    """Makes dead letters of the rows that cannot be learned."""


class Lessons(NamedTuple):
    lessons: list[Lesson]

    @property
    def rows(self) -> int:
        return sum(len(lesson.labels) for lesson in self.lessons)

    @property
    def columns(self) -> int:
        return max((lesson.table.width for lesson in self.lessons), default=0)


class Poll(NamedTuple):
    """All that was read at once from the topics of events, labels and predictions."""

    parts: list[Rows]
    watermark_ms: int

    @property
    def rows(self) -> int:
        return sum(map(len, self.parts))


class BlockEnd(NamedTuple):
    rows: int


class Mark(NamedTuple):
    """The learner, frozen at one row."""

    frozen: FitRequest | Model
    seen: int
    """By the gate."""
    learned: int

    @property
    def fitted_rows(self) -> int:
        return 0 if isinstance(self.frozen, Model) else len(self.frozen.examples)


class MarkFit(NamedTuple):
    seen: int
    learned: int
    fitted: Fitted | None
    model: Model


class Candidate(NamedTuple):
    model: Model
    hearing: Hearing
    serving: Model | None


class Scores(NamedTuple):
    candidate: Candidate
    ours: Answers
    serving: Answers | None


class Judged(NamedTuple):
    model: Model
    verdict: Verdict
    stored: bytes
    """The model as it is published, if it passed."""
