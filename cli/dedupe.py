"""`driftmill dedupe`: give each row of a table the id of its entity."""

from pathlib import Path
from typing import Any

import click

from ..core.errors import DriftmillError
from ..formats.output import check_table_path, write_table
from ..formats.source import Source
from .common.options import input_file, output_file, output_table, report_file
from .common.review import READ_FILE, REPORTED, check_review, keep_inputs, read_sheets, review_options, write_review
from .common.summary import Summary, summarised


def _assignments(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("give it as NAME=VALUE")
    return {name: value for name, _, value in (text.rpartition("=") for text in texts)}


def _weights(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    weights = _assignments(context, option, texts)
    return {name: click.FLOAT.convert(weight, option, context) for name, weight in weights.items()}


def _read_synonyms(path: str) -> dict[str, str]:
    from ..formats.tables.reader import read_table
    from ..formats.values.cells import as_text

    table = read_table(Source(path, header_line=0))
    if table.width != 2:
        raise DriftmillError(f"{path} must have two columns, a word and what to read it as, but has {table.width}")
    words, readings = (as_text(column).fill_null("") for column in table)
    return dict(zip(words, readings, strict=True))


@click.command("dedupe")
@input_file
@output_table(required=False)
@click.option("--ignore", multiple=True, metavar="COL", help="Do not match on this column.")
@click.option("--use", "columns", multiple=True, metavar="COL", help="Match on these columns only.")
@click.option("--kind", "kinds", multiple=True, metavar="COL=KIND", callback=_assignments, help="What a column holds.")
@click.option("--weight", "weights", multiple=True, metavar="COL=W", callback=_weights, help="Scale its evidence.")
@click.option(
    "--synonyms",
    type=click.Path(exists=True, dir_okay=False),
    help="A table with no header: a word or phrase, and what to read it as.",
)
@click.option("--must-match", multiple=True, metavar="COL[+COL]", help="Rows that are equal here are one entity.")
@click.option("--never-match", multiple=True, metavar="COL", help="Rows that differ here are never one entity.")
@click.option("--one-per", metavar="COL", help="An entity has at most one row from each source in this column.")
@click.option(
    "--threshold", type=float, help="The least probability of a match (0.5), or similarity for kcg and snm (0.7)."
)
@click.option("--method", type=click.Choice(["tokens", "kcg", "snm"]), default="tokens", help="How pairs are found.")
@click.option("--groups", type=int, help="The number of groups for kcg.  [default: one for 40 rows]")
@click.option("--window", type=int, help="The window for snm.  [default: 20]")
@click.option("--truth", metavar="COL", help="Report precision, recall and F1 against this column, and ignore it.")
@click.option("--explain", type=(int, int), multiple=True, metavar="ROW ROW", help="Show two rows' evidence; from 0.")
@click.option("--id-column", default="entity_id", help="The name of the new column.")
@click.option("--confidence", is_flag=True, help="Add the probability that each row is rightly placed.")
@click.option("--previous", type=READ_FILE, metavar="OLD_OUT", help="Keep the ids of an earlier output.")
@output_file("--merged", metavar="OUT", help="Also write one merged row for each entity.")
@review_options
@report_file
@summarised
def command(
    source: Source,
    output: str | None,
    merged: str | None,
    report: str | None,
    truth: str | None,
    explain: tuple[tuple[int, int], ...],
    id_column: str,
    confidence: bool,
    previous: str | None,
    review: str | None,
    review_pairs: int,
    labels: tuple[str, ...],
    **options: Any,
) -> Summary:
    """Find the rows of FILE that describe the same person, firm, product or work."""
    from ..batch.dedup.api import check_new_columns, resolve
    from ..formats.tables.reader import find_column, read_table

    if not (output or merged or report or truth or explain or review):
        raise click.UsageError("give -o, or one of --merged, --review, --report, --truth and --explain")
    if (confidence or review) and options["method"] != "tokens":
        raise click.UsageError("--confidence and --review go with the method tokens")
    if merged:
        check_table_path(merged)
    keep_inputs(labels, (output, merged, review, report))
    keep_inputs([previous], (merged, review, report))  # The new output may take the place of the last.
    check_review(review)
    table, earlier = read_table(source), read_table(Source(previous)) if previous else None
    if output or merged:
        check_new_columns(table.columns, id_column, confidence)
    if truth:
        truth = find_column(table.columns, truth)
        options["ignore"] += (truth,)
    options["must_match"] = [[rule] if rule in table.columns else rule.split("+") for rule in options["must_match"]]
    options["synonyms"] = _read_synonyms(options["synonyms"]) if options["synonyms"] else {}
    found = resolve(table, labels=read_sheets(labels), **options)

    summary: Summary = {"rows": table.height, "entities": len(found.sizes)}
    summary |= {"duplicates": table.height - len(found.sizes), "largest_entity": int(found.sizes.max(initial=0))}
    summary |= found.scores(table[truth]) if truth else {}
    summary |= {"ids": found.keep_ids(earlier, id_column)} if earlier is not None else {}
    summary |= {"labels": found.answers.summary(found.entity_ids.to_numpy())} if labels else {}
    summary |= {"review_pairs": write_review(found.review(review_pairs), review)} if review else {}
    details: Summary = {"columns": {column["column"]: column["kind"] for column in found.columns()}}
    details |= {"set_aside": found.set_aside()} if found.set_aside() else {}
    placeholders = {column["column"]: column["placeholders"] for column in found.columns() if "placeholders" in column}
    details |= {"placeholders": placeholders} if placeholders else {}
    details |= {"paired_columns": found.joined_columns} if found.joined_columns else {}
    for first, second in found.unpaired_columns:
        details["note"] = (
            f"no row has both {first} and {second}, and nothing paired the columns of the two kinds of row; "
            "if they come from two files, give them the same headers or try `driftmill link`"
        )
    details |= {"evidence": {f"{a} and {b}": found.explain(a, b) for a, b in explain}} if explain else {}
    if merged:
        write_table([found.merged(id_column)], merged)
    if report:
        from ..topology.web.report import write_report

        shown = {key: value for key, value in details.items() if key != "evidence"}
        write_report(report, "dedupe", Path(source.name).name, summary | shown | found.figures(REPORTED))
    if output:
        table = table.with_columns(found.entity_ids.alias(id_column), *([found.confidence()] if confidence else []))
        del found  # Writing needs memory of its own.
        write_table([table], output)
    return summary | details
