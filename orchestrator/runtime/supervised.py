"""A child process of `up`, which is started again whenever it ends."""

import ctypes
import logging
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import IO

from orchestrator.runtime import log
from orchestrator.runtime.roles import Role

_PR_SET_PDEATHSIG = 1
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 15.0
STEADY_AFTER = 10.0  # a child that lasted this long is not in a crash loop

_libc = ctypes.CDLL(None)


def _end_with_parent() -> None:
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)


class Child:
    def __init__(self, role: Role, keep_open: Sequence[int] = (), output: IO[str] | None = None) -> None:
        self.role = role
        self._keep_open = keep_open
        self._output = output
        self._pause = FIRST_PAUSE
        self._restart_at: float | None = None
        self._start()

    def _start(self) -> None:
        self._started = time.monotonic()
        self.process = subprocess.Popen(
            self.role.argv,
            env=self.role.environment,
            stdout=self._output,
            stderr=self._output,
            stdin=subprocess.DEVNULL,
            pass_fds=self._keep_open,
            start_new_session=True,  # Ctrl-C reaches `up` alone, which ends its children in order
            preexec_fn=_end_with_parent,
        )
        log.event("started", child=self.role.name, pid=self.process.pid)

    def revive(self) -> bool:
        """Returns whether it was found ended just now."""
        if (code := self.process.poll()) is None:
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
            self._start()
        return False

    def ask_to_end(self) -> None:
        self.process.terminate()
        self.process.send_signal(signal.SIGCONT)

    def wait(self, until: float) -> None:
        try:
            self.process.wait(max(until - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            log.event("killed", logging.WARNING, child=self.role.name, detail="it did not end in time")
            self.process.kill()
            self.process.wait()
