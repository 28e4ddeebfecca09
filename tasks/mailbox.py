"""Celery's remote control, made to give up when Redis is gone.

kombu tries to send a command or a reply for ever. A worker would then be deaf to TERM, and Flower could not exit.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

from celery.app import control
from kombu import pidbox
from kombu.exceptions import OperationalError

from orchestrator.runtime import log


class Mailbox(pidbox.Mailbox):
    @contextmanager
    def producer_or_acquire(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        with super().producer_or_acquire(*args, **kwargs) as producer:
            yield SimpleNamespace(publish=partial(producer.publish, retry_policy={"max_retries": 0}))

    def _publish_reply(self, *args: Any, **kwargs: Any) -> None:
        try:
            super()._publish_reply(*args, **kwargs)
        except OperationalError as error:
            log.event("reply_not_sent", logging.WARNING, detail=error)


class Control(control.Control):
    Mailbox = Mailbox
