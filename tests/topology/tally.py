"""A job that makes the runner's guarantees visible, and a worker that knows it: `python -m tests.topology.tally`."""

import asyncio
import os
import sys
from types import SimpleNamespace

import msgspec

from driftmill.cli.main import main
from driftmill.core.packing import pack, unpack
from driftmill.models.serving.registry import job_key
from driftmill.topology import config, worker
from driftmill.topology.backends.kafka import seat
from driftmill.topology.runtime import ordering
from driftmill.topology.runtime.job import Job, JobSettings, ShardCount
from driftmill.topology.runtime.rows import all_but


class TallySettings(JobSettings, frozen=True, kw_only=True):
    shards: ShardCount = 0
    step: int = 1
    refuse_every: int = 0


class Tally(Job):
    """Numbers each row's `n` in order of arrival, and sums the squares, on shards if it has them.

    A row's `hold` is a number of bytes to keep under its `slot`; 0 frees them.
    """

    Settings = TallySettings
    outputs = ("numbers",)
    tunable = ("shards", "refuse_every")
    binding = True

    def __init__(self, settings, context, saved):
        super().__init__(settings, context, saved)
        self.count, self.squares = unpack(saved["totals"]) if saved else (0, 0)
        self.held = {}

    @classmethod
    def shard(cls, settings):
        return lambda task: sum(n * n for n in task["values"])

    async def take(self, rows):
        if every := self.settings.refuse_every:
            refused = [(row, "refused") for row, n in enumerate(rows.column("n")) if n % every == 0]
            self.context.reject(rows, refused)
            rows = rows.filter(all_but(refused, len(rows)))
        values = rows.column("n").to_list()
        if -1 in values:
            raise RuntimeError("a bug in the job")
        if "TALLY_HANGS" in os.environ:
            await asyncio.Event().wait()
        for slot, size in zip(rows.column("slot"), rows.column("hold"), strict=True):
            if slot is not None:
                self.held[str(slot)] = bytes(size) or None
        if shards := self.context.shards:
            slots = self.settings.shards
            tasks = {slot: {"values": values[slot::slots], "padding": bytes(1_000_000)} for slot in range(slots)}
            self.squares += sum((await shards.ask(tasks)).values())
        else:
            self.squares += self.shard(self.settings)({"values": values})
        numbered = [{"n": n, "number": self.count + index} for index, n in enumerate(values)]
        self.context.send("numbers", list(map(msgspec.json.encode, numbered)))
        self.count += len(values)

    def changes(self):
        held, self.held = self.held, {}
        return {"totals": pack((self.count, self.squares)), **held}

    def figures(self):
        return {"rows": self.count, "squares": self.squares}


class Echo(Tally):
    """The same with no state. It is ready once its Redis hash `switch` has a field."""

    stateful = binding = False

    async def ready(self):
        switch = self.context.reader.client(self.context.name).hkeys(job_key(self.context.name, "switch"))
        self.context.problem("switch", None if switch else "it is switched off")
        return bool(switch)


for kind, job in {"tally": Tally, "echo": Echo}.items():
    sys.modules[f"driftmill.topology.jobs.{kind}"] = SimpleNamespace(JOB=job, __spec__=None)
    config.KINDS = (*config.KINDS, kind)

if __name__ == "__main__":
    if "TALLY_IMPATIENT" in os.environ:
        seat.STALLED_AFTER_S, seat.WITHOUT_REDIS_S, worker.JOIN_WITHIN_S = 3, 1, 2
    if "TALLY_CRAMPED" in os.environ:
        ordering._HELD_BYTES = ordering._LEAST_LANE_BYTES = 1 << 20
    main()
