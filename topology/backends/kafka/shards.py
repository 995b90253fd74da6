"""Work that an owner spreads over shard workers.

Slot n's tasks go to partition n of `<job>.tasks`, which Faust's consumer group gives to some shard worker, and
replies come back on `<job>.replies`. Nothing here is checkpointed: the owner asks again until it has an answer.
One slot beyond the last is for slow work, such as a fit, which goes on beside the others.
"""

import asyncio
import struct
import time
import zlib
from collections import defaultdict
from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from typing import Any, NamedTuple

import faust
import msgspec
from confluent_kafka import OFFSET_END

from ....core.errors import DriftmillError
from ....core.packing import pack, unpack
from ...config import JobConfig, KafkaConfig
from ...monitoring.health import Health
from ...monitoring.logs import log
from ...runtime.context import Output
from .admin import KafkaAdmin
from .sender import Sender
from .spout import KafkaSpout

_HEADER = struct.Struct("<QQIIII")  # epoch, request, slot, checksum of the whole, pieces, this piece
_PIECE_BYTES = 900_000  # Under a broker's default limit for a message.
_FIRST_RESEND_S, _SLOW_RESEND_S, _LAST_RESEND_S = 2.0, 8.0, 16.0
_SHORT_LIVED = {"retention.ms": "600000", "segment.ms": "600000"}


class Parcel(NamedTuple):
    epoch: int
    request: int
    slot: int
    body: bytes

    def pieces(self) -> list[bytes]:
        starts = range(0, len(self.body), _PIECE_BYTES)
        label = (self.epoch, self.request, self.slot, zlib.crc32(self.body), len(starts))
        return [_HEADER.pack(*label, n) + self.body[at : at + _PIECE_BYTES] for n, at in enumerate(starts)]


class ShardReply(msgspec.Struct, omit_defaults=True):
    value: Any = None
    error: str | None = None


class Assembler:
    """Joins pieces into parcels. A slot's unfinished parcel is dropped when another begins."""

    def __init__(self) -> None:
        self._open: dict[int, tuple[list[int], dict[int, bytes]]] = {}

    def add(self, message: bytes | None) -> Parcel | None:
        if message is None or len(message) < _HEADER.size:
            return None
        *label, piece = _HEADER.unpack_from(message)
        epoch, request, slot, checksum, count = label
        if slot not in self._open or self._open[slot][0] != label:
            self._open[slot] = (label, {})
        pieces = self._open[slot][1]
        pieces[piece] = message[_HEADER.size :]
        if len(pieces) < count:
            return None
        del self._open[slot]
        body = b"".join(pieces[n] for n in sorted(pieces))
        return Parcel(epoch, request, slot, body) if zlib.crc32(body) == checksum else None


def shard_topics(job: JobConfig) -> dict[str, dict[str, Any]]:
    partitions = {"tasks": job.shards, "replies": 1} if job.shards else {}
    return {f"{job.name}.{name}": {"num_partitions": n, "configs": _SHORT_LIVED} for name, n in partitions.items()}


