"""The failover rule: what follows an attempt that has ended."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.config.backend import COMMAND, HTTP_KINDS, Backend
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
    """The run ends in `state`, or, if that is RUNNING, goes on with `backend` after `delay` seconds.

    Should that backend be cooling down by then, the first of `others` that is not takes its place.
    """

    state: State
    action: str
    backend: str | None = None
    delay: float = 0.0
    others: tuple[str, ...] = ()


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
    if _bound_to_backend(job, attempts):
        return Decision(State.FAILED, "give up: a tool has run, and failover is before-tools")

    backend = job.backend(last.backend)
    faults = [attempt for attempt in attempts if attempt.backend == backend.name]
    if backend.kind != COMMAND:
        # An agent goes on from its journal, so replacing a worker costs it nothing. A command would run twice.
        if last.reason is Reason.WORKER_SHUTDOWN:
            return Decision(State.RUNNING, "hand over to another worker", backend.name)
        faults = [attempt for attempt in faults if attempt.reason is not Reason.WORKER_SHUTDOWN]

    left = [unspent.name for unspent in _unspent(job, attempts)]
    retries = (backend if left else job.backends[-1]).retries  # whichever is asked last stands in the last place
    if last.outrun and left:  # the call that it displaced may have been sound
        retries = 0
    if last.reason in PASSING and len(faults) <= retries and (retry_after or 0) <= LONGEST_RETRY_AFTER:
        if last.reason in (Reason.WORKER_LOST, Reason.WORKER_SHUTDOWN):
            return Decision(State.RUNNING, f"retry {backend.name} on another worker", backend.name)
        delay = _backoff(len(faults)) if retry_after is None else retry_after
        return Decision(State.RUNNING, f"retry {backend.name} in {show_duration(delay)}", backend.name, delay)
    if left:
        return Decision(State.RUNNING, f"fail over to {left[0]}", left[0], others=tuple(left[1:]))
    if retry_after and retry_after > LONGEST_RETRY_AFTER:
        return Decision(State.FAILED, f"give up: {backend.name} asks for a wait of {show_duration(retry_after)}")
    return Decision(State.FAILED, "give up: no retry or backend is left")


def spares(job: Job, attempts: Sequence[Attempt]) -> list[Backend]:
    """The backends on which a call of the last attempt, which is under way, may be hedged."""
    if job.hedge is False or _bound_to_backend(job, attempts):
        return []
    later = job.backends[job.backends.index(job.backend(attempts[-1].backend)) + 1 :]
    failed = {attempt.backend for attempt in attempts if attempt.reason is not Reason.WORKER_SHUTDOWN}
    failed |= {hedge.backend for attempt in attempts for hedge in attempt.pulse.hedges if hedge.outcome == "failed"}
    return [backend for backend in later if backend.kind in HTTP_KINDS and backend.name not in failed]


def _bound_to_backend(job: Job, attempts: Sequence[Attempt]) -> bool:
    return job.failover == "before-tools" and any(attempt.pulse.used_tools for attempt in attempts)


def _unspent(job: Job, attempts: Sequence[Attempt]) -> list[Backend]:
    """The backends that have not had their turn. A fault as a hedge does not use up a backend's turn.

    One that was cooling down, or had a part in a hedge that won, comes last.
    """
    turns = [attempt for attempt in attempts if attempt.reason is not Reason.WORKER_SHUTDOWN and not attempt.outrun]
    spent = {attempt.backend for attempt in (*turns, attempts[-1])}
    suspect = {name for attempt in attempts for name in (*attempt.passed_over, *attempt.route)}
    return sorted((backend for backend in job.backends if backend.name not in spent), key=lambda b: b.name in suspect)


def _backoff(faults: int) -> float:
    # Jitter keeps the runs that one outage hit from all coming back in the same instant.
    return min(FIRST_BACKOFF * 2.0 ** (faults - 1), LONGEST_BACKOFF) * random.uniform(1.0, 1.25)
