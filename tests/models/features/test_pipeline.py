"""One pipeline: the same rows mean the same, in a frame of any types, one by one, and in a stored model."""

import enum
import itertools
import random
import zlib
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftmill.core.errors import DriftmillError
from driftmill.models import SCVFDT, Learner, LearnerSettings, Model
from driftmill.models.features.pipeline import Pipeline
from driftmill.models.features.target import infer_task
from driftmill.models.tree.one_row import SingleRows

from ..streams import learned

MAKERS = [
    lambda rng: str(round(rng.uniform(0, 99), 2)),
    lambda rng: rng.choice(["3", "3.0", " 4 ", "1e3", "-inf", "true", "３", "$5", "(2%)", "12,5", "1,234", "9E3525"]),
    lambda rng: rng.choice([None, "", "NA", "NAN", "-", "None", "red", "1_0", "é", "007"]),
    lambda rng: f"{rng.randrange(99)} {rng.choice(['kg', 'kg', 'KG'])}",
    lambda rng: f"{rng.randint(1, 14):02}/{rng.randint(1, 12):02}/2024",
    lambda rng: f"2024-03-{rng.randint(1, 31):02}T{rng.randrange(24):02}:00:00{rng.choice(['Z', 'Z', '+02:00'])}",
    lambda rng: f"{rng.randrange(9)}h {rng.randrange(60)}m",
    lambda rng: rng.choice(['["a","b"]', '["c"]', "[]"]),
    lambda rng: None,
]
LABELS = [lambda rng: rng.choice([None, "x", "yes", "Yes", "YES", "1", "1.0"]), lambda rng: rng.choice("01"), MAKERS[0]]


def changing_stream(seed):
    """Columns and labels that keep turning into something else."""
    rng, rows = random.Random(seed), []
    for _ in range(rng.randint(1, 5)):
        makers, label = {name: rng.sample(MAKERS, 2) for name in rng.sample("abcde", 3)}, rng.choice(LABELS)
        for _ in range(rng.choice([1, 3, 40, 400])):
            event = {name: pair[rng.random() < 0.05](rng) for name, pair in makers.items()}
            rows.append((event | {f"stray {rng.randrange(30)}": "1"} if rng.random() < 0.1 else event, label(rng)))
    return rows


def encoded_rows(parts):
    return [
        (part.encoder.columns, part.encoder.classes, values.tobytes(), label)
        for part in parts
        for values, label in zip(np.nan_to_num(part.values, nan=-7), part.labels, strict=True)
    ]


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([{}, {"numeric": ("a",), "nominal": ("b",), "ignore": ("c",)}]))
def test_single_rows_batches_and_restarts_give_one_result(seed, options):
    rows, chosen = changing_stream(seed), LearnerSettings(**options)
    single, expected, refused = Learner(chosen), [], []
    one_by_one = SingleRows(single)
    for number, (event, label) in enumerate(rows):
        try:
            row = one_by_one.learn(event, label)
        except DriftmillError:
            row = None
        expected += encoded_rows([row] if row else [])
        refused += [] if row else [number]
    batched, found, rejected, stored = Learner(chosen), [], [], {}
    cuts = [0, *sorted(random.Random(seed).choices(range(len(rows)), k=4)), len(rows)]
    for start, stop in itertools.pairwise(cuts):
        events, labels = [event for event, _ in rows[start:stop]], [label for _, label in rows[start:stop]]
        frame = pl.DataFrame(events, {name: pl.String for event in events for name in event})
        encoded, reasons = batched.encode(frame, pl.Series(labels, dtype=pl.String))
        batched.predict_then_learn(encoded)
        found, rejected = found + encoded_rows(encoded.parts), rejected + [start + row for row, _ in reasons]
        stored = {name: part for name, part in (stored | batched.changes()).items() if part is not None}
        batched = Learner.restore(chosen, stored)
    assert (rejected, found) == (refused, expected)
    assert batched.pipeline.parts() == single.pipeline.parts()
    assert batched.snapshot().to_bytes() == single.snapshot().to_bytes()


