"""Resolve the duplicate records of a table."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import msgspec
import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...formats.tables.reader import find_column
from ...formats.values.cells import as_text
from .blocking.candidates import TokenIndex
from .blocking.kcg_snm import DEFAULT_WINDOW, resolve_by_paper
from .fields.columns import Kind
from .matcher import Matcher, plan_for
from .options import Options
from .resolution import ENTITY_ID, Resolution

Method = Literal["tokens", "kcg", "snm"]


def as_options(options: Mapping[str, Any]) -> Options:
    """Check keyword options. Where a list of columns is wanted, one name will do."""

    def listed(value: Any) -> list[Any]:
        return [value] if isinstance(value, str) else list(value)

    lists = {name: listed(options[name]) for name in ("columns", "ignore", "never_match") if name in options}
    rules = list(map(listed, listed(options.get("must_match", ()))))
    if unknown := [kind for kind in dict(options.get("kinds", {})).values() if kind not in list(Kind)]:
        raise DriftmillError(f"no kind {unknown[0]!r}; the kinds are {', '.join(Kind)}")
    try:
        return msgspec.convert({**options, **lists, "must_match": rules}, Options)
    except msgspec.ValidationError as error:
        raise DriftmillError(f"bad option: {error}") from error


def _as_frame(table: Any) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame):
        return table
    if isinstance(table, str | os.PathLike):
        raise DriftmillError("give a table, not a path; `driftmill dedupe FILE` reads files")
    if hasattr(table, "iloc"):  # By lists, since pandas' text columns cannot be converted without pyarrow.
        cells = table.astype(object).where(table.notna(), None)
        return pl.DataFrame({str(name): column.tolist() for name, column in cells.items()}, strict=False)
    return pl.DataFrame(table, infer_schema_length=None, strict=False)


def resolve(
    table: Any, *, method: Method = "tokens", groups: int | None = None, window: int | None = None, **options: Any
) -> Resolution:
    """Find the entities of a polars or pandas frame, a list of dicts or a dict of lists.

    `options` are the fields of `Options`. `groups` is KCG's K, and `window` is SNM's.

    >>> rows = [{"name": "Zoë Okafor", "born": "1984-03-27"}, {"name": "Ivan Petrov", "born": "1969-11-02"},
    ...         {"name": "OKAFOR, Zoe", "born": "27/03/1984"}]
    >>> resolve(rows).entity_ids.to_list()
    [1, 2, 1]
    """
    if method not in get_args(Method):
        raise DriftmillError(f"no method {method!r}; the methods are {', '.join(get_args(Method))}")
    for name, value, owner, least in (("groups", groups, "kcg", 1), ("window", window, "snm", 2)):
        if value is not None and (method != owner or value < least):
            raise DriftmillError(f"{name} must be at least {least}, and goes with the method {owner}")
    frame = _as_frame(table)
    settings = as_options(options)
    if frame.width:
        settings = settings.renamed(lambda name: find_column(frame.columns, name))
    evidence = settings.matched_on(frame.columns)
    if frame.height and not evidence and not settings.must_match:
        raise DriftmillError("every column is ignored, so there is nothing to match on")
    text = pl.DataFrame([as_text(column) for column in frame if column.name in (*evidence, *settings.ruled_on())])
    matcher = Matcher(plan_for(text, settings), settings)
    matcher.add_table(text, frame.height)
    matcher.records.close()
    if not frame.height or not matcher.fields:
        entity = matcher.cluster(np.zeros((0, 2), np.int32), np.zeros(0, np.float32))
    elif method == "tokens":
        del text
        entity = matcher.resolve(TokenIndex(matcher.records).new_pairs())
    else:
        entity = resolve_by_paper(matcher, text, method, groups, window or DEFAULT_WINDOW)
    return Resolution(frame, entity, matcher, learned=method == "tokens")


def dedupe(table: Any, *, id_column: str = ENTITY_ID, **options: Any) -> Any:
    """The table with the column `entity_id` added, as a pandas frame if it was one and as a polars frame otherwise.

    It takes the arguments of `resolve`.
    """
    frame = _as_frame(table)
    check_id_column(frame.columns, id_column)
    ids = resolve(frame, **options).entity_ids.alias(id_column)
    return table.assign(**{id_column: ids.to_numpy()}) if hasattr(table, "iloc") else frame.with_columns(ids)


def check_id_column(columns: Sequence[str], id_column: str) -> None:
    if id_column in columns:
        raise DriftmillError(f"the table already has a column {id_column!r}; name the new one with --id-column")
