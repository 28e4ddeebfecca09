"""Task events, sent in batches by a thread of their own, so that no other thread waits for Redis to take one."""

import threading
import time
from collections.abc import Callable
from typing import Any

from orchestrator.errors import HeadwayError
from tasks.celery_app import broker

GATHER_FOR = 0.05


class Batches:
    def __init__(self, with_each: Callable[[], None]) -> None:
        self._with_each = with_each
        self._dispatcher: Any = None
        self._waiting = threading.Event()
        threading.Thread(target=self._run, name="headway-batches", daemon=True).start()

    def take_over(self, dispatcher: Any) -> None:
        """Celery makes a new dispatcher for each connection."""
        dispatcher.buffer_limit = float("inf")  # or whichever thread fills the buffer would send it
        self._dispatcher = dispatcher
        self.note_event()

    def note_event(self) -> None:
        self._waiting.set()

    def send(self, *, with_failed: bool = False) -> None:
        """The dispatcher keeps each batch that fails."""
        if self._dispatcher:
            self._dispatcher.flush(errors=with_failed)

    def _run(self) -> None:
        while self._waiting.wait():
            time.sleep(GATHER_FOR)
            self._waiting.clear()
            self._with_each()
            if not (reachable := _redis_answers()):
                self.note_event()
            self.send(with_failed=reachable)


def _redis_answers() -> bool:
    """While it is frozen, each failed batch would wait out another timeout, and hold up a shutdown."""
    try:
        broker.store.ping()
    except HeadwayError:
        return False
    return True
