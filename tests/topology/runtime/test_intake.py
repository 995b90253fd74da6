"""Where a job starts, what it makes of changed settings, and replays, with no servers."""

import asyncio
import json

import msgspec
import polars as pl
import pytest

from driftmill.core.errors import DriftmillError
from driftmill.core.packing import pack, unpack
from driftmill.topology.backends import files
from driftmill.topology.backends.memory import LocalTopology
from driftmill.topology.config import parse_config
from driftmill.topology.monitoring.metrics import JobMetrics
from driftmill.topology.runtime import replay, runner, shift
from tests.topology.tally import Tally

JOB = {"kind": "tally", "topic": "t"}


@pytest.fixture(autouse=True)
def prompt(monkeypatch):
    monkeypatch.setattr(runner, "_WATCH_EVERY_S", 0.01)


def tallying(**settings):
    return LocalTopology({"j": JOB | settings})


def reconfigure(topology, **settings):
    topology.config = parse_config({"jobs": {"j": JOB | settings}})


def events(numbers):
    return [b'{"n": %d}' % n for n in numbers]


def taken(topology):
    """Each row's n, in the order of its number, whatever was sent twice."""
    pairs = {(row["number"], row["n"]) for row in (json.loads(m.value) for m in topology.topics["j.numbers"].messages)}
    return [n for _, n in sorted(pairs)]


def replayed(topology, token):
    topology.hashes["j", "replay"]["asked"] = token.encode()
    topology.run()
    state = json.loads(topology.hashes["j", "replay"]["state"])
    assert state["done"]
    return state["replayed"], state["dead_again"], state["lost"]


def failing_after(monkeypatch, saves):
    """Save after every step, and crash in place of a later save."""
    changes, left = Tally.changes, iter(range(saves))
    monkeypatch.setattr(shift, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(Tally, "changes", lambda self: changes(self) if next(left, None) is not None else 1 / 0)


@pytest.mark.parametrize(("start", "expected"), [("latest", [9]), ("1970-01-01T00:00:02", [2, 3, 9])])
def test_a_new_job_begins_at_its_start_and_a_saved_one_where_it_was(start, expected):
    topology = tallying(start=start)
    topology.produce("t", events(range(4)), timestamps_ms=range(0, 4000, 1000))
    topology.run()
    topology.produce("t", events([9]))
    topology.run()
    assert taken(topology) == expected


def test_a_file_of_history_is_read_once_before_the_topic_through_a_crash(tmp_path, monkeypatch):
    pl.DataFrame({"n": range(50)}).write_parquet(path := tmp_path / "history.parquet")
    topology = tallying(start_from=str(path), record="after")
    topology.produce("t", [b'{"after": {"n": 50}}'])
    monkeypatch.setattr(files, "_BATCH_ROWS", 10)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        failing_after(patch, 2)
        topology.run()
    whole = path.read_bytes()
    pl.DataFrame({"n": range(5)}).write_parquet(path)
    with pytest.raises(DriftmillError, match="has changed since"):
        topology.run()
    path.write_bytes(whole)
    assert topology.run()["j"]["rows_in"] == 51
    path.unlink()
    topology.run()
    assert taken(topology) == list(range(51))


def test_a_setting_that_is_newer_than_the_checkpoint_had_its_default():
    topology = tallying()
    topology.run()
    fields = topology.hashes["j", "checkpoint"]
    progress = unpack(fields["progress"])
    del progress["identity"]["step"]
    fields["progress"] = pack(progress)
    reconfigure(topology, step=2)
    with pytest.raises(DriftmillError, match="step changed from 1 to 2"):
        topology.run()
    reconfigure(topology, record="after", refuse_every=5)
    topology.run()


def test_mostly_dead_letters_are_a_problem_but_no_ill_health():
    topology, views = tallying(), []

    async def drive():
        for values in ([b"junk"] * 20, events(range(100))):
            topology.produce("t", values)
            while topology.runners["j"].figures.get("rows_in") != topology.topics["t"].end:
                await asyncio.sleep(0.01)
            views.append(topology.view()["jobs"]["j"])

    asyncio.run(topology.serve(drive))
    assert views[0]["healthy"] and views[0]["problem"].startswith("100% of the recent rows of t are dead letters")
    samples = [sample for metric in JobMetrics({"j": views[0]}).collect() for sample in metric.samples]
    assert [sample.labels["cause"] for sample in samples if sample.name == "driftmill_problem"] == ["dead_letters"]
    assert views[1]["problem"] is None


def test_a_replay_takes_only_the_dead_lines_and_all_of_a_message_that_was_unreadable():
    topology = tallying(refuse_every=3)
    topology.produce("t", [b"\n".join(events(range(1, 8))), b"not yet readable"])
    topology.run()
    topology.topics["t"].messages[1].value = b"\n".join(events([8, 9, 10]))
    reconfigure(topology, refuse_every=6)
    assert replayed(topology, "first") == (5, 1, 0)
    reconfigure(topology)
    assert replayed(topology, "second") == (1, 0, 0)
    assert replayed(topology, "third") == (0, 0, 0)
    assert sorted(taken(topology)) == list(range(1, 11))
    assert topology.run()["j"]["rows_in"] == 10


def test_a_replay_that_is_cut_off_goes_on_and_letters_from_before_a_reset_stay_out(monkeypatch):
    topology = tallying(refuse_every=1)
    topology.produce("t", events(range(100)))
    topology.run()
    reconfigure(topology)
    monkeypatch.setattr(replay, "_STEP_LETTERS", 9)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        step = replay.Replayer.step

        async def step_until_half(self, job):
            await step(self, job)
            1 / (job.count - 50)

        patch.setattr(replay.Replayer, "step", step_until_half)
        replayed(topology, "first")
    assert len(taken(topology)) == 40
    assert replayed(topology, "second") == (100, 0, 0)
    assert taken(topology) == list(range(100))

    topology.hashes.clear()
    topology.hashes["j", "checkpoint"]["reset"] = b"1"
    assert replayed(topology, "after a reset") == (0, 0, 0)
    assert msgspec.json.decode(topology.hashes["j", "checkpoint"]["status"])["rows"] == 100


def test_a_replay_brings_no_deleted_record_back():
    topology = LocalTopology({"j": {"kind": "dedupe", "topic": "t", "record": "after"}})
    records = [b'{"name": "Ann"}', b'{"name": "Bob"}', None]
    topology.produce("t", records, keys=[b"a", b"b", b"a"])
    assert topology.run()["j"]["dead_letters"] == 2
    topology.config = parse_config({"jobs": {"j": {"kind": "dedupe", "topic": "t"}}})
    assert replayed(topology, "first") == (1, 0, 0)
    assert topology.run()["j"]["stored"] == 1
