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
    accounted: int  # the last slot that is on record, without its `spread` offset


def plan(schedule: Schedule, due: int, now: int, catch_up: float, *, resumed: int = 0, accounted: int = 0) -> Plan:
    """Account for the slots from `due` on. Those up to `resumed` fell into a pause."""
    if (fresh := unaccounted(schedule, due, accounted)) != due:
        return Plan(None, None, fresh, accounted)
    paused = due <= resumed
    slots, later = [due], schedule.slots(due)
    following = next(later, None)
    until = resumed if paused else now
    while following is not None and following <= until and len(slots) < MOST_SLOTS_AT_ONCE:
        slots.append(following)
        following = next(later, None)
    newest = following is None or following > now
    runs = not paused and newest and now - slots[-1] <= max(catch_up * 1000, ON_TIME)
    accounted = slots[-1] - schedule.offset
    run = slots.pop() if runs else None
    reason = Reason.PAUSED if paused else Reason.SCHEDULER_DOWN
    return Plan(Gap(reason, slots[0], slots[-1], len(slots)) if slots else None, run, following, accounted)


def unaccounted(schedule: Schedule, slot: int, accounted: int) -> int | None:
    """The slot, or the first new one if an edit or a clock step has brought back one that is on record."""
    nominal = slot - schedule.offset
    if nominal == accounted or (nominal < accounted and schedule.at is None):
        return next(schedule.slots(accounted + schedule.offset), None)
    return slot


def reschedule(
    before: Schedule | None, after: Schedule | None, pending: int | None, now: int, *, paused: bool
) -> tuple[Gap | None, int | None]:
    """When a schedule changes: the old one's slots that beat never got to, and the new one's first slot."""
    if before and after and pending and before.model_copy(update={"offset": after.offset}) == after:
        return None, pending - before.offset + after.offset  # only `spread` changed, so the slot just moves
    gap = None
    if before and pending and pending <= now:
        gap = Gap(Reason.PAUSED if paused else Reason.SCHEDULER_DOWN, pending, pending, 1)
        for slot in takewhile(lambda slot: slot <= now, before.slots(pending)):
            gap = gap._replace(last=slot, slots=gap.slots + 1)
    if after and after.at is not None:
        return gap, after.at + after.offset  # even if it has passed, so that it ends on record
    return gap, next(after.slots(now), None) if after else None
