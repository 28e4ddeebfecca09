"""One run in this process, with the workers' supervision and failover but without Redis or lanes."""

import asyncio
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from math import inf

from orchestrator.config.job import Job
from orchestrator.core.journal import AnyEntry
from orchestrator.core.records import Attempt, Run, State, new_id
from orchestrator.runtime.engine import open_services
from orchestrator.runtime.outcome import CANCELLED, announce, judge
from orchestrator.runtime.session import Session
from orchestrator.store.attempts import Claim

REFRESH = 0.2


class LocalRun:
    """It is its own ledger: the journal never leaves memory, and nobody can take the claim away."""

    def __init__(self, job: Job) -> None:
        now = datetime.now(UTC)
        self.run = Run(id=new_id(), job=job.name, state=State.RUNNING, due_at=now, started_at=now)
        self.claim = Claim(self.run, job, token="", journal=[], stored=0)
        self.session: Session | None = None
        self._cancelled = asyncio.Event()

    async def confirm(self, session: Session) -> None:
        pass

    def hurry(self) -> None:
        pass

    def cancel(self) -> None:
        self._cancelled.set()
        if self.session:
            self.session.stop(CANCELLED)

    def perform(self, meanwhile: Callable[[Run, Sequence[AnyEntry]], None]) -> Run:
        """Run to the end, which Ctrl-C brings about, and tell `meanwhile` how things stand."""

        async def attend() -> Run:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, self.cancel)
            running = asyncio.create_task(self.complete())
            while (await asyncio.wait([running], timeout=REFRESH))[1]:
                if self.session and not (attempt := self.claim.attempt).ended_at:
                    attempt.pulse = self.session.pulse()
                    attempt.worked = asyncio.get_running_loop().time() - self.session.watch.started
                meanwhile(self.run, self.claim.journal)
            return running.result()

        return asyncio.run(attend())

    async def complete(self) -> Run:
        run, claim = self.run, self.claim
        backend: str | None = claim.job.backends[0].name
        async with open_services(lease=inf) as services:
            while backend and not self._cancelled.is_set():
                run.attempts.append(
                    Attempt(number=len(run.attempts) + 1, backend=backend, started_at=datetime.now(UTC))
                )
                self.session = Session(claim, services, self)
                outcome = await self.session.run()
                decision = judge(claim, outcome)
                announce(claim, decision)
                run.state, run.output, backend = decision.state, outcome.output, decision.backend
                run.reason, run.detail = claim.attempt.reason, claim.attempt.detail
                run.waiting_for = "retry"
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._cancelled.wait(), decision.delay)
                run.waiting_for = None
        if not run.ended:
            run.state, run.reason, run.detail = State.CANCELLED, CANCELLED.reason, CANCELLED.detail
        run.ended_at = datetime.now(UTC)
        return run
