"""One attempt under supervision: its backend, its tools, and the timer that enforces its watchdog."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import aiohttp

from orchestrator import backends
from orchestrator.backends.context import TOOL_OUTPUT
from orchestrator.backends.http import is_local
from orchestrator.config.durations import show_duration
from orchestrator.config.job import COMMAND
from orchestrator.config.limits import resolve
from orchestrator.core.journal import AnyEntry, Reply, ToolCall, ToolEnd, ToolStart
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.records import Pulse, Report
from orchestrator.core.text import Clip, clip
from orchestrator.core.watchdog import Watchdog
from orchestrator.runtime import log
from orchestrator.runtime.outcome import Outcome, log_verdict
from orchestrator.store.attempts import Claim
from orchestrator.tools import toolbox
from orchestrator.tools.environment import Source
from orchestrator.tools.process import CannotStart, Guards, Processes, Program, describe_exit

PRINTED = 64 * 2**10  # bytes kept of a command's output
LONGEST_ANSWER = 2**20
CATCH_UP = 0.1
GUARD_SLACK = 2.0  # a guard acts on a deadline only if the worker has not by then


@dataclass(frozen=True)
class Services:
    """What the sessions of one process share."""

    environment: Source
    guards: Guards
    http: aiohttp.ClientSession
    lease: float


class Ledger(Protocol):
    async def confirm(self, session: "Session") -> None:
        """Store the session's journal, however long that takes. Stops the session if its claim is gone."""

    def hurry(self) -> None:
        """A session has news that should not wait for the next round of reports."""


