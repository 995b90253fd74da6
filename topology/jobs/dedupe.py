"""The job `dedupe`: an entity id for each record as it arrives, and an event for each merge of two entities."""

import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from ...batch.dedup.fields.columns import MAX_FIELDS
from ...batch.dedup.fields.normalise import MAX_CELL_CHARACTERS
from ...batch.dedup.live.index import LiveIndex, Results
from ...batch.dedup.options import Options
from ...batch.dedup.resolution import ENTITY_ID
from ...batch.dedup.scoring.remote import Workers, score_task
from ...core.errors import DriftmillError
from ...formats.source import Source
from ...formats.tables.reader import find_column, join_batches, read_values
from ...formats.values.cells import as_text
from ..runtime.context import Changes, Context
from ..runtime.job import Job, JobSettings, ShardCount
from ..runtime.rows import Rows, all_but

ENTITIES, MERGES = "entities", "merges"
MAX_KEY_CHARACTERS = 1000
_encode = msgspec.json.Encoder().encode


class DedupeSettings(JobSettings, frozen=True, kw_only=True):
    #: The field that identifies a record. Without it, the message's key does, or else its place in the topic.
    key: str = "id"
    #: Fields that are neither matched on nor stored.
    ignore: tuple[str, ...] = ()
    matching: Options = Options()
    max_records: Annotated[int, msgspec.Meta(ge=1)] | None = None
    max_age_s: Annotated[float, msgspec.Meta(gt=0)] | None = None
    shards: ShardCount = 0


class Dedupe(Job[DedupeSettings]):
    Settings = DedupeSettings
    outputs = (ENTITIES, MERGES)
    tunable = ("shards", "start_from", "max_records", "max_age_s", "matching.threshold", "matching.weights")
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
            saved=saved,
        )
        if settings.start_from and not saved:
            self._load(settings.start_from)
        if context.shards:
            self._index.workers = Workers(context.shards.slots, context.shards.scatter)
        self._resolve = context.agent("resolve", self._index.take, in_thread=True)

    def _load(self, path: str) -> None:
        table = join_batches(read_values(Source(path)))
        try:
            keys, ids = (table[find_column(table.columns, name)] for name in (self.settings.key, ENTITY_ID))
            self._index.load(keys, table.drop(keys.name, ids.name), ids)
        except DriftmillError as error:
            raise DriftmillError(f"cannot start from {path}: {error}") from error

    @classmethod
    def shard(cls, settings: DedupeSettings) -> Callable[[Any], Any]:
        return score_task

    @classmethod
    def warm_up(cls, settings: DedupeSettings) -> None:
        LiveIndex().take(["a", "b"], {"name": ["warm", "up"]})

    def _accepted(self, rows: Rows) -> Rows:
        keys, tombstones = rows.ids(self.settings.key), rows.tombstones()
        reasons = dict.fromkeys(
            np.flatnonzero(tombstones & keys.is_null().to_numpy()).tolist(), "a tombstone has no key"
        )
        long_keys = (keys.str.len_chars() > MAX_KEY_CHARACTERS).arg_true()
        reasons |= dict.fromkeys(long_keys, f"its key is longer than {MAX_KEY_CHARACTERS} characters")
        too_wide = f"its new fields pass the job's limit of {MAX_FIELDS}; name those to use in matching.columns"
        reasons |= dict.fromkeys(self._index.rows_without_room(rows.table), too_wide)
        if not reasons:
            return rows
        self.context.reject(rows, sorted(reasons.items()))
        return rows.filter(all_but(reasons.items(), len(rows)))

    async def take(self, rows: Rows) -> None:
        rows = self._accepted(rows)
        if not len(rows):
            return
        ids = rows.ids(self.settings.key)
        keys = (ids.fill_null(rows.origins()) if ids.has_nulls() else ids).to_list()
        names = self._index.kept_columns(rows.table.columns)
        columns = {
            name: as_text(rows.table[name]).str.head(MAX_CELL_CHARACTERS).fill_null("").to_list() for name in names
        }
        deletions = rows.tombstones().tolist()
        self._send(keys, deletions, await self._resolve(keys, columns, deletions, rows=len(rows)))

    def _send(self, keys: list[str], deletions: list[bool], results: Results) -> None:
        assignments = [
            _encode({"key": key, ENTITY_ID: None if deleted else entity_id})
            for key, deleted, entity_id in zip(keys, deletions, results.entity_ids, strict=True)
        ]
        self.context.send(ENTITIES, assignments, [key.encode() for key in keys])
        merges = [_encode({"merged_id": merge.merged_id, ENTITY_ID: merge.entity_id}) for merge in results.merges]
        self.context.send(MERGES, merges, [b"%d" % merge.merged_id for merge in results.merges])

    async def tick(self) -> None:
        self._index.expire(time.time())

    def changes(self) -> Changes:
        return self._index.changes()

    def figures(self) -> dict[str, Any]:
        return self._index.figures()


JOB = Dedupe
