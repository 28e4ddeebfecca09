"""Celery's remote control: Flower's Terminate and Revoke buttons, and `headway doctor`."""

import re
from typing import Any

import msgspec
from celery.worker.control import control_command, inspect_command

from orchestrator.runtime.broker import DOCTOR_COMMAND
from orchestrator.store import jobs, runs
from tasks import hooks
from tasks.celery_app import broker


@control_command(variadic="task_id", signature="[id1 [id2 [... [idN]]]]")
def revoke(state: Any, task_id: str | list[str], **_: object) -> dict[str, str]:
    """Cancel the runs of these attempts.

    Celery's own command cannot stop a thread, and would let failover start the next attempt. Every
    worker and monitor hears this one, so it works even if the attempt's own worker is frozen.
    """
    sessions = [task_id] if isinstance(task_id, str) else task_id
    # An attempt's task is named RUN.NUMBER. No other task can be cancelled.
    cancelled = [found[1] for session in sessions if (found := re.fullmatch(r"([0-9a-f]+)\.\d+", session))]
    for run in cancelled:
        runs.cancel(broker.store, run)
    return {"ok": f"cancelled runs: {', '.join(cancelled) or 'none'}"}


@control_command(variadic="task_id", args=[("signal", str)], signature="<signal> [id1 [id2 [... [idN]]]]")
def terminate(state: Any, signal: str, task_id: str | list[str], **_: object) -> dict[str, str]:
    """Cancel the runs of these attempts."""
    answer: dict[str, str] = revoke(state, task_id)
    return answer


@inspect_command(name=DOCTOR_COMMAND)
def doctor(state: Any, **_: object) -> Any:
    """Check this worker's keys, programs and folders against the jobs of its queues."""
    from orchestrator.runtime.needs import examine

    engine = hooks.engine()
    mine = [job for job in jobs.live(broker.store).values() if job.queue in engine.queues]
    return msgspec.to_builtins(examine(f"worker {state.hostname}", mine, engine.environment))
