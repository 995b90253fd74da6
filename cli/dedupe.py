"""`driftmill dedupe`: give each row of a table the id of its entity."""

from pathlib import Path
from typing import Any

import click

from ..core.errors import DriftmillError
from ..formats.output import check_table_path, write_table
from ..formats.source import Source
from .common.options import input_file, output_file, output_table, report_file
from .common.summary import Summary, summarised

_REPORTED_ENTITIES = 100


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
@output_file("--merged", metavar="OUT", help="Also write one merged row for each entity.")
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
    **options: Any,
) -> Summary:
    """Find the rows of FILE that describe the same person, firm, product or work."""
    from ..batch.dedup.api import check_id_column, resolve
    from ..batch.dedup.resolution import size_counts
    from ..formats.tables.reader import find_column, read_table

    if not (output or merged or report or truth or explain):
        raise click.UsageError("give -o, or one of --merged, --report, --truth and --explain")
    if merged:
        check_table_path(merged)
    table = read_table(source)
    if output or merged:
        check_id_column(table.columns, id_column)
    if truth:
        truth = find_column(table.columns, truth)
        options["ignore"] += (truth,)
    options["must_match"] = [[rule] if rule in table.columns else rule.split("+") for rule in options["must_match"]]
    options["synonyms"] = _read_synonyms(options["synonyms"]) if options["synonyms"] else {}
    found = resolve(table, **options)

    summary: Summary = {"rows": table.height, "entities": len(found.sizes)}
    summary |= {"duplicates": table.height - len(found.sizes), "largest_entity": int(found.sizes.max(initial=0))}
    summary |= found.scores(table[truth]) if truth else {}
    details: Summary = {"columns": {column["column"]: column["kind"] for column in found.columns()}}
    details |= {"evidence": {f"{a} and {b}": found.explain(a, b) for a, b in explain}} if explain else {}
    if merged:
        write_table([found.merged(id_column)], merged)
    if report:
        from ..topology.web.report import write_report

        figures = {"columns": found.columns(), "entity_sizes": size_counts(found.sizes)}
        write_report(
            report,
            "dedupe",
            Path(source.name).name,
            summary | figures | {"merges": found.least_certain(_REPORTED_ENTITIES)},
        )
    if output:
        table = table.with_columns(found.entity_ids.alias(id_column))
        del found  # Writing needs memory of its own.
        write_table([table], output)
    return summary | details