class RemoteShards:
    """The owner's end."""

    def __init__(self, config: KafkaConfig, job: JobConfig, epoch: int, sender: Sender, health: Health) -> None:
        self._config, self._epoch, self._sender, self._health = config, epoch, sender, health
        self.slots, self._loop = job.shards, asyncio.get_running_loop()
        self._tasks, replies = shard_topics(job)
        self._spout = KafkaSpout(
            config, job.name, {"replies": replies}, {replies: {0: OFFSET_END}}, health, skip_gaps=True
        )
        self._assembler = Assembler()
        self._request = 0
        self._arrived: dict[int, Parcel] = {}  # Each slot's latest reply.
        self._polling = asyncio.Lock()
        self._partitions = 1

    async def connect(self) -> None:
        self._partitions = await self._health.wait_out(
            "Kafka", (ConnectionError,), lambda: KafkaAdmin(self._config).partition_count(self._tasks)
        )
        await self._spout.poll()  # Find the topic's end before the first reply lands there.

    async def ask(self, payloads: Mapping[int, Any]) -> dict[int, Any]:
        self._request += 1
        waiting = {slot: Parcel(self._epoch, self._request, slot, pack(value)) for slot, value in payloads.items()}
        replies: dict[int, Any] = {}
        slow = self.slots in payloads
        patience_s = _SLOW_RESEND_S if slow else _FIRST_RESEND_S
        while waiting:
            for slot, parcel in waiting.items():
                await self._sender.send([Output(self._tasks, parcel.pieces())], slot % self._partitions)
            await self._sender.flush()
            deadline = time.monotonic() + patience_s
            while waiting and time.monotonic() < deadline:
                for reply in await self._replies(waiting):
                    del waiting[reply.slot]
                    replies[reply.slot] = _open_reply(reply.body)
            if waiting and patience_s > _FIRST_RESEND_S and not slow:
                self._health.down("shards", f"no reply for slots {sorted(waiting)}; is `run --role shard` running?")
            patience_s = min(2 * patience_s, _LAST_RESEND_S)
        if not slow:
            self._health.up("shards")
            self._health.beat()
        return {slot: replies[slot] for slot in payloads}

    def scatter(self, payloads: Sequence[Any]) -> list[Any]:
        replies: list[Any] = []
        for first in range(0, len(payloads), self.slots):
            asking = self.ask(dict(enumerate(payloads[first : first + self.slots])))
            replies += asyncio.run_coroutine_threadsafe(asking, self._loop).result().values()
        return replies

    async def _replies(self, tasks: Mapping[int, Parcel]) -> list[Parcel]:
        """Those that have come for these tasks. Whoever asks reads the topic for every asker."""

        def answered() -> list[int]:
            return [slot for slot, task in tasks.items() if self._arrived.get(slot, ())[:2] == task[:2]]

        async with self._polling:
            for batch in [] if answered() else await self._spout.poll():
                for parcel in filter(None, map(self._assembler.add, batch.values)):
                    if parcel[:2] >= self._arrived.get(parcel.slot, parcel)[:2] and parcel.epoch == self._epoch:
                        self._arrived[parcel.slot] = parcel
            return [self._arrived.pop(slot) for slot in answered()]

    async def close(self) -> None:
        await self._spout.close()


def _open_reply(body: bytes) -> Any:
    reply = ShardReply(**unpack(body, "a shard's reply"))
    if reply.error:
        raise DriftmillError(reply.error)
    return reply.value


class ShardAgent:
    """A shard worker's end: a Faust agent on the job's task topic."""

    def __init__(self, app: faust.App, config: KafkaConfig, job: JobConfig, health: Health) -> None:
        self.tasks_done = 0
        self.failure: Exception | None = None
        self._job, self._sender = job, Sender(config, health)
        self._slots: dict[int, tuple[Callable[[Any], Any], Parcel]] = {}  # Each slot's handler and last reply.
        self._turns: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        tasks, self._replies = shard_topics(job)
        app.agent(app.topic(tasks, value_serializer="raw"), name=tasks)(self._serve)

    async def _serve(self, messages: AsyncIterable[bytes]) -> None:
        assembler, slow_work = Assembler(), set()
        async for message in messages:
            if task := assembler.add(message):
                if task.slot < self._job.shards:
                    await self._reply(task)
                else:
                    slow_work.add(work := asyncio.create_task(self._reply(task)))
                    work.add_done_callback(slow_work.discard)

    async def _reply(self, task: Parcel) -> None:
        try:
            async with self._turns[task.slot]:
                reply = await asyncio.to_thread(self.answer, task)
            if reply:
                await self._sender.send([Output(self._replies, reply.pieces())])
                await self._sender.flush()
        except Exception as error:  # Faust would restart the agent; the worker must end.
            self.failure = error

    def answer(self, task: Parcel) -> Parcel | None:
        handler, last = self._slots.get(task.slot, (None, None))
        if handler is None or last is None or last.epoch != task.epoch:
            handler = self._job.job_class.shard(self._job.settings)
        elif task.request <= last.request:
            return last if task.request == last.request else None
        try:
            result = ShardReply(handler(unpack(task.body, "a task")))
        except DriftmillError as error:
            result = ShardReply(error=str(error))
        except Exception as error:  # It stops that job at its owner, and not this worker with all its jobs.
            log.exception("%s: a task failed", self._job.name)
            result = ShardReply(error=f"a shard failed: {type(error).__name__}: {error}")
        reply = task._replace(body=pack(result))
        self._slots[task.slot] = (handler, reply)
        self.tasks_done += 1
        return reply
