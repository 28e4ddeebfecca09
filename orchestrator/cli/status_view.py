"""The fleet at a glance: first what is wrong, then what runs, then the rest."""

from collections.abc import Container, Iterator
from datetime import datetime

from orchestrator.cli.render import COLOURS, Cell, Line, line, table
from orchestrator.cli.run_view import activity
from orchestrator.config.durations import show_duration
from orchestrator.core.text import counted
from orchestrator.runtime.findings import since, unserved
from orchestrator.store.overview import BEAT_SILENCE, JobStatus, Last, Overview

QUIET_AFTER = 10.0
SHORT_ID, MOST_WAITERS = 8, 10


def troubles(fleet: Overview, queue: str | None = None) -> Iterator[str]:
    """What keeps jobs from running: those of one queue, or any."""
    if fleet.age(fleet.beat_at) > BEAT_SILENCE:
        yield f"Beat has not ticked {since(fleet.age(fleet.beat_at))}, so no slot fires; start `headway beat`."
    elif fleet.age(fleet.sweep_at) > fleet.monitor_interval + BEAT_SILENCE:
        silence = since(fleet.age(fleet.sweep_at))
        yield f"The monitor has not swept {silence}, so no lost run is recovered; start `headway monitor`."
    for found in fleet.queues:
        if not found.workers and queue in (None, found.name):
            yield f"Queue {found.name}: {unserved(found.name)}."


def cool_downs(fleet: Overview, of: Container[str] | None = None) -> Iterator[Line]:
    for backend in fleet.backends:
        if (rest := backend.cool_down) and (of is None or backend.name in of):
            when = relative(fleet, rest.trial_at) if rest.trial_at > fleet.now else "now"
            said = f"Backend {backend.name} is cooling down after {rest.reason}; one run may try it {when}."
            yield line((said, "yellow"))


def relative(fleet: Overview, moment: datetime | None) -> str:
    if moment is None:
        return "-"
    age = fleet.age(moment)
    size = abs(age)
    rounded = size if size < 1 else round(size) if size < 600 else round(size / 60) * 60
    return f"{show_duration(rounded)} ago" if age >= 0 else f"in {show_duration(rounded)}"


def _last(fleet: Overview, last: Last | None) -> Cell:
    if last is None:
        return "-"
    cause = f": {last.reason}" if last.reason else ""
    return f"{last.state} {relative(fleet, last.at)}{cause}", COLOURS[last.state]


def _standing(job: JobStatus, waits: dict[str, str]) -> Cell:
    if job.running:
        return ("running" if job.running == 1 else f"running {job.running}", "blue")
    if job.name in waits:
        return (f"waiting: {waits[job.name]}", "cyan")
    if job.paused or not job.enabled:
        return ("paused" if job.paused else "disabled", "yellow")
    return (f"failing ({job.consecutive_failures})", "red") if job.consecutive_failures else "idle"


def status(fleet: Overview) -> list[Line]:
    quietest = sorted(fleet.sessions, key=lambda session: -session.attempt.pulse.last_progress_age)
    sessions = [
        (
            session.run[:SHORT_ID],
            session.job,
            (activity(session.attempt), "yellow" if session.attempt.pulse.last_progress_age > QUIET_AFTER else ""),
            relative(fleet, session.deadline_at),
            show_duration(session.attempt.worked),
            f"{session.attempt.number} on {session.attempt.backend}",
            session.deadline_reason or "-",
        )
        for session in quietest
    ]
    longest = sorted(fleet.waiting, key=lambda waiter: waiter.due_at)
    waits = {waiter.job: waiter.waiting_for for waiter in reversed(longest)}
    waiters = [
        (w.run[:SHORT_ID], w.job, w.waiting_for, relative(fleet, w.due_at), w.lane) for w in longest[:MOST_WAITERS]
    ]
    lanes = [(lane.name, f"{lane.used}/{lane.slots or 'any'}", str(lane.waiting)) for lane in fleet.lanes]
    workers = [
        (w.node, ",".join(w.queues) or "(stopping)", f"{w.busy}/{w.concurrency}", relative(fleet, w.seen_at))
        for w in fleet.workers
    ]
    backends = [(b.name, b.kind, str(b.running), str(b.hedged), _last(fleet, b.last)) for b in fleet.backends]
    jobs = [
        (
            job.name,
            _standing(job, waits),
            job.schedule or "manual",
            relative(fleet, job.next_due_at),
            _last(fleet, job.last),
        )
        for job in sorted(fleet.jobs, key=lambda job: not job.consecutive_failures)
    ]
    waiting = sum(lane.waiting for lane in fleet.lanes if "/" not in lane.name) + sum(q.waiting for q in fleet.queues)
    waiting += sum(waiter.waiting_for == "retry" for waiter in fleet.waiting)
    failing = sum(job.consecutive_failures > 0 for job in fleet.jobs)
    counts = f"{len(sessions)} running, {waiting} waiting, {failing} failing"
    parts = [
        line((f"{counted(len(jobs), 'job')} on {counted(len(workers), 'worker')}: {counts}", "bold")),
        *(line((trouble, "red")) for trouble in troubles(fleet)),
        *cool_downs(fleet),
    ]
    for headings, rows in (
        (("RUNNING", "JOB", "DOING", "ENDS", "AGE", "ATTEMPT", "BY"), sessions),
        (("WAITING", "JOB", "FOR", "DUE", "LANE"), waiters),
        (("LANE", "USED", "WAITING"), lanes),
        (("WORKER", "QUEUES", "BUSY", "SEEN"), workers),
        (("BACKEND", "KIND", "RUNNING", "HEDGED", "LAST ATTEMPT"), backends),
        (("JOB", "STATE", "SCHEDULE", "NEXT", "LAST RUN"), jobs),
    ):
        if rows:
            parts += [line(), *table(headings, rows)]
    return parts
