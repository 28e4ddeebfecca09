"""When each part of Headway last proved itself, and the facts about Redis that `doctor` asks for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from orchestrator.store.client import Store, millis, pairs


class Heard(NamedTuple):
    now: int
    beat: int
    sweep: int
    monitor_interval: int
    queues: dict[str, int]
    to_ping: list[str]


def heard(store: Store, ping: Sequence[str] = ()) -> Heard:
    """The caller is to send a ping task to each queue in `to_ping`."""
    now, flat, to_ping = store.call("pings", queues=ping)
    times = {name: int(time) for name, time in pairs(flat).items()}
    queues = {name.removeprefix("queue:"): time for name, time in times.items() if name.startswith("queue:")}
    return Heard(now, times.get("beat", 0), times.get("sweep", 0), times.get("interval", 0), queues, to_ping)


def answer(store: Store, queue: str) -> None:
    store.call("pings", answered=queue)


def take_deadman_turn(store: Store, interval: float) -> bool:
    """True for one caller an interval."""
    with store.reaching():
        return bool(store.client.set("headway:deadman", "", nx=True, px=millis(interval)))


def server_info(store: Store) -> dict[str, Any]:
    with store.reaching():
        info: Any = store.client.info()
    return dict(info)
