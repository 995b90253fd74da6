import csv
import gzip
import stat
from collections import Counter

import pytest

from driftmill.batch.dna import api
from tests.batch.dna import reference
from tests.batch.dna.generate import family, fasta

SEQUENCES = family(31, 100)


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.fasta").write_text(fasta(SEQUENCES))
    return tmp_path


def test_only_the_release_is_written_and_it_names_nobody(cli, cohort):
    summary = cli("anonymize", "in.fasta", "-k", 3, "-o", "out.fasta")
    text = (cohort / "out.fasta").read_text()
    copies = Counter(text.split()[1::2])
    assert (summary["sequences"], summary["groups"]) == (copies.total(), len(copies)) == (31, len(copies))
    assert summary["smallest_group"] == min(copies.values()) >= 3
    assert "person" not in text + str(summary)
    assert sorted(path.name for path in cohort.iterdir()) == ["in.fasta", "out.fasta"]

    cli("anonymize", "-", "-k", 3, "-o", "again.fasta.gz", stdin=fasta(SEQUENCES[::-1]))
    assert gzip.decompress((cohort / "again.fasta.gz").read_bytes()).decode() == text


def test_the_map_is_for_its_owner_alone(cli, cohort):
    (cohort / "map.csv").touch(0o644)
    cli("anonymize", "in.fasta", "-k", 2, "-o", "out.fasta", "--map", "map.csv", "--tree", "tree.nwk")
    assert stat.S_IMODE((cohort / "map.csv").stat().st_mode) == 0o600
    words = (cohort / "out.fasta").read_text().split()
    released = dict(zip(words[::2], words[1::2], strict=True))
    rows = list(csv.DictReader((cohort / "map.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [row["header"] for row in rows] == [f"person{number}" for number in range(31)]
    tree = (cohort / "tree.nwk").read_text()
    for row, sequence in zip(rows, SEQUENCES, strict=True):
        assert reference.covers(released[f">{row['group']}_1"], sequence)
        assert f"{row['group']}:" in tree
    assert "person" not in tree


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o out.fasta", "Missing option '-k'"),
        ("-k 1 -o out.fasta", "k must be"),
        ("-k 32 -o out.fasta", "at least 32 sequences"),
        ("-k 2 -o in.fasta", "named twice"),
        ("-k 2 -o out.csv --map ./out.csv", "named twice"),
        ("-k 2 -o -", "standard output"),
        ("-k 2 -o new/", "no such folder"),
        ("-k 2 -o out.fasta --map map.docx", "cannot tell the format"),
        ("-k 2 -o out.fasta --tree nowhere/tree.nwk", "no folder"),
    ],
)
def test_a_refusal_writes_nothing(cli_error, cohort, options, message):
    assert message in cli_error("anonymize", "in.fasta", *options.split())
    assert [path.name for path in cohort.iterdir()] == ["in.fasta"]
    assert (cohort / "in.fasta").read_text() == fasta(SEQUENCES)


def test_one_person_cannot_fill_a_group(cli_error, cohort):
    error = cli_error("anonymize", "-", "-k", 2, "-o", "out.fasta", stdin=">ann\nAC\n>bo\nGT\n>ann\nAC\n")
    assert "records 1 and 3 have the same header" in error
    assert "ann" not in error


def test_a_file_past_the_limit_is_refused(cli_error, cohort, monkeypatch):
    monkeypatch.setattr(api, "MAX_BASES", 1000)
    assert "over the limit" in cli_error("anonymize", "in.fasta", "-k", 2, "-o", "out.fasta")
