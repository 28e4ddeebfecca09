"""The guard: a small process around each program, which sees to it that none of its tree survives.

This file runs as a script. It stays warm and forks one guard per program, as a fresh interpreter
would take ten times as long. It ends when its socket, standard input, is closed.

A guard gets four descriptors: a control socket, and the program's input, output and error. It reads
one JSON line that describes the program, then a line with a number whenever the program may go on
for that many seconds more. It writes one JSON line, the result, and closes the socket once the tree
is gone. The tree is ended when the program exits, when its time is up (so a frozen worker leaves
nothing running), or when the worker closes the socket or dies.

On Linux a guard is a child subreaper, so that orphans and daemons stay its descendants. Elsewhere
only the process group and the visible descendants can be found.
"""

import ctypes
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

TERM_GRACE = 3.0
_PAUSED = 0.5
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


class _Waiter:
    """Waits for a socket to become readable or for a signal to come."""

    def __init__(self, watched: socket.socket) -> None:
        self._signals, wakeup = os.pipe()  # bare descriptors, which no collector closes while signals still come
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        self._selector = selectors.PollSelector()
        self._selector.register(self._signals, selectors.EVENT_READ)
        self._selector.register(watched, selectors.EVENT_READ)
        if sys.platform == "linux":
            _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def wait(self, timeout: float | None) -> bool:
        """Whether the socket is readable."""
        ready = {key.fileobj for key, _ in self._selector.select(timeout)}
        if self._signals in ready:
            os.read(self._signals, 4096)
        return bool(ready - {self._signals})


def _reap(ended: dict[int, int]) -> bool:
    """Collect the exit codes of children that have ended. Returns whether any child is left."""
    try:
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            ended[found[0]] = os.waitstatus_to_exitcode(found[1])
    except ChildProcessError:
        return False
    return True


def _send(processes: Iterable[psutil.Process], *signals: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            for number in signals:
                process.send_signal(number)


def _end_tree(leader: int) -> None:
    if _reap({}):
        _send(psutil.Process().children(recursive=True), signal.SIGTERM, signal.SIGCONT)
        patience, pause = time.monotonic() + TERM_GRACE, 0.001
        while _reap({}):
            if time.monotonic() > patience:
                _send(psutil.Process().children(recursive=True), signal.SIGKILL)
            time.sleep(pause := min(pause * 1.5, 0.05))
    if sys.platform != "linux":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _watch(control: socket.socket, waiter: _Waiter, pid: int, seconds: float, unread: bytes) -> dict[str, object]:
    ended: dict[int, int] = {}
    deadline = time.monotonic() + seconds
    while True:
        *permits, unread = unread.split(b"\n")
        if permits:
            deadline = time.monotonic() + float(permits[-1])
        _reap(ended)
        if pid in ended:
            return {"code": ended[pid]}
        wake_at = min(deadline, time.monotonic() + _PAUSED)
        if waiter.wait(max(wake_at - time.monotonic(), 0)):
            if not (data := control.recv(4096)):
                return {}
            unread += data
        elif time.monotonic() > wake_at + _PAUSED:  # the whole machine stood still, and the worker with it
            deadline = max(deadline, time.monotonic() + TERM_GRACE)
        elif time.monotonic() >= deadline:
            return {"expired": True}


def _guard(control: socket.socket, streams: list[int]) -> None:
    waiter = _Waiter(control)
    received = bytearray()
    while b"\n" not in received:
        if not (data := control.recv(2**16)):
            return
        received += data
    line, _, unread = bytes(received).partition(b"\n")
    program = json.loads(line)
    if time.monotonic() > program["start_by"]:  # by now the monitor may have given the attempt to another worker
        control.sendall(b'{"late": true}\n')
        return
    try:
        child = subprocess.Popen(
            program["argv"],
            cwd=os.path.expanduser(program["cwd"]),
            env=program["env"],
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        control.sendall(json.dumps({"error": str(error)}).encode() + b"\n")
        return
    try:
        for stream in streams:
            os.close(stream)
        result = _watch(control, waiter, child.pid, program["seconds"], unread)
        control.sendall(json.dumps(result).encode() + b"\n")
    finally:
        _end_tree(child.pid)


def _bury(guards: set[int]) -> None:
    """A guard that was itself killed leaves its tree to this process."""
    ended: dict[int, int] = {}
    _reap(ended)
    guards -= ended.keys()
    if any(ended.values()):
        for orphan in psutil.Process().children():
            if orphan.pid not in guards:
                with suppress(psutil.Error):
                    _send([*orphan.children(recursive=True), orphan], signal.SIGKILL)


def serve() -> None:
    requests = socket.socket(fileno=0)
    # A handler, unlike SIG_IGN, is not inherited by programs. A TERM for a whole service must not end
    # the guards before their trees: the worker ends them by closing its sockets.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    waiter = _Waiter(requests)
    guards: set[int] = set()
    while True:
        readable = waiter.wait(None)
        _bury(guards)
        if not readable:
            continue
        message, descriptors, _, _ = socket.recv_fds(requests, 1, 4)
        if not message:
            return
        with suppress(OSError):  # at the limit of processes, the worker sees its socket close
            if pid := os.fork():
                guards.add(pid)
            else:
                try:
                    requests.close()
                    _guard(socket.socket(fileno=descriptors[0]), descriptors[1:])
                finally:
                    os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    serve()
