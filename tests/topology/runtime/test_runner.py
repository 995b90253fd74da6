"""The delivery guarantees, on real servers, with a job simple enough to check by hand."""

import json
import re
import signal
import time
import urllib.request

import confluent_kafka
import pytest
from kafka import TopicPartition

from driftmill.models.serving.registry import job_key
from tests.cluster import MOCK_KAFKA
from tests.topology import tally

needs_real_kafka = pytest.mark.skipif(MOCK_KAFKA, reason="the mock broker cannot do this")


class Tallying:
    def __init__(self, cluster, partitions=1, name="tally", **settings):
        self.cluster, self.partitions, self.sent = cluster, partitions, 0
        self.job, self.topic = cluster.name(name), cluster.name(f"{name}-events")
        self.sections = {}
        self.configure(**settings)
        cluster.create_topic(self.topic, partitions)

    def configure(self, **settings):
        self.cluster.configure({self.job: {"kind": "tally", "topic": self.topic} | settings}, **self.sections)

    def start(self, *options, until=None, env=None):
        worker = self.cluster.start(*options, program=("-m", tally.__name__), env=env)
        if until:
            self.cluster.wait(lambda: until in worker.log, until)
        return worker

    def send(self, count):
        self.cluster.produce(self.topic, [{"n": self.sent + n} for n in range(count)], partitions=self.partitions)
        self.sent += count

    def check(self):
        """Every row counted once, and every output, however often sent, the same."""
        status = self.cluster.wait_rows(self.job, self.sent)
        assert (status["rows"], status["squares"]) == (self.sent, sum(n * n for n in range(self.sent)))

        def distinct():
            return {(row["n"], row["number"]) for row in self.cluster.read(f"{self.job}.numbers")}

        pairs = self.cluster.wait(lambda: len(pairs := distinct()) >= self.sent and pairs, "all outputs")
        assert sorted(n for n, _ in pairs) == sorted(number for _, number in pairs) == list(range(self.sent))


def test_sigterm_saves_and_hands_over_and_a_standby_follows_a_kill(cluster):
    run = Tallying(cluster, partitions=3)
    first = run.start(until="owner")
    standbys = [run.start(until="standby"), run.start(until="standby")]
    run.send(5000)
    run.check()
    assert not any("owner" in worker.log for worker in standbys)

    first.stop()
    run.send(5000)
    run.check()

    (owner,) = (worker for worker in standbys if "owner" in worker.log)
    owner.kill()
    run.send(5000)
    run.check()


def test_a_paused_owner_cannot_overwrite_its_successor(cluster):
    run = Tallying(cluster, partitions=3)
    paused = run.start(until="owner")
    run.start(until="standby")
    run.send(1000)
    run.check()
    paused.process.send_signal(signal.SIGSTOP)
    for _ in range(5):
        run.send(1000)
    run.check()
    paused.process.send_signal(signal.SIGCONT)
    cluster.wait(lambda: "another worker took over" in paused.log, "the fence")
    run.send(1000)
    run.check()


def test_an_exception_stops_its_job_alone_and_saves_nothing_of_its_batch(cluster):
    run, other = Tallying(cluster), Tallying(cluster, name="other")
    cluster.configure({each.job: {"kind": "tally", "topic": each.topic} for each in (run, other)})
    worker = run.start()
    run.send(10)
    run.check()
    cluster.produce(run.topic, [{"n": -1}])
    cluster.wait(lambda: "a bug in the job" in cluster.status(run.job).get("problem", ""), "the cause in status")
    assert cluster.status(run.job)["rows_in"] == 10
    other.send(10)
    other.check()
    cluster.produce(other.topic, [{"n": -1}])
    assert worker.wait() == 1
    assert f"{run.job}: stopped: RuntimeError: a bug in the job" in worker.log


def test_a_stuck_owner_hands_over(cluster):
    run = Tallying(cluster)
    stuck = run.start(until="owner", env={"TALLY_HANGS": "", "TALLY_IMPATIENT": ""})
    run.start(until="standby")
    run.send(10)
    run.check()
    assert "handing over" in stuck.log


