"""The README's code runs as written, and the manual's links lead somewhere."""

import os
import random
import re
import subprocess
import sys
from itertools import islice

import polars as pl
import pytest

from driftmill.models.streams import drifting_stream
from driftmill.topology.config import load_config
from driftmill.topology.demo import streams
from tests.batch.dna.generate import family, fasta
from tests.cluster import ROOT, Worker


def block(heading):
    return re.search(rf"## {heading}\n\n```\w+\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    drifting_stream(3000).rename({"label": "direction"}).write_csv(tmp_path / "prices.csv")
    (tmp_path / "baskets.csv").write_text("tea,milk\ntea,milk,jam\ntea\n")
    companies = b"\n".join(islice(streams.companies(random.Random(0)), 300))
    pl.read_ndjson(companies).write_csv(tmp_path / "customers.csv")
    (tmp_path / "cohort.fasta").write_text(fasta(family(10, 100)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    return tmp_path


def test_the_file_commands(folder):
    subprocess.run(["bash", "-ec", block("On a file")], check=True)
    predictions = pl.read_csv("predictions.csv")
    assert (predictions["prediction"] == predictions["direction"]).mean() > 0.85
    assert len(pl.read_csv("rules.csv")) and (folder / "release.fasta").read_text().count(">") == 10
    assert 150 < pl.read_csv("entities.csv")["entity_id"].n_unique() < 250


def test_the_kafka_commands(folder, cluster, servers):
    """As written, but on servers of the test's own."""
    up, feed, run, status = (line.partition("#")[0].strip(" &").split() for line in block("On Kafka").splitlines())
    assert up == ["scripts/services", "up"]
    servers.up("redis")
    servers.up("kafka")
    cluster.kafka, cluster.redis_url = servers.kafka, servers.redis
    addresses = f'[kafka]\nbootstrap_servers = "{servers.kafka}"\n[redis]\nurl = "{servers.redis}"\n[web]\nport = 0\n'
    (folder / "examples").mkdir()
    (folder / run[-1]).write_text(addresses + (ROOT / run[-1]).read_text())
    cluster.jobs = load_config(run[-1]).jobs
    subprocess.run([*feed, "--kafka", servers.kafka], check=True)
    cluster.workers.append(Worker(run, folder / "worker.log"))
    cluster.wait(lambda: cluster.status("prices").get("model"), "a model")
    cluster.wait_rows("prices", 3000)
    assert "    rows: 3000\n" in subprocess.check_output(status, text=True)


def test_the_python_code(capsys):
    exec(block("In Python"), {})
    output = capsys.readouterr().out
    assert float(output.split()[0]) > 0.85 and "milk" in output


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_map_of_the_papers_names_real_files():
    paths = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(paths) > 20 and [path for path in paths if not (ROOT / path).exists()] == []
