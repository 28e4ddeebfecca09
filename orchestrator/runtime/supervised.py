"""A child process of `up`, which is started again whenever it ends."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from math import inf
from typing import IO, Protocol

from orchestrator.runtime import log
from orchestrator.runtime.roles import Role

_PR_SET_PDEATHSIG = 1
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 15.0
STEADY_AFTER = 10.0  # a child that lasted this long is not in a crash loop

_libc = ctypes.CDLL(None)


def detach() -> None:
    """For a new child: Ctrl-C is to reach `up` alone, which ends its children in order. If it cannot, Linux does."""
    os.setsid()
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)


class Process(Protocol):
    """The part of `subprocess.Popen` that a fork can offer too."""

    pid: int

    def poll(self) -> int | None: ...
    def send_signal(self, number: int, /) -> None: ...


class Child:
    def __init__(
        self,
        role: Role,
        keep_open: Sequence[int] = (),
        output: IO[str] | None = None,
        first_start: Callable[[Role], Process] | None = None,
    ) -> None:
        self.role = role
        self._keep_open = keep_open
        self._output = output
        self._pause = FIRST_PAUSE
        self._restart_at: float | None = None
        self._start(first_start or self._execute)

    def _start(self, start: Callable[[Role], Process]) -> None:
        self._started = time.monotonic()
        self._process = start(self.role)
        log.event("started", child=self.role.name, pid=self._process.pid)

    def _execute(self, role: Role) -> Process:
        return subprocess.Popen(
            role.argv,
            env=role.environment,
            stdout=self._output,
            stderr=self._output,
            stdin=subprocess.DEVNULL,
            pass_fds=self._keep_open,
            preexec_fn=detach,
        )

    def exit_code(self, patience: float = 0) -> int | None:
        """None if it is still running after so many seconds."""
        give_up = time.monotonic() + patience
        while (code := self._process.poll()) is None and time.monotonic() < give_up:
            time.sleep(0.01)
        return code

    def revive(self) -> bool:
        """Returns whether it was found ended just now."""
        if (code := self.exit_code()) is None:
            return False
        now = time.monotonic()
        if self._restart_at is None:
            steady = now - self._started > STEADY_AFTER
            self._pause = FIRST_PAUSE if steady else min(self._pause * 2, LONGEST_PAUSE)
            self._restart_at = now + self._pause
            log.event("exited", logging.WARNING, child=self.role.name, code=code, action="restart")
            return True
        if now >= self._restart_at:
            self._restart_at = None
            self._start(self._execute)
        return False

    def ask_to_end(self) -> None:
        self._process.send_signal(signal.SIGTERM)
        self._process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self._process.send_signal(signal.SIGKILL)
        self.exit_code(patience=inf)

    def wait(self, until: float) -> None:
        if self.exit_code(until - time.monotonic()) is None:
            log.event("killed", logging.WARNING, child=self.role.name, detail="it did not end in time")
            self.kill()
