"""Tables as callers give them, and as they get them back."""

import os
from collections.abc import Mapping
from typing import Any

import polars as pl

from ...core.errors import DriftmillError
from ...formats.values.frames import from_pandas, is_pandas


def as_frame(table: Any) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame):
        return table
    if isinstance(table, str | os.PathLike):
        raise DriftmillError("give a table, not a path; `driftmill dedupe FILE` and `driftmill link` read files")
    return from_pandas(table) if is_pandas(table) else pl.DataFrame(table, infer_schema_length=None, strict=False)


def as_sheets(labels: Any) -> dict[str, pl.DataFrame]:
    """None, one table of answers, or polars frames by the name that errors should give."""
    if isinstance(labels, Mapping) and all(isinstance(sheet, pl.DataFrame) for sheet in labels.values()):
        return dict(labels)
    return {} if labels is None else {"labels": as_frame(labels)}
