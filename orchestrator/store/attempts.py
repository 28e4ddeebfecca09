"""Attempts as workers claim, report and finish them, and as the monitor finds them overdue."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from orchestrator.config.backend import COMMAND
from orchestrator.config.job import Job
from orchestrator.config.queues import DEFAULT_QUEUE
from orchestrator.config.settings import COOL_DOWN
from orchestrator.core.budget import Today
from orchestrator.core.failover import Decision
from orchestrator.core.journal import AnyEntry
from orchestrator.core.notices import nothing_to_report
from orchestrator.core.reasons import NOT_THE_BACKEND
from orchestrator.core.records import Attempt, CallNote, Pulse, Report, Run, Spend, new_id, session_id
from orchestrator.store.client import Store, millis, pairs
from orchestrator.store.counters import WAIT_BUCKETS, of_attempt
from orchestrator.store.runs import decode_entry, last_report, to_run


@dataclass
class Claim:
    """The right to work on the last of a run's attempts. Whoever lacks the token is fenced out."""

    run: Run
    job: Job
    token: str
    journal: list[AnyEntry]
    stored: int  # how much of the journal the store is known to have
    vouched: float = 0.0  # the monotonic time of the last question to which the store said that the claim holds
    input: str = ""  # what a parent has added to the prompt
    previous_output: str = ""
    today: tuple[Today, Pulse] = (Today(), Pulse())  # as the store last told it, and the report that it includes
    printed: deque[tuple[int, str]] = field(default_factory=lambda: deque(maxlen=100))  # numbered, not yet stored
    histories: dict[str, str] = field(default_factory=dict)  # the job's, by backend
    notes: list[CallNote] = field(default_factory=list)
    notes_stored: int = 0
    notes_in_histories: int = 0
    cool_down: float = 0.0  # how long a backend first rests, if these notes show it to be failing
    reported: tuple[float, Report] | None = None  # the latest report, and its time on this host's clock

    @property
    def attempt(self) -> Attempt:
        return self.run.attempts[-1]

    @property
    def session(self) -> str:
        return session_id(self.run.id, self.attempt.number)


@dataclass(frozen=True)
class Overdue:
    claim: Claim
    lost: bool  # the worker's lease has lapsed; otherwise the worker lives, but has missed the deadline
    report: Report | None
    lease_lapsed_for: float


class Worker:
    """One worker process's dealings with the store."""

    def __init__(
        self, store: Store, node: str, lease: float, concurrency: int = 1, cool_down: float = COOL_DOWN
    ) -> None:
        self.store = store
        self.name = f"{node}#{new_id()[:6]}"  # a restarted worker must not inherit its predecessor's lease
        self.lease = lease
        self.cool_down = cool_down
        self.epoch = ""  # changes when stored deadlines can no longer be trusted
        self._about = {"node": node, "lease": lease, "concurrency": concurrency}

    def renew(self, queues: Sequence[str]) -> None:
        """A worker that is stopping serves no queue."""
        about = _json(self._about | {"queues": queues})
        self.store.call("renew", worker=self.name, lease=millis(self.lease), queues=queues, about=about)

    def leave(self) -> None:
        self.store.call("leave", worker=self.name)

    def claim(self, run: str, attempt: int, token: str, queues: Sequence[str] = (DEFAULT_QUEUE,)) -> Claim | None:
        asked = time.monotonic()
        found = self.store.call(
            "claim",
            run=run,
            attempt=attempt,
            token=token,
            worker=self.name,
            lease=millis(self.lease),
            queues=dict.fromkeys(queues, True),
            wait_buckets=WAIT_BUCKETS,
        )
        if not found:
            return None
        now, fields, journal, previous, today, histories = found
        claim = _claim(pairs(fields), now, [decode_entry(line) for line in journal])
        claim.previous_output, claim.today = previous, (_today(today), Pulse())
        claim.vouched, claim.histories, claim.cool_down = asked, pairs(histories), self.cool_down
        return claim

    def open_child(self, parent: Claim, run: str, job: Job, input: str) -> None:
        self.store.call(
            "child", parent=parent.run.id, token=parent.token, id=run, spec=job.model_dump_json(), input=input
        )

    def look_again(self, claim: Claim) -> bool:
        """Bring the claim's histories up to date. Returns whether its backend has since been found to be down."""
        stored = claim.notes_stored
        histories, down = self.store.call("look", job=claim.job.name, run=claim.run.id, backend=claim.attempt.backend)
        claim.histories, claim.notes_in_histories = pairs(histories), stored
        return bool(down)

    def permit_hedge(self, slow: str, spares: Sequence[str]) -> str | None:
        """The first of these backends that is not cooling down, unless the fleet has hedged its share of calls."""
        permitted: str | None = self.store.call("hedge", slow=slow, spares=spares)
        return permitted

    def report(self, reports: Sequence[tuple[Claim, Report]]) -> dict[str, str]:
        """Returns, by session, this worker's attempts that are `cancelled` or `fenced`."""
        news = [_unstored(claim) for claim, _ in reports]
        written = [
            new | _charge(report.pulse) | {"report": _json(report), "due_in": millis(report.due_in)}
            for new, (_, report) in zip(news, reports, strict=True)
        ]
        asked = time.monotonic()
        halts, days, self.epoch = self.store.call("report", worker=self.name, lease=millis(self.lease), reports=written)
        for new, today, (claim, report) in zip(news, days, reports, strict=True):
            claim.stored = max(claim.stored, new["journal_from"] + len(new["journal"]))
            claim.notes_stored = max(claim.notes_stored, new["notes_from"] + len(new["notes"]))
            if today:
                claim.today, claim.vouched = (_today(today), report.pulse), max(claim.vouched, asked)
            while claim.printed and claim.printed[0] in new["printed"]:
                claim.printed.popleft()
        return pairs(halts)


