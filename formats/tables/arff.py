"""Weka's and MOA's ARFF, dense or sparse. Cells stay text, `?` becomes null, and dates take their ISO form."""

import re
from collections.abc import Iterator
from itertools import islice

import polars as pl

from ..source import Source
from .delimited import count_bytes, parse_regular, read_block
from .header import BATCH_CELLS, Header, check_width

_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
# As in Weka, commas and spaces both end a value. A lone quote is a token too, so that it can be reported.
_TOKEN = re.compile(rf"""%.*|{_QUOTED}|[{{}}'"]|[^\s,{{}}%]+""")
# Other programs leave out the quotes around a value with spaces, and the ? of an empty one.
_CELL = re.compile(rf"""(?:^|,)\s*+({_QUOTED}|[^,%]*+)\s*+""")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_IRREGULAR = (b"'", b'"', b"{", b"%", b" ", b"\t", b",,")
_DATE_FIELDS = {  # Java's SimpleDateFormat
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"},
    **{"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "a": "%p", "mm": "%M", "ss": "%S", "SSS": "%3f"},
}


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) > 1:
        return chr(int(code[1:], 16)).encode(errors="replace").decode()
    return {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)


def _unquote(token: str) -> str:
    return _ESCAPE.sub(_unescape, token[1:-1]) if token.startswith(("'", '"')) else token


def _tokens(source: Source, text: str, line: int) -> list[str]:
    tokens = _TOKEN.findall(text)
    if "'" in tokens or '"' in tokens:
        raise source.error("a quote is unbalanced", line)
    return tokens[:-1] if tokens and tokens[-1][0] == "%" else tokens


def _row(source: Source, text: str, line: int, zeros: list[str]) -> list[str]:
    """A line's values, and then its weight, which may be empty. A line with neither gives nothing."""
    if not (tokens := _tokens(source, text, line)):
        return []
    weight = ""
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        tokens, weight = tokens[:-3], tokens[-2]
    if tokens[0] == "{":
        row, indices, values = zeros.copy(), tokens[1:-1:2], tokens[2:-1:2]
        in_range = all(index.isdecimal() and len(index) < 10 and int(index) < len(row) for index in indices)
        if tokens[-1] != "}" or len(indices) != len(values) or not in_range:
            raise source.error(f"a sparse row is {{index value, ...}} with indices below {len(row)}", line)
        for index, value in zip(indices, values, strict=True):
            row[int(index)] = _unquote(value)
        return [*row, weight]
    if len(tokens) != len(zeros):
        cells = [cell.strip() for cell in _CELL.findall(text)]
        if len(cells) < len(zeros) or any(cells[len(zeros) + bool(weight) :]) or (weight and len(cells) == len(zeros)):
            raise source.error(f"{len(tokens)} values for {len(zeros)} attributes", line)
        tokens = cells[: len(zeros)]
    return [*map(_unquote, tokens), weight]


def _date_format(pattern: str) -> str | None:
    """The pattern as strptime spells it, or None if it has a field that is not listed."""
    pieces = [match[0] for match in re.finditer(r"'[^']*'|([a-zA-Z])\1*|.", pattern)]
    if any(piece.isascii() and piece.isalpha() and piece not in _DATE_FIELDS for piece in pieces):
        return None
    return "".join(_DATE_FIELDS.get(piece) or piece.strip("'").replace("%", "%%") for piece in pieces)


def _in_iso_form(column: pl.Series, pattern: str) -> pl.Series:
    """A cell that does not follow the pattern stays as it is."""
    try:
        times = column.str.to_datetime(pattern, time_unit="ms", strict=False)
    except pl.exceptions.PolarsError:  # Such as an hour with no minutes.
        return column
    return times.dt.to_string("%Y-%m-%dT%H:%M:%S%.f").fill_null(column)


def _declarations(source: Source, lines: Iterator[bytes]) -> tuple[dict[str, str], dict[str, str], int]:
    """What each attribute is when a sparse row leaves it out, the patterns of the dates, and the line of @data."""
    zeros: dict[str, str] = {}
    dates: dict[str, str] = {}
    depth = 0  # A relational attribute's own attributes are no columns: its value is one quoted text.
    for line, raw in enumerate(lines, 1):
        if not (text := raw.decode().strip()).lower().startswith(("@attribute", "@end", "@data")):
            continue
        keyword, name, kind, *rest = [*map(_unquote, _tokens(source, text, line)), "", "", ""]
        keyword, kind = keyword.lower(), kind.lower()
        if keyword == "@data" and zeros:
            return zeros, dates, line
        if keyword == "@attribute" and not depth:
            if name in zeros or not kind:
                raise source.error(f"attribute {name!r} {'is declared twice' if kind else 'has no type'}", line)
            zeros[name] = {"{": rest[0], "date": "1970-01-01T00:00:00", "relational": ""}.get(kind, "0")
            check_width(source, len(zeros))
            if kind == "date" and rest[0] not in ("", "{") and (pattern := _date_format(rest[0])):
                dates[name] = pattern
        depth += (kind == "relational") - (keyword == "@end" and depth > 0)
    raise source.error("expected @attribute lines and then @data")


def _parse(header: Header, block: bytes, line: int, zeros: list[str]) -> Iterator[pl.DataFrame]:
    source, weight = header.source, str(header.source.weight_column)
    plain = block.replace(b"\r", b"").replace(b",\n", b"\n").strip()  # MOA ends each row with a comma.
    regular = None if any(mark in plain for mark in _IRREGULAR) else parse_regular(plain, header.schema, b",", b"")
    if regular is not None:
        yield regular
        return
    rows = filter(None, (_row(source, text, at, zeros) for at, text in enumerate(block.decode().split("\n"), line)))
    while chunk := list(islice(rows, BATCH_CELLS // len(zeros))):
        *columns, weights = zip(*chunk, strict=True)
        cells = dict(zip(header.names, columns, strict=True)) | ({weight: weights} if any(weights) else {})
        if any(weights) and weight in header.names:
            raise source.error(f"its rows have weights, so no attribute may be called {weight!r}")
        yield pl.DataFrame(cells, dict.fromkeys(cells, pl.String)).select(pl.all().replace("", None))


def read_arff(source: Source) -> Iterator[pl.DataFrame]:
    """Yield the rows under @data. A batch in which any row has a weight also has `source.weight_column`."""
    stream = source.open_utf8()
    zeros, dates, line = _declarations(source, stream)
    header = Header(source, list(zeros), line)
    yield pl.DataFrame(schema=header.schema)
    while block := read_block(stream):
        for batch in _parse(header, block, line + 1, list(zeros.values())):
            batch = batch.select(pl.all().replace("?", None)) if b"?" in block else batch
            yield batch.with_columns(_in_iso_form(batch[name], dates[name]) for name in dates if name in batch)
        line += count_bytes(block, b"\n")