def pipeline_after(cells, name="x", **options):
    pipeline = Pipeline(LearnerSettings(**options), lambda *_: None)
    pipeline.learn(pl.DataFrame({name: cells}), pl.Series([0] * len(cells)))
    return pipeline


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["-", "2", "unknown", "3"], "number"),
        (["pending", "1.5", "2", "7"], "number"),
        (["1", "large", "2"], "number"),
        (["1,234.50", "12.00"], "number"),
        (["10001", "SW1A 1AA", "10002", "EC1A 1BB", "M1 1AE"], "category"),
        (["1", "2", "3+"] * 30, "category"),
        (["None", "None", "gold"], "category"),
        (["9E3525", "1E4410", "AA12"], "category"),
        (["1.2.3", "1.2.4"], "category"),
        (["101,205", "101,205,307"], "category"),
        (["New York", "Salt Lake City"] * 40, "category"),
        (["5 min", "2 h"], "duration"),
        (["5m", "2h", "1d", "30s", "4h", "2d"], "duration"),
        ([timedelta(hours=1)], "duration"),
        (["March 3, 2024"], "time"),
        ([datetime(2024, 1, 2).date()], "time"),
        (["the parcel came two days late"], "words"),
        (["这个包裹晚到了两天才送来"], "words"),
        ([["a", "b"], []], "words"),
        (["a1|b1", "b1|c1", "a1", "a1|c1", "c1", "a1|b1|c1"] * 12, "words"),
    ],
    ids=str,
)
def test_kinds(cells, kind):
    assert pipeline_after(cells).encoder.columns[0].kind == kind


def test_a_number_is_a_time_only_if_its_name_says_so():
    kinds = [pipeline_after([1.7e12], name).encoder.columns[0].kind for name in ("paidAt", "ts", "bytes")]
    assert kinds == ["time", "time", "number"]


def test_the_parts_of_a_time_are_those_of_its_own_clock():
    encoder = pipeline_after(["2024-01-01"]).encoder
    assert encoder.names == ["x", "x: hour", "x: weekday", "x: day", "x: month"]
    assert encoder.read_row({"x": "31 Mar 2024 23:30 -0500"})[0] == [1711945800, 23.5, 7, 31, 3]


def test_day_and_month_are_settled_by_the_column_or_refused():
    unsettled = pipeline_after(["01/02/2024", "02/03/2024"])
    assert "'01/02/2024'" not in unsettled.unsettled_dates() and "day or its month first" in unsettled.unsettled_dates()
    settled = pipeline_after([f"{day:02}/01/2024" for day in range(2, 20) for _ in range(100)])
    for pipeline in settled, pipeline_after(["01/02/2024"], day_first=True):
        assert pipeline.encoder.read_row({"x": "01/02/2024"})[0][3:] == [1, 2] and not pipeline.unsettled_dates()
    model = learned(pl.DataFrame({"x": ["2024-01-01"]}), pl.Series(["a"])).snapshot()
    with pytest.raises(DriftmillError, match="day or its month first"):
        model.predict_one({"x": "01/02/2024"})
    assert model.encoder.read(pl.DataFrame({"x": ["01/02/2024", "02/13/2024"]}))[0][0, 3:].tolist() == [2, 1]


def test_codes_are_those_of_the_documented_texts():
    encoder = pipeline_after(["red"]).encoder
    cells = ["007", 7, "7.00", "1.50", 1.5, "9E3525", True, " é"]
    codes = [encoder.read_row({"x": cell})[0][0] for cell in cells]
    assert codes == [zlib.crc32(text.encode()) for text in ["007", "7", "7", "1.50", "1.5", "9E3525", "true", "é"]]


