"""Every client under each login, with only the rights that the manual lists; and what `check` says of mistakes."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from click.testing import CliRunner
from confluent_kafka.admin import ConfigResource

from driftmill.cli.main import main
from driftmill.topology.backends.kafka.admin import KafkaAdmin
from driftmill.topology.backends.kafka.broker import job_topics
from driftmill.topology.backends.kafka.logins import msk_token
from driftmill.topology.config import KafkaConfig, load_config
from driftmill.topology.monitoring.checks import check_all, needed_rights
from tests.cluster import free_port
from tests.formats.messages.stand_in import StandInRegistry
from tests.topology.backends.secured import Secured
from tests.topology.runtime.test_runner import Tallying


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One for all tests, since a broker is slow to start. The first test that may start servers starts it."""
    with closing(Secured(tmp_path_factory.mktemp("secured"))) as secured:
        yield secured


@pytest.fixture
def secured(shared, servers, cluster):
    if not hasattr(shared, "logins"):
        shared.start()
    cluster.kafka, cluster.redis_url = shared.kafka, shared.redis
    return shared


def logged_in(cluster, secured, user, **settings):
    run = Tallying(cluster)
    run.sections = {"kafka": secured.logins[user], "redis": secured.redis_login}
    run.configure(**settings)
    return run


def check(cluster):
    result = CliRunner().invoke(main, ["check", str(cluster.path), "--json"], catch_exceptions=False)
    summary = json.loads(result.stdout)
    assert result.exit_code == (not summary["ok"]) and "s3cret" not in result.output
    return {part: lines for part, lines in summary["problems"].items() if lines}


@pytest.mark.parametrize(("user", "codec"), [("scram", "zstd"), ("oauth", "lz4"), ("certified", "snappy")])
def test_an_owner_a_shard_and_the_commands_work_with_named_rights_on_topics_with_default_limits(
    cluster, secured, cli, tmp_path, user, codec
):
    run = logged_in(cluster, secured, user, shards=1)
    config = load_config(cluster.path)
    topics = {topic: {"configs": {"compression.type": codec}} for topic in job_topics(config.job(run.job))}
    KafkaAdmin(KafkaConfig(bootstrap_servers=secured.kafka)).create(topics)
    secured.allow(user, *needed_rights(config))
    assert check(cluster) == {}
    workers = [run.start(), run.start("--role", "shard")]
    secured.allow(user, {run.topic: ["WRITE"]}, {})
    (tmp_path / "rows.csv").write_text("n,other\n0,a\n1,b\n2,c\n")
    run.sent = cli("feed", tmp_path / "rows.csv", "--topic", run.topic, "--config", cluster.path)["rows"]
    run.check()
    assert cli("status", cluster.path)["jobs"][run.job]["rows"] == 3
    for worker in workers:
        worker.stop()
        assert "s3cret" not in worker.log


def test_refusals_stop_a_worker_with_their_cause(cluster, secured):
    run = logged_in(cluster, secured, "plain", shards=1)
    topics, groups = needed_rights(load_config(cluster.path))
    secured.allow("plain", {topic: {*rights, "CREATE"} for topic, rights in topics.items()}, groups)
    started = []
    for role, section, change, cause in (
        ("worker", "kafka", {"password": "wrong-s3cret"}, "cannot log in to Kafka"),
        ("worker", "kafka", {"options": {}}, 'set "session.timeout.ms"'),
        ("shard", "kafka", {"options": {}}, "has not let this worker into the group"),
        ("worker", "redis", {"password": "wrong-s3cret"}, "Redis refused the login"),
    ):
        run.sections = {"kafka": secured.logins["plain"], "redis": secured.redis_login}
        run.sections[section] = run.sections[section] | change
        cluster.path = cluster.folder / f"{len(started)}.toml"
        run.configure(shards=1)
        started.append((run.start("--role", role, env={"TALLY_IMPATIENT": ""}), cause))
    for worker, cause in started:
        assert worker.wait() == 1
        assert cause in worker.log.splitlines()[-1] and "s3cret" not in worker.log


