"""The delivery task: one try at one notice. Beat sends it, and sends it again until the notice is settled."""

import threading
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from orchestrator.errors import HeadwayError
from orchestrator.runtime.broker import DELIVER_TASK
from tasks.celery_app import app, broker

if TYPE_CHECKING:
    from orchestrator.runtime.delivery import Courier

_only_one = threading.Lock()  # `cache` alone lets two threads make one each


@cache
def _courier() -> "Courier":
    from orchestrator.runtime.delivery import Courier  # beat, Flower and an idle monitor are lighter without it

    return Courier(broker.store)


def _try(notice: str) -> None:
    with _only_one:
        courier = _courier()
    with suppress(HeadwayError):
        courier.deliver(notice)


@app.task(name=DELIVER_TASK, send_events=False)
def deliver(notice: str) -> None:
    """A recipient that hangs must not take a thread from jobs or sweeps. The store bounds how many are out."""
    threading.Thread(target=_try, args=(notice,), name="headway-delivery").start()
