"""The job `anonymize`: DNA sequences in, one message for each released group out."""

import time
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from ...batch.dna.api import anonymize
from ...batch.dna.buffer import MEMORY_MB, Published, ReleaseBuffer, check_limits, default_size
from ...core.errors import DriftmillError
from ...formats.values.cells import as_text
from ..runtime.context import Changes, Context
from ..runtime.job import Job, JobSettings
from ..runtime.rows import Rows

_GROUPS = "groups"


class AnonymizeSettings(JobSettings, frozen=True, kw_only=True):
    k: int
    method: Literal["hybrid", "online"] = "hybrid"
    buffer: int | None = None
    max_delay_s: float = 60.0
    memory_mb: Annotated[int, msgspec.Meta(ge=1)] = MEMORY_MB
    person: str = "person"
    sequence: str = "sequence"

    def __post_init__(self) -> None:
        check_limits(self.k, self.size, self.max_delay_s)

    @property
    def size(self) -> int:
        return default_size(self.method, self.k) if self.buffer is None else self.buffer


class Anonymize(Job[AnonymizeSettings]):
    Settings = AnonymizeSettings
    outputs = (_GROUPS,)
    tunable = ("k", "method", "buffer", "max_delay_s", "memory_mb")
    binding = True
    private = True

    def __init__(self, settings: AnonymizeSettings, context: Context, saved: Mapping[str, bytes]) -> None:
        super().__init__(settings, context, saved)
        self._buffer = ReleaseBuffer(settings.k, settings.size, settings.max_delay_s, saved, settings.memory_mb)
        self._add = context.agent("buffer", self._add_rows, in_thread=True)
        self._flush = context.agent("buffer", self._buffer.flush, in_thread=True)

    @classmethod
    def warm_up(cls, settings: AnonymizeSettings) -> None:
        anonymize(["AC", "AG"], 2)

    async def take(self, rows: Rows) -> None:
        groups, rejected = await self._add(rows, rows=len(rows))
        self.context.reject(rows, rejected)
        self._publish(groups)

    async def tick(self) -> None:
        if self._buffer.is_due(time.time()):
            self._publish(await self._flush())

    def _add_rows(self, rows: Rows) -> tuple[list[Published], list[tuple[int, str]]]:
        fields = (self.settings.person, self.settings.sequence)
        groups, rejected, now_s = [], [], time.time()
        for row, (person, sequence) in enumerate(zip(*(as_text(rows.column(name)) for name in fields), strict=True)):
            if person is None or sequence is None:
                rejected.append((row, f"the record has no {fields[person is not None]!r}"))
                continue
            try:
                groups += self._buffer.add(person, sequence, now_s)
            except DriftmillError as error:
                rejected.append((row, str(error)))
        return groups, rejected

    def _publish(self, groups: list[Published]) -> None:
        # A group is one message, so that no crash can leave fewer than k copies of a sequence in public.
        values = [msgspec.json.encode(group._asdict()) for group in groups]
        self.context.send(_GROUPS, values, [b"%d" % group.group for group in groups])
        self.context.count("buffer", _GROUPS, sum(group.size for group in groups))

    def changes(self) -> Changes:
        return self._buffer.changes()

    def figures(self) -> dict[str, Any]:
        return {"k": self.settings.k} | self._buffer.figures()


JOB = Anonymize
