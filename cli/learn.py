"""`driftmill learn`: learn a file, and replay it as a job would serve it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..core.files import atomic_file, check_writable
from ..formats.output import write_table
from ..formats.source import Source
from .common.options import Command, input_file, output_file, output_table, report_file
from .common.summary import Summary, progress, summarised

_SHARE = click.FloatRange(0, 1, min_open=True)


def say(message: str) -> None:
    click.echo(message, err=True)


def _check_model_path(_context: click.Context, _option: click.Parameter, path: str | None) -> str | None:
    if path:
        check_writable(Path(path) / "1.model" if Path(path).is_dir() else path)
    return path


def _columns(*names: str, help: str) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, metavar="COL", help=f"{help} May be repeated.")


@click.command("learn")
@input_file
@click.option("--label", required=True, metavar="COL", help="The column to predict.")
@click.option("--task", type=click.Choice(["classification", "regression"]), help="By default the labels decide.")
@click.option("--time", metavar="COL", help="The column that says when each event happened.")
@_columns("--key", "keys", help="A column of ids, such as cards, whose history is kept.")
@click.option("--delay", metavar="ROWS|TIME", help="Each label arrives this late, as in 1000 or 7d.")
@click.option("--label-time", metavar="COL", help="Or the column that says when it arrived.")
@click.option("--weight", metavar="COL", help="The column that says how much each row counts.")
@click.option("--model", type=click.Path(), callback=_check_model_path, help="Save the model: a file, or a folder.")
@output_table(required=False)
@click.option("--probabilities", is_flag=True, help="Also give OUT each class's probability, as served.")
@report_file
@output_file("--draw", metavar="OUT", help="Write the tree as text, or for Graphviz if OUT ends in .dot.")
@click.option("--positive", metavar="CLASS", help="The class that a threshold is for: true, 1 or the rarest.")
@click.option("--threshold", type=_SHARE, help="Predict that class from this probability on.")
@click.option("--target-precision", type=_SHARE, help="Or choose the threshold for this precision.")
@click.option("--target-recall", type=_SHARE, help="Or for this recall.")
@_columns("--use", help="Learn only from the columns named so.")
@_columns("--ignore", help="A column to leave out.")
@_columns("--nominal", help="A column of categories that look like numbers.")
@_columns("--numeric", help="A column of numbers in which text is missing.")
@click.option("--day-first/--month-first", default=None, help="How to read 01/02/2024, if no other date tells.")
@click.option("--serve", type=click.Choice(["blend", "tree"]), help="By default blend; tree is S-CVFDT alone.")
@click.option("--trees", default=1, help="More than 1 makes a forest.")
@click.option("--method", type=click.Choice(["scvfdt", "cvfdt", "vfdt"]), help="By default scvfdt.")
@click.option("--leaves", type=click.Choice(["mixed", "plain"]), help="By default mixed; plain is the paper's.")
@click.option("--splits", type=click.Choice(["eager", "hoeffding"]), help="By default eager; hoeffding is the paper's.")
@click.option("--max-window", type=int, help="The most rows in the tree's window; by default 56,000.")
@click.option("--memory-mb", type=int, help="The cap on the windows, the trees and a fit; by default 256.")
@click.option("--history-mb", type=int, help="The cap on the keys' history; by default 256.")
@click.option("--seed", type=int, help="Decides what each tree of a forest sees.")
@click.option("--threads", type=int, help="For a forest; by default one per core.")
@summarised
def command(
    source: Source,
    label: str,
    delay: str | None,
    label_time: str | None,
    model: str | None,
    output: str | None,
    probabilities: bool,
    report: str | None,
    draw: str | None,
    **options: Any,
) -> Summary:
    """Learn to predict a class or a number, and say how well the served model would have done.

    With -o, FILE's rows are written with a `prediction`: as it would have been served if labels are late, and else
    the tree's from just before it learned the row.
    """
    if delay is not None and label_time is not None:
        raise click.UsageError("give either --delay or --label-time")
    if probabilities and not output:
        raise click.UsageError("--probabilities needs -o")
    from ..models.evaluation.replay.lesson import FileLesson, LabelDelay
    from ..models.evaluation.replay.summary import Findings
    from ..models.serving.registry import write_model
    from ..models.settings import LearnerSettings
    from ..models.tree.warm_up import compilation_notice

    settings = LearnerSettings(**{name: value for name, value in options.items() if value is not None})
    late = None if delay is None else LabelDelay.parse(delay)
    late = late if label_time is None else LabelDelay(column=label_time)
    with compilation_notice(say), progress("rows") as count:
        lesson = FileLesson(
            source, label, settings, late, writes=bool(output), probabilities=probabilities, charted=bool(report)
        )
        if draw and lesson.settings.task == "regression":
            raise click.UsageError(f"{label!r} is a number, whose model has no tree to --draw")
        if output:
            write_table(lesson.written(count), output)
        else:
            for _ in lesson.answers(count):
                pass
        learned = lesson.final_model()
    findings = Findings(lesson, learned)
    for note in findings.notes():
        source.note(note)
    if model:
        write_model(learned, model)
    if draw:
        with atomic_file(draw) as file:
            file.write(f"{learned.to_graphviz() if draw.lower().endswith('.dot') else learned.to_text()}\n".encode())
    if report:
        from ..topology.web.report import write_report

        write_report(report, "learn", Path(source.name).name, findings.report())
    return findings.summary()
