"""Reading JSON objects of a known shape, several times as fast as going through dicts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import polars as pl

from ..values.cells import EXACT_INTEGERS
from .json_records import Record

Shape = dict[str, "pl.DataType | Shape"]
"""The type of each field, which for a nested object is a shape."""

_ESCAPED = re.compile(r'[\\"\x00-\x1f]')  # msgspec cannot name a field so; objects that have one are misfits.
_INT64 = range(-(2**63), 2**63)
_encode = msgspec.json.Encoder().encode
_LIST = pl.List(pl.Null)  # In a shape, a list of scalars. It is read as text, like any list.
_FIELD_TYPES: dict[pl.DataType, Any] = {
    _LIST: list[str | int | float | bool | None],
    pl.String(): str,
    pl.Boolean(): bool,
    pl.Int64(): Annotated[int, msgspec.Meta(ge=_INT64[0], le=_INT64[-1])],
    pl.Float64(): Annotated[float, msgspec.Meta(gt=-EXACT_INTEGERS, lt=EXACT_INTEGERS)],
}
_BY_VALUE: dict[type, pl.DataType] = {list: _LIST, float: pl.Float64(), int: pl.Int64()}


def shape_of(schema: Mapping[str, pl.DataType], sample: Record) -> Shape:
    """The shape of the objects that gave a table of this schema, of which `sample` is one.

    The sample tells which dots in a name are nesting, and if a text column holds lists, or numbers and a stray word.
    """
    shape: Shape = {}
    rest = dict(schema)
    for key, value in sample.items():
        if type(value) is dict:
            inside = [name for name in rest if name.startswith(f"{key}.")]
            if inside or not value:
                shape[key] = shape_of({name[len(key) + 1 :]: rest.pop(name) for name in inside}, value)
        elif rest.get(key) == pl.String:
            rest[key] = _BY_VALUE.get(type(value), pl.String())
    shape = rest | shape
    return {key: shape[key] for key in (*sample, *shape) if key in shape and not _ESCAPED.search(key)}


def _struct(shape: Shape) -> type[msgspec.Struct]:
    names = {f"f{index}": key for index, key in enumerate(shape)}
    types = [_struct(kind) if isinstance(kind, dict) else _FIELD_TYPES[kind] for kind in shape.values()]
    fields = [(name, kind | None, None) for name, kind in zip(names, types, strict=True)]
    return msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)


def _columns(shape: Shape, rows: list[Any], prefix: str = "") -> Iterator[pl.Series]:
    for index, (key, kind) in enumerate(shape.items()):
        field = attrgetter(f"f{index}")
        cells = [None if row is None else field(row) for row in rows] if prefix else list(map(field, rows))
        if isinstance(kind, dict):
            yield from _columns(kind, cells, f"{prefix}{key}.")
        elif kind == _LIST:
            yield pl.Series(
                prefix + key, [None if cell is None else _encode(cell).decode() for cell in cells], pl.String
            )
        else:
            yield pl.Series(prefix + key, cells, kind)


class TypedReader:
    def __init__(self, shape: Shape) -> None:
        self.shape, self._decode = shape, msgspec.json.Decoder(_struct(shape)).decode
        self._width = sum(1 for _ in _columns(shape, []))

    def read(self, texts: Sequence[Any], most_misfits: int) -> tuple[pl.DataFrame, list[int]] | None:
        """The texts that fit and the indices of the others, or None if there are too many of those."""
        if 3 * self._width * len(texts) > sum(map(len, filter(None, texts))):
            return None  # The texts are too short for most of the fields, so the table would be mostly gaps.
        rows: list[Any] = []
        misfits: list[int] = []
        decoded = map(self._decode, texts)
        while len(rows) + len(misfits) < len(texts):
            try:
                rows.extend(decoded)  # After an error, this goes on with the next text.
            except (ValueError, TypeError, RecursionError):
                misfits.append(len(rows) + len(misfits))
                if len(misfits) > most_misfits:
                    return None
        return pl.DataFrame(list(_columns(self.shape, rows)) or None, height=len(rows)), misfits
