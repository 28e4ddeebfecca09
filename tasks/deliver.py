"""The delivery task: one try at one notice. Beat sends it, and sends it again until the notice is settled."""

from orchestrator.errors import HeadwayError
from orchestrator.runtime.broker import DELIVER_TASK
from tasks.celery_app import app, broker


@app.task(name=DELIVER_TASK, send_events=False, throws=(HeadwayError,))
def deliver(notice: str) -> None:
    from orchestrator.runtime import delivery  # beat, Flower and an idle monitor are lighter without it

    delivery.deliver(broker.store, notice)
