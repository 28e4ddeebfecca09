"""An MCP server that is a program: lines of JSON over its input and output, under a guard."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from io import FileIO

from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCMessage, jsonrpc_message_adapter

from orchestrator.core.reasons import Failure, Reason
from orchestrator.tools.mcp_link import LONGEST_MESSAGE, TOO_LONG, Incoming, Link, Send
from orchestrator.tools.process import CannotStart, Processes, Program, describe_exit

_SHOWN = 2000
_KEPT = 8 * _SHOWN  # more than is shown, so that a secret at the edge is still whole when it is replaced


class Stdio(Link):
    def __init__(self, program: Program, processes: Processes, redact: Callable[[str], str]) -> None:
        super().__init__(redact)
        self._program = program
        self._processes = processes
        self._tail = b""  # of all that it printed but messages
        self._pipes = ExitStack()
        self._input: asyncio.WriteTransport | None = None
        self._running: asyncio.Task[Failure] | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[Incoming, Send]]:
        loop = asyncio.get_running_loop()
        (stdin, feed), (answers, stdout) = self._pipe(), self._pipe()
        reader = asyncio.StreamReader(LONGEST_MESSAGE)
        output, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), answers)
        self._pipes.callback(output.close)
        self._input, flow = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, feed)
        writer = asyncio.StreamWriter(self._input, flow, None, loop)

        async def send(sent: SessionMessage) -> None:
            writer.write(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            await writer.drain()

        # A task of its own: within the SDK's cancel scopes, waiting for the tree to end would spin.
        self._running = asyncio.create_task(self._run(stdin, stdout))
        yield self._messages(reader, self._running), send

    def _pipe(self) -> tuple[FileIO, FileIO]:
        out, into = os.pipe()
        return self._pipes.enter_context(FileIO(out)), self._pipes.enter_context(FileIO(into, "w"))

    async def _run(self, stdin: FileIO, stdout: FileIO) -> Failure:
        """Why the server is gone. Its output ends only with its tree, as we too hold the pipe open until then."""
        with stdout:
            try:
                program = replace(self._program, stdin=stdin.fileno())
                code = await self._processes.run(program, stdout.fileno(), self._note)
            except CannotStart as error:
                return Failure(Reason.SETUP, f"cannot start: {error}")
            except Failure as failure:
                return Failure(failure.reason, f"is gone: {failure.detail}")
        return Failure(Reason.SETUP, f"ended: {describe_exit(code)}")

    async def _messages(self, reader: asyncio.StreamReader, running: asyncio.Task[Failure]) -> Incoming:
        try:
            while line := await reader.readline():
                if message := _parse(line):
                    yield SessionMessage(message)
                else:
                    self._note(line)
                    await asyncio.sleep(0)  # buffered lines come without a turn for other runs
        except ValueError:
            raise Failure(Reason.SETUP, TOO_LONG) from None
        raise await asyncio.shield(running)

    def _note(self, data: bytes) -> None:
        self._tail = (self._tail + data[-_KEPT:])[-_KEPT:]

    def last_words(self) -> str:
        text = self._redact(self._tail.decode(errors="replace")).strip()[-_SHOWN:]
        return text and f"; it last printed: {text}"

    async def end(self, patience: float) -> None:
        with self._pipes:
            if self._input and not self._input.is_closing():
                self._input.abort()  # the end of its input is how MCP asks a server to exit
            if self._running:
                await asyncio.wait([self._running], timeout=patience)
                self._running.cancel()
                await asyncio.wait([self._running])


def _parse(line: bytes) -> JSONRPCMessage | None:
    """Noise may lack its newline, and a message may hold half a character, which only `json` lets through."""
    if b'"jsonrpc"' in line:
        with suppress(ValueError, RecursionError):
            fields = json.loads(line[line.index(b"{") :].decode(errors="replace"))
            return jsonrpc_message_adapter.validate_python(fields, by_name=False)
    return None
