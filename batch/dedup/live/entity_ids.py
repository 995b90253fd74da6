"""Entity ids for the clusters of the live index. Ids count up, are never reused, and the lower one survives a merge."""

from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array, kernel, step
from ..arrays import Index
from ..clustering.clusters import Clusters, may_merge, merge, remove
from ..scoring.odds import Judge
from .record_log import NO_ROW

# In order: `removed` leaves the index, and `row` enters it or, if it is there already, is looked up.
CHANGE = np.dtype([("row", np.int64), ("removed", np.int64), ("entity_id", np.int64)])
MERGE = np.dtype([("merged_id", np.int64), ("entity_id", np.int64)])
COUNTS = np.dtype([("rows", np.int64), ("next_id", np.int64), ("merges", np.int64)])


class Ledger(NamedTuple):
    clusters: Clusters
    ids: Array  # By cluster; 0 while its only row is being resolved.
    renamed: Array  # By row: its id has changed since it was saved.
    merges: Array
    counts: Array  # One item.


@step
def _merge(ledger: Ledger, first: Index, second: Index) -> None:
    nodes = ledger.clusters.nodes
    a, b = np.int64(nodes[first].cluster), np.int64(nodes[second].cluster)
    lower, higher = min(ledger.ids[a], ledger.ids[b]), max(ledger.ids[a], ledger.ids[b])
    if lower:
        event = ledger.merges[ledger.counts[0].merges]
        event.merged_id, event.entity_id = higher, lower
        ledger.counts[0].merges += 1
        row, size = (first, nodes[a].size) if ledger.ids[a] == higher else (second, nodes[b].size)
        for _ in range(size):
            ledger.renamed[row], row = True, nodes[row].next
    ledger.ids[merge(ledger.clusters, a, b)] = lower or higher


@kernel
def join(ledger: Ledger, judge: Judge, pairs: Array, scores: Array) -> None:
    """Try the pairs in order, and log each merge of two entities that both had an id."""
    for at in range(len(pairs)):
        first, second = np.int64(pairs[at, 0]), np.int64(pairs[at, 1])
        if may_merge(ledger.clusters, judge, first, second, np.float64(scores[at])):
            _merge(ledger, first, second)


@kernel
def apply(ledger: Ledger, judge: Judge, changes: Array, pairs: Array, scores: Array) -> None:
    """Make the changes one by one, and fill in their ids. The pairs are by new row, and best first."""
    nodes, counts, start = ledger.clusters.nodes, ledger.counts[0], 0
    for at in range(len(changes)):
        row, removed = changes[at].row, changes[at].removed
        if removed != NO_ROW:
            cluster, neighbour = nodes[removed].cluster, np.int64(nodes[removed].next)
            changes[at].entity_id = ledger.ids[cluster]
            remove(ledger.clusters, removed)
            if row != NO_ROW and neighbour == removed:  # A changed record stays with its entity.
                ledger.ids[row] = ledger.ids[cluster]
            elif row != NO_ROW:
                _merge(ledger, row, neighbour)
        if row == counts.rows:
            end = start
            while end < len(pairs) and pairs[end, 0] == row:
                end += 1
            join(ledger, judge, pairs[start:end], scores[start:end])
            start, counts.rows = end, row + 1
            if not ledger.ids[nodes[row].cluster]:
                ledger.ids[nodes[row].cluster], counts.next_id = counts.next_id, counts.next_id + 1
        if row != NO_ROW:
            changes[at].entity_id = ledger.ids[nodes[row].cluster]


@kernel
def unite(clusters: Clusters, pairs: Array) -> None:
    """Merge the clusters of pairs that hold no cycle, with no questions asked."""
    for pair in pairs:
        merge(clusters, np.int64(clusters.nodes[pair[0]].cluster), np.int64(clusters.nodes[pair[1]].cluster))
