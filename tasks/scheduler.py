"""The beat scheduler. The schedule lives in Redis, so Celery's own entries and files are not used."""

import time
from functools import cached_property
from typing import Any

from celery import beat

from orchestrator.runtime import endpoint, liveness, log
from orchestrator.runtime.beat import Beat
from tasks.celery_app import broker
from tasks.consumer import STUCK_AFTER


class Scheduler(beat.Scheduler):
    @cached_property
    def _beat(self) -> Beat:
        """Made at the first tick: Celery also builds a scheduler just to describe it."""
        made = Beat(broker)
        liveness.keep(broker.settings, "beat", lambda: time.monotonic() - made.ticked < STUCK_AFTER)
        endpoint.serve(broker)
        log.event("ready")
        return made

    def setup_schedule(self) -> None:
        pass

    def tick(self, *args: Any, **kwargs: Any) -> float:
        self._beat.tick()
        return 0  # it has slept already, in a way that the store can cut short
