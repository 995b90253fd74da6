"""Join rows into entities, without chaining strangers together.

One good pair only proposes that two clusters merge. They do if their rows, on average, match as well.
"""

from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, kernel, step
from ..arrays import Index, with_room
from ..scoring.odds import CERTAIN, SURE_BITS, Judge, odds_of_rows

_SAMPLE = 16  # Rows of each cluster. Every pair between two clusters may propose them, so a small sample lets luck in.
_SUPPORT = 0.4  # Their mean probability. It is under a half, since sparse rows show little even of a true match.
_MEMO_SLOTS = 1 << 14
REMOVED = -1

# A cluster is named after a row, and its fields are valid in that row's node.
_NODE = np.dtype(
    [
        ("cluster", np.int32),
        ("next", np.int32),  # The rows of a cluster form a ring.
        ("previous", np.int32),
        ("size", np.int32),
        ("sample", np.int32, _SAMPLE),
        ("foes", np.int32),  # How many links in `apart` start from the cluster's rows, at most.
        ("foe", np.int32),  # The row's own first link in `apart`, or 0.
    ]
)
_FOE = np.dtype([("row", np.int32), ("next", np.int32)])


class Clusters(NamedTuple):
    nodes: Array
    sources: Array  # By row: the code of its source, or 0. Empty if there is no such rule.
    marks: Array  # By row and never-match column: the code of its value, or 0.
    cluster_marks: Array
    refusals: Array  # Fingerprints of pairs of samples that failed the check, so that they are not compared again.
    apart: Array  # Linked lists of the rows that a row must stay apart from. The first item is not used.


def no_clusters(never_match_columns: int) -> Clusters:
    marks = np.zeros((0, never_match_columns), np.int32)
    refusals = np.zeros(_MEMO_SLOTS, np.int64)
    return Clusters(np.zeros(0, _NODE), np.zeros(0, np.int32), marks, marks.copy(), refusals, np.zeros(1, _FOE))


def with_apart(clusters: Clusters, pairs: Array) -> Clusters:
    """Forbid every later merge that would bring the two rows of any of these pairs together."""
    nodes, first = clusters.nodes, len(clusters.apart)
    apart = np.concatenate([clusters.apart, np.zeros(2 * len(pairs), _FOE)])
    for link, (row, foe) in enumerate(np.vstack([pairs, pairs[:, ::-1]]).tolist(), first):
        apart[link], nodes["foe"][row] = (foe, nodes["foe"][row]), link
        if nodes["cluster"][row] != REMOVED:
            nodes["foes"][nodes["cluster"][row]] += 1
    return clusters._replace(apart=apart)


def with_rows(clusters: Clusters, first: int, marks: Array, sources: Array | None) -> Clusters:
    """Add rows from `first` on, each a cluster of its own."""
    last = first + len(marks)
    clusters = clusters._replace(
        nodes=with_room(clusters.nodes, last),
        sources=with_room(clusters.sources, 0 if sources is None else last),
        marks=with_room(clusters.marks, last),
        cluster_marks=with_room(clusters.cluster_marks, last),
    )
    nodes = clusters.nodes[first:last]
    nodes["cluster"] = nodes["next"] = nodes["previous"] = nodes["sample"][:, 0] = np.arange(first, last)
    nodes["size"] = 1
    clusters.marks[first:last] = clusters.cluster_marks[first:last] = marks
    if sources is not None:
        clusters.sources[first:last] = sources
    return clusters


@step
def _rank(row: int) -> int:
    """A fixed shuffle of the rows. A cluster's sample is its rows of least rank, so it is uniform."""
    return ((row + 1) * 2654435761) & 0xFFFFFFFF


@kernel
def merge(clusters: Clusters, a: Index, b: Index) -> Index:
    """Merge two clusters, and return the name of the result."""
    nodes = clusters.nodes
    if nodes[a].size < nodes[b].size:
        a, b = b, a
    kept, gone = nodes[a], nodes[b]
    row = gone.sample[0]
    for _ in range(gone.size):
        nodes[row].cluster, row = a, nodes[row].next
    x, y = kept.sample[0], gone.sample[0]
    nodes[x].next, nodes[y].next = nodes[y].next, nodes[x].next
    nodes[nodes[x].next].previous, nodes[nodes[y].next].previous = x, y
    for at in range(min(gone.size, _SAMPLE)):
        slot = kept.size + at
        if slot >= _SAMPLE:
            slot = 0
            for other in range(_SAMPLE):
                slot = other if _rank(kept.sample[other]) > _rank(kept.sample[slot]) else slot
            if _rank(kept.sample[slot]) < _rank(gone.sample[at]):
                continue
        kept.sample[slot] = gone.sample[at]
    kept.size += gone.size
    kept.foes += gone.foes
    for column in range(clusters.marks.shape[1]):
        clusters.cluster_marks[a, column] = max(clusters.cluster_marks[a, column], clusters.cluster_marks[b, column])
    return a


