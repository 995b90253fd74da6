"""A job that makes the runner's guarantees visible, and a worker that knows it: `python -m tests.topology.tally`."""

import sys

import msgspec

from driftmill.cli.main import main
from driftmill.core.packing import pack, unpack
from driftmill.topology import config
from driftmill.topology.runtime.job import Job, JobSettings, ShardCount


class TallySettings(JobSettings, frozen=True, kw_only=True):
    shards: ShardCount = 0
    step: int = 1


class Tally(Job):
    """Numbers each row's `n` in order of arrival, and sums the squares, on shards if it has them."""

    Settings = TallySettings
    outputs = ("numbers",)
    binding = True

    def __init__(self, settings, context, saved):
        super().__init__(settings, context, saved)
        self.count, self.squares = unpack(saved["totals"]) if saved else (0, 0)

    @classmethod
    def shard(cls, settings):
        return lambda task: sum(n * n for n in task["values"])

    async def take(self, rows):
        values = rows.column("n").to_list()
        if -1 in values:
            raise RuntimeError("a bug in the job")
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
        return {"totals": pack((self.count, self.squares))}

    def figures(self):
        return {"rows": self.count, "squares": self.squares}


JOB = Tally
sys.modules["driftmill.topology.jobs.tally"] = sys.modules[__name__]
config.KINDS = (*config.KINDS, "tally")

if __name__ == "__main__":
    main()
