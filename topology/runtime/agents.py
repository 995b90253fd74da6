"""Faust agents on in-process channels. An agent only moves batches; the work is a plain function."""

import asyncio
from collections.abc import AsyncIterable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:  # Commands that only read a config need not wait for Faust.
    import faust

T = TypeVar("T")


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
        self._app, self._job = app, job
        self._channels: dict[str, Any] = {}
        self.edges: dict[tuple[str, str], Edge] = {}

    def edge(self, source: str, target: str) -> Edge:
        return self.edges.setdefault((source, target), Edge(source, target))

    async def channel(self, name: str) -> Any:
        if name not in self._channels:
            channel = self._channels[name] = self._app.channel()
            agent = self._app.agent(channel, name=f"{self._job}.{name}")(_serve)
            await self._app.agents.add_runtime_dependency(agent)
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
