"""The loss of a served model when labels are late, beside LightGBM that is retrained on a schedule.

`python -m benchmarks.learner_served [real|drifting|numbers|unseen|age|predict] [STREAM]...`

From row 3,000 on, a frozen model answers 500 rows at a time, having learned only labels that are 1,000 rows old.
"""

import functools
import os
import statistics
import sys
import time

from .harness import DATA, ONE_THREAD, cpu_seconds, print_table

if __name__ == "__main__":
    os.environ.update(ONE_THREAD)

import lightgbm
import numpy as np
import pandas as pd

from driftmill.models import SCVFDT, Classifier, Regressor

FIRST, FROZEN_FOR, LATE_BY = 3000, 500, 1000
STREAMS = {
    "real": "adult mammography crashes lecturers diamond_cut elec2 weather airlines_2007 covtype_20k",
    "drifting": "hyperplane_100k agrawal_abrupt_100k sea_abrupt_100k",
    "numbers": "bikes beijing vic_elec",
    "unseen": "spam_500 outdoor gas_sensor",  # The defaults were chosen without these.
}
_CAREFUL = {"num_leaves": 12, "learning_rate": 0.07, "reg_lambda": 10}
RECIPES = {"plain": (50_000, {"reg_lambda": 1}), "small": (50_000, _CAREFUL), "short": (5000, _CAREFUL)}


def load(name):
    """The inputs, and the labels as class indices or as floats."""
    path = next(DATA.glob(f"*/{name}.csv.gz"))
    table = pd.read_csv(path)
    labels = table.pop("label")
    return table, labels.to_numpy(float) if path.parent.name == "targets" else labels.factorize()[0]


def steps(rows):
    """How many labels are known, and which rows are answered."""
    return [(start - LATE_BY, slice(start, start + FROZEN_FOR)) for start in range(FIRST, rows, FROZEN_FOR)]


def row_losses(answers, labels):
    """`answers` has, for each step, numbers or a frame with a column for each class."""
    if labels.dtype == float:
        return (np.concatenate(answers) - labels[FIRST:]) ** 2
    table = pd.concat(answers).reindex(columns=range(labels.max() + 1)).fillna(0).to_numpy()
    return -np.log(np.maximum(table[np.arange(len(table)), labels[FIRST:]], 1e-4))


def measured(answering):
    """From a generator of answers to a function that gives log loss or RMSE, and CPU seconds."""

    @functools.wraps(answering)
    def measure(table, labels, *options):
        start = time.process_time()
        answers = list(answering(table, labels, *options))
        seconds, mean = time.process_time() - start, float(row_losses(answers, labels).mean())
        return mean**0.5 if labels.dtype == float else mean, seconds

    return measure


def snapshots(table, labels, make=None):
    estimator, learned = (make or (Regressor if labels.dtype == float else Classifier))(), 0
    for known, rows in steps(len(labels)):
        estimator.learn_many(table[learned:known], labels[learned:known])
        learned = known
        yield estimator.snapshot(), rows


@measured
def served_loss(table, labels, make=None):
    for model, rows in snapshots(table, labels, make):
        yield (model.predict_many if labels.dtype == float else model.predict_proba_many)(table[rows])


@measured
def constant_loss(_, labels):
    for known, rows in steps(len(labels)):
        if labels.dtype == float:
            yield np.full(len(labels[rows]), labels[:known].mean())
        else:
            counts = 0.5 + np.bincount(labels[:known], minlength=labels.max() + 1)
            yield pd.DataFrame(np.tile(counts / counts.sum(), (len(labels[rows]), 1)))


def for_lightgbm(table):
    """With the parts of a date, as its users would give it."""
    if "time" in table:
        at = pd.to_datetime(table["time"]).dt
        parts = {"time_hour": at.hour + at.minute / 60, "time_weekday": at.weekday, "time_day": at.day_of_year}
        table = table.drop(columns="time").assign(**parts)
    return table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), "category"))


