"""docker-compose.yml, checked without a Docker engine."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request

import yaml

from driftmill.topology.config import load_config
from tests.cluster import ROOT, Worker, free_port
from tests.conftest import unavailable

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_compose_accepts_the_file():
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(command[0]) or subprocess.run([*command, "version"], capture_output=True).returncode:
        unavailable("docker compose is not installed")
    output = subprocess.check_output([*command, "--profile", "test", "config", "--format", "json"], cwd=ROOT)
    services = json.loads(output)["services"]
    assert services.keys() == SERVICES.keys()
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert all(":" in service["image"] for service in services.values() if "build" not in service)


def test_its_services_own_commands_lead_to_predictions(cluster, servers, monkeypatch):
    servers.up("redis")
    servers.up("kafka")
    cluster.kafka, cluster.redis_url = servers.kafka, servers.redis
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    ports = {name: free_port() for name, service in SERVICES.items() if "build" in service and "command" in service}
    producer_at = list(ports).index("producer")
    assert ports.keys() == {"owner", "standby", "classify", "shard", "producer"}
    for name, port in ports.items():
        here = {"KAFKA_SERVERS": servers.kafka, "REDIS_URL": servers.redis, "WEB_HOST": "127.0.0.1", "WEB_PORT": port}
        assert here.keys() == SERVICES[name]["environment"].keys()
        for variable, value in here.items():
            monkeypatch.setenv(variable, str(value))
        cluster.workers.append(Worker(SERVICES[name]["command"], cluster.folder / f"{name}.log"))
    cluster.jobs = load_config("examples/compose.toml").jobs

    cluster.wait(lambda: cluster.status("forecast")["rows"] >= 100, "predictions")
    assert {answer["prediction"] for answer in cluster.read("forecast.predictions")} == {"up", "down"}
    del ports["producer"]
    for name, port in ports.items():
        check = [word.replace("6066", str(port)) for word in SERVICES[name]["healthcheck"]["test"][1:]]
        cluster.wait(lambda check=check: subprocess.run(check, capture_output=True).returncode == 0, f"{name}'s health")

    def roles():
        states = (json.load(urllib.request.urlopen(f"http://127.0.0.1:{ports[n]}/state")) for n in ("owner", "standby"))
        return {state["jobs"]["prices"]["role"] for state in states}

    cluster.wait(lambda: roles() == {"owner", "standby"}, "one owner and one standby")
    cluster.workers[producer_at].stop()  # By its own handler: the default one would give a status of -15.
