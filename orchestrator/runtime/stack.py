"""`headway up`: every role on this host, kept running, with the jobs file applied whenever it changes."""

import fcntl
import logging
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from orchestrator.config.loader import Fleet
from orchestrator.config.settings import Settings
from orchestrator.config.watch import FleetWatch
from orchestrator.errors import BadInput, HeadwayError
from orchestrator.runtime import log, roles
from orchestrator.runtime.broker import Broker
from orchestrator.runtime.children import Child
from orchestrator.store import jobs
from orchestrator.store.client import Unavailable
from orchestrator.tools.process import STOPPING

ROUND = 0.2
LOCK_PATIENCE = 2.0  # the server of an `up` that was killed may still be closing its files
FLOWER_PATIENCE = 30.0


class Stack:
    def __init__(self, settings: Settings, *, flower: bool) -> None:
        self._settings = settings
        self._with_flower = flower
        self._file = FleetWatch(settings.config)
        self._store = Broker(settings).store
        self._redis: Child | None = None
        self._children: list[Child] = []
        self._unapplied: Fleet | None = None
        self._stopping = False

    def run(self, ready: Callable[[], None]) -> None:
        """Returns after Ctrl-C or TERM, when every child has ended."""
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
                for role in (roles.worker("worker"), roles.monitor("monitor"), roles.beat(), *flower):
                    self._children.append(Child(role))
                self._supervise(ready)
            finally:
                self._stop()

    def _on_signal(self, number: int, frame: object) -> None:
        if self._stopping:  # a second signal ends the grace for running jobs
            for child in self._children[:1]:
                child.ask_to_end()
        self._stopping = True

    def _lock(self) -> IO[str]:
        home = self._settings.private_home()
        (home / ".gitignore").write_text("*\n")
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
                if self._redis.process.poll() is not None:
                    its_log = self._settings.home / "redis" / "redis.log"
                    raise HeadwayError(f"redis-server ended as it started; see {its_log}") from None
                time.sleep(0.02)  # it is not listening yet, or is reading its data

    def _apply(self, fleet: Fleet) -> None:
        changes = jobs.apply(self._store, fleet)
        counts: dict[str, Any] = {kind: len(getattr(changes, kind)) for kind in ("added", "changed", "removed")}
        log.event("applied", file=self._settings.config, jobs=len(fleet.jobs), **counts)

    def _supervise(self, ready: Callable[[], None]) -> None:
        announce_by: float | None = time.monotonic() + FLOWER_PATIENCE
        while not self._stopping:
            for child in filter(None, [self._redis, *self._children]):
                child.revive()
            self._follow_file()
            if announce_by and (not self._with_flower or self._flower_listens() or time.monotonic() > announce_by):
                announce_by = None
                ready()
            time.sleep(ROUND)

    def _flower_listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((roles.FLOWER_HOST, self._settings.flower_port)) == 0

    def _follow_file(self) -> None:
        try:
            if self._file.changed():
                self._unapplied = self._file.load()
        except BadInput as error:
            log.event("file_refused", logging.ERROR, detail=error, action="the last good file stays live")
        if self._unapplied:
            with suppress(Unavailable):
                self._apply(self._unapplied)
                self._unapplied = None

    def _stop(self) -> None:
        self._stopping = True
        log.event("stopping")
        for child in self._children:
            child.ask_to_end()
        until = time.monotonic() + self._settings.shutdown_grace + 2 * STOPPING
        for child in self._children:
            child.wait(until)
        if self._redis:  # last, so that workers can record how their attempts ended
            self._redis.ask_to_end()
            self._redis.wait(time.monotonic() + 2 * STOPPING)
