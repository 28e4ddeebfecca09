"""The whole fleet at one moment, for `status`, `why`, `health` and the metrics."""

from collections import Counter
from datetime import datetime
from itertools import accumulate
from typing import Any

import msgspec
from msgspec import Struct

from orchestrator.config.schedule import from_millis
from orchestrator.core.reasons import Reason
from orchestrator.core.records import Attempt, State
from orchestrator.store.client import Store, millis, pairs
from orchestrator.store.runs import WAITING_FOR, last_report, to_run

BEAT_SILENCE = 3.0  # it ticks twice a second


class Brief(Struct):
    """The little that this module needs of a job. It is stored apart, as jobs with their prompts can be large."""

    name: str
    enabled: bool
    schedule: str | None
    lanes: str
    queue: str
    backends: dict[str, str]


class Last(Struct):
    run: str
    state: State
    at: datetime
    reason: Reason | None = None


class JobStatus(Struct):
    name: str
    enabled: bool
    paused: bool
    schedule: str | None
    lane: str
    queue: str
    running: int
    next_due_at: datetime | None
    last: Last | None
    last_success_at: datetime | None
    consecutive_failures: int


class LaneStatus(Struct):
    name: str
    slots: int | None
    used: int
    waiting: int  # in this lane and below it


class SessionStatus(Struct):
    job: str
    run: str
    attempt: Attempt
    deadline_at: datetime
    deadline_reason: Reason | None


class Waiter(Struct):
    job: str
    run: str
    waiting_for: str
    lane: str
    due_at: datetime


class WorkerStatus(Struct):
    name: str
    node: str
    queues: list[str]  # none while it is stopping
    concurrency: int
    busy: int
    seen_at: datetime


class QueueStatus(Struct):
    name: str
    workers: int
    waiting: int


class CoolDown(Struct):
    reason: Reason
    trial_at: datetime  # from then on, one run at a time may try the backend


class BackendStatus(Struct):
    name: str
    kind: str
    running: int
    last: Last | None
    hedged: int  # how many of its calls have been
    cool_down: CoolDown | None


class Overview(Struct):
    now: datetime
    beat_at: datetime | None
    sweep_at: datetime | None
    monitor_interval: float
    jobs: list[JobStatus]
    lanes: list[LaneStatus]
    sessions: list[SessionStatus]
    waiting: list[Waiter]  # the first 200 of each lane and queue
    workers: list[WorkerStatus]
    queues: list[QueueStatus]
    backends: list[BackendStatus]

    def age(self, moment: datetime | None) -> float:
        return (self.now - moment).total_seconds() if moment else float("inf")

    def serving(self, queue: str) -> list[WorkerStatus]:
        return [worker for worker in self.workers if queue in worker.queues]


class _StoredLast(Struct):
    run: str
    state: State
    at: int
    reason: Reason | None = None


_decode_brief = msgspec.json.Decoder(Brief).decode
_decode_last = msgspec.json.Decoder(_StoredLast).decode


def lane_and_ancestors(lane: str) -> list[str]:
    """Of one lane, or of several joined by commas."""
    chains = (accumulate(one.split("/"), lambda parent, child: f"{parent}/{child}") for one in lane.split(","))
    return list(dict.fromkeys(name for chain in chains for name in chain))


def read(store: Store) -> Overview:
    now, flat_tables, flat_sessions, waiters = store.call("overview")
    named: dict[str, Any] = pairs(flat_tables)
    tables = {name: pairs(flat) for name, flat in named.items()}
    jobs = [_decode_brief(tables["briefs"][name]) for name in sorted(tables["briefs"])]
    sessions = [_session(pairs(fields), deadline, now) for deadline, fields in flat_sessions]
    workers = _workers(tables, sessions, now)
    by_job, by_backend = Counter(s.job for s in sessions), Counter(s.attempt.backend for s in sessions)
    kinds = {name: kind for job in jobs for name, kind in job.backends.items()}
    queues = {job.queue for job in jobs if job.enabled} | {queue for worker in workers for queue in worker.queues}
    queues |= {queue for queue, waiting in tables["ready"].items() if waiting}
    return Overview(
        now=from_millis(now),
        beat_at=_time(tables["heard"].get("beat")),
        sweep_at=_time(tables["heard"].get("sweep")),
        monitor_interval=int(tables["heard"].get("interval", 0)) / 1000,
        jobs=[_job(job, by_job.get(job.name, 0), tables) for job in jobs],
        lanes=_lanes(tables),
        sessions=sessions,
        waiting=[
            Waiter(job, run, WAITING_FOR[phase], lane, from_millis(int(due))) for job, run, phase, lane, due in waiters
        ],
        workers=workers,
        queues=[
            QueueStatus(queue, sum(queue in w.queues for w in workers), int(tables["ready"].get(queue, 0)))
            for queue in sorted(queues)
        ],
        backends=[_backend(name, kind, by_backend[name], tables) for name, kind in sorted(kinds.items())],
    )


def _time(stored: str | None) -> datetime | None:
    return from_millis(int(stored)) if stored else None


def _last(stored: str | None) -> Last | None:
    if stored is None:
        return None
    last = _decode_last(stored)
    return Last(last.run, last.state, from_millis(last.at), last.reason)


def _job(job: Brief, running: int, tables: dict[str, dict[str, str]]) -> JobStatus:
    return JobStatus(
        name=job.name,
        enabled=job.enabled,
        paused=job.name in tables["paused"],
        schedule=job.schedule,
        lane=job.lanes,
        queue=job.queue,
        running=running,
        next_due_at=_time(tables["due"].get(job.name)),
        last=_last(tables["last"].get(job.name)),
        last_success_at=_time(tables["succeeded"].get(job.name)),
        consecutive_failures=int(tables["failures"].get(job.name, 0)),
    )


def _backend(name: str, kind: str, running: int, tables: dict[str, dict[str, str]]) -> BackendStatus:
    health = msgspec.json.decode(tables["health"].get(name, "{}"))
    cool_down = CoolDown(Reason(health["reason"]), from_millis(health["ends"])) if "ends" in health else None
    hedged = int(tables["hedged"].get(name, 0))
    return BackendStatus(name, kind, running, _last(tables["backends"].get(name)), hedged, cool_down)


def _lanes(tables: dict[str, dict[str, str]]) -> list[LaneStatus]:
    waiting: Counter[str] = Counter()
    for lane, count in tables["waiting"].items():
        waiting.update(dict.fromkeys(lane_and_ancestors(lane), int(count)))
    slots = {lane: int(count) for lane, count in tables["lanes"].items()}
    names = sorted({*slots, *tables["used"], *+waiting}, key=lambda lane: lane.split("/"))
    return [LaneStatus(lane, slots.get(lane), int(tables["used"].get(lane, 0)), waiting[lane]) for lane in names]


def _session(fields: dict[str, str], deadline: int, now: int) -> SessionStatus:
    run, report = to_run(fields, now), last_report(fields)
    return SessionStatus(run.job, run.id, run.attempts[-1], from_millis(deadline), report.reason if report else None)


def _workers(tables: dict[str, dict[str, str]], sessions: list[SessionStatus], now: int) -> list[WorkerStatus]:
    busy = Counter(session.attempt.worker for session in sessions)
    workers = []
    for name, stored in sorted(tables["workers"].items()):
        if (lease_end := int(tables["leases"].get(name, 0))) > now:
            about = msgspec.json.decode(stored)
            seen = from_millis(lease_end - millis(about["lease"]))
            workers.append(WorkerStatus(name, about["node"], about["queues"], about["concurrency"], busy[name], seen))
    return workers
