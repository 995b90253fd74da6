"""What decoding gives: runs of rows, and the messages that gave none."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

MAX_MESSAGE_BYTES = 16 << 20
_ARROW_MARKS = (b"\xff\xff\xff\xff", b"ARROW1")  # The stream form and the file form.

Indices = npt.NDArray[np.int64]


class Part(NamedTuple):
    """Consecutive rows, each with the index of its message, its line in that message, and whether it is a tombstone."""

    table: pl.DataFrame
    message: Indices
    line: Indices
    tombstone: npt.NDArray[np.bool_]

    @classmethod
    def of(cls, table: pl.DataFrame, message: Indices, line: Indices) -> "Part":
        return cls(table, message, line, np.zeros(len(message), np.bool_))

    @classmethod
    def of_batches(cls, table: pl.DataFrame, messages: Sequence[int], heights: list[int]) -> "Part":
        return cls.of(table, np.repeat(messages, heights), np.concatenate([np.arange(height) for height in heights]))


class Unreadable(NamedTuple):
    """A message, or a line of one, that gave no row. The reason never quotes the content."""

    message: int
    line: int
    reason: str
    value: bytes


Decoded = tuple[list[Part], list[Unreadable]]


def is_arrow(value: bytes | None) -> bool:
    return value is not None and value.startswith(_ARROW_MARKS) and len(value) <= MAX_MESSAGE_BYTES
