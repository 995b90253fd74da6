import pytest

from driftmill.topology.config import load_config
from tests.cluster import ROOT, free_port

JOB = '[jobs.a]\nkind = "learn"\ntopic = "t"\nlabel = "y"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "missing key `jobs`"),
        ("[jobs", "Expected ']'"),
        (JOB + "lable = 1", "jobs.a: unknown key `lable`"),
        (JOB.replace('label = "y"', ""), "jobs.a: missing key `label`"),
        (JOB.replace("learn", "lern"), "jobs.a: kind must be one of learn, classify"),
        (JOB.replace("jobs.a", 'jobs."a b"'), "the job name 'a b' must be"),
        (JOB + "min_accuracy = 80", "jobs.a.min_accuracy: Expected `float` <= 1"),
        (JOB + 'test_topic = "t"', "each of its inputs needs a topic of its own"),
        (JOB + "[jobs.a.model]\ntrees = 0", "jobs.a.model: trees must be"),
        (JOB + '[kafka]\nusername = "u"', "kafka: username and password go together"),
        (JOB + '[kafka]\ntls = true\nca_file = "none.pem"', "kafka: there is no file none.pem"),
        (JOB + f'[kafka]\ntls = true\nca_file = "{__file__}"', "kafka: the certificate files must be PEM"),
        (JOB + '[redis]\nurl = "redis://127.0.0.1?colour=red"', "redis: url must look like"),
        (JOB + '[redis]\npassword = "${NO_SUCH_VARIABLE}"', "NO_SUCH_VARIABLE is not set"),
        (JOB + '[web]\nallowed_hosts = ["${NO_SUCH_VARIABLE}"]', "NO_SUCH_VARIABLE is not set"),
        (JOB + '[kafka]\nsasl_mechanism = "OAUTHBEARER"', "token_url, client_id, client_secret go together"),
        (JOB + "[kafka.options]\nenable.auto.commit = true", "guarantees rest on enable.auto.commit"),
        (JOB + 'start = "yesterday"', "jobs.a: start must be"),
        (JOB + '[redis]\nurl = "redis+sentinel://host:26379"', "redis: url must look like"),
        (JOB + '[redis]\nurl = "localhost"', "redis: url must look like"),
        (JOB + '[redis]\nurl = "redis://host:port"', "redis: url must look like"),
    ],
)
def test_a_bad_config_gets_one_line(cli_error, tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    error = cli_error("run", tmp_path / "c.toml")
    assert "c.toml" in error and message in error


def test_defaults_stay_on_loopback_and_values_come_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PORT", "7000")
    (tmp_path / "c.toml").write_text(JOB + 'start = 1970-01-02T01:00:00+01:00\n[web]\nport = "${PORT}"')
    config = load_config(tmp_path / "c.toml")
    assert config.job("a").settings.start_ms == 86_400_000
    assert (config.web.host, config.web.port, config.kafka.bootstrap_servers) == ("127.0.0.1", 7000, "127.0.0.1:9092")


def test_servers_that_do_not_answer_are_named(cli_error, tmp_path):
    port = free_port()
    (tmp_path / "c.toml").write_text(JOB + f'[redis]\nurl = "redis://:s3cret@127.0.0.1:{port}"')
    error = cli_error("status", tmp_path / "c.toml")
    assert f"127.0.0.1:{port}" in error and "s3cret" not in error
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    error = cli_error("feed", tmp_path / "rows.csv", "--topic", "t", "--kafka", f"127.0.0.1:{port}")
    assert f"no Kafka broker answers at 127.0.0.1:{port}" in error


@pytest.mark.parametrize("path", sorted(set(ROOT.glob("examples/*.toml")) - {ROOT / "examples/compose.toml"}), ids=str)
def test_the_example_configs_load(path):
    assert load_config(path).jobs
