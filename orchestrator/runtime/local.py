"""One run in this process, with the workers' supervision and failover but without Redis or lanes."""

import asyncio
import signal
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from math import inf

from orchestrator.config.job import Job
from orchestrator.core.failover import Decision
from orchestrator.core.journal import AnyEntry
from orchestrator.core.records import Attempt, Run, State, new_id
from orchestrator.runtime.driver import Driver
from orchestrator.runtime.outcome import CANCELLED, Outcome, announce, judge
from orchestrator.runtime.services import Services, open_services
from orchestrator.runtime.session import Session
from orchestrator.store.attempts import Claim

REFRESH = 0.2


class LocalRun(Driver):
    """It is its own ledger: the journal never leaves memory, and nobody can take the claim away."""

    def __init__(self, job: Job, services: Services, parent: Session | None = None, input: str = "") -> None:
        super().__init__(services, self, parent)
        now = datetime.now(UTC)
        self.run = Run(id=new_id(), job=job.name, state=State.RUNNING, due_at=now, started_at=now)
        self.journal: list[AnyEntry] = []
        self._claim = Claim(self.run, job, token="", journal=self.journal, stored=0, vouched=inf, input=input)
        self._backend = job.backends[0].name

    async def confirm(self, session: Session) -> None:
        await asyncio.sleep(0)  # a caller that asks in a loop must let the watchdog's timer run

    def hurry(self) -> None:
        pass

    async def look_again(self, claim: Claim) -> bool:
        return False

    async def permit_hedge(self, slow: str, spares: list[str]) -> str:
        return spares[0]

    async def run_child(self, parent: Session, job: Job, input: str) -> Run:
        return await LocalRun(job, self._services, parent, input).complete_for_parent()

    async def claim(self, number: int) -> Claim:
        self.run.waiting_for = None
        self.run.attempts.append(Attempt(number=number, backend=self._backend, started_at=datetime.now(UTC)))
        return self._claim

    async def conclude(self, claim: Claim, outcome: Outcome) -> Decision:
        run, decision = self.run, judge(claim, outcome)
        announce(claim, decision)
        run.state, run.output, run.reason, run.detail = (
            decision.state,
            outcome.output,
            claim.attempt.reason,
            claim.attempt.detail,
        )
        if decision.backend:
            self._backend, run.waiting_for = decision.backend, "retry"
        return decision

    async def result(self) -> Run:
        run = self.run
        if not run.ended:
            run.state, run.reason, run.detail = State.CANCELLED, CANCELLED.reason, CANCELLED.detail
        run.ended_at, run.waiting_for = datetime.now(UTC), None
        run.add_up()
        return run


def perform(job: Job, meanwhile: Callable[[Run, Sequence[AnyEntry]], None]) -> LocalRun:
    """Run to the end, which Ctrl-C brings about, and tell `meanwhile` how things stand."""

    async def attend() -> LocalRun:
        loop = asyncio.get_running_loop()
        async with open_services(lease=inf) as services:
            local = LocalRun(job, services)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                loop.add_signal_handler(number, local.cancel)
            running = asyncio.create_task(local.complete())
            while (await asyncio.wait([running], timeout=REFRESH))[1]:
                if local.session and not (attempt := local.run.attempts[-1]).ended_at:
                    attempt.pulse, attempt.worked = local.session.pulse(), loop.time() - local.session.watch.started
                meanwhile(local.run, local.journal)
            running.result()
        return local

    return asyncio.run(attend())
