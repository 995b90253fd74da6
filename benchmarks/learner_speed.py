"""Rows per CPU-second on one core, beside MOA and River.

`python -m benchmarks.learner_speed [tree|forest|threads] [STREAM]...`
"""

import os
import statistics
import sys
import time
import timeit

from .harness import ONE_THREAD, print_table

os.environ.update(ONE_THREAD)

from river import forest, tree

from driftmill.models import SCVFDT, Forest
from driftmill.models.tree.warm_up import compile_all

from . import learner_peers as peers

SECONDS = 1.5  # For each learner on each stream; the best pass counts.


def ours(make, frame, labels):
    """From a data frame to predictions, with a new model for each pass."""
    times = []
    while sum(times) < SECONDS:
        start = time.process_time()
        make().predict_then_learn(frame, labels)
        times.append(time.process_time() - start)
    return len(frame) / min(times)


def one_by_one(make, frame, labels):
    return peers.run_one_by_one(make, frame.to_dicts(), labels.to_list(), SECONDS).rows_per_s


def tree_row(name):
    frame, labels = peers.read_stream(name)
    moa = peers.run_moa(frame, labels, [peers.MOA_TREE, peers.MOA_ADAPTIVE_TREE], SECONDS)
    plain, adaptive = (result.rows_per_s for result in moa)
    batch, single = ours(SCVFDT, frame, labels), one_by_one(SCVFDT, frame, labels)
    nominal = peers.nominal_columns(frame)
    river = one_by_one(lambda: tree.HoeffdingTreeClassifier(nominal_attributes=nominal), frame, labels)
    speeds = (speed / 1000 for speed in (batch, plain, river, adaptive, single))
    return name, *speeds, batch / max(plain, river), batch / adaptive, river / single


def forest_row(name):
    frame, labels = peers.read_stream(name)
    moa = peers.run_moa(frame, labels, [peers.MOA_FOREST], 2 * SECONDS)[0].rows_per_s
    batch, nominal = ours(lambda: Forest(10, threads=1), frame, labels), peers.nominal_columns(frame)
    river = one_by_one(lambda: forest.ARFClassifier(10, nominal_attributes=nominal, seed=0), frame, labels)
    return name, batch / 1000, moa / 1000, river / 1000, batch / max(moa, river)


def threads_row(name):
    frame, labels = peers.read_stream(name)

    def wall_seconds(threads):
        return timeit.timeit(lambda: Forest(10, threads=threads).predict_then_learn(frame, labels), number=1)

    one, two = map(min, zip(*((wall_seconds(1), wall_seconds(2)) for _ in range(5)), strict=True))
    return name, one / two


def with_means(rows, ratios):
    done = []
    for row in rows:
        done.append(row)
        yield row
    means = map(statistics.geometric_mean, list(zip(*done, strict=True))[-ratios:])
    yield "geometric mean", *[""] * (len(done[0]) - ratios - 1), *means


if __name__ == "__main__":
    compile_all()
    part, *names = sys.argv[1:] or ["all"]
    names = names or (*peers.REAL, *peers.SYNTHETIC)
    if part in ("tree", "all"):
        header = ["Thousand rows/s", "Tree", "MOA HT", "River HT", "MOA HAT", "Tree, row by row"]
        header += ["x faster HT", "x MOA HAT", "Row by row, x River's time"]
        print_table(header, with_means(map(tree_row, names), 3))
    if part in ("forest", "all"):
        header = ["Thousand rows/s", "Forest", "MOA ARF", "River ARF", "x faster ARF"]
        print_table(header, with_means(map(forest_row, names), 1))
    if part in ("threads", "all"):
        print_table(["Forest", "Two threads, x one"], with_means(map(threads_row, names), 1))
