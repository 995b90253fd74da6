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
        for life, span in zip(plan.half_lives, plan.spans(), strict=True):

            def total(entries, value=lambda _: 1, life=life):
                return sum(math.pow(2, (time - me["at"]) / life) * value(each) for time, each in entries)

            priced = [entry for entry in earlier if entry[1]["amount"] is not None]
            features[f"this {key}'s {span} count of events"] = total(earlier)
            features[f"this {key}'s {span} count of labels"] = total(labelled)
            if priced and me["amount"] is not None:
                mean = total(priced, lambda each: each["amount"]) / max(total(priced), 1e-300)
                features[f"amount over this {key}'s {span} mean"] = (me["amount"] / (mean or 1), total(priced))
            kinds = {"mean label": lambda each: each["label"]}
            if not plan.regression:
                classes = list(dict.fromkeys(each["label"] for _, each in arrived))[1:]
                kinds = {f"share of {name}": lambda each, name=name: each["label"] == name for name in classes}
            for kind, value in kinds.items() if labelled else ():
                mean = total(labelled, value) / max(total(labelled), 1e-300)
                features[f"this {key}'s {span} {kind}"] = (mean, total(labelled))
    return features
