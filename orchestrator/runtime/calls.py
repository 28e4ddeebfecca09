"""The tool calls of one attempt: programs, MCP servers and child jobs, each journalled and under its bound."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from orchestrator.backends.context import TOOL_OUTPUT
from orchestrator.config.durations import show_duration
from orchestrator.config.job import Job
from orchestrator.config.schema import SHELL
from orchestrator.core.journal import ToolCall, ToolEnd, ToolStart
from orchestrator.core.printed import Printed
from orchestrator.core.reasons import Failure, NotAsked, Reason
from orchestrator.core.records import State
from orchestrator.core.text import clip
from orchestrator.errors import suggest
from orchestrator.tools import toolbox
from orchestrator.tools.arguments import BadCall, argv, input_for, parse
from orchestrator.tools.process import CannotStart, Program, describe_exit
from orchestrator.tools.toolbox import Description

if TYPE_CHECKING:
    from orchestrator.runtime.session import Session
    from orchestrator.tools.mcp import Servers

_IMPORTER = ThreadPoolExecutor(1, "import")  # runs that wait here must not fill the pool that looks up hosts
_IMPORTING = 60.0


class Calls:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._job = session.job
        self._servers: Servers | None = None
        self._described: list[Description] | None = None
        self._connecting = asyncio.Lock()
        self._one_child = asyncio.Lock()  # a child uses its parent's lane slots, of which there is one each

    async def describe(self) -> list[Description]:
        async with self._connecting:
            if self._described is None:
                served = [tool for server in self._job.mcp for tool in await self._connect(server)]
                self._described = toolbox.describe(self._job) + served
        return self._described

    async def _connect(self, server: str) -> list[Description]:
        session = self._session
        if self._servers is None:
            # The SDK is slow to import, and most jobs do not need it. The monitor honours only an excuse that ends.
            with session.watch.excused(_IMPORTING), session.watch.paused():
                mcp = await asyncio.wrap_future(_IMPORTER.submit(import_module, "orchestrator.tools.mcp"))
            self._servers = mcp.Servers(self._job, session.environment, session.processes)
        assert self._servers is not None
        try:
            async with session.timer.bounded(f"connect {server}", server, "end the attempt"):
                return await self._servers.connect(server)
        except TimeoutError:
            bound = show_duration(session.watch.limits.tool_bound(server))
            detail = f"MCP server {server} did not list its tools in {bound}{self._servers.last_words(server)}"
            raise Failure(Reason.BLOCKED_TOOL_CALL, detail) from None
        except Failure as failure:
            raise NotAsked(failure.reason, failure.detail, failure.retry_after) from None

    async def close(self) -> None:
        if self._servers:
            with self._session.watch.excused(self._servers.CLOSING):
                await self._servers.close()

    async def call(self, call: ToolCall) -> ToolEnd:
        session, printed = self._session, Printed(self._session.redact, TOOL_OUTPUT)
        try:
            work = await self._prepare(call, printed)
        except BadCall as error:
            session.record(end := ToolEnd(call.id, f"Error: {error}", failed=True))
            return end
        child = self._job.children.get(call.name)
        limits = session.watch.limits
        # A child has limits of its own, and its progress is its parent's.
        names = (call.name, child.name, child.name.partition("/")[0]) if child else ()
        own = next((limits.tools[name] for name in names if name in limits.tools), limits.hard)
        bound = own if child else limits.tool_bound(call.name)
        fate = "killed"
        if self._servers and call.name in self._servers:
            bound, fate = self._servers.bound(call.name, limits), self._servers.fate(call.name)
        session.record(ToolStart(call.id, call.name))
        try:
            async with session.timer.bounded(call.id, call.name, "kill the tool and tell the model", bound):
                await session.confirm()
                error_text = await work()
            said = "\n".join(filter(None, [error_text and f"Error: {error_text}", printed.finish()]))
            end = ToolEnd(call.id, (said.rstrip() if error_text else said) or "(no output)", failed=bool(error_text))
        except TimeoutError:
            said = f"Error: timed out. {call.name} outlasted its bound of {show_duration(bound)} and was {fate}."
            end = ToolEnd(call.id, f"{said}\n{printed.finish()}".rstrip(), failed=True, overran=True)
        except Failure as failure:
            session.stop(failure)
            raise
        session.record(end)
        await session.confirm()
        return end

    async def _prepare(self, call: ToolCall, printed: Printed) -> Callable[[], Awaitable[str | None]]:
        """The work, which returns what went wrong, if anything did. Raises BadCall."""
        known = [tool.name for tool in await self.describe()]
        if call.name not in known:
            raise BadCall(f"there is no tool {call.name!r}; {suggest(call.name, known)}")
        if child := self._job.children.get(call.name):
            return partial(self._run_child, child, input_for(child, call.arguments), printed)
        if call.name in self._job.tools or call.name == SHELL:
            words = argv(self._job, call.name, call.arguments)
            program = Program(words, self._job.workdir, self._session.environment.for_program(self._job.env))
            return partial(self._run_program, program, printed)
        return partial(self._ask_server, call.name, parse(call.arguments), printed)

    async def _run_program(self, program: Program, printed: Printed) -> str | None:
        try:
            code = await self._session.processes.run(program, printed.add)
        except CannotStart as error:
            return f"cannot start: {error}"
        return describe_exit(code) if code else None

    async def _ask_server(self, name: str, arguments: dict[str, Any], printed: Printed) -> str | None:
        assert self._servers is not None
        text, failed = await self._servers.call(name, arguments)
        printed.add(text.encode(errors="replace"))
        return "the tool failed" if failed else None

    async def _run_child(self, job: Job, input: str, printed: Printed) -> str | None:
        async with self._one_child:
            run = await self._session.ledger.run_child(self._session, job, self._session.redact(input))
        printed.add((run.output or "").encode())
        if run.reason is Reason.ONLY_IF:
            printed.add(b"Nothing to do: the job's own check found no work.")
        if run.state is State.SUCCEEDED or run.reason is Reason.ONLY_IF:
            return None
        # Without the run's id, so that calling a failing child again and again is seen as the loop that it is.
        return f"the job's run ended as {run.state}: {run.reason}" + (
            f", {clip(run.detail, 1000)}" if run.detail else ""
        )
