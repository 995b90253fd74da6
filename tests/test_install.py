"""driftmill as users get it: a wheel in a read-only environment, run from a folder with its own `models.py`."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from driftmill.models.streams import drifting_stream
from tests.cluster import ROOT

FOLDERS = ("core", "formats", "models", "batch", "topology", "cli")
UV = Path(sys.executable).with_name("uv")


def build_wheel(source, edits=()):
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    for file, old, new in edits:
        text = (source / file).read_text()
        assert old in text
        (source / file).write_text(text.replace(old, new))
    subprocess.run([UV, "build", "-q", "--wheel", "--python", sys.executable], cwd=source, check=True)
    return next(source.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """Runs the installed command, and gives its summary and its stderr."""
    venv, home = tmp_path_factory.mktemp("venv"), tmp_path_factory.mktemp("home")
    subprocess.run([UV, "venv", "-q", "--allow-existing", "--python", sys.executable, venv], check=True)
    install = [UV, "pip", "install", "-q", "--compile-bytecode", "--link-mode=copy", "--python", venv]
    subprocess.run([*install, "--constraint", ROOT / "requirements.lock", wheel], check=True)
    subprocess.run(["chmod", "-R", "a-w", venv], check=True)
    obey_permissions = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.geteuid() == 0)
    (home / "models.py").write_text("raise SystemExit('the wrong models.py')")
    env = {"HOME": str(home), "PATH": os.environ["PATH"], "PYTHONPATH": str(home)}

    def run(*arguments, **variables):
        command = [*obey_permissions, venv / "bin/driftmill", *arguments, "--json"]
        result = subprocess.run(command, cwd=home, env=env | variables, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout), result.stderr

    run.home, run.venv = home, venv
    yield run
    assert not list(venv.rglob("*.nbi"))
    subprocess.run(["chmod", "-R", "u+w", venv], check=True)
    shutil.rmtree(venv)


def test_the_wheel_has_every_file(wheel):
    files = [file for folder in FOLDERS for file in (ROOT / folder).rglob("*") if file.is_file()]
    expected = {f"driftmill/{file.relative_to(ROOT)}" for file in files if "__pycache__" not in file.parts}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("driftmill/")} == expected


def test_each_file_command_works(installed):
    home = installed.home
    drifting_stream(2000).write_csv(home / "stream.csv")
    (home / "baskets.txt").write_text("bread butter\nbread butter jam\nbread\n")
    (home / "items.txt").write_text("bread\nbutter\njam\n")
    (home / "shops.csv").write_text("name,town\nMill Bakery,Leeds\nMill Bakery,Leeds\nOak Timber,York\n")
    (home / "dna.fasta").write_text(">a\nACGTAC\n>b\nACGTAT\n")
    for command, expected in {
        "learn stream.csv --label label --model tree.model --report out.html -o out.csv": "prediction",
        "predict stream.csv --model tree.model -o out.csv": "prediction",
        "itemsets baskets.txt --min-count 2 -o out.csv": "butter",
        "rules baskets.txt --min-count 2 --min-confidence 1 -o out.csv": "butter",
        "randomize baskets.txt --items items.txt --item-epsilon 2 -o out.jsonl": "bits",
        "dedupe shops.csv -o out.csv": "entity_id",
        "anonymize dna.fasta -k 2 -o out.fasta": "ACGTAY",
    }.items():
        installed(*command.split())
        assert expected in (home / command.split()[-1]).read_text()


def test_it_works_with_no_folder_to_keep_kernels_in(installed):
    (installed.home / "two.fasta").write_text(">a\nACGTAC\n>b\nACGTAT\n")
    summary, _ = installed("anonymize", "two.fasta", "-k", "2", "-o", "two.out", HOME=str(installed.venv))
    assert summary["loss_per_pair"] == 2


def test_an_upgrade_that_changes_only_a_kernel_s_callee_gives_the_new_result(wheel, tmp_path):
    """`_costs` in distances.py calls `align` in alignment.py, where the new release adds 1,000 to every cost."""
    change = ("batch/dna/alignment.py", "return cost + _GAP * rest,", "return cost + 1000 + _GAP * rest,")
    upgrade = build_wheel(tmp_path / "source", [change, ("pyproject.toml", 'version = "', 'version = "1')])
    code = """
from driftmill.batch.dna import distances, lattice
found = distances.Distances([lattice.encode(b"ACGT"), lattice.encode(b"ACGA")]).matrix[0, 1]
print(int(found), len(distances._costs.stats.cache_hits), distances.__file__)
"""
    place = tmp_path / "site"
    env = os.environ | {"PYTHONPATH": str(place), "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    answers = []
    for release in (wheel, None, upgrade):
        if release:
            subprocess.run(
                [UV, "pip", "install", "-qU", "--no-deps", "--python", sys.executable, "--target", place, release],
                check=True,
            )
            os.utime(place / "driftmill/batch/dna/distances.py", (0, 0))  # Image layers keep an unchanged file's time.
        *answer, file = subprocess.check_output(
            [sys.executable, "-B", "-c", code], cwd=tmp_path, env=env, text=True
        ).split()
        assert file.startswith(str(place))
        answers.append(list(map(int, answer)))
    assert answers == [[2, 0], [2, 1], [2002, 0]]


def test_the_demo_runs_every_job_and_shows_a_drift(installed):
    summary, story = installed("demo", "--port", "0")
    assert all(job["rows"] for job in summary["jobs"].values()) and len(summary["jobs"]) == 7
    assert any(8000 < row < 8500 for row in summary["drifts"]) and summary["accuracy"] > 0.85
    served = summary["served"]["fraud"]
    assert served["log_loss"] < 0.8 * served["constant"]["log_loss"] and summary["jobs"]["companies"]["rows"] >= 2000
    assert "ALARM" in story and "cards and shops" in story
