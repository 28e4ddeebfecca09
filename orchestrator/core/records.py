"""Runs and their attempts, as they are stored and as `--json` prints them."""

import secrets
from datetime import datetime
from enum import StrEnum, auto
from typing import Literal

from msgspec import Struct

from orchestrator.config.durations import show_duration
from orchestrator.core.reasons import Reason


class State(StrEnum):
    QUEUED = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    CANCELLED = auto()
    SKIPPED = auto()
    MISSED = auto()


class Spend(Struct, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    cost_known: bool = True  # if not, `cost` is only the part that is

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            round(self.cost + other.cost, 9),
            self.cost_known and other.cost_known,
        )

    def __sub__(self, other: "Spend") -> "Spend":
        """The amounts alone: whether a cost is known cannot be taken apart."""
        return Spend(
            self.input_tokens - other.input_tokens, self.output_tokens - other.output_tokens, self.cost - other.cost
        )


class Hedge(Struct, frozen=True, kw_only=True):
    """A model call on `slow` was overdue, and was to be made on `backend` too. Times are seconds."""

    slow: str
    backend: str
    at: float  # into the attempt
    silence: float  # of the slow call, by then
    outcome: Literal["refused", "open", "won", "lost", "failed"]
    took: float = 0.0  # until that outcome
    reason: Reason | None = None  # why it failed; if it won, why the slow call did

    def __str__(self) -> str:
        took = show_duration(self.took)
        return (
            f"the call to {self.slow} is overdue; "
            + {
                "refused": "no hedge, for the fleet's cap, a budget or a cool-down",
                "open": f"hedged on {self.backend}",
                "won": f"hedged on {self.backend}, which won in {took}",
                "lost": f"hedged on {self.backend}, which lost in {took}",
                "failed": f"hedged on {self.backend}, which failed in {took}",
            }[self.outcome]
            + (f" ({self.reason})" if self.reason else "")
        )


class CallNote(Struct, frozen=True, omit_defaults=True):
    """What one model call says of its backend. A call that is `late` may yet be answered."""

    kind: Literal["answer", "late", "stall", "error"]
    backend: str
    setup: str
    pace: str | None = None  # for the job's history
    reason: Reason | None = None
    silence: float = 0.0
    retry_after: float | None = None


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
    spend: Spend = Spend()
    children_spend: Spend = Spend()
    spend_elsewhere: dict[str, Spend] = {}  # the parts of `spend` that went to other backends than the attempt's
    hedges: list[Hedge] = []

    @property
    def open_hedge(self) -> Hedge | None:
        return self.hedges[-1] if self.hedges and self.hedges[-1].outcome == "open" else None


class Report(Struct, frozen=True):
    """What a worker stores for the monitor: the verdict that holds if it is not heard from in time."""

    due_in: float
    reason: Reason
    detail: str
    pulse: Pulse


class Attempt(Struct, kw_only=True):
    number: int
    backend: str  # after a hedge that won, the winner
    reason: Reason | None = None
    detected_by: Literal["worker", "monitor"] | None = None
    task_id: str | None = None
    detail: str | None = None
    action: str | None = None  # what failover did next
    output: str | None = None  # only if another attempt followed: the last one's is the run's
    worker: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    worked: float = 0.0  # the seconds that count toward `hard`
    pulse: Pulse = Pulse()
    passed_over: list[str] = []  # backends that were cooling down when it began

    @property
    def outrun(self) -> list[str]:
        """The backends that it has left for a hedge, in order."""
        return [hedge.slow for hedge in self.pulse.hedges if hedge.outcome == "won"]

    @property
    def route(self) -> list[str]:
        return [*self.outrun, self.backend]


class Delivery(Struct, kw_only=True):
    """A notice about a run, to one recipient."""

    id: str
    event: str
    to: str
    state: Literal["pending", "delivered", "failed"]
    tries: int = 0
    error: str | None = None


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
    trigger: Literal["schedule", "manual", "parent"] = "manual"
    parent: str | None = None
    input_tokens: int = 0  # these three include its children's
    output_tokens: int = 0
    cost: float | None = 0.0  # None if it is unknown
    deliveries: list[Delivery] = []
    lane: str | None = None
    queue: str | None = None
    waiting_for: Literal["previous run", "lane", "worker", "retry"] | None = None
    slots: int = 1  # slots that were missed in a row share one record, from `due_at` to `last_due_at`
    last_due_at: datetime | None = None

    @property
    def spend(self) -> Spend:
        return sum((attempt.pulse.spend + attempt.pulse.children_spend for attempt in self.attempts), Spend())

    def add_up(self) -> None:
        spend = self.spend
        self.input_tokens, self.output_tokens = spend.input_tokens, spend.output_tokens
        self.cost = spend.cost if spend.cost_known else None

    @property
    def ended(self) -> bool:
        return self.state not in (State.QUEUED, State.RUNNING)


def new_id() -> str:
    return secrets.token_hex(8)


def session_id(run: str, attempt: int) -> str:
    """The name of one attempt in logs, and its Celery task id."""
    return f"{run}.{attempt}"
