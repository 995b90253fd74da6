"""Resolve the duplicate records of a table."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import msgspec
import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ...formats.tables.reader import find_column
from ...formats.values.cells import as_text
from ...formats.values.frames import is_pandas
from .blocking.candidates import TokenIndex
from .blocking.kcg_snm import DEFAULT_WINDOW, resolve_by_paper
from .fields.columns import Kind
from .inputs import as_frame, as_sheets
from .linking.stacked import unstack
from .matcher import NO_PAIRS, Matcher, plan_for
from .options import Options
from .resolution import CONFIDENCE, ENTITY_ID, Resolution
from .steward.sheet import read_answers
from .steward.ties import ScoredPairs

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


def resolve(
    table: Any,
    *,
    method: Method = "tokens",
    groups: int | None = None,
    window: int | None = None,
    labels: Any = None,
    **options: Any,
) -> Resolution:
    """Find the entities of a polars or pandas frame, a list of dicts or a dict of lists.

    `options` are the fields of `Options`. `groups` is KCG's K, and `window` is SNM's. `labels` is a table that
    `Resolution.review` gave, with answers.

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
    frame = as_frame(table)
    answers = read_answers(as_sheets(labels), [frame])
    if len(answers.pairs) and method != "tokens":
        raise DriftmillError("labels go with the method tokens")
    settings = as_options(options)
    if frame.width:
        settings = settings.renamed(lambda name: find_column(frame.columns, name))
    evidence = settings.matched_on(frame.columns)
    if frame.height and not evidence and not settings.must_match:
        raise DriftmillError("every column is ignored, so there is nothing to match on")
    text = pl.DataFrame([as_text(column) for column in frame if column.name in (*evidence, *settings.ruled_on())])
    read = unstack(text, [name for name in evidence if name not in settings.ruled_on()])
    text = read.text.drop(name for group in read.joined.values() for name in group[1:])
    read = read._replace(text=text.select(pl.selectors.by_name(read.joined)))
    matcher = Matcher(plan_for(text, settings), settings)
    matcher.add_table(text, frame.height)
    matcher.records.close()
    searched = frame.height and matcher.fields
    if searched and method != "tokens":
        entity = resolve_by_paper(matcher, text, method, groups, window or DEFAULT_WINDOW)
        return Resolution(frame, read, entity, matcher, None, answers)
    if not len(answers.pairs):
        text = text.clear()  # Nothing more reads it.
    pairs = TokenIndex(matcher.records).new_pairs() if searched else NO_PAIRS
    scored = ScoredPairs(pairs, matcher.fit(pairs) if searched else np.zeros(0, np.float32))
    if len(answers.pairs):
        from .steward.learning import corrected  # Its libraries and kernels take time to load.

        scored = corrected(
            matcher,
            text.select(pl.selectors.by_name(dict.fromkeys(field.name for field in matcher.fields))),
            scored,
            answers,
        )
    together, apart = answers.pairs[answers.same], answers.pairs[~answers.same]
    entity = matcher.cluster(scored.pairs, scored.bits - matcher.threshold_bits, together=together, apart=apart)
    return Resolution(frame, read, entity, matcher, scored, answers)


def dedupe(
    table: Any, *, id_column: str = ENTITY_ID, previous: Any = None, confidence: bool = False, **options: Any
) -> Any:
    """The table with the column `entity_id` added, as a pandas frame if it was one and as a polars frame otherwise.

    Entities keep their ids in the `previous` result, and `confidence` adds that column. The rest is as for `resolve`.
    """
    frame = as_frame(table)
    check_new_columns(frame.columns, id_column, confidence)
    found = resolve(frame, **options)
    if previous is not None:
        found.keep_ids(as_frame(previous), id_column)
    added = [found.entity_ids.alias(id_column), *([found.confidence()] if confidence else [])]
    return (
        table.assign(**{column.name: column.to_numpy() for column in added})
        if is_pandas(table)
        else frame.with_columns(added)
    )


def check_new_columns(columns: Sequence[str], id_column: str, confidence: bool) -> None:
    if id_column in columns:
        raise DriftmillError(f"the table already has a column {id_column!r}; name the new one with --id-column")
    if confidence and CONFIDENCE in (*columns, id_column):
        raise DriftmillError(f"the table already has a column {CONFIDENCE!r}; rename it, or leave out --confidence")
