"""Runs as users start, cancel and read them."""

from heapq import nlargest
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple, cast

import msgspec
from msgspec.structs import replace

from orchestrator.config.schedule import from_millis
from orchestrator.core.journal import AnyEntry
from orchestrator.core.records import Attempt, Delivery, Pulse, Report, Run, new_id, session_id
from orchestrator.errors import BadInput
from orchestrator.store.client import Store, millis, pairs

WAITING_FOR = {"behind": "previous run", "waiting": "lane", "ready": "worker", "delayed": "retry"}
_BATCH = 200
_TIMES = ("due_at", "started_at", "ended_at", "last_due_at")

decode_entry = msgspec.json.Decoder(AnyEntry).decode
_decode_attempts = msgspec.json.Decoder(list[Attempt]).decode


def start(store: Store, job: str) -> Run | None:
    """None if there is no such job."""
    run = new_id()
    return get(store, run) if store.call("start", job=job, id=run) else None


def expire(store: Store, keep_runs: int, keep_for: float) -> None:
    store.call("expire", keep_runs=keep_runs, keep_for=millis(keep_for))


def cancel(store: Store, run: str) -> None:
    store.call("cancel", id=run)


def get(store: Store, run: str) -> Run:
    """`run` is a run's id, the start of one, or a session's name."""
    found = starting_with(store, run.strip().lower().partition(".")[0] or "?", 6)
    if not found:
        raise BadInput(f'there is no run "{run}"; `headway runs` lists them')
    if len(found) > 1:
        choices = ", ".join(f"{match.id} ({match.job})" for match in found)
        raise BadInput(f'"{run}" is the start of several runs, among them {choices}')
    return found[0]


def starting_with(store: Store, prefix: str, limit: int) -> list[Run]:
    return _read(store, prefix=prefix, limit=limit)


def active(store: Store, job: str, limit: int) -> list[Run]:
    """The job's runs that have not ended, oldest first."""
    return _read(store, active=job, limit=limit)


def _read(store: Store, **which: object) -> list[Run]:
    now, found = store.call("read", **which)
    return [to_run(pairs(run), now) for run in found]


class Piece(NamedTuple):
    position: tuple[int, int]  # the attempt's number, and the piece's
    text: str


def printed(store: Store, run: str, after: tuple[int, int] = (0, 0)) -> list[Piece]:
    """The recent output of a run that is under way or has just ended. Where older pieces are gone, a mark says so."""
    with store.reaching():
        stored: Any = store.client.xrange(f"headway:printed:{run}", f"({after[0]}-{after[1]}")
    pieces = []
    for name, fields in stored:
        attempt, number = map(int, name.split("-"))
        whole = number == 1 or after == (attempt, number - 1)
        pieces.append(
            Piece(after := (attempt, number), ("" if whole else "[… earlier output cut …]\n") + fields["text"])
        )
    return pieces


def newest(store: Store, limit: int, of_jobs: list[str] | None = None) -> list[Run]:
    """Newest first. The runs are read in batches, as Redis serves nobody else while a script runs."""
    histories = ["headway:runs"] if of_jobs is None else [f"headway:runs:{job}" for job in of_jobs]
    with store.reaching(), store.client.pipeline(transaction=False) as pipeline:
        for history in histories:
            pipeline.zrevrange(history, 0, limit - 1, withscores=True)
        due_times = pipeline.execute()
    ids = [run for run, _ in nlargest(limit, chain.from_iterable(due_times), key=itemgetter(1))]
    batches = [ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH)]
    return [run for batch in batches or [[]] for run in _read(store, ids=batch)]  # a script checks the store's format


def journal(store: Store, run: str, start: int = 0) -> list[AnyEntry]:
    with store.reaching():
        lines = cast("list[str]", store.client.lrange(f"headway:journal:{run}", start, -1))
    return [decode_entry(line) for line in lines]


def to_run(fields: dict[str, str], now: int) -> Run:
    """A run from its hash. An attempt that is under way comes last, with its ages as of `now`."""
    times: dict[str, Any] = {name: from_millis(int(fields[name])) for name in _TIMES if name in fields}
    waiting: dict[str, Any] = {"waiting_for": WAITING_FOR.get(fields["phase"]), "attempts": []}
    run = msgspec.convert(fields | times | waiting, Run, strict=False)
    run.attempts = _decode_attempts(fields.get("attempts", "[]"))
    if fields["phase"] == "claimed":
        run.attempts.append(_current_attempt(fields, now))
    notices = sorted(
        (int(name.partition(":")[2]), value) for name, value in fields.items() if name.startswith("notice:")
    )
    run.deliveries = [msgspec.json.decode(value, type=Delivery) for _, value in notices]
    run.add_up()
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
        passed_over=fields.get("passed_over", "").split(),
        started_at=from_millis(int(fields["claimed_at"])),
        worked=(now - int(fields["claimed_at"])) / 1000,
        pulse=replace(
            pulse,
            last_progress_age=round(pulse.last_progress_age + since, 3),
            tool_age=None if pulse.tool_age is None else round(pulse.tool_age + since, 3),
        ),
    )
