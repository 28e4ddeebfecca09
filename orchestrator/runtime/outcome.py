"""The end of an attempt. The worker, the monitor and `try` all take this one way out."""

import logging
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from orchestrator.core.failover import Decision, decide
from orchestrator.core.reasons import STALLS, Failure, Reason
from orchestrator.core.records import Pulse, State
from orchestrator.core.text import clip
from orchestrator.runtime import log
from orchestrator.store import attempts
from orchestrator.store.attempts import Claim
from orchestrator.store.client import Store

EARLIER_OUTPUT = 8 * 2**10
CANCELLED = Failure(Reason.CANCELLED, "the run was cancelled")


@dataclass
class Outcome:
    failure: Failure | None
    output: str | None
    pulse: Pulse
    lasted: float
    worked: float  # less than `lasted` if the worker was gone for the end of it
    by: Literal["worker", "monitor"] = "worker"


def judge(claim: Claim, outcome: Outcome) -> Decision:
    """Write the outcome into the claim's attempt, and decide what follows."""
    attempt, failure = claim.attempt, outcome.failure
    attempt.pulse, attempt.worked = outcome.pulse, round(outcome.worked, 3)
    attempt.ended_at = attempt.started_at and attempt.started_at + timedelta(seconds=round(outcome.lasted, 3))
    if failure:
        attempt.reason, attempt.detail, attempt.detected_by = failure.reason, failure.detail, outcome.by
    decision = decide(claim.job, claim.run.attempts, failure.retry_after if failure else None)
    attempt.action = decision.action
    attempt.output = clip(outcome.output, EARLIER_OUTPUT) if outcome.output and decision.backend else None
    return decision


def conclude(store: Store, claim: Claim, outcome: Outcome) -> Decision | None:
    """Record the outcome and what follows. None means that someone else has already ended the attempt."""
    while True:
        decision = judge(claim, outcome)
        answer = attempts.finish(store, claim, decision, outcome.output, outcome.by)
        if answer == "recorded":
            announce(claim, decision)
            return decision
        if answer == "fenced":
            return None
        outcome.failure = CANCELLED


def announce(claim: Claim, decision: Decision) -> None:
    attempt = claim.attempt
    if decision.state not in (State.RUNNING, State.FAILED) or attempt.reason is None:
        took = timedelta(seconds=sum(earlier.worked for earlier in claim.run.attempts))
        log.event(decision.state, job=claim.job.name, session=claim.session, backend=attempt.backend, took=took)
    else:
        kind = "stall" if attempt.reason in STALLS else "failover" if decision.backend else "failed"
        log_verdict(kind, claim, attempt.reason, attempt.detail, attempt.pulse, decision.action)


def log_verdict(kind: str, claim: Claim, reason: Reason, detail: str | None, pulse: Pulse, action: str) -> None:
    log.event(
        kind,
        logging.WARNING,
        job=claim.job.name,
        session=claim.session,
        backend=claim.attempt.backend,
        reason=reason,
        last_progress=pulse.last_progress,
        last_progress_age=timedelta(seconds=pulse.last_progress_age),
        active_tool=pulse.tool,
        active_tool_age=None if pulse.tool_age is None else timedelta(seconds=pulse.tool_age),
        detected_by=claim.attempt.detected_by or "worker",
        action=action,
        detail=detail,
    )
