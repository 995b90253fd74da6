"""Stored state as bytes: MessagePack with numpy arrays, behind a format version and a checksum."""

import struct
import zlib
from typing import Any

import msgspec
import numpy as np

from .errors import DriftmillError

FORMAT_VERSION = 1
_MAGIC = b"DMIL"
_HEADER = struct.Struct("<4sHI")  # magic, format version, CRC-32 of the body
_ARRAY = 1  # MessagePack extension type: [dtype, shape, bytes]


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        flat = np.ascontiguousarray(value).reshape(-1)
        return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode((value.dtype.str, value.shape, flat.data)))
    raise TypeError(f"cannot store a {type(value).__name__}")


def _to_numpy(_code: int, data: memoryview) -> Any:
    dtype, shape, raw = msgspec.msgpack.decode(data, type=tuple[str, list[int], memoryview])
    return np.frombuffer(raw, dtype).reshape(shape).copy()


def pack(value: Any) -> bytes:
    """Serialise plain values (dicts, lists, text, bytes, numbers), msgspec structs and numeric arrays."""
    body = msgspec.msgpack.encode(value, enc_hook=_from_numpy)
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, zlib.crc32(body)) + body


def unpack(data: bytes, what: str = "stored state") -> Any:
    """Invert `pack`; tuples come back as lists and structs as dicts. Errors call the data `what`."""
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise DriftmillError(f"{what} was not written by driftmill")
    _, version, checksum = _HEADER.unpack_from(data)
    if version != FORMAT_VERSION:
        raise DriftmillError(f"{what} has format {version} and this release reads {FORMAT_VERSION}; upgrade driftmill")
    body = memoryview(data)[_HEADER.size :]
    if zlib.crc32(body) != checksum:
        raise DriftmillError(f"{what} is cut off or corrupt (its checksum does not match)")
    try:
        return msgspec.msgpack.decode(body, ext_hook=_to_numpy)
    except (ValueError, TypeError, RecursionError) as error:
        raise DriftmillError(f"{what} is corrupt: {error}") from error
