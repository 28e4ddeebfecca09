"""The beat scheduler. The schedule lives in Redis, so Celery's own entries and files are not used."""

from functools import cached_property
from typing import Any

from celery import beat

from orchestrator.runtime import log
from orchestrator.runtime.beat import Beat
from tasks.celery_app import broker


class Scheduler(beat.Scheduler):
    @cached_property
    def _beat(self) -> Beat:
        log.event("ready")
        return Beat(broker.store, broker.settings.monitor_interval, broker.send_monitor)

    def setup_schedule(self) -> None:
        pass

    def tick(self, *args: Any, **kwargs: Any) -> float:
        self._beat.tick()
        return 0  # it has slept already, in a way that the store can cut short

    def close(self) -> None:
        self._beat.close()
