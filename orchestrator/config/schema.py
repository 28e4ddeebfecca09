"""The tables and keys of the jobs file."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from orchestrator.config.backend import BackendTable
from orchestrator.config.durations import Duration, DurationOrZero, positive_seconds
from orchestrator.config.limits import LimitsTable
from orchestrator.config.problems import AnyCase, Table
from orchestrator.config.queues import DEFAULT_QUEUE
from orchestrator.config.results import NO_BUDGET, AlertTable, BudgetTable, DeliverTable, ExpectTable, NotifyTable
from orchestrator.config.schedule import clean_cron
from orchestrator.config.tools import McpTable, ToolTable
from orchestrator.config.values import (
    Command,
    Count,
    EnvName,
    LaneName,
    Moment,
    Name,
    Names,
    Text,
    Timezone,
    ToolName,
    shorthand,
)

SHELL = "shell"
DEFAULT_LANE = "cron"

Overlap = Literal["skip", "queue", "replace", "allow"]
Failover = Literal["always", "before-tools"]


def _hedge(value: object) -> bool | float:
    try:
        return value if isinstance(value, bool) else positive_seconds(value)
    except ValueError:
        raise ValueError('must be true, false, or a fixed delay such as "20s"') from None


class JobTable(Table):
    """A job, or `[defaults]`. Which keys were set matters as much as their values."""

    enabled: bool = True
    cron: Annotated[str, AfterValidator(clean_cron)] | None = None
    every: Duration | None = None
    at: Moment | None = None
    timezone: Timezone | None = None
    spread: DurationOrZero = 0.0
    overlap: Annotated[Overlap, AnyCase] = "skip"
    catch_up: DurationOrZero = 300.0
    for_each: dict[ToolName, Annotated[list[Text], Field(min_length=1)]] = Field(default_factory=dict)
    lane: Text = DEFAULT_LANE
    queue: Text = DEFAULT_QUEUE
    command: Command | None = None
    prompt: str | None = None
    prompt_file: Text | None = None
    backends: Names = Field(default_factory=list)
    tools: Names = Field(default_factory=list)
    workdir: Text = "."
    env: dict[EnvName, Text] = Field(default_factory=dict)
    limits: LimitsTable = Field(default_factory=LimitsTable)
    retries: Annotated[int, Field(ge=0, le=100, strict=True)] | None = None
    failover: Annotated[Failover, AnyCase] = "always"
    hedge: Annotated[bool | float, BeforeValidator(_hedge)] = True
    description: str | None = None
    only_if: Command | None = None
    expect: Annotated[ExpectTable | None, shorthand("pattern")] = None
    deliver: Annotated[DeliverTable | None, shorthand("to")] = None
    alert: Annotated[AlertTable | None, shorthand("to")] = None
    budget: BudgetTable = NO_BUDGET


class FileTable(Table):
    timezone: Timezone | None = None
    backends: dict[Name, BackendTable] = Field(default_factory=dict)
    lanes: dict[LaneName, Count] = Field(default_factory=dict)
    tools: dict[ToolName, ToolTable] = Field(default_factory=dict)
    mcp: dict[ToolName, McpTable] = Field(default_factory=dict)
    notify: dict[Name, NotifyTable] = Field(default_factory=dict)
    budget: BudgetTable = NO_BUDGET
    defaults: JobTable = Field(default_factory=JobTable)
    jobs: dict[Name, JobTable] = Field(default_factory=dict)
