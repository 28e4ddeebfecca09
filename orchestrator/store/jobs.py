"""The jobs and lanes that are live."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import msgspec

from orchestrator.config.backend import COMMAND
from orchestrator.config.job import Job
from orchestrator.config.loader import Fleet
from orchestrator.config.schedule import Schedule
from orchestrator.core.records import new_id
from orchestrator.core.slots import reschedule, unaccounted
from orchestrator.errors import BadInput
from orchestrator.store.client import Store, pairs
from orchestrator.store.overview import Brief


@dataclass(frozen=True)
class Changes:
    added: list[str]
    changed: list[str]
    removed: list[str]
    lanes: dict[str, int | None]  # the new slots of each lane that changed


def apply(store: Store, fleet: Fleet) -> Changes:
    """Make the fleet live, all or nothing. A job whose schedule is unchanged keeps its next slot."""
    specs = {name: job.model_dump_json() for name, job in fleet.jobs.items()}
    while True:
        now, revision, *tables = store.call("catalog")
        stored, lanes, due, paused, accounted = map(pairs, tables)
        if fleet.blank and stored:
            raise BadInput("the jobs file is empty, and was not applied; to remove every job, write [jobs] in it")
        differing = [name for name in stored | specs if stored.get(name) != specs.get(name)]
        edits = []
        for name in differing:
            old, new = _readable(stored.get(name)), fleet.jobs.get(name)
            before, after = _live_schedule(old), _live_schedule(new)
            edit: dict[str, object] = {"name": name, "spec": specs.get(name), "brief": _brief(new) if new else None}
            if before != after or (name in stored and not old):
                pending = int(due.get(name) or paused.get(name) or 0) or None
                gap, first = reschedule(before, after, pending, now, paused=name in paused)
                if after and first:
                    first = unaccounted(after, first, int(accounted.get(name, 0)))
                edit |= {"rescheduled": True, "withdrawn": after is None, "due": first}
                if gap:
                    edit |= {"gap": gap._asdict(), "gap_id": new_id()}
            if new and new.notify:
                edit["notices"] = new.model_dump_json(
                    include={"deliver", "alert", "notify", "queue", "folder"}, exclude_none=True
                )
            if new and (old is None or old.queue != new.queue):
                edit["queue"] = new.queue
            if old and new and old.backends != new.backends:
                edit["edited_backends"] = _edited_backends(old, new)
            edits.append({key: value for key, value in edit.items() if value is not None})
        if store.call("apply", revision=revision, jobs=edits, lanes=fleet.lanes):
            return Changes(
                added=[name for name in differing if name not in stored],
                changed=[name for name in differing if name in stored and name in specs],
                removed=[name for name in differing if name not in specs],
                lanes={
                    lane: fleet.lanes.get(lane)
                    for lane in lanes | fleet.lanes
                    if lanes.get(lane) != str(fleet.lanes.get(lane))
                },
            )


def _edited_backends(old: Job, new: Job) -> list[str]:
    before = {backend.name: backend for backend in old.backends}
    return [backend.name for backend in new.backends if before.get(backend.name, backend) != backend]


def _brief(job: Job) -> str:
    kinds = {backend.name: backend.kind for backend in job.backends if backend.kind != COMMAND}
    schedule = str(job.schedule) if job.schedule else None
    return msgspec.json.encode(Brief(job.name, job.enabled, schedule, job.lanes, job.queue, kinds)).decode()


def _readable(spec: str | None) -> Job | None:
    """A stored job that cannot be read must not stand in the way of its replacement."""
    try:
        return Job.model_validate_json(spec) if spec else None
    except ValueError:
        return None


def _live_schedule(job: Job | None) -> Schedule | None:
    return job.schedule if job and job.enabled else None


def applied(store: Store) -> bool:
    """False for a Redis that is new, or has lost its data."""
    with store.reaching():
        return bool(store.client.exists("headway:revision"))


def names(store: Store) -> list[str]:
    with store.reaching():
        return sorted(cast("list[str]", store.client.hkeys("headway:jobs")))


def live(store: Store, only: Sequence[str] | None = None) -> dict[str, Job]:
    wanted = names(store) if only is None else only
    with store.reaching():
        specs = cast("list[str | None]", store.client.hmget("headway:jobs", wanted)) if wanted else []
    return {name: Job.model_validate_json(spec) for name, spec in zip(wanted, specs, strict=True) if spec}


def histories(store: Store, job: str) -> dict[str, str]:
    """Of the job's model calls, by backend."""
    with store.reaching():
        return cast("dict[str, str]", store.client.hgetall(f"headway:pace:{job}"))


def set_paused(store: Store, jobs: list[str], paused: bool) -> None:
    store.call("pause", jobs=jobs, paused=paused)
