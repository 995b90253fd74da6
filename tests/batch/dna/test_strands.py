"""Reads on the other strand, and reads that were cut short."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftmill.batch import anonymize
from driftmill.batch.dna import distances
from driftmill.batch.dna.buffer import ReleaseBuffer
from driftmill.batch.dna.strands import on_one_strand, other_strand
from driftmill.core.errors import DriftmillError
from driftmill.formats.fasta import read_fasta
from driftmill.formats.source import Source
from tests.batch.dna.generate import family, unrelated


def turned(sequence):
    return "".join(dict(zip("ACGT", "TGCA", strict=True))[base] for base in reversed(sequence))


def test_ambiguity_codes_have_their_complements():
    assert other_strand(b"ACGTRYSWKMBDHVN") == b"NBDHVKMWSRYACGT"


@given(st.integers(0, 99), st.integers(0, 9), st.integers(0, 4), st.randoms(use_true_random=False))
def test_a_minority_on_the_other_strand_leaves_no_trace(seed, first, second, rng):
    one, two = family(20, 300, seed), family(10, 200, seed + 100)
    mixed = [*map(turned, one[:first]), *one[first:], *map(turned, two[:second]), *two[second:]]
    rng.shuffle(mixed)
    clean, result = anonymize(one + two, 3), anonymize(mixed, 3)
    assert (result.sequences, result.summary()) == (clean.sequences, clean.summary())


def test_an_even_split_ends_on_one_strand_in_any_order():
    reads = family(10, 300)
    mixed = reads[:5] + [turned(read) for read in reads[5:]]
    assert anonymize(mixed, 2).sequences == anonymize(mixed[::-1], 2).sequences
    assert anonymize(mixed, 2).summary()["worst_ambiguous_share"] < 0.1


def test_reads_of_one_strand_are_left_alone(data):
    sets = [[record.sequence for record in read_fasta(Source(str(path)))] for path in (data / "dna").glob("*.fasta.gz")]
    for reads in (*sets, [read.encode() for read in unrelated(3000, 500)]):
        assert on_one_strand(reads) == reads


def test_a_stream_keeps_its_first_strand_through_a_restart():
    reads, buffer = family(8, 300), ReleaseBuffer(2, 4, 10)
    for person, read in enumerate(reads[:4]):
        buffer.add(str(person), read, 0)
    buffer.flush()
    buffer = ReleaseBuffer(2, 8, 10, buffer.changes())
    for person, read in enumerate(reads[4:], 4):
        buffer.add(str(person), turned(read), 0)
    assert {group.sequence for group in buffer.flush()} == set(anonymize(reads[4:], 2).sequences)


@pytest.mark.parametrize("k", [2, 3, 5])
@pytest.mark.parametrize("block", [2048, 100])
def test_short_reads_stay_with_their_like(monkeypatch, k, block):
    monkeypatch.setattr(distances, "BLOCK", block)
    reads = family(400, 400)
    reads[:k] = [read[: 200 + 20 * number] for number, read in enumerate(reads[:k])]
    groups = anonymize(reads, k).group_of
    assert set(groups[:k]).isdisjoint(groups[k:])


def test_a_lone_short_read_shows_in_the_summary_and_trimming_mends_it():
    (whole,) = unrelated(1, 400)
    reads = [whole, whole, whole, turned(whole[50:150])]
    summary = anonymize(reads, 2).summary()
    assert (summary["ambiguous_share"], summary["worst_ambiguous_share"]) == (0.375, 0.75)
    assert anonymize(reads, 2, trim=True).sequences == [whole[50:150]] * 4


def test_trimming_follows_insertions_and_deletions():
    rng = random.Random(0)
    reads = [read[rng.randrange(100) : -rng.randrange(1, 100)] for read in family(60, 600)]
    assert anonymize(reads, 3, trim=True).summary()["ambiguous_share"] < 0.03
    assert anonymize(reads, 3).summary()["ambiguous_share"] > 0.06


def test_reads_with_no_shared_region_are_not_trimmed_to_nothing():
    (whole,) = unrelated(1, 400)
    with pytest.raises(DriftmillError, match="share no region"):
        anonymize([whole, whole[:100], whole[300:]], 2, trim=True)


def test_the_buffer_releases_early_and_then_refuses_to_stay_under_its_memory_cap():
    buffer, held = ReleaseBuffer(2, 256, 1e9, memory_mb=1), []
    for person, read in enumerate(family(12, 20_000)):
        buffer.add(str(person), read, 0)
        held.append(buffer.figures()["held"])
    assert max(held) == 3 and buffer.figures()["released"] == 12
    with pytest.raises(DriftmillError, match="memory cap of 1 MB"):
        buffer.add("long", "ACGT" * 30_000, 0)


def test_one_huge_sequence_does_not_blur_the_other_groups():
    reads, (huge,) = family(200, 300), unrelated(1, 20_000, seed=9)

    def usual_blur(sequences):
        return sum(sum(map(text.count, "RYSWKMBDHVN")) for text in anonymize(sequences, 5).sequences if len(text) < 999)

    assert usual_blur([*reads, huge]) < 1.1 * usual_blur(reads)
    buffer = ReleaseBuffer(3, 32, 10)
    groups = [group for person, read in enumerate([huge, *reads]) for group in buffer.add(str(person), read, 0)]
    assert groups and all(len(group.sequence) < 999 for group in groups)
