"""Endless generated input for each of the demo's jobs."""

import itertools
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import msgspec
import polars as pl

from ...models.streams import drifting_stream, payment_stream

DRIFT_EVERY = 8000
_PAYMENTS = 200_000  # Then the cards and shops change.
_ATTRIBUTES = ("demand", "supply", "wind", "sun", "imports", "reserve", "hour", "temperature")
_GOODS = ("bread", "butter", "coffee", "milk", "pasta", "tomatoes", "basil", "wine", "cheese", "tea", "honey", "eggs")
_SYLLABLES = "al bor cen dra el fin gal hor ix lum mar nov or pel ros tek".split()  # noqa: SIM905
_TRADES = ("Bakery", "Motors", "Textiles", "Foods", "Logistics", "Printing", "Timber", "Optics")


def events() -> Iterator[bytes]:
    """Labelled events, whose rule changes every DRIFT_EVERY."""
    names = {f"x{index}": name for index, name in enumerate(_ATTRIBUTES)}
    for seed in itertools.count():
        stream = drifting_stream(16 * DRIFT_EVERY, DRIFT_EVERY, seed, len(names))
        yield from stream.rename(names).write_ndjson().encode().splitlines()


def questions(rng: random.Random) -> Iterator[bytes]:
    """Unlabelled events, and now and then a broken one."""
    for number in itertools.count(1):
        event = msgspec.json.encode({"id": number} | {name: round(rng.random(), 4) for name in _ATTRIBUTES})
        yield event if number % 700 else event[:30]


def payments() -> Iterator[tuple[str, bytes, int]]:
    """Raw payments and their chargebacks as they happen: the topic, the message and its time in milliseconds."""
    start = datetime(2025, 1, 1, tzinfo=UTC)
    for seed in itertools.count():
        stream = payment_stream(_PAYMENTS, seed, start).with_columns(pl.col("id") + seed * _PAYMENTS)
        frauds, merged = stream.filter("fraud"), list[tuple[str, bytes, int]]()
        for topic, table, times in (
            ("payments", stream.drop("fraud", "known_at"), stream["paid_at"]),
            ("chargebacks", frauds.select("id", "fraud"), frauds["known_at"]),
        ):
            times_ms = times.str.to_datetime(time_zone="UTC").dt.epoch("ms")
            merged += zip(itertools.repeat(topic), table.write_ndjson().encode().splitlines(), times_ms)
        merged.sort(key=lambda message: message[2])
        yield from merged
        start = datetime.fromtimestamp(merged[-1][2] / 1000, UTC) + timedelta(seconds=1)


def baskets(rng: random.Random) -> Iterator[bytes]:
    """Baskets in which a few goods go together for a while."""
    while True:
        habits = [rng.sample(_GOODS, 2) for _ in range(3)]
        for _ in range(2000):
            yield msgspec.json.encode({"items": sorted({*rng.choice(habits), rng.choice(_GOODS)})})


def companies(rng: random.Random) -> Iterator[bytes]:
    """Company records, a third of them mistyped copies of a recent one."""

    def word() -> str:
        return "".join(rng.choices(_SYLLABLES, k=3)).title()

    recent: list[dict[str, str]] = []
    for number in itertools.count(1):
        if recent and rng.random() < 1 / 3:
            record = rng.choice(recent).copy()
            field = rng.choice(list(record))
            at = rng.randrange(len(record[field]))
            record[field] = record[field][:at] + record[field][at + 1 :]
        else:
            record = {
                "name": f"{word()} {rng.choice(_TRADES)}",
                "street": f"{rng.randint(1, 200)} {word()} Road",
                "town": f"{rng.choice(_SYLLABLES).title()}ford",
                "vat": str(rng.randrange(10**8, 10**9)),
            }
            recent = [*recent[-500:], record]
        yield msgspec.json.encode({"id": number, **record})


def sequences(rng: random.Random) -> Iterator[bytes]:
    """Sequences that each differ from one ancestor in a few places."""
    ancestor = rng.choices("ACGT", k=300)
    variable = rng.sample(range(len(ancestor)), 12)
    for number in itertools.count(1):
        bases = ancestor.copy()
        for place in rng.sample(variable, 3):
            bases[place] = "A" if bases[place] != "A" else "G"
        yield msgspec.json.encode({"person": f"sample-{number}", "sequence": "".join(bases)})
