"""Tell from the cells alone which columns are a person's own, and which the members of a household share."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from . import normalise

_SAMPLE_ROWS = 30_000  # Enough for some housemates to meet, even in a shuffled table of millions.
_GENERATION_YEARS = 25
_WORD = r"[^\W\d]+(?:['.-]+[^\W\d]*)*"
ONE_NAME = re.compile(_WORD)
FULL_NAME = re.compile(rf"{_WORD}(?:,? {_WORD}){{0,3}}")
_DAY = re.compile(r"\d{8}")


def spans_generations(dates: Sequence[str]) -> bool:
    """Whether these are spread like dates of birth. Those of visits and orders lie within a few years."""
    years = sorted(int(day[:4]) for day in map(normalise.date, dates) if _DAY.fullmatch(day))
    return bool(years) and years[-1 - len(years) // 10] - years[len(years) // 10] >= _GENERATION_YEARS


def variety_at_home(names: Sequence[pl.Series], homes: Sequence[pl.Series]) -> Array:
    """By name: how often rows that agree in one of `homes` differ in it, against the name that differs most.

    A given name gets 1. A family name is shared under one address or phone, and a town under one postcode too.
    """
    cells = pl.DataFrame([name.head(_SAMPLE_ROWS).str.to_lowercase() for name in names])
    logs = np.zeros(len(names))
    for home in (home.head(_SAMPLE_ROWS) for home in homes):
        order = home.arg_sort()
        housemates = (home[order] == home[order].shift()).fill_null(False)
        differing = cells[order].select(pl.all() != pl.all().shift()).filter(housemates).sum()
        logs += np.log(np.array(differing.row(0)) + 2) / len(homes)
    variety: Array = np.exp(logs - logs.max())
    return variety
