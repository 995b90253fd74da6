"""The live index, without servers."""

import random
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import records
from driftmill.batch.dedup.api import resolve
from driftmill.batch.dedup.live import index as live
from driftmill.batch.dedup.live.index import LiveIndex
from driftmill.batch.dedup.options import Options
from driftmill.batch.dedup.scoring.remote import ScoringWorkers, score_task
from driftmill.core.errors import DriftmillError
from driftmill.core.packing import pack, unpack
from tests.batch.dedup.streams import current, f1_after_merges

PEOPLE = records.people(1500, household=3)
KEYS = [f"k{row}" for row in range(PEOPLE.height)]
ANN = {"name": "Ann Okafor", "email": "ann.okafor@example.com", "born": "1984-03-27"}
IVAN = {"name": "Ivan Petrov", "email": "petrov@example.org", "born": "1969-11-02"}
SAMPLE = Path(__file__).with_name("index.sample")


def cells(table):
    return table.drop("entity").fill_null("").to_dict(as_series=False)


def save(index, saved):
    for part, data in index.changes().items():
        saved.pop(part, None) if data is None else saved.update({part: data})
    return saved


def streamed(table, **options):
    return LiveIndex(**options).take(list(map(str, range(table.height))), cells(table))


@pytest.mark.parametrize("name", ["febrl3", "cora", "fodors_zagats", "chicago_childcare"])
def test_a_cold_start_ends_near_the_file_run(data, name):
    table = pl.read_csv(data / "records" / f"{name}.csv.gz", infer_schema=False).drop("id")
    on_file = resolve(table, ignore="entity").scores(table["entity"])["f1"]
    assert f1_after_merges(*streamed(table), table["entity"]) >= on_file - 0.02


def test_duplicates_that_come_only_after_a_clean_list_are_found(monkeypatch):
    monkeypatch.setattr(live, "_SMALL_INDEX", 500)
    table = records.companies(4000).sort(~pl.col("entity").is_first_distinct(), maintain_order=True)
    assert f1_after_merges(*streamed(table), table["entity"]) > 0.97


def test_a_large_index_still_tells_what_its_columns_mean(monkeypatch):
    monkeypatch.setattr(live, "_SMALL_INDEX", 1000)
    table = records.applicants(5000)
    assert f1_after_merges(*streamed(table), table["entity"]) > 0.9


def test_a_loaded_list_of_unique_codes_is_matched_on_them(monkeypatch):
    monkeypatch.setattr(live, "_SMALL_INDEX", 500)
    table = PEOPLE.select("last_name", "entity", code=pl.format("TX-{}-{}", "entity", pl.col("entity").str.reverse()))
    table = table.with_columns(event=pl.format("ev{}", pl.int_range(pl.len()) * 7919))
    clean, rest = (
        table.filter(pl.col("entity").is_first_distinct()),
        table.filter(~pl.col("entity").is_first_distinct()),
    )
    index, ids = LiveIndex(), pl.int_range(1, clean.height + 1, eager=True)
    index.load(clean["entity"], clean.drop("entity"), ids)
    found, merges = index.take(KEYS[: rest.height], cells(rest))
    assert f1_after_merges([*ids, *found], merges, pl.concat([clean, rest])["entity"]) > 0.9


def test_results_do_not_depend_on_batch_cuts_or_on_workers(monkeypatch):
    monkeypatch.setattr(live, "_SMALL_INDEX", 300)
    draw = random.Random(0)
    keys = [draw.choice(KEYS[: row + 1]) if draw.random() < 0.1 else KEYS[row] for row in range(len(KEYS))]
    deletions = [draw.random() < 0.05 for _ in keys]
    options = Options(must_match=[["email"]])
    whole = LiveIndex(options, max_records=900).take(keys, cells(PEOPLE), deletions, 0)

    index, ids, merges, first, tasks = LiveIndex(options, max_records=900), [], [], 0, []

    def scatter(payloads):
        tasks.extend(payloads)
        return [unpack(pack(score_task(unpack(pack(payload))))) for payload in payloads]

    index.workers = ScoringWorkers(3, scatter)
    while first < len(keys):
        cut = slice(first, first := first + draw.choice((1, 2, 7, 150)))
        results = index.take(keys[cut], cells(PEOPLE[cut]), deletions[cut], 0)
        ids += results.entity_ids
        merges += results.merges
    assert (ids, merges) == whole
    assert tasks and merges and len(index) == 900


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from(["add", "add", "add", "delete", "restore"]), st.integers(0, 11), st.integers(0, 19)),
        max_size=40,
    )
)
def test_ids_change_only_by_merges_and_are_never_reused(steps):
    rows = PEOPLE.sort("entity").drop("entity").head(20).to_dicts()
    index, saved, sent, merged_into, highest = LiveIndex(), {}, {}, {}, 0
    for action, key, row in steps:
        key = str(key)
        if action == "restore":
            index = LiveIndex(saved=save(index, saved))
        elif action == "delete":
            assert index.delete(key) == current(sent.pop(key, None), merged_into)
        else:
            alive = {current(at, merged_into) for at in sent.values()}
            (entity_id,), merges = index.add(key, rows[row])
            assert entity_id in alive or entity_id == highest + 1
            assert all(merge.entity_id < merge.merged_id and merge.merged_id not in merged_into for merge in merges)
            merged_into |= dict(merges)
            highest = max(highest, entity_id)
            assert current(sent.setdefault(key, entity_id), merged_into) == current(entity_id, merged_into)
        assert {k: index.entity_of(k) for k in sent} == {k: current(at, merged_into) for k, at in sent.items()}
        assert len(index) == len(sent)