class Session:
    """Lives on the event loop. It is the `Context` that its backend sees."""

    def __init__(self, claim: Claim, services: Services, ledger: Ledger) -> None:
        self.claim = claim
        self.job = claim.job
        self.backend = claim.job.backend(claim.attempt.backend)
        self.environment = services.environment.current()
        self._redact = self.environment.redactor(self.job)
        self.http = services.http
        self._printed = Clip(PRINTED)
        self._unreported: Clip | None = None
        self._pieces = 0
        self.changes = 0  # how often the deadline has moved for another cause than progress
        self._lease = services.lease
        self._ledger = ledger
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.Handle | None = None
        self._scope: asyncio.Timeout | None = None
        self._tool_scopes: dict[str, asyncio.Timeout] = {}
        self._stopped: tuple[Failure, Pulse] | None = None
        self._turns = self._input_tokens = self._output_tokens = 0
        self._used_tools = False

        earlier = claim.run.attempts[:-1]
        self._earlier_turns = sum(attempt.pulse.turns for attempt in earlier)
        limits = resolve(self.backend.limits, command=self.backend.kind == COMMAND, local=self._is_local())
        worked = sum(attempt.worked for attempt in earlier)
        self.watch = Watchdog(limits, self._loop.time, worked=worked, on_change=self._deadline_moved)
        self.processes = Processes(services.guards, self.watch, self._allowance)

    def _is_local(self) -> bool:
        with suppress(Failure, ValueError):  # the backend reports a bad URL when it comes to use it
            return is_local(self.environment.expand(self.backend.base_url or ""))
        return False

    async def run(self) -> Outcome:
        """Never raises. When it returns, every process of the attempt has ended."""
        failure = output = None
        try:
            async with asyncio.timeout(None) as self._scope:
                self._check()
                if self._stopped:
                    raise self._stopped[0]
                output = clip(self._redact(await backends.runner(self.backend.kind)(self)), LONGEST_ANSWER)
            if not output.strip() and self.backend.kind != COMMAND:
                failure = Failure(Reason.EMPTY_ANSWER, "the model finished without saying anything")
        except Exception as error:
            failure = self._stopped[0] if self._stopped else self._explain(error)
            output = self._redact(self.printed()) or None
        finally:
            self._scope = None
            if self._timer:
                self._timer.cancel()
        if self._pieces:  # someone may be following the output
            self._release_printed()
        pulse = self._stopped[1] if self._stopped else self.pulse()
        lasted = self._loop.time() - self.watch.started
        return Outcome(failure, output, pulse, lasted, lasted)

    def _explain(self, error: Exception) -> Failure:
        if isinstance(error, Failure):
            return Failure(error.reason, self._redact(error.detail), error.retry_after)
        if isinstance(error, CannotStart):
            return Failure(Reason.SETUP, self._redact(f"cannot start: {error}"))
        log.event("internal_error", logging.ERROR, trace=True, session=self.claim.session)
        return Failure(Reason.INTERNAL_ERROR, self._redact(f"{type(error).__name__}: {error}"))

    def stop(self, failure: Failure) -> None:
        """End the attempt for this cause, unless it is already ending for another."""
        if self._stopped is None:
            self._stopped = failure, self.pulse()
            if self._scope:
                self._scope.reschedule(0)

    # The timer

    def _deadline_moved(self) -> None:
        self.changes += 1
        self._set_timer()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._scope and not self._stopped:
            self.processes.renew()
            soon = min(self.watch.deadline().at, self._loop.time() + min(self._lease / 4, 60))
            self._timer = self._loop.call_at(soon, self._woken, soon)

    def _woken(self, planned: float) -> None:
        # If this process was paused, the backend's bytes are waiting unread, and it is not to blame.
        if self._loop.time() - planned > CATCH_UP:
            self._timer = self._loop.call_later(CATCH_UP, self._check)
        else:
            self._check()

    def _check(self) -> None:
        deadline = self.watch.deadline()
        if deadline.at > self._loop.time():
            self._set_timer()
        elif deadline.call in self._tool_scopes:
            action = "kill the tool and tell the model"
            log_verdict("stall", self.claim, deadline.reason, deadline.detail, self.pulse(), action)
            self._tool_scopes.pop(deadline.call).reschedule(0)
            self.watch.tool_ended(deadline.call)
        else:
            self.stop(Failure(deadline.reason, deadline.detail))

    def _allowance(self) -> float:
        return min(max(self.watch.deadline().at - self._loop.time(), 0) + GUARD_SLACK, self._lease)

    # What the store is told

    def pulse(self) -> Pulse:
        now, watch = self._loop.time(), self.watch
        tool = min(watch.tools.values(), key=lambda tool: tool.started + tool.bound, default=None)
        return Pulse(
            last_progress=watch.last_progress,
            last_progress_age=round(now - watch.progress_at, 3),
            tool=tool and tool.name,
            tool_age=tool and round(now - tool.started, 3),
            tool_bound=tool and tool.bound,
            silences=watch.silences,
            turns=self._turns,
            used_tools=self._used_tools,
            input_tokens=self._input_tokens,
            output_tokens=self._output_tokens,
        )

    def report(self) -> Report:
        self._release_printed()
        deadline = self.watch.deadline(from_outside=True)
        report = Report(max(deadline.at - self._loop.time(), 0), deadline.reason, deadline.detail, self.pulse())
        self.claim.reported = time.time(), report
        return report

    def _release_printed(self) -> None:
        if self._unreported:
            self._pieces += 1
            self.claim.printed.append((self._pieces, self._redact(self._unreported.text())))
            self._unreported = None

    # What the backend may use

    @property
    def journal(self) -> Sequence[AnyEntry]:
        return self.claim.journal

    def record(self, entry: AnyEntry) -> None:
        if self._stopped and isinstance(entry, ToolEnd) and entry.failed:
            return  # a CLI's word on a tool that we are killing: its outcome stays unknown
        entry.attempt, entry.at = self.claim.attempt.number, round(self._loop.time() - self.watch.started, 3)
        if isinstance(entry, ToolEnd):
            entry.output = self._redact(entry.output)
        elif isinstance(entry, Reply):
            entry.text = self._redact(entry.text)
        self.claim.journal.append(entry)
        if isinstance(entry, ToolStart | ToolEnd):
            self._used_tools = True
            self._ledger.hurry()

    def print(self, data: bytes) -> None:
        self._printed.add(data)
        self._unreported = self._unreported or Clip(PRINTED // 4)
        self._unreported.add(data)

    def printed(self) -> str:
        return self._printed.text()

    def turns_left(self) -> int:
        if (left := self.watch.limits.turns - self._earlier_turns - self._turns) <= 0:
            raise Failure(Reason.TURN_LIMIT, f"the run made its {self.watch.limits.turns} model calls")
        return left

    def count(self, *, turns: int = 0, input_tokens: int = 0, output_tokens: int = 0) -> None:
        self._turns += turns
        self._input_tokens += input_tokens
        self._output_tokens += output_tokens

    async def call_tool(self, call: ToolCall) -> ToolEnd:
        try:
            argv = toolbox.argv(self.job, call.name, call.arguments)
        except toolbox.BadCall as error:
            self.record(end := ToolEnd(call.id, f"Error: {error}", failed=True))
            return end
        program = Program(argv, self.job.workdir, self.environment.for_program(self.job.env))
        self.record(ToolStart(call.id, call.name))
        self.watch.tool_started(call.id, call.name)
        await self.confirm()
        try:
            end = await self._run_tool(call, program)
        except Failure as failure:
            self.stop(failure)
            raise
        self.record(end)
        self.watch.tool_ended(call.id)
        await self.confirm()
        return end

    async def confirm(self) -> None:
        with self.watch.paused():
            await self._ledger.confirm(self)
        if self._stopped:
            raise self._stopped[0]

    async def _run_tool(self, call: ToolCall, program: Program) -> ToolEnd:
        printed = Clip(TOOL_OUTPUT)
        try:
            async with asyncio.timeout(None) as self._tool_scopes[call.id]:
                code = await self.processes.run(program, printed.add)
        except CannotStart as error:
            return ToolEnd(call.id, f"Error: cannot start: {error}", failed=True)
        except TimeoutError:
            bound = show_duration(self.watch.limits.tool_bound(call.name))
            said = f"Error: timed out. {call.name} outlasted its bound of {bound} and was killed (blocked_tool_call)."
            return ToolEnd(call.id, f"{said}\n{printed.text()}".rstrip(), failed=True, overran=True)
        finally:
            self._tool_scopes.pop(call.id, None)
        if code:
            return ToolEnd(call.id, f"Error: {describe_exit(code)}\n{printed.text()}".rstrip(), failed=True)
        return ToolEnd(call.id, printed.text() or "(no output)")
