"""An input file and how to read it: compression, encoding, kind and separator."""

import codecs
import csv
import importlib
import io
import logging
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import IO, Any, Literal

from ..core.errors import DriftmillError

Kind = Literal["text", "jsonl", "json", "arff", "parquet", "spreadsheet"]

MAX_LINE_BYTES = 16 << 20
_BLOCK_BYTES = 1 << 20
_SNIFFED_LINES = 100
_SEPARATORS = "\t;,|"  # In order of preference: commas also occur inside cells, as in 12,5.
_DECOMPRESSORS = {rb"\x1f\x8b": "isal.igzip", rb"BZh\d1AY": "bz2", rb"\xfd7zXZ": "lzma"}
_BINARY_KINDS: dict[Kind, bytes] = {"parquet": rb"PAR1[\x00-\x1f]", "spreadsheet": rb"PK\x03\x04|\xd0\xcf\x11\xe0"}
_TEXT_KINDS: dict[Kind, str] = {
    "jsonl": r'\s*(?:(?:#|//|```).*\s+)?\{\s*["}]',  # After a comment too, so that the error names that.
    "json": r'\s*\[\s*(?:\{\s*"|\[\s*["\d])',  # Arrays of arrays too, so that they never pass for CSV.
    "arff": r"(?i)(?:\s*+%.*+)*+\s*+@relation\b",
}


