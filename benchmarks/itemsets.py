"""Itemsets and rules beside pyfim and rusket, on one core: `python -m benchmarks.itemsets [PART]...`.

The parts are frequent, closed, many_rules, threads, paper, window and privacy.
"""

import csv
import functools
import os
import statistics
import sys
import time

from benchmarks.harness import DATA, ONE_THREAD, cpu_seconds, print_table

os.environ |= ONE_THREAD | {"RAYON_NUM_THREADS": "1"}

import fim
import numpy as np
import rusket
import scipy.sparse

from driftmill.batch import itemsets, randomize, rules
from driftmill.batch.itemsets.inputs import read_file
from driftmill.batch.itemsets.query import RuleQuery
from driftmill.batch.itemsets.streaming.rule_changes import Board
from driftmill.batch.itemsets.streaming.windows import BasketWindows, Spans
from driftmill.batch.itemsets.workers import Workers
from driftmill.formats.baskets.layouts import Layout
from driftmill.formats.baskets.python_lists import from_lists
from driftmill.formats.source import Source
from tests.batch.itemsets import reference

FOLDER = DATA / "baskets"
CASES = list(csv.DictReader((FOLDER / "expected.csv").read_text().splitlines()))


@functools.cache
def load(name):
    """The baskets as Python lists, of integers if the file has only those, and as a sparse matrix."""
    baskets, _ = read_file(Source(str(next(FOLDER.glob(f"{name}.*")))), Layout())
    names = baskets.labels.to_list()
    names = list(map(int, names)) if all(map(str.isdigit, names)) else names
    offsets, items = baskets.lists
    matrix = scipy.sparse.csr_matrix((np.ones(len(items), bool), items.copy(), offsets))
    matrix.sort_indices()
    return [[names[item] for item in basket.tolist()] for basket in np.split(items, offsets[1:-1])], matrix


def ms(function, *arguments, **options):
    """The best of five runs, or of two if they take over a second. A first run also pays for fresh memory."""
    work = functools.partial(function, *arguments, **options)
    best = cpu_seconds(work, 2)
    return 1000 * (min(best, cpu_seconds(work, 3)) if best < 1 else best)


def pyfim(lists, count, target):
    return min(ms(miner, lists, target, supp=-count) for miner in (fim.fpgrowth, fim.eclat))


def compare(title, header, measure):
    """A row for each case, of times and ratios, and then the geometric mean of each ratio."""
    rows = []

    def measured():
        for case in CASES:
            name, count = case["dataset"], int(case["min_count"])
            if row := measure(case, *load(name), count):
                rows.append(row)
                yield f"{name} {count}", *row
        means = map(statistics.geometric_mean, zip(*rows, strict=True))
        yield "Geometric mean", *(mean if "ratio" in name else "" for name, mean in zip(header, means, strict=True))

    print_table((title, *header), measured())


def frequent():
    def measure(case, lists, matrix, count):
        assert itemsets(matrix, min_count=count).height == int(case["itemsets"])
        # rusket's FP-growth is its fastest miner on every case; it may prefer a dense matrix.
        inputs = [matrix, matrix.toarray()] if matrix.shape[1] < 200 else [matrix]
        theirs = min(ms(rusket.fpgrowth, data, (count - 0.5) / len(lists)) for data in inputs)
        c = pyfim(lists, count, "s")
        encoded, listed = (ms(itemsets, data, min_count=count, threads=1) for data in (matrix, lists))
        return c, theirs, encoded, min(c, theirs) / encoded, listed, c / listed

    compare("All itemsets, ms", ("pyfim", "rusket", "encoded", "ratio to faster", "lists", "ratio to pyfim"), measure)


def closed():
    def measure(case, lists, matrix, count):
        c = pyfim(lists, count, "c")
        encoded, listed = (ms(itemsets, data, min_count=count, closed=True, threads=1) for data in (matrix, lists))
        return c, encoded, c / encoded, listed, c / listed

    compare("Closed itemsets, ms", ("pyfim", "encoded", "ratio", "lists", "ratio"), measure)


