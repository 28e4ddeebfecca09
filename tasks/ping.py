"""The task by which `health` proves that a queue is served."""

from orchestrator.config.queues import MONITOR_QUEUE
from orchestrator.errors import HeadwayError
from orchestrator.runtime.broker import PING_TASK
from orchestrator.store import pings
from tasks import hooks
from tasks.celery_app import app, broker


@app.task(name=PING_TASK, send_events=False, throws=(HeadwayError,))
def ping(queue: str) -> None:
    if queue == MONITOR_QUEUE or hooks.engine().responds():
        pings.answer(broker.store, queue)
