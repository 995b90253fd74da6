"""Endless generated input for each of the demo's jobs."""

import itertools
import random
from collections.abc import Iterator

import msgspec

from ...models.streams import drifting_stream

DRIFT_EVERY = 8000
_ATTRIBUTES = ("demand", "supply", "wind", "sun", "imports", "reserve", "hour", "temperature")
_GOODS = ("bread", "butter", "coffee", "milk", "pasta", "tomatoes", "basil", "wine", "cheese", "tea", "honey", "eggs")
_SYLLABLES = (
    "al",
    "bor",
    "cen",
    "dra",
    "el",
    "fin",
    "gal",
    "hor",
    "ix",
    "lum",
    "mar",
    "nov",
    "or",
    "pel",
    "ros",
    "tek",
)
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
