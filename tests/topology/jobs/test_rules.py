"""The rules job, with no servers and on real ones."""

import json
import tomllib

import pytest

from driftmill.batch import rules
from driftmill.batch.itemsets.streaming.feeding import messages
from driftmill.core.errors import DriftmillError
from driftmill.formats.source import Source
from driftmill.models.serving.registry import job_key
from driftmill.topology.backends.memory import LocalTopology
from driftmill.topology.config import parse_config
from tests.batch.itemsets.test_mining import shop
from tests.conftest import ROOT

OPTIONS = {"min_support": 0.02, "min_confidence": 0.3}
JOB = {"kind": "rules", "topic": "baskets", **OPTIONS}
BASKETS = [list(map(str, basket)) for basket in shop(7, 3000, 60, 4)]


def encoded(rows):
    return [json.dumps(row).encode() for row in rows]


def keyed(found):
    return {(frozenset(rule["antecedent"]), frozenset(rule["consequent"])): rule.get("count") for rule in found}


def check_changes(events, size, slide, stop):
    """Replaying the changes, each id once, gives every window's rules."""
    events, current = {event["id"]: event for event in events}.values(), set()
    for end in range(size, stop + 1, slide):
        expected = keyed(rules(BASKETS[end - size : end], **OPTIONS).to_dicts())
        now = [event for event in events if event["window"]["end"] == end]
        appeared, vanished = (keyed(e["rule"] for e in now if e["change"] == name) for name in ("appeared", "vanished"))
        assert appeared == {rule: count for rule, count in expected.items() if rule not in current}
        assert set(vanished) == current - set(expected)
        current = set(expected)
    assert len(current) > 20
    return expected


def test_changes_and_current_rules_follow_the_windows_across_a_restart():
    topology = LocalTopology({"shop": JOB | {"window": 1000, "slide": 250}}, batch_messages=333)
    rows = encoded({"items": basket} for basket in BASKETS)
    topology.produce("baskets", [*rows[:1600], b'{"items": "a b"}', b'{"other": 1}', b'{"items": [["a"]]}'])
    topology.run()
    topology.produce("baskets", rows[1600:])
    figures = topology.run()["shop"]
    assert (figures["rows"], figures["dead_letters"], figures["windows"]) == (3000, 3, 9)
    last = check_changes([json.loads(m.value) for m in topology.topics["shop.changes"].messages], 1000, 250, 3000)
    current = {name: json.loads(value) for name, value in topology.hashes["shop", "rules"].items()}
    assert current["window"] == {"start": 2000, "end": 3000, "baskets": 1000}
    assert keyed(current["rules"]) == last
    assert figures["top_rules"][0]["lift"] == max(rule["lift"] for rule in current["rules"])


def test_late_and_impossible_times_are_dead_letters():
    topology = LocalTopology({"shop": JOB | {"window_s": 60, "lateness_s": 10, "time": "at"}})
    times = ["2024-01-01T00:00:30", "2024-01-01T00:01:05", "2024-01-01T00:00:50", "2999-01-01", "yesterday"]
    times += ["2024-01-01T00:01:10", "2024-01-01T00:00:59"]
    topology.produce("baskets", encoded({"items": [1, "b"], "at": time} for time in times))
    assert topology.run()["shop"]["window_baskets"] == 2
    reasons = [json.loads(message.value)["reason"] for message in topology.topics["shop.dead-letters"].messages]
    assert [word in reason for word, reason in zip(("ahead", "ISO 8601", "too late"), reasons, strict=True)] == [
        True
    ] * 3


def test_randomised_messages_hold_no_raw_basket_and_are_corrected(tmp_path):
    (tmp_path / "in.txt").write_text("bread butter secret\n" * 600 + "jam\n" * 400)
    (tmp_path / "items.txt").write_text("bread\nbutter\njam\n")
    values, summary = messages(Source(str(tmp_path / "in.txt")), Source(str(tmp_path / "items.txt")), 2.2)
    values = list(values)
    assert (summary["basket_epsilon"], summary["dropped_not_in_catalogue"]) == (pytest.approx(6.6), 600)
    assert {name for line in values[0].splitlines() for name in json.loads(line)} == {"bits", "p", "q", "catalogue"}
    assert b"secret" not in b"".join(values)
    topology = LocalTopology({"shop": JOB | {"window": 1000, "min_support": 0.3}})
    topology.produce("baskets", values)
    first, _ = topology.run()["shop"]["top_rules"]
    assert abs(first["count"] - 600) < 6 * first["count_error"] < 110  # The raw count is about 490.


@pytest.mark.parametrize(
    "window", [{}, {"window": 5, "window_s": 5}, {"window": 5, "slide": 6}, {"window": 5, "time": "t"}]
)
def test_an_unclear_window_is_refused(window):
    with pytest.raises(DriftmillError, match="window"):
        parse_config({"jobs": {"shop": JOB | window}})


def test_negative_rules_come_and_go_across_restarts():
    topology = LocalTopology({"shop": JOB | {"window": 2, "negative": True}})
    for baskets in ([["a"], ["b"]], [[], []], [["a"], ["b"]], [["b"], ["a"]]):
        topology.produce("baskets", encoded({"items": basket} for basket in baskets))
        figures = topology.run()["shop"]
    changes = [json.loads(message.value)["change"] for message in topology.topics["shop.changes"].messages]
    assert changes == ["appeared"] * 4 + ["vanished"] * 4 + ["appeared"] * 4
    assert (["a"], ["not b"]) in [(rule["antecedent"], rule["consequent"]) for rule in figures["top_rules"]]


def test_feed_sends_a_basket_a_message(cluster, cli):
    topic = cluster.name("baskets")
    cli("feed", "-", "--baskets", "--topic", topic, "--kafka", cluster.kafka, stdin='tea,"7"" record"\n\njam\n')
    assert cluster.read(topic, 2) == [{"items": ["tea", '7" record']}, {"items": ["jam"]}]


def test_the_example_is_valid():
    assert parse_config(tomllib.loads((ROOT / "examples/rules.toml").read_text())).jobs["shop"]


@pytest.mark.parametrize("shards", [0, 3])
def test_every_window_is_right_after_a_worker_is_killed(cluster, shards):
    job, topic = cluster.name("shop"), cluster.name("baskets")
    cluster.configure({job: JOB | {"topic": topic, "window": 1000, "slide": 500, "shards": shards}})
    rows = [{"items": basket} for basket in BASKETS]
    cluster.produce(topic, rows[:1700])
    workers = [cluster.start(), *(cluster.start("--role", "shard") for _ in range(shards))]
    cluster.wait_rows(job, 1700)
    cluster.produce(topic, rows[1700:2400])
    workers[-1].kill()
    cluster.produce(topic, rows[2400:])
    if not shards:
        cluster.start()
    assert cluster.wait_rows(job, 3000)["windows"] == 5
    cluster.wait(lambda: any(event["window"]["end"] == 3000 for event in cluster.read(f"{job}.changes")))
    last = check_changes(cluster.read(f"{job}.changes"), 1000, 500, 3000)
    assert keyed(json.loads(cluster.redis.hget(job_key(job, "rules"), "rules"))) == last
