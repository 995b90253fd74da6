import json
import tomllib
from collections import Counter

import pytest

from driftmill.core.errors import DriftmillError
from driftmill.topology.backends.memory import LocalTopology
from driftmill.topology.config import parse_config
from tests.batch.dna.generate import family, unrelated
from tests.conftest import ROOT


def records(sequences):
    return [{"person": f"secret{number}", "sequence": sequence} for number, sequence in enumerate(sequences)]


def run(topology, messages):
    topology.produce("dna", [m if isinstance(m, bytes) else json.dumps(m).encode() for m in messages])
    return topology.run()["job"]


def local(batch_messages=10_000, **settings):
    return LocalTopology({"job": {"kind": "anonymize", "topic": "dna", "k": 2} | settings}, batch_messages)


def sent(topology, output):
    return [json.loads(message.value) for message in topology.topics[f"job.{output}"].messages]


def test_batch_cuts_and_restarts_do_not_change_the_groups():
    messages = records(family(100, 80))
    whole, cut = local(method="online"), local(7, method="online")
    figures = run(whole, messages)
    run(cut, messages[:45])
    assert run(cut, messages[30:])["repeats"] == 15
    assert sent(whole, "groups") == sent(cut, "groups")
    assert sum(group["size"] for group in sent(whole, "groups")) == figures["released"] == 100 - figures["held"] > 84


def test_the_delay_releases_k_people_but_never_fewer():
    topology = local(k=3, max_delay_s=0, person="donor.id", sequence="dna")
    donors = [(7, "ACGT"), ("7", "ACGT"), (8, "acga"), (9, "ACGT")]
    messages = [{"donor": {"id": key}, "dna": sequence} for key, sequence in donors]
    assert run(topology, messages[:3])["held"] == 2
    assert sent(topology, "groups") == []
    run(topology, messages[3:])
    assert sent(topology, "groups") == [{"group": 1, "size": 3, "sequence": "ACGW"}]


def test_nothing_identifying_reaches_dead_letters_figures_or_logs(caplog):
    topology, sequence = local(), "GATTACAGATTACA"
    bad = [
        {"sequence": sequence},
        {"person": "secret"},
        {"person": "secret", "sequence": sequence + "!"},
        b'{"person": "secret", "sequence": "GATTACAGATTACA',
        b">secret\nGATTACAGATTACA\n",
    ]
    with caplog.at_level("INFO"):
        figures = run(topology, [*bad, *records([sequence])])
    letters = sent(topology, "dead-letters")
    reasons = {letter["offset"]: letter["reason"] for letter in letters}
    assert sorted(reasons) == list(range(5))
    assert [reasons[offset] for offset in range(3)] == [
        "the record has no 'person'",
        "the record has no 'sequence'",
        "the record, position 15: '!' is not an IUPAC code for DNA",
    ]
    assert figures["held"] == 1
    public = f"{letters}{figures}{caplog.text}"
    assert "secret" not in public
    assert "GATTACA" not in public


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "missing key `k`"),
        ({"k": 1}, "k must be"),
        ({"k": 5, "buffer": 4}, "from k"),
        ({"k": 2, "max_delay_s": -1}, "0 or"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(DriftmillError, match=message):
        parse_config({"jobs": {"job": {"kind": "anonymize", "topic": "dna"} | settings}})


def test_the_example_is_valid():
    assert parse_config(tomllib.loads((ROOT / "examples/anonymize.toml").read_text())).jobs["release"].settings.k == 5


def test_no_sequence_is_in_two_groups_after_killing_the_worker_or_redis(cluster, servers):
    servers.up("redis")
    cluster.redis_url = servers.redis
    job, topic = cluster.name("release"), cluster.name("dna")
    # The clock decides many of these groups, so a release that was sent but not saved would be regrouped.
    cluster.configure({job: {"kind": "anonymize", "topic": topic, "k": 2, "max_delay_s": 0.05}})
    # Each person alone has T at one place, so a released sequence shows exactly who is in it.
    people, (base,) = 1200, unrelated(1, 1200)
    base = base.replace("T", "A")
    messages = records(base[:i] + "T" + base[i + 1 :] for i in range(people))

    def published():
        return {(g["group"], g["size"], g["sequence"]) for g in cluster.read(f"{job}.groups")}

    cluster.create_topic(topic, 3)
    worker = cluster.start()
    for stage, victim in enumerate(["worker", "redis", "both", None]):
        batch = messages[300 * stage : 300 * (stage + 1)]
        cluster.produce(topic, batch[:150], partitions=3)
        cluster.wait(lambda stage=stage: cluster.status(job).get("released", 0) > 300 * stage, "a release")
        cluster.produce(topic, batch[150:] + messages[:20], partitions=3)
        if victim in ("worker", "both"):
            worker.kill()
        if victim in ("redis", "both"):
            servers.kill("redis")
            servers.up("redis")
        if victim in ("worker", "both"):
            worker = cluster.start()
    held = cluster.wait(lambda: (s := cluster.status(job))["rows_in"] == people + 80 and s["held"] < 2 and s)["held"]
    groups = cluster.wait(lambda: sum(size for _, size, _ in published()) >= people - held and published())

    assert len({number for number, _, _ in groups}) == len(groups)
    appearances = Counter()
    for _, size, sequence in groups:
        members = [i for i, (symbol, common) in enumerate(zip(sequence, base, strict=True)) if symbol != common]
        assert len(members) == size >= 2
        appearances.update(members)
    assert (len(appearances), max(appearances.values())) == (people - held, 1)
