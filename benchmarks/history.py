"""Per-key history: what it adds to a served model on raw events, and what it costs with a million keys.

python -m benchmarks.history [quality] [plain] [speed]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from driftmill.models.features.history import History

from .harness import DATA, DRIFTMILL, print_table, process_cost

# Each table's keys, when its labels arrive, its rare class, and the periods that are scored.
EVENTS = {
    "payments": (("customer", "terminal"), ("--delay", "7d"), "1", ("2018-05-13", "2018-05-28")),
    "flights": (("origin", "carrier", "dest"), ("--label-time", "label_time"), "late", ("2013-03-01T08",)),
}


def served(keyed):
    for name, (keys, late, rare, starts) in EVENTS.items():
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "served.parquet")
            options = ["--label", "label", "--time", "time", *late, *(f"--key={key}" for key in keys if keyed)]
            file = DATA / "events" / f"{name}.csv.gz"
            cost = process_cost(DRIFTMILL, "learn", file, *options, "--probabilities", "-o", out, one_core=False)
            answers = pl.read_parquet(out)
        for start in starts:
            rows = answers.filter(pl.col("time") >= start)
            truth, said = rows["label"] == rare, rows[f"probability_{rare}"]
            scores = (f"{score(truth, said):.4f}" for score in (average_precision_score, roc_auc_score, log_loss))
            yield name, start, *scores, cost.cpu_s, cost.peak_mb


def speed(rows=2_000_000, batch=5000, checkpoint=25_000):
    """With a checkpoint and the fields for Redis after so many events, as a job that is behind makes them."""
    rng = np.random.default_rng(0)
    keys = {key: key + pl.Series(rng.integers(n, size=rows)).cast(pl.String) for key, n in (("c", 10**6), ("s", 10**5))}
    events = pl.DataFrame({"time": 1.7e9 + np.arange(rows) / 1e4, "amount": rng.random(rows), **keys})
    labels, history = pl.Series(rng.random(rows) < 0.1), History(list(keys), "time", publishing=True)
    history.enrich(events[:batch], labels[:batch])
    started = time.process_time()
    for start in range(batch, rows, batch):
        history.enrich(events[start : start + batch], labels[start : start + batch])
        if start % checkpoint == 0:
            history.changes(), history.published()
    yield f"{history.figures()['keys']:,}", (rows - batch) / (time.process_time() - started)


if __name__ == "__main__":
    header = ["Events", "From", "Average precision", "AUC", "Log loss", "CPU s", "MB"]
    for part in sys.argv[1:] or ("quality", "plain", "speed"):
        if part == "speed":
            print_table(["Keys", "Events per CPU-second"], speed())
        else:
            print_table(header, served(keyed=part == "quality"))
