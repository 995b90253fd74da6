"""Faust agents on in-process channels.

A job of one step hands its work to an `Agent`. One of many steps wires agents of its own into a `Flow`.
"""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:  # Commands that only read a config need not wait for Faust.
    import faust

T = TypeVar("T")
M = TypeVar("M")
#: Sends a message, which stands for so many rows, to an agent.
Wire = Callable[[M, int], None]


@dataclass
class Edge:
    """What has crossed from one agent to the next, and what is crossing now, in rows."""

    source: str
    target: str
    rows: int = 0
    waiting: int = 0


@dataclass
class _Call:
    work: Callable[..., Any]
    arguments: tuple[Any, ...]
    in_thread: bool
    result: asyncio.Future[Any]


class Agent(Generic[T]):
    """`await agent(*arguments, rows=n)` sends a batch of n rows down the agent's channel and gives the result."""

    def __init__(self, agents: "Agents", edges: list[Edge], work: Callable[..., T], in_thread: bool) -> None:
        self._agents, self._edges, self._work, self._in_thread = agents, edges, work, in_thread

    async def __call__(self, *arguments: Any, rows: int = 0) -> T:
        channel = await self._agents.channel(self._edges[0].target)
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        for edge in self._edges:
            edge.waiting += rows
        await channel.send(value=_Call(self._work, arguments, self._in_thread, result))
        try:
            return await result
        finally:
            for edge in self._edges:
                edge.waiting -= rows
                edge.rows += rows


class Agents:
    """One job's agents. They outlive the job's instances, since each batch brings its work along."""

    def __init__(self, app: "faust.App", job: str) -> None:
        self.app, self.job = app, job
        self._channels: dict[str, Any] = {}
        self.edges: dict[tuple[str, str], Edge] = {}

    def edge(self, source: str, target: str) -> Edge:
        return self.edges.setdefault((source, target), Edge(source, target))

    async def channel(self, name: str) -> Any:
        if name not in self._channels:
            channel = self._channels[name] = self.app.channel()
            agent = self.app.agent(channel, name=f"{self.job}.{name}")(_serve)
            await self.app.agents.add_runtime_dependency(agent)
        return self._channels[name]


async def _serve(calls: AsyncIterable[_Call]) -> None:
    async for call in calls:
        # Faust would acknowledge the batch and restart a raising agent, so the error goes to the sender instead.
        try:
            if call.in_thread:
                value = await asyncio.to_thread(call.work, *call.arguments)
            else:
                value = call.work(*call.arguments)
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # A panic of polars is no Exception.
            if not call.result.cancelled():
                call.result.set_exception(error)
        else:
            if not call.result.cancelled():
                call.result.set_result(value)


class Flow:
    """Agents that pass typed messages to each other, and live as long as one instance of a job.

    Messages go straight to the queue of an agent's channel. Faust's stream would spend more on each, for
    acknowledgements and sensors, than a short block of rows takes.
    """

    def __init__(self, agents: Agents) -> None:
        self._agents = agents
        self._bodies: dict[str, Callable[[AsyncIterator[Any]], Awaitable[None]]] = {}
        self._queues: dict[str, asyncio.Queue[tuple[Edge, Any, int]]] = {}
        self._running: list[Any] = []
        self._in_flight = 0
        self._settled: asyncio.Future[None] | None = None
        self._stopping: asyncio.Future[Any] | None = None

    def wire(self, source: str, target: str, agent: Callable[[AsyncIterator[M]], Awaitable[None]]) -> Wire[M]:
        """The way from `source` to the agent called `target`, which takes its messages one by one."""
        self._bodies[target], edge = agent, self._agents.edge(source, target)

        def send(message: M, rows: int) -> None:
            self._in_flight += 1
            edge.waiting += rows
            self._queues[target].put_nowait((edge, message, rows))

        return send

    async def run(self, wire: Wire[M], message: M, rows: int) -> None:
        """Send a message, and wait until it and all that it led to have been dealt with."""
        if not self._running:
            await self._start()
        self._settled = asyncio.get_running_loop().create_future()
        wire(message, rows)
        await self._settled

    async def _start(self) -> None:
        app = self._agents.app
        for name in self._bodies:
            self._running.append(app.agent(app.channel(), name=f"{self._agents.job}.{name}")(self._actor(name)))
            await app.agents.add_runtime_dependency(self._running[-1])
        while len(self._queues) < len(self._bodies):
            await asyncio.sleep(0)

    def _actor(self, name: str) -> Callable[[Any], Any]:
        async def act(stream: Any) -> None:
            self._queues[name] = stream.channel.queue
            try:
                await self._bodies[name](self._messages(stream.channel.queue))
            except asyncio.CancelledError:
                raise
            except BaseException as error:  # Faust would drop the message and restart the agent.
                if self._settled and not self._settled.done():
                    self._settled.set_exception(error)

        return act

    async def _messages(self, queue: asyncio.Queue[tuple[Edge, Any, int]]) -> AsyncIterator[Any]:
        while True:
            edge, message, rows = await queue.get()
            try:
                yield message
            finally:
                edge.waiting -= rows
            del message
            edge.rows += rows
            self._in_flight -= 1
            if not self._in_flight and self._settled and not self._settled.done():
                self._settled.set_result(None)

    def close(self) -> None:
        """Stop the agents, with whatever they are doing."""
        agents: Any = self._agents.app.agents
        for agent in self._running:
            del agents[agent.name]
        self._stopping = asyncio.gather(*map(agents.remove_dependency, self._running))
