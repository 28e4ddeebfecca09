"""The failover rule: what follows an attempt that has ended."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.config.backend import COMMAND
from orchestrator.config.durations import show_duration
from orchestrator.config.job import Job
from orchestrator.core.reasons import STALLS, Reason
from orchestrator.core.records import Attempt, State

# Another backend would fare no better.
FINAL = frozenset(
    {Reason.HARD_DEADLINE, Reason.TURN_LIMIT, Reason.TRANSCRIPT_LIMIT, Reason.BUDGET, Reason.ONLY_IF_FAILED}
)
# The same backend may well do better next time. Any other fault goes straight to the next backend.
PASSING = (STALLS - FINAL) | {
    Reason.WORKER_SHUTDOWN,
    Reason.RATE_LIMIT,
    Reason.OVERLOADED,
    Reason.SERVER_ERROR,
    Reason.NETWORK,
    Reason.EMPTY_ANSWER,
    Reason.EXIT_STATUS,
    Reason.EXPECTATION,
}
FIRST_BACKOFF, LONGEST_BACKOFF = 1.0, 60.0
LONGEST_RETRY_AFTER = 900.0  # a run keeps its lane slots while it waits


@dataclass(frozen=True)
class Decision:
    """The run ends in `state`, or, if that is RUNNING, goes on with `backend` after `delay` seconds."""

    state: State
    action: str
    backend: str | None = None
    delay: float = 0.0


def decide(job: Job, attempts: Sequence[Attempt], retry_after: float | None = None) -> Decision:
    """`attempts` are all of the run's so far; the last has just ended."""
    last = attempts[-1]
    if last.reason is None:
        return Decision(State.SUCCEEDED, "succeed")
    if last.reason is Reason.CANCELLED:
        return Decision(State.CANCELLED, "cancel")
    if last.reason is Reason.ONLY_IF:
        return Decision(State.SKIPPED, "skip")
    if last.reason in FINAL or (last.reason is Reason.EXPECTATION and not job.command):  # the agent did finish
        return Decision(State.FAILED, "give up: no failover follows this")
    if job.failover == "before-tools" and any(attempt.pulse.used_tools for attempt in attempts):
        return Decision(State.FAILED, "give up: a tool has run, and failover is before-tools")

    backend = job.backend(last.backend)
    faults = [attempt for attempt in attempts if attempt.backend == backend.name]
    if backend.kind != COMMAND:
        # An agent goes on from its journal, so replacing a worker costs it nothing. A command would run twice.
        if last.reason is Reason.WORKER_SHUTDOWN:
            return Decision(State.RUNNING, "hand over to another worker", backend.name)
        faults = [attempt for attempt in faults if attempt.reason is not Reason.WORKER_SHUTDOWN]

    if last.reason in PASSING and len(faults) <= backend.retries and (retry_after or 0) <= LONGEST_RETRY_AFTER:
        if last.reason in (Reason.WORKER_LOST, Reason.WORKER_SHUTDOWN):
            return Decision(State.RUNNING, f"retry {backend.name} on another worker", backend.name)
        delay = _backoff(len(faults)) if retry_after is None else retry_after
        return Decision(State.RUNNING, f"retry {backend.name} in {show_duration(delay)}", backend.name, delay)
    if later := job.backends[job.backends.index(backend) + 1 :]:
        return Decision(State.RUNNING, f"fail over to {later[0].name}", later[0].name)
    if retry_after and retry_after > LONGEST_RETRY_AFTER:
        return Decision(State.FAILED, f"give up: {backend.name} asks for a wait of {show_duration(retry_after)}")
    return Decision(State.FAILED, "give up: no retry or backend is left")


def _backoff(faults: int) -> float:
    # Jitter keeps the runs that one outage hit from all coming back in the same instant.
    return min(FIRST_BACKOFF * 2.0 ** (faults - 1), LONGEST_BACKOFF) * random.uniform(1.0, 1.25)
