"""The job: first with no servers, then on real Kafka and Redis, with crashes."""

import tomllib

import msgspec
import polars as pl
import pytest

from benchmarks import records
from driftmill.batch import dedupe
from driftmill.batch.dedup.live.index import LiveIndex
from driftmill.batch.dedup.resolution import pairwise_scores
from driftmill.core.errors import DriftmillError
from driftmill.topology.backends.memory import LocalTopology
from driftmill.topology.config import parse_config
from tests.batch.dedup.streams import final_ids
from tests.batch.dedup.test_live import ANN, IVAN
from tests.cluster import ROOT, Cluster

PEOPLE = records.people(3000, household=2).with_row_index("id")
MESSAGES = PEOPLE.drop("entity").to_dicts()


def local(**settings):
    return LocalTopology({"people": {"kind": "dedupe", "topic": "in"} | settings})


def sent(topology, output):
    return [msgspec.json.decode(message.value) for message in topology.topics[f"people.{output}"].messages]


def f1(by_key):
    return pairwise_scores(pl.Series([by_key[str(key)] for key in PEOPLE["id"]]), PEOPLE["entity"])["f1"]


def test_the_example_is_valid():
    config = parse_config(tomllib.loads((ROOT / "examples" / "dedupe.toml").read_text()))
    assert config.jobs["customers"].settings.matching.synonyms["bob"] == "robert"


def test_keys_tombstones_and_dead_letters():
    topology = local(ignore=["notes"])
    rows = [ANN | {"id": 7}, ANN | {"id": "7"}, IVAN, IVAN | {"notes": "private"}, ANN | {"id": "x" * 2000}]
    topology.produce("in", [msgspec.json.encode({f"field{at}": "x" for at in range(300)})])
    topology.produce("in", [*map(msgspec.json.encode, rows), None, None], [None, None, b"i", None, None, b"7", None])
    figures = topology.run()["people"]
    expected = [("7", 1), ("7", 1), ("i", 2), ("in:0:4:0", 2), ("7", None)]
    assert [(row["key"], row["entity_id"]) for row in sent(topology, "entities")] == expected
    assert (figures["stored"], figures["entities"]) == (2, 1)
    reasons = " ".join(letter["reason"] for letter in sent(topology, "dead-letters"))
    assert all(reason in reasons for reason in ("longer than 1000", "limit of 250", "tombstone has no key"))
    saved = b"".join(topology.hashes["people", "checkpoint"].values())
    assert b"Petrov" in saved and b"Okafor" not in saved and b"private" not in saved


def test_it_starts_from_a_resolved_file_and_keeps_its_ids(tmp_path):
    resolved = dedupe(PEOPLE.drop("entity").head(2500))
    resolved.write_csv(path := tmp_path / "resolved.csv")
    topology = local(start_from=str(path))
    topology.produce("in", map(msgspec.json.encode, MESSAGES[2400:2700]))
    topology.run()
    path.unlink()
    topology.produce("in", map(msgspec.json.encode, MESSAGES[2700:]))
    assert topology.run()["people"]["stored"] == 3000
    loaded = resolved.select(key=pl.col("id").cast(pl.String), entity_id="entity_id").to_dicts()
    assert f1(final_ids(loaded + sent(topology, "entities"), sent(topology, "merges"))) > 0.98


def test_a_file_without_ids_is_refused(tmp_path):
    PEOPLE.write_csv(path := tmp_path / "plain.csv")
    with pytest.raises(DriftmillError, match=r"cannot start from .* no column 'entity_id'"):
        local(start_from=str(path)).run()


def final(cluster, job, rows):
    cluster.wait_rows(job, rows)
    saved = LiveIndex(saved=cluster.saved_parts(job))
    expected = {str(key): saved.entity_of(str(key)) for key in PEOPLE["id"]}
    cluster.wait(
        lambda: final_ids(cluster.read(f"{job}.entities", rows), cluster.read(f"{job}.merges")) == expected,
        "the outputs to agree with the saved state",
    )
    return expected


def test_ids_survive_kills_of_the_worker_and_of_redis(servers, tmp_path):
    servers.up("redis")
    cluster = Cluster(tmp_path, redis_url=servers.redis)
    try:
        job, topic = cluster.name("people"), cluster.name("in")
        cluster.configure({job: {"kind": "dedupe", "topic": topic}})
        cluster.produce(topic, MESSAGES[:500], partitions=3)
        worker = cluster.start()
        cluster.wait_rows(job, 1)
        cluster.produce(topic, MESSAGES[500:1500], partitions=3)
        worker.kill()
        cluster.start()
        cluster.read(f"{job}.entities", 1500)
        cluster.produce(topic, MESSAGES[1400:2500], partitions=3)
        servers.kill("redis")
        servers.up("redis")
        cluster.produce(topic, MESSAGES[2500:], partitions=3)
        assert f1(final(cluster, job, 3100)) > 0.98
    finally:
        cluster.close()


def test_shards_give_the_ids_of_one_process(cluster):
    job, topic = cluster.name("people"), cluster.name("in")
    cluster.configure({job: {"kind": "dedupe", "topic": topic, "shards": 2}})
    cluster.produce(topic, MESSAGES)
    cluster.start("--role", "shard")
    cluster.start()
    alone = local()
    alone.produce("in", map(msgspec.json.encode, MESSAGES))
    alone.run()
    assert final(cluster, job, 3000) == final_ids(sent(alone, "entities"), sent(alone, "merges"))
