"""What `learn` tells of a file, in its summary and in its report."""

import re
import unicodedata
from typing import TYPE_CHECKING, Any

import msgspec

from ...features.history import History
from ...settings import LearnerSettings
from .lesson import FileLesson

if TYPE_CHECKING:
    from ...serving.model import Model

_SHOWN_COLUMNS = 10
_REPORTED_DEPTH = 4
_REPORTED_TREES = 10
_LEADING = ("log_loss", "auc", "average_precision", "calibration_error", "accuracy", "rmse", "mae", "coverage")


class Findings:
    def __init__(self, lesson: FileLesson, model: "Model") -> None:
        self._lesson, self._model = lesson, model
        self._drifts = lesson.replay.learner.tree.drain_drifts()
        self._served = {"served": lesson.replay.served.recent.figures()}
        if lesson.serves_all:
            self._served["served_overall"] = lesson.replay.served.overall()

    def notes(self) -> list[str]:
        lesson, replay = self._lesson, self._lesson.replay
        notes = replay.learner.tree.pipeline.doubts()
        if replay.unlabelled:
            notes.append(f"{replay.unlabelled:,} rows have no label, and were not learned")
        if replay.unearned:
            notes.append(f"{replay.unearned:,} rows have a label that hardly recurs, and were not learned")
        if lesson.history and (untimed := lesson.history.figures()["untimed"]):
            notes.append(f"{untimed:,} rows have no time, so their keys' history does not count them")
        if lesson.delay and not replay.published:
            notes.append("the file ends before enough labels arrive for a model, so no row was answered")
        texts = list(map(str, self._model.classes))
        plain = {re.sub(r"(?<=\w)[.!]$", "", unicodedata.normalize("NFKC", text).casefold()) for text in texts}
        if len(plain) < len(texts):
            notes.append("some labels differ only in width or a full stop, and are separate classes")
        if len(texts) + replay.unearned > max(20, (replay.learner.rows + replay.unearned) // 2):
            notes.append(f"nearly every row has a label of its own; {lesson.label!r} should hold classes, not ids")
        return notes

    def summary(self) -> dict[str, Any]:
        drifts = self._drift_events()
        return self._figures() | {"drifts": [drift["row"] for drift in drifts], "drift_events": drifts}

    def report(self) -> dict[str, Any]:
        lesson, model, replay = self._lesson, self._model, self._lesson.replay
        defaults = LearnerSettings(task=lesson.settings.task, day_first=lesson.settings.day_first)
        given = msgspec.structs.asdict(lesson.settings)
        places = replay.tree.places([drift["row"] for drift in self._drifts])
        trees = [model.outline(_REPORTED_DEPTH, tree) for tree in range(len(model.document.trees))[:_REPORTED_TREES]]
        return self._figures() | {
            "settings": {name: value for name, value in given.items() if value != getattr(defaults, name)},
            "delay": lesson.delay and lesson.delay._asdict(),
            "calibration": (self._served["served"] or {}).get("calibration", []),
            "importance": [{"column": name, "share": share} for name, share in model.importance().items()],
            "served_history": replay.served.points(),
            "history": replay.tree.points() if model.task == "classification" else [],
            "drifts": [drift | {"at": at + 1} for drift, at in zip(self._drift_events(), places, strict=True)],
            "trees": trees,
            **({"tree": trees[0]} if trees else {}),
        }

    def _drift_events(self) -> list[dict[str, Any]]:
        """The learner counts the rows that it has learned, and a reader wants the file's."""
        series, file = self._lesson.replay.tree, self._lesson.file
        alarms, onsets = (series.places([each[key] for each in self._drifts]) for key in ("row", "onset"))
        return [
            {**drift, "row": file.row(alarm), "onset": file.row(min(onset, alarm))}
            for drift, alarm, onset in zip(self._drifts, alarms, onsets, strict=True)
        ]

    def _figures(self) -> dict[str, Any]:
        lesson, model, replay = self._lesson, self._model, self._lesson.replay
        tree = replay.learner.tree
        leading = list(model.importance().items())[:_SHOWN_COLUMNS]
        return {
            **{name: figures and _in_order(figures) for name, figures in self._served.items()},
            "label": lesson.label,
            "task": model.task,
            **({} if model.threshold is None else {"positive": model.positive, "threshold": model.threshold}),
            **(tree.scores() if model.task == "classification" else {"rows": tree.rows}),
            "unlabelled": replay.unlabelled,
            "window": tree.window,
            "nominal": [column.name for column in tree.encoder.columns if column.kind == "category"],
            "importance": {name: share for name, share in leading if share},
            **(_history_figures(lesson.history) if lesson.history else {"suggested_keys": lesson.suggested_keys()}),
        }


def _history_figures(history: History) -> dict[str, Any]:
    figures = history.figures()
    return {"keys_forgotten" if name == "forgotten" else name: value for name, value in figures.items()}


def _in_order(figures: dict[str, Any]) -> dict[str, Any]:
    """Without the calibration's bins, which are for a chart."""
    kept = {name: value for name, value in figures.items() if name != "calibration"}
    return {name: kept[name] for name in _LEADING if name in kept} | kept
