"""One row for each entity."""

import re

import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from ....formats.values.cells import as_text
from ..blocking.pairs import linked_pairs, sample
from ..fields.columns import PLACE_KINDS, kind_of

RECORDS = "records"
_WITHIN_ADDRESS = re.compile(r"(?i)(?<![a-z])(unit|flat|apt|apartment|suite|floor|building|line ?_?\d)(?![a-z])")
_SAMPLED_PAIRS, _FEWEST_CHANGES, _TOGETHER = 5000, 3, 0.7


def _groups(text: pl.DataFrame, ids: Array) -> Array:
    """By column: the group that is taken from one row. An address is one, and so are columns that change together."""
    pairs = sample(linked_pairs(ids), _SAMPLED_PAIRS)
    differs = text[pairs[:, 0]] != text[pairs[:, 1]]
    changed, filled = (
        marks.to_numpy().astype(np.float32)
        for marks in (differs.fill_null(False), differs.select(pl.all().is_not_null()))
    )
    # Changing together says something only of columns that mostly stay.
    changed *= changed.sum(axis=0) < filled.sum(axis=0) / 2
    both, could = changed.T @ changed, changed.T @ filled
    together = (both >= _FEWEST_CHANGES) & (both >= _TOGETHER * np.maximum(could, could.T))
    address = np.array([kind_of(column) in PLACE_KINDS for column in text])
    address |= address.any() & np.array([bool(_WITHIN_ADDRESS.search(name)) for name in text.columns])
    groups = np.arange(text.width)
    for first, second in np.argwhere(together | np.outer(address, address)):
        groups[groups == groups[second]] = groups[first]
    return groups


def merge_rows(table: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    """The id, the number of records, and each group of columns from the row that most others agree with there."""
    counted = RECORDS
    while counted in (*table.columns, ids.name):
        counted += "_"
    merged = ids.to_frame().group_by(ids.name).agg(pl.len().cast(pl.Int64).alias(counted)).sort(ids.name)
    if not table.width:
        return merged
    text, columns = pl.DataFrame(list(map(as_text, table))), dict[str, pl.Series]()
    groups = _groups(text, ids.to_numpy())
    for group in np.unique(groups):
        names = [name for name, own in zip(table.columns, groups, strict=True) if own == group]
        cells = pl.DataFrame({"id": ids} | {str(at): text[name] for at, name in enumerate(names)})
        votes = (pl.len().over("id", name) * pl.col(name).is_not_null() for name in cells.columns[1:])
        ranked = cells.select("id", votes=pl.sum_horizontal(votes)).with_row_index("row")
        rows = ranked.sort("id", "votes", "row", descending=[False, True, False]).unique(
            "id", keep="first", maintain_order=True
        )["row"]
        columns |= {name: table[name].gather(rows) for name in names}
    return merged.with_columns(columns[name] for name in table.columns)
