"""Runs and their attempts, as they are stored and as `--json` prints them."""

import secrets
from datetime import datetime
from enum import StrEnum, auto
from typing import Literal

from msgspec import Struct

from orchestrator.core.reasons import Reason


class State(StrEnum):
    QUEUED = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    CANCELLED = auto()
    SKIPPED = auto()
    MISSED = auto()


class Pulse(Struct, frozen=True, kw_only=True):
    """What an attempt was doing at one moment. Ages are seconds before that moment."""

    last_progress: str = "start"
    last_progress_age: float = 0.0
    tool: str | None = None
    tool_age: float | None = None
    tool_bound: float | None = None
    silences: list[tuple[float, float]] = []  # earlier spells without progress: length, and start in the attempt
    turns: int = 0
    used_tools: bool = False
    input_tokens: int = 0
    output_tokens: int = 0


class Report(Struct, frozen=True):
    """What a worker stores for the monitor: the verdict that holds if it is not heard from in time."""

    due_in: float
    reason: Reason
    detail: str
    pulse: Pulse


class Attempt(Struct, kw_only=True):
    number: int
    backend: str
    reason: Reason | None = None
    detected_by: Literal["worker", "monitor"] | None = None
    task_id: str | None = None
    detail: str | None = None
    action: str | None = None  # what failover did next
    worker: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    worked: float = 0.0  # the seconds that count toward `hard`
    pulse: Pulse = Pulse()


class Run(Struct, kw_only=True):
    id: str
    job: str
    state: State
    reason: Reason | None = None
    output: str | None = None
    due_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    attempts: list[Attempt] = []
    detail: str | None = None
    trigger: Literal["schedule", "manual"] = "manual"
    lane: str | None = None
    queue: str | None = None
    waiting_for: Literal["previous run", "lane", "worker", "retry"] | None = None
    slots: int = 1  # slots that were missed in a row share one record, from `due_at` to `last_due_at`
    last_due_at: datetime | None = None

    @property
    def ended(self) -> bool:
        return self.state not in (State.QUEUED, State.RUNNING)


def new_id() -> str:
    return secrets.token_hex(8)


def session_id(run: str, attempt: int) -> str:
    """The name of one attempt in logs, and its Celery task id."""
    return f"{run}.{attempt}"
