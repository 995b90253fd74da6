"""The job: first with no servers, then on real Kafka and Redis, with crashes."""

import asyncio
import tomllib

import aiohttp
import msgspec
import polars as pl
import pytest

from benchmarks import records
from driftmill.batch import dedupe
from driftmill.batch.dedup.live.index import LiveIndex
from driftmill.batch.dedup.resolution import pairwise_scores
from driftmill.core.errors import DriftmillError
from driftmill.topology.backends.memory import LocalTopology
from driftmill.topology.config import WebConfig, parse_config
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
    topology.produce("in", [*map(msgspec.json.encode, rows), None, None], [None, None, b"i", None, None, b"7", None])
    figures = topology.run()["people"]
    expected = [("7", 1), ("7", 1), ("i", 2), ("in:0:3:0", 2), ("7", None)]
    assert [(row["key"], row["entity_id"]) for row in sent(topology, "entities")] == expected
    assert (figures["stored"], figures["entities"]) == (2, 1)
    reasons = " ".join(letter["reason"] for letter in sent(topology, "dead-letters"))
    assert all(reason in reasons for reason in ("longer than 1000", "tombstone has no key"))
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


def test_a_split_gives_a_fresh_id_that_lasts():
    topology = local(splits_topic="splits")
    topology.produce("in", (msgspec.json.encode(ANN | {"id": key}) for key in (1, 2, 3)))
    topology.run()
    topology.produce("splits", [b'{"keys": [2, "3"]}', b'{"keys": ["3", "2"]}', b'{"keys": [1, 2]}', b'{"key": 1}'])
    topology.run()
    topology.produce(
        "in", (msgspec.json.encode(row) for row in [ANN | {"id": 2, "name": "Ann OKAFOR"}, *MESSAGES[9:60]])
    )
    topology.run()
    assert [row["entity_id"] for row in sent(topology, "entities")][:8] == [1, 1, 1, 2, 2, 2, 2, 2]
    assert not any(merge["merged_id"] == 2 for merge in sent(topology, "merges"))
    first, second = (letter["reason"] for letter in sent(topology, "dead-letters"))
    assert "of one entity" in first and "must list the records" in second


def test_a_full_index_refuses_new_records_and_says_so_until_there_is_room(caplog):
    topology = local(memory_mb=1)
    topology.produce("in", map(msgspec.json.encode, MESSAGES[:1000]))
    stored = topology.run()["people"]["stored"]
    letters = sent(topology, "dead-letters")
    assert 300 < stored == len(sent(topology, "entities")) == 1000 - len(letters) < 1000
    assert "memory_mb" in letters[0]["reason"] and "problem: the index is full" in caplog.text
    topology.produce("in", [msgspec.json.encode(MESSAGES[0]), *[None] * 50], [None, *(b"%d" % n for n in range(1, 51))])
    topology.produce("in", [msgspec.json.encode(MESSAGES[999])])
    assert topology.run()["people"]["stored"] == stored - 49 and len(sent(topology, "dead-letters")) == len(letters)


@pytest.mark.parametrize("token", ["secret-of-some-length", None])
def test_match_over_http_gives_ids_and_probabilities_and_needs_a_token(token):
    topology, replies = local(), []
    topology.produce("in", map(msgspec.json.encode, [ANN | {"id": "a"}, *MESSAGES[:200]]))

    async def drive():
        while len(topology.topics["people.entities"].messages) < 201:
            await asyncio.sleep(0.02)
        async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as session:
            for body in (ANN | {"name": "Ann Okafro"}, [IVAN, {"colour": "red"}]):
                async with session.post(topology.url.rstrip("/") + "/match/people", json=body) as reply:
                    replies.append((reply.status, await reply.text()))

    figures = asyncio.run(topology.serve(drive, WebConfig(port=0, token=token)))["jobs"]["people"]
    if token is None:
        assert all(status in (403, 404) and "entity_id" not in text for status, text in replies)
        return
    one, (stranger, unknown) = (msgspec.json.decode(text) for _, text in replies)
    assert one == {"matches": [{"entity_id": 1, "probability": pytest.approx(1, abs=0.1)}]}
    assert stranger == {"matches": []} and "none of the fields" in unknown["error"] and figures["stored"] == 201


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