@needs_real_kafka
def test_a_backlog_is_read_in_record_time_from_uneven_partitions_and_from_a_time(cluster):
    """Partition 0 has a stamp in the future, 1 is sparse, 2 ended long ago, 3 began late, and 4 is empty."""
    run, rows = Tallying(cluster, partitions=5, start="2024-01-01T01:00:00+01:00"), 30_000
    start_ms, producer = 1_704_067_200_000, confluent_kafka.Producer({"bootstrap.servers": cluster.kafka})
    for n in range(-50, rows):
        partition = 1 if n % 100 == 0 else 2 if n < 2000 and n % 2 else 3 if n > 10_000 and n % 2 else 0
        stamp = start_ms + (10**9 if n == 502 else n)
        producer.produce(run.topic, b'{"n": %d}' % n, partition=partition, timestamp=stamp)
    producer.flush()
    run.sent = rows
    run.start(env={"TALLY_CRAMPED": ""})
    run.check()
    assert max(abs(row["n"] - row["number"]) for row in cluster.read(f"{run.job}.numbers")) < 100

    hanging = confluent_kafka.Producer({"bootstrap.servers": cluster.kafka, "transactional.id": run.job})
    hanging.init_transactions()
    hanging.begin_transaction()
    hanging.produce(run.topic, b'{"n": -1}', partition=4)
    hanging.flush()
    run.partitions = 2
    run.send(10)
    cluster.wait(lambda: cluster.status(run.job)["rows"] == run.sent, "rows beside an open transaction", timeout=40)
    hanging.abort_transaction()
    run.check()


@needs_real_kafka
def test_a_topic_recreated_under_a_running_owner_or_a_lost_checkpoint_stops_the_job(cluster):
    run = Tallying(cluster)
    worker = run.start()
    run.send(10)
    run.check()
    worker.process.send_signal(signal.SIGSTOP)  # So that it never sees the topic gone, or shorter.
    with cluster.admin() as admin:
        admin.delete_topics([run.topic])
    time.sleep(1)
    run.send(20)
    worker.process.send_signal(signal.SIGCONT)
    assert worker.wait() == 1
    assert "was recreated" in worker.log.splitlines()[-1]
    assert "was recreated" in cluster.status(run.job)["problem"]
    worker = run.start()
    assert worker.wait() == 1
    assert "was recreated" in worker.log.splitlines()[-1]

    cluster.redis.delete(job_key(run.job, "checkpoint"))
    worker = run.start()
    assert worker.wait() == 1
    assert "this Redis has no state of it" in worker.log.splitlines()[-1]


@needs_real_kafka
def test_a_replay_takes_each_dead_letter_once_and_counts_those_lost(cluster, cli):
    run = Tallying(cluster, partitions=2, refuse_every=1)
    worker = run.start()
    run.send(12_000)
    assert "100% of the recent rows" in cluster.wait_rows(run.job, 12_000)["problem"]
    worker.stop()
    letters = f"{run.job}.dead-letters"
    cluster.produce(letters, [message.value() for message in cluster.messages(letters)[:500]])  # As a resend would.
    with cluster.admin() as admin:
        admin.delete_records({TopicPartition(run.topic, 1): 5})
    run.configure(refuse_every=1000)
    run.start()
    assert cli("replay", cluster.path, run.job) == {"replayed": 11_995, "dead_again": 12, "lost_to_retention": 5}
    assert cli("replay", cluster.path, run.job) == {"replayed": 12, "dead_again": 12, "lost_to_retention": 0}
    status = cluster.status(run.job)
    assert (status["rows_in"], status["rows"], status.get("problem")) == (12_000, 11_983, None)
    assert status["squares"] == sum(n * n for n in range(12_000) if n % 1000 and n not in (1, 3, 5, 7, 9))