START = datetime(2024, 1, 1)
FILLER = ["parcel", "today", "please", "order", "again", "shop", "blue", "my", "the", "was"]
SIGNALS = {
    "unit": (lambda rng, high: f"{rng.uniform(0, 50) + 50 * high:.1f} kg", "88kg", "12 KG"),
    "comma": (lambda rng, high: f"{rng.randrange(50) + 50 * high},5", "88,25", "3,5"),
    "duration": (lambda rng, high: f"{rng.randrange(4) + 4 * high}h {rng.randrange(60)}m", "PT7H", timedelta(hours=1)),
    "hour": (
        lambda rng, high: (START + timedelta(rng.randrange(300), hours=rng.randrange(12) + 12 * high)).isoformat(),
        "June 5, 2024 9:00 PM",
        datetime(2024, 6, 5, 3),
    ),
    "text": (
        lambda rng, high: " ".join([*rng.sample(FILLER, 5), "refund" if high else "thanks"]),
        "REFUND my parcel, please!",
        "Thanks again",
    ),
    "tags": (lambda rng, high: [*rng.sample(FILLER, 2), "new" if high else "old"], ["new", "blue"], ("old",)),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_a_stored_model_reads_raw_cells_in_other_spellings(name):
    (make, high, low), rng = SIGNALS[name], random.Random(0)
    labels = [rng.random() < 0.5 for _ in range(1500)]
    learner = learned(pl.DataFrame({"x": [make(rng, label) for label in labels]}), pl.Series(labels))
    model = Model.from_bytes(learner.snapshot().to_bytes())
    assert [model.predict_one({"x": high}), model.predict_one({"x": low})] == [True, False]


def test_a_row_is_used_for_its_sound_cells_and_the_others_are_reported():
    learner = Learner()
    frame = pl.DataFrame({"size": ["1", "large", "2"], "age": [1, 2, 3]})
    rows, rejected = learner.encode(frame, pl.Series(["a", "a", None]))
    assert rejected == [(2, "the label is missing")]
    assert np.array_equal(rows.parts[-1].values, [[1, 1], [2, np.nan]], equal_nan=True)
    assert learner.pipeline.doubts() == ["in column 'size', 'large' is no number; 1 such cell was read as missing"]


def test_only_listed_columns_are_used_and_keys_are_categories():
    frame = pl.DataFrame({"a": [1], "b": [1], "Card No": [1], "this card_no's count": [1], "w": [1]})
    learner = learned(frame, pl.Series([1]), use=("A", "card_no", "w"), keys=("card_no",), weight="w")
    kinds = {column.name: column.kind for column in learner.encoder.columns}
    assert kinds == {"a": "number", "Card No": "category", "this card_no's count": "number"}


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([0.5, 1.25, 3.0], "regression"),
        (np.random.default_rng(0).integers(900, size=2000), "regression"),
        (np.random.default_rng(0).integers(40, size=2000), "classification"),
        ([0.5, *[0.0, 1.0] * 100], "classification"),
        (["a", "1.5"] * 5, "classification"),
    ],
)
def test_the_labels_say_the_task(labels, task):
    learner = Learner()
    learner.predict_then_learn(learner.encode(pl.DataFrame({"x": range(len(labels))}), pl.Series(labels))[0])
    assert learner.encoder.task == infer_task(pl.Series(labels)) == task


def test_a_saved_learner_keeps_its_task_and_refuses_what_is_no_number():
    learner = learned(pl.DataFrame({"x": range(2000)}), pl.Series(np.arange(2000) / 3))
    learner = Learner.restore(learner.settings, learner.parts())
    rows, rejected = learner.encode(pl.DataFrame({"x": range(5000)}), pl.Series(["1", "0"] * 2499 + ["2 kg", "soon"]))
    assert rows.parts[-1].targets[-3:].tolist() == [1, 0, 2] and "'soon' is no number" in rejected[0][1]


@pytest.mark.parametrize("change", [lambda x: x[:, 0] * 10, lambda x: x[:, 1] * 10, lambda x: x[:, 0] * 10 + 50])
def test_drift_events_for_numbers(change):
    rng = np.random.default_rng(0)
    x = rng.random((20_000, 3))
    y = np.where(np.arange(20_000) < 10_000, x[:, 0] * 10, change(x)) + rng.normal(size=20_000)
    rows = [drift["row"] for drift in learned(pl.from_numpy(x), pl.Series(y)).drain_drifts()]
    assert (10_000 < rows[0] < 10_300 and len(rows) == 1) if (change(x) != x[:, 0] * 10).any() else not rows


