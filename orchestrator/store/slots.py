"""Due slots, as beat reads and fires them."""

from collections.abc import Mapping
from typing import NamedTuple

from orchestrator.config.queues import MONITOR_QUEUE
from orchestrator.core.records import new_id
from orchestrator.core.slots import Plan
from orchestrator.store.client import WAKE_CHANNEL, Store, millis


class Due(NamedTuple):
    job: str
    slot: int
    spec: str
    resumed: int
    accounted: int


class Tick(NamedTuple):
    now: int
    revision: int
    due: list[Due]
    send_monitor: bool
    wake_at: int
    notices: list[tuple[str, str]]  # each to be sent to a queue


def tick(store: Store, monitor_interval: float) -> Tick:
    now, revision, due, monitor, wake_at, notices = store.call(
        "tick", monitor_interval=millis(monitor_interval), monitor_queue=MONITOR_QUEUE
    )
    return Tick(now, revision, [Due(*found) for found in due], bool(monitor), wake_at, notices)


def fire(store: Store, seen: Tick, plans: Mapping[Due, Plan]) -> list[str]:
    """Returns the jobs that this call fired: another beat, or an apply, may have come first."""
    slots = []
    for due, plan in plans.items():
        slot = {"job": due.job, "due": due.slot, "id": new_id(), "accounted": plan.accounted}
        slot |= {"run": plan.run, "following": plan.following}
        gap = {"gap": plan.gap._asdict(), "gap_id": new_id()} if plan.gap else {}
        slots.append({key: value for key, value in slot.items() if value is not None} | gap)
    fired: list[str] = store.call("fire", revision=seen.revision, slots=slots)
    return fired


class Alarm:
    """Lets beat sleep until a time, or until the store has something earlier for it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._channel = store.client.pubsub()

    def wait(self, seconds: float) -> None:
        with self._store.reaching():
            if not self._channel.subscribed:
                self._channel.subscribe(WAKE_CHANNEL)
            while self._channel.get_message(timeout=seconds):
                seconds = 0
