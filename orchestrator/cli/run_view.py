"""Runs as a list, and one run in full."""

from collections.abc import Sequence

from orchestrator.cli import timeline
from orchestrator.cli.render import Line, clock, line, state, table
from orchestrator.config.durations import show_duration
from orchestrator.core.journal import AnyEntry
from orchestrator.core.reasons import Reason
from orchestrator.core.records import Attempt, Run
from orchestrator.core.text import one_line


def _took(run: Run) -> str:
    return show_duration((run.ended_at - run.started_at).total_seconds()) if run.started_at and run.ended_at else ""


def activity(attempt: Attempt) -> str:
    """What an attempt that is under way is doing."""
    pulse = attempt.pulse
    if pulse.tool:
        used = f"{show_duration(pulse.tool_age or 0)} of {show_duration(pulse.tool_bound or 0)}"
        return f"in tool {one_line(pulse.tool, 60)}, {used}"
    hedged = f", hedged on {pulse.open_hedge.backend}" if pulse.open_hedge else ""
    return f"last progress {show_duration(pulse.last_progress_age)} ago ({pulse.last_progress}){hedged}"


def note(run: Run) -> str:
    if run.waiting_for:
        return f"waiting for {run.waiting_for}"
    if not run.ended and run.attempts:
        return f"attempt {run.attempts[-1].number} on {run.attempts[-1].backend}, {activity(run.attempts[-1])}"
    if run.slots > 1 and run.last_due_at:
        return f"{run.reason}: {run.slots:,} slots, to {clock(run.last_due_at)}"
    if run.reason and run.reason is not Reason.CANCELLED:
        return run.reason + (f": {one_line(run.detail, 600)}" if run.detail else "")
    faults = [str(attempt.reason) for attempt in run.attempts if attempt.reason not in (None, Reason.CANCELLED)]
    faults += [f"a hedge outran {slow}" for attempt in run.attempts for slow in attempt.outrun]
    return f"after {', '.join(faults)}" if faults else ""


def listing(runs: Sequence[Run]) -> list[Line]:
    rows = [
        (r.id, r.job, state(r.state), clock(r.due_at), _took(r), one_line(note(r) or r.output or "", 120)) for r in runs
    ]
    return table(("RUN", "JOB", "STATE", "DUE", "TOOK", "NOTE"), rows) if rows else [line("No runs yet.")]


def summary(run: Run, journal: Sequence[AnyEntry], width: int, most_events: int | None = None) -> list[Line]:
    took = f" in {_took(run)}" if _took(run) else ""
    how = {"schedule": "scheduled for", "manual": "started by hand at", "parent": f"called by run {run.parent} at"}[
        run.trigger
    ]
    parts = [
        line((run.job, "bold"), f"  run {run.id}  ", state(run.state), took),
        line(f"{how} {clock(run.due_at)}", f", lane {run.lane}" if run.lane else ""),
    ]
    if said := note(run):
        parts.append(line(said))
    if run.input_tokens or run.output_tokens or run.cost != 0:
        cost = "unknown" if run.cost is None else f"{run.cost:.4f}"
        parts.append(line(f"{run.input_tokens:,} tokens in, {run.output_tokens:,} out; cost {cost}"))
    for sent in run.deliveries:
        trouble = f" after {sent.tries} tries: {one_line(sent.error, 300)}" if sent.error else ""
        parts.append(line(f"{sent.event} to {sent.to}: {sent.state}{trouble}"))
    if run.attempts:
        events = timeline.events(run, journal)[-most_events if most_events else 0 :]
        parts += [line(), *timeline.chart(run, journal, width), line(), *events]
    return parts


def in_full(run: Run, journal: Sequence[AnyEntry], width: int) -> list[Line]:
    return summary(run, journal, width) + ([line(), line(run.output.rstrip())] if run.output else [])
