"""The attempt task. Each attempt is a task of its own, so a fallback inherits no deadline or cancellation."""

from celery.exceptions import Ignore

from orchestrator.core.text import one_line
from orchestrator.errors import HeadwayError
from orchestrator.runtime.broker import ATTEMPT_TASK
from tasks import hooks
from tasks.celery_app import app


class AttemptFailed(Exception):
    """Shows the attempt as failed in Flower. Failover has been decided by the time it is raised."""


@app.task(name=ATTEMPT_TASK, throws=(AttemptFailed, HeadwayError))
def attempt(run: str, number: int) -> str:
    engine = hooks.engine()
    if (claim := engine.claim(run, number)) is None:
        raise Ignore
    outcome, decision = engine.work(claim)
    if decision is None:
        raise AttemptFailed("fenced: the monitor had already ended this attempt")
    if outcome.failure:
        raise AttemptFailed(f"{outcome.failure.reason}: {one_line(outcome.failure.detail, 300)}; {decision.action}")
    return one_line(outcome.output or "", 300)
