"""Running a program under a guard, from the event loop."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from math import inf

from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.watchdog import Watchdog
from orchestrator.tools import guard

# Ending a tree takes the TERM grace at most, unless a process is stuck in the kernel. That one is left to its guard.
STOPPING = guard.TERM_GRACE + 2.0
_CHUNK = 2**16
_LARGEST_PIPE = 2**20

Sink = Callable[[bytes], None]


@dataclass(frozen=True)
class Program:
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    stdin: bytes | int = b""  # all of its input, or a descriptor to read it from


class CannotStart(Exception):
    """The program or its working directory is missing, or may not be used."""


def describe_exit(code: int) -> str:
    return f"exit status {code}" if code >= 0 else f"killed by signal {-code} ({signal.strsignal(-code)})"


def same_packages() -> dict[str, str]:
    """The environment in which another Python imports what this one does."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


class Guards:
    """The warm process that guards are forked from. It starts on first use, and again if it has died."""

    def __init__(self) -> None:
        self._server: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._turn = asyncio.Lock()

    async def fork(self, descriptors: list[int]) -> None:
        async with self._turn:
            while True:
                try:
                    socket.send_fds(self._socket(), [b"."], descriptors)
                except BlockingIOError:
                    await asyncio.sleep(0.005)
                else:
                    return

    def _socket(self) -> socket.socket:
        if self._server is None or self._server[0].poll() is not None:
            self.close()
            ours, theirs = socket.socketpair()
            with theirs:
                # The environment holds none of the worker's secrets, yet finds the same packages.
                env = same_packages() | {"HOME": os.path.expanduser("~")}
                command = [sys.executable, "-P", "-S", "-X", "utf8", guard.__file__]
                server = subprocess.Popen(
                    command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, env=env, cwd="/", start_new_session=True
                )
            ours.setblocking(False)
            self._server = server, ours
        return self._server[1]

    def close(self) -> None:
        if self._server is not None:
            server, requests = self._server
            requests.close()
            server.wait()
            self._server = None


async def _any_time(again: bool) -> float:
    return inf


class Processes:
    """The programs of one attempt. Each lives only as long as `allowance` keeps saying that it may."""

    def __init__(
        self,
        guards: Guards,
        watch: Watchdog,
        allowance: Callable[[], float],
        leave_to_start: Callable[[bool], Awaitable[float]] = _any_time,
    ) -> None:
        """`leave_to_start(again)` gives the monotonic time by which a program must start, if it is to start at all."""
        self._guards = guards
        self._watch = watch
        self._allowance = allowance
        self._leave_to_start = leave_to_start
        self._controls: set[socket.socket] = set()

    def renew(self) -> None:
        for control in self._controls:
            with suppress(OSError):  # the guard has ended, and `run` is about to learn so
                control.send(f"{self._allowance():.3f}\n".encode())

    async def run(self, program: Program, stdout: Sink | int, stderr: Sink | None = None) -> int:
        """Return the exit code. However this ends, cancelled too, the whole tree has ended first.

        Without a sink of its own, standard error goes to `stdout`, in the order of writing.
        Descriptors that are given stay the caller's to close.
        """
        result: dict[str, str] = {}
        while not result or "late" in result:
            result = await self._try(program, stdout, stderr, await self._leave_to_start("late" in result))
        if "error" in result:
            raise CannotStart(result["error"])
        if "expired" in result:
            raise Failure(Reason.WORKER_LOST, "the worker stopped responding, so its program was ended")
        return int(result["code"])

    async def _try(self, program: Program, stdout: Sink | int, stderr: Sink | None, start_by: float) -> dict[str, str]:
        loop = asyncio.get_running_loop()
        with ExitStack() as ours:
            control, guard_end = socket.socketpair()
            ours.enter_context(control).setblocking(False)
            with ExitStack() as theirs:
                theirs.enter_context(guard_end)
                if isinstance(program.stdin, int):
                    stdin = program.stdin
                else:
                    stdin, feed = os.pipe()
                    theirs.callback(os.close, stdin)
                    ours.callback(_Feed(feed, program.stdin).close)
                broken: asyncio.Future[bytes] = loop.create_future()
                outputs = [_Output(sink, broken, ours, theirs) for sink in (stdout, stderr) if callable(sink)]
                ends = [stdout] if isinstance(stdout, int) else []
                ends += [output.theirs for output in outputs]
                await self._guards.fork([guard_end.fileno(), stdin, ends[0], ends[-1]])
            try:
                request = {
                    "argv": program.argv,
                    "cwd": program.cwd,
                    "env": program.env,
                    "seconds": self._allowance(),
                    "start_by": start_by,
                }
                await loop.sock_sendall(control, json.dumps(request).encode() + b"\n")
                self._controls.add(control)
                result = await _result(control, broken)
            finally:
                self._controls.discard(control)
                with self._watch.excused(STOPPING):
                    await _gone(control)
            # A grandchild may have held the pipes open, so their end was never waited for.
            for output in outputs:
                output.drain()
            if broken.done():
                broken.result()
        return result or {"code": str(-signal.SIGKILL.value)}


