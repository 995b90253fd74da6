"""Gives a job its dead letters again, from their original offsets, between its live batches.

`driftmill replay` leaves a request in the hash `replay`, and follows the state there. A stateful job saves that state
with its checkpoint, so a replay that is cut off goes on where it was. Letters are sent at least once and outlive a
reset, so each carries the job's round, and a replay takes only those of the round that it ends.
"""

import heapq
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from ...models.serving.registry import job_key
from ..config import JobConfig
from .context import DEAD_LETTERS, Context
from .rows import MessageBatch, PlacedMessage

if TYPE_CHECKING:
    from ..backends.protocols import Broker
    from .intake import Intake
    from .job import Job

REPLAY, ASKED, STATE = "replay", "asked", "state"
_STEP_LETTERS, _STEP_OFFSETS = 5000, 50_000  # Over all partitions of a topic.
_WHOLE = -1  # Among a message's lines, stands for all.


class ReplayState(msgspec.Struct):
    token: str = ""  # The request's.
    round: int = 0
    #: The stretch of each partition of the dead-letter topic.
    since: dict[int, int] = {}
    until: dict[int, int] = {}
    #: By topic and partition, the offset of the next original.
    cursor: dict[str, dict[int, int]] = {}
    done: bool = True
    replayed: int = 0
    dead_again: int = 0
    lost: int = 0
    deleted: int = 0  # Left out, since a tombstone has followed.


class _Letter(msgspec.Struct):
    topic: str
    partition: int
    offset: int
    line: int
    whole: bool = False
    round: int = 0


def new_round(last: int) -> int:
    """Taken from the clock, so that the rounds after a reset are new too."""
    return max(last + 1, int(time.time() * 1000))


def saved_replay(client: Any, job: str) -> ReplayState:
    return msgspec.json.decode(client.hget(job_key(job, REPLAY), STATE) or b"{}", type=ReplayState)


