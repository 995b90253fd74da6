"""Real Kafka, real Redis and worker processes, for integration tests and benchmarks."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import closing, suppress
from itertools import repeat
from pathlib import Path

import confluent_kafka
import msgspec
import redis
from kafka import KafkaAdminClient

from driftmill.models.serving.registry import job_key
from driftmill.topology.backends.kafka.admin import KafkaAdmin
from driftmill.topology.backends.kafka.broker import job_topics
from driftmill.topology.config import KafkaConfig, RedisConfig, parse_config
from driftmill.topology.monitoring.status import job_status
from driftmill.topology.runtime.progress import job_parts

ROOT = Path(__file__).parent.parent
KAFKA = os.environ.get("DRIFTMILL_KAFKA", "127.0.0.1:9092")
REDIS = os.environ.get("DRIFTMILL_REDIS", "redis://127.0.0.1:6379/0")
MOCK_KAFKA = KAFKA == "mock"


def wait_for(condition, timeout=120, what="a condition"):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return result


def free_port():
    """A free loopback port whose successor is free too, below the range that outgoing connections use."""
    for port in range(20_000 + uuid.uuid4().int % 5000 * 2, 32_000, 2):
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", port)),
            socket.create_server(("127.0.0.1", port + 1)),
        ):
            return port


class Servers:
    """A Kafka and a Redis of a test's own, which it may kill and restart. Start those it needs with `up`."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.kafka_port, self.redis_port = free_port(), free_port()
        self.kafka = f"127.0.0.1:{self.kafka_port}"
        self.redis = f"redis://127.0.0.1:{self.redis_port}/0"

    def _script(self, *arguments):
        places = {"SERVICES_DIR": self.folder, "KAFKA_PORT": self.kafka_port, "REDIS_PORT": self.redis_port}
        env = os.environ | {name: str(value) for name, value in places.items()}
        subprocess.run([ROOT / "scripts/services", *arguments], env=env, check=True)

    def up(self, name):
        self._script("up", name)

    def kill(self, name):
        pid_file = self.folder / f"{name}.pid"
        if pid_file.exists():
            os.kill(int(pid_file.read_text()), signal.SIGKILL)
            pid_file.unlink()
            port = getattr(self, f"{name}_port")
            wait_for(lambda: not listening(port), what=f"{name} to die")

    def close(self):
        self.kill("kafka")
        self.kill("redis")


class RedisNodes:
    """Redis or Valkey servers in any layout. Each is known by its port."""

    def __init__(self, folder, flavour):
        self.folder, self.processes = folder, {}
        self._program = subprocess.check_output([ROOT / "scripts/services", "which", flavour], text=True).strip()

    def start(self, *settings, sentinel=False):
        port = free_port()
        (folder := self.folder / str(port)).mkdir()
        durable = () if sentinel else ('save ""', "appendonly yes", "appendfsync always", "repl-diskless-sync-delay 0")
        lines = ("bind 127.0.0.1", f"port {port}", "logfile log", *durable, *settings)
        (folder / "conf").write_text("\n".join(lines).format(next_port=port + 1))
        self.processes[port] = subprocess.Popen([self._program, "./conf", *["--sentinel"] * sentinel], cwd=folder)
        wait_for(lambda: listening(port), what="Redis")
        return port

    def replica(self, primary):
        port = self.start(f"replicaof 127.0.0.1 {primary}")
        self.wait_for_sync(port)
        return port

    def wait_for_sync(self, port):
        def synced():
            with suppress(redis.BusyLoadingError):
                return self[port].info("replication").get("master_link_status") == "up"

        wait_for(synced, what="a replica")

    def __getitem__(self, port):
        return redis.Redis("127.0.0.1", port)

    def close(self):
        for process in self.processes.values():
            process.kill()
            process.wait()


def listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


class Worker:
    def __init__(self, command, log, env=None):
        self.log_file = log
        with log.open("w") as file:
            self.process = subprocess.Popen(command, stdout=file, stderr=file, env=os.environ | (env or {}))
        self.expected_to_run = True

    @property
    def log(self):
        return self.log_file.read_text()

    def kill(self):
        self.expected_to_run = False
        self.process.kill()
        self.process.wait()

    def stop(self):
        """SIGTERM, after which the worker must end cleanly."""
        self.process.terminate()
        assert self.wait() == 0, self.log

    def wait(self):
        self.expected_to_run = False
        return self.process.wait(120)


def _toml(tables, prefix=""):
    for name, table in tables.items():
        yield f"[{prefix}{name}]"
        yield from (f"{json.dumps(k)} = {json.dumps(v)}" for k, v in table.items() if not isinstance(v, dict))
        yield from _toml({k: v for k, v in table.items() if isinstance(v, dict)}, f"{prefix}{name}.")


