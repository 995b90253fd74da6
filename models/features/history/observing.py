"""History for an estimator, whose caller may give an event long before its label."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from .history import History

OBSERVED = "history counted"  # The column that marks events which already carry their history.


def observed(history: History, frame: pl.DataFrame) -> pl.DataFrame:
    return history.enrich(frame).with_columns(pl.lit(True).alias(OBSERVED))


def observed_row(history: History, event: Mapping[str, Any]) -> dict[str, Any]:
    return {**event, **history.enrich_row(event), OBSERVED: True}


def to_learn(history: History, frame: pl.DataFrame, labels: pl.Series) -> pl.DataFrame:
    if OBSERVED not in frame:
        return history.enrich(frame, labels)
    history.take_labels(frame, labels)
    return frame.drop(OBSERVED)


def row_to_learn(history: History, event: Mapping[str, Any], label: Any) -> Mapping[str, Any]:
    if OBSERVED not in event:
        return {**event, **history.enrich_row(event, label)}
    history.take_label(event, label)
    return {name: cell for name, cell in event.items() if name != OBSERVED}


def to_answer(history: History, frame: pl.DataFrame) -> pl.DataFrame:
    return frame if OBSERVED in frame else history.read(frame)


def row_to_answer(history: History, event: Mapping[str, Any]) -> Mapping[str, Any]:
    return event if OBSERVED in event else {**event, **history.read_row(event)}
