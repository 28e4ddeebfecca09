"""Celery's consumer, made to come back as soon as Redis does, and to send task events in batches."""

import time
from typing import Any, ClassVar

from celery import signals
from celery.worker import consumer, state

from orchestrator.errors import HeadwayError
from orchestrator.runtime.outage import OutageLog
from tasks.batches import Batches
from tasks.celery_app import broker

RETRY_PAUSE = 0.25
STUCK_AFTER = 20.0  # longer than a few socket timeouts in a row


class Consumer(consumer.Consumer):
    current: ClassVar[Any] = None
    event_dispatcher: Any
    _turned = time.monotonic()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._batches = Batches(self._look_for_work)  # tasks may end together, or without an event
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

    def create_task_handler(self, *args: Any, **kwargs: Any) -> Any:
        self._batches.take_over(self.event_dispatcher)
        return super().create_task_handler(*args, **kwargs)

    def on_send_event_buffered(self) -> None:  # type: ignore[override]
        """Celery's own wakes the main thread to publish each event. Here it is woken only to fill a freed thread."""
        self._batches.note_event()
        if len(state.reserved_requests) == self.pool.num_processes - 1:
            self._look_for_work()

    def _look_for_work(self) -> None:
        """With every thread taken, the main thread stops asking Redis for messages until something wakes it."""
        self.call_soon(self.note_turn)

    def cancel_active_requests(self) -> None:
        """On QUIT. Celery's own would fail to kill a thread, and only afterwards say that the worker is stopping."""
        signals.worker_shutting_down.send(sender=Consumer.current.hostname, sig="SIGQUIT", how="Cold", exitcode=1)

    def shutdown(self) -> None:
        self._batches.send()
        super().shutdown()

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
