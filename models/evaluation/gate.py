"""Which snapshots of a learner are published: the policy that a job and the replay of a file share.

A snapshot is scored on rows that it has not learned, beside the model that is being served.
"""

from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np
import polars as pl

from ...core.jit.kernels import Array
from .answers import Answers
from .trial import FEWEST_ROWS, RARE_ROWS, Labelled, TrialRows, answers_to

if TYPE_CHECKING:
    from ..serving.model import Model

C = TypeVar("C")

_MOST_WAITING = 3
_MOST_DOUBT = 0.05  # Of the served model's loss.


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    row: int
    """How many rows the snapshot had learned."""
    time: float
    passed: bool
    reason: str
    trial_rows: int
    measure: str
    """What the losses are: `log_loss` or `rmse`."""
    loss: float
    serving_loss: float | None
    constant_loss: float
    accuracy: float | None
    serving: float | None
    majority: float | None
    """With the two before it: the accuracy of the snapshot, of the served model and of the commonest class."""

    def figures(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


class Hearing(NamedTuple):
    """The rows that one snapshot is to be judged on. It shares nothing with the gate, so a thread may hold it."""

    batches: list[Labelled]
    min_accuracy: float
    lenient: bool
    """Whether a snapshot that is worse by no more than chance passes, for being the newer."""

    @property
    def rows(self) -> int:
        return sum(batch.rows for batch in self.batches)

    def evaluate(self, candidate: "Model", serving: "Model | None") -> tuple[Answers, Answers | None]:
        ours = answers_to(candidate, self.batches)
        theirs = answers_to(serving, self.batches) if serving else None
        if theirs and (theirs.rows, bool(theirs.classes)) != (ours.rows, bool(ours.classes)):
            return ours, None  # It predicts another kind of thing.
        return ours, theirs

    def judge(self, candidate: "Model", ours: Answers, theirs: Answers | None, now_s: float) -> Verdict:
        reason = self._objection(candidate, ours, theirs)
        return Verdict(
            row=candidate.rows,
            time=now_s,
            passed=not reason,
            reason=reason or "passed",
            trial_rows=ours.rows,
            measure="log_loss" if ours.classes else "rmse",
            loss=_loss(ours, ours.losses()),
            serving_loss=theirs and _loss(theirs, theirs.losses()),
            constant_loss=_loss(ours, ours.constant_losses()),
            accuracy=_accuracy(ours),
            serving=theirs and _accuracy(theirs),
            majority=float(ours.shares().max()) if ours.classes else None,
        )

    def _objection(self, candidate: "Model", ours: Answers, theirs: Answers | None) -> str | None:
        if not ours.rows:
            return "no row of the trial has both a usable label and a weight"
        if ours.classes and len(candidate.classes) == 1:
            return f"every label so far is {candidate.classes[0]!r}, so there is nothing to tell apart"
        if (accuracy := _accuracy(ours)) is not None and accuracy < self.min_accuracy:
            return f"accuracy {accuracy:.3f} is below min_accuracy ({self.min_accuracy:.3f})"
        if theirs is None:
            return None
        losses, serving = ours.losses(), theirs.losses()
        chance = float(np.std(losses - serving)) / ours.rows**0.5
        if ours.mean(losses - serving) <= (min(chance, _MOST_DOUBT * theirs.mean(serving)) if self.lenient else 0):
            return None
        measure = "log loss" if ours.classes else "RMSE"
        return f"{measure} {_loss(ours, losses):.4g} is above the served model's ({_loss(theirs, serving):.4g})"


def _loss(answers: Answers, losses: Array) -> float:
    return answers.mean(losses) if answers.classes else float(answers.mean(losses) ** 0.5)


def _accuracy(answers: Answers) -> float | None:
    return answers.mean(answers.predicted == answers.truth) if answers.classes else None


class Gate(Generic[C]):
    """Holds snapshots, or what will become them, until there are rows to judge them on.

    The observed rows are those that the learner learns or, with `held_out`, test rows that it never sees.
    """

    def __init__(self, trial_rows: int = 500, min_accuracy: float = 0, held_out: bool = False) -> None:
        self.trial = TrialRows(trial_rows)
        self.undecided: str | None = None
        """Why the snapshots that are waiting cannot be judged yet."""
        self._min_accuracy, self._held_out = min_accuracy, held_out
        self._waiting: list[tuple[int, int, C]] = []  # The rows seen when each came, and the rows that it needs.
        self._looked_at: tuple[int, bool] | None = None

    @property
    def trial_size(self) -> int:
        """About how many rows must follow a snapshot before it is judged."""
        return self.trial.needed

    @property
    def may_ripen(self) -> bool:
        """Whether `ripe` could give a snapshot with no further rows."""
        return bool(self._waiting) and self._has_news(paused=True)

    def _has_news(self, paused: bool) -> bool:
        """Looking through a long trial takes milliseconds, so while it decides nothing, a few more rows are no news."""
        if self._looked_at and self.undecided:
            return self.trial.seen - self._looked_at[0] > self.trial.held // 50
        return self._looked_at != (self.trial.seen, paused)

    def observe(self, table: pl.DataFrame, labels: pl.Series, weights: Array | None = None) -> None:
        if len(labels):
            self.trial.add(Labelled(table, labels, weights))

    def offer(self, candidate: C, learned: int | None = None, seen: int | None = None) -> None:
        """Add a snapshot of this moment, or of when `seen` rows had been observed.

        One that has `learned` few rows is judged on as few.
        """
        seen = self.trial.seen if seen is None else seen
        least = min(self.trial.size, max(seen if learned is None else learned, FEWEST_ROWS))
        if self._held_out:
            self._waiting = [(0, FEWEST_ROWS, candidate)]
        else:
            # The oldest stay, or a stream of offers would leave none to ripen.
            self._waiting[_MOST_WAITING - 1 :] = [(seen, least, candidate)]
        self._looked_at = None

    def ripe(self, has_rival: bool, paused: bool = False) -> tuple[C, Hearing] | None:
        """Take out the newest snapshot that can be judged, with its rows, and drop the older ones.

        With no rival there is nothing to compare, so any rows will do: some model is better than none. Once the
        stream has `paused`, a trial may be a little short.
        """
        if not self._has_news(paused):
            return None
        self._looked_at = self.trial.seen, paused
        for place, (seen, least, candidate) in reversed(list(enumerate(self._waiting))):
            unseen = min(self.trial.seen - seen, self.trial.held)
            if unseen < (max(0.9 * least, FEWEST_ROWS) if paused else least):
                continue
            if rows := self.trial.fair(unseen, least) or (not has_rival and min(unseen, self.trial.size)):
                del self._waiting[: place + 1]
                self.undecided = None
                return candidate, Hearing(self.trial.latest(rows), self._min_accuracy, not self._held_out)
            if unseen >= 2 * self.trial.size:
                self.undecided = f"the last {unseen:,} labels hold fewer than {RARE_ROWS} outside their commonest class"
        return None

    def review(self: "Gate[Model]", serving: "Model | None", now_s: float) -> "tuple[Model, Verdict] | None":
        """Judge the newest snapshot that can be."""
        if not (ripe := self.ripe(serving is not None)):
            return None
        candidate, hearing = ripe
        return candidate, hearing.judge(candidate, *hearing.evaluate(candidate, serving), now_s)
