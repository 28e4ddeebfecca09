"""Keeps the store up to date with a worker's sessions, and brings back the orders to stop them."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from orchestrator.config.job import Job
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.records import Run
from orchestrator.errors import HeadwayError
from orchestrator.runtime.child import ChildRun
from orchestrator.runtime.outcome import CANCELLED, Outcome
from orchestrator.runtime.session import Session
from orchestrator.store.attempts import Claim, Worker
from orchestrator.store.client import Unavailable

T = TypeVar("T")

ROUND = 0.25
STALEST = 1.0  # how old the stored progress of a streaming attempt may get, if its deadline is far
FENCED = Failure(Reason.WORKER_LOST, "the monitor has taken this attempt from this worker")


class _Told(NamedTuple):
    standing: object
    progress_at: float
    again_at: float


class Reporter:
    """Lives on the event loop. Redis is called from other threads, so an outage stops no clock."""

    def __init__(self, worker: Worker, on_child: Callable[[Claim, bool], None]) -> None:
        self.sessions: dict[str, Session] = {}
        self.worker = worker
        self._on_child = on_child
        self._told: dict[str, _Told] = {}
        self._news = asyncio.Event()
        self._threads = ThreadPoolExecutor(4, thread_name_prefix="headway-report")
        self._herald = ThreadPoolExecutor(1, thread_name_prefix="headway-events")

    async def supervise(self, session: Session) -> Outcome:
        self.sessions[name := session.claim.session] = session
        if session.report().due_in < self.worker.lease:  # sooner than the deadline that the claim stored
            self.hurry()
        try:
            return await session.run()
        finally:
            del self.sessions[name]
            self._told.pop(name, None)

    async def run_child(self, parent: Session, job: Job, input: str) -> Run:
        return await ChildRun(self, parent, job, input).complete_for_parent()

    async def look_again(self, claim: Claim) -> bool:
        return await self.persist(partial(self.worker.look_again, claim))

    async def permit_hedge(self, slow: str, spares: list[str]) -> str | None:
        return await self.persist(partial(self.worker.permit_hedge, slow, spares))

    def on_child(self, claim: Claim, ended: bool) -> None:
        """A child's attempt has started or ended. It has no Celery task to say so."""
        self._herald.submit(self._on_child, claim, ended)

    async def persist(self, call: Callable[[], T]) -> T:
        """Make a call to the store, through any outage."""
        while True:
            with suppress(Unavailable):
                return await asyncio.get_running_loop().run_in_executor(self._threads, call)
            await asyncio.sleep(ROUND)

    def hurry(self) -> None:
        self._news.set()

    async def confirm(self, session: Session) -> None:
        while True:
            with suppress(Unavailable):
                return await self._send([session])
            await asyncio.sleep(ROUND)

    async def run(self) -> None:
        epoch = ""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(ROUND):
                    await self._news.wait()
            self._news.clear()
            if self.sessions:
                await self._round([session for session in self.sessions.values() if self._has_news(session)])
            if epoch != (epoch := self.worker.epoch):
                self._told.clear()

    async def _round(self, sessions: list[Session]) -> None:
        try:
            await self._send(sessions)
        except Unavailable:
            pass  # the lease keeper logs an outage
        except HeadwayError as error:  # one session's report must not silence the others'
            for session in sessions:
                if len(sessions) > 1:
                    await self._round([session])
                else:
                    session.stop(Failure(Reason.INTERNAL_ERROR, str(error)))

    def _has_news(self, session: Session) -> bool:
        told = self._told.get(session.claim.session)
        if told is None or told.standing != session.standing:
            return True
        return told.progress_at != session.watch.progress_at and told.again_at <= asyncio.get_running_loop().time()

    async def _send(self, sessions: list[Session]) -> None:
        loop = asyncio.get_running_loop()
        reports = [(session.claim, session.report()) for session in sessions]
        told = {
            claim.session: _Told(s.standing, s.watch.progress_at, loop.time() + min(report.due_in / 4, STALEST))
            for s, (claim, report) in zip(sessions, reports, strict=True)
        }
        halts = await loop.run_in_executor(self._threads, self.worker.report, reports)
        self._told |= {name: state for name, state in told.items() if name in self.sessions}
        for name, why in halts.items():
            if halted := self.sessions.get(name):
                halted.stop(CANCELLED if why == "cancelled" else FENCED)
