"""The model format: gzip around one JSON document. docs/model-format.md is its specification."""

import gzip
import math
import zlib
from typing import Annotated, Any

import msgspec
import numpy as np

from ...core.errors import DriftmillError
from ...formats.values.cells import text_of
from ..features.cells import ANY_UNIT
from ..features.columns import SourceColumn
from ..features.encoder import Encoder, SettledTask
from ..features.monitor import Profile
from ..settings import MAX_CLASSES, MAX_COLUMNS, MAX_TREES
from ..tree.kernels.arrays import TREE_VOTES
from ..tree.memory_plan import CATEGORY_SLOTS
from .checks import LARGEST_WEIGHT, check_background, check_blend, require
from .members import Background, Blend, Decision

FORMAT = "driftmill-model"
VERSION = 2
_LARGEST_JSON = 1 << 29
_ARRAY_TYPES = ("float32", "float64", "int32", "uint8", "bool")

Index = Annotated[int, msgspec.Meta(ge=0)]
Code = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]


class ScaledColumn(msgspec.Struct, frozen=True, gc=False):
    name: str
    nominal: bool
    mean: float
    scale: float


class Category(msgspec.Struct, frozen=True, gc=False):
    column: Index
    code: Code
    slot: Index
    weights: bytes  # [class]


class Node(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    rows: Index
    # A split
    left: Index = 0
    column: Index = -1
    at_most: float | None = None
    category: Code | None = None
    name: str | None = None
    # A leaf
    counts: bytes = b""  # [class]
    weights: bytes = b""  # [the tree's column or bias, class]


class StoredTree(msgspec.Struct, frozen=True):
    columns: list[Index]
    nodes: Annotated[list[Node], msgspec.Meta(min_length=1, max_length=1 << 15)]


class _Header(msgspec.Struct, frozen=True):
    format: str
    version: int


class Document(_Header, frozen=True):
    rows: Index
    classes: Annotated[list[str | int | bool], msgspec.Meta(max_length=MAX_CLASSES)]
    majority: Index
    columns: Annotated[list[ScaledColumn], msgspec.Meta(max_length=MAX_COLUMNS)]
    slow: bytes = b""  # [column or bias, class]
    fast: bytes = b""
    centres: bytes = b""
    category_slots: Annotated[int, msgspec.Meta(ge=0, le=CATEGORY_SLOTS)] = 0
    categories: list[Category] = []
    trust: list[float] = []
    trees: Annotated[list[StoredTree], msgspec.Meta(max_length=MAX_TREES)] = []
    sources: Annotated[list[SourceColumn], msgspec.Meta(max_length=MAX_COLUMNS)] = []  # Format 1 has none.
    task: SettledTask = "classification"
    blend: Blend | None = None
    background: Background | None = None
    decision: Decision | None = None
    history: bytes = b""  # Of its keys. A job keeps that in Redis instead.
    profile: Profile | None = None


class _StoredArray(msgspec.Struct, frozen=True):
    type: str
    shape: list[Index]
    data: bytes


def _store_array(array: Any) -> _StoredArray:
    return _StoredArray(array.dtype.name, list(array.shape), array.astype(array.dtype.newbyteorder("<")).tobytes())


def _load_array(_: type, stored: Any) -> Any:
    array = msgspec.convert(stored, _StoredArray)
    require(array.type in _ARRAY_TYPES, f"an array cannot be of type {array.type!r}")
    return np.frombuffer(array.data, np.dtype(array.type).newbyteorder("<")).reshape(array.shape).astype(array.type)


def encoder_of(document: Document) -> Encoder:
    sources = document.sources
    if document.version == 1:  # `predict` took off a unit that the model did not record.
        sources = [
            SourceColumn(each.name, "category") if each.nominal else SourceColumn(each.name, "number", ANY_UNIT)
            for each in document.columns
        ]
    return Encoder(sources, [str(text_of(label)) for label in document.classes], document.task)


def encode(document: Document) -> bytes:
    return gzip.compress(msgspec.json.encode(document, enc_hook=_store_array), compresslevel=1, mtime=0)


def decode(data: bytes, what: str) -> Document:
    """Read a model and check everything that the kernels rely on. Errors call the data `what`."""
    if not data.startswith(b"\x1f\x8b"):
        raise DriftmillError(f"{what} is not a driftmill model")
    try:
        stream = zlib.decompressobj(wbits=31)
        text = stream.decompress(data, _LARGEST_JSON)
        if not stream.eof:
            raise ValueError("it ends early" if len(text) < _LARGEST_JSON else "it is over the limit of 512 MB")
        header = msgspec.json.decode(text, type=_Header)
        require(header.format == FORMAT, "it is not a driftmill model")
        if not 1 <= header.version <= VERSION:
            raise DriftmillError(
                f"{what} has format {header.version} and this release reads {VERSION}; upgrade driftmill"
            )
        document = msgspec.json.decode(text, type=Document, dec_hook=_load_array)
        _check(document)
    except DriftmillError:
        raise
    except (zlib.error, ValueError, RecursionError) as error:
        raise DriftmillError(f"{what} is cut off or corrupt: {error}") from error
    return document


def _check_floats(name: str, arrays: list[bytes], length: int, lowest: float = -LARGEST_WEIGHT) -> None:
    require(all(len(array) == 4 * length for array in arrays), f"{name} has the wrong length")
    floats = np.frombuffer(b"".join(arrays), "<f4")
    require(bool(((floats >= lowest) & (floats <= LARGEST_WEIGHT)).all()), f"{name} is out of range")


def _check(document: Document) -> None:
    columns, classes = len(document.columns), len(document.classes)
    require(document.majority < max(classes, 1), "majority is no class")
    encoder = encoder_of(document)
    require(len(encoder.by_name) == len(encoder.columns), "a column is named twice")
    require(sum(each.width for each in encoder.columns) == columns, "the sources do not give the columns")
    require(encoder.nominal.tolist() == [each.nominal for each in document.columns], "a column has the wrong kind")
    require(all(math.isfinite(column.mean * column.scale) for column in document.columns), "a scale is out of range")
    if document.blend:
        check_blend(document.blend, columns, classes)
    if document.background:
        check_background(document.background, columns, classes)
    require(not document.decision or 0 <= document.decision.positive < classes, "positive is no class")
    if document.task == "regression" and not classes:
        require(not document.trees, "a model for regression has no trees")
    else:
        require(classes or not (document.blend or document.background), "there are no classes")
        _check_trees(document, columns, classes)


def _check_trees(document: Document, columns: int, classes: int) -> None:
    slots = document.category_slots
    require(document.trees, "there is no tree")
    require(len(document.trust) == TREE_VOTES + 2 * len(document.trees), "trust has the wrong length")
    require(all(abs(trust) <= LARGEST_WEIGHT for trust in document.trust), "trust is out of range")
    _check_floats("slow, fast or centres", [document.slow, document.fast, document.centres], (columns + 1) * classes)
    if any(column.nominal for column in document.columns):
        require(slots >= 4 and slots.bit_count() == 1, "category_slots is no power of two")
    require(all(each.column < columns and each.slot < slots for each in document.categories), "a category is astray")
    _check_floats("a category's weights", [category.weights for category in document.categories], classes)
    for tree in document.trees:
        require(all(column < columns for column in tree.columns), "a tree has an unknown column")
        splits = {at: node for at, node in enumerate(tree.nodes) if node.left}
        children = sorted(node.left + side for node in splits.values() for side in (0, 1))
        require(children == list(range(1, len(tree.nodes))), "a tree's nodes do not form a tree")
        for at, node in splits.items():
            require(node.left > at and 0 <= node.column < columns, "a split is astray")
            require((node.at_most is None) != (node.category is None), "a split needs one test")
        leaves = [node for node in tree.nodes if not node.left]
        _check_floats("a leaf's counts", [leaf.counts for leaf in leaves], classes, lowest=0)
        _check_floats("a leaf's weights", [leaf.weights for leaf in leaves], (len(tree.columns) + 1) * classes)
