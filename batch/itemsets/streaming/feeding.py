"""A file's baskets as the values of Kafka messages, plain or randomised."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from ....core.errors import DriftmillError
from ....formats.baskets.item_lists import Baskets
from ....formats.baskets.layouts import Layout
from ....formats.source import Source
from ..inputs import purchases, read_file, read_private
from ..privacy import Randomised, as_table

MESSAGE_BYTES = 900_000  # Under a broker's default limit.
_BATCH_BASKETS = 50_000


def _plain(baskets: Baskets) -> Iterator[bytes]:
    for start in range(0, len(baskets), _BATCH_BASKETS):
        batch = Baskets(baskets.lists.section(start, start + _BATCH_BASKETS), baskets.labels)
        lines = pl.DataFrame({"items": batch.to_series()}).write_ndjson().encode()
        yield from lines.removesuffix(b"\n").split(b"\n")


def _randomised(batches: Iterator[Randomised]) -> Iterator[bytes]:
    """Each message has the catalogue in its first row, so that it can be read without any other."""
    for batch in batches:
        first, other = (len(as_table(batch.section(0, 1), stated).write_ndjson().encode()) for stated in (True, False))
        if first > MESSAGE_BYTES:
            raise DriftmillError(f"the catalogue does not fit into a message of {MESSAGE_BYTES:,} bytes; shorten it")
        rows = 1 + (MESSAGE_BYTES - first) // other
        for start in range(0, len(batch), rows):
            yield as_table(batch.section(start, start + rows), with_catalogue=True).write_ndjson().encode()


def messages(
    source: Source, catalogue: Source | None = None, item_epsilon: float | None = None, **layout: Any
) -> tuple[Iterator[bytes], dict[str, Any]]:
    """The messages and a summary. With a catalogue the baskets are randomised; a randomised file goes as it is."""
    if catalogue is not None and item_epsilon is not None:
        batches, summary = read_private(source, Layout(**layout), catalogue, item_epsilon)
        return _randomised(batches), summary
    baskets, name = read_file(source, Layout(**layout))
    values = _randomised(iter([baskets])) if isinstance(baskets, Randomised) else _plain(baskets)
    return values, {"baskets": len(baskets), "layout": name, **purchases(baskets)}
