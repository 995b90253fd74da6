"""Linking two tables, and a steward's answers: `python -m benchmarks.link [quality held_out scale review weights]`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import records
from benchmarks.harness import DRIFTMILL, print_table, process_cost
from benchmarks.link_tasks import FITTED, HELD_OUT, dealt, disguised, overlapping, read
from driftmill.batch.dedup.api import resolve
from driftmill.batch.dedup.linking.api import Linkage
from driftmill.batch.dedup.linking.signs import link_signs
from driftmill.batch.dedup.steward.regression import newton_step, sigmoid

REVIEWED = "abt_buy", "amazon_google", "cddb", "affiliations", "sigmod22_notebooks"
REVIEWED_LATER = "cora", "chicago_childcare", "dblp_acm", "musicbrainz_20k", "historical_50k"


def linked(left, right, **options):
    return Linkage(left.drop("entity"), disguised(right), **options)


def are_right(pairs, left, right):
    return left["entity"].to_numpy()[pairs[:, 0]] == right["entity"].to_numpy()[pairs[:, 1]]


def true_links(left, right):
    return left.join(right, on="entity").height


def quality(tasks=FITTED):
    """F1 with no options and no common header, and the rows linked once no entity is on both sides."""
    given, outcomes = [], []

    def f1(left, right):
        found = linked(left, right)
        right_ones, doubtful = are_right(found.pairs, left, right), found.probabilities < 0.9
        given.extend(found.probabilities[doubtful])
        outcomes.extend(right_ones[doubtful])
        return f"{2 * right_ones.sum() / (len(right_ones) + true_links(left, right)):.3f}"

    def row(name, left, right):
        strangers = overlapping(left, right, 0)
        wrong = len(linked(*strangers).pairs) / min(side.height for side in strangers)
        return name, f1(left, right), f1(*overlapping(left, right, 0.4)), f"{wrong:.1%}"

    header = "Tables", "F1", "F1, 40% as many in common", "Linked, none in common"
    print_table(header, [row(name, *make()) for name, make in tasks.items()])
    print(f"{len(given)} links under 0.9 were given {np.mean(given):.2f}, and {np.mean(outcomes):.2f} were right")


def held_out():
    quality(HELD_OUT)


def scale():
    """The whole command on one core, after a small run that compiles its kernels."""
    with tempfile.TemporaryDirectory() as folder:
        left_path, right_path, out = (str(Path(folder) / name) for name in ("left.csv", "right.csv", "out.parquet"))

        def row(rows):
            left, right = (side.head(rows) for side in dealt(records.people(int(2.8 * rows))))
            left.drop("entity").write_csv(left_path)
            disguised(right).write_csv(right_path)
            cost = process_cost(DRIFTMILL, "link", left_path, right_path, "-o", out)
            right_ones = are_right(pl.read_parquet(out)[:, :2].to_numpy(), left, right)
            return (
                left.height,
                cost.cpu_s,
                cost.peak_mb,
                f"{2 * right_ones.sum() / (len(right_ones) + true_links(left, right)):.4f}",
            )

        print_table(("Rows a side", "CPU s", "Peak MB", "F1"), list(map(row, (2000, 50_000, 500_000)))[1:])


def answered(sheet, left, right):
    return sheet.with_columns(match=are_right(sheet.select("left_row", "right_row").to_numpy(), left, right))


def error_on_other_pairs(found, truth, asked):
    """1 - F1 over all pairs of rows but those that were `asked`."""
    labels = {"found": found.entity_ids, "true": truth}
    both, claimed, true = (
        pl.DataFrame({name: labels[name] for name in names})
        .group_by(pl.all())
        .len()
        .select((pl.col("len") * (pl.col("len") - 1)).sum() // 2)
        .item()
        - np.all([np.equal(*labels[name].to_numpy()[asked].T) for name in names], axis=0).sum()
        for names in (("found", "true"), ("found",), ("true",))
    )
    return 1 - 2 * both / (claimed + true)


def review(groups=(REVIEWED, REVIEWED_LATER)):
    """What 200 answers, simulated from the truth, do to dedupe's error on the other pairs."""

    def errors(name):
        table = read(name)
        before = resolve(table, ignore="entity")
        sheet = answered(before.review(200), table, table)
        asked = sheet.select("left_row", "right_row").to_numpy()
        return [
            error_on_other_pairs(found, table["entity"], asked)
            for found in (before, resolve(table, ignore="entity", labels=sheet))
        ]

    for names in groups:
        found = {name: errors(name) for name in names}
        found["mean"] = np.mean(list(found.values()), axis=0).tolist()
        rows = (
            (name, before, after, f"{1 - after / max(before, 1e-9):.0%}") for name, (before, after) in found.items()
        )
        print_table(("Table", "1 - F1", "After 200 answers", "Removed"), rows)


def weights():
    """Fit `signs.WEIGHTS`. Each pair of tables has a constant of its own, and counts as 1,000 rows at most."""
    designs, targets, offsets, worths = [], [], [], []
    for own, make in zip(0.3 * np.eye(len(FITTED)), FITTED.values(), strict=True):
        sides = make()
        for left, right in (sides, overlapping(*sides, 0.4)):
            found, rows = linked(left, right)._found, min(left.height, right.height)
            signs, count = dict(link_signs(found)), len(found.pairs)
            designs.append(np.column_stack([*signs.values(), np.tile(own, (count, 1))]))
            targets.append(are_right(found.pairs, left, right))
            offsets.append(np.full(count, np.log(true_links(left, right) / rows)))
            worths.append(np.full(count, min(1000 / rows, 1)))
    design, target, offset, worth = map(np.concatenate, (designs, targets, offsets, worths))
    fitted = np.zeros(design.shape[1])
    for _ in range(30):
        fitted += newton_step(design, target, sigmoid(design @ fitted + offset), worth, 1, fitted)
    print(dict(zip(signs, fitted.round(1).tolist(), strict=False)))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("quality", "held_out", "scale", "review"):
        globals()[part]()
