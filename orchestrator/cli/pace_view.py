"""What a job's history says of its backends' pace, its hedges and its limits."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil

from orchestrator.config.backend import HTTP_KINDS, Backend
from orchestrator.config.durations import show_duration
from orchestrator.config.job import Job
from orchestrator.core.failover import spares
from orchestrator.core.pace import Pace, notes_in
from orchestrator.core.records import Attempt, Run, State
from orchestrator.core.text import counted

ENOUGH_FOR_LIMITS = 20  # calls
ROOM = 3  # times the longest that was healthy
LEAST_IDLE = 30


def sentences(job: Job, histories: Mapping[str, str], runs: Sequence[Run]) -> Iterator[str]:
    if job.command:
        return
    paces = {backend.name: Pace(notes_in(histories, backend)) for backend in job.backends}
    for backend in job.backends:
        pace = paces[backend.name]
        yield f"On {backend.name}, {_silences(pace)}.{_hedging(job, backend, pace)}"
    yield _limits(paces, runs)


def _silences(pace: Pace) -> str:
    if not pace.silences:
        return "no healthy call is on record"
    longest = show_duration(max(pace.silences[-1], 0.1))
    return f"{counted(len(pace.silences), 'healthy call')} went up to {longest} without progress"


def _hedging(job: Job, backend: Backend, pace: Pace) -> str:
    found = spares(job, [Attempt(number=1, backend=backend.name)]) if backend.kind in HTTP_KINDS else []
    if not found:
        return ""
    if job.hedge is True and pace.in_doubt:
        return " The next overdue call is left to run, to learn whether those that hedges outran were only slow."
    delay = pace.delay if job.hedge is True else job.hedge
    return f" A call is hedged after {show_duration(delay)}, on {found[0].name}."


def _limits(paces: Mapping[str, Pace], runs: Sequence[Run]) -> str:
    silences = [silence for pace in paces.values() for silence in pace.silences]
    if len(silences) < ENOUGH_FOR_LIMITS:
        return f"Limits are suggested after {ENOUGH_FOR_LIMITS} healthy calls."
    idle = _round_up(max(ROOM * max(silences), LEAST_IDLE))
    limits = f'idle = "{show_duration(idle)}"'
    if lengths := [run.attempts[-1].worked for run in runs if run.state is State.SUCCEEDED]:
        stalls = 2 * idle * (len(paces) + 1)  # each backend, and the last one's retry, may stall until `progress`
        limits += f', hard = "{show_duration(_round_up(ROOM * max(lengths) + stalls))}"'
    unknown = ", ".join(name for name, pace in paces.items() if not pace.silences)
    return f"This history would bear limits = {{ {limits} }}." + (
        f" They would hold for {unknown} too, of which nothing is known." if unknown else ""
    )


def _round_up(seconds: float) -> int:
    step = 10 if seconds < 60 else 60
    return ceil(seconds / step) * step
