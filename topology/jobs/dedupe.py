"""The job `dedupe`: an entity id for each record as it arrives, and an event for each merge of two entities."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl

from ...batch.dedup.fields.normalise import MAX_CELL_CHARACTERS
from ...batch.dedup.live.index import FULL, LiveIndex, Results
from ...batch.dedup.options import Options
from ...batch.dedup.resolution import CONFIDENCE, ENTITY_ID
from ...batch.dedup.scoring.remote import ScoringWorkers, score_task
from ...core.errors import DriftmillError
from ...formats.messages.decoder import MessageDecoder
from ...formats.source import Source
from ...formats.tables.reader import find_column, join_batches, read_values
from ...formats.values.cells import as_text
from ..runtime.context import Changes, Context
from ..runtime.job import EVENTS, Job, JobSettings, ShardCount
from ..runtime.rows import Rows, all_but

ENTITIES, MERGES, SPLITS = "entities", "merges", "splits"
_LOOKED_UP_AT_ONCE = 500
_RELIEVED = 0.99
MAX_KEY_CHARACTERS = 1000
_encode = msgspec.json.Encoder().encode
_decode_keys = msgspec.json.Decoder(list[str | int]).decode


class DedupeSettings(JobSettings, frozen=True, kw_only=True):
    #: The field that identifies a record. Without it, the message's key does, or else its place in the topic.
    key: str = "id"
    #: Fields that are neither matched on nor stored.
    ignore: tuple[str, ...] = ()
    matching: Options = Options()
    max_records: Annotated[int, msgspec.Meta(ge=1)] | None = None
    max_age_s: Annotated[float, msgspec.Meta(gt=0)] | None = None
    memory_mb: Annotated[int, msgspec.Meta(ge=1)] = 4096
    #: Messages `{"keys": [...]}` on this topic move those records out of their entity.
    splits_topic: str | None = None
    shards: ShardCount = 0


class Dedupe(Job[DedupeSettings]):
    Settings = DedupeSettings
    outputs = (ENTITIES, MERGES)
    tunable = (
        "shards",
        "start_from",
        "max_records",
        "max_age_s",
        "memory_mb",
        "splits_topic",
        "matching.threshold",
        "matching.weights",
    )
    route = "match"
    binding = True
    private = True  # A deleted record must not live on among the dead letters.
    takes_tombstones = True
    loads_start_from = True

    def __init__(self, settings: DedupeSettings, context: Context, saved: Mapping[str, bytes]) -> None:
        super().__init__(settings, context, saved)
        ignored = [*settings.matching.ignore, *settings.ignore, settings.key, ENTITY_ID]
        self._index = LiveIndex(
            msgspec.structs.replace(settings.matching, ignore=ignored),
            max_records=settings.max_records,
            max_age_s=settings.max_age_s,
            memory_mb=settings.memory_mb,
            saved=saved,
        )
        self._decoder, self._at_work = MessageDecoder(), asyncio.Lock()
        self._full_at = 0  # The index's memory when it last refused a record.
        if settings.start_from and not saved:
            self._load(settings.start_from)
        if context.shards:
            self._index.workers = ScoringWorkers(context.shards.slots, context.shards.scatter)
        self._resolve = context.agent("resolve", self._index.take, in_thread=True)

    def _load(self, path: str) -> None:
        table = join_batches(read_values(Source(path)))
        try:
            keys, ids = (table[find_column(table.columns, name)] for name in (self.settings.key, ENTITY_ID))
            self._index.load(keys, table.drop(keys.name, ids.name).drop(CONFIDENCE, strict=False), ids)
        except DriftmillError as error:
            raise DriftmillError(f"cannot start from {path}: {error}") from error

    @classmethod
    def shard(cls, settings: DedupeSettings) -> Callable[[Any], Any]:
        return score_task

    @classmethod
    def warm_up(cls, settings: DedupeSettings) -> None:
        LiveIndex().take(["a", "b"], {"name": ["warm", "up"]})

    @classmethod
    def inputs(cls, settings: DedupeSettings) -> dict[str, str]:
        return {EVENTS: settings.topic} | ({SPLITS: settings.splits_topic} if settings.splits_topic else {})

    def _accepted(self, rows: Rows) -> Rows:
        keys, tombstones = rows.ids(self.settings.key), rows.tombstones()
        reasons = dict.fromkeys(
            np.flatnonzero(tombstones & keys.is_null().to_numpy()).tolist(), "a tombstone has no key"
        )
        long_keys = (keys.str.len_chars() > MAX_KEY_CHARACTERS).arg_true()
        reasons |= dict.fromkeys(long_keys, f"its key is longer than {MAX_KEY_CHARACTERS} characters")
        if not reasons:
            return rows
        self.context.reject(rows, sorted(reasons.items()))
        return rows.filter(all_but(reasons.items(), len(rows)))

    def _cells(self, table: pl.DataFrame) -> dict[str, list[str]]:
        names = self._index.kept_columns(table.columns)
        return {name: as_text(table[name]).str.head(MAX_CELL_CHARACTERS).fill_null("").to_list() for name in names}

    async def take(self, rows: Rows) -> None:
        if rows.role == SPLITS:
            self._split(rows)
            return
        rows = self._accepted(rows)
        if not len(rows):
            return
        ids = rows.ids(self.settings.key)
        keys = (ids.fill_null(rows.origins()) if ids.has_nulls() else ids).to_list()
        deletions = rows.tombstones().tolist()
        async with self._at_work:
            results = await self._resolve(keys, self._cells(rows.table), deletions, rows=len(rows))
        refused = [row for row, entity_id in enumerate(results.entity_ids) if not entity_id and not deletions[row]]
        if refused:
            self.context.reject(rows, ((row, FULL) for row in refused))
            self.context.problem("memory", FULL)
            self._full_at = self._index.memory_bytes()
        self._send(keys, deletions, results)

    def _split(self, rows: Rows) -> None:
        for row, listed in enumerate(as_text(rows.column("keys"))):
            try:
                keys = list(dict.fromkeys(str(key).strip() for key in _decode_keys(listed or "")))
                self._send(keys, [False] * len(keys), Results([self._index.split(keys)] * len(keys), []))
            except msgspec.DecodeError:
                self.context.reject(rows, [(row, 'a split must list the records to move, as {"keys": ["a", "b"]}')])
            except DriftmillError as error:
                self.context.reject(rows, [(row, str(error))])

    async def answer(self, records: list[dict[str, Any]], options: Mapping[str, str]) -> list[Any]:
        """The records are read as messages are. They take turns with the stream, a few hundred at a time."""
        answers: list[Any] = []
        for first in range(0, len(records), _LOOKED_UP_AT_ONCE):
            some = records[first : first + _LOOKED_UP_AT_ONCE]
            async with self._at_work:
                answers += self._matches(some)
            await asyncio.sleep(0)
        return answers

    def _matches(self, records: list[dict[str, Any]]) -> list[Any]:
        answers: list[Any] = [{"error": "the record has none of the fields that the job matches on"}] * len(records)
        parts, unreadable = self._decoder.decode(list(map(_encode, records)))
        for fault in unreadable:
            answers[fault.message] = {"error": fault.reason}
        for part in parts:
            cells = self._cells(part.table)
            known = [cells[name] for name in self._index.matched_on() if name in cells]
            for row, matches in enumerate(self._index.match_many(cells, len(part.message))):
                if any(column[row] for column in known) or not len(self._index):
                    answers[part.message[row]] = {"matches": [match._asdict() for match in matches]}
        return answers

    def _send(self, keys: list[str], deletions: list[bool], results: Results) -> None:
        taken = [record for record in zip(keys, deletions, results.entity_ids, strict=True) if any(record[1:])]
        assignments = [
            _encode({"key": key, ENTITY_ID: None if deleted else entity_id}) for key, deleted, entity_id in taken
        ]
        self.context.send(ENTITIES, assignments, [key.encode() for key, _, _ in taken])
        merges = [_encode({"merged_id": merge.merged_id, ENTITY_ID: merge.entity_id}) for merge in results.merges]
        self.context.send(MERGES, merges, [b"%d" % merge.merged_id for merge in results.merges])

    async def tick(self) -> None:
        self._index.expire(time.time())
        if self._index.memory_bytes() < _RELIEVED * self._full_at:
            self.context.problem("memory", None)
            self._full_at = 0

    def changes(self) -> Changes:
        return self._index.changes()

    def figures(self) -> dict[str, Any]:
        return self._index.figures()


JOB = Dedupe
