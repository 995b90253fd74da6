"""The model that consumers get, which may be a pinned one, and how well it is doing."""

import time
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ....core.packing import pack, unpack
from ....formats.values.cells import as_number, as_text, text_of
from ....models.evaluation.answers import Answers, class_answers, joined, number_answers
from ....models.evaluation.recent import RECENT_ROWS, RecentAnswers
from ....models.evaluation.served import served_figures
from ....models.evaluation.trial import Labelled, TrialRows, answers_to, merged
from ....models.serving.model import Model
from ....models.serving.registry import publication
from ...runtime.context import Changes, Context
from ...runtime.rows import Rows
from .budget import Budget
from .join import OWN
from .messages import Judged

PARTS = ("answers:", "serving")

_LOOK_EVERY_S = 0.5
_SHARE, _BURST_S = 0.05, 0.3  # Of the time, for asking the model and again for scoring it.
_MOST_CLASSES = 50  # Beyond it, the probabilities would take more room than the events that wait with them.
_KEPT_POINTS, _ROWS_PER_POINT = 300, 500
_OUTLINE_DEPTH, _IMPORTANT_COLUMNS = 5, 20
_PREDICTION, _ASKED_AT, _PROBABILITY = f"{OWN}prediction", f"{OWN}asked at", f"{OWN}probabilities."
_NUMBERS = [_PREDICTION, f"{OWN}low", f"{OWN}high"]


def said_columns(predictions: Rows) -> pl.DataFrame:
    """What `ServedModel.add_said` needs of a classify job's messages."""
    names = [name for name in predictions.table.columns if (OWN + name).startswith((_PROBABILITY, *_NUMBERS))]
    return pl.DataFrame([predictions.column(name).alias(OWN + name) for name in {"prediction", *names}])


