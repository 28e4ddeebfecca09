"""A job's MCP servers, for the length of one attempt. Importing this is slow: do it off the event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from mcp import Client

from orchestrator.config.job import Job
from orchestrator.config.limits import Limits
from orchestrator.core.addresses import proxy_for
from orchestrator.core.reasons import Failure, Reason
from orchestrator.tools import mcp_tools
from orchestrator.tools.environment import Environment, locate
from orchestrator.tools.mcp_connection import Connection, HandshakeRefused, SessionLost
from orchestrator.tools.mcp_http import Http
from orchestrator.tools.mcp_link import FAREWELL, Link
from orchestrator.tools.mcp_stdio import Stdio
from orchestrator.tools.process import STOPPING, Processes, Program, see_through
from orchestrator.tools.toolbox import Description

_ATTEMPT_OVER = "was ended with the attempt"

T = TypeVar("T")


class Servers:
    CLOSING = 2 * FAREWELL + STOPPING  # the longest that `close` takes

    def __init__(self, job: Job, environment: Environment, processes: Processes) -> None:
        self._job = job
        self._environment = environment
        self._processes = processes
        self._connections: dict[str, Connection] = {}
        self._tools: dict[str, tuple[str, str]] = {}  # by the name that the model calls: the server, and its own name
        # Older programs hang or crash when asked for their protocol versions, so they are asked only at need.
        self._probed = {server for server, table in job.mcp.items() if table.url}
        self._closed = False

    def __contains__(self, name: str) -> bool:
        return name in self._tools

    async def connect(self, server: str) -> list[Description]:
        """The server's tools, named `server__tool`. Raises Failure. May be cancelled."""
        tools = await self._ask(server, partial(mcp_tools.listing, allowed=self._job.mcp[server].tools))
        taken = {*self._tools, *self._job.tools, *self._job.children}
        described = []
        for tool in tools:
            described.append(shown := mcp_tools.describe(server, tool, taken))
            taken.add(shown.name)
            self._tools[shown.name] = server, tool.name
        return described

    async def call(self, name: str, arguments: dict[str, object]) -> tuple[str, bool]:
        """What the tool said, and whether it failed. If this is cancelled, a local server's tree has ended first."""
        server, tool = self._tools[name]
        try:
            result = await self._ask(
                server, lambda client: client.call_tool(tool, arguments, progress_callback=_not_progress)
            )
        except Failure as failure:
            return failure.detail, True
        return mcp_tools.as_text(result), result.is_error

    def bound(self, name: str, limits: Limits) -> float:
        """A tool whose name had to change still answers to the original, and to its server's."""
        server, tool = self._tools[name]
        return limits.tools.get(name) or limits.tools.get(f"{server}__{tool}") or limits.tools.get(server, limits.tool)

    def fate(self, name: str) -> str:
        """What becomes of a call at its bound."""
        if self._job.mcp[self._tools[name][0]].command:
            return "killed with its server, which starts afresh on the next call"
        return "cancelled, though its server may still complete it"

    def last_words(self, server: str) -> str:
        return self._connections[server].link.last_words() if server in self._connections else ""

    async def close(self) -> None:
        """When this returns, no process of any server is left."""
        self._closed = True
        cause = Failure(Reason.CANCELLED, _ATTEMPT_OVER)
        await see_through(asyncio.gather(*(each.end(cause, FAREWELL) for each in self._connections.values())))

    async def _ask(self, server: str, question: Callable[[Client], Awaitable[T]]) -> T:
        """Asks again, on a new connection, only if the server cannot have acted on the question."""
        try:
            try:
                return await self._ask_once(server, question)
            except (SessionLost, HandshakeRefused):
                self._probed.add(server)
                return await self._ask_once(server, question)
        except Failure as failure:
            raise Failure(failure.reason, f"MCP server {server} {failure.detail}") from None

    async def _ask_once(self, server: str, question: Callable[[Client], Awaitable[T]]) -> T:
        connection = await self._connection(server)
        try:
            return await connection.ask(question)
        except asyncio.CancelledError:
            # Only the end of its tree proves that a local tool has stopped.
            cause = Failure(Reason.CANCELLED, "was ended when another call to it was stopped; the outcome is unknown")
            if self._job.mcp[server].command:
                await see_through(connection.end(cause))
            elif not connection.ready:
                connection.end(cause)
            raise

    async def _connection(self, server: str) -> Connection:
        old = self._connections.get(server)
        if old and old.ending:
            await asyncio.shield(old.ending)  # it may hold a port or a lock that its successor needs
        if self._closed:
            raise Failure(Reason.CANCELLED, _ATTEMPT_OVER)
        if old is None or (old.ending and self._connections[server] is old):  # another call may have replaced it
            self._connections[server] = Connection(self._link(server), probe=server in self._probed)
        return self._connections[server]

    def _link(self, server: str) -> Link:
        job, environment, table = self._job, self._environment, self._job.mcp[server]
        redact = environment.redactor(job)
        try:
            if table.command:
                argv = [locate(table.command[0], job.folder), *table.command[1:]]
                program = Program(argv, job.workdir, environment.for_program(job.env | table.env))
                return Stdio(program, self._processes, redact)
            url = environment.expand(table.url or "").strip()
            headers = {name: environment.expand(value) for name, value in table.headers.items()}
            return Http(url, headers, proxy_for(url, environment.variables), environment.variables, redact)
        except Failure as failure:
            raise Failure(failure.reason, f"cannot be used: {failure.detail}") from None
        except ValueError:
            raise Failure(Reason.SETUP, "has a url that is not an http:// or https:// URL") from None


async def _not_progress(progress: float, total: float | None, message: str | None) -> None:
    """Notifications are asked for, as they keep a proxy from cutting a quiet stream. They move no clock."""
