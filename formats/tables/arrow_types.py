"""Arrow tables to polars, which lacks a few of Arrow's types and panics on some of those."""

from typing import Any

import polars as pl
import pyarrow as pa

from ..messages.json_records import literal_names

_POLARS_DIGITS = 38


def _usable(kind: Any) -> Any:
    """The nearest type that polars has."""
    if isinstance(kind, pa.BaseExtensionType):
        return _usable(kind.storage_type)
    if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")) and not kind.tz.endswith("00"):
        return pa.timestamp(kind.unit, "UTC")  # Polars has zones for whole hours only. The instant stays.
    if pa.types.is_decimal256(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= _POLARS_DIGITS else pa.string()
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_usable(field.type)) for field in kind)
    if pa.types.is_map(kind):
        key, item = _usable(kind.key_type), _usable(kind.item_type)
        return kind if (key, item) == (kind.key_type, kind.item_type) else pa.map_(key, item)
    if hasattr(kind, "value_type") and (inner := _usable(kind.value_type)) != kind.value_type:
        return inner if pa.types.is_dictionary(kind) else pa.large_list(inner)
    return kind


def suits_polars(schema: pa.Schema) -> bool:
    return all(_usable(kind) == kind for kind in schema.types)


def from_arrow(table: pa.Table) -> pl.DataFrame:
    if not suits_polars(table.schema):
        table = table.cast(pa.schema((field.name, _usable(field.type)) for field in table.schema))
    return literal_names(pl.DataFrame(table))
