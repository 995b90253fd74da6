"""Baskets from Python lists, and from JSON arrays.

Visiting each item from Python would take longer than mining them. So msgspec writes the lists as MessagePack, a
kernel numbers the distinct items in those bytes, and only they become Python objects again.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array, kernel, signed, step
from .item_lists import Baskets, ItemLists, check_size, named

_STR8, _STR32, _ARRAY16, _ARRAY32 = 0xD9, 0xDB, 0xDC, 0xDD
_SIZES = np.zeros(256, np.uint8)  # of a scalar or of its header, by its first byte; 0 for what is no scalar
_SIZES[:0x80] = _SIZES[0xE0:] = _SIZES[[0xC0, 0xC2, 0xC3]] = 1
_SIZES[0xA0:0xC0] = np.arange(1, 33)
_SIZES[0xCB:0xD4] = 9, 2, 3, 5, 9, 2, 3, 5, 9  # a float, then unsigned and signed integers
_SIZES[_STR8 : _STR32 + 1] = 2, 3, 5
_FIRST = np.dtype([("start", np.uint64), ("at", np.int64), ("stop", np.int64), ("row", np.int64)], align=True)
_PLACE = np.dtype([("row", np.int64), ("at", np.int64), ("distinct", np.int64)], align=True)
_MIX, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_DONE, _TABLE_FULL, _NOT_SCALARS = range(3)

_NOTHING = frozenset(("NaN", "NaT"))  # How msgspec spells a missing Decimal or time.
_decode_basket = msgspec.json.Decoder(list[str | int | float | None]).decode


@step
def _piece(words: Array, at: int, size: int) -> Any:
    """Up to eight bytes from `at`, as one number."""
    return words[np.uint64(at)] & ~np.uint64(0) >> np.uint64(64 - 8 * min(size, 8))


@step
def _digest(words: Array, at: int, size: int) -> Any:
    digest, done = np.uint64(0), 0
    while done < size:
        digest += _piece(words, at + done, size - done)
        digest, done = (digest ^ digest >> _HALF) * _MIX, done + 8
    return digest >> _HALF


@step
def _same(words: Array, at: int, start: Any, size: int, first: Any) -> bool:
    """Whether the item at `at` is `first`. Items that start alike are equally long, since their headers say so."""
    if start != first["start"]:
        return False
    done = 8
    while done < size and _piece(words, at + done, size - done) == _piece(words, first["at"] + done, size - done):
        done += 8
    return bool(done >= size)


@step
def _big_endian(data: Array) -> int:
    number = 0
    for byte in data:
        number = number << 8 | byte
    return number


@step
def _array_header(data: Array, at: int) -> tuple[int, int]:
    """The length of the array at `at`, or -1 if there is none, and where its first value is."""
    if data[at] >> 4 == 9:
        return data[at] & 15, at + 1
    if data[at] != _ARRAY16 and data[at] != _ARRAY32:
        return -1, at
    stop = at + (3 if data[at] == _ARRAY16 else 5)
    return _big_endian(data[at + 1 : stop]), stop


@step
def _slot(words: Array, at: int, size: int, slots: Array, firsts: Array) -> Any:
    """Where the hash table `slots` points to the item in `firsts`, from 1 up, or else is to."""
    start, slot = _piece(words, at, size), _digest(words, at, size) * np.uint64(len(slots)) >> _HALF
    while slots[slot] and not _same(words, at, start, size, firsts[slots[slot]]):
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@kernel
def _number_items(data: Array, words: Array, slots: Array, firsts: Array, lists: ItemLists, place: Array) -> int:
    """Fill in `lists`, without repeats, from the one `place` on. It can go on with a larger table if that gets full."""
    at, distinct = place[0]["at"] or _array_header(data, 0)[1], place[0]["distinct"]
    for number in range(1, distinct + 1):
        slots[_slot(words, firsts[number]["at"], firsts[number]["stop"] - firsts[number]["at"], slots, firsts)] = number
    cell = lists.offsets[place[0]["row"]]
    for row in range(place[0]["row"], len(lists.offsets) - 1):
        length, body = _array_header(data, at)
        if length < 0:
            return _NOT_SCALARS
        if distinct + length >= len(firsts):
            place[0]["row"], place[0]["at"], place[0]["distinct"] = row, at, distinct
            return _TABLE_FULL
        at = body
        for _ in range(length):
            first = data[np.uint64(at)]
            size = signed(_SIZES[first])
            if _STR8 <= first <= _STR32:
                size += _big_endian(data[at + 1 : at + size])
            elif size == 0:
                return _NOT_SCALARS
            slot = _slot(words, at, size, slots, firsts)
            if not slots[slot]:
                slots[slot] = distinct = distinct + 1
                new = firsts[distinct]
                new["start"], new["at"], new["stop"], new["row"] = _piece(words, at, size), at, at + size, -1
            item = firsts[slots[slot]]
            lists.items[np.uint64(cell)] = slots[slot] - 1
            if item["row"] != row:
                cell, item["row"] = cell + 1, row
            at += size
        lists.offsets[row + 1] = cell
    place[0]["distinct"] = distinct
    return _DONE


def _numbered(baskets: list[Any]) -> tuple[ItemLists, list[Any]] | None:
    """The baskets and their distinct items, if the baskets are lists, tuples or sets of scalars."""
    buffer = bytearray()
    try:
        msgspec.msgpack.Encoder().encode_into(baskets, buffer)
    except (TypeError, OverflowError, UnicodeError, RecursionError):
        return None
    buffer += bytes(8)
    data, words = np.frombuffer(buffer, np.uint8), np.ndarray(len(buffer) - 7, np.uint64, buffer, strides=(1,))
    lists = ItemLists(np.zeros(len(baskets) + 1, np.int64), np.empty(len(buffer), np.int32))
    firsts, place, outcome = np.empty(1 << 8, _FIRST), np.zeros(1, _PLACE), _TABLE_FULL
    while outcome == _TABLE_FULL:
        firsts.resize(4 * len(firsts), refcheck=False)
        outcome = _number_items(data, words, np.zeros(8 * len(firsts), np.uint32), firsts, lists, place)
    if outcome == _NOT_SCALARS:
        return None
    check_size(len(baskets) + lists.offsets[-1])
    distinct = int(place[0]["distinct"])
    firsts = firsts[1 : distinct + 1]
    values = ItemLists(np.column_stack((firsts["at"], firsts["stop"])).ravel(), data)
    array = bytes([_ARRAY32]) + distinct.to_bytes(4) + values.take(2 * np.arange(distinct)).items.tobytes()
    return ItemLists(lists.offsets, lists.items[: lists.offsets[-1]]), msgspec.msgpack.decode(array)


def _scalars(number: int, basket: Any) -> list[Any]:
    if isinstance(basket, str | bytes | Mapping) or not isinstance(basket, Iterable):
        raise DriftmillError(f"basket {number} is a {type(basket).__name__}, not a list of items")
    return list(map(_scalar, basket))


def _scalar(item: Any) -> Any:
    """Each library has its own missing values, none of which equals itself."""
    item = item.item() if isinstance(item, np.generic) else item.as_py() if hasattr(item, "as_py") else item
    if item is None or type(item) is float or (type(item) is int and item.bit_length() < 64):
        return item
    equals_itself = item == item
    return None if equals_itself is False or equals_itself is item is not True or item is np.ma.masked else str(item)


def _label(item: Any) -> Any:
    """As in a table, 3.0 is 3 and NaN is nothing."""
    if not isinstance(item, float):
        return item
    return int(item) if item.is_integer() else None if item != item else item


def from_lists(baskets: Iterable[Iterable[Any]]) -> Baskets:
    """Items that are all integers stay so. Any others become text, so that 7 and "7" are one item."""
    rows = baskets if type(baskets) is list else list(baskets)
    numbered = _numbered(rows) or _numbered([_scalars(*row) for row in enumerate(rows, 1)])
    if numbered is None:
        raise DriftmillError("an item is not valid Unicode")
    lists, items = numbered
    if not (types := set(map(type, items))) <= {int, str}:
        items = list(map(_label, items))
        types = set(map(type, items)) - {type(None)}
    if types == {int}:
        with suppress(TypeError, OverflowError):
            return named(lists, items, repeats=False)
    text = [None if item is None or item in _NOTHING else str(item) for item in items]
    return named(lists, text, repeats=False)


def json_basket(text: str | None) -> list[Any] | None:
    """The items of a JSON array of texts and numbers, or None if `text` is anything else."""
    try:
        return _decode_basket(text or "")
    except msgspec.DecodeError:
        return None
