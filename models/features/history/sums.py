"""Decayed sums for each key: counting events and labels into them, and reading an event's features from them.

A key's record keeps what happened at its `latest` time apart from the settled sums of all before. So an event never
sees itself or others of the same instant, and one wild time cannot decay the settled sums away.
"""

from typing import Any, NamedTuple

import numpy as np

from ....core.jit.kernels import Array, inner, kernel, prefetch, signed, step

HALF_LIVES = 3
LATEST = HALF_LIVES  # The place, after the settled sums of each half-life, of the sum for the latest time.
NEVER = -1e300
NO_KEY = 0  # The hash of a missing key.
UNSEEN, UNUSABLE = -1, -2  # In place of a slot: a key that has no record yet, and one whose history cannot be told.

JITTER_S = 60.0
#: A record is copied out this often, into one of two places for each span, for a server that is behind the learner.
COPY_SPANS_S = (60.0, 5400.0)
COPY_PLACES = 2 * len(COPY_SPANS_S)
_RUN_BACK = 1000  # So many events in a row, all far before the clock, show that it is the clock that is wrong.
_FADED = 1e-30
_LARGEST_RATIO = 1e6
_AHEAD = 8

HEAD = np.dtype(
    [
        ("hash", np.uint64),
        ("touched", np.int64),  # When it last changed, counted in changes.
        ("latest", np.float64),
        ("settled", np.float64),  # The time to which the settled sums are decayed, which is their newest entry's.
        ("seen", np.float64),  # The time of the newest event among them.
        ("copied", np.float64, len(COPY_SPANS_S)),
        ("turned", np.float64),  # When a label last differed from the one before it.
        ("turned_before", np.float64),
        ("label", np.float32),
        ("next_copies", np.int32),  # A bit for each span, that says which of its two places is next.
    ]
)
STREAM = np.dtype(
    [
        *[(name, np.float64) for name in ("clock", "previous")],
        *[(name, np.int64) for name in ("behind", "touches", "keys")],
    ]
)


class KeyRecords(NamedTuple):
    heads: Array
    sums: Array
    """float32 `[slot, quantity, half-life or LATEST]`. The quantities are the events, each amount's count and total,
    the labels, and then the labels' total or the count of each class but the first."""
    rates: Array
    """One over each half-life."""


class KeyStore(NamedTuple):
    records: KeyRecords
    places: Array
    """Open addressing by hash: each slot plus one, or 0."""
    changed: Array
    stream: Array
    """One `STREAM`."""


class Entries(NamedTuple):
    """Events, or labels with the keys and times of their events."""

    times: Array
    hashes: Array
    """`[row, key]`"""
    values: Array
    """`[row, quantity]`: what each adds to its keys' sums."""


class RecordCopies(NamedTuple):
    """Records as they were just before the time `until`."""

    heads: Array
    sums: Array
    until: Array
    places: Array