class _Joined(io.RawIOBase):
    """Blocks of bytes as a stream."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._block = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._block.readinto(buffer):
            return size
        self._block = io.BytesIO(next(self._blocks, b""))
        return self._block.readinto(buffer)


def _stream(blocks: Iterable[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Joined(blocks), 1 << 16)


@dataclass(frozen=True)
class Source:
    """A path, or `-` for standard input, with the user's overrides of what is otherwise detected.

    `kind`, `head` and `delimiter` only peek, so they may be used before a pipe is read. A pipe can be read once.
    """

    path: str
    encoding: str | None = None
    separator: str | None = None
    quote: str = '"'
    decimal: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    _notes: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else str(self.path)

    def error(self, problem: str, line: int | None = None) -> DriftmillError:
        """An error that names this file and the line."""
        return DriftmillError(f"{self.name}{f', line {line}' if line else ''}: {problem}")

    def note(self, message: str, topic: str | None = None) -> None:
        """Tell the user how the file was taken, once for each topic."""
        if (topic or message) not in self._notes:
            self._notes.add(topic or message)
            logging.getLogger("driftmill").warning("Note: %s: %s", self.name, message)

    @cached_property
    def kind(self) -> Kind:
        """What the content is, whatever the file is called. CSV, baskets and FASTA are `text`."""
        start = next(self._raw_blocks(), b"")
        binary = (kind for kind, pattern in _BINARY_KINDS.items() if re.match(pattern, start))
        text = (kind for kind, pattern in _TEXT_KINDS.items() if re.match(pattern, self.head))
        return next(chain(binary, text), "text")

    @cached_property
    def head(self) -> str:
        """About the first megabyte of the text, in whole lines with `\\n` ends."""
        head = next(self._text_blocks(), b"").decode().replace("\r\n", "\n")
        if head.count("\0") * 10 > len(head):
            raise self.error("this is not text; if it is UTF-16 with no byte-order mark, use --encoding utf-16-le")
        return head

    @cached_property
    def delimiter(self) -> str | None:
        """The user's separator, else the sniffed one; None if the text has no tab, semicolon, comma or bar."""
        if self.separator:
            return self.separator
        unquoted = re.sub(r'"[^"]*"', "q", "\n".join(self.head.split("\n", _SNIFFED_LINES)[:_SNIFFED_LINES]))
        # The sniffer wants rows of one length, which baskets are not. So it is shown only which marks each line has.
        # Titles are left out: an empty line sets them off, or they share no mark with the usual line.
        lines = max(map(str.splitlines, unquoted.split("\n\n")), key=len)
        rows = [marks for line in lines if (marks := frozenset(_SEPARATORS).intersection(line))]
        if not rows:
            return None
        ((usual, _),) = Counter(reversed(rows)).most_common(1)
        sniffer = csv.Sniffer()
        sniffer.preferred = list(_SEPARATORS)
        try:
            return sniffer.sniff("\n".join("".join(row) for row in rows if row & usual), _SEPARATORS).delimiter
        except csv.Error as error:
            raise self.error("its lines differ in their separators; name the right --separator") from error

    def open_utf8(self) -> io.BufferedReader:
        """The text as UTF-8, decompressed and without a byte-order mark. Lines end in `\\n` or `\\r\\n`."""
        if self.kind in _BINARY_KINDS:
            raise self.error(f"expected text, but this is a {self.kind} file")
        return _stream(self._text_blocks())

    def open_text(self) -> IO[str]:
        """The content as text, decompressed, with `\\n` line ends."""
        return io.TextIOWrapper(self.open_utf8(), encoding="utf-8")

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """The decompressed content in a real file, which binary formats need."""
        if self._is_file:
            with open(self.path, "rb") as file:
                if re.match(b"|".join(_BINARY_KINDS.values()), file.peek()):
                    file.seek(0)
                    yield file
                    return
        with tempfile.TemporaryFile() as copy:
            copy.writelines(self._raw_blocks())
            copy.seek(0)
            yield copy

    @property
    def _is_file(self) -> bool:
        return self.path != "-" and os.path.isfile(self.path)

    def _decompressed(self) -> Iterator[bytes]:
        with nullcontext(sys.stdin.buffer) if self.path == "-" else open(self.path, "rb") as file:
            magic, stream = file.read(8), file
            if self._is_file:
                file.seek(0)
            else:
                stream = _stream(chain([magic], iter(partial(file.read, _BLOCK_BYTES), b"")))
            for pattern, module in _DECOMPRESSORS.items():
                if re.match(pattern, magic):
                    stream = importlib.import_module(module).open(stream)
            try:
                while block := stream.read(_BLOCK_BYTES):
                    yield block + stream.readline(MAX_LINE_BYTES)
            except Exception as error:  # Each decompressor has errors of its own.
                raise self.error(f"the file is cut off or corrupt ({error})") from error

    @cached_property
    def _pipe(self) -> tuple[bytes, list[Iterator[bytes]]]:
        """A pipe's first block, kept for peeking, and the rest until a reader claims it."""
        blocks = self._decompressed()
        return next(blocks, b""), [blocks]

    def _raw_blocks(self) -> Iterator[bytes]:
        if self._is_file:
            yield from self._decompressed()
            return
        first, rest = self._pipe
        yield first
        if not rest:
            raise self.error("a pipe can be read only once; save it to a file")
        yield from rest.pop()

    def _text_blocks(self) -> Iterator[bytes]:
        """UTF-8. The encoding is settled by the first block that is not ASCII, however late that comes."""
        encoding, decoder, old_mac, open_line = self.encoding, None, None, 0
        for raw in chain(self._raw_blocks(), [b""]):
            block = raw
            if encoding or not raw.isascii():
                encoding = encoding or self._detect_encoding(raw)
                try:
                    decoder = decoder or codecs.getincrementaldecoder(encoding)()
                    block = decoder.decode(raw, final=not raw).encode()
                except UnicodeError as error:
                    raise self.error(f"not {encoding} text{_context(error)}; name the right --encoding") from error
            if old_mac is None:
                block = block.removeprefix(codecs.BOM_UTF8)
                old_mac = block.count(b"\r", 0, 1 << 16) > 2 * block.count(b"\n", 0, 1 << 16)
            if old_mac:
                block = block.replace(b"\r", b"\n")
            whole = block.rfind(b"\n") + 1
            open_line = len(block) - whole + (0 if whole else open_line)
            if open_line >= MAX_LINE_BYTES:
                raise self.error(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
            yield block

    def _detect_encoding(self, block: bytes) -> str:
        import chardet

        lines = b"\n".join(line for line in block.splitlines() if not line.isascii())  # The rest would drown them.
        found = chardet.detect(lines, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)["encoding"]
        if found is None:
            raise self.error("this is not text, or else name its --encoding")
        if not found.lower().startswith("utf"):
            self.note(f"read as {found}; if that is wrong, name the right --encoding")
        return found


def _context(error: UnicodeError) -> str:
    """The offending bytes alone: the text around them may be private."""
    return f" (at the bytes {error.object[error.start : error.end]!r})" if isinstance(error, UnicodeDecodeError) else ""