@kernel
def remove(clusters: Clusters, row: int) -> None:
    """Take a row out. The rest of its cluster stays together, and keeps its never-match values."""
    nodes, node = clusters.nodes, clusters.nodes[row]
    cluster = nodes[node.cluster]
    nodes[node.previous].next, nodes[node.next].previous = node.next, node.previous
    node.cluster = REMOVED
    cluster.size -= 1
    for slot in range(min(cluster.size + 1, _SAMPLE)):
        if cluster.sample[slot] == row:
            other = cluster.sample[cluster.size] if cluster.size < _SAMPLE else node.next
            while cluster.size >= _SAMPLE and _is_sampled(cluster.sample, other):
                other = nodes[other].next
            cluster.sample[slot] = other


@step
def _is_sampled(sample: Array, row: int) -> bool:
    found = False
    for member in sample:
        found |= member == row
    return found


@step
def _are_foes(clusters: Clusters, a: Index, b: Index) -> bool:
    nodes = clusters.nodes
    if nodes[a].size > nodes[b].size:
        a, b = b, a
    row = nodes[a].sample[0]
    for _ in range(nodes[a].size):
        link = nodes[row].foe
        while link:
            if nodes[clusters.apart[link].row].cluster == b:
                return True
            link = clusters.apart[link].next
        row = nodes[row].next
    return False


@step
def _breaks_rule(clusters: Clusters, a: Index, b: Index) -> bool:
    if clusters.nodes[a].foes and clusters.nodes[b].foes and _are_foes(clusters, a, b):
        return True
    for column in range(clusters.marks.shape[1]):
        x, y = clusters.cluster_marks[a, column], clusters.cluster_marks[b, column]
        if x and y and x != y:
            return True
    if len(clusters.sources):
        nodes = clusters.nodes
        x, y = nodes[a].sample[0], nodes[b].sample[0]
        for _ in range(nodes[a].size):
            for _ in range(nodes[b].size):
                if clusters.sources[x] and clusters.sources[x] == clusters.sources[y]:
                    return True
                y = nodes[y].next
            x = nodes[x].next
    return False


@step
def _is_supported(clusters: Clusters, judge: Judge, first: Index, second: Index, score: float) -> bool:
    nodes = clusters.nodes
    a, b = nodes[nodes[first].cluster], nodes[nodes[second].cluster]
    xs, ys = a.sample[: min(a.size, _SAMPLE)], b.sample[: min(b.size, _SAMPLE)]
    fingerprint = 0
    for x in xs:
        for y in ys:
            fingerprint += _rank(x) * _rank(y)
    slot = (fingerprint >> 20) % _MEMO_SLOTS
    if clusters.refusals[slot] == fingerprint:
        return False
    # What the score holds beyond the rows' own evidence, such as the threshold or a steward's answers, holds for all.
    shift = score - min(odds_of_rows(judge, first, second), SURE_BITS) if score < SURE_BITS else judge.model.shift
    needed = _SUPPORT * len(xs) * len(ys)
    for x in xs:
        for y in ys:
            proposed = x == first and y == second
            needed -= 1 / (1 + np.exp2(-score if proposed else -odds_of_rows(judge, np.int64(x), np.int64(y)) - shift))
            if needed < 0:
                return True
    clusters.refusals[slot] = fingerprint
    return False


@kernel
def may_merge(clusters: Clusters, judge: Judge, first: Index, second: Index, score: float) -> bool:
    """Whether two rows with this score join their clusters. A CERTAIN pair answers only to the rules."""
    a, b = np.int64(clusters.nodes[first].cluster), np.int64(clusters.nodes[second].cluster)
    if a == b or min(a, b) == REMOVED or _breaks_rule(clusters, a, b):
        return False
    lone_rows = clusters.nodes[a].size == clusters.nodes[b].size == 1
    return bool(lone_rows or score >= CERTAIN or _is_supported(clusters, judge, first, second, score))


@kernel
def _join(clusters: Clusters, judge: Judge, pairs: Array, scores: Array) -> None:
    for at in range(len(pairs)):
        first, second = np.int64(pairs[at, 0]), np.int64(pairs[at, 1])
        if may_merge(clusters, judge, first, second, np.float64(scores[at])):
            merge(clusters, np.int64(clusters.nodes[first].cluster), np.int64(clusters.nodes[second].cluster))


def best_first(pairs: Array, scores: Array) -> tuple[Array, Array]:
    """The pairs that are likelier matches than not, and their scores."""
    kept = np.flatnonzero(scores > 0)
    kept = kept[np.argsort(-np.rint(4 * np.minimum(scores[kept], CERTAIN)).astype(np.int16), kind="stable")]
    return pairs[kept], scores[kept]


def join(clusters: Clusters, judge: Judge, pairs: Array, scores: Array) -> None:
    _join(clusters, judge, *best_first(pairs, scores))
