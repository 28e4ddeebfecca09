"""Forks of `up` that wait to become roles, and so share its libraries instead of each loading them again.

A fork is safe only while `up` has no thread, lock, connection or signal handler. So spares are made before anything
else, each serves once, and a role that has died comes back as a new program. macOS gets none: its system libraries
may not be used after a fork.
"""

import gc
import os
import pickle
import runpy
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, NoReturn, Self

from orchestrator.runtime.roles import TASKS_COMMAND, Role
from orchestrator.runtime.supervised import detach

# What the roles have in common, beyond what `up` imports for itself.
SHARED = (
    "celery.app.amqp",
    "celery.app.base",
    "celery.apps.worker",
    "celery.bin.base",
    "celery.worker.consumer",
    "kombu.transport.redis",
)
USUAL_GC_THRESHOLD = 700


@dataclass
class Spare:
    pid: int
    orders: BinaryIO
    _code: int | None = None

    def become(self, role: Role) -> Self:
        with suppress(BrokenPipeError), self.orders:  # a spare that has died is a role that has, and is restarted
            pickle.dump(role, self.orders)
        return self

    def dismiss(self) -> None:
        self.orders.close()
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)

    def poll(self) -> int | None:
        if self._code is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self._code = os.waitstatus_to_exitcode(ended[1])
        return self._code

    def send_signal(self, number: int) -> None:
        """Does not poll, as a signal handler may call this in the middle of a poll."""
        if self._code is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


@contextmanager
def forked(count: int) -> Iterator[list[Spare]]:
    """Those still in the list at the end are dismissed. A spare never enters the block, and leaves by SystemExit."""
    for module in SHARED:
        import_module(module)
    gc.freeze()  # a collection writes to each object that it visits, and so would copy every page
    spares: list[Spare] = []
    for _ in range(count if sys.platform == "linux" else 0):
        read, write = os.pipe()
        theirs, ours = os.fdopen(read, "rb"), os.fdopen(write, "wb")
        if (pid := os.fork()) == 0:
            for pipe in (ours, *(spare.orders for spare in spares)):
                pipe.close()
            _run(_await_role(theirs))
        theirs.close()
        spares.append(Spare(pid, ours))
    try:
        yield spares
    finally:
        for spare in spares:
            spare.dismiss()


def _await_role(orders: BinaryIO) -> Role:
    detach()
    with orders:
        if not (order := orders.read()):  # `up` was killed
            sys.exit()
    role: Role = pickle.loads(order)
    return role


def _run(role: Role) -> NoReturn:
    """What the role's command line would do, in this interpreter."""
    from setproctitle import setproctitle

    setproctitle(f"headway {role.name}")
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    os.environ.update(role.env)
    gc.set_threshold(USUAL_GC_THRESHOLD)  # the command line had raised it
    if not sys.flags.safe_path:
        del sys.path[0]  # as -P does
    sys.argv[1:] = role.argv[len(TASKS_COMMAND) :]
    try:
        runpy.run_module(TASKS_COMMAND[-1], run_name="__main__", alter_sys=True)
    finally:
        sys.argv[:] = role.argv[1:]  # after a SIGHUP, Celery starts Python anew with these as it exits
    sys.exit()
