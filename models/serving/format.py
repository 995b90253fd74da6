"""The model format: gzip around one JSON document. docs/model-format.md is its specification."""

import gzip
import math
import zlib
from typing import Annotated

import msgspec
import numpy as np

from ...core.errors import DriftmillError
from ...formats.values.cells import text_of
from ..features.cells import ANY_UNIT
from ..features.columns import SourceColumn
from ..features.encoder import Encoder, SettledTask
from ..settings import MAX_CLASSES, MAX_COLUMNS, MAX_TREES
from ..tree.kernels.arrays import TREE_VOTES
from ..tree.memory_plan import CATEGORY_SLOTS

FORMAT = "driftmill-model"
VERSION = 2
_LARGEST_JSON = 1 << 29
_LARGEST_WEIGHT = 1e12

Index = Annotated[int, msgspec.Meta(ge=0)]
Code = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]


class Column(msgspec.Struct, frozen=True, gc=False):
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


class Tree(msgspec.Struct, frozen=True):
    columns: list[Index]
    nodes: Annotated[list[Node], msgspec.Meta(min_length=1, max_length=1 << 15)]


class _Header(msgspec.Struct, frozen=True):
    format: str
    version: int


class Document(_Header, frozen=True):
    rows: Index
    classes: Annotated[list[str | int | bool], msgspec.Meta(max_length=MAX_CLASSES)]
    majority: Index
    columns: Annotated[list[Column], msgspec.Meta(max_length=MAX_COLUMNS)]
    slow: bytes  # [column or bias, class]
    fast: bytes
    centres: bytes
    category_slots: Annotated[int, msgspec.Meta(ge=0, le=CATEGORY_SLOTS)]
    categories: list[Category]
    trust: list[float]
    trees: Annotated[list[Tree], msgspec.Meta(min_length=1, max_length=MAX_TREES)]
    sources: Annotated[list[SourceColumn], msgspec.Meta(max_length=MAX_COLUMNS)] = []  # Format 1 has none.
    task: SettledTask = "classification"


def encoder_of(document: Document) -> Encoder:
    sources = document.sources
    if document.version == 1:  # `predict` took off a unit that the model did not record.
        sources = [
            SourceColumn(each.name, "category") if each.nominal else SourceColumn(each.name, "number", ANY_UNIT)
            for each in document.columns
        ]
    return Encoder(sources, [str(text_of(label)) for label in document.classes], document.task)


def encode(document: Document) -> bytes:
    return gzip.compress(msgspec.json.encode(document), compresslevel=1, mtime=0)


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
        _require(header.format == FORMAT, "it is not a driftmill model")
        if not 1 <= header.version <= VERSION:
            raise DriftmillError(
                f"{what} has format {header.version} and this release reads {VERSION}; upgrade driftmill"
            )
        document = msgspec.json.decode(text, type=Document)
        _check(document)
    except DriftmillError:
        raise
    except (zlib.error, ValueError, RecursionError) as error:
        raise DriftmillError(f"{what} is cut off or corrupt: {error}") from error
    return document


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _check_floats(name: str, arrays: list[bytes], length: int, lowest: float = -_LARGEST_WEIGHT) -> None:
    _require(all(len(array) == 4 * length for array in arrays), f"{name} has the wrong length")
    floats = np.frombuffer(b"".join(arrays), "<f4")
    _require(bool(((floats >= lowest) & (floats <= _LARGEST_WEIGHT)).all()), f"{name} is out of range")


def _check(document: Document) -> None:
    columns, classes, slots = len(document.columns), len(document.classes), document.category_slots
    _require(document.majority < max(classes, 1), "majority is no class")
    encoder = encoder_of(document)
    _require(len(encoder.by_name) == len(encoder.columns), "a column is named twice")
    _require(sum(each.width for each in encoder.columns) == columns, "the sources do not give the columns")
    _require(encoder.nominal.tolist() == [each.nominal for each in document.columns], "a column has the wrong kind")
    _require(all(math.isfinite(column.mean * column.scale) for column in document.columns), "a scale is out of range")
    _require(len(document.trust) == TREE_VOTES + 2 * len(document.trees), "trust has the wrong length")
    _require(all(abs(trust) <= _LARGEST_WEIGHT for trust in document.trust), "trust is out of range")
    _check_floats("slow, fast or centres", [document.slow, document.fast, document.centres], (columns + 1) * classes)
    if any(column.nominal for column in document.columns):
        _require(slots >= 4 and slots.bit_count() == 1, "category_slots is no power of two")
    _require(all(each.column < columns and each.slot < slots for each in document.categories), "a category is astray")
    _check_floats("a category's weights", [category.weights for category in document.categories], classes)
    for tree in document.trees:
        _require(all(column < columns for column in tree.columns), "a tree has an unknown column")
        splits = {at: node for at, node in enumerate(tree.nodes) if node.left}
        children = sorted(node.left + side for node in splits.values() for side in (0, 1))
        _require(children == list(range(1, len(tree.nodes))), "a tree's nodes do not form a tree")
        for at, node in splits.items():
            _require(node.left > at and 0 <= node.column < columns, "a split is astray")
            _require((node.at_most is None) != (node.category is None), "a split needs one test")
        leaves = [node for node in tree.nodes if not node.left]
        _check_floats("a leaf's counts", [leaf.counts for leaf in leaves], classes, lowest=0)
        _check_floats("a leaf's weights", [leaf.weights for leaf in leaves], (len(tree.columns) + 1) * classes)
