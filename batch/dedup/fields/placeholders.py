"""Find the values that a table uses for "not known", such as one tax number or birthday given to many strangers."""

import polars as pl

from .columns import Kind, infer_fields

_IDENTIFYING = (Kind.CODE, Kind.EMAIL, Kind.PHONE)
_SAMPLE_ROWS = 10_000
_FEWEST_ROWS, _FEWEST_VALUES = 8, 20
_MOST_USUAL = 6  # Nine in ten values of an identifying column have at most this many rows.
_TIMES_USUAL = 5
_MOST_PLACEHOLDERS = 5
_SHARED = 0.3


def _commonest_share(column: pl.Series) -> float:
    return float(column.drop_nulls().unique_counts().to_numpy().max(initial=0)) / len(column)


def _are_strangers(holders: pl.DataFrame, table: pl.DataFrame) -> bool:
    """Whether these rows have no other value in common, as the many rows of one firm would."""
    return all(_commonest_share(column) < _SHARED + _commonest_share(table[column.name]) for column in holders)


def _placeholders(column: pl.Series, others: pl.DataFrame) -> tuple[str, ...]:
    values, counts = column.drop_nulls().alias("value").value_counts(sort=True)
    if len(values) < _FEWEST_VALUES or (usual := counts[len(counts) // 10]) > _MOST_USUAL:
        return ()
    crowded = values.filter(counts >= max(_FEWEST_ROWS, _TIMES_USUAL * usual)).to_list()
    if not 0 < len(crowded) <= _MOST_PLACEHOLDERS:  # With more, the column's values are just unevenly common.
        return ()
    rest = infer_fields([column.filter(~column.is_in(crowded))], {}, keep_row_keys=True)
    if not any(field.kind in _IDENTIFYING or field.is_birth for field in rest):
        return ()
    return tuple(sorted(value for value in crowded if _are_strangers(others.filter(column == value), others)))


def find_placeholders(table: pl.DataFrame) -> dict[str, tuple[str, ...]]:
    """By column, for those that have any."""
    if table.width < 2 or table.height < _FEWEST_ROWS + _FEWEST_VALUES:
        return {}
    sample = table.gather_every(table.height // _SAMPLE_ROWS + 1)
    return {column.name: found for column in sample if (found := _placeholders(column, sample.drop(column.name)))}
