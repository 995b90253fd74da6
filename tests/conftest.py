import json
import os
from pathlib import Path

import confluent_kafka
import pytest
import redis
from click.testing import CliRunner
from hypothesis import settings

from driftmill.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


SLOW_FIXTURES = {"data", "cluster", "servers", "browser", "wheel"}


def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets. Without it the test is skipped, except in CI."""
    folder = Path(os.environ.get("DRIFTMILL_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        unavailable(f"no data sets in {folder}; set DRIFTMILL_DATA")
    return folder


@pytest.fixture
def cli():
    """Run a command that must succeed, and return its JSON summary."""

    def run(*args, stdin=None):
        result = CliRunner().invoke(main, [*map(str, args), "--json"], input=stdin, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture
def cli_error():
    """Run a command that must fail with one line, and return that line."""

    def run(*args, stdin=None):
        result = CliRunner().invoke(main, list(map(str, args)), input=stdin, catch_exceptions=False)
        assert result.exit_code != 0
        last = result.stderr.strip().splitlines()[-1]
        assert last.startswith("Error: "), result.stderr
        return last

    return run


def unavailable(reason):
    """Skip a test that lacks something, except in CI, where every test must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def cluster(tmp_path):
    """Workers on the Kafka and Redis at DRIFTMILL_KAFKA and DRIFTMILL_REDIS."""
    from tests.cluster import KAFKA, MOCK_KAFKA, Cluster, listening

    cluster = Cluster(tmp_path)
    try:
        cluster.redis.ping()
    except redis.RedisError:
        unavailable("no Redis; run scripts/services up")
    if MOCK_KAFKA:
        mock = confluent_kafka.Producer({"test.mock.num.brokers": 1})
        (broker,) = mock.list_topics().brokers.values()
        cluster.kafka = f"{broker.host}:{broker.port}"
    elif not listening(int(KAFKA.rpartition(":")[2]), KAFKA.rpartition(":")[0]):
        unavailable("no Kafka; run scripts/services up")
    yield cluster
    cluster.close()


@pytest.fixture
def servers(tmp_path):
    """Servers that the test may kill: `servers.up("redis"); cluster.redis_url = servers.redis`."""
    from tests.cluster import Servers

    if "DRIFTMILL_KAFKA" in os.environ:
        unavailable("this test starts servers of its own, which DRIFTMILL_KAFKA says cannot be done here")
    servers = Servers(tmp_path / "servers")
    yield servers
    servers.close()
