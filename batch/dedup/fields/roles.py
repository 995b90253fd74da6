"""What it means that a column differs between rows of the same name.

Where names recur, a table has a row for each payment, filing or year, and some columns describe that occasion. If the
names were typed afresh each time, the task is to resolve them, and those columns are noise. If they are copied letter
for letter, there is nothing in them to resolve: the rows are the occasions, and those columns tell them apart.
"""

from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import Array
from ..blocking.pairs import random_pairs, sample
from ..scoring.compare import BLANK, CONTAINED, DIFFERENT, LEVELS, MISSPELT, MOSTLY, PARTLY, Comparer, compare_pairs
from .columns import NAMING_KINDS, Field, Kind, of_kinds
from .tokens import Records

_SAMPLE_PAIRS = 3000
_FEWEST_PAIRS = 8
_NEVER_PAIRS, _NEVER_AGREES, _SELDOM_AGREES = 20, 0.85, 0.6
_RECURRING_ROWS, _LEDGER_ROWS = 0.15, 0.6  # Shares of rows that have the name of an earlier one.
_RETYPED, _RETYPED_IN_CROWDS = 0.05, 0.1  # Shares of the distinct spellings.
_LINKED_BITS = 2  # More than a name tells of a namesake, which is their sex.
_CROWD, _CROWD_SHARE = 10, 0.001  # Rows with one spelling are a crowd from this count and share.
_CROWDED_ROWS = 0.08  # A share of all rows.
_MEASURES = (Kind.DATE, Kind.YEAR, Kind.NUMBER, Kind.AMOUNT, Kind.STAMP)
_CONTACTS = (Kind.EMAIL, Kind.PHONE, Kind.PLACE)
_NO_VETO = len(LEVELS)


class Roles(NamedTuple):
    """By field."""

    noise: Array  # Duplicates are not expected to agree in it.
    occasional: Array  # Nor does it tell duplicates from relatives.
    veto: Array  # The level from which it makes two rows different, whatever else they share.


def plain_roles(fields: list[Field]) -> Roles:
    """What the kinds alone say. Measurements name nothing, so rows that have only those must agree in all."""
    veto = _NO_VETO if of_kinds(fields, *NAMING_KINDS).any() else MISSPELT
    return Roles(of_kinds(fields), of_kinds(fields), np.full(len(fields), veto))


class _Compared(NamedTuple):
    """A sample of pairs."""

    pairs: Array
    levels: Array
    bits: Array

    def where(self, kept: Array) -> "_Compared":
        return _Compared(*(values[kept] for values in self))

    def mostly(self, least: int, share: float, fewest: int = _FEWEST_PAIRS) -> Array:
        """By field: whether more than this share of the pairs that fill it are at level `least` or worse."""
        filled = (self.levels != BLANK).sum(axis=0)
        mostly: Array = (filled >= fewest) & ((self.levels >= least).sum(axis=0) > share * filled)
        return mostly


def _named(best: _Compared, names: Array) -> _Compared:
    """The pairs whose names agree, and are as complete as most."""
    filled = (best.levels[:, names] != BLANK).sum(axis=1)
    return best.where((best.levels[:, names] <= CONTAINED).all(axis=1) & (filled >= max(np.median(filled), 1)))


def _retyped(named: _Compared, records: Records) -> _Compared:
    """The pairs that spell one name in two ways. Many names are nearly another, so contacts must bear it out."""
    spellings, levels = records.spellings[named.pairs], named.levels
    contacts = levels[:, of_kinds(records.fields, *_CONTACTS)]
    return named.where(
        (spellings[:, 0] != spellings[:, 1])
        & (levels[:, records.names] <= MISSPELT).all(axis=1)
        & ((contacts == BLANK).all(axis=1) | ((contacts != BLANK) & (contacts <= CONTAINED)).any(axis=1))
        & of_kinds(records.fields, Kind.NAME).any()  # A code that is nearly another is just another.
    )