def _charge(pulse: Pulse) -> dict[str, Any]:
    both = pulse.spend + pulse.children_spend, pulse.spend
    return {"spent": [amount for spend in both for amount in (spend.tokens, round(spend.cost * 1e6))]}


def _today(found: list[int]) -> Today:
    job_tokens, job_micros, fleet_tokens, fleet_micros = found
    return Today(Spend(job_tokens, cost=job_micros / 1e6), Spend(fleet_tokens, cost=fleet_micros / 1e6))


def finish(
    store: Store, claim: Claim, decision: Decision, output: str | None, by: Literal["worker", "monitor"]
) -> Literal["recorded", "fenced", "cancelled"]:
    """`cancelled` means that nothing was written: the run is to be cancelled, so decide again."""
    attempt = claim.attempt
    answer: Literal["recorded", "fenced", "cancelled"] = store.call(
        "finish",
        **_unstored(claim),
        **_charge(attempt.pulse),
        by=by,
        remember="{previous_output}" in claim.job.prompt,
        quiet=nothing_to_report(output or ""),
        worker=attempt.worker,
        attempts=_json(claim.run.attempts),
        state=decision.state,
        backend=decision.backend,
        choices=_json([decision.backend, *decision.others]) if decision.others else None,
        delay=millis(decision.delay),
        reason=attempt.reason,
        detail=attempt.detail,
        output=output,
        counters=list(of_attempt(claim.job.name, attempt, claim.journal, decision)),
        verdict_on_backend=claim.job.backend(attempt.backend).kind != COMMAND and attempt.reason not in NOT_THE_BACKEND,
    )
    return answer


def sweep(store: Store) -> tuple[list[Overdue], list[str]]:
    """The overdue attempts, and the ids of overdue runs that were failed because their records cannot be read."""
    now, found = store.call("sweep")
    overdue, unreadable = [], []
    for verdict, lease_end, flat in found:
        fields = pairs(flat)
        try:
            claim = _claim(fields, now, [])
            overdue.append(Overdue(claim, verdict == "lost", last_report(fields), (now - lease_end) / 1000))
        except (ValueError, KeyError):
            abandon(store, fields["id"])
            unreadable.append(fields["id"])
    return overdue, unreadable


def abandon(store: Store, run: str) -> None:
    store.call("abandon", id=run)


def _claim(fields: dict[str, str], now: int, journal: list[AnyEntry]) -> Claim:
    return Claim(
        to_run(fields, now),
        Job.model_validate_json(fields["spec"]),
        fields["token"],
        journal,
        len(journal),
        input=fields.get("input", ""),
    )


def _unstored(claim: Claim) -> dict[str, Any]:
    start, notes_start = claim.stored, claim.notes_stored
    return {
        "run": claim.run.id,
        "session": claim.session,
        "token": claim.token,
        "journal_from": start,
        "journal": [_json(entry) for entry in claim.journal[start:]],
        "printed": list(claim.printed),
        "on_backend": claim.attempt.backend,
        "notes_from": notes_start,
        "notes": claim.notes[notes_start:],
        "cool_down": millis(claim.cool_down),
    }


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