def test_check_names_each_missing_right(cluster, secured):
    run = logged_in(cluster, secured, "plain")
    secured.allow(
        "plain", {run.topic: ["DESCRIBE"], f"{run.job}.numbers": ["WRITE"]}, {f"driftmill.{run.job}": ["READ"]}
    )
    assert check(cluster) == {
        "kafka": [
            f"this login needs an ACL for READ on the topic {run.topic}",
            f"this login needs an ACL for WRITE on the topic {run.job}.dead-letters",
            f"this login needs an ACL for READ on the topic {run.job}.owner",
            f"this login needs an ACL for READ on the group driftmill.{run.job}.owner",
            f"there is no topic {run.job}.numbers, and this login has no right to create the topic {run.job}.numbers",
        ]
    }


def test_check_names_wrong_addresses_passwords_certificates_and_policies(cluster, secured, monkeypatch):
    run, closed = Tallying(cluster), f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-s3cret")
    plain, oauth, certified = (secured.logins[user] for user in ("plain", "oauth", "certified"))
    tls = {key: plain[key] for key in ("bootstrap_servers", "tls", "ca_file")}
    msk = tls | {"sasl_mechanism": "AWS_MSK_IAM", "aws_region": "eu-west-1"}
    token = msk_token(KafkaConfig(**msk))[0]
    assert b"Action=kafka-cluster%3AConnect" in (url := base64.urlsafe_b64decode(token + "==")) and b"MADEUP" in url
    wrong, redis = {"password": "wrong-s3cret"}, secured.redis_login
    cluster.redis.config_set("maxmemory-policy", "allkeys-lru")
    with StandInRegistry(authorization="Bearer right") as registry:
        cases = [
            ("kafka", plain | {"bootstrap_servers": closed}, f"no Kafka broker answers at {closed}"),
            ("kafka", plain | wrong, "Invalid username or password"),
            ("kafka", plain | {"ca_file": secured.other_ca_file}, "certificate verify failed"),
            ("kafka", tls | {"bootstrap_servers": certified["bootstrap_servers"]}, "certificate"),
            ("kafka", oauth | {"client_secret": "wrong-s3cret"}, "token_url answers 401"),
            ("kafka", oauth | {"token_url": f"http://{closed}"}, "token_url does not answer"),
            ("kafka", msk, "invalid_token"),  # This broker is not Amazon's, but it was given a token.
            ("kafka", plain | {"options": {"colour": "red"}}, 'No such configuration property: "colour"'),
            ("redis", {"url": f"redis://:s3cret@{closed}"}, closed),
            ("redis", {"url": f"redis+sentinel://:s3cret@{closed}/mill"}, closed),
            ("redis", redis | wrong, "Redis refused the login"),
            ("redis", redis | {"ca_file": secured.other_ca_file}, "certificate verify failed"),
            ("redis", redis, "set maxmemory-policy noeviction"),
            ("schema_registry", {"url": f"http://{closed}"}, closed),
            ("schema_registry", {"url": registry.url, "token": "wrong-s3cret"}, "401"),
        ]
        configs = []
        for part, table, _ in cases:
            run.sections = {"kafka": {"bootstrap_servers": secured.kafka}, part: table}
            run.configure()
            configs.append(load_config(cluster.path))
        try:
            with ThreadPoolExecutor(len(cases)) as pool:  # Each wrong Kafka login takes its few seconds.
                found = list(pool.map(check_all, configs))
        finally:
            cluster.redis.config_set("maxmemory-policy", "noeviction")
    for (part, _, cause), faults in zip(cases, found, strict=True):
        (line,) = faults[part]
        assert len([part for part in faults if faults[part]]) <= 2  # Redis's policy is wrong in every case.
        assert cause in line and "s3cret" not in str(faults)


def test_topic_configs_that_the_broker_refuses_are_given_up(cluster, secured):
    topic = cluster.name("topic")
    admin = KafkaAdmin(KafkaConfig(bootstrap_servers=secured.kafka))
    admin.create({topic: {"configs": {"retention.ms": "600000", "segment.bytes": "1"}}})
    cluster.wait(lambda: admin.describe([topic]))
    (reply,) = secured.admin.describe_configs([ConfigResource("TOPIC", topic)]).values()
    assert reply.result()["retention.ms"].value == "600000"