class ServedModel:
    """Its answers come from a classify job's topic if there is one. Otherwise it is asked here, as each event comes."""

    def __init__(self, context: Context, saved: Mapping[str, bytes], source: str) -> None:
        self._context, self._source = context, source
        self._models = context.reader.models(context.name)
        self.model: Model | None = None
        self.version: int | None = None
        self._pinned: int | None = None
        self._latest, self._look_at = 0, 0.0
        self._asking, self._scoring = Budget(_SHARE, _BURST_S), Budget(_SHARE, _BURST_S)
        self._at_gate: dict[str, Any] = {}
        self._description: dict[str, Any] | None = None
        self._recent = RecentAnswers(saved)
        state = unpack(saved["serving"], "the served figures") if "serving" in saved else {}
        self._since_s: float = state.get("since_s", 0.0)  # Answers from before then say nothing of this model.
        self._figures: dict[str, Any] | None = state.get("figures")
        self._points: deque[dict[str, Any]] = deque(state.get("points", ()), _KEPT_POINTS)
        self._unasked: list[tuple[Model, list[Labelled]]] = []
        self._unplotted: list[Answers] = []
        self._news = False
        self._tried: tuple[int | None, int] | None = None

    @property
    def pinned(self) -> bool:
        return self._pinned is not None

    async def look(self) -> None:
        """Follow the pin."""
        if time.monotonic() >= self._look_at:
            if found := await self._context.reader.patiently(self._look):
                self._serve(*found, afresh=self.version is not None)
            self._look_at = time.monotonic() + _LOOK_EVERY_S

    def _look(self) -> tuple[int, Model, dict[str, Any]] | None:
        self._pinned = self._models.pinned_version()
        self._latest = max(self._latest, self._models.latest_version() or 0)
        if (version := self._pinned or self._latest) in (0, self.version):
            return None
        try:
            return version, self._models.load(version), self._models.figures(version)
        except DriftmillError:
            return None  # Consumers cannot read it either, and keep what they have.

    def _serve(self, version: int, model: Model, at_gate: dict[str, Any], afresh: bool) -> None:
        self.version, self.model, self._at_gate, self._description = version, model, at_gate, None
        if afresh:
            self._recent.clear()
            self._since_s, self._figures, self._unasked, self._unplotted = time.time(), None, [], []
            self._news = True

    async def publish(self, judged: Judged, keys: tuple[str, ...]) -> int:
        """`keys` tell those who serve the model to fetch their history."""
        (model, verdict, stored), models = judged, self._models
        kept, self._pinned = await self._context.reader.patiently(
            lambda: (models.published_s(), models.pinned_version())
        )
        version = self._latest = max([self._latest, *kept]) + 1
        figures = {"version": version, "keys": keys} | verdict.figures()
        self._context.publish("models", publication(version, stored, figures, kept, self._pinned))
        if not self._pinned:
            # After a backlog, the last model's answers to it would hide how good this one is.
            leap = self.model is not None and model.rows - self.model.rows > max(RECENT_ROWS, self.model.rows // 2)
            self._serve(version, model, figures, afresh=leap and self._source == "job")
        return version

    def add(self, batch: Labelled) -> None:
        """Rows that came with their labels. The latest are put to the model once a second, which costs the least."""
        if self.model:
            if not self._unasked or self._unasked[-1][0] is not self.model:
                self._unasked.append((self.model, []))
            (batches := self._unasked[-1][1]).append(batch)
            while len(batches) > 1 and sum(each.rows for each in batches[1:]) >= RECENT_ROWS:
                del batches[0]

    def ask(self, table: pl.DataFrame) -> pl.DataFrame | None:
        """What the model says of events whose labels will come later, if there is time to ask."""
        if not self.model or len(self.model.classes) > _MOST_CLASSES or not self._asking.allows():
            return None
        with self._asking.spending():
            scored, names = self.model.answer(table), [str(text_of(label)) for label in self.model.classes]
            if scored.predicted is None:
                columns = list(map(pl.Series, _NUMBERS, scored.said.T))
            else:
                columns = [pl.Series(_PROBABILITY + n, p) for n, p in zip(names, scored.said.T, strict=True)]
                columns.append(pl.Series(_PREDICTION, names)[scored.predicted.astype(np.uint32)])
            return pl.DataFrame([*columns, pl.Series(_ASKED_AT, np.full(len(table), time.time()))])

    def add_said(self, table: pl.DataFrame, labels: pl.Series) -> None:
        """Score the answers that `ask` or `said_columns` gave, among the table's columns."""
        if _PREDICTION not in table.columns:
            return
        names = [name.removeprefix(_PROBABILITY) for name in table.columns if name.startswith(_PROBABILITY)]
        said = _numbers(table, [_PROBABILITY + name for name in names] or _NUMBERS)
        usable = np.nansum(said, axis=1) > 0.5 if names else np.isfinite(said.sum(axis=1))
        if _ASKED_AT in table.columns:
            usable &= table[_ASKED_AT].to_numpy() >= self._since_s
        if names:
            places = {name: place for place, name in enumerate(names)}
            predicted = np.array([places.get(name, 0) for name in as_text(table[_PREDICTION]).to_list()])
            self._count(class_answers(names, np.nan_to_num(said), labels, predicted, usable))
        else:
            self._count(number_answers(said, labels, usable))

    def _count(self, answers: Answers) -> None:
        if answers.rows:
            if self._unplotted and bool(self._unplotted[0].classes) != bool(answers.classes):
                self._unplotted = []
            self._recent.add(answers)
            self._unplotted.append(answers)
            self._news = True

    def score(self, trial: TrialRows, learned: int) -> None:
        if self._scoring.allows():
            with self._scoring.spending():
                self._score(trial, learned)

    def _score(self, trial: TrialRows, learned: int) -> None:
        """Until the model has answered any rows, those of the gate that it has not learned stand in."""
        for model, batches in self._unasked:
            self._count(answers_to(model, merged(batches)))
        self._unasked, now = [], {"time": time.time(), "version": self.version}
        if self._news and (figures := self._recent.figures()):
            self._figures = figures | now | {"source": self._source}
        elif self.model and not self._recent.figures() and self._tried != (self.version, trial.seen):
            self._tried, unseen = (self.version, trial.seen), min(learned - self.model.rows, trial.held, trial.needed)
            if unseen > 0 and (figures := served_figures([answers_to(self.model, trial.latest(unseen))])):
                self._figures, self._news = figures | now | {"source": "trial"}, True
        if sum(answers.rows for answers in self._unplotted) >= _ROWS_PER_POINT:
            self._points.append(now | {"row": learned} | _point(joined(self._unplotted)))
            self._unplotted = []
        if self.model and self._description is None:
            shares = list(self.model.importance().items())[:_IMPORTANT_COLUMNS]
            importance = [{"column": column, "share": share} for column, share in shares]
            self._description = {"importance": importance}
            if self.model.task != "regression":
                self._description["tree"] = self.model.outline(_OUTLINE_DEPTH)
                self._description["tree_count"] = len(self.model.document.trees)

    def changes(self) -> Changes:
        if not self._news:
            return {}
        self._news, state = False, {"since_s": self._since_s, "figures": self._figures, "points": list(self._points)}
        return self._recent.changes() | {"serving": pack(state)}

    def figures(self) -> dict[str, Any]:
        if not self.model:
            return {"model": None, "served": None}
        at_gate, served = self._at_gate, dict(self._figures or {})
        model = {"version": self.version, "pinned": self.version == self._pinned, "latest": self._latest}
        model |= {"row": self.model.rows, "accuracy": at_gate.get("accuracy")}
        model |= {"published_at": at_gate.get("time", 0), "age_s": time.time() - at_gate.get("time", 0)}
        lists = {"calibration": served.pop("calibration", []), "served_history": list(self._points)}
        return {"model": model, "served": served or None} | lists | (self._description or {})


def _numbers(table: pl.DataFrame, names: list[str]) -> Array:
    absent = np.full(len(table), np.nan)
    return np.column_stack([as_number(table[name]).to_numpy() if name in table.columns else absent for name in names])


def _point(answers: Answers) -> dict[str, Any]:
    figures = served_figures([answers]) or {}
    measure = "log_loss" if answers.classes else "rmse"
    point = {name: figures[name] for name in ("rows", measure, "accuracy", "coverage") if name in figures}
    return point | {f"constant_{name}": figures["constant"][name] for name in point if name in figures["constant"]}
