"""The history counted afresh for every event, and small streams to count."""

import math
from itertools import pairwise

import numpy as np
import polars as pl

from driftmill.models.features.history import History, LateLabelRows
from driftmill.models.features.history.entries import key_hashes

KEYS = ["card", "shop"]
START = 1_700_000_000


def events(seed, rows=260, cards=12, pace=600, regression=False):
    """With ties, gaps and missing cells."""
    rng = np.random.default_rng(seed)

    def holed(values):
        return [None if hole else value for value, hole in zip(values.tolist(), rng.random(rows) < 0.05, strict=True)]

    classes = np.where(np.arange(rows) > 0.7 * rows, rng.choice(["ok", "fraud", "lost"], rows), "ok")
    classes[rng.random(rows) < 0.2] = "fraud"
    return pl.DataFrame(
        {
            "at": START + (rng.choice([0, 1, 1, 3, 40], rows) * pace).cumsum(),
            "card": holed(np.char.add("c", rng.integers(cards, size=rows).astype(str))),
            "shop": holed(rng.integers(3, size=rows)),
            "amount": holed(rng.lognormal(3, 1, rows).round(2)),
            "label": holed(rng.normal(5, 9, rows).round(3) if regression else classes),
        }
    )


def run(history: History, table, before, cuts=()):
    """Row `n`'s label arrives ahead of row `before[n]`. The table is given in pieces that end at `cuts`."""
    order, pieces, edges = np.argsort(before, kind="stable"), [], [0, *sorted(cuts), len(table)]
    for start, stop in pairwise(edges):
        rows = order[(before[order] >= start) & (before[order] < stop)]
        late = table[rows]
        labels = LateLabelRows(
            key_hashes(late, KEYS), late["at"].to_numpy().astype(float), late["label"], before[rows] - start
        )
        pieces.append(history.enrich(table[start:stop].drop("label"), labels))
    return pl.concat(pieces, how="diagonal").fill_nan(None)


def recount(table, before, row, plan):
    """The features of one row of a table that is in time order."""
    rows, me, features = table.to_dicts(), table.row(row, named=True), {}
    times = [each["at"] for each in rows]
    # A label counts from the latest time that two events had reached when it came.
    arrived = [
        (max(times[n], times[max(before[n] - 2, 0)]), rows[n])
        for n in np.argsort(before, kind="stable")
        if before[n] <= row and rows[n]["label"] is not None
    ]
    for key in (key for key in KEYS if me[key] is not None):
        earlier = [(each["at"], each) for each in rows[:row] if each[key] == me[key] and each["at"] < me["at"]]
        labelled = [(time, each) for time, each in arrived if each[key] == me[key] and time < me["at"]]
        if earlier:
            features[f"seconds since this {key}'s last event"] = me["at"] - earlier[-1][0]
        turns = [time for (_, old), (time, new) in pairwise(labelled) if old["label"] != new["label"]]
        if turns:
            features[f"seconds since this {key}'s label changed"] = me["at"] - turns[-1]
        priced = [(time, each["amount"]) for time, each in earlier if each["amount"] is not None]
        kinds = {"mean label": [(time, each["label"]) for time, each in labelled]}
        if not plan.regression:
            classes = list(dict.fromkeys(each["label"] for _, each in arrived))[1:]
            kinds = {f"share of {name}": [(t, each["label"] == name) for t, each in labelled] for name in classes}
        lives = dict(zip(plan.spans(), plan.half_lives, strict=True))
        for span, life in lives.items():
            features[f"this {key}'s {span} count of events"] = faded(earlier, me["at"], life)[0]
            for kind, entries in kinds.items() if labelled else ():
                features[f"this {key}'s {span} {kind}"] = faded(entries, me["at"], life)
        _, middle, longest = lives
        features[f"this {key}'s {longest} count of labels"] = faded(labelled, me["at"], lives[longest])[0]
        means = {span: faded(priced, me["at"], lives[span]) for span in (middle, longest) if priced}
        for span, (weight, mean) in means.items():
            if me["amount"] is not None:
                features[f"amount over this {key}'s {span} mean"] = (weight, me["amount"] / mean)
        if means:
            trend = means[middle][1] / means[longest][1]
            features[f"this {key}'s {middle} mean amount over its {longest} mean"] = (means[middle][0], trend)
    return features


def faded(entries, now, life):
    """The entries' weight, and the mean of those that are numbers."""
    weights = [math.pow(2, (time - now) / life) + 1e-300 for time, _ in entries]
    total = sum(weight * value for weight, (_, value) in zip(weights, entries, strict=True) if type(value) is not dict)
    return sum(weights), total / (sum(weights) or 1)
