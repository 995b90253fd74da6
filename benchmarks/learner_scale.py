"""Memory on a long stream, extreme shapes, serving and start-up.

`python -m benchmarks.learner_scale [memory|shapes|serving|commands]...`
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from .harness import DRIFTMILL, ONE_THREAD, cpu_seconds, print_table, process_cost

os.environ.update(ONE_THREAD)

import numpy as np
import polars as pl
import psutil

from driftmill.core.errors import DriftmillError
from driftmill.models import Learner, LearnerSettings, drifting_stream
from driftmill.models.tree.warm_up import compile_all


def resident_mb():
    return psutil.Process().memory_info().rss / 2**20


def learn(learner, stream):
    rows, rejected = learner.encode(stream.drop("label"), stream["label"])
    if rejected:
        raise DriftmillError(rejected[0][1])
    learner.predict_then_learn(rows)
    return learner


def memory():
    def points():
        yield 0, resident_mb()
        learner = Learner()
        for batch in range(1, 1001):
            learn(learner, drifting_stream(100_000, drift_every=50_000, seed=batch)).drain_drifts()
            if batch in (10, 100, 500, 1000):
                yield batch // 10, resident_mb()

    print_table(["Million rows", "Process, MB"], points())


def shapes():
    def stream(rows, columns, classes):
        """Each class is a cluster in the first ten columns."""
        rng = np.random.default_rng(0)
        labels, values = rng.integers(classes, size=rows), rng.normal(0, 0.1, (rows, columns))
        values[:, :10] += rng.random((classes, 10))[labels]
        return pl.from_numpy(values, orient="row").with_columns(label=labels)

    def measure(name, table):
        before, start = resident_mb(), time.process_time()
        try:
            learner = learn(Learner(), table)
            result = f"accuracy {learner.scores()['accuracy']:.3f}"
        except DriftmillError as error:
            result = f"refused: {error}"
        return name, len(table), time.process_time() - start, max(resident_mb() - before, 0), result

    ids = drifting_stream(10**6).with_columns(id="id" + pl.int_range(10**6).cast(pl.String))
    tables = {
        "40,000 columns": (100, 40_000, 2),
        "10,000 columns": (3000, 10_000, 2),
        "1,000 classes": (50_000, 10, 1000),
    }
    rows = [measure(name, stream(*shape)) for name, shape in tables.items()]
    print_table(["Shape", "Rows", "CPU s", "Added MB", "Result"], [*rows, measure("unique ids", ids)])


def serving():
    def measure(trees):
        stream = drifting_stream(100_000)
        learner = learn(Learner(LearnerSettings(trees=trees, threads=1)), stream)
        model, event, small = learner.snapshot(), stream.row(0, named=True), stream[:60]
        calls = (
            learner.snapshot,
            learner.changes,
            lambda: model.predict_one(event),
            lambda: model.predict_proba(small),
        )
        costs = [
            1e6 * cpu_seconds(call, 50)
            for call in (*calls, lambda: learner.encode(small.drop("label"), small["label"]))
        ]
        return trees, 0.1 / cpu_seconds(lambda: model.predict_proba(stream)), len(model.to_bytes()) / 1000, *costs

    header = ["Trees", "Million predictions/s", "Model, kB", "Snapshot, us", "Checkpoint, us", "predict_one, us"]
    print_table([*header, "Predict 60 rows, us", "Encode 60 rows, us"], map(measure, (1, 10)))


def commands():
    with tempfile.TemporaryDirectory() as folder:
        table, model, out = (Path(folder, name) for name in ("in.csv", "m.model", "out.parquet"))

        def runs():
            yield "--help", *process_cost(DRIFTMILL, "--help")
            for rows in (300, 500_000, 5_000_000):
                with table.open("wb") as file:
                    for batch in range(max(rows // 100_000, 1)):
                        drifting_stream(min(rows, 100_000), seed=batch).write_csv(file, include_header=not batch)
                size = f"{rows:,} rows ({table.stat().st_size / 1e6:.0f} MB)"
                yield f"learn, {size}", *process_cost(DRIFTMILL, "learn", table, "--label", "label", "--model", model)
                yield f"predict, {size}", *process_cost(DRIFTMILL, "predict", table, "--model", model, "-o", out)
            small = Path(folder, "small.csv")
            drifting_stream(300).write_csv(small)
            first = ("env", f"NUMBA_CACHE_DIR={folder}", DRIFTMILL, "learn", small, "--label", "label")
            yield "learn, first run", *process_cost(*first)

        print_table(["Command", "CPU s", "Wall s", "Peak MB"], runs())


if __name__ == "__main__":
    compile_all()
    parts = {part.__name__: part for part in (memory, shapes, serving, commands)}
    for name in sys.argv[1:] or parts:
        parts[name]()
