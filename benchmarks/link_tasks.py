"""Pairs of tables to link, cut from tables with known entities. Each side keeps the answer in `entity`."""

import numpy as np
import polars as pl

from benchmarks import records
from benchmarks.harness import DATA


def read(name):
    return pl.read_csv(DATA / "records" / f"{name}.csv.gz", infer_schema=False).drop("id")


def by_source(table, *sources):
    sources = sources or table["source"].unique().sort()
    return [table.filter(source=source).drop("source") for source in sources]


def dealt(table, seed=0):
    """One row of each entity to each side. An entity with one row goes to either."""
    table = table.sample(fraction=1, shuffle=True, seed=seed)
    turn = pl.int_range(pl.len()).over("entity")
    side = (turn + pl.col("entity").rank("dense")) % 2
    return [table.filter(turn < 2, side == at).drop("source", strict=False) for at in range(2)]


def overlapping(left, right, share, seed=0):
    """Keep this share of the common entities on both sides, and each of the others on one."""
    common = left["entity"].filter(left["entity"].is_in(right["entity"].implode())).unique().sort()
    draws = np.random.default_rng(seed).random(len(common))
    gone = (draws >= share) & (draws < (1 + share) / 2), draws >= (1 + share) / 2
    sides = zip((left, right), gone, strict=True)
    return [side.filter(~pl.col("entity").is_in(common.filter(out).implode())) for side, out in sides]


def disguised(table):
    """Without `entity`, with other headers, and with the columns in reverse."""
    names = [name for name in table.columns if name != "entity"][::-1]
    return table.select(pl.col(name).alias(f"c{at}") for at, name in enumerate(names))


def _guides():
    table = read("fodors_zagats")
    return table.filter(pl.col("phone").str.contains("/")), table.filter(~pl.col("phone").str.contains("/"))


def _childcare():
    sides = by_source(
        read("chicago_childcare"), "CPS_Early_Childhood_Portal_scrape.csv", "chapin_dfss_providers_2011_070212.csv"
    )
    return [side.unique("entity", keep="first", maintain_order=True) for side in sides]


#: The weights of the model are fitted on these.
FITTED = {
    "abt_buy": lambda: by_source(read("abt_buy")),
    "amazon_google": lambda: by_source(read("amazon_google")),
    "dblp_acm": lambda: by_source(read("dblp_acm")),
    "febrl3": lambda: dealt(read("febrl3")),
    "historical_50k": lambda: dealt(read("historical_50k")),
    "musicbrainz 1, 2": lambda: by_source(read("musicbrainz_20k"), "1", "2"),
    "affiliations": lambda: dealt(read("affiliations")),
    "households": lambda: dealt(records.people(8000, household=4)),
    "few people": lambda: dealt(records.people(120, household=2)),
    "firms": lambda: dealt(records.companies(6000)),
    "firm names": lambda: dealt(records.companies(6000, seed=1).select("company", "city", "entity")),
    "products": lambda: dealt(records.products(6000)),
}
#: These were set aside until the model was final.
HELD_OUT = {
    "fodors_zagats": _guides,
    "chicago_childcare": _childcare,
    "musicbrainz 3, 5": lambda: by_source(read("musicbrainz_20k"), "3", "5"),
    "cddb": lambda: dealt(read("cddb")),
    "cora": lambda: dealt(read("cora")),
    "sigmod22_notebooks": lambda: dealt(read("sigmod22_notebooks")),
    "chinese": lambda: dealt(records.chinese(6000)),
    "citations": lambda: dealt(records.citations(6000)),
    "offers": lambda: dealt(records.offers(4000)),
}
