"""What `health` and `doctor` find, and the words that they share with `status`."""

from msgspec import Struct

from orchestrator.config.durations import show_duration


class Finding(Struct):
    name: str
    ok: bool
    detail: str


def some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def since(age: float) -> str:
    return "yet" if age == float("inf") else f"for {show_duration(age)}"


def unserved(queue: str) -> str:
    return f"no worker serves it; start `headway worker --queues {queue}`"
