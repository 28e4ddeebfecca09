"""What a backend may use of the attempt that it works for."""

from collections.abc import Sequence
from typing import Protocol

import aiohttp

from orchestrator.config.job import Backend, Job
from orchestrator.core.journal import AnyEntry, ToolCall, ToolEnd
from orchestrator.core.watchdog import Watchdog
from orchestrator.tools.environment import Environment
from orchestrator.tools.process import Processes

TOOL_OUTPUT = 32 * 2**10  # bytes of one tool's output that the model and the journal get


class Context(Protocol):
    job: Job
    backend: Backend
    watch: Watchdog
    environment: Environment
    processes: Processes
    http: aiohttp.ClientSession

    @property
    def journal(self) -> Sequence[AnyEntry]:
        """This attempt's entries, after those of all earlier attempts."""

    def record(self, entry: AnyEntry) -> None:
        """Add to the journal. The entry is stored soon, but not before this returns."""

    async def confirm(self) -> None:
        """Wait until the journal is stored. Raises Failure if the attempt is no longer ours to work on."""

    async def call_tool(self, call: ToolCall) -> ToolEnd:
        """Run one of the job's tools under its bound. Its start is stored before, and its end after."""

    def print(self, data: bytes) -> None:
        """Add to what `logs` shows live, and the run as its output if the attempt does not return one."""

    def printed(self) -> str: ...

    def turns_left(self) -> int:
        """How many model calls the run may still make. Raises Failure if none."""

    def count(self, *, turns: int = 0, input_tokens: int = 0, output_tokens: int = 0) -> None: ...
