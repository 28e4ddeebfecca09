"""A worker's engine: Celery's threads claim and finish attempts, and one event loop runs them all."""

import asyncio
import gc
import logging
import os
import resource
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from math import inf
from typing import NamedTuple, TypeVar

from orchestrator.config.settings import Settings
from orchestrator.core.failover import Decision
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.records import new_id
from orchestrator.errors import HeadwayError
from orchestrator.runtime import log
from orchestrator.runtime.outage import OutageLog
from orchestrator.runtime.outcome import Outcome, conclude
from orchestrator.runtime.reporter import Reporter
from orchestrator.runtime.rota import Rota
from orchestrator.runtime.services import Services, open_services
from orchestrator.runtime.session import Session
from orchestrator.store.attempts import Claim, Worker
from orchestrator.store.client import Store, Unavailable
from orchestrator.tools.environment import Environment
from orchestrator.tools.process import STOPPING

SHUTDOWN = Failure(Reason.WORKER_SHUTDOWN, "the worker was shut down")
RETRY_PAUSE = 0.2
WEDGED_AFTER = 5.0
ANSWER_HOLDS = 0.1  # for so long, a loop that has answered is taken to turn
MOST_STORE_CALLS = 16  # at once, from Celery's threads: each takes a connection, and polls through an outage
COLLECT_AFTER = 10_000  # new objects; by then most of a short attempt's are gone
MOST_OPEN_FILES = 65_536

T = TypeVar("T")


def allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS refuses more than its own ceiling
        wanted = MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MOST_OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


class Ending(NamedTuple):
    outcome: Outcome
    decision: Decision | None  # None if the monitor had already ended the attempt


class Engine:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        name: str,
        queues: Sequence[str],
        concurrency: int,
        on_child: Callable[[Claim, bool], None],
    ) -> None:
        self._settings = settings
        self._worker = Worker(store, name, settings.lease, concurrency, settings.cool_down)
        self._reporter = Reporter(self._worker, on_child)
        self.queues = queues
        self._stop_at = inf
        self._answered_at = -inf
        self._store_turns = threading.Semaphore(MOST_STORE_CALLS)
        self._gave_up_at = -inf
        self._rota = Rota()
        self._closed = threading.Event()
        self._loop = asyncio.new_event_loop()
        self._services: Future[Services] = Future()
        self._main = self._loop.create_task(self._serve())
        self._thread = threading.Thread(target=self._run_loop, name="headway-loop", daemon=True)
        self._lease_keeper = threading.Thread(target=self._keep_lease, name="headway-lease", daemon=True)

    def start(self) -> None:
        allow_open_files()
        gc.freeze()  # a full collection stops every clock, so it should not visit the imported modules
        gc.set_threshold(COLLECT_AFTER)
        self._thread.start()
        self._lease_keeper.start()
        threading.Thread(target=self._end_if_wedged, name="headway-wedge", daemon=True).start()
        threading.Thread(target=self._rota.run, name="headway-rota", daemon=True).start()

    def claim(self, run: str, attempt: int) -> Claim | None:
        """None if the message is stale, or if this worker is in no state to work. The monitor sends it again."""
        token = new_id()
        if self.draining or not self.responds():
            return None
        return self._persist(lambda: self._worker.claim(run, attempt, token, self.queues))

    def work(self, claim: Claim, meanwhile: Callable[[], None]) -> Ending:
        """Blocks until the attempt has ended and its end is on record. Calls `meanwhile` now and then."""
        with self._rota.including(meanwhile):
            outcome = asyncio.run_coroutine_threadsafe(self._supervise(claim), self._loop).result()
        decision = self._persist(lambda: conclude(self._worker.store, claim, outcome))
        if decision is None:
            log.event("fenced", logging.WARNING, job=claim.job.name, session=claim.session, action="write nothing")
        return Ending(outcome, decision)

    def responds(self) -> bool:
        """Whether the event loop turns."""
        if time.monotonic() - self._answered_at > ANSWER_HOLDS:
            answered = threading.Event()
            self._loop.call_soon_threadsafe(answered.set)
            if not answered.wait(WEDGED_AFTER):
                return False
            self._answered_at = time.monotonic()
        return True

    @property
    def environment(self) -> Environment:
        return self._services.result().environment.current()

    @property
    def draining(self) -> bool:
        return self._stop_at < inf

    def drain(self, *, at_once: bool = False) -> None:
        """Take no more work, and stop what still runs after the grace. Safe to call from a signal handler."""
        grace = 0.0 if at_once or self.draining else self._settings.shutdown_grace
        self._stop_at = min(self._stop_at, time.monotonic() + grace)
        self._loop.call_soon_threadsafe(self._stop_sessions_in, grace)

    def close(self) -> None:
        self._closed.set()
        self._loop.call_soon_threadsafe(self._main.cancel)
        self._thread.join(STOPPING)
        self._lease_keeper.join(1)

    def _persist(self, call: Callable[[], T]) -> T:
        """Keep trying through an outage. Only a shutdown gives up, and leaves the attempt to the monitor."""
        came = time.monotonic()
        with self._store_turns:
            while self._gave_up_at < came:
                try:
                    return call()
                except Unavailable:
                    if time.monotonic() > self._stop_at:
                        self._gave_up_at = time.monotonic()  # for all in line, or each would wait out a timeout
                        raise
                    time.sleep(RETRY_PAUSE)
        raise Unavailable("Redis was away when the worker had to stop")

    def _keep_lease(self) -> None:
        """Apart from the loop, so that the lease proves only that the process lives."""
        outage = OutageLog()
        while not self._closed.is_set():
            pause = min(self._settings.lease / 5, 1.0)
            try:
                self._worker.renew([] if self.draining else self.queues)
                outage.over()
            except HeadwayError as error:
                outage.ongoing(error)
                pause = min(pause, RETRY_PAUSE)
            self._closed.wait(pause)
        with suppress(HeadwayError):
            self._worker.leave()

    def _end_if_wedged(self) -> None:
        """Nothing can free a wedged loop, but a supervisor can start a new worker. Guards end the programs."""
        misses = 0  # counted, not timed, so that a pause of the whole process is one at most
        while not self._closed.wait(1):
            misses = 0 if self.responds() else misses + 1
            if misses >= max(2, 3 * self._settings.lease / WEDGED_AFTER) and not self._closed.is_set():
                threading.Timer(2, os._exit, [os.EX_SOFTWARE]).start()  # the log may be what the loop is stuck on
                frame = sys._current_frames().get(self._thread.ident or 0)
                where = "".join(traceback.format_stack(frame, limit=4))
                log.event("loop_wedged", logging.ERROR, detail=where, action="exit, to be started again")
                os._exit(os.EX_SOFTWARE)

    # On the loop

    def _run_loop(self) -> None:
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._main)

    async def _serve(self) -> None:
        async with open_services(self._settings.lease) as services:
            self._services.set_result(services)
            await self._reporter.run()

    async def _supervise(self, claim: Claim) -> Outcome:
        session = Session(claim, self._services.result(), self._reporter)
        if time.monotonic() >= self._stop_at:
            session.stop(SHUTDOWN)
        return await self._reporter.supervise(session)

    def _stop_sessions_in(self, grace: float) -> None:
        log.event("draining", running=len(self._reporter.sessions), grace=timedelta(seconds=grace))
        self._loop.call_later(grace, self._stop_sessions)

    def _stop_sessions(self) -> None:
        for session in self._reporter.sessions.values():
            session.stop(SHUTDOWN)
