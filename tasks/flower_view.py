"""What stock Flower shows of an attempt. It shows events and nothing else."""

import time
from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from orchestrator.config.durations import show_duration
from orchestrator.core.records import Pulse
from orchestrator.core.text import one_line
from orchestrator.store.attempts import Claim
from tasks.consumer import Consumer

QUIET_AFTER = 3.0


def _send(kind: str, claim: Claim, **fields: object) -> None:
    # A view must never fail an attempt, and there is no dispatcher while the worker reconnects.
    with suppress(Exception):
        Consumer.current.event_dispatcher.send(kind, uuid=claim.session, name=claim.job.name, **fields)


def _clock(moment: float) -> str:
    """Flower's pages do not refresh, so an age would go stale. A clock time does not."""
    return f"{datetime.fromtimestamp(moment, UTC):%H:%M:%S}Z"


def _labels(claim: Claim, pulse: Pulse, taken: float) -> dict[str, object]:
    attempt = claim.attempt
    labels: dict[str, object] = {"lane": claim.run.lane, "attempt": attempt.number}  # as the message began them
    labels |= {"backend": attempt.backend, "run": claim.run.id}
    labels["last_progress"] = f"{pulse.last_progress} at {_clock(taken - pulse.last_progress_age)}"
    if pulse.tool:
        labels |= {"tool": one_line(pulse.tool, 60), "tool_bound": show_duration(pulse.tool_bound or 0)}
    if pulse.hedges:
        labels |= {"hedge": pulse.hedges[-1].outcome, "hedged": str(pulse.hedges[-1])}
    if attempt.passed_over:
        labels["cooling_down"] = ",".join(attempt.passed_over)
    return labels


def _args(claim: Claim, pulse: Pulse) -> str:
    """The message named the backend that the run was to start on, which may not be the one that it is on."""
    attempt = replace(claim.attempt, pulse=pulse)
    cooling = f" ({','.join(attempt.passed_over)} cooling)" if attempt.passed_over else ""
    return f"#{attempt.number} {' then hedge '.join(dict.fromkeys(attempt.route))}{cooling} in {claim.run.lane}"


def verdict(claim: Claim) -> str:
    """How an ended attempt failed. Flower's list clips at about 45 characters, so the reason leads."""
    attempt = claim.attempt
    return f"{attempt.reason}: {one_line(attempt.detail or '', 300)}; {attempt.action}"


class LiveRow:
    """Rewrites a running attempt's row whenever there is something new to say.

    An event named `task-STARTED` keeps the Terminate button and Flower's counters, which `task-progress`
    and a repeated `task-started` do not.
    """

    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self._shown: tuple[str, str] | None = None

    def refresh(self) -> None:
        if self._claim.reported is None:
            return
        taken, report = self._claim.reported
        pulse = report.pulse
        progress_at = taken - pulse.last_progress_age
        if pulse.tool:
            began = _clock(taken - (pulse.tool_age or 0))
            result = f"in {one_line(pulse.tool, 60)} since {began}, bound {show_duration(pulse.tool_bound or 0)}"
        elif pulse.open_hedge:
            result = f"hedged on {pulse.open_hedge.backend}; no progress since {_clock(progress_at)}"
        elif time.time() - progress_at > QUIET_AFTER:
            lacking = "running; no output" if self._claim.job.command else "no progress"  # a command may be silent
            result = f"{lacking} since {_clock(progress_at)}"
        else:
            result = f"working: {pulse.last_progress} at {_clock(progress_at)}"
        self._show(result, pulse, _labels(self._claim, pulse, taken) | {"ends_by": _clock(taken + report.due_in)})

    def settle(self) -> None:
        """The last word before Celery's own event ends the task. A quick, plain success needs none."""
        attempt = self._claim.attempt
        if attempt.reason or attempt.passed_over or attempt.pulse.hedges or self._shown:
            self._show(verdict(self._claim) if attempt.reason else "", attempt.pulse, _final_labels(self._claim))

    def _show(self, result: str, pulse: Pulse, labels: dict[str, object]) -> None:
        if (result, repr(labels)) != self._shown:
            self._shown = result, repr(labels)
            _send("task-STARTED", self._claim, result=result, args=_args(self._claim, pulse), kwargs=repr(labels))


def _final_labels(claim: Claim) -> dict[str, object]:
    attempt = claim.attempt
    labels = _labels(claim, attempt.pulse, attempt.ended_at.timestamp() if attempt.ended_at else time.time())
    return labels | ({"reason": str(attempt.reason), "detected_by": attempt.detected_by} if attempt.reason else {})


def show_lost(claim: Claim) -> None:
    """The monitor has ended this attempt. Its worker never will, so the row would stay STARTED."""
    said = verdict(claim)
    _send("task-failed", claim, exception=said, result=said, kwargs=repr(_final_labels(claim)))


def show_child(claim: Claim, ended: bool) -> None:
    """A child's attempt runs inside its parent's task, so its row is made of events sent by hand."""
    attempt, labels = claim.attempt, repr(_final_labels(claim))
    if not ended:
        _send(
            "task-received",
            claim,
            args=f"#{attempt.number} {attempt.backend}, for run {claim.run.parent}",
            kwargs=labels,
        )
        _send("task-started", claim)
    elif attempt.reason:
        show_lost(claim)
    else:
        _send("task-succeeded", claim, result="given to its parent", runtime=attempt.worked, kwargs=labels)
