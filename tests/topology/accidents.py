"""What goes wrong upstream. Each accident makes extra messages out of a supply of sound records."""

import json
from typing import NamedTuple

DAY_MS = 86_400_000


class Sent(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    shift_ms: int = 0  # Of its record time, from the stream's.


def _sent(record, shift_ms=0):
    return Sent(json.dumps(record).encode(), None, shift_ms)


def _field(rng, record):
    return rng.choice(sorted(record.keys() - {"id", "person"}))


def broken_bytes(rng, records):
    cut = json.dumps(next(records)).encode()[:-5]
    return list(map(Sent, [rng.randbytes(50), b"\0\0\0\0\7junk", cut, b"", b"[1, 2]", b"null", b'{"a":' * 5000, None]))


def empty_events(rng, records):
    return [_sent({})] * 20


def envelopes(rng, records):
    return [_sent({"op": "c", "after": next(records)}) for _ in range(20)]


def one_wide_message(rng, records):
    return [_sent(next(records) | {f"junk{index}": rng.random() for index in range(9990)})]


def a_map_keyed_by_user(rng, records):
    return [_sent(next(records) | {"seen": {f"user{rng.getrandbits(32)}": 1}}) for _ in range(100)]


def one_huge_value(rng, records):
    record = next(records)
    return [_sent(record | {_field(rng, record): "".join(rng.choices("ACGT", k=50_000))})]


def wrong_types(rng, records):
    values = ["pending", "True", True, 10001, -1e308, [], {"nested": 1}, None, "", "\0"]
    return [_sent(record | {_field(rng, record): value}) for value, record in zip(values, records, strict=False)]


def a_field_full_of_ids(rng, records):
    field = _field(rng, next(records))
    return [_sent(next(records) | {field: f"junk-{rng.getrandbits(32)}"}) for _ in range(100)]


def wrong_clocks(rng, records):
    return [_sent(next(records), shift_ms) for shift_ms in (DAY_MS - 3_600_000, 3650 * DAY_MS, -3650 * DAY_MS)]


def long_lists(rng, records):
    return [_sent(next(records) | {"items": [f"junk{index}" for index in range(16)]}) for _ in range(30)]


ACCIDENTS = (
    *(broken_bytes, empty_events, envelopes, one_wide_message, a_map_keyed_by_user, one_huge_value, wrong_types),
    *(a_field_full_of_ids, wrong_clocks, long_lists),
)
