"""Loss and speed of `anonymize`: python -m benchmarks.dna [loss] [mafft] [scale] [kafka]"""

import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import psutil

from benchmarks.harness import DATA, DRIFTMILL, ONE_THREAD, cpu_seconds, print_table, process_cost
from driftmill.batch import anonymize
from driftmill.batch.dna.buffer import BUFFER_SIZES, ReleaseBuffer, default_size
from driftmill.batch.dna.grouping import GROUPINGS
from driftmill.formats.fasta import read_fasta
from driftmill.formats.source import Source
from tests.batch.dna.generate import family, fasta, unrelated

FILES = {
    "hvs1": "hvs1_schlebusch2013.fasta.gz",
    "control region": "control_region_tishkoff2007.fasta.gz",
    "mitogenomes": "mitogenomes_1000g.fasta.gz",
}
MAFFT_LIMIT_S = 60  # It is stopped then, so as not to wait minutes for the mitogenomes.


def real(name):
    return [record.sequence.decode() for record in read_fasta(Source(str(DATA / "dna" / FILES[name])))]


def loss_per_pair(sequences, k, method):
    if method in GROUPINGS:
        return anonymize(sequences, k, method=method).summary()["loss_per_pair"]
    buffer = ReleaseBuffer(k, default_size(method, k), max_delay_s=60)
    for person, sequence in enumerate(sequences):
        buffer.add(str(person), sequence, now_s=0)
    buffer.flush()
    return buffer.figures()["loss_per_pair"]


def loss(_folder):
    sets = [real(name) for name in FILES]
    rows = (
        (k, method, *(f"{loss_per_pair(sequences, k, method):.2f}" for sequences in sets))
        for k in (2, 3, 5)
        for method in (*GROUPINGS, *BUFFER_SIZES)
    )
    print_table(("k", "Method", *FILES), rows)


def command_cost(folder, sequences, k=2, **environment):
    (folder / "in.fasta").write_text(fasta(sequences))
    return process_cost(
        *("env", *(f"{name}={value}" for name, value in environment.items())),
        *(DRIFTMILL, "anonymize", folder / "in.fasta", "-k", k, "-o", folder / "out.fasta"),
    )


def mafft(folder):
    def row(name):
        ours = command_cost(folder, real(name))
        aligned = folder / "aligned.fasta"
        script = f'ulimit -t {MAFFT_LIMIT_S}; mafft --quiet "$0" > "$1" 2>/dev/null || true'
        theirs = process_cost("sh", "-c", script, folder / "in.fasta", aligned).cpu_s
        over = "" if aligned.stat().st_size else "over "
        return name, ours.cpu_s, ours.peak_mb, f"{over}{theirs:.1f}", f"{over}{theirs / ours.cpu_s:.1f}"

    if not shutil.which("mafft"):
        sys.exit("mafft is not installed")
    print_table(("Data", "Command, CPU s", "MB", "mafft, CPU s", "Ratio"), map(row, FILES))


def scale(folder):
    def row(generate, count, length, k):
        sequences = generate(count, length, seed=7)
        cost = command_cost(folder, sequences, k)
        library = cpu_seconds(lambda: anonymize(sequences, k), repeats=1)
        return f"{count:,} x {length:,}, {generate.__name__}", k, library, cost.cpu_s, cost.peak_mb

    cases = [(family, count, 1000, 2) for count in (20, 2000, 20_000)]
    cases += [(family, 20_000, 1000, 5), (unrelated, 20_000, 1000, 2), (unrelated, 200, 16_500, 2)]
    print_table(("Sequences x bases", "k", "Library, CPU s", "Command, CPU s", "MB"), (row(*case) for case in cases))
    print(f"\nFirst run: {command_cost(folder, family(20, 1000), NUMBA_CACHE_DIR=folder).cpu_s:.1f} CPU s")


def kafka(folder):
    """Needs `scripts/services up`."""
    from tests.cluster import Cluster

    def row(name, sequences):
        cluster = Cluster(folder)
        job, topic = cluster.name("release"), cluster.name("dna")
        try:
            cluster.configure({job: {"kind": "anonymize", "topic": topic, "k": 2, "buffer": 256, "max_delay_s": 15}})
            cluster.produce(topic, [{}])  # Once this is a dead letter, the worker has started.
            worker = psutil.Process(cluster.start(env=ONE_THREAD).process.pid)
            cluster.wait_rows(job, 1)
            start = sum(worker.cpu_times()[:2])
            cluster.produce(topic, [{"person": n, "sequence": sequence} for n, sequence in enumerate(sequences)])
            cluster.wait_rows(job, len(sequences) + 1)
            rate = len(sequences) / (sum(worker.cpu_times()[:2]) - start)
            status = cluster.wait(lambda: (status := cluster.status(job))["held"] < 2 and status)
            return name, f"{status['loss_per_pair']:.2f}", rate, worker.memory_info().rss / 2**20
        finally:
            with redirect_stdout(None):
                cluster.close()

    sets = {name: real(name) for name in FILES} | {"20,000 x 1,000, family": family(20_000, 1000, seed=7)}
    print_table(("Data", "Loss per pair", "Sequences per CPU s", "MB"), (row(*item) for item in sets.items()))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (loss, mafft, scale, kafka)}
    with tempfile.TemporaryDirectory() as scratch:
        anonymize(family(20, 100), 2)  # Compiles the kernels, if this is the first run.
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
