"""Entities and the evidence for them, as reports and the dashboard show them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....core.jit.kernels import Array
from ..matcher import Matcher
from ..scoring.compare import LEVELS


def evidence_of(matcher: Matcher, pairs: Array) -> list[list[dict[str, Any]]]:
    """For each pair: its fields' levels and bits, the most telling first. Blank fields tell nothing."""
    levels, bits = matcher.evidence(np.ascontiguousarray(pairs, np.int32))
    return [
        [
            {"column": matcher.fields[at].label, "level": LEVELS[of_levels[at]], "bits": round(float(of_bits[at]), 1)}
            for at in np.argsort(-np.abs(of_bits), kind="stable")
            if LEVELS[of_levels[at]] != "blank"
        ]
        for of_levels, of_bits in zip(levels, bits, strict=True)
    ]


def telling_first(matcher: Matcher, pairs: Array, names: Sequence[str]) -> list[str]:
    """These columns, by how much they weigh in `pairs`. Those that only rules read, and then the rest, come last."""
    weights = dict.fromkeys(matcher.options.ruled_on(), 0.5)
    sums = np.abs(matcher.evidence(np.ascontiguousarray(pairs, np.int32))[1]).sum(axis=0)
    for field, bits in zip(matcher.fields, sums.tolist(), strict=True):
        weights[field.name] = weights.get(field.name, 1) + bits
    return sorted(names, key=lambda name: -weights.get(name, 0))


def shown_entity(
    entity_id: int, size: int, records: Mapping[Any, Mapping[str, Any]], link: Mapping[str, Any]
) -> dict[str, Any]:
    """`records` are by id, and `link` is the weakest among them."""
    listed = {"record_ids": list(records), "records": list(records.values())}
    return {"entity_id": entity_id, "size": size, **listed, "weakest_link": link}
