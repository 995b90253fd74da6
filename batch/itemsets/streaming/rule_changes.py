"""What consumers see of the windows: the current rules, and the rules that appeared and vanished."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ....core.jit.kernels import Array
from ....core.packing import pack, unpack
from ..results.selection import best_first
from ..results.tables import for_display
from .windows import Closed

_SIDES = ("antecedent", "consequent")
_IDENTITY = (*_SIDES, "form")
_SHOWN_RULES = 50

_X_HASH, _Y_HASH = (
    pl.col(side).list.eval(pl.element().cast(pl.String).hash(seed)).list.sum() for seed, side in enumerate(_SIDES)
)
_SIDES_HASH, _FORM_HASH = _X_HASH + _Y_HASH, pl.col("form").cast(pl.String).hash(len(_SIDES))


def _digests(rules: pl.DataFrame) -> pl.Series:
    """64 bits for each rule, whatever the order of its items. They are never stored, so the hash may change."""
    if not rules.height:
        return pl.Series(dtype=pl.UInt64)
    return rules.select_seq(_SIDES_HASH + _FORM_HASH if "form" in rules.columns else _SIDES_HASH).to_series()


def _missing(digests: pl.Series, others: pl.Series) -> Array:
    return np.flatnonzero(~digests.is_in(others.implode()).to_numpy())


def _sorted_rows(rules: pl.DataFrame, wanted: Array) -> list[tuple[bytes, dict[str, Any]]]:
    """Some rules as a message key and a dict each, in an order that depends on nothing but the rules."""
    rows = []
    for rule in rules[wanted].to_dicts():
        rule["antecedent"].sort()
        rule["consequent"].sort()
        rows.append((msgspec.json.encode({name: rule[name] for name in _IDENTITY if name in rule}), rule))
    return sorted(rows, key=itemgetter(0))


class Board:
    """A rule is known by its items and form. Its measures change with nearly every window, which is no event."""

    def __init__(self, measure: str, saved: Mapping[str, bytes]) -> None:
        self._measure = measure
        self._rules = pl.DataFrame(unpack(saved["rules"], "the saved rules") if "rules" in saved else {})
        self._digests = _digests(self._rules)
        self.figures: dict[str, Any] = unpack(saved["figures"], "the saved rules") if saved else {"windows": 0}
        self._unsaved = False
        self._unpublished: tuple[Closed, dict[str, Any]] | None = None

    def changes(self) -> dict[str, bytes | None]:
        changed: dict[str, bytes | None] = {"figures": pack(self.figures)}
        if self._unsaved:
            changed["rules"], self._unsaved = pack(self._rules.to_dict(as_series=False)), False
        return changed

    def post(self, closed: Closed) -> list[tuple[bytes, bytes]]:
        """Take a window. Return a key and a message for each rule that came or went."""
        window = {"start": closed.start, "end": closed.end, "baskets": closed.baskets}
        self._unpublished, self.figures = (closed, window), {"windows": self.figures["windows"] + 1}
        digests = _digests(closed.rules)
        gone, new = _missing(self._digests, digests), _missing(digests, self._digests)
        changes = [("vanished", *row) for row in _sorted_rows(self._rules, gone)]
        changes += [("appeared", *row) for row in _sorted_rows(closed.rules, new)]
        identity = [closed.rules[name] for name in closed.rules.columns if name in _IDENTITY]
        self._rules, self._digests = pl.DataFrame(identity), digests
        self._unsaved |= bool(changes)
        return [
            (
                key,
                msgspec.json.encode({"id": f"{closed.end}:{number}", "change": change, "window": window, "rule": rule}),
            )
            for number, (change, key, rule) in enumerate(changes)
        ]

    def news(self) -> dict[str, bytes]:
        """The last window and its rules, best first, as JSON; nothing if they were given before."""
        if self._unpublished is None:
            return {}
        (closed, window), self._unpublished = self._unpublished, None
        rules = best_first(closed.rules, self._measure) if closed.rules.width else closed.rules
        problem = {"problem": closed.problem} if closed.problem else {}
        self.figures |= {f"window_{name}": value for name, value in window.items()} | problem
        if not problem:  # "0 rules" would be a finding, and there is none.
            self.figures |= {"rules": rules.height, "top_rules": for_display(rules.head(_SHOWN_RULES))}
        return {"window": msgspec.json.encode(window | problem), "rules": rules.write_json().encode()}
