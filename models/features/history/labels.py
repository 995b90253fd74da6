"""Labels as the history counts them: as numbers, or as the places of their classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from ....core.jit.kernels import Array
from ....formats.values.cells import distinct, text_of
from ..cells import ANY_UNIT, class_key, numbers
from ..target import number_label
from .entries import sound
from .plan import MAX_KINDS, HistoryPlan


class LateLabelRows(NamedTuple):
    """Labels that arrive among a batch of events."""

    hashes: Array
    times: Array
    """Of their own events."""
    labels: pl.Series
    before: Array
    """The row of the batch that each comes ahead of, in rising order."""


class ArrivedLabels(NamedTuple):
    """`LateLabelRows` whose labels are numbers, or the places of their classes."""

    hashes: Array
    times: Array
    labels: Array
    before: Array

    def take(self, rows: Array | slice, shift: int = 0) -> "ArrivedLabels":
        return ArrivedLabels(self.hashes[rows], self.times[rows], self.labels[rows], self.before[rows] - shift)


def label_values(plan: HistoryPlan, cells: Sequence[Any]) -> tuple[HistoryPlan, Array]:
    """The plan with any new classes, and each label's value or NaN. Classes beyond the limit count with the first."""
    texts = list(map(text_of, cells))
    if plan.regression:
        return plan, sound(np.array([number_label(text or "") for text in texts]))
    places = {class_key(name): place for place, name in enumerate(plan.classes)}
    for text in filter(None, texts):
        if class_key(text) not in places and len(places) <= MAX_KINDS:
            places[class_key(text)] = len(places)
            plan = replace(plan, classes=(*plan.classes, text))
    return plan, np.array([np.nan if text is None else places.get(class_key(text), 0) for text in texts], np.float64)


def coded(plan: HistoryPlan, late: LateLabelRows) -> tuple[HistoryPlan, ArrivedLabels]:
    """Without the missing labels, and those of events that have no time."""
    timed = np.flatnonzero(~np.isnan(late.times))
    labels = late.labels if len(timed) == len(late.labels) else late.labels.gather(timed)
    if plan.regression:
        values = sound(np.asarray(numbers(labels, ANY_UNIT)[0], np.float64))
    else:
        cells, indices = distinct(labels)
        plan, values = label_values(plan, cells)
        values = values[indices]
    return plan, ArrivedLabels(late.hashes[timed], late.times[timed], values, late.before[timed]).take(
        ~np.isnan(values)
    )
