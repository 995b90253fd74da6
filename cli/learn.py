"""`driftmill learn`: test-then-train on a file."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..core.files import atomic_file, check_writable
from ..formats.output import write_table
from ..formats.source import Source
from .common.options import input_file, output_file, output_table, report_file
from .common.summary import Summary, progress, summarised

if TYPE_CHECKING:
    import polars as pl

    from ..topology.jobs.learn.timeline import History


_SHOWN_ATTRIBUTES = 10
_REPORTED_DEPTH = 4
_REPORTED_DRIFTS = 500


def say(message: str) -> None:
    click.echo(message, err=True)


def with_columns(source: Source, table: "pl.DataFrame", added: "list[pl.Series]") -> "pl.DataFrame":
    """The table with more columns. A column of the file that has one of their names is kept under another."""
    for name in {column.name for column in added}.intersection(table.columns):
        kept = f"{name}_in_file"
        while kept in table.columns:
            kept += "_"
        source.note(f"its column {name!r} is written as {kept!r}")
        table = table.rename({name: kept})
    return table.with_columns(added)


def _new_history() -> "History":
    from ..topology.jobs.learn.timeline import History  # This loads Faust, so only a report waits for it.

    return History({})


def _note_odd_labels(source: Source, label: str, classes: list[str], rows: int) -> None:
    plain = {re.sub(r"(?<=\w)[.!]$", "", unicodedata.normalize("NFKC", text).casefold()) for text in classes}
    if len(plain) < len(classes):
        source.note("some labels differ only in letter case, width or a full stop, and are separate classes")
    if len(classes) > max(20, rows // 2):
        source.note(f"nearly every row has a label of its own; {label!r} should hold classes, not amounts or ids")


class _Lesson:
    """Learns a file batch by batch."""

    def __init__(self, source: Source, label: str, options: dict[str, Any], charted: bool) -> None:
        from ..formats.tables.reader import find_column, read_pairs
        from ..formats.values.cells import column_key
        from ..models.settings import LearnerSettings
        from ..models.tree.learner import Learner

        ignored = set(map(column_key, options["ignore"]))
        self._source = source
        self._batches = read_pairs(source, lambda n: column_key(n) in ignored)
        self._first = next(self._batches)
        columns = self._first[1].columns
        if self._first[1].is_empty():
            raise source.error("it has no rows")
        self._label = find_column(columns, label)
        for kind in ("nominal", "numeric", "ignore"):
            options[kind] = tuple(find_column(columns, name) for name in options[kind])
        self.learner = Learner(LearnerSettings(**options))
        self.history = _new_history() if charted else None
        self.unlabelled = 0

    def batches(self) -> Iterator[tuple["pl.DataFrame", "pl.Series"]]:
        """Each batch as it was written, and its predictions."""
        import numpy as np

        from ..models.features.frames import class_series

        with progress("rows") as count:
            for written, values in chain([self._first], self._batches):
                predictions = np.concatenate([self._learn(part) for part in self._parts(values)])
                count(len(values))
                yield written, class_series("prediction", predictions, self.learner.classes)
        if not self.learner.rows:
            raise self._source.error(f"no row has a value in the column {self._label!r}")

    def _parts(self, batch: "pl.DataFrame") -> Iterator["pl.DataFrame"]:
        """For a chart, a batch is learned in parts that each give a point."""
        while self.history and len(batch) > (length := max(500, self.learner.rows // 25)):
            yield batch[:length]
            batch = batch[length:]
        yield batch

    def _learn(self, batch: "pl.DataFrame") -> Any:
        import numpy as np
        import polars as pl

        from ..models.features.target import NO_LABEL, UNEARNED

        learner = self.learner
        labels = batch.get_column(self._label, default=pl.Series([], dtype=pl.String).extend_constant(None, len(batch)))
        rows, rejected = learner.encode(batch.drop(self._label, strict=False), labels)
        for index, reason in rejected:
            if reason not in (NO_LABEL, UNEARNED):
                raise self._source.error(f"row {learner.rows + self.unlabelled + index + 1:,}: {reason}")
        self.unlabelled += len(rejected)
        predictions = learner.predict_then_learn(rows)
        if self.history:
            self.history.record(learner)
        return np.insert(predictions, [index - earlier for earlier, (index, _) in enumerate(rejected)], -1)


def _check_model_path(_context: click.Context, _option: click.Parameter, path: str | None) -> str | None:
    if path:
        check_writable(Path(path) / "1.model" if Path(path).is_dir() else path)
    return path


@click.command("learn")
@input_file
@click.option("--label", required=True, metavar="COL", help="The column to predict.")
@click.option("--trees", default=1, help="More than 1 makes a forest.")
@click.option("--model", type=click.Path(), callback=_check_model_path, help="Save the model: a file, or a folder.")
@output_table(required=False)
@report_file
@output_file("--draw", metavar="OUT", help="Write the tree as text, or for Graphviz if OUT ends in .dot.")
@click.option("--nominal", multiple=True, metavar="COL", help="A column of categories that starts with a number.")
@click.option("--numeric", multiple=True, metavar="COL", help="A column of numbers in which text is missing.")
@click.option("--ignore", multiple=True, metavar="COL", help="A column to leave out.")
@click.option("--method", type=click.Choice(["scvfdt", "cvfdt", "vfdt"]), help="By default scvfdt.")
@click.option("--leaves", type=click.Choice(["mixed", "plain"]), help="By default mixed; plain is the paper's.")
@click.option("--splits", type=click.Choice(["eager", "hoeffding"]), help="By default eager; hoeffding is the paper's.")
@click.option("--max-window", type=int, help="The most rows in the training window; by default 56,000.")
@click.option("--memory-mb", type=int, help="The cap on the window and the trees; by default 256.")
@click.option("--seed", type=int, help="Decides what each tree of a forest sees.")
@click.option("--threads", type=int, help="For a forest; by default one per core.")
@summarised
def command(
    source: Source,
    label: str,
    model: str | None,
    output: str | None,
    report: str | None,
    draw: str | None,
    **options: Any,
) -> Summary:
    """Learn a classifier that follows drift, testing it on each row before learning the row.

    With -o, FILE's rows are written with that `prediction` added. Rows without a label are left unpredicted.
    """
    from ..models.serving.registry import write_model
    from ..models.tree.warm_up import compilation_notice

    with compilation_notice(say):
        lesson = _Lesson(
            source, label, {name: value for name, value in options.items() if value is not None}, bool(report)
        )
        if output:
            write_table((with_columns(source, rows, [predicted]) for rows, predicted in lesson.batches()), output)
        else:
            for _ in lesson.batches():
                pass
        learned, drifts = lesson.learner.snapshot(), lesson.learner.drain_drifts()
    if lesson.unlabelled:
        source.note(f"{lesson.unlabelled:,} rows have no label, and were not learned")
    _note_odd_labels(source, label, list(lesson.learner.encoder.classes), lesson.learner.rows)
    for doubt in lesson.learner.pipeline.doubts():
        source.note(doubt)
    if model:
        write_model(learned, model)
    if draw:
        with atomic_file(draw) as file:
            file.write(f"{learned.to_graphviz() if draw.lower().endswith('.dot') else learned.to_text()}\n".encode())
    summary = lesson.learner.scores() | {
        "unlabelled": lesson.unlabelled,
        "window": lesson.learner.window,
        "nominal": list(lesson.learner.pipeline.category_names),
        "importance": {name: share for name, share in list(learned.importance().items())[:_SHOWN_ATTRIBUTES] if share},
    }
    if report and lesson.history:
        from ..topology.web.report import write_report

        charts = {"history": lesson.history.figures()["history"], "tree": learned.outline(_REPORTED_DEPTH)}
        write_report(report, "learn", Path(source.name).name, summary | charts | {"drifts": drifts[-_REPORTED_DRIFTS:]})
    return summary | {"drifts": [drift["row"] for drift in drifts], "drift_events": drifts}