def _are_linked(usual: _Compared, strangers: _Compared, differing: Array, names: Array) -> bool:
    """Whether namesakes share more than chance explains, even those that differ most in the `differing` fields."""
    conflicts = (usual.levels[:, differing] >= PARTLY).sum(axis=1)
    apart = usual.where(conflicts >= np.quantile(conflicts, 0.75))
    shared, by_chance = (np.median(some.bits[:, ~names].sum(axis=1)) for some in (apart, strangers))
    return bool(shared > by_chance + _LINKED_BITS)


def find_roles(records: Records, comparer: Comparer, candidates: Array, present: Array) -> Roles:
    """`candidates` pairs rows with their best candidates, and `present` says which rows count."""

    def compared(pairs: Array) -> _Compared:
        pairs = sample(pairs, _SAMPLE_PAIRS)
        return _Compared(pairs, *compare_pairs(records.rows, pairs, comparer))

    kinds, roles, rows = partial(of_kinds, records.fields), plain_roles(records.fields), np.count_nonzero(present)
    if not records.names.any() or len(candidates) < _FEWEST_PAIRS:
        return roles
    best = compared(candidates)
    named = _named(best, records.names)
    # A large live index offers only its latest rows.
    rows_per_pair = len(candidates) / len(best.pairs) * rows / np.count_nonzero(present[candidates[0, 0] :])
    # A few notes or codes that never agree would hide every match. What links other pairs is no noise.
    noise = kinds(Kind.TEXT, Kind.CODE)
    for some in (named, best):
        noise &= some.mostly(DIFFERENT, _NEVER_AGREES, _NEVER_PAIRS)
    plain = roles._replace(noise=noise)
    recurring = len(named.pairs) * rows_per_pair >= _RECURRING_ROWS * rows
    if not recurring or len(namesakes := records.namesakes(present)) < _FEWEST_PAIRS:
        return plain

    # Candidates are chosen for what they share, so they cannot show how much rows of one name share as a rule.
    usual, measures = compared(namesakes), kinds(*_MEASURES)
    varying = usual.mostly(MISSPELT, _SELDOM_AGREES) & ~records.names
    if any(field.is_birth for field in compress(records.fields, varying)):  # They are just namesakes.
        return plain
    spellings, sizes = np.unique(records.spellings[: records.count][present], return_counts=True)
    is_crowd = (sizes >= max(_CROWD, _CROWD_SHARE * rows)) & (spellings != 0)
    crowded = sizes[is_crowd].sum() > _CROWDED_ROWS * rows
    if not crowded and not _are_linked(usual, compared(random_pairs(present)), varying & measures, records.names):
        return plain

    retyped = _retyped(named, records)
    variants = len(np.unique(np.sort(records.spellings[retyped.pairs], axis=1), axis=0)) * rows_per_pair
    # If retyped rows agree where others vary, they are careless copies of an occasion.
    occasional = varying & measures & retyped.mostly(MISSPELT, _SELDOM_AGREES, _FEWEST_PAIRS // 2)
    messy = variants > (_RETYPED_IN_CROWDS if crowded else _RETYPED) * len(spellings)
    if messy and 2 * occasional.sum() >= varying[measures].sum():
        if not crowded:  # A few rows of one title and different years are versions.
            occasional &= ~kinds(Kind.YEAR) & usual.mostly(MISSPELT, _NEVER_AGREES)
        if crowded or occasional[kinds(Kind.DATE)].any():
            # A small firm files with the same inventors each time, and only a large one shows that they vary.
            usual, retyped = (
                some.where(np.isin(records.spellings[some.pairs], spellings[is_crowd]).sum(axis=1) > 0)
                for some in (usual, retyped)
            )
            lists = kinds(Kind.TEXT, Kind.CODE, Kind.CATEGORY) & usual.mostly(PARTLY, 0.5) & ~records.names
            occasional |= lists & retyped.mostly(MISSPELT, _SELDOM_AGREES, _FEWEST_PAIRS // 2)
        return roles._replace(noise=noise | occasional, occasional=occasional)

    telling = measures if len(namesakes) > _LEDGER_ROWS * rows else kinds(Kind.DATE)
    if varying[telling].any() and not varying[kinds(*_CONTACTS)].any():  # Branches are no occasions.
        return roles._replace(veto=np.where(measures, MISSPELT, MOSTLY))
    return plain
