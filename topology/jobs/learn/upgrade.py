"""Takes up the waiting rows of a checkpoint in format 1, which saved each as a part of its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ....core.packing import unpack
from ....formats.messages.decoder import MessageDecoder
from .join import ID, LABEL, NOTHING, ORIGIN, OWN, ROW, TEXT, Arrivals, Join


def upgrade_joins(events: Join, predictions: Join, saved: Mapping[str, bytes]) -> list[str]:
    """Offers the rows to the joins, and gives the names of their old parts."""
    names = [name for name in saved if name.startswith(("unjoined:", "unscored:"))]
    found: dict[tuple[str, int], list[tuple[int, str, Any]]] = {}
    for name in names:
        (join, row_id), (time_ms, side, payload) = name.split(":", 1), unpack(saved[name], "a waiting row")
        found.setdefault((join, side), []).append((time_ms, row_id, payload))
    for (join, side), entries in found.items():
        times, ids, payloads = zip(*sorted(entries), strict=True)
        times_ms, table = np.array(times, np.int64), pl.DataFrame({ID: ids})
        if side == LABEL:
            labels = Arrivals(table.with_columns(pl.Series(TEXT, payloads)), times_ms)
            (events if join == "unjoined" else predictions).offer(NOTHING, labels)
        elif (join, side) == ("unscored", ROW):
            predictions.offer(Arrivals(table.with_columns(pl.Series(f"{OWN}prediction", payloads)), times_ms), NOTHING)
        else:
            table = table.hstack(pl.DataFrame([origin[1:] for origin, _ in payloads], ORIGIN, orient="row"))
            for part in MessageDecoder().decode([text for _, text in payloads])[0]:
                rows = pl.DataFrame([*part.table, *table[part.message]])
                events.offer(Arrivals(rows, times_ms[part.message]), NOTHING)
    return names
