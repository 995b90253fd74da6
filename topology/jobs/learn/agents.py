"""The learn job's Faust agents, one for each bolt of S-CVFDT's Storm topology, and the wires between them.

    spout -> decode -> [join labels | history] -> tree -> drift windows -> attributes -> gain 0..n-1 -> choose-max
                                                   | ^------------------------ splits ----------------------+
                                                   +-> fit -> evaluate -> gate -> Redis

The upper row works in lock-step, one block of rows at a time. The lower row works beside it, and holds up no row.
"""

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Protocol, TypeVar

from ....models.memory.fitted import FitRequest, Fitted
from ....models.memory.fitting import fit
from ....models.memory.warm_up import compile_blend
from ....models.serving.model import Model
from ....models.settings import LearnerSettings
from ....models.tree.gain_shards import GainQuestion, GainReply, GainRequest, GainShard, OutOfStep, choose_max
from ....models.tree.learner import Learner
from ....models.tree.warm_up import compile_all
from ...runtime.agents import Flow
from ...runtime.context import Context
from .budget import Budget
from .messages import BlockEnd, Candidate, Judged, Lessons, Mark, MarkFit, Poll, Scores

T = TypeVar("T")

_HEAVY_ROWS, _HEAVY_COLUMNS = 1000, 200  # Work on more goes to a thread, so that other jobs are not held up.
_FIT_SHARE, _FIT_BURST_S = 0.25, 3.0
_SHIPPED_BYTES_PER_S = 4e6  # A fit on a shard is paid for as if it took this long to send.


class Course(Protocol):
    def prepare(self, poll: Poll) -> Lessons:
        """Give the events their history and their labels."""

    def learn(self, lessons: Lessons) -> Iterator[BlockEnd]:
        """Take the tree through the rows, pausing at the end of each block."""