class Replayer:
    def __init__(self, job: JobConfig, context: Context, broker: "Broker", intake: "Intake") -> None:
        self._job, self._context, self._broker, self._intake = job, context, broker, intake
        self._state = ReplayState()
        #: topic -> partition -> offset -> lines, and each partition's offsets in order.
        self._lines: dict[str, dict[int, dict[int, set[int]]]] = {}
        self._offsets: dict[tuple[str, int], list[int]] = {}
        self._deleted: set[tuple[str, int, int]] = set()  # topic, partition, offset

    @property
    def busy(self) -> bool:
        return not self._state.done

    async def begin(self, token: str) -> None:
        """Call it when all the job's changes are saved, and Kafka has all its letters."""
        context, topic = self._context, f"{self._job.name}.{DEAD_LETTERS}"
        client = context.reader.client(self._job.name)
        state = await context.reader.patiently(lambda: saved_replay(client, self._job.name))
        if state.done and state.token == token:
            return
        if state.done:
            ends = await self._broker.end_offsets(topic)
            since = {partition: at for partition, at in state.until.items() if at <= ends.get(partition, 0)}
            state = ReplayState(token, context.round, since, ends, done=False)
            if self._job.job_class.stateful:
                context.round = new_round(context.round)
        self._state, state.token = state, token
        stretches = {partition: range(state.since.get(partition, 0), end) for partition, end in state.until.items()}
        self._lines = await self._broker.reread(topic, stretches, self._read_letters)
        self._offsets = {(name, at): sorted(lines[at]) for name, lines in self._lines.items() for at in lines}
        if self._job.job_class.takes_tombstones:
            self._deleted = {(name, *place) for name in self._lines for place in await self._find_deleted(name)}
        self._publish()

    async def _find_deleted(self, topic: str) -> list[tuple[int, int]]:
        """The originals whose keys have had a tombstone since. A replay must not bring a deleted record back."""
        lines, ends = self._lines[topic], await self._broker.end_offsets(topic)

        def deleted(messages: Iterable[PlacedMessage]) -> list[tuple[int, int]]:
            places: dict[bytes | None, list[tuple[int, int]]] = defaultdict(list)
            found = []
            for message in messages:
                if message.value() is None:
                    found += places.pop(message.key(), [])
                elif message.offset() in lines[message.partition()] and message.key() is not None:
                    places[message.key()].append((message.partition(), message.offset()))
            return found

        stretches = {at: range(min(lines[at]), ends.get(at, 0)) for at in lines}
        return await self._broker.reread(topic, stretches, deleted) if stretches else []

    def _read_letters(self, messages: Iterable[PlacedMessage]) -> dict[str, dict[int, dict[int, set[int]]]]:
        lines: dict[str, Any] = {topic: defaultdict(lambda: defaultdict(set)) for topic in self._job.inputs.values()}
        decode = msgspec.json.Decoder(_Letter).decode
        for message in messages:
            with suppress(msgspec.DecodeError):  # It is none of ours.
                letter = decode(message.value() or b"")
                if letter.round == self._state.round and letter.topic in lines:
                    lines[letter.topic][letter.partition][letter.offset].add(_WHOLE if letter.whole else letter.line)
        return lines

    async def step(self, job: "Job[Any]") -> None:
        """Replay the next few letters of each topic."""
        stretches = {role: self._next_stretches(topic) for role, topic in self._job.inputs.items()}
        for role, topic in self._job.inputs.items():
            if stretches[role]:
                await self._replay(job, role, topic, stretches[role])
        if not any(stretches.values()):
            self._state.done, self._lines, self._offsets = True, {}, {}
        self._publish()

    def _next_stretches(self, topic: str) -> dict[int, range]:
        stretches, partitions = {}, self._lines[topic]
        for partition in partitions:
            offsets = self._offsets[topic, partition]
            first = bisect_left(offsets, self._state.cursor.get(topic, {}).get(partition, 0))
            if offsets := offsets[first : first + _STEP_LETTERS // len(partitions) + 1]:
                last = offsets[bisect_left(offsets, offsets[0] + _STEP_OFFSETS // len(partitions) + 1) - 1]
                stretches[partition] = range(offsets[0], last + 1)
        return stretches

    async def _replay(self, job: "Job[Any]", role: str, topic: str, stretches: dict[int, range]) -> None:
        lines, state, dead = self._lines[topic], self._state, self._context.dead_letters

        def originals(messages: Iterable[PlacedMessage]) -> list[PlacedMessage]:
            runs = defaultdict(list)
            for message in messages:
                if message.offset() in lines[message.partition()]:
                    runs[message.partition()].append(message)
            return list(heapq.merge(*runs.values(), key=lambda message: message.timestamp()[1]))

        messages = await self._broker.reread(topic, stretches, originals)
        found = sum(len(lines[message.partition()][message.offset()]) for message in messages)
        messages = [it for it in messages if (topic, it.partition(), it.offset()) not in self._deleted]
        wanted = [lines[message.partition()][message.offset()] for message in messages]
        letters = sum(map(len, wanted))
        state.deleted += found - letters
        if messages:
            places = [message.partition() for message in messages], [message.offset() for message in messages]
            batch = MessageBatch(role, topic, messages, [message.value() for message in messages], *places)
            dead_before = sum(dead.values())
            only = {index: some for index, some in enumerate(wanted) if _WHOLE not in some}
            state.replayed += await self._intake.take(job, batch, only)
            await job.tick()
            state.dead_again += sum(dead.values()) - dead_before
            self._intake.count_as_replayed(topic, letters)
        for partition, stretch in stretches.items():
            offsets = self._offsets[topic, partition]
            asked = offsets[bisect_left(offsets, stretch.start) : bisect_left(offsets, stretch.stop)]
            state.lost += sum(len(lines[partition][offset]) for offset in asked)
            state.cursor.setdefault(topic, {})[partition] = stretch.stop
        state.lost -= found

    def _publish(self) -> None:
        self._context.publish(REPLAY, {STATE: msgspec.json.encode(self._state)})
