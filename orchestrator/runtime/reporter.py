"""Keeps the store up to date with a worker's sessions, and brings back the orders to stop them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from orchestrator.core.reasons import Failure, Reason
from orchestrator.errors import HeadwayError
from orchestrator.runtime.outcome import CANCELLED
from orchestrator.runtime.session import Session
from orchestrator.store.attempts import Worker

ROUND = 0.25
STALEST = 1.0  # how old the stored progress of a streaming attempt may get, if its deadline is far
FENCED = Failure(Reason.WORKER_LOST, "the monitor has taken this attempt from this worker")


class _Told(NamedTuple):
    changes: int
    progress_at: float
    again_at: float


class Reporter:
    """Lives on the event loop. Redis is called from other threads, so an outage stops no clock."""

    def __init__(self, worker: Worker) -> None:
        self.sessions: dict[str, Session] = {}
        self._worker = worker
        self._told: dict[str, _Told] = {}
        self._news = asyncio.Event()
        self._threads = ThreadPoolExecutor(4, thread_name_prefix="headway-report")

    def add(self, session: Session) -> None:
        self.sessions[session.claim.session] = session
        if session.report().due_in < self._worker.lease:  # sooner than the deadline that the claim stored
            self.hurry()

    def remove(self, session: Session) -> None:
        del self.sessions[session.claim.session]
        self._told.pop(session.claim.session, None)

    def hurry(self) -> None:
        self._news.set()

    async def confirm(self, session: Session) -> None:
        while True:
            with suppress(HeadwayError):
                return await self._send([session])
            await asyncio.sleep(ROUND)

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(ROUND):
                    await self._news.wait()
            self._news.clear()
            if self.sessions:
                with suppress(HeadwayError):  # the lease keeper logs an outage
                    await self._send([session for session in self.sessions.values() if self._has_news(session)])

    def _has_news(self, session: Session) -> bool:
        told = self._told.get(session.claim.session)
        if told is None or told.changes != session.changes or session.claim.stored < len(session.journal):
            return True
        return told.progress_at != session.watch.progress_at and told.again_at <= asyncio.get_running_loop().time()

    async def _send(self, sessions: list[Session]) -> None:
        loop = asyncio.get_running_loop()
        reports = [(session.claim, session.report()) for session in sessions]
        told = {
            claim.session: _Told(s.changes, s.watch.progress_at, loop.time() + min(report.due_in / 4, STALEST))
            for s, (claim, report) in zip(sessions, reports, strict=True)
        }
        halts = await loop.run_in_executor(self._threads, self._worker.report, reports)
        self._told |= {name: state for name, state in told.items() if name in self.sessions}
        for name, why in halts.items():
            if halted := self.sessions.get(name):
                halted.stop(CANCELLED if why == "cancelled" else FENCED)