def test_a_record_sent_twice_is_not_its_own_duplicate():
    index = LiveIndex()
    assert [index.add("a", record).entity_ids for record in (ANN, ANN, ANN | {"born": None})] == [[1]] * 3
    assert index.figures()["entity_sizes"] == [{"size": 1, "entities": 1}]


def test_a_record_that_links_two_entities_merges_them_into_the_older():
    index = LiveIndex(Options(must_match=[["tax"], ["card"]]))
    assert index.add("a", ANN | {"tax": "1"}).entity_ids == [1]
    assert index.add("b", IVAN | {"card": "9"}).entity_ids == [2]
    assert index.add("c", {"tax": 1, "card": 9.0}) == ([1], [(2, 1)])
    assert LiveIndex(saved=index.changes()).entity_of("b") == 1


def test_rules_keep_records_apart():
    index = LiveIndex(Options(never_match=["tax"], one_per="list"))
    extras = [{"tax": 1, "list": "x"}, {"tax": 2}, {"tax": 1, "list": "x"}]
    assert [index.add(str(at), ANN | extra).entity_ids[0] for at, extra in enumerate(extras)] == [1, 2, 3]


def test_a_checkpoint_costs_what_changed_and_a_restored_index_goes_on():
    index = LiveIndex()
    first = index.take(KEYS[:1000], cells(PEOPLE[:1000]))
    saved = save(index, {})
    assert index.changes() == {}
    index.add("new", ANN)
    assert len(index.changes()) == 2 < len(saved) / 5

    restored = LiveIndex(saved=saved)
    assert [restored.entity_of(key) for key in KEYS[:1000]] == [index.entity_of(key) for key in KEYS[:1000]]
    rest = restored.take(KEYS[1000:], cells(PEOPLE[1000:]))
    assert f1_after_merges(first.entity_ids + rest.entity_ids, first.merges + rest.merges, PEOPLE["entity"]) > 0.97


def test_a_deleted_record_leaves_the_saved_state_and_is_not_matched():
    index = LiveIndex(Options(ignore=["notes"]))
    index.take(KEYS[:200], cells(PEOPLE[:200]))
    (entity_id,), _ = index.add("secret-key", ANN | {"notes": "confidential"})
    saved = save(index, {})
    assert b"Okafor" in b"".join(saved.values()) and b"confidential" not in b"".join(saved.values())
    assert index.delete("secret-key") == entity_id
    everything = b"".join(save(index, saved).values())
    assert b"Okafor" not in everything and b"secret-key" not in everything
    for survivor in (index, LiveIndex(saved=saved)):
        assert survivor.add("again", ANN).entity_ids == [entity_id + 1]


def test_retention_forgets_the_records_unseen_longest():
    index = LiveIndex(max_age_s=100)
    for key, record, now_s in (("a", ANN, 0), ("b", IVAN, 10), ("a", ANN, 20)):
        index.take([key], {name: [cell] for name, cell in record.items()}, now_s=now_s)
    index = LiveIndex(max_age_s=100, saved=(saved := save(index, {})))
    index.expire(115)
    assert (index.entity_of("a"), index.entity_of("b")) == (1, None)
    index.expire(121)
    assert list(save(index, saved)) == ["head"]
    assert index.add("b", IVAN).entity_ids == [3]


def test_retention_bounds_memory(monkeypatch):
    monkeypatch.setattr(live, "_MATURE_ARRIVALS", 400)
    index = LiveIndex(max_records=100)
    index.take(KEYS, cells(PEOPLE))
    assert index._resolver.matcher.records.count < 300 and len(save(index, {})) <= 4


def test_a_column_that_appears_late_is_used():
    index = LiveIndex()
    index.take(KEYS[:300], {"note": KEYS[:300]})
    results = index.take(KEYS[300:], cells(PEOPLE[300:]))
    assert f1_after_merges(*results, PEOPLE["entity"][300:]) > 0.9


@pytest.mark.parametrize(
    ("keys", "ids", "message"),
    [(["a", "a"], [1, 2], "row 1 .* repeats"), (["a", None], [1, 2], "has no id"), (["a", "b"], ["1", "x"], "whole")],
)
def test_bad_resolved_records_are_refused(keys, ids, message):
    with pytest.raises(DriftmillError, match=message):
        LiveIndex().load(pl.Series("id", keys), pl.DataFrame([ANN, IVAN]), pl.Series("entity_id", ids))


def test_the_stored_sample_opens():
    index = LiveIndex(saved=unpack(SAMPLE.read_bytes()))
    assert [index.entity_of(key) for key in "abcd"] == [1, 2, 1, None]
    assert index.add("e", IVAN).entity_ids == [2]
    assert index.add("f", {"name": "Mei Lin"}).entity_ids == [4]


@given(st.data())
def test_a_corrupt_checkpoint_is_an_error_that_says_so(data):
    saved = unpack(SAMPLE.read_bytes())
    part = data.draw(st.sampled_from(sorted(saved)))
    content = unpack(saved[part])
    wrong = data.draw(st.sampled_from([None, "x", [[]], [b"\xc1"] * 3, [0], -1]))
    field = data.draw(st.sampled_from(sorted(content)))
    saved[part] = data.draw(st.sampled_from([saved[part][:-3], b"", pack(content | {field: wrong})]))
    with pytest.raises(DriftmillError, match="saved dedupe index"):
        LiveIndex(saved=saved)
