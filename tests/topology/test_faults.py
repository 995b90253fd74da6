"""Rows keep coming while processes and servers are killed. DRIFTMILL_FAULTS=full runs the long version."""

import functools
import os
import random
import signal
import time

import polars as pl
import pytest

from driftmill.models.serving.registry import job_key
from driftmill.models.settings import LearnerSettings
from driftmill.models.streams import drifting_stream
from driftmill.models.tree.learner import Learner
from tests.topology.jobs.learn.test_local import lines, model_of, saved_model
from tests.topology.runtime.test_runner import needs_real_kafka

ROWS, KILLS = (1_000_000, 50) if os.environ.get("DRIFTMILL_FAULTS") == "full" else (60_000, 3)
PARTITIONS = 4


class Storm:
    """Two workers run three jobs: `wide` learns from four partitions, `single` from one, and `classify` answers."""

    def __init__(self, cluster, servers, rows, shards, **start):
        self.cluster, self.servers, self.start_options, self.rng = cluster, servers, start, random.Random(7)
        self.wide, self.single, self.classify = map(cluster.name, ("wide", "single", "classify"))
        self.stream = drifting_stream(rows, drift_every=rows // 3)
        # A class for each partition and label, so that a lost row cannot hide behind a repeated one.
        self.tagged = self.stream.with_columns(label=pl.format("{}{}", "label", pl.row_index() % PARTITIONS))
        self.sent = 0
        self.most_saved = {self.wide: 0, self.single: 0}
        self.takeovers_s = []
        cluster.create_topic(f"{self.wide}-in", PARTITIONS)
        cluster.create_topic(f"{self.single}-in")
        cluster.configure(
            {
                self.wide: {"kind": "learn", "topic": f"{self.wide}-in", "label": "label"},
                self.single: {"kind": "learn", "topic": f"{self.single}-in", "label": "label", "shards": shards},
                self.classify: {"kind": "classify", "topic": f"{self.wide}-in", "model": self.single},
            }
        )
        self.workers = [cluster.start(**start) for _ in range(2)]
        self.shards = [cluster.start("--role", "shard") for _ in range(shards)]

    def send(self, count):
        count -= count % PARTITIONS
        self.cluster.produce(f"{self.wide}-in", lines(self.tagged.slice(self.sent, count)), partitions=PARTITIONS)
        self.cluster.produce(f"{self.single}-in", lines(self.stream.slice(self.sent, count)))
        self.sent = min(self.sent + count, len(self.stream))

    def saved(self, job):
        rows = self.cluster.status(job)["rows"]
        assert rows <= self.sent, "rows were learned twice"
        assert rows >= self.most_saved[job], "saved state went back"
        self.most_saved[job] = rows
        return rows

    def settle(self):
        self.cluster.wait(lambda: all(self.saved(job) == self.sent for job in self.most_saved), "all rows", 300)
        self.cluster.wait(lambda: all(self.role(worker) for worker in self.workers), "both workers")

    def role(self, worker):
        roles = [line.split()[-1] for line in worker.log.splitlines() if f"INFO {self.wide}: " in line]
        return next((role for role in reversed(roles) if role in ("owner", "standby")), None)

    def owner(self):
        return self.cluster.wait(lambda: next((w for w in self.workers if self.role(w) == "owner"), None), "an owner")

    def replace(self, process):
        process.kill()
        group, options = (self.shards, ("--role", "shard")) if process in self.shards else (self.workers, ())
        group[group.index(process)] = self.cluster.start(*options, **({} if options else self.start_options))

    def kill_any(self, count):
        self.send(count)
        time.sleep(self.rng.uniform(0, 1.5))
        self.replace(self.rng.choice(self.workers))
        time.sleep(self.rng.uniform(0, 9))  # The next kill may fall in the takeover, the restore or the catching up.

    def kill_owner(self, count):
        self.settle()
        owner, before, start = self.owner(), self.sent, time.monotonic()
        owner.kill()
        self.send(count)
        self.cluster.wait(lambda: self.saved(self.wide) > before, "the standby")
        self.takeovers_s.append(time.monotonic() - start)
        self.replace(owner)

    def kill_shard(self, count):
        self.settle()
        self.send(count)
        self.replace(self.rng.choice(self.shards))

    def pause_owner(self, count):
        self.settle()
        paused = self.owner()
        paused.process.send_signal(signal.SIGSTOP)
        self.send(count)
        self.settle()
        # With the successor gone, any save in its epoch is the sleeper's.
        successor = next(worker for worker in self.workers if worker is not paused)
        successor.kill()
        time.sleep(0.5)
        read = functools.partial(self.cluster.redis.hmget, job_key(self.wide, "checkpoint"), ["epoch", "status"])
        epoch, status = read()
        paused.process.send_signal(signal.SIGCONT)

        def fenced():
            now = read()
            assert now[0] != epoch or now[1] == status, "a superseded owner saved"
            return f"{self.wide}: dropping unsaved" in paused.log

        self.cluster.wait(fenced, "the fence")
        self.replace(successor)

    def restart(self, name, count):
        self.send(count)
        self.servers.kill(name)
        time.sleep(5)
        self.servers.up(name)

    def run(self, faults):
        share = len(self.stream) // (len(faults) + 2)
        self.send(share)
        self.settle()
        for fault in faults:
            fault(share)
        self.send(len(self.stream))
        self.settle()

    def check(self):
        cluster = self.cluster
        scores = Learner.restore(LearnerSettings(), cluster.saved_parts(self.wide)).scores()
        learned = dict(zip(scores["classes"], map(sum, scores["confusion"]), strict=True))
        expected = dict(self.tagged["label"].value_counts().iter_rows())
        expected[scores["classes"][0]] -= 1  # The first row has no prediction, so it is in no cell.
        assert learned == expected
        assert saved_model(cluster.saved_parts(self.single)) == model_of(self.stream)
        assert cluster.status(self.single)["model"], "no fit came back from the shard workers"

        def unanswered():
            time.sleep(1)
            return self.sent - len({answer["origin"] for answer in cluster.read(f"{self.classify}.predictions")})

        cluster.wait(lambda: unanswered() == 0, "a prediction for every event")


@pytest.mark.timeout(3000)
def test_no_row_is_lost_or_learned_twice(cluster, servers):
    servers.up("redis")
    servers.up("kafka")
    cluster.kafka, cluster.redis_url = servers.kafka, servers.redis
    storm = Storm(cluster, servers, ROWS, shards=2)
    faults = [storm.kill_owner] * (KILLS // 3) + [storm.kill_any] * (KILLS - KILLS // 3)
    faults += [storm.pause_owner, storm.kill_shard]
    faults += [lambda count: storm.restart("kafka", count), lambda count: storm.restart("redis", count)]
    storm.rng.shuffle(faults)
    storm.run(faults)
    storm.check()
    print("seconds from an owner's death to its standby's first saved rows:", *(f"{s:.1f}" for s in storm.takeovers_s))


@needs_real_kafka
@pytest.mark.parametrize(
    ("removed", "fault", "symptom"),
    [("fence", "pause_owner", "a superseded owner saved"), ("offsets", "kill_owner", "rows were learned twice")],
)
def test_the_storm_notices_a_missing_guarantee(cluster, removed, fault, symptom):
    storm = Storm(cluster, None, 6000, 0, program=("-m", "tests.topology.sabotage"), env={"SABOTAGE": removed})
    with pytest.raises(AssertionError, match=symptom):
        storm.run([getattr(storm, fault)])