@kernel
def hash_texts(data: Array, lengths: Array, salt: int, hashes: Array) -> None:
    """FNV-1a of each text, then mixed. Unlike the hashes of Python and polars, it is the same in every release."""
    start = 0
    for row in range(len(lengths)):
        code = np.uint64(0xCBF29CE484222325) ^ np.uint64(salt)
        for at in range(start, start + lengths[row]):
            code = (code ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        hashes[row] = _mixed(code) if lengths[row] else np.uint64(NO_KEY)
        start += lengths[row]


@step
def _mixed(code: Any) -> Any:
    code = (code ^ code >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    code = (code ^ code >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return code ^ code >> np.uint64(31)


@step
def _home(places: Array, code: Any) -> int:
    return int(np.int64(code) & len(places) - 1)


@step
def _place(store: KeyStore, code: Any) -> int:
    places, place = store.places, _home(store.places, code)
    while places[place] and store.records.heads[places[place] - 1].hash != code:
        place = place + 1 & len(places) - 1
    return place


@kernel
def enter_slots(store: KeyStore, start: int, stop: int) -> None:
    """Make these records findable. Their keys must be new."""
    places = store.places
    for slot in range(start, stop):
        place = _home(places, store.records.heads[slot].hash)
        while places[place]:
            place = place + 1 & len(places) - 1
        places[place] = slot + 1


@kernel
def find_slots(store: KeyStore, hashes: Array, slots: Array) -> None:
    for row in range(len(hashes)):
        slots[row] = store.places[_place(store, hashes[row])] - 1 if hashes[row] else UNUSABLE


@step
def _rounded(value: float, noise: int) -> Any:
    """To float32, up or down by chance. Rounding to the nearest would stop a busy key's sums at 16 million."""
    return np.int64(np.float64(value).view(np.int64) + noise & -(1 << 29)).view(np.float64)


@inner
def _clear(records: KeyRecords, slot: int) -> None:
    head = records.heads[slot]
    head.latest = head.settled = head.seen = head.turned = head.turned_before = NEVER
    head.label = np.nan
    for span in range(len(COPY_SPANS_S)):
        head.copied[span] = NEVER
    for quantity in range(records.sums.shape[1]):
        for place in range(LATEST + 1):
            records.sums[slot, quantity, place] = 0


@inner
def _settle(records: KeyRecords, slot: int, time: float, values: Array, first: int, noise: int) -> None:
    """Add `values`, which happened at `time`, to the settled sums of the quantities from `first` on."""
    head, sums = records.heads[slot], records.sums
    newest = max(head.settled, time)
    for life in range(HALF_LIVES):
        fade = np.exp2(-abs(time - head.settled) * records.rates[life])
        old, new = (fade, 1.0) if time == newest else (1.0, fade)
        for quantity in range(sums.shape[1]):
            added = values[quantity - first] if 0 <= quantity - first < len(values) else 0.0
            total = sums[slot, quantity, life] * old + added * new
            sums[slot, quantity, life] = _rounded(total, noise) if abs(total) > _FADED else 0.0
    head.settled = newest
    if first == 0 and values[0]:
        head.seen = max(head.seen, time)


@step
def _copy_out(records: KeyRecords, slot: int, time: float, copies: RecordCopies, count: int) -> int:
    head = records.heads[slot]
    if not len(copies.heads) or time - head.latest > 2 * COPY_SPANS_S[-1]:
        return count
    place = -1
    for span in range(len(COPY_SPANS_S) - 1, -1, -1):
        if place < 0 and time - head.copied[span] >= COPY_SPANS_S[span]:
            place = 2 * span + (head.next_copies >> span & 1)
            head.next_copies ^= 1 << span
        if place >= 0:
            head.copied[span] = time
    if place < 0:
        return count
    copies.heads[count], copies.until[count], copies.places[count] = head, time, place
    for quantity in range(records.sums.shape[1]):
        for life in range(LATEST + 1):
            copies.sums[count, quantity, life] = records.sums[slot, quantity, life]
    return count + 1


@step
def _follow_label(head: Any, time: float, values: Array) -> None:
    label = 0.0
    for kind in range(1, len(values)):
        label += kind * values[kind]
    if abs(np.float32(label) - head.label) > 0:  # Not for the first label, which follows NaN.
        if time > head.turned:
            head.turned_before = head.turned
        head.turned = time
    head.label = label


@inner
def _add(store: KeyStore, code: Any, time: float, values: Array, first: int, copies: RecordCopies, copied: int) -> int:
    records, stream, place = store.records, store.stream[0], _place(store, code)
    slot = signed(store.places[place] - 1)
    if slot == UNSEEN:
        slot = stream.keys
        stream.keys = store.places[place] = slot + 1
        records.heads[slot].hash, records.heads[slot].next_copies = code, 0
        _clear(records, slot)
    head, latest = records.heads[slot], records.sums[slot, :, LATEST]
    if head.settled > max(stream.clock, time) + 1 / records.rates[1]:
        _clear(records, slot)  # Several wild times have carried it off.
    stream.touches += 1
    head.touched, store.changed[slot] = stream.touches, 0xFF
    noise = signed(_mixed(np.uint64(stream.touches)) >> np.uint64(35))
    if time > head.latest:
        copied = _copy_out(records, slot, time, copies, copied)
        _settle(records, slot, head.latest, latest, 0, noise)
        head.latest = time
        for quantity in range(len(latest)):
            latest[quantity] = 0
    if time < head.latest:
        _settle(records, slot, time, values, first, noise)
    else:
        for quantity in range(min(len(values), len(latest) - first)):
            latest[first + quantity] = _rounded(latest[first + quantity] + values[quantity], noise)
    if first:
        _follow_label(head, time, values)
    return copied


@step
def _mean(sums: Array, quantity: int, count: int, life: int, old: float, new: float) -> float:
    weight = sums[count, life] * old + sums[count, LATEST] * new
    return float((sums[quantity, life] * old + sums[quantity, LATEST] * new) / weight) if weight > _FADED else np.nan


@step
def _ratio(part: float, whole: float) -> float:
    return min(part / whole, _LARGEST_RATIO) if whole > _FADED and part >= 0 else np.nan


@inner
def _read(records: KeyRecords, slot: int, time: float, jitter: float, values: Array, out: Array) -> None:
    """Write the features, in the order of `HistoryPlan.names`. `values` are the event's own; `out` starts as NaN."""
    labels = len(values)
    of_labels = 1 + HALF_LIVES + 3 * (labels // 2)
    if slot == UNSEEN:
        for life in range(HALF_LIVES):
            out[1 + life] = out[of_labels] = 0
    if slot < 0 or time + jitter <= records.heads[slot].settled:
        return
    head, sums = records.heads[slot], records.sums[slot]
    whole = time > head.latest
    seen = head.latest if whole and sums[0, LATEST] else head.seen
    if seen > NEVER:
        out[0] = max(time - seen, 0)
    turned = head.turned if head.turned < time else head.turned_before
    if NEVER < turned < time:
        out[of_labels + 1] = time - turned
    for life in range(HALF_LIVES):
        old = np.exp2(min(head.settled - time, 0) * records.rates[life])
        new = np.exp2((head.latest - time) * records.rates[life]) if whole else 0.0
        out[1 + life] = sums[0, life] * old + sums[0, LATEST] * new
        out[of_labels] = sums[labels, life] * old + sums[labels, LATEST] * new
        for kind in range(len(sums) - labels - 1):
            out[of_labels + 2 + HALF_LIVES * kind + life] = _mean(sums, labels + 1 + kind, labels, life, old, new)
        for count in range(1, labels if life else 0, 2):
            at, mean = 1 + HALF_LIVES + 3 * (count // 2), _mean(sums, count + 1, count, life, old, new)
            if values[count]:
                out[at + life - 1] = _ratio(values[count + 1], mean)
            out[at + 2] = mean if life == 1 else _ratio(out[at + 2], mean)


@kernel
def read_features(records: KeyRecords, slots: Array, times: Array, values: Array, out: Array) -> None:
    """`slots` and `times` are `[row, key]`, and `out` is `[feature, key, row]`."""
    for row in range(slots.shape[0]):
        for key in range(slots.shape[1]):
            _read(records, slots[row, key], times[row, key], 0.0, values[row], out[:, key, row])


@step
def _tick(stream: Any, time: float, far: float) -> None:
    """The clock is the latest time that two events in a row have reached."""
    stream.behind = stream.behind + 1 if time < stream.clock - far else 0
    agreed = min(time, stream.previous)
    stream.clock = agreed if stream.behind >= _RUN_BACK else max(stream.clock, agreed)
    stream.previous = time


@kernel
def count_entries(
    store: KeyStore,
    room: int,
    events: Entries,
    labels: Entries,
    before: Array,
    done: Array,
    copies: RecordCopies,
    out: Array,
) -> int:
    """Read and then count each event, and count each label just ahead of the event `before` it.

    It goes on from the `done` events and labels, and stops early when it may need over `room` records or a class that
    has no sums yet. It returns how many copies it made.
    """
    records, stream = store.records, store.stream[0]
    keys, first, copied = events.hashes.shape[1], events.values.shape[1], signed(0)
    row, label = done[0], done[1]
    while stream.keys + keys <= room:
        if label < len(before) and before[label] <= row:
            unplaced = False
            for quantity in range(records.sums.shape[1] - first, labels.values.shape[1]):
                unplaced |= labels.values[label, quantity] != 0
            if unplaced:
                break
            time = max(stream.clock, labels.times[label])  # Never before its event, which must not see it.
            for code in labels.hashes[label]:
                if code:
                    copied = _add(store, code, time, labels.values[label], first, copies, copied)
            label += 1
        elif row < len(events.times):
            for code in events.hashes[min(row + _AHEAD, len(events.times) - 1)]:
                prefetch(store.places, _home(store.places, code))
            timed = not np.isnan(events.times[row])
            time = events.times[row] if timed else max(stream.clock, stream.previous) + 1
            if timed:
                _tick(stream, time, 1 / records.rates[1])
            for key in range(keys):
                code = events.hashes[row, key]
                if code:
                    slot = signed(store.places[_place(store, code)] - 1)
                    _read(records, slot, time, JITTER_S, events.values[row], out[:, key, row])
                    if timed:
                        copied = _add(store, code, time, events.values[row], signed(0), copies, copied)
            row += 1
        else:
            break
    done[0], done[1] = row, label
    return int(copied)