async def _do(heavy: bool, work: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.to_thread(work, *arguments) if heavy else work(*arguments)


class TreeAgents:
    """The upper row. `first` names the agent that comes before the tree, if any does."""

    def __init__(self, context: Context, tree: Learner, course: Course, first: str | None) -> None:
        self._tree, self._course, self._shards = tree, course, context.shards
        self._heavy, self._block_rows = False, 0
        gains = [f"gain {shard}" for shard in range(self._shards.slots if self._shards else 1)]

        flow = self._flow = Flow(context.agents)
        self._to_first = flow.wire("decode", first, self.prepare) if first else None
        self._to_tree = flow.wire(first or "decode", "tree", self.tree)
        self._to_drift_windows = flow.wire("tree", "drift windows", self.drift_windows)
        self._to_attributes = flow.wire("drift windows", "attributes", self.attributes)
        self._to_gains = [
            flow.wire("attributes", name, functools.partial(self.gain, n)) for n, name in enumerate(gains)
        ]
        self._to_choose_max = [flow.wire(name, "choose-max", self.choose_max) for name in gains]
        self._splits = flow.wire("choose-max", "tree", self.tree)

    async def run(self, poll: Poll) -> None:
        if self._to_first:
            await self._flow.run(self._to_first, poll, poll.rows)
        else:
            await self._flow.run(self._to_tree, self._course.prepare(poll), poll.rows)

    async def prepare(self, polls: AsyncIterator[Poll]) -> None:
        async for poll in polls:
            lessons = await _do(poll.rows > _HEAVY_ROWS, self._course.prepare, poll)
            if lessons.lessons:
                self._to_tree(lessons, lessons.rows)

    async def tree(self, messages: AsyncIterator[Lessons | GainReply]) -> None:
        """S-CVFDTBolt: predicts and learns rows, and grows by the best gains."""
        blocks: Iterator[BlockEnd] = iter(())
        async for message in messages:
            if isinstance(message, Lessons):
                self._heavy = self._tree.settings.trees > 1 or message.columns > _HEAVY_COLUMNS
                blocks = self._course.learn(message)  # Its first step encodes the rows.
                block = await _do(self._heavy or message.rows > _HEAVY_ROWS, next, blocks, None)
            else:
                block = await _do(self._heavy, self._go_on, message, blocks)
            if block:
                self._block_rows = block.rows
                self._to_drift_windows(block, block.rows)

    def _go_on(self, splits: GainReply, blocks: Iterator[BlockEnd]) -> BlockEnd | None:
        self._tree.decide(splits)
        return next(blocks, None)

    async def drift_windows(self, blocks: AsyncIterator[BlockEnd]) -> None:
        """BwinDetectorBolt: acts on the parallel windows' alarms, and forgets old rows."""
        async for block in blocks:
            self._to_attributes(await _do(self._heavy, self._tree.end_block), block.rows)

    async def attributes(self, requests: AsyncIterator[GainRequest]) -> None:
        """Att_midBolt: gives each gain agent its share of the attributes."""
        async for request in requests:
            for shard, wire in enumerate(self._to_gains):
                question = request.slice(shard, self._shards.slots) if self._shards else request.whole()
                wire(question, self._block_rows)

    async def gain(self, shard: int, questions: AsyncIterator[GainQuestion]) -> None:
        """CheckingSplitNodeBolt: the information gain of its attributes, found here or by a shard worker."""
        async for question in questions:
            if not (shards := self._shards):
                reply = await _do(self._heavy, self._tree.shard.gains, question)
            else:
                # A worker that is new, or has missed a block, answers None and is rebuilt from the window.
                while (answer := (await shards.ask({shard: question}))[shard]) is None:
                    question = self._tree.rebuild(shard, shards.slots)
                reply = GainReply.of(answer)
            self._to_choose_max[shard](reply, self._block_rows)

    async def choose_max(self, replies: AsyncIterator[GainReply]) -> None:
        """ChooseMaxBolt: the best attribute of all, for each node."""
        gathered = []
        async for reply in replies:
            gathered.append(reply)
            if len(gathered) == len(self._to_gains):
                best, gathered = choose_max(gathered), []
                self._splits(best, self._block_rows)

    def close(self) -> None:
        self._flow.close()


class ModelAgents:
    """The lower row. A fitted model waits with the publisher until there are rows to evaluate it on."""

    def __init__(self, context: Context) -> None:
        self._shards, self._made = context.shards, list[MarkFit | Judged]()
        self.fitting = Budget(_FIT_SHARE, _FIT_BURST_S)

        flow = self._flow = Flow(context.agents)
        self._to_fit = flow.wire("tree", "fit", self.fit)
        self._to_evaluate = flow.wire("fit", "evaluate", self.evaluate)
        self._to_gate = flow.wire("evaluate", "gate", self.gate)

    async def run(self, message: Mark | Candidate) -> MarkFit | Judged:
        if isinstance(message, Mark):
            await self._flow.run(self._to_fit, message, message.fitted_rows)
        else:
            await self._flow.run(self._to_evaluate, message, message.hearing.rows)
        return self._made.pop()

    async def fit(self, marks: AsyncIterator[Mark]) -> None:
        """Fits the boosted trees, the net and the blend, on a thread or on a shard worker."""
        async for mark in marks:
            self._made.append(await self._fit(mark))
            del mark  # It holds a copy of the long window.

    async def _fit(self, mark: Mark) -> MarkFit:
        if isinstance(request := mark.frozen, Model):
            return MarkFit(mark.seen, mark.learned, None, request)
        if shards := self._shards:
            task, start = await self._paid(request.to_bytes), time.monotonic()
            answer = (await shards.ask({shards.slots: task}))[shards.slots]
            self.fitting.spend(min(time.monotonic() - start, _FIT_BURST_S) + len(task) / _SHIPPED_BYTES_PER_S)
            fitted = await self._paid(Fitted.from_bytes, answer)
        else:
            fitted = await self._paid(fit, request)
        return MarkFit(mark.seen, mark.learned, fitted, await self._paid(request.model, fitted))

    async def evaluate(self, candidates: AsyncIterator[Candidate]) -> None:
        """The evaluation bolt: what a new model and the served one say of rows that neither has learned."""
        async for candidate in candidates:
            ours, theirs = await self._paid(candidate.hearing.evaluate, candidate.model, candidate.serving)
            self._to_gate(Scores(candidate, ours, theirs), ours.rows)

    async def gate(self, scores: AsyncIterator[Scores]) -> None:
        async for (model, hearing, _), ours, theirs in scores:
            verdict = hearing.judge(model, ours, theirs, time.time())
            self._made.append(Judged(model, verdict, await self._paid(model.to_bytes) if verdict.passed else b""))

    async def _paid(self, work: Callable[..., T], *arguments: Any) -> T:
        def paid() -> T:
            with self.fitting.spending():
                return work(*arguments)

        return await asyncio.to_thread(paid)

    def close(self) -> None:
        self._flow.close()


def warm_up(settings: LearnerSettings) -> None:
    """Load all that the agents run, which would otherwise hold up the first rows or the first fit for seconds."""
    compile_all()
    if settings.blends:
        compile_blend()


def shard_worker(threads: int) -> Callable[[Any], GainReply | bytes | None]:
    """What the agents `gain` and `fit` ask of a shard worker."""
    shard = GainShard(threads)

    def answer(task: Any) -> GainReply | bytes | None:
        if isinstance(task, bytes):
            return fit(FitRequest.from_bytes(task)).to_bytes()
        try:
            return shard.gains(GainQuestion.of(task))
        except OutOfStep:
            return None

    return answer
