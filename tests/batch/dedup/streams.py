"""What a consumer of the live index does."""

import polars as pl

from driftmill.batch.dedup.resolution import pairwise_scores


def current(entity_id, merged_into):
    while entity_id in merged_into:
        entity_id = merged_into[entity_id]
    return entity_id


def f1_after_merges(entity_ids, merges, truth):
    merged_into = dict(merges)
    return pairwise_scores(pl.Series([current(at, merged_into) for at in entity_ids]), truth)["f1"]


def final_ids(assignments, merges):
    """Each key's entity, from the job's two topics. Fails if an id that was sent changed, other than by a merge."""
    merged_into, by_key = {}, {}
    for merge in merges:
        assert merge["entity_id"] < merge["merged_id"]
        assert merged_into.setdefault(merge["merged_id"], merge["entity_id"]) == merge["entity_id"]
    for assignment in assignments:
        entity_id = current(assignment["entity_id"], merged_into)
        assert by_key.setdefault(assignment["key"], entity_id) == entity_id
    return by_key