async def _result(control: socket.socket, broken: asyncio.Future[bytes]) -> dict[str, str]:
    """The guard's one line, or nothing if the guard was killed. Raises what a sink raised, if that is first."""
    reading = asyncio.ensure_future(asyncio.get_running_loop().sock_recv(control, _CHUNK))
    try:
        await asyncio.wait([reading, broken], return_when=asyncio.FIRST_COMPLETED)
        result: dict[str, str] = json.loads((broken if broken.done() else reading).result() or b"{}")
    except ConnectionError:
        return {}
    finally:
        if reading.cancel():
            await asyncio.wait([reading])
    return result


async def _gone(control: socket.socket) -> None:
    """Ask the guard to end the tree, and wait until it has, even through a cancellation."""

    async def closed() -> None:
        with suppress(OSError):
            control.shutdown(socket.SHUT_WR)
            async with asyncio.timeout(STOPPING):
                while await asyncio.get_running_loop().sock_recv(control, _CHUNK):
                    pass

    await see_through(closed())


async def see_through(work: Awaitable[object]) -> None:
    """Wait for the work to end. A cancellation meanwhile is raised only then."""
    waiting = asyncio.ensure_future(work)
    cancelled = None
    while not waiting.done():
        try:
            await asyncio.shield(waiting)
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled


class _Output:
    """A pipe that is read one chunk per turn of the loop, so that a flood holds up no other run."""

    def __init__(self, sink: Sink, broken: asyncio.Future[bytes], ours: ExitStack, theirs: ExitStack) -> None:
        self._sink = sink
        self._broken = broken
        self._ours, self.theirs = os.pipe()
        theirs.callback(os.close, self.theirs)
        ours.callback(os.close, self._ours)
        os.set_blocking(self._ours, False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._ours, self._read)
        ours.callback(self._loop.remove_reader, self._ours)

    def _read(self) -> bool:
        try:
            data = os.read(self._ours, _CHUNK)
        except BlockingIOError:
            return False
        if not data:
            self._loop.remove_reader(self._ours)
        elif not self._broken.done():
            try:
                self._sink(data)
            except Exception as error:
                self._broken.set_exception(error)
        return bool(data)

    def drain(self) -> None:
        for _ in range(_LARGEST_PIPE // _CHUNK):
            if not self._read():
                return


class _Feed:
    """Writes a program's input as fast as it is read, and then closes it."""

    def __init__(self, pipe: int, data: bytes) -> None:
        self._pipe: int | None = pipe
        self._rest = memoryview(data)
        self._loop = asyncio.get_running_loop()
        os.set_blocking(pipe, False)
        self._loop.add_writer(pipe, self._write, pipe)

    def _write(self, pipe: int) -> None:
        try:
            self._rest = self._rest[os.write(pipe, self._rest) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._rest = self._rest[:0]
        if not self._rest:
            self.close()

    def close(self) -> None:
        if self._pipe is not None:
            self._loop.remove_writer(self._pipe)
            os.close(self._pipe)
            self._pipe = None
