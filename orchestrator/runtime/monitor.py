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
from orchestrator.store.client import Store, Unavailable


def sweep(store: Store, lease: float) -> list[Claim]:
    """Send each overdue attempt through failover, and return those that this sweep ended."""
    overdue, unreadable = attempts.sweep(store)
    for run in unreadable:
        log.event("unreadable_run", logging.ERROR, run=run)
    ended = []
    for found in overdue:
        try:
            if conclude(store, found.claim, _outcome(store, found, lease)):
                ended.append(found.claim)
        except Unavailable:
            raise
        except Exception:  # one bad record must neither stop the sweep nor hold its slots for ever
            log.event("unreadable_run", logging.ERROR, trace=True, run=found.claim.run.id)
            attempts.abandon(store, found.claim.run.id)
    return ended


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
