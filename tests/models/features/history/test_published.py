import uuid

import numpy as np
import polars as pl
import pytest
import redis
from polars.testing import assert_frame_equal

from driftmill.models import Classifier
from driftmill.models.features.history import HISTORY, History, RedisHistory
from driftmill.models.serving.registry import job_key, publication
from tests.cluster import REDIS

from .reference import KEYS, START, events


class Job:
    def __init__(self, client, **options):
        self.client, self.key = client, f"history-{uuid.uuid4().hex}"
        self.history, self.reader = History(KEYS, "at", publishing=True, **options), RedisHistory(client, self.key)

    def learn(self, table):
        enriched = self.history.enrich(table.drop("label"), table["label"])
        changes = self.history.published()
        if kept := {name: value for name, value in changes.items() if value is not None}:
            self.client.hset(self.key, mapping=kept)
        if gone := changes.keys() - kept.keys():
            self.client.hdel(self.key, *gone)
        return enriched


@pytest.fixture
def job(cluster):
    made = []
    yield lambda **options: made.append(Job(cluster.redis, **options)) or made[-1]
    for each in made:
        each.client.delete(each.key)


def test_serving_just_ahead_of_learning_or_just_behind_sees_what_learning_saw(job):
    job, table = job(), events(3)
    job.learn(table[:150])
    for row in range(150, len(table)):
        event = table[row].drop("label")
        ahead, complete = job.reader.read(event)
        learned = job.learn(table[row]).select(ahead.columns)
        assert complete.all()
        assert_frame_equal(ahead, learned, check_exact=True)
        one, complete = job.reader.read_row(event.row(0, named=True))
        behind = pl.DataFrame(one).select(ahead.columns[event.width :]).drop("^.*lost$")
        assert complete
        assert_frame_equal(behind, learned[behind.columns], check_dtypes=False, rel_tol=1e-5)


def busy(rows, seed=0):
    """An event every ten seconds: cards that come back now and then, and three shops that never rest."""
    rng = np.random.default_rng(seed)
    columns = {"card": rng.integers(500, size=rows), "shop": rng.integers(3, size=rows), "amount": rng.random(rows)}
    return pl.DataFrame({"at": START + 10 * np.arange(rows), **columns, "label": np.arange(rows) % 3 == 1})


@pytest.mark.parametrize("behind", [5, 360])
def test_an_event_that_was_learned_long_since_is_not_in_its_own_history(job, behind):
    table, served = busy(3000), []
    row = len(table) - behind
    other = table.with_columns(
        pl.when(pl.int_range(3000) >= row).then(~pl.col("label")).otherwise("label").alias("label"),
        pl.when(pl.int_range(3000) > row).then(1e6).otherwise("amount").alias("amount"),
    )
    for stream in (table, other):
        each = job()
        learned = each.learn(stream)[row]
        enriched, complete = each.reader.read(table[row].drop("label"))
        assert complete.all()
        served.append(enriched)
    assert_frame_equal(*served, check_exact=True)
    for name in ("this card's 16-day count of events", "this shop's 16-day count of labels"):
        assert 0.6 * learned[name].item() <= served[0][name].item() <= learned[name].item()


def test_an_event_too_far_behind_gets_no_history_and_says_so(job):
    job, table = job(), busy(3000)
    job.learn(table)
    enriched, complete = job.reader.read(table[[200, 2999]].drop("label"))
    assert complete.tolist() == [False, True]
    assert enriched["this shop's 2-day count of events"].is_nan().to_list() == [True, False]


def test_answers_go_on_while_redis_is_away(job, monkeypatch):
    job, table = job(), busy(300)
    assert job.reader.read(table)[0].equals(table) and job.reader.read_row({"card": 1}) == ({}, False)
    job.learn(table[:299])
    assert job.reader.read(table[299])[1].all()

    def refuse(*_):
        raise redis.ConnectionError

    with monkeypatch.context() as patch:
        patch.setattr(job.client, "hmget", refuse)
        enriched, complete = job.reader.read(table[299])
    assert job.reader.away and not complete.any() and enriched["this shop's 2-day count of events"].is_nan().all()
    job.reader._retry_at = 0
    assert job.reader.read(table[299])[1].all() and not job.reader.away


def test_redis_holds_no_key_in_the_clear_and_none_that_was_forgotten(job):
    job = job(memory_mb=1)
    for start in range(0, 40_000, 4000):
        numbers = np.arange(start, start + 4000)
        job.learn(pl.DataFrame({"at": START + numbers, "card": [f"card-{n // 2}" for n in numbers], "label": True}))
    held = job.client.hgetall(job.key)
    assert job.history.figures()["forgotten"] > 10_000
    assert len(held) == 2 + 2 * job.history.figures()["keys"]  # Each key has one copy.
    assert not any(b"card-" in name + value for name, value in held.items())


def test_predict_takes_a_jobs_history_from_redis(job, cli, tmp_path):
    job, table, name = job(), busy(1200), uuid.uuid4().hex
    job.key, learner = job_key(name, HISTORY), Classifier(ignore=["at", *KEYS])
    learner.learn_many(job.learn(table[:1100]), table["label"][:1100])
    fields = publication(1, learner.snapshot().to_bytes(), {}, {}, None)
    table[[5, 1100]].drop("label").write_csv(tmp_path / "in.csv")
    try:
        job.client.hset(job_key(name, "models"), mapping=fields)
        options = ("--redis", REDIS, "--job", name, "--probabilities", "-o", tmp_path / "out.csv")
        summary = cli("predict", tmp_path / "in.csv", *options)
    finally:
        job.client.delete(job_key(name, "models"))
    assert summary["missing_columns"] == [] and summary["without_history"] == 1
    expected = learner.predict_proba_many(job.history.read(table[1100]))["True"].item()
    assert pl.read_csv(tmp_path / "out.csv")["probability_True"][1] == pytest.approx(expected)
