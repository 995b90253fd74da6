import gzip
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftmill.core.errors import DriftmillError
from driftmill.formats import fasta
from driftmill.formats.source import Source

CLEAN = b">ann 1\nACGTNRYACGT\n>bo\nTTGA\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("fasta") / "in.fasta"

    def read(content):
        path.write_bytes(content)
        return list(fasta.read_fasta(Source(str(path))))

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        gzip.compress(CLEAN, mtime=0),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.decode().encode("utf-16"),
        CLEAN.replace(b">", b"\xef\xbb\xbf>"),
        b"; a comment\n\n> ann 1 \nacg\nuNr\n\nY-A..C GU\t\n# another\n>bo\n--TTGA--\n\n",
    ],
    ids=range(8),
)
def test_files_as_they_come(read, content):
    assert read(content) == [("ann 1", b"ACGTNRYACGT"), ("bo", b"TTGA")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b">secret\nAC\n>secret2\nAC-G\nT!A\n", r"record 2 \(line 3\), position 6: '!'"),
        (">secret\nACé\n".encode(), r"record 1 \(line 1\), position 3: 'é'"),
        (b">secret\nAC>secret2\nAC\n", "position 3: '>'"),
        (b">secret\n>secret2\nAC\n", r"record 1 \(line 1\) has no bases"),
        (b"@secret\nACGT\n+\n>>>>\n", "line 1: this is FASTQ"),
        (b"secret\nACGT\n", "line 1: this is not FASTA"),
        (b">secret\nMVLSPADKTNVKAAWGKVGAHAGEYGAEALERMF*\n", r"record 1 \(line 1\) looks like protein"),
        (b"\n", "no FASTA records"),
        (gzip.compress(CLEAN)[:-9], "cut off or corrupt"),
    ],
    ids=range(9),
)
def test_errors_give_the_place_but_no_header(read, content, message):
    with pytest.raises(DriftmillError, match=message) as error:
        read(content)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("lines", [11, 30])
def test_a_record_past_the_limit_is_refused(read, lines):
    with pytest.raises(DriftmillError, match="limit of 10,000,000 bases"):
        read(b">a\n" + (b"A" * 1_000_000 + b"\n") * lines)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([b">", b"\n", b"\r", b"\n>x\n", b"ACGT", b"nu-", b";"]) | st.binary(max_size=3)))
def test_any_bytes_give_clean_records_or_our_error(read, pieces):
    with suppress(DriftmillError):
        assert all(sequence and set(sequence.decode()) <= set(fasta.SYMBOLS) for _, sequence in read(b"".join(pieces)))