@measured
def lightgbm_loss(table, labels, recipe):
    (window, options), table, fitted_at = RECIPES[recipe], for_lightgbm(table), -np.inf
    make = lightgbm.LGBMRegressor if labels.dtype == float else lightgbm.LGBMClassifier
    for known, rows in steps(len(labels)):
        if known - fitted_at >= np.clip(known // 10, 1000, 5000):
            training, fitted_at = slice(max(known - window, 0), known), known
            model = make(n_jobs=1, verbose=-1, **options).fit(table[training], labels[training])
        if labels.dtype == float:
            yield model.predict(table[rows])
        else:
            yield pd.DataFrame(model.predict_proba(table[rows]), columns=model.classes_)


def coverage(table, labels):
    ends = pd.concat(model.predict_interval_many(table[rows]) for model, rows in snapshots(table, labels))
    return float(((ends["low"] <= labels[FIRST:]) & (labels[FIRST:] <= ends["high"])).mean())


def compare(names):
    ratios, seconds = [], np.zeros(2)

    def line(name):
        table, labels = load(name)
        served_loss(table[: FIRST + 1], labels[: FIRST + 1])  # Loads the kernels.
        ours, our_s = served_loss(table, labels)
        theirs = {recipe: lightgbm_loss(table, labels, recipe) for recipe in RECIPES}
        best, plain_s = min(theirs.values())[0], theirs["plain"][1]
        ratios.append(ours / best)
        seconds[:] += our_s, plain_s
        other = coverage(table, labels) if labels.dtype == float else served_loss(table, labels, SCVFDT)[0]
        return name, constant_loss(table, labels)[0], best, ours, f"{ratios[-1]:.3f}", our_s / plain_s, other

    header = ["Stream", "Constant", "LightGBM", "driftmill", "Ratio", "CPU over `plain`'s", "SCVFDT, or coverage"]
    print_table(header, map(line, names))
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.3f}, for {seconds[0] / seconds[1]:.2f} of the CPU")


def age():
    """The loss on the 10,000 rows after a change, for a young model and for an old one."""

    def stream(rows, turn, seed):
        random = np.random.default_rng(seed)
        values = random.normal(size=(rows, 6))
        score = 2 * (np.cos(turn) * values[:, 0] + np.sin(turn) * values[:, 1]) + 2 * values[:, 2] * (values[:, 3] > 0)
        return values, (random.logistic(size=rows) < score).astype(int)

    def loss_after(rows, turn):
        model, (values, labels), losses = Classifier(), stream(10_000 + LATE_BY + FROZEN_FOR, turn, 1), []
        model.learn_many(*stream(rows, 0, 0))
        for known in range(0, 10_000, FROZEN_FOR):
            model.learn_many(values[known : known + FROZEN_FOR], labels[known : known + FROZEN_FOR])
            asked = slice(known + FROZEN_FOR + LATE_BY, known + 2 * FROZEN_FOR + LATE_BY)
            said = model.predict_proba_many(values[asked])[:, model.classes.index(1)]
            losses.append(-np.log(np.where(labels[asked], said, 1 - said)).mean())
        return float(np.mean(losses))

    lines = (
        [degrees, *(loss_after(rows, np.radians(degrees)) for rows in (10_000, 10**6))] for degrees in (20, 45, 90, 180)
    )
    print_table(["The boundary turns by, degrees", "After 10,000 rows", "After a million"], lines)


def predict(names):
    """LightGBM's single row is an array that is ready-made, which is its quickest way."""

    def line(name):
        table, labels = load(name)
        estimator, theirs = Classifier(), for_lightgbm(table)
        estimator.learn_many(table, labels)
        model, events = estimator.snapshot(), table[:500].to_dict("records")
        booster = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1, **RECIPES["plain"][1]).fit(theirs, labels).booster_
        rows = theirs[:500].apply(lambda c: c.cat.codes if c.dtype == "category" else c).to_numpy(float)[:, None]
        many = [
            cpu_seconds(work) * 1e6 / len(table)
            for work in (lambda: model.predict_proba_many(table), lambda: booster.predict(theirs, num_threads=1))
        ]
        one = [
            cpu_seconds(work) * 1e6 / len(events)
            for work in (
                lambda: list(map(model.predict_one, events)),
                lambda: [booster.predict(row, num_threads=1) for row in rows],
            )
        ]
        frames = [theirs[row : row + 1] for row in range(50)]
        framed = cpu_seconds(lambda: [booster.predict(frame, num_threads=1) for frame in frames]) * 1e6 / len(frames)
        return name, many[0], many[1] / many[0], one[0], one[1] / one[0], framed / one[0]

    header = ["Stream", "A frame, µs a row", "LightGBM's, times that", "`predict_one`, µs"]
    print_table([*header, "LightGBM's on an array", "On a frame of one row"], map(line, names))


if __name__ == "__main__":
    part, *chosen = sys.argv[1:] or ["real"]
    if part == "age":
        age()
    elif part == "predict":
        predict(chosen or STREAMS["real"].split())
    else:
        compare(chosen or STREAMS[part].split())
