"""Weka's and MOA's ARFF, dense or sparse. Cells stay text, and `?` becomes null."""

import re
from collections.abc import Iterator

import polars as pl

from ..source import Source
from .delimited import count_bytes, parse_regular, read_block
from .header import Header, check_width

_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*(\S.*)", re.IGNORECASE)
_CELL = re.compile(rf"""\s*+(?:(\d++)\s++(?=[^\s,%]))?({_QUOTED}|(?!['"])[^,%]*+)\s*+(,|%.*|$)""")
_IRREGULAR = (b"'", b'"', b"{", b"%", b" ", b"\t")


def _unquote(text: str) -> str:
    text = text.strip()
    if text[:1] not in ("'", '"'):
        return text
    return re.sub(r"\\(.)", lambda escape: {"n": "\n", "r": "\r", "t": "\t"}.get(escape[1], escape[1]), text[1:-1])


def _split(source: Source, text: str, line: int) -> Iterator[re.Match[str]]:
    at = 0
    while cell := _CELL.match(text, at):
        yield cell
        if cell[3] != ",":
            return
        at = cell.end()
    raise source.error("a quote is unbalanced", line)


def _value(cell: re.Match[str]) -> str:
    return _unquote(cell.string[cell.start() : cell.end(2)])


def _row(source: Source, text: str, line: int, zeros: list[str]) -> list[str]:
    if not text.startswith("{"):
        return [_value(cell) for cell in _split(source, text, line)]
    row, entries = zeros.copy(), text[1:-1].strip()
    for cell in _split(source, entries, line) if entries else ():
        if not (text.endswith("}") and cell[1] and len(cell[1]) < 10 and int(cell[1]) < len(row)):
            raise source.error(f"a sparse row is {{index value, ...}} with indices below {len(row)}", line)
        row[int(cell[1])] = _unquote(cell[2])
    return row


def read_arff(source: Source) -> Iterator[pl.DataFrame]:
    """Yield the rows under @data."""
    stream = source.open_utf8()
    zeros: dict[str, str] = {}  # what each attribute is when a sparse row leaves it out
    for line, raw in enumerate(stream, 1):
        text = raw.decode().strip()
        if text.lower().startswith("@data") and zeros:
            break
        if attribute := _ATTRIBUTE.match(text):
            name, kind = _unquote(attribute[1]), attribute[2]
            if name in zeros or kind.lower().startswith("relational"):
                raise source.error(f"attribute {name!r} is {'declared twice' if name in zeros else 'relational'}", line)
            zeros[name] = _value(next(_split(source, kind[1:].rpartition("}")[0], line))) if kind[0] == "{" else "0"
            check_width(source, len(zeros))
    else:
        raise source.error("expected @attribute lines and then @data")

    header, zero_row = Header(source, list(zeros), line), list(zeros.values())
    yield pl.DataFrame(schema=header.schema)
    while block := read_block(stream):
        plain = block.replace(b"\r", b"").replace(b",\n", b"\n").strip()  # MOA ends each row with a comma.
        regular = None if any(mark in plain for mark in _IRREGULAR) else parse_regular(plain, header.schema, b",", b"")
        texts = enumerate(map(str.strip, block.decode().split("\n")), line + 1) if regular is None else ()
        rows = ((at, _row(source, text, at, zero_row)) for at, text in texts if text and text[0] != "%")
        for batch in header.batches(rows) if regular is None else [regular]:
            yield batch.select(pl.all().replace("?", None)) if b"?" in block else batch
        line += count_bytes(block, b"\n")