@pytest.mark.parametrize(
    "classes", [list(enum.Enum("Size", "small large")), [("a", 1), ("b", 2)], [b"a", b"b"]], ids=str
)
def test_labels_come_back_as_they_were_given(classes):
    x = np.random.default_rng(0).random(300)
    labels, single, batch = [classes[int(value > 0.5)] for value in x], SCVFDT(), SCVFDT()
    batch.learn_many(pd.DataFrame({"x": x}), pd.Series(labels))
    for value, label in zip(x, labels, strict=True):
        single.learn_one({"x": value}, label)
    for model in single, batch:
        assert model.predict_many(pd.DataFrame({"x": [0.1, 0.9]})).tolist() == classes
        assert model.predict_one({"x": 0.9}) == classes[1]
    with pytest.raises(DriftmillError, match="list cannot be a label"):
        single.learn_one({"x": 1}, [1])


def test_weights_count_where_they_are_given():
    rng = np.random.default_rng(0)
    x, rare = rng.random(6000), rng.random(6000) < 0.2
    frame, labels, weights = pl.DataFrame({"x": x}), pl.Series(rare), np.where(rare & (x < 0.5), 20.0, 1.0)
    learner, single = Learner(), Learner()
    learner.predict_then_learn(learner.encode(frame[:3000], labels[:3000], weights[:3000])[0])
    learner = Learner.restore(learner.settings, learner.parts())
    learner.predict_then_learn(learner.encode(frame[3000:], labels[3000:], weights[3000:])[0])
    assert [learner.snapshot().predict_one({"x": value}) for value in (0.1, 0.9)] == [True, False]
    one_by_one = SingleRows(single)
    for row in zip(frame.to_dicts(), labels, weights, strict=True):
        one_by_one.learn(*row)
    assert single.snapshot().to_bytes() == learner.snapshot().to_bytes()
    assert "weight must be a number" in learner.encode(frame[:2], labels[:2], [1, -1])[1][0][1]


ARROW_COLUMNS = {
    "float32": lambda n: pa.array(n / 7, pa.float32()),
    "uint64": lambda n: pa.array(n.astype(np.uint64) + np.uint64(2**63)),
    "decimal": lambda n: pa.array(n).cast(pa.decimal128(25, 2)),
    "flag": lambda n: pa.array(n > 4),
    "dictionary": lambda n: pa.array([f"c{each}" for each in n]).dictionary_encode(),
    "binary": lambda n: pa.array([bytes([200, each]) for each in n]),
    "date": lambda n: pa.array(n.astype(np.int32) * 999, pa.date32()),
    "zoned": lambda n: pa.array(n * 10**16 + 10**18 + 1000, pa.timestamp("ns", "America/New_York")),
    "clock": lambda n: pa.array(n.astype(np.int32) * 4001, pa.time32("s")),
    "duration": lambda n: pa.array((n - 3) * 40_000_001, pa.duration("ms")),
    "list": lambda n: pa.array([[f"t{each}", "é"][: each % 3] for each in n]),
    "struct": lambda n: pa.array([{"a": each, "b": {"c": f"c{each}"}} for each in n]),
    "null": lambda n: pa.nulls(len(n)),
}


@pytest.mark.parametrize("name", ARROW_COLUMNS)
def test_every_arrow_type_means_the_same_in_a_table_in_pandas_and_in_a_dict(name):
    numbers = np.random.default_rng(0).integers(10, size=300)
    column = ARROW_COLUMNS[name](numbers).take(pa.array(np.arange(300), mask=numbers == 9))
    table, labels, models = pa.table({"x": column, "y": numbers % 2}), numbers > 4, [SCVFDT() for _ in range(3)]
    models[0].learn_many(table, labels)
    models[1].learn_many(table.to_pandas(types_mapper=pd.ArrowDtype), labels)
    for event, label in zip(table.to_pylist(), labels, strict=True):
        models[2].learn_one(event, label)
    assert len({model.snapshot().to_bytes() for model in models}) == 1


def test_a_batch_without_usable_rows_changes_nothing():
    learner, frame = Learner(), pl.DataFrame({"x": ["a", "b"]})
    for table, labels in (frame[:0], []), (frame, [None, None]), (pl.DataFrame(), [None]):
        assert not learner.encode(table, pl.Series(labels, dtype=pl.String))[0].parts
    assert learner.parts() == Learner().parts()
