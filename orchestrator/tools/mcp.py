"""A job's MCP servers, for the length of one attempt."""

from orchestrator.config.job import Job
from orchestrator.tools.environment import Environment
from orchestrator.tools.process import Processes
from orchestrator.tools.toolbox import Description


class Servers:
    def __init__(self, job: Job, environment: Environment, processes: Processes) -> None:
        raise NotImplementedError

    async def connect(self, server: str) -> list[Description]:
        """The server's tools, named `server__tool`. Raises Failure. May be cancelled."""
        raise NotImplementedError

    async def call(self, name: str, arguments: dict[str, object]) -> tuple[str, bool]:
        """What the tool said, and whether it failed. If this is cancelled, a local server's tree has ended first."""
        raise NotImplementedError

    async def close(self) -> None:
        """When this returns, no process of any server is left."""
        raise NotImplementedError
