"""The same rows give the same model, however they are batched, typed, sharded, threaded or interrupted."""

import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftmill.core.errors import DriftmillError
from driftmill.core.packing import pack, unpack
from driftmill.models import SCVFDT, Forest, Learner, LearnerSettings, drifting_stream
from driftmill.models.tree.gain_shards import GainReply, GainShard, OutOfStep, choose_max

from ..streams import in_stages, learned, messy_stream, outcome

ROWS = 4000
SAMPLE = Path(__file__).with_name("samples") / "checkpoint-1.bin"
cuts = st.lists(st.integers(0, ROWS), max_size=25).map(lambda rows: [0, *sorted(rows), ROWS])
variants = st.fixed_dictionaries({"trees": st.sampled_from([1, 3]), "max_window": st.sampled_from([300, 56_000])})


def sent(message):
    return type(message).of(unpack(pack(message)))


def spans(bounds):
    return map(slice, bounds, bounds[1:])


@settings(max_examples=15)
@given(cuts, variants, st.integers(0, 99))
def test_batch_cuts_column_order_and_dtypes_do_not_matter(bounds, options, seed):
    frame, labels = messy_stream(ROWS, seed, classes=12)
    learner, rng = Learner(LearnerSettings(**options)), random.Random(seed)
    for span in spans(bounds):
        columns = [column for column in frame[span] if column.null_count() < len(column)]
        columns = [column.cast(pl.String) if rng.random() < 0.5 else column for column in columns]
        batch = pl.DataFrame(rng.sample(columns, len(columns)))
        learned(batch, labels[span].cast(rng.choice([pl.String, pl.Float64, pl.Int8])), learner)
    assert outcome(learner) == outcome(learned(frame, labels, **options))


@settings(max_examples=15)
@given(cuts, variants, st.integers(0, 99))
def test_a_restored_learner_goes_on_as_the_original(bounds, options, seed):
    frame, labels = messy_stream(ROWS, seed, classes=12)
    learner, stored = Learner(LearnerSettings(**options)), {}
    for number, span in enumerate(spans(bounds)):
        learned(frame[span], labels[span], learner)
        stored = {name: part for name, part in (stored | learner.changes()).items() if part is not None}
        if number % 3 != 1:
            learner = Learner.restore(learner.settings, stored)
    assert outcome(learner) == outcome(learned(frame, labels, **options))


@pytest.mark.parametrize(("count", "trees"), [(1, 1), (2, 3), (4, 1), (9, 1)])
def test_any_number_of_shards_also_when_they_are_lost(count, trees):
    frame, labels = messy_stream(ROWS, 1)
    learner, shards, rng = Learner(LearnerSettings(trees=trees)), [GainShard() for _ in range(count)], random.Random(0)
    rebuilt = []

    def ask(number, request):
        if rng.random() < 0.3:
            shards[number] = GainShard()
        try:
            shards[number].gains(sent(request.slice(number, count)))  # Delivery is at least once.
            return sent(shards[number].gains(sent(request.slice(number, count))))
        except OutOfStep:
            rebuilt.append(number)
            return shards[number].gains(sent(learner.rebuild(number, count)))

    in_stages(learner, frame, labels, lambda request: choose_max([ask(n, request) for n in reversed(range(count))]))
    assert rebuilt
    assert outcome(learner) == outcome(learned(frame, labels, trees=trees))


def test_gains_of_another_block_are_refused():
    frame, labels = messy_stream(100, 0)
    with pytest.raises(OutOfStep):
        in_stages(Learner(), frame, labels, lambda _: GainReply(7, []))


def test_any_number_of_threads():
    stream = drifting_stream(30_000, drift_every=15_000)
    one, four = (outcome(learned(stream.drop("label"), stream["label"], trees=8, threads=n)) for n in (1, 4))
    assert one == four


