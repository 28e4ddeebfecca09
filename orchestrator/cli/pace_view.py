"""What a job's history says of its backends' pace, its hedges and its limits."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil

from orchestrator.config.backend import HTTP_KINDS, Backend
from orchestrator.config.durations import show_duration
from orchestrator.config.job import Job
from orchestrator.config.limits import resolve
from orchestrator.core.failover import spares
from orchestrator.core.pace import Pace, notes_in
from orchestrator.core.records import Attempt, Run, State
from orchestrator.core.text import counted

ENOUGH_FOR_LIMITS = 20  # calls
ROOM = 3  # times the longest that was healthy
LEAST_IDLE = 30
_BESIDE_HARD = ("idle", "hard", "turns", "repeats")  # any other limit must fit within it


def sentences(job: Job, histories: Mapping[str, str], runs: Sequence[Run]) -> Iterator[str]:
    if job.command:
        return
    paces = {backend.name: Pace(notes_in(histories, backend)) for backend in job.backends}
    for backend in job.backends:
        pace = paces[backend.name]
        yield f"On {backend.name}, {_silences(pace)}.{_hedging(job, backend, pace)}"
    yield _limits(job, paces, runs)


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
        return " Overdue calls are left to run, to learn whether those that hedges outran were only slow."
    delay = pace.overdue if job.hedge is True else job.hedge
    too_late = ", unless a limit has ended it by then" if delay >= resolve(backend.limits).idle else ""
    return f" A call is hedged after {show_duration(delay)}, on {found[0].name}{too_late}."


def _limits(job: Job, paces: Mapping[str, Pace], runs: Sequence[Run]) -> str:
    silences = [silence for pace in paces.values() for silence in pace.silences]
    if len(silences) < ENOUGH_FOR_LIMITS:
        return f"Limits are suggested after {ENOUGH_FOR_LIMITS} healthy calls."
    if job.hedge is True and any(pace.in_doubt for pace in paces.values()):
        return "Limits are suggested once that is known."
    idle = _round_up(max(ROOM * max(silences), LEAST_IDLE))
    limits = f'idle = "{show_duration(idle)}"'
    if lengths := [run.attempts[-1].worked for run in runs if run.state is State.SUCCEEDED]:
        stalls = 2 * idle * (len(paces) + 1)  # each backend, and the last one's retry, may stall until `progress`
        within = [value for backend in job.backends for key, value in backend.limits.items() if key not in _BESIDE_HARD]
        limits += f', hard = "{show_duration(_round_up(max([ROOM * max(lengths), *within]) + stalls))}"'
    unknown = ", ".join(name for name, pace in paces.items() if not pace.silences)
    return f"This history would bear limits = {{ {limits} }}." + (
        f" They would hold for {unknown} too, of which nothing is known." if unknown else ""
    )


def _round_up(seconds: float) -> int:
    step = 10 if seconds < 60 else 60
    return ceil(seconds / step) * step
