"""The README and the walk-throughs run as written, and the manual's links lead somewhere."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import polars as pl
import pytest

from driftmill.topology.config import load_config
from tests.cluster import ROOT, Worker, free_port

README, WALKTHROUGHS = ROOT / "README.md", ROOT / "docs/walkthroughs.md"


def section(page, heading):
    return re.search(rf"^#+ {heading}\n(.*?)(?=^## |\Z)", page.read_text(), re.DOTALL | re.MULTILINE)[1]


def blocks(page, heading):
    return re.findall(r"```\w+\n(.*?)```", section(page, heading), re.DOTALL)


def shell(commands):
    return subprocess.check_output(["bash", "-ec", commands], text=True)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A folder with what the pages use of a checkout."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    return tmp_path


@pytest.fixture
def samples(checkout):
    shell(*blocks(WALKTHROUGHS, "Three walk-throughs"))
    return checkout


def test_the_file_commands(checkout):
    shell(*blocks(README, "On a file"))
    scored = pl.read_csv("scored.csv")
    assert scored.filter(shop="s123")["probability_True"].min() > 0.5 > scored["probability_True"].mean()
    assert len(pl.read_csv("rules.csv")) and (checkout / "release.fasta").read_text().count(">") == 20
    assert 990 < pl.read_csv("resolved.csv")["entity_id"].n_unique() < 1030 and len(pl.read_csv("links.csv")) > 280


def test_the_readme_shows_the_example_s_config():
    assert blocks(README, "On Kafka")[0] == (ROOT / "examples/fraud.toml").read_text()


def test_the_python_code(capsys):
    exec(*blocks(README, "In Python"), {})
    output = capsys.readouterr().out
    assert float(output.split()[0]) > 0.85 and "milk" in output


def test_scoring_events_with_late_labels(samples, cluster, servers, monkeypatch):
    """As written, but on servers and ports of the test's own."""
    replay, start, ask = blocks(WALKTHROUGHS, "Score events with late labels")
    summary = shell(replay)
    served, constant, *_ = map(float, re.findall(r"average_precision: (\S+)", summary))
    assert summary.startswith("served:") and served > 10 * constant

    up, send, run = (shlex.split(line, comments=True) for line in start.splitlines())
    assert up == ["scripts/services", "up"] and run.pop() == "&"
    servers.up("redis")
    servers.up("kafka")
    cluster.kafka, cluster.redis_url, port = servers.kafka, servers.redis, free_port()
    monkeypatch.setenv("KAFKA_SERVERS", servers.kafka)
    with open(run[-1], "a") as config:
        config.write(f'[kafka]\nbootstrap_servers = "{servers.kafka}"\n[redis]\nurl = "{servers.redis}"\n')
        config.write(f"[web]\nport = {port}\n")
    cluster.jobs = load_config(run[-1]).jobs
    subprocess.run(send, check=True)
    cluster.workers.append(Worker(run, samples / "worker.log"))
    cluster.wait(lambda: cluster.status("fraud").get("model"), "a model")
    cluster.wait_rows("fraud", 24_000)
    assert "probabilities" in cluster.read("screen.predictions", 24_000)[-1]

    *questions, status = ask.replace(":6066", f":{port}").splitlines()
    struck, usual = (json.loads(shell(question))["probabilities"]["true"] for question in questions)
    assert struck > 0.5 and usual < 0.05
    assert 3500 < int(re.search(r" waiting: (\d+)", shell(status))[1]) < 4500


def test_cleaning_and_linking_customer_files(samples):
    first, second = blocks(WALKTHROUGHS, "Clean and link customer files")
    customers, members = runpy.run_path("examples/make_samples.py")["customer_tables"]()
    person = customers["person"]
    shell(first)
    before, pairs = pl.read_csv("resolved.csv")["entity_id"], pl.read_csv("pairs.csv", infer_schema=False)
    left, right = (pairs[side].cast(int) for side in ("left_row", "right_row"))
    is_same = person[left] == person[right]
    pairs.with_columns(match=is_same.replace_strict({True: "yes", False: "no"})).write_csv("pairs.csv")
    shell(second)
    after = pl.read_csv("resolved.csv")["entity_id"]
    assert len(pairs) == 20 and ((after[left] == after[right]) == is_same).all() and (before == after).mean() > 0.98

    people, links = pl.read_csv("people.csv"), pl.read_csv("links.csv")
    assert 995 <= len(people) <= 1010 and people["records"].sum() == 1300
    linked = links["left_entity_id"].replace_strict(dict(zip(after, person, strict=True)))
    right_links = (linked == members["person"][links["right_row"]]).sum()
    assert right_links >= 285 and len(links) - right_links <= 5


def test_finding_rules_in_a_shop_s_export(samples):
    heading = "Find rules in a shop's export"
    assert re.search(r"not_purchased: [1-9]", shell(*blocks(WALKTHROUGHS, heading)))
    shown = "| `{antecedent_names}` | `{consequent_names}` | {confidence:.2f} | {lift:.1f} |"
    rules = pl.read_csv("rules.csv").iter_rows(named=True)
    assert any(shown.format(**rule) in section(WALKTHROUGHS, heading) for rule in rules)
    assert "Saucer" in (samples / "rules.html").read_text()


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_readme_lists_every_page():
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in README.read_text()] == []


def test_the_map_of_the_papers_names_real_files():
    paths = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(paths) > 20 and [path for path in paths if not (ROOT / path).exists()] == []
