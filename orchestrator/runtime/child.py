"""A child run on a worker. It is a run in the store like any other, but no message wakes it: its parent's
worker claims its attempts. So it needs no free thread or lane slot, and cannot deadlock for want of one.
"""

from functools import partial
from typing import TYPE_CHECKING

from orchestrator.config.job import Job
from orchestrator.core.failover import Decision
from orchestrator.core.records import Run, new_id
from orchestrator.runtime.driver import Driver
from orchestrator.runtime.outcome import Outcome, conclude
from orchestrator.runtime.session import Session
from orchestrator.store import runs
from orchestrator.store.attempts import Claim

if TYPE_CHECKING:
    from orchestrator.runtime.reporter import Reporter


class ChildRun(Driver):
    def __init__(self, reporter: "Reporter", parent: Session, job: Job, input: str) -> None:
        super().__init__(parent.services, reporter, parent)
        self._reporter = reporter
        self._worker = reporter.worker
        self._id = new_id()
        self._open = partial(self._worker.open_child, parent.claim, self._id, job, input)

    async def claim(self, number: int) -> Claim | None:
        if number == 1:
            await self._reporter.persist(self._open)
        return await self._reporter.persist(partial(self._worker.claim, self._id, number, new_id()))

    async def supervise(self, session: Session) -> Outcome:
        self._reporter.on_child(session.claim, False)
        return await self._reporter.supervise(session)

    async def conclude(self, claim: Claim, outcome: Outcome) -> Decision | None:
        decision = await self._reporter.persist(partial(conclude, self._worker.store, claim, outcome))
        if decision:
            self._reporter.on_child(claim, True)
        return decision

    async def withdrawn(self) -> bool:
        return (await self._reporter.persist(partial(runs.get, self._worker.store, self._id))).ended

    async def result(self) -> Run:
        def read() -> Run:
            runs.cancel(self._worker.store, self._id)  # it has ended, unless it was given up between attempts
            return runs.get(self._worker.store, self._id)

        return await self._reporter.persist(read)
