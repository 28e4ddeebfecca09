"""Beat's work: firing due slots, releasing delayed retries, and sending notices and the monitor task."""

import logging
import time

from orchestrator.config.job import Job
from orchestrator.config.schedule import from_millis
from orchestrator.core.slots import Plan, plan
from orchestrator.errors import HeadwayError
from orchestrator.runtime import log
from orchestrator.runtime.broker import Broker
from orchestrator.runtime.outage import OutageLog
from orchestrator.store import slots

LONGEST_SLEEP = 0.5  # the store tells an outage from a quiet spell by these regular ticks
PLANNING_TIME = 0.2  # counting a long outage's slots must not keep other jobs, or the monitor, waiting
RETRY_PAUSE = 0.2


class Beat:
    """Keeps no schedule of its own, so any number may run, and any may die at any point."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._store = broker.store
        self._alarm = slots.Alarm(broker.store)
        self._outage = OutageLog()
        self.ticked = time.monotonic()

    def tick(self) -> None:
        """Do what is due, then sleep until more is. Never raises: that would end Celery's beat."""
        self.ticked = time.monotonic()
        try:
            self._alarm.wait(self.fire_due())
            self._outage.over()
        except HeadwayError as error:
            self._outage.ongoing(error)
            time.sleep(RETRY_PAUSE)
        except Exception:
            log.event("internal_error", logging.ERROR, trace=True)
            time.sleep(LONGEST_SLEEP)

    def fire_due(self) -> float:
        """Returns the seconds until the next thing is due."""
        seen = slots.tick(self._store, self._broker.settings.monitor_interval)
        began = time.monotonic()
        plans: dict[slots.Due, Plan] = {}
        for due in seen.due:
            try:
                job = Job.model_validate_json(due.spec)
                assert job.schedule is not None
                plans[due] = plan(
                    job.schedule, due.slot, seen.now, job.catch_up, resumed=due.resumed, accounted=due.accounted
                )
            except Exception:
                log.event("unreadable_job", logging.ERROR, trace=True, job=due.job)
            if time.monotonic() - began > PLANNING_TIME:
                break
        fired = slots.fire(self._store, seen, plans) if plans else []
        for due, done in plans.items():
            if done.gap and due.job in fired:
                first = from_millis(done.gap.first).isoformat()
                log.event("slots_not_run", job=due.job, reason=done.gap.reason, slots=done.gap.slots, first=first)
        if seen.send_monitor:
            self._broker.send_monitor()
        for notice, queue in seen.notices:
            self._broker.send_notice(notice, queue)
        if seen.due:
            return 0 if plans else LONGEST_SLEEP
        return min(max((seen.wake_at - seen.now) / 1000 - (time.monotonic() - began), 0), LONGEST_SLEEP)
