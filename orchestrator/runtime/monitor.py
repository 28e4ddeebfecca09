"""The second line of defence: ends the attempts that their own workers cannot."""

import logging

from orchestrator.config.durations import show_duration
from orchestrator.core.printed import KEPT
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.text import clip
from orchestrator.runtime import log
from orchestrator.runtime.outcome import Outcome, conclude
from orchestrator.store import attempts, runs
from orchestrator.store.attempts import Claim, Overdue
from orchestrator.store.client import Store


def sweep(store: Store, lease: float) -> list[Claim]:
    """Send each overdue attempt through failover, and return those that this sweep ended."""
    overdue, unreadable = attempts.sweep(store)
    for run in unreadable:
        log.event("unreadable_run", logging.ERROR, run=run)
    return [found.claim for found in overdue if conclude(store, found.claim, _outcome(store, found, lease))]


def _outcome(store: Store, found: Overdue, lease: float) -> Outcome:
    attempt = found.claim.attempt
    silence = max(found.lease_lapsed_for + lease, 0)
    if found.lost:
        failure = Failure(Reason.WORKER_LOST, f"worker {attempt.worker} was silent for {show_duration(silence)}")
    elif found.report:
        failure = Failure(found.report.reason, found.report.detail)
    else:
        failure = Failure(Reason.ACTIVE_WORK_WITHOUT_PROGRESS, "claimed by a live worker that never reported on it")
    worked = max(attempt.worked - silence, 0)
    printed = "".join(piece.text for piece in runs.printed(store, found.claim.run.id, (attempt.number, 0)))
    return Outcome(failure, clip(printed, KEPT) or None, attempt.pulse, attempt.worked, worked, by="monitor")
