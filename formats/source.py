"""An input file and how to read it: compression, encoding, kind and separator."""

import codecs
import importlib
import io
import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, islice
from typing import IO, Any, Literal

from ..core.errors import DriftmillError

Kind = Literal["text", "jsonl", "json", "arff", "parquet", "spreadsheet"]

MAX_LINE_BYTES = 16 << 20
SEPARATORS = "\t;,|"
_BLOCK_BYTES = 1 << 20
_SNIFFED_LINES, _SNIFFED_CHARS = 100, 1 << 16
# Few enough for chardet to tell apart by a character or two. Given every code page, it reads £5 as Ł5.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030", "big5", "cp932", "cp949")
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
    odd_rows: Literal["keep", "skip"] | None = None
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
        return next(self._text_blocks(), b"").decode().replace("\r\n", "\n")

    @cached_property
    def delimiter(self) -> str | None:
        """The user's separator, else the one that CleverCSV finds; None if the first lines have none."""
        if self.separator:
            return self.separator
        start = max((self.header_line or 0) - 1, 0)
        sample = "".join(islice(io.StringIO(self.head), start, start + _SNIFFED_LINES))
        marks = [mark for mark in SEPARATORS if mark in sample]
        if len(marks) < 2:  # There is no choice to make, and the library takes a tenth of a second to load.
            return marks[0] if marks else None
        from clevercsv import Detector
        from clevercsv.exceptions import Error

        with suppress(Error):
            if dialect := Detector().detect(sample[:_SNIFFED_CHARS], delimiters=marks):
                return dialect.delimiter or None
        raise self.error("cannot tell what separates its cells; name the --separator")

    @property
    def weight_column(self) -> str | None:
        """The column in which the format itself weighs rows. A row with no value there weighs 1."""
        return "instance_weight" if self.kind == "arff" else None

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
        if self.is_file:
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
    def is_file(self) -> bool:
        """Whether it can be read again, as a pipe cannot."""
        return self.path != "-" and os.path.isfile(self.path)

    def _decompressed(self) -> Iterator[bytes]:
        with nullcontext(sys.stdin.buffer) if self.path == "-" else open(self.path, "rb") as file:
            magic, stream = file.read(8), file
            if self.is_file:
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
        if self.is_file:
            yield from self._decompressed()
            return
        first, rest = self._pipe
        yield first
        if not rest:
            raise self.error("a pipe can be read only once; save it to a file")
        yield from rest.pop()

    def _text_blocks(self) -> Iterator[bytes]:
        """UTF-8. The encoding is settled by the first block that is not ASCII, however late that comes."""
        encoding, decoder, open_line = self.encoding, None, 0
        for raw in chain(self._raw_blocks(), [b""]):
            block = raw
            if encoding or not raw.isascii() or b"\0" in raw[:2]:  # UTF-16 has zeros in its ASCII letters.
                encoding = encoding or self._detect_encoding(raw)
                try:
                    decoder = decoder or io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), False)
                    block = decoder.decode(raw, final=not raw).removeprefix("\ufeff").encode()
                except UnicodeError as error:
                    raise self.error(f"not {encoding} text{_context(error)}; name the right --encoding") from error
            if b"\r" in block:
                block = re.sub(rb"\r(?!\n)", b"\n", block)
            whole = block.rfind(b"\n") + 1
            open_line = len(block) - whole + (0 if whole else open_line)
            if open_line >= MAX_LINE_BYTES:
                raise self.error(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
            yield block

    def _detect_encoding(self, block: bytes) -> str:
        import chardet

        plain = re.match(rb"[\x01-\x7f]*\n|", block)  # chardet weighs only a text's start, and ASCII tells it nothing.
        text = block[plain.end() if plain else 0 :]
        found = chardet.detect(text, include_encodings=_ENCODINGS, max_bytes=len(text))["encoding"]
        if found is None:
            raise self.error("this is not text, or else name its --encoding")
        if not found.lower().startswith("utf"):
            self.note(f"read as {found}; if that is wrong, name the right --encoding")
        return found


def _context(error: UnicodeError) -> str:
    """The offending bytes alone: the text around them may be private."""
    return f" (at the bytes {error.object[error.start : error.end]!r})" if isinstance(error, UnicodeDecodeError) else ""
