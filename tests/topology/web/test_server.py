"""What the worker's web server answers."""

import json
import subprocess
import sys
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.topology.web.conftest import serving
from tests.topology.web.figures import job

JOBS = {"prices": job("learn"), "shop": job("rules")}


@pytest.fixture(scope="module")
def get():
    def request(path, **headers):
        connection = HTTPConnection(address.removeprefix("http://"))
        connection.request("GET", path, headers=headers)
        with connection.getresponse() as response:
            response.text = response.read().decode()
        connection.close()
        return response

    with serving(lambda: {"jobs": JOBS}) as address:
        yield request


def test_metrics(get):
    families = text_string_to_metric_families(get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    prices = {sample.name: sample.value for sample in samples if sample.labels.get("name") == "prices"}
    expected = {"rows_total": 500, "dead_letters_total": 1, "healthy": 1, "accuracy": 0.875, "model_age_s": 2.5}
    assert prices.items() >= {f"driftmill_{name}": value for name, value in expected.items()}.items()
    assert "driftmill_lag_messages" not in prices
    assert sum(sample.name == "driftmill_edge_rows_total" for sample in samples) == 8


def test_health_fails_with_any_job(get, monkeypatch):
    assert get("/health").status == 200
    monkeypatch.setitem(JOBS, "shop", JOBS["shop"] | {"healthy": False, "problem": "no progress for 61 s"})
    answer = get("/health")
    assert (answer.status, json.loads(answer.text)["problems"]) == (503, {"shop": "no progress for 61 s"})


def test_state_is_strict_json(get):
    assert json.loads(get("/state").text, parse_constant=pytest.fail)["jobs"]["prices"]["kappa"] is None


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:6066", "[::1]:6066", "10.0.0.7", "owner:6066", "Mill.example")),
        *((host, 403) for host in ("rebound.example", "127.0.0.1.rebound.example:6066", "rebound.example.")),
    ],
)
def test_a_strangers_domain_is_refused(get, host, status):
    assert get("/state", Host=host).status == status


def test_only_our_pages_are_served(get):
    policy = get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert {get(path).status for path in ("/static/..%2fserver.py", "/static/page.html", "/router/", "/table/")} == {
        404
    }


def test_reports_need_no_faust():
    code = "import sys, driftmill.topology.web.report; print({'faust', 'plotly', 'aiohttp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
