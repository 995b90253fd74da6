"""`driftmill rules`: positive and negative association rules of a file."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ..formats.source import Source
from .common.options import input_file, output_table, report_file
from .common.summary import Summary, summarised
from .itemsets import WHOLE, fraction, layout_options, read_input, search_options, threshold_options, write_counted

_REPORTED_RULES = 100_000


@click.command("rules")
@threshold_options
@click.option("--min-confidence", type=fraction, metavar="F", required=True, help="As 0.8, 80% or 4/5.")
@click.option("--min-lift", type=click.FloatRange(0), metavar="L", help="Above 1, X makes Y likelier.")
@click.option("--negative", is_flag=True, help="Add X => not Y, not X => Y and not X => not Y.")
@click.option("--antecedent", metavar="ITEM", multiple=True, help="X must have this item; * matches any text.")
@click.option("--consequent", metavar="ITEM", multiple=True, help="Y must have this item; * matches any text.")
@click.option("--max-antecedent", type=WHOLE, metavar="N", help="The most items in X.  [default: no limit]")
@click.option("--max-consequent", type=WHOLE, metavar="N", default=1, help="The most items in Y.")
@click.option("--prune", is_flag=True, help="Drop a rule if part of its X gives the same Y with no less confidence.")
@click.option(
    "--sort-by",
    type=click.Choice(["lift", "confidence", "support", "leverage", "conviction"]),
    default="lift",
    help="What makes a rule the best.",
)
@search_options
@output_table()
@report_file
@layout_options
@input_file
@summarised
def command(
    source: Source, output: str, report: str | None, layout: dict[str, Any], threads: int | None, **options: Any
) -> Summary:
    """Find rules X => Y in FILE's baskets: those with all the items X tend to have the items Y.

    FILE is read as by `itemsets`. Give --min-support or --min-count, which count the baskets where the whole rule
    holds. Thresholds are inclusive.
    """
    import polars as pl

    from ..batch.itemsets.plan import find_rules
    from ..batch.itemsets.query import RuleQuery
    from ..batch.itemsets.results.negative import FORMS
    from ..batch.itemsets.results.selection import top
    from ..batch.itemsets.results.tables import for_display
    from ..batch.itemsets.workers import Workers

    query = RuleQuery(**options)
    baskets, summary = read_input(source, layout, query)
    result = find_rules(baskets, query, Workers.local(threads))
    forms = Counter(dict.fromkeys(FORMS, 0))
    best: list[pl.DataFrame] = []

    def keep_best() -> None:
        best[:] = top([pl.concat(best)], query.sort_by, _REPORTED_RULES)

    def observed() -> Iterator[pl.DataFrame]:
        for batch in result.batches():
            if query.negative:
                forms.update(dict(batch["form"].value_counts().iter_rows()))
            if report:
                best.append(batch)
                if sum(map(len, best)) > 2 * _REPORTED_RULES:
                    keep_best()
            yield batch

    summary |= {"max_consequent": query.max_consequent, "rules": write_counted(observed(), output, "rules")}
    summary |= {"forms": dict(forms)} if query.negative else {}
    if report:
        from ..topology.web.report import write_report

        keep_best()
        # A page shows three digits, and all seventeen would double its size.
        shown = for_display(best[0].with_columns(pl.col(pl.Float64).round_sig_figs(7)))
        write_report(report, "rules", Path(source.name).name, summary | {"sort_by": query.sort_by, "top_rules": shown})
    return summary
