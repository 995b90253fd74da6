"""A whole checkpoint in format 1, which every later release must open. Never write the sample again."""

from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftmill.core.errors import DriftmillError
from driftmill.models.streams import drifting_stream
from tests.topology.jobs.learn.test_local import learning, lines, sent

SAMPLE = Path(__file__).with_name("checkpoint-format-1.bin")
SETTINGS = {"test_topic": "tests", "labels": {"topic": "labels", "wait_s": 1e9}}
STREAM = drifting_stream(500, attributes=3).with_row_index("id")


def restored():
    """The job had read 400 events, a broken one, 300 labels and 100 test rows."""
    topology = learning(**SETTINGS)
    for name, fields in msgspec.msgpack.decode(SAMPLE.read_bytes()).items():
        topology.hashes["m", name] = fields
    for topic, offset in {"events": 401, "labels": 300, "tests": 100}.items():
        topology.topics[topic].start = offset
    return topology


def test_the_job_goes_on_from_the_sample():
    topology = restored()
    topology.produce("labels", lines(STREAM.select("id", "label")[300:350]), timestamps_ms=[1] * 50)
    figures = topology.run()["m"]
    assert [figures[name] for name in ("rows_in", "rows", "waiting", "dead_letters")] == [401, 350, 50, 1]
    assert [verdict["row"] for verdict in figures["verdicts"]][-2:] == [300, 350]
    assert figures["model"] and not sent(topology, "m.dead-letters")


@settings(max_examples=25)
@given(st.sampled_from(["progress", "outbox", "part:learner", "part:schema", "part:gate", "part:trial"]), st.data())
def test_a_cut_off_field_gives_a_clear_error(field, data):
    topology = restored()
    fields = topology.hashes["m", "checkpoint"]
    fields[field] = fields[field][: data.draw(st.integers(0, len(fields[field]) - 1))]
    with pytest.raises(DriftmillError, match=r"cut off|not written by driftmill"):
        topology.run()
