"""`driftmill itemsets`, and the options that it shares with `rules`, `randomize` and `feed`."""

import functools
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import click

from ..formats.source import Source
from .common.options import Command, input_file, output_table
from .common.summary import Summary, progress, summarised

if TYPE_CHECKING:
    import polars as pl

    from ..batch.itemsets.privacy import Randomised
    from ..batch.itemsets.query import Query
    from ..formats.baskets.item_lists import Baskets

WHOLE = click.IntRange(1, 2**31 - 1)
_LAYOUT = ("layout", "basket_column", "item_column", "quantity_column", "ignore", "category", "bins", "match_case")


def fraction(text: str) -> float:
    """0.05, 5% or 1/20."""
    try:
        value = Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except (ValueError, ZeroDivisionError):
        value = Fraction(-1)
    if not 0 <= value <= 1:
        raise click.BadParameter(f"{text!r} is not a fraction from 0 to 1, such as 0.05, 5% or 1/20")
    return float(value)


def _all_of(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda inner, outer: outer(inner), reversed(decorators), command)


def layout_options(command: Command) -> Command:
    """Add the options that say how FILE holds its baskets. The command receives them as the dict `layout`."""

    @click.option(
        "--layout",
        type=click.Choice(["lines", "long", "lists", "onehot", "table"]),
        help="How FILE holds its baskets, if that is not detected rightly.",
    )
    @click.option("--basket-column", metavar="COL", multiple=True, help="Rows that agree in these form a basket.")
    @click.option("--item-column", metavar="COL", help="The column with the item, or with a list of items.")
    @click.option("--quantity-column", metavar="COL", help="A row with zero or less here is no purchase.")
    @click.option("--ignore", metavar="COL", multiple=True, help="Take no items from this column.")
    @click.option("--category", metavar="COL", multiple=True, help="This column's numbers are codes, not amounts.")
    @click.option("--bins", type=click.IntRange(2), default=4, help="Ranges for each column of numbers in a table.")
    @click.option("--match-case", is_flag=True, help="Items that differ in letter case are different items.")
    @functools.wraps(command)
    def with_layout(**options: Any) -> Any:
        layout = {name: options.pop(name) for name in _LAYOUT}
        return command(layout=layout, **options)

    return with_layout


threshold_options = _all_of(
    click.option("--min-support", type=fraction, metavar="F", help="The least share of baskets: 0.01, 1% or 1/100."),
    click.option("--min-count", type=WHOLE, metavar="N", help="The least number of baskets."),
)
search_options = _all_of(
    click.option("--max-length", type=WHOLE, metavar="N", help="The most items in all.  [default: no limit]"),
    click.option("--top", type=WHOLE, metavar="K", help="Keep only the best K."),
    click.option(
        "--method",
        type=click.Choice(["eclat", "apriori", "cepnr"]),
        default="eclat",
        help="apriori counts level by level; cepnr finds the signed itemsets of MR-CEPNR.",
    ),
    click.option("--threads", type=click.IntRange(1, 1024), help="[default: one for each core]"),
)


def read_input(source: Source, layout: dict[str, Any], query: "Query") -> tuple["Baskets | Randomised", Summary]:
    """FILE's baskets, and the start of a summary."""
    from ..batch.itemsets.inputs import purchases, read_file
    from ..batch.itemsets.plan import check_required
    from ..batch.itemsets.privacy import Randomised
    from ..formats.baskets.layouts import Layout

    baskets, name = read_file(source, Layout(**layout))
    check_required(baskets.labels, query)
    summary: Summary = {"layout": name, "baskets": len(baskets), "items": len(baskets.labels), **purchases(baskets)}
    if query.has_threshold:
        summary["min_count"] = query.threshold(len(baskets))
    return baskets, summary | (baskets.noise._asdict() if isinstance(baskets, Randomised) else {})


def write_counted(batches: Iterator["pl.DataFrame"], output: str, unit: str) -> int:
    """Write the batches and return their number of rows."""
    from ..formats.output import write_table

    rows = 0

    def counted() -> Iterator["pl.DataFrame"]:
        nonlocal rows
        for batch in batches:
            yield batch
            rows += batch.height
            advance(batch.height)

    with progress(unit) as advance:
        write_table(counted(), output)
    return rows


@click.command("itemsets")
@threshold_options
@click.option("--closed", is_flag=True, help="Only itemsets that no superset matches in count.")
@click.option("--maximal", is_flag=True, help="Only itemsets with no frequent superset.")
@click.option("--contains", metavar="ITEM", multiple=True, help="Only itemsets with this item; * matches any text.")
@click.option("--min-length", type=WHOLE, metavar="N", default=1, help="The fewest items.")
@click.option("--min-confidence", type=fraction, metavar="F", help="For --method cepnr.")
@search_options
@output_table()
@layout_options
@input_file
@summarised
def command(source: Source, output: str, layout: dict[str, Any], threads: int | None, **options: Any) -> Summary:
    """Find the sets of items that often occur together in FILE's baskets.

    FILE has one basket a line, or is a table of orders and items, a one-hot table, an ordinary table, or the output
    of `randomize`. Give --min-support, --min-count or --top. Thresholds are inclusive.
    """
    from ..batch.itemsets.plan import find_itemsets
    from ..batch.itemsets.query import ItemsetQuery
    from ..batch.itemsets.workers import Workers

    query = ItemsetQuery(**options)
    baskets, summary = read_input(source, layout, query)
    result = find_itemsets(baskets, query, Workers.local(threads))
    return summary | {"itemsets": write_counted(result.batches(), output, "itemsets")}
