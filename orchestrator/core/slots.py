"""The catch-up rule: of the slots that are due, which one runs and which go on record as lost."""

from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from orchestrator.config.schedule import Schedule
from orchestrator.core.reasons import Reason

ON_TIME = 1000  # ms; every slot is found a little late, even with no catch-up at all
MOST_SLOTS_AT_ONCE = 5000  # a longer outage is counted in several steps, so that other jobs stay on time


class Gap(NamedTuple):
    """Slots in a row that did not run."""

    reason: Reason
    first: int
    last: int
    slots: int


@dataclass(frozen=True)
class Plan:
    gap: Gap | None
    run: int | None
    following: int | None  # the job's next slot


def plan(schedule: Schedule, due: int, now: int, catch_up: float, resumed: int = 0) -> Plan:
    """Account for the slots from `due` on. Those up to `resumed` fell into a pause."""
    paused = due <= resumed
    slots, later = [due], schedule.slots(due)
    following = next(later, None)
    until = resumed if paused else now
    while following is not None and following <= until and len(slots) < MOST_SLOTS_AT_ONCE:
        slots.append(following)
        following = next(later, None)
    newest = following is None or following > now
    runs = not paused and newest and now - slots[-1] <= max(catch_up * 1000, ON_TIME)
    run = slots.pop() if runs else None
    reason = Reason.PAUSED if paused else Reason.SCHEDULER_DOWN
    return Plan(Gap(reason, slots[0], slots[-1], len(slots)) if slots else None, run, following)


def first_slot(schedule: Schedule, now: int, last_accounted: int) -> int | None:
    """The first slot of a new or changed schedule.

    A one-off that has already passed is due all the same, so that it ends on record, but only once.
    """
    if schedule.at is not None:
        slot = schedule.at + schedule.offset
        return None if slot == last_accounted else slot
    return next(schedule.slots(max(now, last_accounted)), None)


def unfired(schedule: Schedule, due: int, now: int) -> Gap:
    """The slots of a schedule that is replaced before beat got to them."""
    count, last = 1, due
    for slot in takewhile(lambda slot: slot <= now, schedule.slots(due)):
        count, last = count + 1, slot
    return Gap(Reason.SCHEDULER_DOWN, due, last, count)
