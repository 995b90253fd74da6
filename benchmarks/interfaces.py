"""Every feature through the library, the command and the topology, on generated input of three sizes.

.venv/bin/python -m benchmarks.interfaces [FEATURE]...     after `scripts/services up` and `make peers`
"""

import contextlib
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks import records
from benchmarks.harness import DRIFTMILL, cpu_seconds, print_table, process_cost
from benchmarks.topology import lines, scratch_cluster, work_off
from driftmill import batch
from driftmill.models import SCVFDT, Forest, drifting_stream, read_model
from tests.batch.dna.generate import family, fasta
from tests.cluster import ROOT

ITEMS = 2000
PEER = f"{ROOT}/.venv-bench/bin/python -m benchmarks.interfaces_peers"


class Input(NamedTuple):
    data: object  # for the library
    text: str  # for the command
    messages: list


def table_input(table):
    return Input(table, table.write_csv(), lines(table))


def stream(rows):
    return table_input(drifting_stream(rows, drift_every=30_000, seed=5, attributes=12))


def people(rows):
    return table_input(records.people(rows, seed=5).drop("entity"))


def baskets(rows):
    """Each basket has a few of 300 bundles, and some items of its own."""
    rng = np.random.default_rng(5)
    bundles = rng.integers(ITEMS, size=(300, 3))
    chosen = bundles[rng.zipf(1.3, (rows, 2)) % 300].reshape(rows, -1)
    lists = [sorted(set(row)) for row in np.hstack([chosen, rng.integers(ITEMS, size=(rows, 4))]).tolist()]
    return Input(lists, "".join(" ".join(map(str, row)) + "\n" for row in lists), lines(pl.DataFrame({"items": lists})))


def sequences(count):
    found = family(count, 500, seed=5)
    return Input(found, fasta(found), lines(pl.DataFrame({"person": range(count), "sequence": found})))


class Feature(NamedTuple):
    make: Callable
    sizes: tuple
    library: Callable
    command: str
    job: dict | None
    peer: str | None = None


def learner(estimator):
    return lambda table: estimator().predict_then_learn(table.drop("label"), table["label"])


LEARN = {"kind": "learn", "label": "label"}
RULES = {"kind": "rules", "window": 50_000, "min_support": 0.005, "min_confidence": 0.9}
FEATURES = {
    "learn": Feature(
        stream, (1000, 100_000, 1_000_000), learner(SCVFDT), "learn input --label label --model model", LEARN, "tree"
    ),
    "predict": Feature(
        stream,
        (1000, 100_000, 1_000_000),
        lambda table: read_model("model").predict_proba(table),
        "predict input --model model -o out.csv",
        {"kind": "classify"},
    ),
    "forest": Feature(
        stream,
        (1000, 20_000, 200_000),
        learner(Forest),
        "learn input --label label --trees 10",
        LEARN | {"model": {"trees": 10}},
        "forest",
    ),
    "itemsets": Feature(
        baskets,
        (1000, 100_000, 1_000_000),
        lambda lists: batch.itemsets(lists, 0.005),
        "itemsets input --min-support 0.005 -o out.csv",
        None,
        "itemsets",
    ),
    "rules": Feature(
        baskets,
        (1000, 100_000, 1_000_000),
        lambda lists: batch.rules(lists, 0.005, 0.9),
        "rules input --min-support 0.005 --min-confidence 0.9 -o out.csv",
        RULES,
        "rules",
    ),
    "randomize": Feature(
        baskets,
        (1000, 20_000, 200_000),
        lambda lists: batch.randomize(lists, range(ITEMS), 2.2),
        "randomize input --items catalogue --item-epsilon 2.2 -o out.parquet",
        None,
    ),
    "dedupe": Feature(people, (200, 20_000, 200_000), batch.dedupe, "dedupe input -o out.csv", {"kind": "dedupe"}),
    "anonymize": Feature(
        sequences,
        (20, 500, 5000),
        lambda found: batch.anonymize(found, 2),
        "anonymize input -k 2 -o out.fasta",
        {"kind": "anonymize", "k": 2},
        "mafft",
    ),
}


def measure(cluster, name, size):
    feature, job = FEATURES[name], cluster.name(f"{name}-{size}")
    given = feature.make(size)
    (cluster.folder / "input").write_text(given.text)
    runs = 2 if size == feature.sizes[0] else 1  # A first run may compile kernels.
    command = min(process_cost(DRIFTMILL, *feature.command.split()) for _ in range(runs))
    cells = [cpu_seconds(lambda: feature.library(given.data), 2), command.cpu_s, round(command.peak_mb)]
    if feature.job:
        cluster.produce(job, given.messages)
        model = {"model": cluster.name(f"learn-{size}")} if name == "predict" else {}
        (spent,), memory_mb = work_off(cluster, job, feature.job | {"topic": job} | model, size)
    cells += [spent, round(memory_mb)] if feature.job else ["", ""]
    if feature.peer:
        peer = process_cost("env", f"PYTHONPATH={ROOT}", *PEER.split(), feature.peer)
    return name, f"{size:,}", *cells, *((peer.cpu_s, round(peer.peak_mb)) if feature.peer else ("", ""))


if __name__ == "__main__":
    with scratch_cluster() as cluster, contextlib.chdir(cluster.folder):
        (cluster.folder / "catalogue").write_text("".join(f"{item}\n" for item in range(ITEMS)))
        print_table(
            ["Feature", "Rows", "Library s", "Command s", "MB", "Topology s", "MB", "Peer s", "MB"],
            (measure(cluster, name, size) for name in sys.argv[1:] or FEATURES for size in FEATURES[name].sizes),
        )
