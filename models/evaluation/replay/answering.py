"""A model's answers as the columns of a file."""

from typing import TYPE_CHECKING

import polars as pl

from ...features.frames import class_series

if TYPE_CHECKING:
    from ...serving.answerer import Scored
    from ...serving.model import Model

INTERVAL = ("prediction", "prediction_low", "prediction_high")


def answer_columns(model: "Model", scored: "Scored", probabilities: bool) -> pl.DataFrame:
    if scored.predicted is None:
        return pl.from_numpy(scored.said, list(INTERVAL), orient="row")
    columns = [class_series("prediction", scored.predicted, model.classes)]
    if probabilities:
        columns += map(pl.Series, (f"probability_{label}" for label in model.classes), scored.said.T)
    return pl.DataFrame(columns)
