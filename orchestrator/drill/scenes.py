"""The faults that the drill stages, and what must be true after each."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from orchestrator.core.reasons import Reason
from orchestrator.core.records import Run, State


def _no_survivor(folder: Path) -> str | None:
    noted = folder / "hung.pid"
    if not noted.exists():
        return "the tool never started"
    return "the hung process survived" if psutil.pid_exists(int(noted.read_text())) else None


def _tool_ran_once(folder: Path) -> str | None:
    noted = folder / "checks.txt"
    times = len(noted.read_text().splitlines()) if noted.exists() else 0
    return None if times == 1 else f"the tool ran {times} times"


@dataclass(frozen=True)
class Scene:
    job: str
    title: str
    story: str
    reason: Reason
    moral: str
    aftermath: Callable[[Path], str | None] = lambda folder: None

    def faults(self, run: Run, folder: Path) -> list[str]:
        reasons = [str(attempt.reason) for attempt in run.attempts if attempt.reason]
        found = [
            None if run.state is State.SUCCEEDED else f"the run is {run.state}",
            None if reasons == [self.reason] else f"expected {self.reason}, saw {', '.join(reasons) or 'no fault'}",
            self.aftermath(folder),
        ]
        return [fault for fault in found if fault]


SCENES = (
    Scene(
        "keepalive-stall",
        "A stream that only keeps alive",
        "The model sends an empty chunk five times a second, so no read timeout would ever fire.",
        Reason.ACTIVE_WORK_WITHOUT_PROGRESS,
        "Recovered: the stream was ended at twice `idle`, and the fallback answered.",
    ),
    Scene(
        "wedged-tool",
        "A wedged tool behind a heartbeat",
        "An agent CLI starts a command that hangs, and reports on a timer that it is still running.",
        Reason.BLOCKED_TOOL_CALL,
        "Recovered: the tool was ended at its bound, no process survived, and the fallback had fresh clocks.",
        _no_survivor,
    ),
    Scene(
        "killed-worker",
        "A killed worker",
        "The agent finishes a tool call, and then its worker gets kill -9. The lease is 3s here, and 10s by default.",
        Reason.WORKER_LOST,
        "Recovered: the monitor found the session, and another worker finished it without running the tool again.",
        _tool_ran_once,
    ),
)
