"""Celery's consumer, made to come back as soon as Redis does."""

import time
from typing import Any, ClassVar

from celery.worker import consumer, state

from orchestrator.errors import HeadwayError
from orchestrator.runtime.outage import OutageLog
from tasks.celery_app import broker

RETRY_PAUSE = 0.25
STUCK_AFTER = 20.0  # longer than a few socket timeouts in a row


class Consumer(consumer.Consumer):
    current: ClassVar[Any] = None
    _turned = time.monotonic()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        Consumer.current = self
        Consumer.current.timer.call_repeatedly(1.0, self.note_turn)

    @classmethod
    def note_turn(cls) -> None:
        cls._turned = time.monotonic()

    @classmethod
    def turning(cls) -> bool:
        """Whether the main thread still takes messages, waits for Redis, or is shutting down."""
        return time.monotonic() - cls._turned < STUCK_AFTER or state.should_stop is not None

    def ensure_connected(self, conn: Any) -> Any:
        """Celery's own pauses grow to 30 s, and slots would be missed meanwhile."""
        outage = OutageLog()
        while True:
            state.maybe_shutdown()
            self.note_turn()
            try:
                broker.store.ping()
            except HeadwayError as error:
                outage.ongoing(error)
                time.sleep(RETRY_PAUSE)
            else:
                outage.over()
                return super().ensure_connected(conn)
