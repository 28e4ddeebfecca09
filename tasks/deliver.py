"""The delivery task: one try at one notice. Beat sends it, and sends it again until the notice is settled."""

import threading
from contextlib import suppress

from orchestrator.errors import HeadwayError
from orchestrator.runtime.broker import DELIVER_TASK
from tasks.celery_app import app, broker


def _try(notice: str) -> None:
    from orchestrator.runtime import delivery  # beat, Flower and an idle monitor are lighter without it

    with suppress(HeadwayError):
        delivery.deliver(broker.store, notice)


@app.task(name=DELIVER_TASK, send_events=False)
def deliver(notice: str) -> None:
    """A recipient that hangs must not take a thread from jobs or sweeps. The store bounds how many are out."""
    threading.Thread(target=_try, args=(notice,), name="headway-delivery").start()
