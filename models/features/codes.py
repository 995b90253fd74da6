"""The codes of many categories at once, for columns of ids."""

import zlib

import numpy as np
import polars as pl

from ...core.jit.kernels import Array, kernel, unsigned
from ...formats.values.cells import MISSING
from .cells import code_of

_FEW_CELLS = 100
_ALL_ONES = 0xFFFFFFFF
_CRC_OF_BYTE = np.array([zlib.crc32(bytes([byte]), _ALL_ONES) ^ _ALL_ONES for byte in range(256)], np.int64)
_MISSING_CODES = np.array([zlib.crc32(text.encode()) for text in MISSING], np.int64)
_SPACE, _POINT, _ZERO, _LAST_ASCII = 32, 46, 48, 127


@kernel
def _tidy_codes(text: Array, lengths: Array, table: Array, missing: Array, codes: Array) -> None:
    """The CRC-32 of each cell that `text_of` would leave as it is, and NaN for any that it might not."""
    start = 0
    for cell in range(len(lengths)):
        stop, crc, plain, point = start + lengths[cell], _ALL_ONES, True, False
        for at in range(start, stop):
            byte = text[unsigned(at)]
            crc = table[unsigned((crc ^ byte) & 255)] ^ crc >> 8
            plain &= byte <= _LAST_ASCII
            point |= byte == _POINT
        crc ^= _ALL_ONES
        for index in range(len(missing)):
            plain &= crc != missing[index]
        plain = plain and min(text[start], text[stop - 1]) > _SPACE and not (point and text[stop - 1] == _ZERO)
        codes[cell], start = crc if plain else np.nan, stop


def codes_of(cells: pl.Series) -> Array:
    """`code_of` for each cell of a column of text or numbers."""
    codes = np.full(len(cells), np.nan)
    if len(cells) > _FEW_CELLS and (cells.dtype == pl.String or cells.dtype.is_integer()):
        texts = cells.cast(pl.String)
        lengths = texts.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
        joined = np.frombuffer(texts.str.join("").cast(pl.Binary).item(), np.uint8)
        _tidy_codes(joined, lengths, _CRC_OF_BYTE, _MISSING_CODES, codes)
        if len(rest := np.flatnonzero(np.isnan(codes))):
            codes[rest] = list(map(code_of, cells.gather(rest).to_list()))
    else:
        codes[:] = list(map(code_of, cells.to_list()))
    return codes
