"""Looking records up, splitting entities, and junk fields, in the live index."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftmill.batch.dedup.live.index import LiveIndex
from driftmill.batch.dedup.options import Options
from driftmill.core.errors import DriftmillError
from tests.batch.dedup.streams import f1_after_merges
from tests.batch.dedup.test_live import ANN, IVAN, KEYS, PEOPLE, cells, save

ROWS = PEOPLE.drop("entity").to_dicts()


def test_a_look_up_finds_what_adding_would_and_leaves_no_trace():
    options = Options(must_match=[["email"]], never_match=["born"])
    index, control = LiveIndex(options), LiveIndex(options)
    for each in (index, control):
        each.take(KEYS[:1000], cells(PEOPLE[:1000]), now_s=0)
        each.changes()
    words = index._resolver.matcher.records.vocabulary_size
    found = index.match_many(cells(PEOPLE[1000:]), 500)
    assert found[:20] == list(map(index.match, ROWS[1000:1020]))
    assert index.changes() == {} and index._resolver.matcher.records.vocabulary_size == words

    known = {index.entity_of(key) for key in KEYS[:1000]}
    added = index.take(KEYS[1000:], cells(PEOPLE[1000:]), now_s=0)
    assert added == control.take(KEYS[1000:], cells(PEOPLE[1000:]), now_s=0)
    best = [matches[0].entity_id if matches and matches[0].probability > 0.5 else None for matches in found]
    assert sum(a == (b if b in known else None) for a, b in zip(best, added.entity_ids, strict=True)) > 475


def test_a_look_up_obeys_the_rules():
    index = LiveIndex(Options(must_match=[["card"]], never_match=["tax"], one_per="list"))
    assert index.match(ANN) == []
    index.add("a", ANN | {"card": 7, "tax": 1, "list": "x"})
    assert index.match(IVAN | {"card": 7}) == [(1, 1.0)]
    assert index.match(ANN | {"card": 7, "tax": 2}) == index.match(ANN | {"card": 7, "list": "x"}) == []
    index.delete("a")
    assert index.match(ANN | {"card": 7}) == []


STEP = st.tuples(
    st.sampled_from(["add", "add", "split", "split", "delete", "restore"]),
    st.sets(st.sampled_from("abcdef"), min_size=1, max_size=3),
)


@settings(max_examples=40)
@given(st.lists(STEP, max_size=20), st.booleans())
def test_split_records_never_merge_back_and_no_id_is_revived(steps, ruled):
    options = Options(must_match=[["email"]] * ruled)
    index, saved, apart, highest = LiveIndex(options), {}, set(), 1
    for turn, (action, keys) in enumerate([("add", set("abcdef")), *steps]):
        keys, before = sorted(keys), {key: index.entity_of(key) for key in "abcdef"}
        if action == "restore":
            index = LiveIndex(options, saved=save(index, saved))
            assert before == {key: index.entity_of(key) for key in "abcdef"}
        elif action == "split" and (None in map(before.get, keys) or len(set(map(before.get, keys))) > 1):
            with pytest.raises(DriftmillError, match="a split must name"):
                index.split(keys)
        elif action == "split":
            rest = [key for key, entity in before.items() if entity == before[keys[0]] and key not in keys]
            assert index.split(keys) == (highest + 1 if rest else before[keys[0]])
            assert all(index.entity_of(key) == before[key] for key in before if key not in keys)
            apart |= {(moved, other) for moved in keys for other in rest}
        else:
            columns = {name: [cell + " " * turn] * len(keys) for name, cell in ANN.items()}
            index.take(keys, columns, [action == "delete"] * len(keys))
            apart = {pair for pair in apart if action == "add" or not set(pair) & set(keys)}
        highest = index._store.head.next_id - 1
        assert all(index.entity_of(a) != index.entity_of(b) for a, b in apart)


def test_a_deleted_key_leaves_the_saved_splits():
    index = LiveIndex()
    for key in ("first-key", "other-key"):
        index.add(key, ANN)
    index.split(["other-key"])
    saved = save(index, {})
    index.delete("other-key")
    assert b"other-key" not in b"".join(save(index, saved).values())


JUNK = {
    "one wide record": [{f"junk{at}": "x" for at in range(246)}],
    "one huge record": [{f"junk{at}": "x" for at in range(9997)}],
    "a map keyed by user": [{f"user.{at}": "x"} for at in range(600)],
}


@pytest.mark.parametrize("start", [0, 200])
@pytest.mark.parametrize("junk", JUNK)
def test_junk_fields_are_forgotten_and_block_no_real_one(junk, start):
    def run(extras):
        index, ids, merges = LiveIndex(), [], []
        for row, (key, record) in enumerate(zip(KEYS, ROWS, strict=True)):
            late = {} if row > 700 else {"email": None}
            found = index.add(key, record | late | (extras[row - start] if 0 <= row - start < len(extras) else {}))
            ids, merges = ids + found.entity_ids, merges + found.merges
        saved = b"".join(save(index, {}).values())
        return sorted(index.matched_on()), f1_after_merges(ids, merges, PEOPLE["entity"]), len(saved), saved

    columns, f1, size, saved = run(JUNK[junk])
    control = run([])
    assert columns == control[0] and "email" in columns and b"junk" not in saved
    assert f1 > control[1] - 0.01 and size < 1.1 * control[2]


def test_fields_are_earned_alike_however_records_are_cut_into_batches():
    draw = random.Random(0)
    rows = [row | {f"tag{draw.randrange(300)}": "x"} for row in ROWS[:400]]
    names = list(dict.fromkeys(name for row in rows for name in row))
    whole, single = LiveIndex(), LiveIndex()
    whole.take(KEYS[:400], {name: [row.get(name) or "" for row in rows] for name in names}, now_s=0)
    for key, row in zip(KEYS, rows, strict=False):
        single.take([key], {name: [cell or ""] for name, cell in row.items()}, now_s=0)
    assert whole.changes() == single.changes()


def test_the_latest_merges_show_keys_and_the_weakest_link():
    index = LiveIndex(Options(must_match=[["card"]]))
    for key, record in (("a", ANN | {"card": 1}), ("b", IVAN | {"card": 1}), ("c", ROWS[0]), ("d", ROWS[0])):
        index.add(key, record)
    by_model, by_rule = index.figures()["merges"]
    assert by_rule["record_ids"] == ["a", "b"] and by_rule["weakest_link"]["rule"] == "must match card"
    assert by_model["weakest_link"]["record_ids"] == ["c", "d"] and by_model["weakest_link"]["probability"] > 0.5


def test_records_with_no_fields_come_first():
    index = LiveIndex()
    assert [index.add(key, {}).entity_ids for key in "abc"] == [[1], [2], [3]]
    assert LiveIndex(saved=save(index, {})).add("d", ANN).entity_ids == [4]
