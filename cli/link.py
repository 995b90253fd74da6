"""`driftmill link`: pair the rows of two tables that describe the same things."""

import copy
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from ..core.errors import DriftmillError
from ..formats.output import write_table
from ..formats.source import Source
from .common.options import input_file, output_table, report_file
from .common.review import READ_FILE, REPORTED, check_review, keep_inputs, read_sheets, review_options, write_review
from .common.summary import Summary, summarised

_READING = [field.name for field in fields(Source) if field.name != "path"]


def _for_both_files(command: click.Command) -> click.Command:
    """Call FILE LEFT, and give RIGHT a twin of each option for reading it."""
    command.params[0].metavar = "LEFT"
    for option in [param for param in command.params if isinstance(param, click.Option) and param.name in _READING]:
        twin = copy.copy(option)
        twin.name, twin.opts = f"right_{option.name}", [f"--right-{option.opts[0][2:]}"]
        twin.help, option.help = f"As {option.opts[0]}, for RIGHT.", str(option.help).replace("FILE", "LEFT")
        command.params.append(twin)
    return command


@_for_both_files
@click.command("link")
@input_file
@click.argument("right", type=READ_FILE)
@output_table(required=False)
@click.option("--many", type=click.Choice(["left", "right", "both"]), help="The side whose rows may share a partner.")
@click.option("--ignore", multiple=True, metavar="COL", help="Do not match on this column, in either file.")
@click.option("--threshold", type=float, default=0.5, help="The least probability of a link.")
@review_options
@report_file
@summarised
def command(
    source: Source,
    right: str,
    output: str | None,
    review: str | None,
    review_pairs: int,
    labels: tuple[str, ...],
    report: str | None,
    **options: Any,
) -> Summary:
    """Link the rows of LEFT and RIGHT that describe the same person, firm, product or work, whatever their headers."""
    from ..batch.dedup.linking.api import Linkage
    from ..formats.tables.reader import read_table

    if not (output or review or report):
        raise click.UsageError("give -o, --review or --report")
    keep_inputs((right, *labels), (output, review, report))
    check_review(review)
    other = Source(right, **{name: options.pop(f"right_{name}") for name in _READING if f"right_{name}" in options})
    tables = [read_table(source)]
    try:
        tables.append(read_table(other))
    except DriftmillError as error:
        raise DriftmillError(re.sub(f"--(?={'|'.join(_READING).replace('_', '-')})", "--right-", str(error))) from error
    found = Linkage(*tables, labels=read_sheets(labels), **options)

    summary: Summary = {"left_rows": tables[0].height, "right_rows": tables[1].height, "links": len(found.pairs)}
    summary |= {"expected_wrong": round(float((1 - found.probabilities).sum()))}
    summary |= {"labels": found.answers.summary()} if labels else {}
    summary |= {"review_pairs": write_review(found.review(review_pairs), review)} if review else {}
    summary["paired_columns"] = found.paired_columns()
    if aside := {side: columns for side, columns in found.set_aside().items() if columns}:
        summary["set_aside"] = aside
    if report:
        from ..topology.web.report import write_report

        title = f"{Path(source.name).name} and {Path(other.name).name}"
        write_report(report, "link", title, summary | found.figures(REPORTED))
    if output:
        links = found.table()
        del found, tables  # Writing needs memory of its own.
        write_table([links], output)
    return summary
