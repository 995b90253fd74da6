"""Failovers, durability and a full memory, on Redis and Valkey servers of the test's own."""

import signal
import time
from contextlib import closing

import pytest
import redis

from driftmill.core.errors import DriftmillError
from driftmill.core.redis import connect
from driftmill.topology.backends.durability import Durability
from driftmill.topology.config import RedisConfig
from tests.cluster import RedisNodes, wait_for
from tests.topology.runtime.test_runner import Tallying


@pytest.fixture
def nodes(request, servers):
    with closing(RedisNodes(servers.folder, getattr(request, "param", "redis"))) as nodes:
        yield nodes


def behind_sentinel(nodes, _job):
    primary = nodes.start()
    replicas = [nodes.replica(primary), nodes.replica(primary)]
    watch = f"sentinel monitor mill 127.0.0.1 {primary} 1", "sentinel down-after-milliseconds mill 1000"
    sentinel = nodes.start(*watch, "sentinel failover-timeout mill 3000", "requirepass watch", sentinel=True)
    url = f"redis+sentinel://127.0.0.1:{sentinel + 1},127.0.0.1:{sentinel}/mill/0?sentinel_password=watch"
    return url, primary, replicas


def in_a_cluster(nodes, job):
    settings = "cluster-enabled yes", "cluster-port {next_port}", "cluster-node-timeout 1000"
    ports = [nodes.start(*settings, "cluster-replica-validity-factor 0") for _ in range(5)]
    for index, port in enumerate(ports[:3]):
        nodes[port].execute_command("CLUSTER", "ADDSLOTSRANGE", index * 5462, min(index * 5462 + 5461, 16383))
        nodes[port].execute_command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
    for index, port in enumerate(ports):
        for other in ports[:index]:
            nodes[port].execute_command("CLUSTER", "MEET", "127.0.0.1", other, other + 1)

    def all_know(word, count):
        return all(nodes[port].execute_command("CLUSTER", "NODES").count(word) == count for port in ports)

    wait_for(lambda: all_know(b"master", 5), what="the nodes to meet")
    primary = ports[nodes[ports[0]].execute_command("CLUSTER", "KEYSLOT", job) // 5462]
    for port in ports[3:]:
        nodes[port].execute_command("CLUSTER", "REPLICATE", nodes[primary].execute_command("CLUSTER", "MYID"))
    for port in ports[3:]:
        nodes.wait_for_sync(port)
    wait_for(lambda: all_know(b"slave", 2), what="the replicas to be known")
    return f"redis+cluster://127.0.0.1:{primary}", primary, ports[3:]


@pytest.mark.parametrize(
    ("nodes", "layout"), [("redis", behind_sentinel), ("valkey", in_a_cluster)], indirect=["nodes"]
)
def test_nothing_is_sent_before_a_replica_has_it_and_a_failover_repeats_no_number(cluster, nodes, layout):
    run = Tallying(cluster)
    cluster.redis_url, primary, replicas = layout(nodes, run.job)
    run.configure()
    worker, reader = run.start(), cluster.redis
    run.send(100)
    run.check()
    reader.ping()

    for port in replicas:
        nodes.processes[port].send_signal(signal.SIGSTOP)
    run.send(100)
    cluster.wait(lambda: "must first be on 1 replica" in worker.log, "the wait for a replica")
    assert len(cluster.read(f"{run.job}.numbers")) == 100
    for port in replicas:
        nodes.processes[port].send_signal(signal.SIGCONT)
    run.check()

    run.send(100)
    nodes.processes[primary].kill()
    run.send(100)
    cluster.wait(lambda: reader.ping() and reader.role()[0] == b"master", "a client to follow")
    cluster.redis_url = cluster.redis_url.replace(f"//127.0.0.1:{primary}", f"//127.0.0.1:{replicas[0]}")
    run.check()


def test_an_owner_on_a_demoted_redis_hands_over(cluster, nodes):
    old = nodes.start()
    new, run = nodes.replica(old), Tallying(cluster)
    workers = []
    for port, role in ((old, "owner"), (new, "standby")):
        cluster.redis_url = f"redis://127.0.0.1:{port}"
        run.configure()
        workers.append(run.start(until=role, env={"TALLY_IMPATIENT": ""} if port == old else None))
    run.send(10)
    run.check()
    nodes[new].replicaof("NO", "ONE")
    nodes[old].replicaof("127.0.0.1", new)
    run.send(10)
    run.check()
    assert "handing over to any standby: waiting for Redis" in workers[0].log


def test_a_refused_write_drops_the_connection_so_that_the_name_is_looked_up_again(nodes):
    client = connect(f"redis://127.0.0.1:{nodes.replica(nodes.start())}", "job")
    before = client.client_id()
    with pytest.raises(redis.ConnectionError):
        client.eval("redis.call('SET', KEYS[1], 1)", 1, "key")
    assert client.client_id() != before


def test_state_that_fills_redis_can_drain(cluster, nodes):
    cluster.redis_url = f"redis://127.0.0.1:{nodes.start('maxmemory 6mb')}"
    run = Tallying(cluster)

    def hold(slots, size):
        cluster.produce(run.topic, [{"n": run.sent + n, "slot": slot, "hold": size} for n, slot in enumerate(slots)])
        run.sent += len(slots)

    worker = run.start()
    hold(range(30), 100_000)
    run.check()
    cluster.redis.config_set("maxmemory", "3mb")
    hold(range(30, 40), 100_000)
    cluster.wait(lambda: "maxmemory" in cluster.status(run.job).get("problem", ""), "the problem")
    worker.stop()
    run.start(until="owner")
    time.sleep(0.5)
    hold(range(40), 0)
    run.check()
    cluster.wait(lambda: "problem" not in cluster.status(run.job), "the problem to go")


@pytest.mark.parametrize(
    ("nodes", "setting", "advice"),
    [
        ("redis", "appendfsync no", "set appendfsync always"),
        ("valkey", "appendfsync no", "set appendfsync always"),
        ("valkey", "no-appendfsync-on-rewrite yes", "set no-appendfsync-on-rewrite no"),
        ("valkey", "appendfsync everysec", None),
        ("valkey", 'rename-command CONFIG ""', None),
    ],
    indirect=["nodes"],
)
def test_the_durability_check(nodes, setting, advice):
    url = f"redis://127.0.0.1:{nodes.start(setting)}"
    durability = Durability(RedisConfig(url=url), connect(url, "job"))
    if advice:
        with pytest.raises(DriftmillError, match=advice):
            durability.check()
        Durability(RedisConfig(url=url, assume_durable=True), connect(url, "job")).check()
    else:
        durability.check()
        assert [wait.command[0] for wait in durability.waits()] == ["WAITAOF"]


def test_an_old_redis_without_config_gets_advice(nodes, monkeypatch):
    url = "redis://127.0.0.1:{}".format(nodes.start('rename-command CONFIG ""'))
    client = connect(url, "job")
    info = client.info() | {"redis_version": "7.0.0"}
    monkeypatch.setattr(client, "info", lambda: info)
    with pytest.raises(DriftmillError, match=r"CONFIG GET allowed.*assume_durable"):
        Durability(RedisConfig(url=url), client).check()