def many_rules():
    def measure(case, lists, matrix, count):
        if int(case["rules_conf80"]) > 1_000_000:
            ours = ms(rules, lists, min_count=count, min_confidence=0.8, threads=1)
            theirs = ms(fim.fpgrowth, lists, "r", supp=-count, conf=80, mode="o")
            return theirs, ours, theirs / ours

    compare("Rules from lists, ms", ("pyfim", "driftmill", "ratio"), measure)


def threads():
    """This needs two idle cores. Where the second is busy, the cores in use fall well below 2."""

    def times_ms(matrix, count, threads):
        wall, cpu = time.perf_counter(), time.process_time()
        itemsets(matrix, min_count=count, threads=threads)
        return 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu)

    def measure(case, lists, matrix, count):
        if int(case["itemsets"]) > 1_000_000:
            runs = [[times_ms(matrix, count, n) for n in (1, 2)] for _ in range(15)]
            (one, _), (two, two_cpu) = map(min, zip(*runs, strict=True))
            return one, two, one / two, two_cpu / two

    compare("Wall ms", ("one thread", "two threads", "ratio", "cores in use"), measure)


def paper():
    def rows():
        lists, _ = load("chess")
        for count in (800, 1000, 1200):
            ours = ms(itemsets, lists, min_count=count, min_confidence=0.1, max_length=5, method="cepnr", threads=1)
            plain = 1000 * cpu_seconds(functools.partial(reference.signed, lists, count, 0.1, 5), 1)
            yield f"chess {count}", plain, ours, plain / ours

    print_table(("Signed itemsets, ms", "Eclat on sets", "cepnr", "ratio"), rows())


def window(size=50_000, slide=500, support=0.001):
    """A slide is timed from its new lists to the messages about the rules that changed."""

    def rows():
        lists, _ = load("retail")
        ends = range(size + slide, len(lists), slide)
        for confidence in (0.8, 0.5):

            def slide_through(confidence=confidence):
                query, board = RuleQuery(min_support=support, min_confidence=confidence), Board("lift", {})
                windows = BasketWindows(Spans(size, slide), query, Workers(), {})
                board.post(*windows.add(from_lists(lists[:size])))
                start = time.process_time()
                for end in ends:
                    board.post(*windows.add(from_lists(lists[end - slide : end])))
                return 1000 * (time.process_time() - start) / len(ends)

            ours, samples = min(slide_through() for _ in range(3)), [lists[end - size : end] for end in ends[::19]]
            sets = statistics.mean(pyfim(sample, round(support * size), "s") for sample in samples)
            options = {"supp": 100 * support, "conf": 100 * confidence, "mode": "o"}
            again = statistics.mean(ms(fim.fpgrowth, sample, "r", **options) for sample in samples)
            yield confidence, ours, again, again / ours, sets, sets / ours

    print_table(("Confidence", "a slide, ms", "pyfim rules", "ratio", "pyfim itemsets only", "ratio"), rows())


def privacy():
    def rows():
        for name, support, runs in (
            ("mushroom", 0.3, 20),
            ("retail", 0.01, 3),
            ("T10I4D100K", 0.005, 3),
            ("groceries", 0.01, 20),
        ):
            lists, _ = load(name)
            true = {frozenset(map(str, items)) for items in reference.as_itemsets(itemsets(lists, support))}
            scores = []
            for _ in range(runs):
                noisy = randomize(lists, {item for basket in lists for item in basket}, np.log(9))
                found = set(reference.as_itemsets(itemsets(noisy, support, threads=1)))
                scores.append(2 * len(found & true) / (len(found) + len(true)))
            yield name, support, runs, statistics.mean(scores), statistics.stdev(scores)

    print_table(("p = 0.9", "support", "runs", "mean F1", "deviation"), rows())


PARTS = {part.__name__: part for part in (frequent, closed, many_rules, threads, paper, window, privacy)}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
