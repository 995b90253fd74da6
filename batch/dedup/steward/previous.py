"""Give entities the ids that an earlier run gave their rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from ....formats.values.cells import as_number, as_text, column_key
from .identity import contents, is_counter

MAX_ID = 1 << 53
_KEY_AGREES = 0.9


def whole_ids(column: pl.Series, where: str) -> Array:
    ids = as_number(column)
    if (faults := ~(ids.is_between(1, MAX_ID) & (ids.floor() == ids)).fill_null(False)).any():
        raise DriftmillError(
            f"row {faults.arg_true()[0]} of {where} has no whole number from 1 up as its {column.name}"
        )
    return ids.cast(pl.Int64).to_numpy()


def _same_rows(new: pl.Series, old: pl.Series) -> Array:
    """By new row: the old row with the same value, or -1. Repeated values pair off in order."""
    turn = pl.int_range(pl.len()).over("value").alias("turn")
    left, right = (values.to_frame("value").with_columns(turn) for values in (new, old))
    found = left.join(right.with_row_index("row"), on=("value", "turn"), how="left", maintain_order="left")
    return found["row"].cast(pl.Int64).fill_null(-1).to_numpy(writable=True)


def _earlier_rows(new: pl.DataFrame, old: pl.DataFrame, matched_on: Sequence[str]) -> Array:
    """By new row: the old row that it was, or -1. Both tables have the same columns."""
    names = [name for name in matched_on if name in new.columns] or new.columns
    texts = contents(new, names), contents(old, names)
    rows = _same_rows(*texts)
    by_content = np.flatnonzero(rows >= 0)
    # A row that was edited is known by its key. But a column that only numbers the rows may have been numbered afresh.
    for column in new:
        keys = [as_text(table[column.name]) for table in (new, old)]
        if all(not side.has_nulls() and side.is_unique().all() for side in keys):
            by_key = _same_rows(*keys)
            held = by_key[by_content]
            agreeing = (texts[0].gather(by_content[held >= 0]) == texts[1].gather(held[held >= 0])).sum()
            if agreeing >= _KEY_AGREES * len(by_content) and (len(by_content) or not is_counter(keys[0])):
                rows = np.where((by_key >= 0) & ((rows < 0) | is_counter(keys[0])), by_key, rows)
    return rows


def kept_ids(
    table: pl.DataFrame, entities: Array, previous: pl.DataFrame, id_column: str, matched_on: Sequence[str]
) -> tuple[Array, dict[str, int]]:
    """By row, ids for `entities`, which count from 1, and what became of the old ids.

    An old id goes to the entity with most of its rows. The other entities get ids above all the old ones.
    """
    old_names = {column_key(name): name for name in previous.columns}
    if column_key(id_column) not in old_names:
        raise DriftmillError(f"the previous output has no column {id_column!r}; give a file that -o wrote")
    old_ids = whole_ids(previous[old_names[column_key(id_column)]], "the previous output")
    common = [name for name in table.columns if column_key(name) in old_names]
    rows = np.full(table.height, -1)
    if common:
        old = pl.DataFrame([previous[old_names[column_key(name)]].alias(name) for name in common])
        rows = _earlier_rows(table[common], old, matched_on)
    if table.height and previous.height and not (rows >= 0).any():
        raise DriftmillError("the previous output has none of these rows; is it of another table?")
    votes = pl.DataFrame({"entity": entities[rows >= 0], "id": old_ids[rows[rows >= 0]]}).group_by("entity", "id").len()
    ids, given = np.zeros(entities.max(initial=0) + 1, np.int64), set()
    for entity, old_id, _ in votes.sort("len", "id", "entity", descending=[True, False, False]).iter_rows():
        if not ids[entity] and old_id not in given:
            ids[entity] = old_id
            given.add(old_id)
    fresh = np.flatnonzero(ids == 0)[1:]
    ids[fresh] = old_ids.max(initial=0) + 1 + np.arange(len(fresh))
    return ids[entities], {"kept": len(given), "new": len(fresh), "retired": len(np.unique(old_ids)) - len(given)}
