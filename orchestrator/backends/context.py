"""What a backend may use of the attempt that it works for."""

from collections.abc import Sequence
from typing import Protocol

import aiohttp

from orchestrator.config.backend import Backend
from orchestrator.config.job import Job
from orchestrator.core.budget import Usage
from orchestrator.core.journal import AnyEntry, ToolCall, ToolEnd
from orchestrator.core.reasons import Failure
from orchestrator.core.secrets import Redactor
from orchestrator.core.watchdog import Watchdog
from orchestrator.tools.environment import Environment
from orchestrator.tools.process import Processes
from orchestrator.tools.toolbox import Description

TOOL_OUTPUT = 32 * 2**10  # bytes of one tool's output that the model and the journal get


class Meter(Protocol):
    def turns_left(self, *, budgets: bool = True) -> int:
        """Call before each model call: how many are left. Raises Failure if none is, or if a budget is spent."""

    def spend(self, usage: Usage) -> None:
        """Add what one model call used, even if it failed. Call it with no tokens if a finished call reported none."""

    def settle_cost(self, total: float) -> None:
        """A CLI's own word on what this whole attempt has cost, which replaces the sum so far."""

    def cost_left(self) -> float | None:
        """How much the tightest cost budget still allows, if there is one."""


class Context(Protocol):
    job: Job
    backend: Backend
    prompt: str  # the job's, with this run's values filled in
    watch: Watchdog
    environment: Environment
    redact: Redactor  # use it before cutting any text: half of a secret is no longer known for one
    processes: Processes
    http: aiohttp.ClientSession

    @property
    def meter(self) -> Meter: ...

    @property
    def journal(self) -> Sequence[AnyEntry]:
        """This attempt's entries, after those of all earlier attempts."""

    def record(self, entry: AnyEntry) -> None:
        """Add to the journal. The entry is stored soon, but not before this returns."""

    async def confirm(self) -> None:
        """Wait until the journal is stored. Raises Failure if the attempt is no longer ours to work on."""

    async def tools(self) -> list[Description]:
        """The job's tools, `shell` included. The first call connects to its MCP servers. Raises Failure."""

    async def call_tool(self, call: ToolCall) -> ToolEnd:
        """Run one of the job's tools under its bound. Its start is stored before, and its end after."""

    def print(self, data: bytes) -> None:
        """Add to what `logs` shows live, and the run as its output if the attempt does not return one."""

    def printed(self) -> str:
        """All of that, once nothing more will come."""

    def stop(self, failure: Failure) -> None:
        """End the attempt, from where raising would not."""

    def turn_made(self) -> None:
        """The model has answered one call."""
