"""One attempt under supervision: its backend and its tools, and what the store is told of them."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from orchestrator import backends
from orchestrator.config.backend import COMMAND, HTTP_KINDS, Backend
from orchestrator.config.limits import Limits, resolve
from orchestrator.core.addresses import is_local
from orchestrator.core.journal import AnyEntry, ToolCall, ToolEnd, ToolStart
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.records import Hedge, Pulse, Report
from orchestrator.core.text import clip
from orchestrator.core.watchdog import Deadline, Watchdog
from orchestrator.runtime import checks, log
from orchestrator.runtime.calls import Calls
from orchestrator.runtime.conversation import converse
from orchestrator.runtime.ledger import Ledger
from orchestrator.runtime.meter import Meter
from orchestrator.runtime.notebook import Notebook
from orchestrator.runtime.outcome import Outcome, log_verdict
from orchestrator.runtime.services import Services
from orchestrator.runtime.timer import Timer
from orchestrator.runtime.transcript import Transcript
from orchestrator.store.attempts import Claim
from orchestrator.tools.process import CannotStart, Processes
from orchestrator.tools.toolbox import Description

LONGEST_DETAIL = 1500
LONGEST_ANSWER = 2**20
VOUCHED_SHARE = 0.75  # of the time before the monitor could act; the rest is for the program to start in
GUARD_SLACK = 2.0  # a guard acts on a deadline only if the worker has not by then


class Session:
    """Lives on the event loop. It is the `Context` that its backend sees."""

    def __init__(self, claim: Claim, services: Services, ledger: Ledger, parent: "Session | None" = None) -> None:
        self.claim = claim
        self.services = services
        self.ledger = ledger
        self.job = claim.job
        self.backend = claim.job.backend(claim.attempt.backend)
        self.prompt = self.job.prompt
        self.environment = services.environment.current()
        self.redact = self.environment.redactor(self.job)
        self.http = services.http
        self.hedges: list[Hedge] = []
        self.notebook = Notebook(claim)
        self._transcript = Transcript(claim, self.redact)
        self._loop = asyncio.get_running_loop()
        self._stopped: tuple[Failure, Pulse] | None = None

        self.watch: Watchdog = Watchdog(
            self.limits_on(self.backend),
            self._loop.time,
            worked=sum(attempt.worked for attempt in claim.run.attempts[:-1]),
            parent=parent.watch if parent else None,
        )
        self.processes = Processes(services.guards, self.watch, self._allowance, self._leave_to_start)
        self.timer = Timer(self.watch, min(services.lease / 4, 60))
        self.meter: Meter = Meter(claim, self.watch.limits.turns, parent.meter if parent else None)
        self._calls = Calls(self)

    def limits_on(self, backend: Backend) -> Limits:
        local = False
        with suppress(Failure, ValueError):  # the backend reports a bad URL when it comes to use it
            local = is_local(self.environment.expand(backend.base_url or ""))
        return resolve(backend.limits, command=backend.kind == COMMAND, local=local)

    async def run(self) -> Outcome:
        """Never raises. When it returns, every process of the attempt has ended."""
        failure = output = None
        if passed_over := self.claim.attempt.passed_over:
            self.log("passed_over", cooling_down=",".join(passed_over))
        try:
            async with self.timer.running(self.processes.renew, self._deadline_passed):
                if self._stopped:
                    raise self._stopped[0]
                self.prompt = await checks.brief(self)
                output = await self._work()
                await checks.verify(self, output)
        except Exception as error:
            failure = self._stopped[0] if self._stopped else self._explain(error)
            output = output or self.printed() or None
            self.notebook.failed(self.backend, failure, 0 if self.watch.tools else self.watch.silence)
        del self._calls, self.processes  # they refer back to it, and thousands would wait for a full collection
        self._transcript.close()
        self.meter.close()
        pulse = self.pulse()
        if self._stopped:  # as it stood then, but with what was counted while the backend wound down
            pulse = replace(
                self._stopped[1],
                spend=pulse.spend,
                children_spend=pulse.children_spend,
                spend_elsewhere=pulse.spend_elsewhere,
            )
        lasted = self._loop.time() - self.watch.started
        return Outcome(failure, output, pulse, lasted, lasted)

    async def _work(self) -> str:
        try:
            if self.job.mcp:
                await self.tools()  # a CLI would take a server that fails for a job without those tools
            kind = self.backend.kind
            output = await (converse(self) if kind in HTTP_KINDS else backends.runner(kind)(self))
        finally:
            await self._calls.close()
        if not output.strip() and self.backend.kind != COMMAND:
            raise Failure(Reason.EMPTY_ANSWER, "the model finished without saying anything")
        return clip(self.redact(output), LONGEST_ANSWER)

    def _explain(self, error: Exception) -> Failure:
        if isinstance(error, Failure):
            return type(error)(error.reason, clip(self.redact(error.detail), LONGEST_DETAIL), error.retry_after)
        if isinstance(error, CannotStart):
            return Failure(Reason.SETUP, self.redact(f"cannot start: {error}"))
        log.event("internal_error", logging.ERROR, trace=True, session=self.claim.session)
        return Failure(Reason.INTERNAL_ERROR, self.redact(f"{type(error).__name__}: {error}"))

    def stop(self, failure: Failure) -> None:
        """End the attempt for this cause, unless it is already ending for another."""
        if self._stopped is None:
            self._stopped = failure, self.pulse()
            self.timer.interrupt()

    @property
    def stopping(self) -> bool:
        return self._stopped is not None

    def _deadline_passed(self, deadline: Deadline, action: str | None) -> None:
        if action:
            log_verdict("stall", self.claim, deadline.reason, deadline.detail, self.pulse(), action)
        else:
            self.stop(Failure(deadline.reason, deadline.detail))

    def move_to(self, backend: Backend, watch: Watchdog) -> None:
        """A hedge has won, and the attempt goes on with its backend."""
        self.backend, self.claim.attempt.backend = backend, backend.name
        self.watch.adopt(watch)

    def log(self, event: str, **fields: Any) -> None:
        log.event(event, job=self.job.name, session=self.claim.session, backend=self.backend.name, **fields)

    def _allowance(self) -> float:
        return min(max(self.watch.deadline().at - self._loop.time(), 0) + GUARD_SLACK, self.services.lease)

    # What the store is told

    @property
    def standing(self) -> object:
        """Differs whenever the store has more to hear of than progress."""
        return self.timer.moves, self.meter.own, len(self.journal), len(self.claim.notes), tuple(self.hedges)

    def pulse(self) -> Pulse:
        now, watch = self._loop.time(), self.watch
        tool = min(watch.tools.values(), key=lambda tool: tool.started + tool.bound, default=None)
        return Pulse(
            last_progress=watch.last_progress,
            last_progress_age=round(watch.silence, 3),
            tool=tool and tool.name,
            tool_age=tool and round(now - tool.started, 3),
            tool_bound=tool and tool.bound,
            silences=watch.silences,
            turns=self.meter.turns,
            used_tools=self._transcript.used_tools,
            spend=self.meter.own,
            children_spend=self.meter.children,
            spend_elsewhere=self.meter.elsewhere,
            hedges=list(self.hedges),
        )

    def report(self) -> Report:
        self._transcript.release_printed()
        deadline = self.watch.deadline(from_outside=True)
        report = Report(max(deadline.at - self._loop.time(), 0), deadline.reason, deadline.detail, self.pulse())
        self.claim.reported = time.time(), report
        return report

    # What the backend may use

    @property
    def journal(self) -> Sequence[AnyEntry]:
        return self._transcript.journal

    def record(self, entry: AnyEntry) -> None:
        if self._stopped and isinstance(entry, ToolEnd) and entry.failed:
            return  # a CLI's word on a tool that we are killing: its outcome stays unknown
        entry.attempt, entry.at = self.claim.attempt.number, round(self._loop.time() - self.watch.started, 3)
        if failure := self._transcript.add(entry, self.watch.limits.repeats):
            self.stop(failure)
        if isinstance(entry, ToolStart | ToolEnd):
            self.ledger.hurry()

    def print(self, data: bytes) -> None:
        self._transcript.printed.add(data)

    def printed(self) -> str:
        return self._transcript.printed.finish()

    async def confirm(self) -> None:
        """The store's yes holds for one lease from the asking. One that arrives later than that proves nothing."""
        with self.watch.paused():
            await self.ledger.confirm(self)
            while not self._stopped and self._vouched_until() < self._loop.time():
                await self.ledger.confirm(self)
        if self._stopped:
            raise self._stopped[0]

    def _vouched_until(self) -> float:
        return self.claim.vouched + self.services.lease * VOUCHED_SHARE

    async def _leave_to_start(self, again: bool) -> float:
        if again or self._vouched_until() < self._loop.time():
            await self.confirm()
        return min(self._vouched_until(), self.watch.deadline(from_outside=True).at + GUARD_SLACK * VOUCHED_SHARE)

    def turn_made(self, *, as_hedge: bool = False) -> None:
        self.meter.turns += 1
        silence = self.watch.take_longest_silence()
        self.notebook.answered(self.backend, None if as_hedge else silence)

    async def tools(self) -> list[Description]:
        return await self._calls.describe()

    async def call_tool(self, call: ToolCall) -> ToolEnd:
        return await self._calls.call(call)
