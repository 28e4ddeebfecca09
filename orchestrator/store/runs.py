"""Runs as users start, cancel and read them."""

from typing import Any, cast

import msgspec
from msgspec.structs import replace

from orchestrator.config.loader import no_such_job
from orchestrator.config.schedule import from_millis
from orchestrator.core.journal import AnyEntry
from orchestrator.core.records import Attempt, Pulse, Report, Run, new_id, session_id
from orchestrator.errors import BadInput
from orchestrator.store import jobs
from orchestrator.store.client import Store, pairs

_WAITING_FOR = {"behind": "previous run", "waiting": "lane", "ready": "worker", "delayed": "retry"}
_TIMES = ("due_at", "started_at", "ended_at", "last_due_at")

decode_entry = msgspec.json.Decoder(AnyEntry).decode
_decode_attempts = msgspec.json.Decoder(list[Attempt]).decode


def start(store: Store, job: str) -> Run:
    run = new_id()
    if not store.call("start", job=job, id=run):
        raise no_such_job(job, jobs.names(store))
    return get(store, run)


def cancel(store: Store, run: str) -> None:
    store.call("cancel", id=run)


def get(store: Store, run: str) -> Run:
    now, (found,) = store.call("read", ids=[run])
    if not found:
        raise BadInput(f'there is no run "{run}"; `headway runs` lists them')
    return to_run(pairs(found), now)


def newest(store: Store, limit: int, of_jobs: list[str] | None = None) -> list[Run]:
    now, found = store.call("read", jobs=of_jobs, limit=limit)
    return sorted((to_run(pairs(run), now) for run in found), key=lambda run: run.due_at, reverse=True)[:limit]


def journal(store: Store, run: str, start: int = 0) -> list[AnyEntry]:
    with store.reaching():
        lines = cast("list[str]", store.client.lrange(f"headway:journal:{run}", start, -1))
    return [decode_entry(line) for line in lines]


def to_run(fields: dict[str, str], now: int) -> Run:
    """A run from its hash. An attempt that is under way comes last, with its ages as of `now`."""
    times: dict[str, Any] = {name: from_millis(int(fields[name])) for name in _TIMES if name in fields}
    waiting: dict[str, Any] = {"waiting_for": _WAITING_FOR.get(fields["phase"]), "attempts": []}
    run = msgspec.convert(fields | times | waiting, Run, strict=False)
    run.attempts = _decode_attempts(fields.get("attempts", "[]"))
    if fields["phase"] == "claimed":
        run.attempts.append(_current_attempt(fields, now))
    return run


def last_report(fields: dict[str, str]) -> Report | None:
    return msgspec.json.decode(fields["report"], type=Report) if "report" in fields else None


def _current_attempt(fields: dict[str, str], now: int) -> Attempt:
    report = last_report(fields)
    pulse = report.pulse if report else Pulse()
    since = (now - int(fields.get("reported_at", fields["claimed_at"]))) / 1000
    return Attempt(
        number=int(fields["attempt"]),
        backend=fields["backend"],
        task_id=session_id(fields["id"], int(fields["attempt"])),
        worker=fields["worker"],
        started_at=from_millis(int(fields["claimed_at"])),
        worked=(now - int(fields["claimed_at"])) / 1000,
        pulse=replace(
            pulse,
            last_progress_age=round(pulse.last_progress_age + since, 3),
            tool_age=None if pulse.tool_age is None else round(pulse.tool_age + since, 3),
        ),
    )
