"""What the live index can tell without changing: the entities that a record would join, and its latest merges."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np

from ....core.jit.kernels import Array
from ..clustering.clusters import REMOVED
from ..matcher import Matcher
from ..steward.showing import evidence_of, shown_entity, telling_first
from ..steward.ties import ScoredPairs, chances, spanning
from .entity_ids import Ledger
from .record_log import RecordLog

_LEAST_PROBABILITY, _MOST_MATCHES = 0.01, 10
_SEARCHED_ROWS, _SHOWN_ENTITIES, _SHOWN_RECORDS = 1000, 20, 12


class Match(NamedTuple):
    entity_id: int
    probability: float


def members(ledger: Ledger, row: int) -> Iterator[int]:
    """The rows of this row's entity, starting with itself."""
    nodes = ledger.clusters.nodes
    for _ in range(nodes["size"][nodes["cluster"][row]]):
        yield row
        row = int(nodes["next"][row])


def matches_of(ledger: Ledger, matcher: Matcher, first: int, scored: ScoredPairs) -> list[list[Match]]:
    """For each row from `first` on: those entities of its candidates that the rules allow, best first."""
    marks, sources, _ = matcher.rules.of_rows(first, matcher.records.count)
    clusters, found = ledger.clusters, [dict[int, float]() for _ in marks]
    pairs, bits = scored.where(np.argsort(-scored.bits, kind="stable"))
    for (row, other), chance in zip(pairs.tolist(), chances(bits).tolist(), strict=True):
        if chance < _LEAST_PROBABILITY:
            break
        at, cluster = row - first, clusters.nodes["cluster"][other]
        if (
            marks.shape[1]
            and ((held := clusters.cluster_marks[cluster]) * (marks[at] != 0) * (held != marks[at])).any()
        ):
            continue
        if sources is None or not sources[at] or sources[at] not in clusters.sources[list(members(ledger, other))]:
            found[at].setdefault(int(ledger.ids[cluster]), round(chance, 4))
    return [list(map(Match._make, islice(entities.items(), _MOST_MATCHES))) for entities in found]


def _weakest_link(matcher: Matcher, rows: Sequence[int]) -> tuple[Array, Mapping[str, Any]]:
    """Two of these rows, by their places, and the rule or the probability that joins them."""
    places = np.array(list(combinations(range(len(rows)), 2)))
    pairs = np.array(rows, np.int32)[places]
    keys = np.vstack([matcher.rules.of_rows(row, row + 1).keys for row in rows])[places]
    ruled = (keys[:, 0] == keys[:, 1]) & (keys[:, 0] != 0)
    bits = np.where(ruled.any(axis=1), np.inf, matcher.score(pairs))
    links, _ = spanning(ScoredPairs(places, bits), len(rows))
    if np.isfinite(links.bits[-1]):
        return links.pairs[-1], {"probability": float(chances(links.bits[-1]))}
    rule = matcher.options.must_match[ruled[(places == links.pairs[-1]).all(axis=1)][0].argmax()]
    return links.pairs[-1], {"rule": "must match " + "+".join(rule)}


def latest_merges(
    ledger: Ledger, matcher: Matcher, log: RecordLog, ids_of: Callable[[list[int]], list[int]]
) -> dict[str, Any]:
    """The entities of the latest records that were found to be duplicates. The weakest link is among those shown."""
    nodes, count = ledger.clusters.nodes, matcher.records.count
    latest = np.arange(count - 1, max(count - _SEARCHED_ROWS, 0) - 1, -1)
    latest = latest[(nodes["cluster"][latest] != REMOVED) & (nodes["size"][nodes["cluster"][latest]] > 1)]
    firsts = np.sort(np.unique(nodes["cluster"][latest], return_index=True)[1])[:_SHOWN_ENTITIES]
    shown = [sorted(islice(members(ledger, row), _SHOWN_RECORDS)) for row in latest[firsts].tolist()]
    links = [_weakest_link(matcher, rows) for rows in shown]
    pairs = np.array([np.array(rows)[places] for rows, (places, _) in zip(shown, links, strict=True)]).reshape(-1, 2)
    merges = []
    for rows, pair, (_, link), fields in zip(shown, pairs.tolist(), links, evidence_of(matcher, pairs), strict=True):
        about = {"record_ids": [log.keys[row] for row in pair], "evidence": fields, **link}
        size = int(nodes["size"][nodes["cluster"][rows[0]]])
        merges.append(shown_entity(ids_of(rows[:1])[0], size, {log.keys[row]: log.record(row) for row in rows}, about))
    filled = dict.fromkeys(name for merge in merges for record in merge["records"] for name in record)
    return {"merges": merges, "merge_columns": telling_first(matcher, pairs, list(filled))}
