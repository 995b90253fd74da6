"""A table that was stacked from files with different headers, so that its halves fill different columns."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ....core.jit.kernels import Array

_LEAST_COVERED, _LEAST_PART = 0.5, 0.002  # Shares of all rows.
_SAMPLED_ROWS, _MOST_TRIES = 20_000, 8


class Unstacked(NamedTuple):
    text: pl.DataFrame
    joined: dict[str, list[str]]  # For a column that now holds others too: all of them.
    unpaired: list[list[str]]  # Two columns that no row fills both of, with no match between their rows.


def _halves(text: pl.DataFrame, names: Sequence[str], tried: set[frozenset[str]]) -> tuple[str, str] | None:
    """The two fullest columns that no row fills both of, if they cover enough rows."""
    partial = [
        name
        for name in names
        if _LEAST_PART * text.height <= text[name].null_count() < text.height and text[name].has_nulls()
    ]
    if len(partial) < 2:
        return None
    filled = text[partial].gather_every(text.height // _SAMPLED_ROWS + 1).select(pl.all().is_not_null()).to_numpy()
    both = filled.T.astype(np.float32) @ filled.astype(np.float32)
    counts = both.diagonal()
    # Two sparse columns may miss each other by chance.
    covered = (
        (counts[:, None] + counts) * (both == 0) * (np.outer(counts, counts) >= min(5, len(filled) / 8) * len(filled))
    )
    for first, second in zip(
        *np.unravel_index(np.argsort(-covered, axis=None, kind="stable"), both.shape), strict=True
    ):
        if covered[first, second] < _LEAST_COVERED * len(filled):
            break
        if frozenset((partial[first], partial[second])) not in tried:
            return partial[first], partial[second]
    return None


def _side(text: pl.DataFrame, names: Sequence[str], own: str, other: str) -> tuple[Array, list[str]]:
    """The rows of the half that fills `own`, and the columns that the other half never fills."""
    others = text[other].is_not_null()
    alone = [name for name in names if name == own or not text[name].filter(others).count()]
    return text.select(pl.any_horizontal(pl.selectors.by_name(alone).is_not_null())).to_series().to_numpy(), alone


def _groups(pairs: Sequence[tuple[str, str]]) -> list[list[str]]:
    """Each column joins its best partner, so a whole name takes in both its parts. `pairs` are best first."""
    group_of: dict[str, int] = {}
    for at, pair in enumerate(pairs):
        known = next((group_of[name] for name in pair if name in group_of), at)
        group_of |= {name: known for name in pair if name not in group_of}
    groups = defaultdict(list)
    for name, group in group_of.items():
        groups[group].append(name)
    return list(groups.values())


def unstack(text: pl.DataFrame, names: Sequence[str]) -> Unstacked:
    """Join those of the columns `names` that hold the same thing for different rows, under the first one's name."""
    found, names, tried = Unstacked(text, {}, []), list(names), set[frozenset[str]]()
    while len(tried) < _MOST_TRIES and (halves := _halves(text, names, tried)):
        from .api import Linkage  # Few tables need its kernels.

        (left_rows, left), (right_rows, right) = (_side(text, names, *ends) for ends in (halves, halves[::-1]))
        tried |= {frozenset(halves)}
        sides = (text[names].filter(rows) for rows in (left_rows & ~right_rows, right_rows & ~left_rows))
        paired = Linkage(*sides, many="both").paired_columns()
        groups = _groups([(p["left"], p["right"]) for p in paired if p["left"] in left and p["right"] in right])
        if not groups:
            found.unpaired.append(list(halves))
            break
        for group in groups:
            first, *others = group = sorted(group, key=names.index)
            cells = pl.concat_str(pl.selectors.by_name(group), separator=" ", ignore_nulls=True).replace("", None)
            text = text.with_columns(cells.alias(first))
            found.joined[first] = [part for name in group for part in found.joined.pop(name, [name])]
            names = [name for name in names if name not in others]
    return found._replace(text=text)
