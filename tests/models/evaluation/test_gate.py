import numpy as np
import polars as pl

from driftmill.models.evaluation.gate import Gate
from tests.models.streams import learned


def stream(rows, seed, share=0.5, noise=0.0):
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    return pl.DataFrame({"x": x}), pl.Series((x < share) ^ (rng.random(rows) < noise))


def model_of(table, labels):
    return learned(table, labels).snapshot()


def verdict_on(candidate, serving, *batches, **settings):
    gate = Gate(**settings)
    gate.offer(candidate, 10_000)
    for batch in batches:
        gate.observe(*batch)
    reviewed = gate.review(serving, 12.5)
    return reviewed and reviewed[1]


def test_a_better_model_passes_even_if_the_commonest_class_beats_it():
    table, labels = stream(2000, 0)
    verdict = verdict_on(model_of(table, labels), model_of(table, ~labels), stream(500, 1, 0.15))
    assert verdict.passed and verdict.serving < verdict.accuracy < verdict.majority and verdict.time == 12.5


def test_a_worse_model_is_held_back_with_the_reason():
    table, labels = stream(2000, 0)
    verdict = verdict_on(model_of(table, ~labels), model_of(table, labels), stream(500, 1))
    assert not verdict.passed and "above the served model's" in verdict.reason
    assert "min_accuracy" in verdict_on(model_of(table, labels), None, stream(500, 1, 0.2), min_accuracy=0.9).reason


def test_a_broken_labeller_decides_nothing_even_as_it_is_mended():
    good, broken = model_of(*stream(2000, 0)), model_of(*stream(2000, 0, 0.002))
    assert verdict_on(broken, good, stream(3000, 1, 0)) is None
    assert verdict_on(broken, good, stream(3000, 1, 0), stream(40, 2)) is None
    assert not verdict_on(broken, good, stream(3000, 1, 0), stream(300, 2)).passed


def test_a_trial_is_long_enough_to_hold_the_rare_class():
    table, labels = stream(30_000, 0, 0.003)
    model, gate = model_of(table, labels), Gate()
    for start in range(0, 30_000, 500):
        if start == 20_000:
            gate.offer(model)
        gate.observe(table[start : start + 500], labels[start : start + 500])
        if ripe := gate.ripe(has_rival=True):
            break
    assert sum(batch.labels.sum() for batch in ripe[1].batches) == 10


def test_a_first_model_needs_two_classes_and_any_rows():
    assert verdict_on(model_of(*stream(2000, 0, 0.01)), None, stream(500, 1, 0)).passed
    assert "every label so far is True" in verdict_on(model_of(*stream(300, 0, 1)), None, stream(500, 1, 1)).reason


def test_a_stream_of_offers_leaves_one_to_ripen():
    gate, (table, labels), judged = Gate(), stream(3000, 0), []
    for start in range(0, 3000, 50):
        gate.offer(start, 10_000)
        gate.observe(table[start : start + 50], labels[start : start + 50])
        if ripe := gate.ripe(has_rival=True):
            judged.append(start + 50 - ripe[0])
    assert len(judged) > 4 and set(judged) == {500}
