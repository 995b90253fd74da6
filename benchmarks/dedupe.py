"""Duplicate resolution: `python -m benchmarks.dedupe [quality generated distinct speed scale methods live job]`."""

import contextlib
import multiprocessing
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import records
from benchmarks.harness import DATA, DRIFTMILL, print_table, process_cost
from driftmill.batch.dedup.api import resolve
from driftmill.batch.dedup.blocking.candidates import TokenIndex
from driftmill.batch.dedup.live.index import LiveIndex
from driftmill.batch.dedup.matcher import Matcher, plan_for
from driftmill.batch.dedup.options import Options
from driftmill.batch.dedup.resolution import pairwise_scores
from driftmill.formats.values.cells import as_text
from tests.batch.dedup.streams import f1_after_merges

COLLECTED = (
    *("febrl3", "historical_50k", "cora", "fodors_zagats", "dblp_acm", "musicbrainz_20k", "chicago_childcare"),
    *("abt_buy", "amazon_google", "cddb", "affiliations", "sigmod22_notebooks"),
)
DISTINCT = ("planes", "mpg", "fastfood", "zipcodes", "world_cities")
SCRATCH = tempfile.TemporaryDirectory()
OUT = Path(SCRATCH.name) / "out.csv"


def path(name):
    return DATA / "records" / f"{name}.csv.gz"


def read(name):
    return pl.read_csv(path(name), infer_schema=False).drop("id", strict=False)


def scores(table, **options):
    return resolve(table, ignore="entity", **options).scores(table["entity"])


def figure(value):
    return f"{value:.4f}"


def streamed(table):
    cells = pl.DataFrame(list(map(as_text, table.drop("entity", strict=False)))).fill_null("")
    return LiveIndex().take(list(map(str, range(table.height))), cells.to_dict(as_series=False))


def streamed_entities(table):
    ids, merges = streamed(table)
    return len(set(ids) - {merge.merged_id for merge in merges})


def calibration(table):
    """How many candidate pairs are given 0.5 to 0.9, their mean probability, and the share that are right."""
    text, entity = pl.DataFrame(list(map(as_text, table.drop("entity")))), table["entity"].to_numpy()
    matcher = Matcher(plan_for(text, Options()), Options())
    matcher.add_table(text, text.height)
    pairs = TokenIndex(matcher.records).new_pairs()
    given = 1 / (1 + np.exp2(-matcher.fit(pairs).clip(-60, 60)))
    band = (given > 0.5) & (given < 0.9)
    count, right = int(band.sum()), entity[pairs[band, 0]] == entity[pairs[band, 1]]
    return count, float(given[band].sum()) / max(count, 1), int(right.sum()) / max(count, 1)


def _scored(name, table):
    shuffled = table.sample(fraction=1, shuffle=True, seed=1)
    return name, *map(figure, scores(table).values()), figure(f1_after_merges(*streamed(shuffled), shuffled["entity"]))


def quality():
    """Pairwise scores with no options, on the file and streamed from a cold start in another order."""
    header = ("Table", "Precision", "Recall", "F1", "F1, streamed", "Pairs given 0.5 to 0.9", "Their mean", "Right")
    print_table(header, ((*_scored(name, read(name)), *calibration(read(name))) for name in COLLECTED))


def generated():
    kinds = {name: make for name, make in records.KINDS.items() if "no duplicates" not in name}
    print_table(
        ("Table", "Precision", "Recall", "F1", "F1, streamed"), (_scored(n, make()) for n, make in kinds.items())
    )


def distinct():
    """Tables in which every row is a different thing."""
    clean = {name: read(f"distinct/{name}") for name in DISTINCT}
    clean |= {name: make().drop("entity") for name, make in records.KINDS.items() if "no duplicates" in name}
    rows = ((n, t.height, t.height - len(resolve(t).sizes), t.height - streamed_entities(t)) for n, t in clean.items())
    print_table(("Table without duplicates", "Rows", "Merged away", "Streamed"), rows)


def measured(column, *command):
    cost = process_cost(*command)
    found = pl.read_csv(OUT, columns=[column, "entity"], infer_schema=False)
    return cost.cpu_s, round(cost.peak_mb), figure(pairwise_scores(found[column], found["entity"])["f1"])


def ours(source):
    return measured("entity_id", DRIFTMILL, "dedupe", source, "--ignore", "id", "--ignore", "entity", "-o", OUT)


