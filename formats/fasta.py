"""FASTA files of DNA. Errors give numbers of records and lines, never a header: headers name people."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from ..core.errors import DriftmillError
from .source import Source

SYMBOLS = "ACMGRSVTWYHKDBN"  # Symbol i stands for the set of bases i + 1, with A, C, G and T as bits 1, 2, 4 and 8.
MAX_LENGTH = 10_000_000
_MAX_RECORD_CHARS = 2 * MAX_LENGTH  # Leaves room for gaps and line ends.
_TOO_LONG = f"is longer than the limit of {MAX_LENGTH:,} bases"
_IGNORED = "-. \t\r\n"
_SPELLINGS = {ord(spelling): ord(s) for s in SYMBOLS for spelling in (s, s.lower())} | dict.fromkeys(b"Uu", ord("T"))
_BAD = 0
_AMINO_ACIDS = frozenset("EFILPQ")  # Those that are no code for bases.
_PROTEIN_SIGNS = 3  # Fewer kinds may be a slip, or a header that lost its line.
_CLEANED = bytes(_SPELLINGS.get(byte, _BAD) for byte in range(256))


class Record(NamedTuple):
    header: str
    sequence: bytes


def clean_sequence(text: str, place: str) -> bytes:
    """Upper-case IUPAC codes, with T for U and without gaps or spaces. Errors begin with `place`."""
    if not isinstance(text, str):
        raise DriftmillError(f"{place} is a {type(text).__name__}, not text")
    sequence = text.encode("ascii", "replace").translate(_CLEANED, _IGNORED.encode())
    if _BAD in sequence:
        if len(_AMINO_ACIDS.intersection(text.upper())) >= _PROTEIN_SIGNS:
            raise DriftmillError(f"{place} looks like protein, not DNA")
        written = text.translate(dict.fromkeys(b" \t\r\n"))
        index = len(written) - len(written.lstrip("".join(map(chr, _SPELLINGS)) + _IGNORED))
        raise DriftmillError(f"{place}, position {index + 1}: {written[index]!r} is not an IUPAC code for DNA")
    if not sequence:
        raise DriftmillError(f"{place} has no bases")
    if len(sequence) > MAX_LENGTH:
        raise DriftmillError(f"{place} {_TOO_LONG}")
    return sequence


def read_fasta(source: Source) -> Iterator[Record]:
    """Yield the records in order. Empty lines and comments (`;` or `#`) are skipped."""
    header, place, records, chars = "", "", 0, 0
    lines: list[str] = []
    with source.open_text() as file:
        for number, raw in enumerate(file, 1):
            line = raw.lstrip("\ufeff \t\n")  # Joining files leaves byte-order marks in the middle.
            if line.startswith(">"):
                if records:
                    yield Record(header, clean_sequence("".join(lines), place))
                records += 1
                header, lines, chars = line[1:].strip(), [], 0
                place = f"{source.name}: record {records} (line {number})"
            elif line and line[0] not in ";#":
                if not records and line.startswith("@"):
                    raise source.error("this is FASTQ; convert it to FASTA, one sequence for each person", number)
                if not records:
                    raise source.error("this is not FASTA: there is text before the first '>' header", number)
                lines.append(line)
                chars += len(line)
                if chars > _MAX_RECORD_CHARS:
                    raise DriftmillError(f"{place} {_TOO_LONG}")
    if not records:
        raise source.error("there are no FASTA records")
    yield Record(header, clean_sequence("".join(lines), place))


def write_fasta(records: Iterable[Record], file: BinaryIO) -> None:
    """Write each sequence on one line."""
    file.writelines(b">%s\n%s\n" % (header.encode(), sequence) for header, sequence in records)
