"""`POST /predict` beside FastAPI on uvicorn with a LightGBM model of 60 trees of 24 leaves, as the blend's is.

.venv/bin/python -m benchmarks.topology_http
"""

import socket
import time

import numpy as np
import polars as pl

from benchmarks.harness import DATA, ONE_THREAD, print_table
from benchmarks.topology import cpu_s, scratch_cluster
from tests.cluster import ROOT, Worker, free_port, listening
from tests.topology.jobs.learn.test_local import lines

RATE, REQUESTS = 1000, 5000
FILE = DATA / "streams/elec2.csv.gz"


def load(server, port, path, events):
    """Requests on one connection, each timed from when it was due, so that a stall counts for all that it delays."""
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: ".encode()
    delays = []
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def ask(event):
            connection.sendall(head + b"%d\r\n\r\n" % len(event) + event)
            reply = connection.recv(1 << 16)
            while not reply.endswith(b"}"):
                reply += connection.recv(1 << 16)
            assert reply.startswith(b"HTTP/1.1 200"), reply

        for event in events[:500]:
            ask(event)
        before, start = cpu_s(server), time.perf_counter()
        for number, event in enumerate(events[:REQUESTS]):
            time.sleep(max((due := start + number / RATE) - time.perf_counter(), 0))
            ask(event)
            delays.append(time.perf_counter() - due)
        paced = cpu_s(server)
        for event in events[:REQUESTS]:
            ask(event)
    rates = REQUESTS / (cpu_s(server) - paced), REQUESTS / (paced - before)
    return *rates, *(1000 * np.percentile(delays, [50, 99]))


def requests(cluster):
    table = pl.read_csv(FILE, infer_schema_length=None)
    events, port = lines(table.drop("label")), free_port()
    learn, classify, topic = map(cluster.name, ("learn", "classify", "events"))
    jobs = {learn: {"kind": "learn", "topic": topic, "label": "label"}}
    cluster.configure(
        jobs | {classify: {"kind": "classify", "topic": f"{topic}-q", "model": learn}}, web={"port": port}
    )
    cluster.produce(topic, lines(table))
    owner = cluster.start("--job", learn)
    cluster.wait(lambda: cluster.status(learn).get("model"))
    owner.stop()
    worker = cluster.start("--job", classify)
    cluster.wait(lambda: ": worker" in worker.log)
    time.sleep(5)
    yield "driftmill", *load(worker, port, f"/predict/{classify}", events)
    worker.stop()
    command = [ROOT / ".venv-bench/bin/python", "-m", "benchmarks.topology_fastapi", FILE, str(port + 1)]
    cluster.workers.append(peer := Worker(command, cluster.folder / "peer.log", ONE_THREAD))
    cluster.wait(lambda: listening(port + 1))
    yield "FastAPI", *load(peer, port + 1, "/predict", events)


if __name__ == "__main__":
    with scratch_cluster() as cluster:
        header = ["Server", "Requests per CPU-second, back to back", "At 1,000 a second", "Median ms", "p99 ms"]
        print_table(header, requests(cluster))