def speed():
    """Whole processes on one core, beside Splink."""
    ours(path("cora"))  # Compile.

    def row(name):
        splink = measured("cluster_id", sys.executable, "-m", "benchmarks.dedupe_splink", path(name), OUT)
        mine = ours(path(name))
        return name, *mine, *splink, splink[0] / mine[0]

    header = ("Table", "CPU s", "MB", "F1", "Splink CPU s", "Splink MB", "Splink F1", "Times as fast")
    print_table(header, map(row, ("febrl3", "people_100k", "people_500k")))


def _write_people(rows, source):
    source.parent.mkdir(exist_ok=True)
    records.people(rows, household=2).with_row_index("id").write_parquet(source)


def scale():
    """Whole processes on generated people."""

    def row(rows):
        source = Path(__file__).parents[1] / "build" / f"people_{rows}.parquet"
        if not source.exists():
            with multiprocessing.get_context("spawn").Pool(1) as pool:  # Or its memory would be counted too.
                pool.apply(_write_people, (rows, source))
        cpu_s, *rest = ours(source)
        return f"{rows:,}", cpu_s, 1e6 * cpu_s / rows, *rest

    print_table(("Rows", "CPU s", "µs a row", "MB", "F1"), map(row, (50_000, 500_000, 5_000_000)))


def methods():
    """The paper's experiment, on whole entities of people_500k."""
    people = read("people_500k").with_row_index().sort(pl.col("entity").str.slice(1).cast(pl.Int64))

    def row(rows, method):
        table, start = people.head(rows).sort("index").drop("index"), time.process_time()
        found = scores(table, method=method)
        return f"{rows:,}", method, figure(found["precision"]), figure(found["recall"]), time.process_time() - start

    for method in ("tokens", "kcg", "snm"):
        row(100, method)  # Load the kernels.
    runs = ((rows, method) for rows in range(100_000, 500_001, 100_000) for method in ("tokens", "kcg", "snm"))
    print_table(("Rows", "Method", "Precision", "Recall", "CPU s"), (row(*run) for run in runs))


def _stored_and_arriving():
    """500,000 resolved records, and 200,000 more: enough to take in a review."""
    people = records.people(700_000, household=2).drop("entity").with_row_index("id")
    stored = people.head(500_000)
    return stored.with_columns(resolve(stored, ignore="id").entity_ids), people.tail(200_000)


def live():
    """The index in process, with 500,000 stored."""
    stored, arriving = _stored_and_arriving()
    index, start = LiveIndex(), time.process_time()
    index.load(stored["id"], stored.drop("id", "entity_id"), stored["entity_id"])
    load_s, saved_mb = time.process_time() - start, sum(map(len, index.changes().values())) / 1e6
    times = []
    for record in arriving.head(3000).to_dicts():
        start = time.process_time()
        index.add(str(record.pop("id")), record)
        times.append(1000 * (time.process_time() - start))
    start = time.process_time()
    for batch in arriving.slice(3000).cast(pl.String).fill_null("").iter_slices(5000):
        index.take(batch["id"].to_list(), batch.drop("id").to_dict(as_series=False))
        index.changes()
    rate = (arriving.height - 3000) / (time.process_time() - start)
    percentiles = statistics.quantiles(times, n=100)
    header = ("Load, CPU s", "Saved MB", "One record, median ms", "99th percentile", "In batches, a CPU-second")
    print_table(header, [(load_s, saved_mb, percentiles[49], percentiles[98], rate)])


def job():
    """A worker on the Kafka and Redis that `scripts/services up` starts, with 500,000 stored."""
    import psutil

    from tests.cluster import Cluster

    stored, arriving = _stored_and_arriving()
    stored.write_parquet(source := OUT.with_suffix(".parquet"))
    with contextlib.closing(Cluster(OUT.parent)) as cluster:
        name, topic = cluster.name("people"), cluster.name("in")
        cluster.configure({name: {"kind": "dedupe", "topic": topic, "start_from": str(source)}})
        cluster.produce(topic, arriving.head(1).to_dicts())
        worker = psutil.Process(cluster.start().process.pid)
        cluster.wait_rows(name, 1)
        worker.suspend()  # So that it finds a backlog, and the producer does not compete with it.
        messages = arriving.slice(1).write_ndjson().encode().splitlines()
        cluster.produce(topic, messages)
        cpu_s, wall_s = sum(worker.cpu_times()[:2]), time.perf_counter()
        worker.resume()
        cluster.wait_rows(name, arriving.height)
        cpu_s, wall_s = sum(worker.cpu_times()[:2]) - cpu_s, time.perf_counter() - wall_s
        row = len(messages) / cpu_s, len(messages) / wall_s, round(worker.memory_info().rss / 1e6)
    print_table(("Records a CPU-second", "Records a second", "MB"), [row])


if __name__ == "__main__":
    parts = (quality, generated, distinct, speed, scale, methods, live, job)
    for part in parts:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
