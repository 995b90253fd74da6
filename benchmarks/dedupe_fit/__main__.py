"""`python -m benchmarks.dedupe_fit [weights unseen clean]`: fit the weights, or score tables left out of a fit."""

import functools
import statistics
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.dedupe import calibration, figure, scores, streamed_entities
from benchmarks.dedupe_fit import tables
from benchmarks.dedupe_fit.descent import fit, save
from benchmarks.dedupe_fit.examples import examples
from benchmarks.harness import print_table
from driftmill.batch.dedup.api import resolve
from driftmill.batch.dedup.scoring import network

SEEDS, STEPS = range(3000, 8000), 8000
FOLDS = (
    ("musicbrainz_20k", "fodors_zagats", "amazon_google", "febrl3"),
    ("cora", "abt_buy", "historical_50k", "affiliations"),
    ("dblp_acm", "chicago_childcare", "cddb", "sigmod22_notebooks"),
)


@functools.cache
def all_examples():
    return [found for seed in SEEDS if (found := examples(*tables.draw(seed))) and len(found.weights)]


def weights():
    save(fit(all_examples(), STEPS), network.WEIGHTS_FILE)


def unseen():
    """Each public set under weights that were fitted without it."""
    f1, bands = {}, []
    for fold in FOLDS:
        with tempfile.TemporaryDirectory() as folder:
            save(fit([e for e in all_examples() if e.family not in fold], STEPS), path := Path(folder) / "weights.npz")
            with mock.patch.object(network, "WEIGHTS_FILE", path):
                network.fitted_networks.cache_clear()
                f1 |= {name: scores(tables.labelled(name))["f1"] for name in fold}
                bands += [calibration(tables.labelled(name)) for name in fold]
    network.fitted_networks.cache_clear()
    rows = [(name, figure(f1[name]), *band) for name, band in zip(f1, bands, strict=True)]
    counts, given, right = np.array(bands).T
    pooled = int(counts.sum()), np.average(given, weights=counts), np.average(right, weights=counts)
    header = ("Left out", "F1", "Pairs given 0.5 to 0.9", "Their mean", "Share right")
    print_table(header, [*rows, ("all", figure(statistics.mean(f1.values())), *pooled)])


def clean():
    """The clean tables that no fit sees: the rows merged away of their first 3,000, on a file and streamed."""
    held_out = {name: table.head(3000) for name, table in tables.clean_tables().items() if tables.is_held_out(name)}
    rows = [
        (name, table.height, table.height - len(resolve(table).sizes), table.height - streamed_entities(table))
        for name, table in held_out.items()
    ]
    total = (f"all {len(rows)}", *np.array([row[1:] for row in rows]).sum(axis=0).tolist())
    over = [row for row in rows if max(row[2:]) > row[1] / 100]
    print_table(("Table that loses over 1%", "Rows", "Merged away", "Streamed"), [*over, total])


if __name__ == "__main__":
    for part in (weights, unseen, clean):
        if part.__name__ in (sys.argv[1:] or ["weights"]):
            part()
