"""A run whose attempts all happen here, one after another: that of `try`, and any child run."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import suppress

from orchestrator.core.failover import Decision
from orchestrator.core.records import Run
from orchestrator.runtime.ledger import Ledger
from orchestrator.runtime.outcome import CANCELLED, Outcome
from orchestrator.runtime.services import Services
from orchestrator.runtime.session import Session
from orchestrator.store.attempts import Claim
from orchestrator.tools.process import STOPPING


class Driver(ABC):
    def __init__(self, services: Services, ledger: Ledger, parent: Session | None) -> None:
        self.session: Session | None = None
        self._services = services
        self._ledger = ledger
        self._parent = parent
        self._cancelled = asyncio.Event()
        self._idle = asyncio.Event()

    @abstractmethod
    async def claim(self, number: int) -> Claim | None: ...

    @abstractmethod
    async def conclude(self, claim: Claim, outcome: Outcome) -> Decision | None: ...

    @abstractmethod
    async def result(self) -> Run: ...

    async def supervise(self, session: Session) -> Outcome:
        return await session.run()

    async def withdrawn(self) -> bool:
        """Whether someone else has ended the run."""
        return False

    def cancel(self) -> None:
        self._cancelled.set()
        if self.session:
            self.session.stop(CANCELLED)

    async def complete(self) -> Run:
        number = 0
        while claim := await self.claim(number := number + 1):
            self.session = Session(claim, self._services, self._ledger, self._parent)
            if self._cancelled.is_set():
                self.cancel()
            self._idle.clear()
            outcome = await self.supervise(self.session)
            self._idle.set()
            decision = await self.conclude(claim, outcome)
            if not (decision and decision.backend):
                break
            await self._wait(decision.delay)
            if self._cancelled.is_set():
                break
        return await self.result()

    async def _wait(self, seconds: float) -> None:
        clock = asyncio.get_running_loop().time
        until = clock() + seconds
        while clock() < until and not self._cancelled.is_set() and not await self.withdrawn():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._cancelled.wait(), min(until - clock(), 1))

    async def complete_for_parent(self) -> Run:
        """If the parent is stopped, the child's processes end before it goes on. Its record may follow later."""
        assert self._parent is not None
        self._idle.set()
        running = asyncio.create_task(self.complete())
        _unfinished.add(running)
        running.add_done_callback(_unfinished.discard)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            self.cancel()
            with self._parent.watch.excused(2 * STOPPING):
                await self._idle.wait()
            raise


_unfinished: set[asyncio.Task[Run]] = set()  # the loop itself keeps only weak references to tasks
