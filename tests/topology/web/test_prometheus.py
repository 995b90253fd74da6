"""A real Prometheus scrapes a worker, and evaluates the example's alert rules."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from urllib.request import urlopen

import pytest
import yaml

from tests.conftest import ROOT, unavailable
from tests.topology.web.conftest import serving
from tests.topology.web.figures import job


@pytest.fixture
def prometheus(tmp_path):
    """Start one on some jobs' figures. Gives a function that waits for its active alerts to be as expected."""
    if not (program := shutil.which("prometheus")):
        unavailable("prometheus is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        listen = f"127.0.0.1:{probe.getsockname()[1]}"
    shown = {}

    def alerts(expected):
        found, deadline = None, time.monotonic() + 90
        while found != expected and time.monotonic() < deadline and server.poll() is None:
            time.sleep(0.2)
            with suppress(OSError), urlopen(f"http://{listen}/api/v1/alerts") as answer:
                labels = [alert["labels"] for alert in json.load(answer)["data"]["alerts"]]
                found = {(each["alertname"], each.get("name")) for each in labels}
        return found

    with serving(lambda: {"jobs": shown}) as address:
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(ROOT / "examples" / "alerts.yml")],
            "scrape_configs": [{"job_name": "driftmill", "static_configs": [{"targets": [address.split("//")[1]]}]}],
        }
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
        with subprocess.Popen([program, f"--web.listen-address={listen}"], cwd=tmp_path) as server:
            yield shown, alerts
            server.kill()


def test_each_trouble_raises_its_alert_and_no_other(prometheus):
    shown, alerts = prometheus
    well, regression = (job(name) | {"saved_at": time.time()} for name in ("learn", "regression"))
    shown |= {
        "well": well,
        "down": well | {"healthy": False},
        "gated": well | {"problems": {"gate": "no new model is published"}},
        "unowned": well | {"role": "standby"},
        "unsaved": well | {"saved_at": time.time() - 3600, "lag": 5},
        "idle": well | {"saved_at": time.time() - 3600, "lag": 0},
        "poor": well | {"served": well["served"] | {"log_loss": 0.8}},
        "wide": regression | {"served": regression["served"] | {"rmse": 41}},
        "served": job("classify") | {"role": "worker", "saved_at": time.time()},
    }
    expected = {
        ("DriftmillJobUnhealthy", "down"),
        ("DriftmillJobProblem", "gated"),
        ("DriftmillJobWithoutOwner", "unowned"),
        ("DriftmillNotSaving", "unsaved"),
        ("DriftmillModelWorseThanConstant", "poor"),
        ("DriftmillModelWorseThanConstant", "wide"),
    }
    assert alerts(expected) == expected
