"""`headway up`: every role on this host, kept running, with the jobs file applied whenever it changes."""

import fcntl
import logging
import shutil
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from math import inf
from typing import IO, Any

from orchestrator.config.loader import Fleet
from orchestrator.config.queues import DEFAULT_QUEUE
from orchestrator.config.settings import Settings
from orchestrator.config.watch import FleetWatch
from orchestrator.errors import HeadwayError
from orchestrator.runtime import endpoint, log, roles, spare
from orchestrator.runtime.broker import Broker
from orchestrator.runtime.supervised import Child
from orchestrator.store import jobs, pings
from orchestrator.store.client import Unavailable
from orchestrator.tools.process import STOPPING

ROUND = 0.2
GRACE = 5.0  # for running jobs, unless HEADWAY_SHUTDOWN_GRACE is set: someone is waiting at a terminal
LOCK_PATIENCE = 2.0  # the server of an `up` that was killed may still be closing its files
START_PATIENCE = 30.0


class Stack:
    def __init__(self, settings: Settings, *, flower: bool) -> None:
        self._settings = settings
        self._with_flower = flower
        self._file = FleetWatch(settings.config)
        self._broker = Broker(settings)
        self._store = self._broker.store
        self._redis: Child | None = None
        self._children: list[Child] = []
        self._spares: list[spare.Spare] = []
        self._unapplied: Fleet | None = None
        self._live: Fleet | None = None
        self._stopping = False

    def run(self, ready: Callable[[], None]) -> None:
        """Returns after Ctrl-C or TERM, when every child has ended."""
        with spare.forked(4 if self._with_flower else 3) as spares:
            self._spares = spares
            self._run(ready)

    def _run(self, ready: Callable[[], None]) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._on_signal)
        fleet = self._file.load()
        with self._lock() as lock:
            server = None if self._settings.redis_url else roles.redis_server(self._settings)
            flower = [roles.flower(self._settings)] if self._with_flower else []
            try:
                # The server holds the lock too, so that two can never share its files.
                self._redis = Child(server, keep_open=[lock.fileno()]) if server else None
                self._first_apply(fleet)
                endpoint.serve(self._broker)
                for role in (roles.worker("worker"), roles.monitor("monitor"), roles.beat()):
                    self._start(role)
                # Flower looks for workers once, as it starts.
                works = self._supervise(until=self._working(), patience=START_PATIENCE)
                for role in [] if self._stopping else flower:
                    self._start(role)
                    self._supervise(until=self._flower_listens, patience=START_PATIENCE)
                while not (works or self._stopping):
                    log.event("not_up_yet", logging.WARNING, hint="`headway health` names the part that is missing")
                    works = self._supervise(until=self._working(), patience=START_PATIENCE)
                if not self._stopping:
                    ready()
                self._supervise(until=lambda: False)
            finally:
                self._stop()

    def _on_signal(self, number: int, frame: object) -> None:
        if self._stopping:  # a second signal ends the grace for running jobs
            for child in self._children[:1]:
                child.ask_to_end()
        self._stopping = True

    def _lock(self) -> IO[str]:
        home = self._settings.private_home()
        lock = (home / "up.lock").open("w")
        patience = time.monotonic() + LOCK_PATIENCE
        while time.monotonic() < patience:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return lock
            time.sleep(ROUND / 4)
        lock.close()
        raise HeadwayError(f"`headway up` is already running with {home}; stop it, or set another HEADWAY_HOME")

    def _first_apply(self, fleet: Fleet) -> None:
        while not self._stopping:
            try:
                self._apply(fleet)
                return
            except Unavailable:
                if self._redis is None:
                    raise
                if self._redis.exit_code() is not None:
                    raise HeadwayError(f"redis-server ended as it started: {self._why_redis_ended()}") from None
                time.sleep(0.02)  # it is not listening yet, or is reading its data

    def _why_redis_ended(self) -> str:
        """On a full disk it stops rather than forget a write, and cannot even log that."""
        data = self._settings.home / "redis"
        if shutil.disk_usage(data).free < 2**20:
            return f"the disk that holds {data} is full; free some space, and it starts again"
        return f"see {data / 'redis.log'}"

    def _apply(self, fleet: Fleet) -> None:
        changes = jobs.apply(self._store, fleet)
        self._live = fleet
        counts: dict[str, Any] = {kind: len(getattr(changes, kind)) for kind in ("added", "changed", "removed")}
        log.event("applied", file=self._settings.config, jobs=len(fleet.jobs), **counts)

    def _start(self, role: roles.Role) -> None:
        # `up` itself serves the metrics: it outlasts its children.
        role = replace(role, env=role.env | {endpoint.SERVED_ELSEWHERE: "1"})
        self._children.append(Child(role, first_start=self._spares.pop().become if self._spares else None))

    def _supervise(self, until: Callable[[], bool], patience: float = inf) -> bool:
        """Returns whether `until` came true."""
        give_up = time.monotonic() + patience
        while not self._stopping and time.monotonic() < give_up:
            if until():
                return True
            for child in filter(None, [self._redis, *self._children]):
                if child.revive() and child is self._redis:
                    log.event("redis_ended", logging.ERROR, detail=self._why_redis_ended())
            self._follow_file()
            time.sleep(ROUND if patience == inf else ROUND / 4)
        return False

    def _working(self) -> Callable[[], bool]:
        """A test for whether beat has had the monitor sweep, and a worker has answered, since this call."""
        began = 0

        def test() -> bool:
            nonlocal began
            with suppress(Unavailable):
                heard = pings.heard(self._store)
                began = began or heard.now
                if heard.queues.get(DEFAULT_QUEUE, 0) >= began:
                    return heard.sweep >= began
                for queue in pings.heard(self._store, [DEFAULT_QUEUE]).to_ping:
                    self._broker.send_ping(queue)
            return False

        return test

    def _flower_listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((roles.FLOWER_HOST, self._settings.flower_port)) == 0

    def _follow_file(self) -> None:
        """Whatever is wrong with an edit, the running jobs must not end because of it."""
        try:
            if self._file.changed():
                self._unapplied = self._file.load()
            elif self._live and not self._unapplied and not jobs.applied(self._store):
                log.event(
                    "store_empty",
                    logging.ERROR,
                    detail="Redis has lost its data",
                    action="apply the jobs again, unpaused",
                )
                self._unapplied = self._live
            if self._unapplied:
                self._apply(self._unapplied)
        except Unavailable:
            return
        except Exception as error:
            unforeseen = not isinstance(error, HeadwayError)
            action = "the last good file stays live"
            log.event("file_refused", logging.ERROR, trace=unforeseen, detail=error, action=action)
        self._unapplied = None

    def _stop(self) -> None:
        self._stopping = True
        chosen = "shutdown_grace" in self._settings.model_fields_set
        grace = self._settings.shutdown_grace if chosen else GRACE
        log.event("stopping", grace=timedelta(seconds=grace), hint="Ctrl-C again ends running jobs at once")
        for child in self._children:
            child.ask_to_end()
        for worker in self._children[:1]:
            worker.exit_code(patience=max(grace, 0.5))
            worker.ask_to_end()  # a second signal ends the worker's own grace
        until = time.monotonic() + 2 * STOPPING
        for child in self._children:
            child.wait(until)
        if self._redis:  # last, so that workers can record how their attempts ended
            self._redis.ask_to_end()
            self._redis.wait(time.monotonic() + 2 * STOPPING)
