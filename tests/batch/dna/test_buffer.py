from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftmill.batch.dna.buffer import MAX_LENGTH, ReleaseBuffer
from driftmill.core.errors import DriftmillError
from driftmill.core.packing import pack, unpack
from driftmill.formats.fasta import read_fasta
from driftmill.formats.source import Source
from tests.batch.dna import reference
from tests.batch.dna.generate import family


def save(buffer, saved):
    for name, part in buffer.changes().items():
        if part is None:
            del saved[name]
        else:
            saved[name] = part


events = st.lists(st.tuples(st.integers(0, 40), reference.texts, st.booleans()), max_size=60)


@given(events, st.integers(2, 4), st.integers(4, 12))
def test_everyone_is_published_once_and_restoring_changes_nothing(events, k, size):
    steady, saved, groups, first = ReleaseBuffer(k, size, 10), {}, [], {}
    crashing = ReleaseBuffer(k, size, 10)
    for now_s, (person, sequence, crashes) in enumerate(events):
        first.setdefault(person, sequence)
        new, again = (
            buffer.add(str(person), sequence, now_s) + (buffer.flush() if buffer.is_due(now_s) else [])
            for buffer in (steady, crashing)
        )
        assert new == again
        assert steady.figures()["held"] < size
        groups += new
        if crashes:
            save(crashing, saved)
            crashing = ReleaseBuffer(k, size, 10, saved)
    groups += steady.flush()
    figures = steady.figures()
    assert [group.group for group in groups] == list(range(1, len(groups) + 1))
    assert all(group.size >= k for group in groups)
    assert sum(group.size for group in groups) == figures["released"] == len(first) - figures["held"]
    assert figures["repeats"] == len(events) - len(first)
    uncovered = [text for text in first.values() if not any(reference.covers(g.sequence, text) for g in groups)]
    assert len(uncovered) <= figures["held"] < k


def test_fewer_than_k_wait_however_long_and_however_often_they_are_sent():
    buffer = ReleaseBuffer(3, 8, 10)
    for person in ["ann", "bo", " ann ", "bo"] * 5:
        assert buffer.add(person, "ACGT", 0) == []
    assert not buffer.is_due(1e9)
    assert buffer.flush() == []
    buffer.add("cy", "ACGA", 5)
    assert not buffer.is_due(9.9)
    assert buffer.is_due(10)
    assert buffer.flush() == [(1, 3, "ACGW")]


def test_a_refused_record_leaves_its_person_free_to_be_sent_again():
    buffer = ReleaseBuffer(2, 2, 10)
    for person, sequence in [("ann", "AXG"), ("ann", "A" * (MAX_LENGTH + 1)), (" ", "ACG")]:
        with pytest.raises(DriftmillError):
            buffer.add(person, sequence, 0)
    assert buffer.changes() == {}
    assert buffer.add("ann", "ACG", 0) + buffer.add("bo", "ACT", 0) == [(1, 2, "ACK")]


def test_a_checkpoint_costs_what_changed_and_holds_no_key_or_released_sequence():
    buffer, saved = ReleaseBuffer(2, 64, 10), {}
    for number, sequence in enumerate(family(1000, 200)):
        buffer.add(f"person{number}", sequence, 0)
        save(buffer, saved)
    buffer.flush()
    save(buffer, saved)
    assert not any(name.startswith("held") or b"person" in part for name, part in saved.items())
    assert buffer.changes() == {}
    buffer.add("one more", "ACGT", 0)
    assert sorted(buffer.changes()) == ["counts", "held/1000", "people/3"]

    del saved["people/1"]
    with pytest.raises(DriftmillError, match="parts missing"):
        ReleaseBuffer(2, 64, 10, saved)


def test_the_stored_sample_opens():
    buffer = ReleaseBuffer(2, 4, 10, unpack((Path(__file__).parent / "buffer-format-1.bin").read_bytes()))
    assert buffer.figures() == {"released": 2, "groups": 1, "held": 2, "repeats": 0, "loss_per_pair": 2.0}
    assert buffer.add("ann", "AAAA", 101) == []
    assert buffer.is_due(110)
    assert buffer.flush() == [(2, 2, "GGKK")]


@pytest.mark.parametrize(("name", "limit"), [("hvs1_schlebusch2013", 2.0), ("control_region_tishkoff2007", 13.5)])
def test_loss_on_real_sequences(data, name, limit):
    buffer = ReleaseBuffer(2, 256, 60)
    for header, sequence in read_fasta(Source(str(data / "dna" / f"{name}.fasta.gz"))):
        buffer.add(header, sequence.decode(), 0)
    buffer.flush()
    assert buffer.figures()["loss_per_pair"] <= limit


@pytest.mark.parametrize("part", ["counts", "people/0", "held/0"])
def test_a_corrupt_part_is_an_error_that_says_so(part):
    buffer = ReleaseBuffer(2, 4, 60)
    buffer.add("ann", "ACGT", 0)
    with pytest.raises(DriftmillError, match="saved DNA buffer is corrupt"):
        ReleaseBuffer(2, 4, 60, buffer.changes() | {part: pack("x")})
