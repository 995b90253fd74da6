"""The signs that two rows describe one thing. They mean the same in any tables, so one set of weights can start all."""

from collections.abc import Iterator

import numpy as np

from ....core.jit.kernels import Array
from ..fields.columns import Kind, of_kinds
from .candidates import Candidates
from .overlap import BLANK, WHOLE, Compared

#: Log-odds for a unit of each sign, as `python -m benchmarks.link weights` fits them.
WEIGHTS = {
    "cosine": 7.1,
    "distance": -0.6,
    "shared": 1.9,
    "least equal": -3.1,
    "most equal": -1.2,
    "least found": 3.9,
    "most found": 2.9,
    "least lost": 0.9,
    "most lost": -0.7,
    "least lost_short": -1.2,
    "most lost_short": 1.3,
    "least lost_codes": -2.8,
    "most lost_codes": 0.7,
    "least found_code": 2.5,
    "most found_code": 1.9,
    "least equal_code": 3.3,
    "most equal_code": -1.1,
    "least lost_rarest": -3.5,
    "most lost_rarest": 1.8,
    "crowd": -10.5,
    "other name": -2.0,
    "other date": -4.0,
    "other name and date": -0.7,
    "other code": -1.0,
    "other year": -2.0,
    "other sex": -0.2,
    "constant": -3.4,
}
RELATIVES = "other name and date"
_PERCENTS = np.arange(BLANK + 1)
#: By a cell's overlap: how much was found, whether all was, and whether there was nothing to compare.
CELL_SIGNS = np.column_stack([2 * _PERCENTS / WHOLE - 1, (_PERCENTS == WHOLE) - 0.5, 0 * _PERCENTS]).astype(np.float32)
CELL_SIGNS[BLANK] = 0, 0, 1


def text_signs(compared: Compared, most_rarity: float) -> Iterator[tuple[str, Array]]:
    """By pair: what the rows' words have in common. Each tally gives the lesser and the greater of its two sides."""
    left, right, nats = compared.left.tallies, compared.right.tallies, most_rarity + 2
    yield "cosine", compared.cosines
    yield "distance", np.log(1.02 - compared.cosines)
    yield "shared", np.log(0.1 + (left["equal"] + right["equal"] + left["found"] + right["found"]) / (4 * nats))
    for name in ("equal", "found", "lost", "lost_short", "lost_codes", "found_code", "equal_code", "lost_rarest"):
        as_share = name in ("equal", "found")
        sides = [
            side[name] / (side["words"] + 1e-6) if as_share else np.log1p(side[name] / nats) for side in (left, right)
        ]
        yield f"least {name}", np.minimum(*sides)
        yield f"most {name}", np.maximum(*sides)


def _missing(found: Candidates, *kinds: Kind) -> Array:
    """By pair: how much the worst cell of these kinds lacks, from 0 to 1, on the side that lacks less."""
    marks = [of_kinds(side, *kinds) & used for side, used in zip(found.fields, found.used, strict=True)]
    paired, sides = found.pairing.paired, (found.compared.left, found.compared.right)
    marks = [marks[0] | paired @ marks[1], marks[1] | marks[0] @ paired]  # One header is enough to tell a kind.
    least = [side.cells[:, columns].min(axis=1, initial=WHOLE) for side, columns in zip(sides, marks, strict=True)]
    missing: Array = (1 - np.maximum(*least) / np.float32(WHOLE)) ** 2
    return missing


def link_signs(found: Candidates, single: tuple[bool, bool] = (True, True)) -> Iterator[tuple[str, Array]]:
    """By pair, for each of WEIGHTS. `single` says, by side, that a row has one partner at most."""
    yield from text_signs(found.compared, found.most_rarity)
    # A likeness means less among many that are alike. Where a row may have many partners, they are no such crowd.
    yield "crowd", np.mean([found.crowds[side][found.pairs[:, side]] for side in range(2) if single[side]], axis=0)
    yield "other name", (name := _missing(found, Kind.NAME))
    yield "other date", (date := _missing(found, Kind.DATE))
    yield RELATIVES, name * date
    yield "other code", _missing(found, Kind.CODE, Kind.EMAIL)
    yield "other year", _missing(found, Kind.YEAR) > 0
    yield "other sex", _missing(found, Kind.SEX)
    yield "constant", np.ones(len(found.pairs), np.float32)
