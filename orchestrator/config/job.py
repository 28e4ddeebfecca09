"""A job with everything that it refers to filled in. This is what Redis stores and workers run."""

from pydantic import BaseModel

from orchestrator.config.backend import Backend
from orchestrator.config.results import AlertTable, BudgetTable, DeliverTable, NotifyTable
from orchestrator.config.schedule import Schedule
from orchestrator.config.schema import Failover, Overlap
from orchestrator.config.tools import McpTable, ToolTable


class Job(BaseModel, frozen=True, defer_build=True):
    name: str
    description: str | None
    enabled: bool
    schedule: Schedule | None
    overlap: Overlap
    catch_up: float
    lane: str
    lanes: str  # its own and its children's, joined by commas: a run takes them all at once
    queue: str
    folder: str  # the jobs file's: relative programs of tools and backends are found from here
    workdir: str
    env: dict[str, str]
    command: tuple[str, ...]
    prompt: str
    shell: bool
    tools: dict[str, ToolTable]
    mcp: dict[str, McpTable]
    children: dict[str, "Job"]  # by the name that the model calls
    backends: tuple[Backend, ...]
    failover: Failover
    only_if: tuple[str, ...]
    expect_pattern: str | None
    expect_command: tuple[str, ...]
    deliver: DeliverTable | None
    alert: AlertTable | None
    notify: dict[str, NotifyTable]
    budget: BudgetTable
    fleet_budget: BudgetTable
    hedge: bool | float = True  # a number is a fixed delay

    @property
    def has_served_tools(self) -> bool:
        """Whether it has tools that Headway runs even for a CLI: all but the shell."""
        return bool(self.tools or self.mcp or self.children)

    def backend(self, name: str) -> Backend:
        return next(backend for backend in self.backends if backend.name == name)

    def texts_with_variables(self) -> list[str]:
        """The values in which `${NAME}` is replaced."""
        tables: tuple[Backend | McpTable | NotifyTable, ...] = (
            *self.backends,
            *self.mcp.values(),
            *self.notify.values(),
        )
        return [*self.env.values(), *(text for table in tables for text in table.texts_with_variables())]