class Cluster:
    """Workers, topics and keys under names of their own, so that tests share the servers.

    events, job = cluster.name("events"), cluster.name("job")
    cluster.configure({job: {"kind": "learn", "topic": events, "label": "y"}})
    cluster.produce(events, [{"x": 1, "y": 0}])
    worker = cluster.start()
    cluster.wait_rows(job, 1)
    """

    def __init__(self, folder, kafka=KAFKA, redis_url=REDIS):
        self.folder, self.workers, self.jobs = folder, [], {}
        self.kafka, self.redis_url = kafka, redis_url
        self.path = folder / "driftmill.toml"
        self._prefix = f"test-{uuid.uuid4().hex[:8]}"

    @property
    def redis(self):
        return RedisConfig(url=self.redis_url).client(next(iter(self.jobs), ""))

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.kafka))

    def name(self, what):
        return f"{self._prefix}-{what}"

    def configure(self, jobs, **sections):
        """Write the config that workers started from now on read."""
        self.jobs |= parse_config({"jobs": jobs}).jobs
        tables = {"kafka": {"bootstrap_servers": self.kafka}, "redis": {"url": self.redis_url}, "web": {"port": 0}}
        self.path.write_text("\n".join(_toml(tables | sections | {"jobs": jobs})))
        if MOCK_KAFKA:  # It has no topic administration, but creates the topics that it is asked about.
            producer = confluent_kafka.Producer({"bootstrap.servers": self.kafka})
            for job in self.jobs.values():
                for topic in job_topics(job):
                    producer.list_topics(topic)

    def create_topic(self, topic, partitions=1):
        if not MOCK_KAFKA:
            KafkaAdmin(KafkaConfig(bootstrap_servers=self.kafka)).create(
                {topic: {"num_partitions": partitions, "configs": {"max.message.bytes": str(64 << 20)}}},
            )

    def start(self, *options, env=None, program=("-m", "driftmill.cli")):
        command = [sys.executable, *program, "run", str(self.path), *options]
        self.workers.append(Worker(command, self.folder / f"worker-{len(self.workers)}.log", env))
        return self.workers[-1]

    def produce(self, topic, values, keys=None, timestamps_ms=None, partitions=1):
        """Send dicts as JSON, and bytes and None as they are, over the partitions in turn."""
        self.create_topic(topic, partitions)
        options = {"enable.idempotence": True, "message.max.bytes": 64 << 20, "batch.size": 500_000, "log_level": 0}
        producer = confluent_kafka.Producer({"bootstrap.servers": self.kafka} | options)
        messages = zip(values, keys or repeat(None), timestamps_ms or repeat(0), strict=False)
        for index, (value, message_key, time_ms) in enumerate(messages):
            value = msgspec.json.encode(value) if isinstance(value, dict) else value
            producer.produce(topic, value, message_key, index % partitions, timestamp=time_ms)
            if index % 20_000 == 0:
                producer.flush()
        assert producer.flush(120) == 0

    def messages(self, topic):
        """Every message that the topic holds now."""
        options = {"group.id": self._prefix, "fetch.queue.backoff.ms": 10, "log_level": 0}
        consumer = confluent_kafka.Consumer({"bootstrap.servers": self.kafka, "enable.auto.commit": False} | options)
        partitions = consumer.list_topics(topic, timeout=60).topics[topic].partitions
        ends = {p: consumer.get_watermark_offsets(confluent_kafka.TopicPartition(topic, p), 60) for p in partitions}
        unread = {partition for partition, (low, high) in ends.items() if low < high}
        consumer.assign([confluent_kafka.TopicPartition(topic, p, confluent_kafka.OFFSET_BEGINNING) for p in unread])
        found = []
        while unread:
            for message in consumer.consume(10_000, 0.05):
                if not message.error():
                    found.append(message)
                    if message.offset() + 1 >= ends[message.partition()][1]:
                        unread.discard(message.partition())
        consumer.close()
        return found

    def read(self, topic, at_least=0):
        """The topic's JSON values, once it has that many."""
        found = self.wait(
            lambda: len(messages := self.messages(topic)) >= at_least and [messages], f"messages on {topic}"
        )
        return [msgspec.json.decode(message.value()) for message in found[0]]

    def status(self, job):
        with self.redis as client:
            return job_status(client, self.jobs[job])

    def saved_parts(self, job):
        """The job's own parts of its checkpoint."""
        with self.redis as client:
            return job_parts(
                {name.decode(): value for name, value in client.hgetall(job_key(job, "checkpoint")).items()}
            )

    def wait(self, condition, what="a condition", timeout=180):
        """Wait, but fail at once if a worker has died."""

        def checked():
            for worker in self.workers:
                assert not worker.expected_to_run or worker.process.poll() is None, (worker.process, worker.log)
            with suppress(redis.ConnectionError):
                return condition()

        return wait_for(checked, timeout, what)

    def wait_rows(self, job, rows_in):
        """Wait until the job has saved that many rows of input, dead letters included, and give its status."""
        return self.wait(lambda: (s := self.status(job))["rows_in"] >= rows_in and s, f"{rows_in} rows of {job}")

    def close(self):
        for worker in self.workers:
            worker.kill()
            print(f"--- {worker.log_file.name}\n{worker.log[-1500:]}")
        with suppress(redis.RedisError), self.redis as client:
            for name in client.scan_iter(f"driftmill:{{{self._prefix}*", count=10_000):
                client.delete(name)
        if self.kafka == KAFKA:
            with self.admin() as admin:
                admin.delete_topics([topic for topic in admin.list_topics() if topic.startswith(self._prefix)])
