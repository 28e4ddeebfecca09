"""The attempt task. Each attempt is a task of its own, so a fallback inherits no deadline or cancellation."""

from celery import signals
from celery.exceptions import Ignore, Terminated

from orchestrator.core.records import State
from orchestrator.core.text import one_line
from orchestrator.errors import HeadwayError
from orchestrator.runtime.broker import ATTEMPT_TASK
from orchestrator.store import runs
from tasks import flower_view, hooks
from tasks.celery_app import app, broker


class AttemptFailed(Exception):
    """Shows the attempt as failed in Flower. Failover has been decided by the time it is raised."""

    def __repr__(self) -> str:
        return str(self)  # Flower lists this, and has room for the reason but not for a class name


@app.task(name=ATTEMPT_TASK, throws=(AttemptFailed, Terminated, HeadwayError))
def attempt(run: str, number: int) -> str:
    engine = hooks.engine()
    if (claim := engine.claim(run, number)) is None:
        found = runs.get(broker.store, run)
        if found.ended and len(found.attempts) < number:
            raise Terminated(f"{found.state} before it started")
        raise Ignore  # another copy of this message has the row, or will have
    row = flower_view.LiveRow(claim)
    outcome, decision = engine.work(claim, meanwhile=row.refresh)
    if decision is None:
        raise Ignore  # the monitor has ended the attempt, and its row
    row.settle()
    if decision.state is State.CANCELLED:
        raise Terminated("cancelled")
    if decision.state is State.SKIPPED:
        return f"skipped: {claim.attempt.detail}"
    if outcome.failure:
        raise AttemptFailed(flower_view.verdict(claim))
    return one_line(outcome.output or "", 300)


@signals.task_failure.connect
def free_failure(exception: BaseException, **_: object) -> None:
    """Its traceback leads to Celery's frames, which hold it, so an outage's attempts would await a full collection."""
    exception.__traceback__ = None
