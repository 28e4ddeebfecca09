"""Why an attempt or a run ended as it did."""

from enum import StrEnum, auto


class Reason(StrEnum):
    # A limit fired.
    MODEL_IDLE = auto()
    ACTIVE_WORK_WITHOUT_PROGRESS = auto()
    BLOCKED_TOOL_CALL = auto()
    SOFT_DEADLINE = auto()
    HARD_DEADLINE = auto()
    TURN_LIMIT = auto()
    TRANSCRIPT_LIMIT = auto()
    TOOL_LOOP = auto()
    BUDGET = auto()
    # The job's own checks spoke.
    ONLY_IF = auto()
    ONLY_IF_FAILED = auto()
    EXPECTATION = auto()
    # The worker went away.
    WORKER_LOST = auto()
    WORKER_SHUTDOWN = auto()
    # The backend failed.
    RATE_LIMIT = auto()
    OVERLOADED = auto()
    SERVER_ERROR = auto()
    NETWORK = auto()
    AUTH = auto()
    BILLING = auto()
    CONTEXT_OVERFLOW = auto()
    BAD_REQUEST = auto()
    EMPTY_ANSWER = auto()
    INCOMPLETE_ANSWER = auto()
    TOOL_DENIED = auto()
    EXIT_STATUS = auto()
    SETUP = auto()
    INTERNAL_ERROR = auto()
    # The run was withdrawn, or never started.
    CANCELLED = auto()
    OVERLAP = auto()
    PAUSED = auto()
    REMOVED = auto()
    SCHEDULER_DOWN = auto()
    NO_WORKER = auto()


STALLS = frozenset(
    {
        Reason.MODEL_IDLE,
        Reason.ACTIVE_WORK_WITHOUT_PROGRESS,
        Reason.BLOCKED_TOOL_CALL,
        Reason.SOFT_DEADLINE,
        Reason.HARD_DEADLINE,
        Reason.WORKER_LOST,
    }
)

MODEL_STALLS = frozenset({Reason.MODEL_IDLE, Reason.ACTIVE_WORK_WITHOUT_PROGRESS, Reason.SOFT_DEADLINE})

# The next run on the same backend is likely to meet these too, whatever its job.
BACKEND_ERRORS = frozenset(
    {Reason.RATE_LIMIT, Reason.OVERLOADED, Reason.SERVER_ERROR, Reason.NETWORK, Reason.AUTH, Reason.BILLING}
)

NOT_THE_BACKEND = frozenset(
    {Reason.CANCELLED, Reason.WORKER_LOST, Reason.WORKER_SHUTDOWN, Reason.HARD_DEADLINE, Reason.TURN_LIMIT}
    | {Reason.BUDGET, Reason.ONLY_IF, Reason.ONLY_IF_FAILED, Reason.EXPECTATION}
)


class Failure(Exception):
    """Ends the attempt that raises it."""

    def __init__(self, reason: Reason, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail
        self.retry_after = retry_after


class NotAsked(Failure):
    """The attempt failed before its backend could be asked, so this says nothing of the backend's health."""
