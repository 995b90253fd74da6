"""`driftmill randomize`: baskets that can be mined, yet in which every item can be denied."""

from typing import Any

import click

from ..formats.source import Source
from .common.options import input_file, output_table
from .common.summary import Summary, summarised
from .itemsets import WHOLE, layout_options, write_counted


@click.command("randomize")
@click.option(
    "--items",
    metavar="CATALOGUE",
    required=True,
    type=click.Path(exists=True, dir_okay=False),
    help="A public list of all possible items, one a line. Never make it from the private baskets.",
)
@click.option("--item-epsilon", type=float, metavar="E", required=True, help="2.2 reports 9 of 10 bits truly.")
@click.option(
    "--max-items", type=WHOLE, metavar="N", help="Cut longer baskets to N items, to bound a basket's epsilon."
)
@output_table()
@layout_options
@input_file
@summarised
def command(
    source: Source, items: str, item_epsilon: float, max_items: int | None, output: str, layout: dict[str, Any]
) -> Summary:
    """Flip each item of each basket in FILE at random.

    The output holds only the flipped bits, the catalogue and the chances p and q, so `itemsets` and `rules` correct
    their counts for it. Randomise a basket once only: every further release of it adds its epsilon again.
    """
    from ..batch.itemsets.inputs import read_private
    from ..batch.itemsets.privacy import as_tables
    from ..formats.baskets.layouts import Layout

    batches, summary = read_private(source, Layout(**layout), Source(items), item_epsilon, max_items)
    write_counted(as_tables(batches), output, "baskets")
    return summary
