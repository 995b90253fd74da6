"""From a batch of messages to the job's rows and dead letters, and the counts of both."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Set
from typing import Any

import numpy as np

from ...formats.messages.decoder import MessageDecoder
from ...formats.messages.parts import Decoded, Unreadable
from ...formats.messages.registry import RegistryOutageError
from ..config import JobConfig
from ..monitoring.health import Health
from .context import Context
from .job import EVENTS, Job
from .progress import JobProgress
from .rows import START_FILE, MessageBatch, Rows

#: For each message of a batch that is only partly wanted, by its index: the lines that are.
Lines = Mapping[int, Set[int]]

_REGISTRY = "the schema registry"
_RECENT_ROWS = 1000
_FEWEST_DEAD = 5


class InterruptedTakeError(Exception):
    """The worker stopped, or lost the job, with messages read but not taken. So nothing more may be saved."""


class Intake:
    def __init__(
        self, job: JobConfig, context: Context, progress: JobProgress, health: Health, active: Callable[[], bool]
    ) -> None:
        self._inputs, self._context, self._health, self._active = job.inputs, context, health, active
        self._takes_tombstones = job.job_class.takes_tombstones
        self.rows_in, self.replayed = Counter(progress.rows_in), Counter(progress.replayed)
        context.dead_letters.update(progress.dead_letters)
        context.recent_dead_letters.extend(progress.recent_dead_letters)
        self._decoders = {START_FILE: MessageDecoder()} | {
            topic: MessageDecoder(context.registry, job.job_class.record(job.settings, role))
            for role, topic in job.inputs.items()
        }
        self._decode = context.agent("decode", self._decoded, after="spout", in_thread=bool(context.registry))
        #: By topic: rows and dead letters in all, when last looked at, and among about the last `_RECENT_ROWS`.
        self._looked_at, self._recent = ({topic: np.zeros(2) for topic in self._decoders} for _ in range(2))

    def _decoded(self, batch: MessageBatch) -> Decoded:
        decoder = self._decoders[batch.topic]
        if decoder.reads_keys:
            batch.key_texts = decoder.key_texts([message.key() for message in batch.messages])
        return decoder.decode(batch.values)

    async def _decode_patiently(self, batch: MessageBatch) -> Decoded:
        while True:
            try:
                decoded = await self._decode(batch)
            except RegistryOutageError as error:
                self._health.down(_REGISTRY, error)
                await asyncio.sleep(0.5)
                if self._active():
                    continue
                decoded = None
            self._health.up(_REGISTRY)
            if decoded is None:
                raise InterruptedTakeError
            return decoded

    async def take(self, job: Job[Any], batch: MessageBatch, only: Lines | None = None) -> int:
        """Give the job a batch's rows, or `only` some, and count them."""
        context = self._context
        parts, unreadable = await self._decode_patiently(batch)
        tables = [Rows(part.table, part.message, part.line, batch, part.tombstone) for part in parts]
        whole = _wholly_unread(tables, unreadable)
        if only:
            tables, unreadable = _only(only, tables, unreadable, whole)
            whole -= only.keys()
        count = len(unreadable) + sum(map(len, tables))
        self.rows_in[batch.topic] += count
        context.count("spout", "decode", count)
        for message, line, reason, value in unreadable:
            context.dead_letter(batch.origin(message, line), reason, value, message in whole)
        for rows in tables:
            if not self._takes_tombstones and (tombstones := rows.tombstones()).any():
                context.reject(rows, ((row, "a tombstone has no value") for row in tombstones.nonzero()[0].tolist()))
                rows = rows.filter(~tombstones)
            if len(rows):
                await job.take(rows)
        return count

    def count_as_replayed(self, topic: str, letters: int) -> None:
        """Rows that were just taken had been counted when they first came."""
        self.rows_in[topic] -= letters
        self.replayed[topic] += letters

    def _complain(self) -> None:
        """Report a topic whose recent rows are mostly dead letters."""
        context, complaint = self._context, None
        for topic, before in self._looked_at.items():
            now = np.array([self.rows_in[topic] + self.replayed[topic], context.dead_letters.get(topic, 0)])
            recent = self._recent[topic] + now - before
            rows, dead = self._recent[topic] = recent * min(_RECENT_ROWS / max(recent[0], 1), 1)
            self._looked_at[topic] = now
            if dead >= max(rows / 2, _FEWEST_DEAD):
                reasons = [letter["reason"] for letter in context.recent_dead_letters if letter["topic"] == topic]
                share = f"{min(dead / max(rows, 1), 1):.0%} of the recent rows of {topic} are dead letters"
                complaint = ", the last since: ".join([share, *map(repr, reasons[-1:])])
        context.problem("dead_letters", complaint)

    def figures(self) -> dict[str, Any]:
        self._complain()
        dead = self._context.dead_letters
        inputs = {
            role: {"rows_in": self.rows_in[topic], "dead_letters": dead[topic]} for role, topic in self._inputs.items()
        }
        events = (self._inputs[EVENTS], START_FILE)
        return {
            "rows_in": sum(self.rows_in[topic] for topic in events),
            "rows": sum(self.rows_in[topic] - dead.get(topic, 0) + self.replayed[topic] for topic in events),
            "dead_letters": sum(dead.values()),
            **({"replayed": self.replayed.total()} if self.replayed else {}),
            **({"inputs": inputs} if len(inputs) > 1 else {}),
            "recent_dead_letters": list(self._context.recent_dead_letters),
        }


def _wholly_unread(tables: list[Rows], unreadable: list[Unreadable]) -> set[int]:
    """The messages that gave one dead letter and no row."""
    alone = {message for message, count in Counter(bad.message for bad in unreadable).items() if count == 1}
    return alone.difference(*(rows.message.tolist() for rows in tables)) if alone else alone


def _only(
    only: Lines, tables: list[Rows], unreadable: list[Unreadable], whole: set[int]
) -> tuple[list[Rows], list[Unreadable]]:
    def wanted(message: int, line: int) -> bool:
        return message not in only or line in only[message]

    kept = []
    for bad in unreadable:
        # The other lines of a message that can no longer be read have been counted, and must stay out of the letter.
        lines = only.get(bad.message, [bad.line]) if bad.message in whole else [bad.line]
        kept += [bad._replace(line=line) for line in sorted(lines) if wanted(bad.message, line)]
    masks = (np.array(list(map(wanted, rows.message.tolist(), rows.line.tolist())), np.bool_) for rows in tables)
    return [rows.filter(mask) for rows, mask in zip(tables, masks, strict=True)], kept