@pytest.mark.parametrize("make", [SCVFDT, lambda: Forest(3)])
@pytest.mark.parametrize("columns", [["a", "time"], ["a"], ["a", "colour", "id"], ["b", "a", "colour", "late"]])
def test_one_row_at_a_time_equals_a_batch(make, columns):
    frame, labels = messy_stream(2500, 2, classes=12)
    single, batch, predictions = make(), make(), []
    for event, label in zip(frame[columns].to_dicts(), labels, strict=True):
        predictions.append(single.predict_one(event))
        single.learn_one(event, label)
    assert batch.predict_then_learn(frame[columns], labels).to_list() == predictions
    assert single.snapshot().to_bytes() == batch.snapshot().to_bytes()


def test_a_small_memory_cap_holds_as_columns_and_classes_pour_in():
    rng = np.random.default_rng(0)
    values = rng.random((6000, 60))
    labels = pl.Series(
        np.minimum((values[:, 0] * 6).astype(int) + 6 * (values[:, 1] * 4).astype(int), np.arange(6000) // 150)
    )
    values[np.arange(6000)[:, None] < 100 * (np.arange(60) - 2)] = np.nan
    frame = pl.from_numpy(values, orient="row")
    whole, halves = learned(frame, labels, memory_mb=8), learned(frame[:4321], labels[:4321], memory_mb=8)
    halves = learned(frame[4321:], labels[4321:], Learner.restore(halves.settings, halves.parts()))
    window, tree = whole.engine.state.window, whole.engine.trees[0]
    arrays = [
        whole.shard.counts[0].histograms,
        window.values,
        window.bins,
        tree.weights,
        whole.engine.state.scratch.votes,
    ]
    assert 4 * 2**20 < sum(array.nbytes for array in arrays) < 8 * 2**20
    assert outcome(whole) == outcome(halves)


def test_a_checkpoint_costs_what_changed_and_old_rows_are_deleted():
    stream, learner, stored = drifting_stream(60_000), Learner(LearnerSettings(max_window=20_000)), {}
    for batch in stream.iter_slices(1000):
        changes = learned(batch.drop("label"), batch["label"], learner).changes()
        stored = {name: part for name, part in (stored | changes).items() if part is not None}
    assert sum(len(part or b"") for part in changes.values()) < 200_000 < sum(map(len, stored.values())) < 2_000_000


def test_a_wide_window_is_saved_in_small_parts():
    stream, learner, stored = drifting_stream(3000, attributes=600), Learner(LearnerSettings(max_window=1000)), {}
    for span in spans([0, 5, 50, 900, 910, 2500, 3000]):
        changes = learned(stream[span].drop("label"), stream[span]["label"], learner).changes()
        stored = {name: part for name, part in (stored | changes).items() if part is not None}
        assert outcome(Learner.restore(learner.settings, stored))[:3] == outcome(learner)[:3]
    sizes = [len(part) for name, part in stored.items() if name.startswith("window:")]
    assert max(sizes) < 1_100_000 and sum(sizes) < 8 * 600 * learner.window + 1_100_000


def test_a_damaged_or_mismatched_checkpoint_is_refused():
    parts = learned(*messy_stream(1000, 0)).parts()
    for name in parts:
        for damaged in ({**parts, name: parts[name][:-9]}, {other: parts[other] for other in parts if other != name}):
            with pytest.raises(DriftmillError, match="corrupt"):
                Learner.restore(LearnerSettings(), damaged)
    with pytest.raises(DriftmillError, match="trees = 1"):
        Learner.restore(LearnerSettings(trees=2), parts)


def test_a_checkpoint_of_the_first_release_still_opens():
    frame, labels = messy_stream(600, 0)
    learner = Learner.restore(LearnerSettings(), unpack(SAMPLE.read_bytes()))
    assert (learner.rows, learner.classes) == (200, [1, 0])
    assert learned(frame[200:], labels[200:], learner).scores()["accuracy"] > 0.7
