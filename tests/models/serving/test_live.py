"""Serving from a real Redis."""

import multiprocessing
import time

import numpy as np
import polars as pl
import pytest
import redis

from driftmill.core.errors import DriftmillError
from driftmill.models import LiveModel
from driftmill.models.features.history import History
from driftmill.models.serving.registry import RedisModels, job_key, publication
from driftmill.models.streams import payment_stream
from examples import redis_consumer
from tests.topology.jobs.learn.test_local import learning, lines

from ...cluster import wait_for
from ..streams import learned


def publish(client, job, version, answer):
    model = learned(pl.DataFrame({"x": [1, 2]}), pl.Series([answer] * 2)).snapshot()
    client.hset(job_key(job, "models"), mapping=publication(version, model.to_bytes(), {"at": time.time()}, {}, None))


@pytest.fixture
def job(cluster):
    name = cluster.name("live")
    yield name
    cluster.redis.delete(job_key(name, "models"))


def test_it_follows_new_versions_pins_and_resets(cluster, job):
    models = RedisModels(cluster.redis, job)

    def serves(answer):
        wait_for(lambda: live.version and live.predict_one({"x": 1}) == answer, timeout=20)
        assert redis_consumer.predict(redis_consumer.load(cluster.redis_url, job), {"x": 1}) == answer

    with LiveModel(cluster.redis_url, job) as live:
        with pytest.raises(DriftmillError, match="no model yet"):
            live.predict_one({"x": 1})
        publish(cluster.redis, job, 1, "first")
        serves("first")
        publish(cluster.redis, job, 2, "second")
        serves("second")
        models.pin(1)
        serves("first")
        with pytest.raises(DriftmillError, match="versions kept are: 1, 2"):
            models.pin(3)
        cluster.redis.delete(job_key(job, "models"))
        publish(cluster.redis, job, 1, "after a reset")
        serves("after a reset")
        assert live.predict_many(pl.DataFrame({"x": [1]})).to_list() == ["after a reset"]
        assert live.predict_proba_many(pl.DataFrame({"x": [1]})).rows() == [(1.0,)]
        with pytest.raises(DriftmillError, match="none of the columns"):
            live.predict_many(np.ones((1, 1)))


def test_it_keeps_serving_through_a_corrupt_model_and_without_redis(servers, caplog):
    servers.up("redis")
    client = redis.Redis.from_url(servers.redis)
    publish(client, "job", 1, "good")
    with LiveModel(servers.redis, "job") as live:
        client.hset(job_key("job", "models"), mapping=publication(2, b"junk", {}, {}, None))
        wait_for(lambda: "not a driftmill model" in caplog.text, timeout=20)
        servers.kill("redis")
        time.sleep(0.3)
        assert (live.version, live.predict_one({"x": 1})) == (1, "good")


def test_the_predict_command_reads_redis(cluster, job, cli, cli_error, tmp_path):
    command = ("predict", "-", "--redis", cluster.redis_url, "--job", job, "-o", tmp_path / "out.csv")
    assert "has no model" in cli_error(*command, stdin="x,y\n1,2\n")
    publish(cluster.redis, job, 1, "up")
    assert cli(*command, stdin="x,y\n1,2\n")["model_version"] == 1
    assert pl.read_csv(tmp_path / "out.csv")["prediction"].to_list() == ["up"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_follows_new_versions_after_a_fork(cluster, job):
    publish(cluster.redis, job, 1, "first")
    with LiveModel(cluster.redis_url, job) as live:
        live.predict_one({"x": 1})
        child = multiprocessing.get_context("fork").Process(
            target=wait_for, args=(lambda: live.predict_one({"x": 1}) == "second", 30)
        )
        child.start()
        publish(cluster.redis, job, 2, "second")
        child.join(40)
        child.kill()
    assert child.exitcode == 0


def test_old_versions_thin_out_over_thirty_days():
    times = [*range(0, 40 * 86_400, 1200), *range(40 * 86_400, 40 * 86_400 + 900)]
    kept = {}
    for version, now in enumerate(times, 1):
        changes = publication(version, b"", {"time": now}, kept, 7)
        kept = {v: at for v, at in kept.items() if f"model:{v}" not in changes} | {version: now}
    ages = sorted(now - at for v, at in kept.items() if v != 7)
    assert 7 in kept and ages[:10] == list(range(10)) and len(ages) < 70
    assert 29 * 86_400 <= ages[-1] <= 30 * 86_400
    for age in (60, 300, 3600, 6 * 3600, 86_400, 7 * 86_400):
        assert any(age <= kept_age <= 2 * age for kept_age in ages)


def test_it_reads_the_keys_history_says_when_it_cannot_and_refuses_an_unknown_event(servers):
    stream = payment_stream(3000).drop("id", "known_at").rename({"fraud": "label"})
    topology = learning(time="paid_at", keys=["card", "shop"])
    topology.produce("events", lines(stream.head(2900)))
    topology.run()
    servers.up("redis")
    for name in ("models", "history"):
        redis.Redis.from_url(servers.redis).hset(job_key("m", name), mapping=topology.hashes["m", name])
    history, events = History(["card", "shop"], "paid_at"), stream.tail(100).drop("label")
    history.enrich(stream.head(2900).drop("label"), stream["label"].head(2900))
    with LiveModel(servers.redis, "m") as live:
        expected = live.model.predict_proba_many(history.read(events)).to_numpy()
        assert live.predict_proba_many(events.to_pandas()).to_numpy() == pytest.approx(expected, abs=1e-5)
        event = events.row(0, named=True)
        assert list(live.predict_proba_one(event).values()) == pytest.approx(expected[0], abs=1e-5)
        assert live.answer(event).keys() == {"prediction", "probabilities", "model_version"}
        with pytest.raises(DriftmillError, match="none of the columns"):
            live.predict_one({"payload": "an envelope"})
        servers.kill("redis")
        answer = live.answer(event)
        assert answer["history"] is False and "missing" not in answer