@needs_real_kafka
def test_a_stateless_job_starts_at_the_latest_shows_its_lag_and_problems_and_replays(cluster, cli):
    run = Tallying(cluster, partitions=2, kind="echo", start="latest", refuse_every=10)
    run.send(100)
    worker = run.start(until="worker")
    run.send(100)
    cluster.wait(lambda: cluster.status(run.job)["lag"] == 100, "the lag")
    assert cluster.status(run.job)["problem"] == "it is switched off"
    cluster.redis.hset(job_key(run.job, "switch"), "on", 1)
    status = cluster.wait_rows(run.job, 100)
    assert (status["rows"], status["lag"], status.get("problem")) == (90, 0, None)
    worker.stop()
    assert cluster.status(run.job)["problem"] == "no worker runs this job"
    run.send(100)
    run.configure(kind="echo", start="latest")
    run.start()
    assert cli("replay", cluster.path, run.job) == {"replayed": 10, "dead_again": 0, "lost_to_retention": 0}
    assert sorted(row["n"] for row in cluster.read(f"{run.job}.numbers", 200)) == list(range(100, 300))


def test_changed_settings_are_refused_until_a_reset(cluster, cli):
    run = Tallying(cluster)
    worker = run.start()
    run.send(10)
    run.check()
    worker.stop()

    run.configure(step=2)
    refused = run.start()
    assert refused.wait() == 1
    assert "step changed from 1 to 2" in refused.log.splitlines()[-1]

    cluster.redis.hset(job_key(run.job, "models"), "latest", 1)
    cli("reset", cluster.path, run.job, "--yes", "--keep-models")
    assert cluster.redis.exists(job_key(run.job, "models"))
    cli("reset", cluster.path, run.job, "--yes")
    assert not cluster.redis.exists(job_key(run.job, "models"))
    assert cli("status", cluster.path)["jobs"][run.job]["rows"] == 0
    run.start()
    run.check()


@needs_real_kafka
def test_a_gap_stops_the_job(cluster):
    run = Tallying(cluster)
    worker = run.start()
    run.send(10)
    run.check()
    worker.stop()
    run.send(10)
    with cluster.admin() as admin:
        admin.delete_records({TopicPartition(run.topic, 0): 15})
    worker = run.start()
    assert worker.wait() == 1
    assert "no longer holds the offset" in worker.log.splitlines()[-1]


@needs_real_kafka
def test_a_partition_added_later_is_read(cluster):
    run = Tallying(cluster)
    run.start()
    run.send(10)
    run.check()
    with cluster.admin() as admin:
        admin.create_partitions({run.topic: 2})
    time.sleep(1)
    run.partitions = 2
    run.send(10)
    run.check()


@needs_real_kafka
def test_shards_join_die_and_leave(cluster):
    run = Tallying(cluster, shards=3)
    owner = run.start()
    run.send(100)
    cluster.wait(lambda: "waiting for shards" in owner.log, "the owner to say what it lacks")
    first = run.start("--role", "shard", until=": shard")
    run.check()
    second = run.start("--role", "shard", until=": shard")
    run.send(100)
    run.check()
    first.kill()
    run.send(100)
    run.check()
    second.stop()


def test_redis_outages_are_waited_out_and_lost_writes_noticed(cluster, servers):
    servers.up("redis")
    cluster.redis_url = servers.redis
    run = Tallying(cluster)
    worker = run.start()
    run.send(100)
    run.check()
    servers.kill("redis")
    run.send(100)
    cluster.wait(lambda: "waiting for Redis" in worker.log, "the outage to be logged")
    state_url = re.search(r"dashboard on (\S+)", worker.log)[1] + "/state"
    cluster.wait(lambda: json.load(urllib.request.urlopen(state_url))["jobs"][run.job]["lag"] == 100, "the lag")
    assert len(cluster.read(f"{run.job}.numbers")) == 100
    servers.up("redis")
    run.check()

    cluster.redis.hincrby(f"driftmill:{{{run.job}}}:checkpoint", "sequence", -5)
    cluster.wait(lambda: "Redis lost its latest writes" in worker.log, "the lost writes to be noticed")
    run.send(100)
    run.check()


def test_binding_outputs_need_a_durable_redis(cluster, servers):
    (servers.folder / "redis.extra").write_text("appendonly no\nmaxmemory-policy allkeys-lru\n")
    servers.up("redis")
    cluster.redis_url = servers.redis
    worker = Tallying(cluster).start()
    assert worker.wait() == 1
    assert "maxmemory-policy noeviction and appendonly yes" in worker.log.splitlines()[-1]
