"""The fleet's counters. They live in Redis, so that they outlast processes and any of them can serve them."""

from collections.abc import Iterator, Sequence
from typing import cast

from orchestrator.core.failover import Decision
from orchestrator.core.journal import AnyEntry, ToolEnd
from orchestrator.core.reasons import STALLS, Reason
from orchestrator.core.records import Attempt, Spend
from orchestrator.store.client import Store

WAIT_BUCKETS = (50, 250, 1000, 5000, 15_000, 60_000, 300_000, 1_800_000)  # ms from due time to first claim


def of_attempt(job: str, attempt: Attempt, journal: Sequence[AnyEntry], then: Decision) -> Iterator[tuple[object, ...]]:
    """What an ended attempt adds: each an amount, a counter's name, and its labels."""
    if attempt.reason in STALLS:
        yield 1, "stalls", job, attempt.reason
    for entry in journal:
        if isinstance(entry, ToolEnd) and entry.overran and entry.attempt == attempt.number:
            yield 1, "stalls", job, Reason.BLOCKED_TOOL_CALL
    if then.backend:
        yield 1, "failovers", job, attempt.backend, attempt.reason
    for hedge in attempt.pulse.hedges:
        yield 1, "hedges", job, hedge.slow, hedge.outcome
    elsewhere = attempt.pulse.spend_elsewhere
    here = attempt.pulse.spend - sum(elsewhere.values(), Spend())
    for backend, spend in (elsewhere | {attempt.backend: here}).items():
        for direction, tokens in (("input", spend.input_tokens), ("output", spend.output_tokens)):
            if tokens:
                yield tokens, "tokens", job, backend, direction
        if micros := round(spend.cost * 1e6):
            yield micros, "cost", job, backend


def read(store: Store) -> dict[tuple[str, ...], int]:
    with store.reaching():
        stored = cast("dict[str, str]", store.client.hgetall("headway:counters"))
    return {tuple(field.split("\t")): int(value) for field, value in sorted(stored.items())}
