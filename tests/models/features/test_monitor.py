"""The input monitor names what changed, and keeps quiet otherwise."""

import msgspec
import numpy as np
import polars as pl
import pytest

from driftmill.models.features.columns import SourceColumn
from driftmill.models.features.encoder import Encoder
from driftmill.models.features.monitor import InputMonitor, Profile

KINDS = {"amount": "number", "weight": "number", "tip": "number", "note": "number", "shop": "category", "at": "time"}
ENCODER = Encoder(SourceColumn(name, kind) for name, kind in KINDS.items())


def events(rows, seed):
    rng = np.random.default_rng(seed)
    columns = {
        "amount": rng.lognormal(3, 1.5, rows),
        "weight": rng.normal(70, 12, rows),
        "tip": rng.lognormal(0, 1, rows) * (rng.random(rows) < 0.15),
        "note": np.where(rng.random(rows) < 0.3, rng.random(rows), np.nan),
        "shop": rng.zipf(1.5, rows) % 500,
        "at": 1.7e9 + 1e7 * seed + np.arange(rows),
    }
    return pl.DataFrame(columns)


def profile_of(frame, predictions=None):
    profile = Profile.of(ENCODER, ENCODER.read(frame)[0], predictions)
    return msgspec.json.decode(msgspec.json.encode(profile), type=Profile)


def alarms(monitor, profile, frame):
    return [event["column"] for event in monitor.observe(profile, ENCODER, ENCODER.read(frame)[0])]


@pytest.mark.parametrize("trained", [30, 600, 10_000])
def test_a_million_ordinary_events_raise_no_alarm(trained):
    assert alarms(InputMonitor(), profile_of(events(trained, 0)), events(1_000_000, 1)) == []


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("amount", pl.col("amount") * 100),
        ("amount", pl.col("amount") / 100),
        ("amount", pl.lit(None)),
        ("weight", pl.col("weight") * 2.2),
        ("tip", pl.col("tip") * 100),
        ("note", pl.lit(None)),
        ("shop", "shop " + pl.col("shop").cast(pl.String)),
        ("at", pl.lit("soon")),
    ],
)
def test_a_change_is_named_once_within_a_thousand_events_while_models_come_and_go(column, change):
    monitor, training = InputMonitor(), events(5000, 0)
    assert alarms(monitor, profile_of(training), events(500, 1)) == []
    changed = events(3000, 2).with_columns(change.alias(column))
    found = [alarms(monitor, profile_of(training), batch) for batch in changed[:1000].iter_slices(250)]
    assert [name for names in found for name in names] == [column] == list(monitor.problems)
    assert alarms(monitor, profile_of(training), changed[1000:]) == []
    assert alarms(monitor, profile_of(training), events(3000, 3)) == [] and not monitor.problems


def test_a_column_that_wandered_in_training_may_wander_but_not_change_its_unit():
    seasons = (70 + 20 * (pl.int_range(pl.len()) / 900).sin()).alias("weight")
    profile, served = profile_of(events(9000, 0).with_columns(seasons)), events(9000, 1).with_columns(seasons + 5)
    assert alarms(InputMonitor(), profile, served) == []
    assert alarms(InputMonitor(), profile, served.with_columns(seasons * 1000)) == ["weight"]


def test_predictions_are_watched():
    said = np.random.default_rng(0).random(5000)
    profile, values = profile_of(events(5000, 0), said), ENCODER.read(events(5000, 1))[0]
    assert InputMonitor().observe(profile, ENCODER, values, said[::-1]) == []
    assert [event["column"] for event in InputMonitor().observe(profile, ENCODER, values, said / 2)] == ["prediction"]


def test_what_training_always_had():
    profile = profile_of(events(2000, 0))
    values = ENCODER.read(pl.DataFrame({"amount": [1.0, None], "other": [1, 2]}))[0]
    assert profile.always == ["amount", "weight", "tip", "shop", "at"] and profile.never_empty
    assert profile.lacking(ENCODER, values).sum(axis=1).tolist() == [4, 5]
    assert profile.empty(ENCODER, values).tolist() == [False, True]
    sparse = Encoder(SourceColumn(str(word), "number") for word in range(20))
    assert not Profile.of(sparse, np.where(np.eye(20), 1, np.nan)).never_empty
